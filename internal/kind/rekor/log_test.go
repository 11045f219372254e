package rekor_test

import (
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	formats "github.com/transparency-dev/formats/note"
	"github.com/transparency-dev/formats/proof"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/rekortest"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const (
	origin = "sigs.example.com"
	route  = "sigs/" + rekortest.Route
	open   = "writers: anyone"
)

var p256 = rekortest.ECDSA(elliptic.P256())

func logsYAML(settings string) string {
	return fmt.Sprintf("logs:\n  sigs: {kind: rekor, origin: %s, interval: 1ms, %s}\n", origin, settings)
}

func start(t *testing.T, settings string) *logtest.Stack {
	return logtest.Start(t, logtest.Options{Config: logsYAML(settings)})
}

// A logged is a TransparencyLogEntry.
type logged struct {
	LogIndex       uint64 `json:",string"`
	LogID          struct{ KeyID []byte }
	KindVersion    struct{ Kind, Version string }
	InclusionProof struct {
		LogIndex, TreeSize uint64 `json:",string"`
		RootHash           []byte
		Hashes             [][]byte
		Checkpoint         struct{ Envelope string }
	}
	CanonicalizedBody []byte
}

type trustedRoot struct {
	Tlogs []struct {
		BaseURL   string
		PublicKey struct{ RawBytes []byte }
		LogID     struct{ KeyID []byte }
	}
}

func add(s *logtest.Stack, request string, headers ...string) logged {
	s.T.Helper()
	return must.Decode[logged](s.T, s.Post(route, request, headers...).Has("Content-Type: application/json").Want(http.StatusCreated))
}

func rootOf(s *logtest.Stack, headers ...string) trustedRoot {
	return logtest.Decode[trustedRoot](s.Get("sigs/trusted_root.json", headers...))
}

// verify does as a client does: it checks the proof with the one key that the answer names.
func (root trustedRoot) verify(e logged, leaf string) error {
	p := proof.TLogProof{Index: e.LogIndex, Checkpoint: []byte(e.InclusionProof.Checkpoint.Envelope)}
	for _, hash := range e.InclusionProof.Hashes {
		p.Hashes = append(p.Hashes, [32]byte(hash))
	}
	head := fmt.Sprintf("%s\n%d\n%s\n", origin, e.InclusionProof.TreeSize, rekortest.Base64(e.InclusionProof.RootHash))
	if string(e.CanonicalizedBody) != leaf || e.InclusionProof.LogIndex != e.LogIndex || !strings.HasPrefix(string(p.Checkpoint), head) {
		return fmt.Errorf("the answer %+v is not for the leaf %s", e, leaf)
	}
	for _, log := range root.Tlogs {
		if slices.Equal(log.LogID.KeyID, e.LogID.KeyID) {
			public := must.Get(x509.ParsePKIXPublicKey(log.PublicKey.RawBytes)).(ed25519.PublicKey)
			r := outside.Reader{Key: must.Get(note.NewEd25519VerifierKey(strings.TrimPrefix(log.BaseURL, "https://"), public))}
			_, err := r.Proof(p.Marshal(), leaf)
			return err
		}
	}
	return fmt.Errorf("the trusted root has no key %x", e.LogID.KeyID)
}

func TestARepeatGetsItsFirstIndexAndAFreshProof(t *testing.T) {
	s, first := start(t, open), p256.Sign("a")
	root := rootOf(s)
	must.OK(t, root.verify(add(s, first.Request()), first.Leaf()))
	second := p256.Attest("b")
	request, leaf := second.Request(), second.Leaf()
	e := add(s, request)
	if must.OK(t, root.verify(e, leaf)); e.LogIndex != 1 || e.KindVersion.Kind != "hashedrekord" || e.KindVersion.Version != "0.0.2" {
		t.Errorf("the second got %+v", e)
	}
	e = add(s, " "+first.Request())
	if must.OK(t, root.verify(e, first.Leaf())); e.LogIndex != 0 || e.InclusionProof.TreeSize != 2 || e.KindVersion.Kind != "hashedrekord" {
		t.Errorf("the repeat got %+v", e)
	}
	r := outside.Reader{URL: s.LogURL("sigs"), Key: s.Keys("sigs")[0]}
	if entries := must.Get(r.Entries(t.Context(), true)); !slices.Equal(entries, []string{first.Leaf(), leaf}) {
		t.Errorf("the log holds %q", entries)
	}
	s.Get(fmt.Sprintf("sigs/lookup/%x", sha256.Sum256([]byte("\x00"+leaf)))).Gives(`{"index":1}`)
}

func TestOldAndNewAnswersVerifyThroughARotation(t *testing.T) {
	s, signed := start(t, open), p256.Sign("a")
	oldRoot, oldAnswer := rootOf(s), add(s, signed.Request(), "Idempotency-Key: k")
	// One frontend outlives the sequencers, as a warm function does.
	warm := logtest.New(t, logtest.Options{Config: logsYAML(open), Store: s.Store})
	add(warm, signed.Request(), "Idempotency-Key: k")
	deploy := func(keys string) []logged {
		s.Options.Config = logsYAML(open + ", post_quantum: true, keys: " + keys)
		s = s.Restart()
		return []logged{add(s, signed.Request()), add(warm, signed.Request(), "Idempotency-Key: k")}
	}
	for _, e := range deploy("[{derived: 2}, {derived: 1}]") {
		must.OK(t, oldRoot.verify(e, signed.Leaf()))
	}
	bothRoot := rootOf(s)
	for _, keys := range []string{"[{derived: 1, retired: true}, {derived: 2}]", "[{derived: 2}]"} {
		for _, e := range deploy(keys) {
			must.OK(t, bothRoot.verify(e, signed.Leaf()))
			must.OK(t, rootOf(s).verify(e, signed.Leaf()))
			must.Fail(t, oldRoot.verify(e, signed.Leaf()), "has no key")
		}
		must.OK(t, rootOf(s).verify(oldAnswer, signed.Leaf()))
	}
}

func TestTheAnswerHasTheWitnessesLines(t *testing.T) {
	w := witnesstest.New("w.example", "ed25519")
	policy := fmt.Appendf(nil, "witness w %s %s\nquorum w\n", w.VerifierKey(), must.Serve(t, w.ServeHTTP))
	o := logtest.Options{Config: logsYAML(open + ", witnesses: policy"), Files: map[string][]byte{"policy": policy}}
	w.Trust(logtest.New(t, o).Keys("sigs")...)
	s, signed := logtest.Start(t, o), p256.Sign("a")
	e := add(s, signed.Request())
	must.OK(t, rootOf(s).verify(e, signed.Leaf()))
	_, err := note.Open([]byte(e.InclusionProof.Checkpoint.Envelope), note.VerifierList(must.Get(formats.NewVerifierForCosignatureV1(w.VerifierKey()))))
	must.OK(t, err)
}

func TestAPrivateLogsWriterGetsItsAnswerAndNothingElse(t *testing.T) {
	s := start(t, "writers: "+privatetest.Members("writer")+", readers: "+privatetest.Members("reader"))
	signed := p256.Sign("a")
	for _, stranger := range []string{"Accept: */*", privatetest.Reader} {
		s.Post(route, signed.Request(), stranger).Is(http.StatusUnauthorized)
	}
	basic := "Authorization: Basic " + rekortest.Base64([]byte("anyone:writer"))
	s.Post(route, signed.Request(), basic).Is(http.StatusCreated).Has("Cache-Control: private, no-store")
	e := add(s, signed.Request(), privatetest.Writer)
	if must.OK(t, rootOf(s, privatetest.Reader).verify(e, signed.Leaf())); e.LogIndex != 0 {
		t.Errorf("the repeat got index %d", e.LogIndex)
	}
	for _, path := range []string{
		"checkpoint", "tile/0/000.p/1", "tile/entries/000.p/1", "status", "pass", "trusted_root.json", "signing_config.json",
		fmt.Sprintf("lookup/%x", sha256.Sum256([]byte("\x00"+signed.Leaf()))),
	} {
		s.Get("sigs/" + path).Is(http.StatusUnauthorized)
		s.Get("sigs/"+path, basic).Is(http.StatusUnauthorized)
		s.Get("sigs/"+path, privatetest.Reader).Is(http.StatusOK)
	}
}

func TestTheOriginMustBeABareHostName(t *testing.T) {
	for origin, fix := range map[string]string{
		"rekor": "", "log2027-1.rekor.example.com": "",
		"example.com/logs/sigs": "sigs.example.com", "example.com/": "example.com", "example.com:8443": "example.com",
		"Example.com": "example.com", "a@example.com": "rekor.example.com", "example.com.": "rekor.example.com", "bücher.example": "rekor.example.com",
	} {
		_, err := config.Parse("logs.yaml", fmt.Appendf(nil, "logs:\n  a: {kind: rekor, writers: anyone, origin: %q}\n", origin), kinds.All())
		if fix == "" {
			must.OK(t, err)
		} else {
			must.Fail(t, err, "logs.yaml:2", "cosign accepts a checkpoint only if", "bare host name", fmt.Sprintf("%q", fix))
		}
	}
}
