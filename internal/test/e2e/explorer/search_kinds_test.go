//go:build e2e

package explorer_test

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	ctx509 "github.com/google/certificate-transparency-go/x509"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oddcert"
)

// awaitIndex waits until the sequencer has indexed some number of entries.
func awaitIndex(t *testing.T, size int, statement func() logtest.Answer) {
	t.Helper()
	must.Eventually(t, "the index", func() bool { return bytes.Contains(statement().Body, fmt.Appendf(nil, "\nsize %d\n", size)) })
}

func (s *site) awaitIndex(size int) {
	s.t.Helper()
	awaitIndex(s.t, size, func() logtest.Answer { return s.stack.Get(search.StatementPath) })
}

func (s *privateSite) awaitIndex(size int) {
	s.t.Helper()
	awaitIndex(s.t, size, func() logtest.Answer { return s.stack.Get("releases/"+search.StatementPath, bearer(readerToken)) })
}

func TestAReaderSearchesAPrivateEventsLog(t *testing.T) {
	t.Parallel()
	s := startPrivate(t, "kind: events, search: {fields: [user]}, writers: ["+member("app")+", "+member("ci")+"]")
	s.stack.Post("releases/add", `{"user":"ann"}`, bearer("ci-token")).Gives("1")
	s.stack.Post("releases/add", `{"user":"ann","writer":"ci"}`, bearer(writerToken)).Gives("2")
	s.awaitIndex(3)
	b := visit(t, s.url, s.readsAt)
	b.offer(readerToken)
	b.see("#search-fields", "user", "writer", "identity")
	b.search("writer=ci", "1 match for writer=ci. Complete up to size 3.", "first 3 entries")
	b.wantMatches(1)
	b.see("#matches .quiet", " · ci")
	b.search("user=ann", "2 matches for user=ann. Complete up to size 3.", "KILN_READ_TOKEN", "--reveal-others")
	b.wantMatches(2, 1)

	// The question waits in the address for a reader, and goes when the reader does.
	b.do(chromedp.Reload())
	b.offer(readerToken)
	b.see("#answer", "2 matches for user=ann.")
	b.press("Forget the token")
	b.awaitGate("has forgotten your token")
	b.until(`location.hash === ""`)
}

func TestACTLogIsSearchedByDomainAndFingerprint(t *testing.T) {
	t.Parallel()
	ca := testca.New("search", time.Now())
	s := start(t, open+", search: {}, kind: ct, ct: {roots: roots.pem}", map[string][]byte{"roots.pem": ca.RootPEM()})
	odd := oddcert.New(ca, 3)
	odd.Subject = oddcert.Name(oddcert.Element(0x2c, oddcert.Text(4, "bank.example")))
	chains := []testca.Chain{ca.Precert(1), ca.Cert(2), odd.Cert(ca)}
	s.addChains(chains...)
	s.awaitIndex(3)
	tbs := must.Get(ctx509.RemoveCTPoison(must.Get(ctx509.ParseCertificate(chains[0].Certs[0])).RawTBSCertificate))
	fingerprint := fmt.Sprintf("sha256=%x", sha256.Sum256(tbs))

	b := visit(t, s.url)
	b.search("domain=Example.COM.", "3 matches for domain=example.com. Complete up to size 3.", "first 3 entries")
	b.see("#matches", "host-1.example.com")
	b.search("domain=bank.example", "No certain match", "may match: 2.")
	b.refused("domain=bücher.example", "xn--")
	b.refused("user=ann", "has no field “user”")
	b.search(fingerprint, "1 match")
	b.wantMatches(0)

	// The key of a CT log's checkpoints is not the one that signs its index.
	for _, key := range s.stack.Keys("releases") {
		if _, err := note.NewVerifier(key); err != nil {
			b.paste("#pin-key", key)
		}
	}
	b.press("Pin key")
	b.see("#verdict", "that you pinned")
	b.refused(fingerprint, "Ed25519 key")
	b.press("Read every entry")
	b.see("#answer, #result", "1 match", "the key that you pinned")

	// The tree doesn't show a change to a precertificate, so no term rests on one.
	tile := s.get("tile/data/000.p/3")
	precert := chains[0].Certs[0]
	s.flip("tile/data/000.p/3", bytes.Index(tile, precert)+len(precert)-1)
	b.press("Unpin")
	b.clearCache()
	b.load(s.url)
	b.search(fingerprint, "1 match")
}

func TestACTLogFindsWildcardsAndSaysWhenANameIsNoCompleteQuestion(t *testing.T) {
	t.Parallel()
	ca := testca.New("names", time.Now())
	s := start(t, open+", search: {}, kind: ct, ct: {roots: roots.pem}", map[string][]byte{"roots.pem": ca.RootPEM()})
	s.addChains(ca.Cert(1, func(c *x509.Certificate) {
		c.DNSNames, c.IPAddresses = []string{"*.shop.test"}, []net.IP{{192, 0, 2, 7}}
	}))
	s.addChains(ca.Precert(2))
	s.awaitIndex(2)
	first := time.UnixMilli(must.Get(ct.NewFormat().Split(s.get("tile/data/000.p/2")))[0].Timestamp)

	b := visit(t, s.url)
	b.search("domain=www.shop.test", "1 match for domain=www.shop.test. Complete", "kiln export")
	b.search("domain=a.www.shop.test", "No match")
	b.search("domain=*.example.com", "2 matches", "the word of the log's index", "An export takes no pattern")
	b.search("ip=::ffff:192.0.2.7", "1 match for ip=192.0.2.7. Complete")
	b.refused("domain=192.0.2.7", "No certain match", "Not complete: An address is looked for only", "ip=192.0.2.7")
	b.refused("domain=test", "Not complete: One label is looked for only", "domain=*.test")

	b.during("", kind.FormatTime(first.Add(time.Millisecond)))
	b.search("domain=shop.test", "1 match for domain=shop.test among entries logged before", "no export can prove a range of time", "kiln search")
	b.during("", kind.FormatTime(first))
	b.search("domain=shop.test", "No match", "logged before")

	// The index leads from a final certificate to its precertificate.
	b.submit("Find", string(ca.Cert(2, withSCTs(0)).PEM()), "Found: entry 1, as its precertificate")
	b.submit("Find", string(ca.Cert(3).PEM()), "Not found", "the word of the log's signed index")
}
