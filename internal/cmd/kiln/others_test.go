package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// keyMaterial returns what follows the type in a verifier key.
func keyMaterial(key string) []byte {
	return must.Get(base64.StdEncoding.DecodeString(strings.SplitN(key, "+", 3)[2]))[1:]
}

func publicPEM(spki []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: spki}))
}

func newSPKI(curve elliptic.Curve) []byte {
	return must.Get(x509.MarshalPKIXPublicKey(must.Get(ecdsa.GenerateKey(curve, rand.Reader)).Public()))
}

// startCTLog returns a log that holds one chain, and that chain's file.
func startCTLog(t *testing.T, settings string) (url string, keys []string, chain string) {
	root := testca.New("cli", time.Now())
	stack := logtest.Start(t, logtest.Options{
		Files:  map[string][]byte{"roots.pem": root.RootPEM()},
		Config: "logs:\n  a: {kind: ct, origin: ct.example.com/logs/a, writers: anyone, ct: {roots: roots.pem}" + settings + "}",
	})
	chain = scratchFile(t, "chain.pem", string(root.Cert(0).PEM()))
	kiln(t, "add", stack.LogURL("a"), chain).prints()
	return stack.LogURL("a"), stack.Keys("a"), chain
}

func TestKeysAreTakenAsLogsPublishThem(t *testing.T) {
	t.Parallel()
	const origin = "ct.example.com/logs/a"
	url, keys, chain := startCTLog(t, "")
	spki, other := keyMaterial(keys[0]), newSPKI(elliptic.P256())
	encode := base64.StdEncoding.EncodeToString
	listed := func(spki []byte, submission, monitoring string) string {
		id := sha256.Sum256(spki)
		return fmt.Sprintf(`{"key": %q, "log_id": %q, "submission_url": %q, "monitoring_url": %q}`, encode(spki), encode(id[:]), submission, monitoring)
	}
	list := func(logs ...string) string {
		return `{"operators": [{"logs": [{"key": "AAAA", "url": "https://old.example/"}]}, {"tiled_logs": [` + strings.Join(logs, ",") + `]}]}`
	}
	audit := func(text string, more ...string) result {
		return kiln(t, append([]string{"audit", url, "--key", scratchFile(t, "key", text)}, more...)...)
	}
	own, stranger := listed(spki, "https://"+origin+"/", ""), listed(other, "https://other.example/", "")
	for _, text := range []string{
		own, list(own), list(stranger, listed(spki, "https://"+origin+"/", url)), fmt.Sprintf(`{"keys": [%q]}`, keys[0]),
		fmt.Sprintf(`{"key": %q, "submission_endpoint": {"url": "https://%s/"}}`, encode(spki), origin),
	} {
		audit(text).prints("1 entry", checkpoint.ShortKey(keys[0]))
		audit("\ufeff\r\n"+text, "--origin", origin).prints("1 entry")
	}
	for _, text := range []string{publicPEM(spki), "Our key:\r\n" + publicPEM(spki), encode(spki) + "\n", "# ours\n" + encode(spki)[:64] + "\n" + encode(spki)[64:], fmt.Sprintf(`{"key": %q}`, encode(spki))} {
		audit(text).says(2, "--origin")
		audit(text, "--origin", origin).prints("1 entry")
	}
	kiln(t, "add", url, chain, "--key", encode(spki), "--origin", origin).prints().hides("the log itself gave")
	kiln(t, "audit", url, "--key="+publicPEM(spki), "--origin", origin).prints()

	audit(listed(spki, "https://elsewhere.example/", "")).says(1, "say so with --origin")
	audit(listed(spki, "https://elsewhere.example/", ""), "--origin", origin).prints()
	// The list says that this URL is another log's, so no other log of the list will do.
	audit(list(own, listed(other, "https://other.example/", url+"/"))).says(1, "no signature by")
	audit(list(stranger, own)).says(2, "2 logs", "--origin")
	audit(list(stranger, own), "--origin", origin).prints("1 entry")
	audit(stranger, "--key", scratchFile(t, "key", listed(spki, "https://"+origin+"/", url))).prints("1 entry")
	audit(list(stranger), "--origin", origin).says(1, "none of its 2 logs")
	audit(publicPEM(other), "--origin", origin).says(1, "no signature by")
	audit(publicPEM(spki), "--origin", "https://"+origin).says(2, "no https://")
	audit(publicPEM(newSPKI(elliptic.P384())), "--origin", origin).says(1, "P-256")
	audit(strings.Replace(own, encode(spki), encode(other), 1)).says(1, "log_id")
	audit("// saved today\n"+own).says(1, "text before its JSON")
	audit(own[:50]).says(1, "not valid JSON")
	audit(`{"name": "x"}`).says(1, "holds no key")
	audit(fileText(t, chain)).says(1, "CERTIFICATE", "PUBLIC KEY")
	audit(strings.ReplaceAll(publicPEM(spki), "PUBLIC", "EC PRIVATE")).says(1, "private key")

	l := folderlog.New(t)
	plain := must.Get(x509.MarshalPKIXPublicKey(ed25519.PublicKey(keyMaterial(l.Key))))
	kiln(t, "audit", l.Dir, "--key", scratchFile(t, "key.pem", publicPEM(plain)), "--origin", folderlog.Origin).prints(checkpoint.ShortKey(l.Key))
}

func TestAnotherProjectsLogV3JSONVerifiesItsCheckpoint(t *testing.T) {
	dir := must.Testdata(t, "published-keys")
	// There are no tiles, so only a monitor that has seen this tree has nothing to read.
	kiln(t, "tail", dir, "--key", dir+"/log.v3.json", "--from", "300", "--once").says(0, "300 entries")
	kiln(t, "audit", dir, "--key", dir+"/log.v3.json").says(1, "tile/", "is missing")
	changed := must.Dir(t, map[string][]byte{"checkpoint": bytes.Replace(must.Read(t, dir, "checkpoint"), []byte("300"), []byte("301"), 1)})
	kiln(t, "audit", changed, "--key", dir+"/log.v3.json").says(1, "is invalid")
}

func TestASigsumPolicyGetsItsConvertedLines(t *testing.T) {
	t.Parallel()
	l := folderlog.New(t)
	public := keyMaterial(l.Key)
	origin := fmt.Sprintf("sigsum.org/v1/tree/%x", sha256.Sum256(public))
	text := fmt.Sprintf("# Sigsum\nlog %x https://log.example\n", public)
	want := []string{"policy:2: this is a Sigsum policy", "\nlog " + must.Get(note.NewEd25519VerifierKey(origin, public)) + " https://log.example\n"}
	for i := range 25 {
		name, key := fmt.Sprint("w.example/", i), bytes.Repeat([]byte{byte(i)}, 32)
		text += fmt.Sprintf("witness %s %X\n", name, key)
		want = append(want, "\nwitness "+name+" "+must.Get(formats.VKeyToCosignatureV1(must.Get(note.NewEd25519VerifierKey(name, key))))+"\n")
	}
	kiln(t, "audit", l.Dir, "--policy", scratchFile(t, "policy", text+"quorum w.example/0\n")).says(1, want...)
}

func TestAnyWitnessURLIsReadButALogMustBeAbleToCallIt(t *testing.T) {
	t.Parallel()
	l, witness := folderlog.New(t), witnesstest.New("example.com/witness", checkpoint.Ed25519)
	for url, want := range map[string]string{
		"a.example": "submission prefix", "bastion://a.example/x": "submission prefix", "https://u:hunter2@a.example": "no user",
		"https://a.example/?k=1": "query", "https://a.example/add-checkpoint": "leave out /add-checkpoint",
	} {
		dir := must.Dir(t, map[string][]byte{
			"p":         fmt.Appendf(nil, "log %s\nwitness w %s %s\nquorum none\n", l.Key, witness.VerifierKey(), url),
			"logs.yaml": []byte("logs: {a: {origin: example.com/a, writers: anyone, witnesses: p}}"),
		})
		kiln(t, "audit", l.Dir, "--policy", dir+"/p").prints()
		if r := kiln(t, "check", "--config", dir+"/logs.yaml").says(1, want); strings.Contains(r.stderr, "hunter2") {
			t.Errorf("the password was shown: %s", r.stderr)
		}
	}
}

func TestCheckWarnsOfKeysThatLackEd25519(t *testing.T) {
	for keys, warns := range map[string]bool{"": false, ", post_quantum: true": false, ", keys: [{derived: 2}]": false, ", keys: [{algorithm: ml-dsa-44, derived: 1}]": true} {
		r := kiln(t, "check", "--config", scratchFile(t, "logs.yaml", "logs: {a: {origin: example.com/a, writers: anyone"+keys+"}}")).prints()
		if strings.Contains(r.stderr, "no Ed25519 key") != warns {
			t.Errorf("%q drew %q", keys, r.stderr)
		}
	}
}

func TestAProofsCheckpointIsVerbatimAndItsExtraOfAnyLength(t *testing.T) {
	t.Parallel()
	l, file := folderlog.New(t).Grow(3, folderlog.Numbered), scratchFile(t, "entry", "entry 1")
	private, key, err := note.GenerateKey(rand.Reader, folderlog.Origin)
	must.OK(t, err)
	for _, extension := range []string{"ends in a space ", " starts with one", strings.Repeat("x", 70_000)} {
		text := fmt.Sprintf("%s\n3\n%s\n%s\n", folderlog.Origin, l.Tree.Hash, extension)
		l.Write("checkpoint", must.Get(note.Sign(&note.Note{Text: text}, must.Get(note.NewSigner(private)))))
		proof := kiln(t, "prove", l.Dir, file, "--key", key).prints(text).stdout
		for _, extra := range []string{"", "extra \n", "extra " + strings.Repeat("AAAA", 100_000) + "\n"} {
			kiln(t, "verify", file, "--key", key, "--proof", scratchFile(t, "proof", strings.Replace(proof, "index", extra+"index", 1))).prints("Verified")
		}
	}
}

// readPruned reads a log of 600 entries, of which the first 256 are pruned.
func readPruned(t *testing.T, dir, key string) {
	for _, log := range []string{dir, must.Serve(t, http.FileServer(http.Dir(dir)).ServeHTTP)} {
		kiln(t, "audit", log, "--key", key).says(1, "is missing", "--from 256")
		kiln(t, "audit", log, "--key", key, "--from", "255").says(1, "--from 256")
		kiln(t, "audit", log, "--key", key, "--from", "256").prints("344 entries", "256 before were not read")
		kiln(t, "audit", log, "--key", key, "--from", "601").says(1, "past the end")
		kiln(t, "tail", log, "--key", key, "--from", "0", "--once").says(1, "--from 256")
		kiln(t, "get", log, "7", "--key", key).says(1, "pruned")
		kiln(t, "prove", log, "--index", "7").says(1, "pruned")
		kiln(t, "prove", log, scratchFile(t, "entry", "absent")).says(1, "344 entries from 256 on", "pruned")
		for _, index := range []string{"256", "599"} {
			file := scratchFile(t, "entry", kiln(t, "get", log, index, "--key", key).prints().stdout)
			must.Write(t, file+proofSuffix, kiln(t, "prove", log, file).prints("index "+index).stdout)
			kiln(t, "verify", file, "--key", key).prints("Verified")
		}
	}
}

func TestAPreparedPrunedLogIsRead(t *testing.T) {
	readPruned(t, must.Testdata(t, "pruned-log"), must.Testdata(t, "pruned-log.vkey"))
}

func TestAPrunedLogIsReadAndAHoleIsNotTakenForPruning(t *testing.T) {
	t.Parallel()
	l, state := folderlog.New(t).Grow(100, folderlog.Numbered), t.TempDir()+"/state"
	kiln(t, "audit", l.Dir, "--key", l.Key, "--state", state+"-old").prints()
	l.Grow(260, folderlog.Numbered).Remove("tile/0/000")
	l.Remove("tile/entries/000")
	kiln(t, "tail", l.Dir, "--key", l.Key, "--once").prints("256\tentry 256")
	monitor := []string{"audit", l.Dir, "--key", l.Key, "--from", "256", "--state"}
	kiln(t, append(monitor, state)...).prints("4 entries")
	readPruned(t, l.Grow(600, folderlog.Numbered).Dir, l.Key)
	kiln(t, append(monitor, state)...).prints("340 new entries")
	kiln(t, append(monitor, state+"-old")...).says(1, "can't show that it grew")
	l.Flip("tile/entries/001", 5)
	kiln(t, "audit", l.Dir, "--key", l.Key, "--from", "256").says(1, "bad entry 256")

	holed := folderlog.New(t).Grow(800, folderlog.Numbered)
	holed.Remove("tile/entries/001")
	if r := kiln(t, "audit", holed.Dir, "--key", l.Key).says(1, "001 is missing"); strings.Contains(r.stderr, "prune") {
		t.Errorf("a hole drew %q", r.stderr)
	}
}
