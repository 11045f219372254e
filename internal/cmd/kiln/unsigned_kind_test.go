package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// A server chooses log.json, and can drop a statement or a kind line. These tests have
// it pass a log off as one of another kind.

func TestALogPassedOffAsAnotherKindHidesNoMatch(t *testing.T) {
	t.Parallel()
	signer, sum := rekortest.Ed25519("ann"), strings.Repeat("ab", 32)
	digest := []byte(sum + "  acme-1.0.tar.gz\n")
	for _, c := range []struct {
		is, passedAs, term string
		match, other       []byte
		undecided          []int64
	}{
		{"rekor", "bytes", "key=" + signer.Fingerprint(), []byte(signer.Sign("a").Leaf()), []byte(rekortest.Ed25519("bob").Sign("a").Leaf()), []int64{0, 1}},
		{"events", "bytes", "name=acme-1.0.tar.gz", indexedlog.Event(indexedlog.TimeOf(0), []byte(`{"name":"acme-1.0.tar.gz"}`)), indexedlog.Event(indexedlog.TimeOf(0), []byte("{}")), []int64{0, 1}},
		{"bytes", "rekor", "sha256=" + sum, digest, []byte(signer.Sign("a").Leaf()), []int64{0, 1}},
	} {
		l, state := newIndexedLog(t, c.is, func(i int64) []byte { return [][]byte{c.other, c.match}[i] }, 2), t.TempDir()+"/state"
		if c.is != "bytes" { // That one holds an entry of Rekor's, so it could be a rekor log.
			l.run("search", c.term).shows(0, 1)
		}
		l.Kind = "bytes"
		l.ShowCheckpoint(2)
		l.ClaimKind(c.passedAs)
		l.run("search", c.term).shows(3).says(3, "--kind")
		l.run("search", c.term, "--undecided").shows(3, c.undecided...)
		l.run("tail", "--once", "--state", state, "--match", c.term, "--exec", "exit 7").says(1, "is undecided", "failed on entry")
		l.run("tail", "--once", "--match", c.term).says(3, "entry 1 is undecided")
		if c.is != "events" {
			l.run("search", c.term, "--kind", c.is).shows(0, 1)
			l.run("tail", "--once", "--match", c.term, "--kind", c.is).shows(0, 1)
		}
		if c.passedAs == "bytes" {
			l.run("tail", "--once", "--match", c.term).says(3, "kind "+c.is)
			l.run("search", "user=nobody", "--kind", "bytes").shows(0)
			l.Fields = []string{"key"}
			l.Index(2)
			// Read as plain bytes, an event is no JSON, and holds the key and the value.
			l.run("search", c.term).shows(map[string]int{"events": 3}[c.is])
		}
	}
}

func TestAnAuditSaysWhenItLeavesRekorsSignaturesUnchecked(t *testing.T) {
	t.Parallel()
	signer := rekortest.Ed25519("ann")
	forged := signer.Sign("b")
	forged.Signature = signer.Sign("a").Signature
	l := newIndexedLog(t, "bytes", func(int64) []byte { return []byte(forged.Leaf()) }, 2)
	root := scratchFile(t, "root.json", fmt.Sprintf(`{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1", "tlogs": [{"publicKey": {"rawBytes": %q}}]}`,
		rekortest.Base64(append([]byte("\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"), l.Signer.Public()...))))
	withRoot := func(command string, args ...string) result {
		return kiln(t, append([]string{command, l.Dir, "--key", root, "--origin", folderlog.Origin}, args...)...)
	}

	// A log of plain bytes may hold such text, so only a trusted root makes it a failure.
	if r := l.run("audit").says(0, "entry 0 looks like one of kind rekor"); strings.Count(r.stderr, "warning") != 1 {
		t.Errorf("the audit says %s", r.stderr)
	}
	l.run("audit", "--kind", "rekor").says(1, "signature doesn't verify")
	l.run("get", "0", "--kind", "rekor").says(1, "signature doesn't verify")
	withRoot("get", "0", "--kind", "bytes").says(1, "read as kind rekor")
	withRoot("audit").says(1, "signature doesn't verify")
	withRoot("get", "0").says(1, "signature doesn't verify")
	withRoot("tail", "--once").says(1, "signature doesn't verify")

	// Nor can the log itself sign the checks away, or the terms.
	l.Index(2)
	l.run("audit").says(0, "looks like one of kind rekor")
	withRoot("audit").says(1, `the index is of kind "bytes"`)
	own := must.Get(checkpoint.NewSigner(folderlog.Origin, l.Signer))
	l.Write("checkpoint", must.Get(checkpoint.Sign(t.Context(), l.Trees[2], 1, []checkpoint.Signer{own, own.OfKind("bytes")})))
	withRoot("audit", "--no-index").says(1, "signature doesn't verify")
}

func TestACTKeySettlesTheKindAmongOtherKeys(t *testing.T) {
	t.Parallel()
	ca := testca.New("search", time.Now())
	s := logtest.Start(t, logtest.Options{
		Config: "logs: {demo: {origin: example.com/demo, writers: anyone, kind: ct, ct: {roots: roots.pem}, search: {}}}",
		Files:  map[string][]byte{"roots.pem": ca.RootPEM()},
	})
	cert := ca.Cert(0)
	s.Post("demo/ct/v1/add-chain", string(cert.Body()), logtest.JSON).Want(http.StatusOK)

	// What the tree hashes is a leaf less its chain, and makes a plain bundle too.
	data := s.Get("demo/tile/data/000.p/1").Want(http.StatusOK)
	hashed := append([]byte{0, 0}, data[:8+2+3+len(cert.Certs[0])+2+8]...)
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/log.json":
			fmt.Fprint(w, `{"origin": "example.com/demo", "kind": "bytes"}`)
		case "/search/statement":
			http.NotFound(w, r)
		case "/tile/entries/000.p/1":
			_, _ = w.Write(tiles.AppendEntry(nil, hashed))
		default:
			http.Redirect(w, r, s.LogURL("demo")+r.URL.Path, http.StatusTemporaryRedirect)
		}
	})
	keys := scratchFile(t, "keys", strings.Join(s.Keys("demo"), "\n"))
	kiln(t, "search", url, fmt.Sprintf("sha256=%x", sha256.Sum256(cert.Certs[0])), "--key", keys).shows(0, 0)
	kiln(t, "tail", url, "--once", "--match", "domain=example.com", "--key", keys).shows(0, 0)

	// The Ed25519 key alone doesn't settle the kind, and the match still isn't hidden.
	plain := slices.DeleteFunc(s.Keys("demo"), ct.IsVerifierKey)[0]
	kiln(t, "search", url, fmt.Sprintf("sha256=%x", sha256.Sum256(cert.Certs[0])), "--key", plain).says(3, "1 undecided")
	kiln(t, "tail", url, "--once", "--match", "domain=example.com", "--key", plain).says(3, "entry 0 is undecided", "kind ct")
}

func TestAWriterCannotHaveAPlainLogReadAsRekors(t *testing.T) {
	t.Parallel()
	signer := rekortest.Ed25519("ann")
	forged := signer.Sign("b")
	forged.Signature = signer.Sign("a").Signature
	pruned := folderlog.New(t).Grow(512, folderlog.Numbered).Grow(513, func(int64) []byte { return []byte(forged.Leaf()) })
	pruned.Remove("tile/entries/000")
	kiln(t, "audit", pruned.Dir, "--key", pruned.Key, "--from", "256").prints("OK: checked 257")

	const manifest = `{"apiVersion":"apps/v1","kind":"Deployment","spec":{"replicas":3}}`
	manifests := folderlog.New(t).Grow(1, func(int64) []byte { return []byte(manifest) })
	kiln(t, "tail", manifests.Dir, "--key", manifests.Key, "--once").printsExactly("0\t" + manifest + "\n")
}
