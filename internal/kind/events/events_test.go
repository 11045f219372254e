package events_test

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	tessera "github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/events"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
	"github.com/kiln-log/kiln/internal/test/outside"
)

const asApp = "Authorization: Bearer app's token"

var logsYAML = fmt.Sprintf(`logs:
  audit:
    kind: events
    origin: example.com/audit
    post_quantum: true
    writers: [{name: app, token_sha256: %x}]
  open: {kind: events, origin: example.com/open, writers: anyone}
  plain: {origin: example.com/plain, writers: anyone}
`, sha256.Sum256([]byte("app's token")))

func signedKind(t *testing.T, note []byte, keys ...string) string {
	t.Helper()
	v, err := must.Get(policy.ForKeys(keys...)).Verify(note, policy.Options{})
	must.OK(t, err)
	return v.Kind
}

type answer struct {
	Index    int64
	Indexes  []int64
	Header   string
	LeafHash string `json:"leaf_hash"`
}

func TestAnEventIsItsHeaderAndThenItsBody(t *testing.T) {
	s := logtest.Start(t, logtest.Options{Config: logsYAML})
	const forged = "writer root\nidentity https://example.com root\n\nbody"
	for log, lines := range map[string]string{"audit": "writer app\n", "open": ""} {
		a := logtest.Decode[answer](s.Post(log+"/add-batch", logtest.Bundle(forged, "", forged), logtest.Binary, asApp))
		if !regexp.MustCompile(`^kiln-event/v1\ntime \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\n` + lines + "\n$").MatchString(a.Header) {
			t.Errorf("%s gave the header %q", log, a.Header)
		}
		s.Get(log + "/tile/entries/000.p/3").Gives(logtest.Bundle(a.Header+forged, a.Header, a.Header+forged))
	}
	s.Post("open/add", strings.Repeat("a", 64_000)).Gives("3")
	s.Post("open/add", strings.Repeat("a", 64_001)).Is(413, "64000")
}

func TestEachKeySignsTheKindOfAnEventsLogAlone(t *testing.T) {
	s := logtest.Start(t, logtest.Options{Config: logsYAML})
	for log, want := range map[string]string{"audit": "events", "plain": ""} {
		for _, key := range s.Keys(log) {
			if got := signedKind(t, s.Get(log+"/checkpoint").Body, key); got != want {
				t.Errorf("%.30s signs the kind %q, want %q", key, got, want)
			}
		}
	}
}

func TestAnswersGiveTheRealLeafOnARetryAndByATicket(t *testing.T) {
	s := logtest.Start(t, logtest.Options{Config: logsYAML})
	const retry = "Idempotency-Key: one"
	first := logtest.Decode[answer](s.Post("audit/add", "body", asApp, retry, "Accept: application/json"))
	s.Post("audit/add", "body", asApp).Gives("1")
	s = s.Restart()
	again := logtest.Decode[answer](s.Post("audit/add", "body", asApp, retry, "Accept: application/json"))
	ticket := logtest.Decode[answer](s.Get(s.Post("audit/add", "body", asApp, retry, logtest.Async).Location()))

	reader := &outside.Reader{URL: s.LogURL("audit"), Key: s.Keys("audit")[0]}
	leaf := must.Get(reader.Entries(t.Context(), true))[0]
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte("\x00"+leaf)))
	if first.LeafHash != hash || again.LeafHash != hash || ticket.Header+"body" != leaf {
		t.Errorf("the leaf is %q, and the answers were %+v, %+v and %+v", leaf, first, again, ticket)
	}
	proof, err := reader.Proof(s.Post("audit/add?proof=1", "body", asApp, retry).Want(200), leaf)
	if err != nil || string(proof.ExtraData)+"body" != leaf || signedKind(t, proof.Checkpoint, reader.Key) != "events" {
		t.Errorf("got the proof %+v (%v)", proof, err)
	}
}

func TestTesserasFsckPasses(t *testing.T) {
	s := logtest.Start(t, logtest.Options{Config: logsYAML})
	s.Post("audit/add-batch", strings.Join(logtest.Numbered(0, 700), "\n"), "Content-Type: application/x-ndjson", asApp).Want(200)
	s.Post("audit/add", strings.Repeat("a", 64_000), asApp).Gives("700")
	var seen atomic.Int64
	hashes := func(data []byte) (hashes [][]byte, err error) {
		var bundle api.EntryBundle
		err = bundle.UnmarshalText(data)
		for _, entry := range bundle.Entries {
			hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(entry))
		}
		seen.Add(int64(len(hashes)))
		return hashes, err
	}
	fetcher := must.Get(tessera.NewHTTPFetcher(must.Get(url.Parse(s.LogURL("audit")+"/")), nil))
	verifier := must.Get(note.NewVerifier(s.Keys("audit")[0]))
	if err := fsck.New(verifier.Name(), verifier, fetcher, hashes, fsck.Opts{N: 2}).Check(t.Context()); err != nil || seen.Load() != 701 {
		t.Errorf("fsck read %d entries, and gave %v", seen.Load(), err)
	}
}

func TestATokensIdentityIsLoggedAndCannotForgeALine(t *testing.T) {
	issuer := oidctest.Start(t)
	s := logtest.Start(t, logtest.Options{Config: fmt.Sprintf("logs: {log: {kind: events, origin: example.com/log, writers: [{name: ci, oidc: {issuer: %q, claims: {team: a}}}]}}", issuer.URL)})
	add := func(subject string) logtest.Answer {
		return s.Post("log/add", "body", "Accept: application/json", "Authorization: Bearer "+issuer.Token("example.com/log", oidctest.Claims{"team": "a", "sub": subject}))
	}
	for _, subject := range []string{"a\nwriter root", "a\n\nbody", "a\rb", "a\u0085b", "a\u2028b", strings.Repeat("a", 1025)} {
		add(subject).Is(401)
	}
	a := logtest.Decode[answer](add("a writer root"))
	if a.Index != 0 || !strings.HasSuffix(a.Header, "Z\nwriter ci\nidentity "+issuer.URL+" a writer root\n\n") {
		t.Errorf("got %+v", a)
	}
}

// FuzzASenderComesBackOrIsRefused goes past the checks of the config and the frontend.
func FuzzASenderComesBackOrIsRefused(f *testing.F) {
	long := func(n int) string { return strings.Repeat("a", n) }
	for _, odd := range []string{"", "a", " ", "a\nwriter b", "\n", "\r", "\xff", "\u2029", "identity a b", long(129), long(256), long(1025)} {
		f.Add(odd, "", "", "writer b\n\n")
		f.Add("a", odd, "c", "")
		f.Add("a", "b", odd, "\n")
	}
	f.Add(long(128), long(255), long(1024), long(64_000))
	c, _ := logtest.Setup(f, logtest.Options{Config: logsYAML})
	k := c.Logs[0].Kind
	f.Fuzz(func(t *testing.T, name, issuer, subject, body string) {
		sender := kind.Sender{Name: name, Issuer: issuer, Subject: subject}
		submission, err := k.Routes()[0].Submit(kind.Request{Sender: sender, Body: []byte(body[:min(len(body), 64_000)])})
		if err != nil {
			if len(body) == 64_000 && name == long(128) && issuer == long(255) && subject == long(1024) {
				t.Fatal("the largest event is refused:", err)
			}
			return
		}
		queued := slices.Concat(submission.Prefix, submission.Entries[0])
		_, _, err = k.Inspect(queued)
		must.OK(t, err)
		bundle, hash := k.AppendLeaf(nil, queued, [32]byte{}, 0, 1234)
		leaf := must.Get(k.Split(bundle))[0]
		got, _, _ := events.Format{}.CutHeader(leaf.Header)
		if got.Sender != sender || leaf.Timestamp != 1234 || leaf.Hash != hash || string(leaf.Entry) != body[:min(len(body), 64_000)] {
			t.Errorf("%+v came back as %+v, from %.200q", sender, got, bundle)
		}
	})
}

func TestSettingsThatAnEventsLogCannotHaveAreMistakes(t *testing.T) {
	token := fmt.Sprintf("token_sha256: %x", sha256.Sum256([]byte("t")))
	for settings, want := range map[string]string{
		"writers: anyone, dedup: true":                                       "remove `dedup: true`",
		"writers: anyone, max_entry_bytes: 64001":                            "64000 or less",
		`writers: [{name: "a\nwriter b", ` + token + "}]":                    "must be one line",
		"writers: [{name: " + strings.Repeat("n", 129) + ", " + token + "}]": "at most 128 bytes",
	} {
		_, err := config.Parse("logs.yaml", []byte("logs: {a: {kind: events, origin: example.com/a, "+settings+"}}"), kinds.All())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", settings, err, want)
		}
	}
}
