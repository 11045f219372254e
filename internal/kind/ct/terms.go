package ct

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	domainField = "domain"
	// maxNameBytes is more than DNS allows. A longer name has too many parents.
	maxNameBytes = 255
)

var (
	_             kind.Searchable = Format{}
	oidCommonName                 = der.NewOID(commonNameType...)
)

// SearchFields implements [kind.Searchable].
func (Format) SearchFields() ([]kind.SearchField, bool) {
	return []kind.SearchField{
		{Name: domainField, Means: "a certificate's names, and their parents down to two labels; a wildcard is found under its parent", Spell: spellDomain},
		{Name: "sha256", Means: "the fingerprint of a certificate; a precertificate is found by that of its TBSCertificate without the poison, and not by its own", Spell: kind.SpellSHA256},
	}, false
}

func spellDomain(typed string) (string, error) {
	switch {
	case strings.ContainsFunc(typed, func(r rune) bool { return r > '~' }):
		return "", errors.New("certificates spell a name in ASCII; give its xn-- form")
	case typed == "" || typed[0] == '.' || strings.ContainsAny(typed, "/:"):
		return "", errors.New("give a bare name, such as example.com, which finds the names below it too")
	}
	return foldName([]byte(typed)), nil
}

// Terms implements [kind.Searchable]. They come from the bytes that the tree hashes,
// which a precertificate's own are not.
func (Format) Terms(leaf kind.Leaf, _ []string) (terms []kind.Term, unread []string) {
	raw := cryptobyte.String(leaf.Raw)
	l, ok := readLeaf(&raw)
	if !ok {
		return nil, []string{domainField, "sha256"}
	}
	sum := sha256.Sum256(l.signed.body())
	terms = []kind.Term{{Field: "sha256", Value: hex.EncodeToString(sum[:])}}
	names, whole := l.signed.names()
	for _, raw := range names {
		if len(raw) > maxNameBytes {
			whole = false
			continue
		}
		for name := foldName(raw); name != ""; {
			terms = append(terms, kind.Term{Field: domainField, Value: name})
			_, name, _ = strings.Cut(name, ".")
			if !strings.Contains(name, ".") {
				break // A parent has two labels at least.
			}
		}
	}
	if !whole {
		unread = []string{domainField}
	}
	return terms, unread
}

// foldName puts ASCII letters in lower case, and drops a last dot.
func foldName(raw []byte) string {
	name := bytes.Clone(bytes.TrimSuffix(raw, []byte(".")))
	for i, c := range name {
		if 'A' <= c && c <= 'Z' {
			name[i] += 'a' - 'A'
		}
	}
	return string(name)
}

// names returns the common names and DNS names. whole is false if a part that could
// hold another can't be read.
func (e signedEntry) names() (names [][]byte, whole bool) {
	tbs := der.Reader(e.body())
	if !e.isPrecert() && !tbs.Enter(tags.SEQUENCE) {
		return nil, false
	}
	t, err := parseTBS(tbs)
	if err != nil {
		return nil, false
	}
	n := nameReader{whole: true}
	n.readSubject(t.subject)
	for _, x := range t.extensions {
		n.whole = n.whole && x.id != ""
		if x.id == oidAltNames {
			n.readAltNames(x.value)
		}
	}
	return n.names, n.whole
}

type nameReader struct {
	names [][]byte
	whole bool
}

// split returns the elements that can be read from the start of some bytes.
func (n *nameReader) split(r der.Reader) []der.Element {
	all, whole := der.Split(r)
	n.whole = n.whole && whole
	return all
}

func (n *nameReader) readSubject(subject der.Reader) {
	const universalString, bmpString, constructed = 28, 30, 0x20
	subject.Enter(tags.SEQUENCE)
	for _, set := range n.split(subject) {
		for _, attribute := range n.split(set.Body) {
			switch parts := n.split(attribute.Body); {
			case len(parts) != 2 || parts[0].Tag != tags.OBJECT_IDENTIFIER:
				n.whole = false
			case der.OID(parts[0].Body) != oidCommonName:
			case parts[1].Tag&constructed != 0:
				n.whole = false
			case parts[1].Tag == universalString || parts[1].Tag == bmpString:
				n.names = append(n.names, bytes.ReplaceAll(parts[1].Body, []byte{0}, nil))
			default:
				n.names = append(n.names, parts[1].Body)
			}
		}
	}
}

func (n *nameReader) readAltNames(value der.Reader) {
	dns := tags.Tag(2).ContextSpecific()
	outer := n.split(value)
	if len(outer) != 1 || outer[0].Tag != tags.SEQUENCE {
		n.whole = false
		return
	}
	for _, name := range n.split(outer[0].Body) {
		n.whole = n.whole && name.Tag != dns.Constructed()
		if name.Tag == dns {
			n.names = append(n.names, name.Body)
		}
	}
}
