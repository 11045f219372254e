//go:build e2e

package explorer_test

import (
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// A terminal is a shell with the kiln command, in a folder that has a log's keys.
type terminal struct {
	t           *testing.T
	binary, dir string
}

func newTerminal(t *testing.T, binary string, keys ...string) terminal {
	return terminal{t, binary, must.Dir(t, map[string][]byte{"log.vkey": []byte(strings.Join(keys, "\n"))})}
}

func (term terminal) run(line string) string {
	term.t.Helper()
	cmd := exec.CommandContext(term.t.Context(), "sh", "-c", `kiln() { "$KILN" "$@"; }; `+line)
	cmd.Dir, cmd.Env = term.dir, append(os.Environ(), "KILN="+term.binary)
	return logtest.Output(term.t, cmd)
}

// wantDownloads compares the page's files with what kiln search prints.
func (term terminal) wantDownloads(b *tab, url, terms string) {
	term.t.Helper()
	line := fmt.Sprintf("kiln search %s %s --key log.vkey", url, terms)
	if got, want := string(b.download("Download CSV", "matches.csv")), "\ufeff"+term.run(line+" --csv"); got != want {
		term.t.Errorf("the page's CSV is\n%s\nand the command's\n%s", got, want)
	}
	objects := func(text string) (all []object) {
		for line := range strings.Lines(text) {
			all = append(all, must.Decode[object](term.t, []byte(line)))
		}
		return all
	}
	got, want := objects(string(b.download("Download JSON Lines", "matches.jsonl"))), objects(term.run(line+" --json"))
	for _, entry := range want {
		// The page has nothing that the tree doesn't hash, and makes none of an audit's checks.
		if delete(entry, "remarks"); entry["precertificate"] == true {
			delete(entry, "entry")
		}
	}
	if !reflect.DeepEqual(got, want) {
		term.t.Errorf("the page's JSON is\n%v\nand the command's\n%v", got, want)
	}
}

func TestAResultDownloadsAsKilnPrintsItAndItsCommandRuns(t *testing.T) {
	t.Parallel()
	binary := logtest.Build(t)

	t.Run("events", func(t *testing.T) {
		const awkward = "it's $(echo a) `echo b` \\* \"c\"; é\u202e\t!"
		bodies := []string{
			"=1+1", " +1", "-1", "@a", "a,b", `a "b"`, " lead", `\.`, "two\r\nlines\n", "\t=1", "\x00\x1b\x7f\u0085\u00a0\u2028\u202e\ufffd😀\U000e0001", "\xff", "",
			`{"-u":"it's $(echo a) ` + "`echo b`" + ` * \"c\"; é\u202e\t!"}`,
		}
		s := startFolder(t, "events", func(i int64) []byte {
			return fmt.Appendf(nil, "kiln-event/v1\ntime 2027-01-15T00:00:%02d.000Z\nwriter ci\nidentity -issuer é, %d\n\n%s", i, i, bodies[i])
		}, int64(len(bodies)))
		s.Fields = []string{"-u"}
		s.Index(int64(len(bodies)))
		b, term := visit(t, s.url), newTerminal(t, binary, s.Key)
		b.search("writer=ci", "14 matches")
		term.wantDownloads(b, s.url, "writer=ci")

		b.during("2027-01-15 00:00:13", "")
		b.search("-u="+awkward+" ", "1 match", "kiln export")
		term.run(b.text("#command"))
		rows := term.run("kiln verify --export matches.export --key log.vkey --since 2027-01-15T00:00:13Z -- '-u=" + strings.ReplaceAll(awkward, "'", `'\''`) + "'")
		if !strings.HasPrefix(rows, "13\t") {
			t.Errorf("the export has %q", rows)
		}

		b.during("", "2027-01-15 00:00:02")
		b.search("writer=c*", "2 matches", "An export takes no pattern")
		term.run(b.text("#command"))
		if got, want := "\ufeff"+string(must.Read(t, term.dir, "matches.csv")), string(b.download("Download CSV", "matches.csv")); got != want {
			t.Errorf("the command wrote\n%s\nand the page\n%s", got, want)
		}
	})

	t.Run("bytes", func(t *testing.T) {
		s := startFolder(t, "bytes", func(i int64) []byte {
			return [][]byte{fmt.Appendf(nil, "%x  a\n", sha256.Sum256(nil)), []byte(`{"name":"a","writer":"me"}`), indexedlog.AnnOrOther(i)}[i]
		}, 3)
		s.Index(3)
		b := visit(t, s.url)
		b.search("name=a", "2 matches")
		newTerminal(t, binary, s.Key).wantDownloads(b, s.url, "name=a")
	})

	t.Run("ct", func(t *testing.T) {
		s, ca := startCT(t)
		odd := ca.Intermediate("Odd", func(c *x509.Certificate) {
			c.Subject.Organization = []string{"#Acme; \"É\", Inc ", "Other"}
			c.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: asn1.ObjectIdentifier{2, 5, 4, 97}, Value: "NTR-1"}, {Type: asn1.ObjectIdentifier{2, 999}, Value: strings.Repeat("é", 70)}}
		})
		s.addChains(ca.Precert(1), odd.Cert(2, func(c *x509.Certificate) {
			c.DNSNames, c.EmailAddresses, c.IPAddresses = []string{"a b.example.com"}, []string{"ann@example.com"}, []net.IP{net.ParseIP("2001:db8::7")}
		}), ca.Cert(3, func(c *x509.Certificate) { c.DNSNames = nil }))
		b := visit(t, s.url)
		b.search("domain=example.com", "3 matches")
		newTerminal(t, binary, s.stack.Keys("releases")...).wantDownloads(b, s.stack.LogURL("releases"), "domain=example.com")
	})

	t.Run("rekor", func(t *testing.T) {
		key := rekortest.ECDSA(elliptic.P256())
		s := startRekor(t, key.Sign("a").Leaf(), key.Claiming("ann lee@example.com", "https://example.com/ci", "https://issuer.example").Attest("b").DSSELeaf("b"))
		awaitIndex(t, 2, func() logtest.Answer { return s.Get("sigs/" + search.StatementPath) })
		b := visit(t, s.LogURL("sigs")+"/")
		b.search("key="+key.Fingerprint(), "2 matches")
		newTerminal(t, binary, s.Keys("sigs")...).wantDownloads(b, s.LogURL("sigs"), "key="+key.Fingerprint())
	})
}
