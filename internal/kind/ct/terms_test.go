package ct_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oddcert"
)

func TestEveryNameIsATermOrTheEntryIsUnread(t *testing.T) {
	ca := testca.New("terms", time.Now())
	dns := func(name string) []byte { return oddcert.Text(0x82, name) }
	alt := func(names ...[]byte) []byte { return oddcert.Extension("2.5.29.17", oddcert.Sequence(names...)) }
	common := oddcert.Text(tags.UTF8String, "localhost")
	for why, c := range map[string]struct {
		common     []byte
		extensions [][]byte
		want       string
	}{
		"parents and case": {common, [][]byte{alt(dns("*.A.Example.COM."), oddcert.Text(0x81, "a@mail.example"))}, "*.a.example.com a.example.com example.com localhost"},
		"two extensions":   {common, [][]byte{alt(dns("a.example")), alt(dns("b.example"))}, "a.example b.example localhost"},
		"a wide string":    {oddcert.Text(30, "\x00A\x00.\x00b"), [][]byte{alt()}, "a.b"},
		"a list cut short": {common, [][]byte{alt(dns("a.example"), []byte{0x82, 9, 'b'})}, "a.example localhost unread"},
		"a name in parts":  {common, [][]byte{alt(oddcert.Element(0xa2, oddcert.Text(4, "a.example")))}, "localhost unread"},
		"a name too long":  {common, [][]byte{alt(dns(strings.Repeat("a.", 128) + "example"))}, "localhost unread"},
		"an odd extension": {common, [][]byte{oddcert.Text(4, "x")}, "localhost unread"},
		"an odd subject":   {slices.Concat(common, common), [][]byte{alt(dns("a.example"))}, "a.example unread"},
	} {
		tbs := oddcert.New(ca, 1)
		tbs.Subject, tbs.Extensions = oddcert.Name(c.common), c.extensions
		// The tree doesn't hash a precertificate, so another in its place changes no term.
		precert := oddcert.Precert(tbs, ca)
		precert.Certs = oddcert.New(ca, 2).Precert(ca).Certs
		dir, _ := oddcert.WriteLog(t, oddcert.Leaf{Certs: tbs.Cert(ca).Certs}, precert)
		for i, leaf := range must.Get(ct.NewFormat().Split(must.Read(t, dir, "tile/data/000.p/2"))) {
			hashed := [][]byte{leaf.Entry, tbs.Bytes()}[i]
			terms, unread := ct.NewFormat().Terms(leaf, nil, 1)
			var got []string
			for _, term := range terms[1:] {
				got = append(got, strings.TrimPrefix(term.String(), "domain="))
			}
			if slices.Sort(got); len(unread) > 0 && unread[0].Field == "domain" {
				got = append(got, "unread")
			}
			if strings.Join(got, " ") != c.want || terms[0].String() != fmt.Sprintf("sha256=%x", sha256.Sum256(hashed)) {
				t.Errorf("%s: the terms are %q, want %s", why, got, c.want)
			}
		}
	}
}
