package ct

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	domainField, ipField, sha256Field = "domain", "ip", "sha256"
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
		{Name: domainField, Means: "a certificate's names, and their parents down to two labels; a name also finds the wildcard that covers it", Interpret: interpretDomain},
		{Name: ipField, Means: "an IP address among a certificate's names", Since: 2, Interpret: interpretAddress},
		{Name: sha256Field, Means: "the fingerprint of a certificate; a precertificate is found by that of its TBSCertificate without the poison, and not by its own", Interpret: kind.InterpretHash(crypto.SHA256)},
	}, false
}

// Terms implements [kind.Searchable]. They come from the bytes that the tree hashes,
// which a precertificate's own are not.
func (Format) Terms(leaf kind.Leaf, _ []string, version int) (terms []kind.Term, unread []kind.Unread) {
	raw := cryptobyte.String(leaf.Raw)
	l, ok := readLeaf(&raw)
	if !ok {
		return nil, kind.UnreadIn(domainField, ipField, sha256Field)
	}
	sum := sha256.Sum256(l.signed.body())
	terms = []kind.Term{{Field: sha256Field, Value: hex.EncodeToString(sum[:])}}
	n := l.signed.names()
	for _, raw := range n.names {
		if len(raw) > maxNameBytes {
			n.whole = false
			continue
		}
		if terms = appendDomain(terms, foldName(string(raw))); version > 1 {
			terms = appendReadings(terms, raw)
		}
	}
	if version > 1 {
		for _, address := range n.addresses {
			terms = append(terms, addressTerm(address))
		}
	}
	if !n.whole {
		unread = kind.UnreadIn(domainField, ipField)
	} else if n.oddAddress && version > 1 {
		unread = kind.UnreadIn(ipField)
	}
	return terms, unread
}

// names reads the common names, the DNS names and the addresses.
func (e signedEntry) names() nameReader {
	tbs := der.Reader(e.body())
	if !e.isPrecert() && !tbs.Enter(tags.SEQUENCE) {
		return nameReader{}
	}
	t, err := parseTBS(tbs)
	if err != nil {
		return nameReader{}
	}
	n := nameReader{whole: true}
	n.readSubject(t.subject)
	for _, x := range t.extensions {
		n.whole = n.whole && x.id != ""
		if x.id == oidAltNames {
			n.readAltNames(x.value)
		}
	}
	return n
}

type nameReader struct {
	names     [][]byte
	addresses []netip.Addr
	// whole is false if a part that could hold another name can't be read. oddAddress means
	// that an iPAddress isn't a plain 4 or 16 bytes.
	whole, oddAddress bool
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
	dns, ip := tags.Tag(2).ContextSpecific(), tags.Tag(7).ContextSpecific()
	outer := n.split(value)
	if len(outer) != 1 || outer[0].Tag != tags.SEQUENCE {
		n.whole = false
		return
	}
	for _, name := range n.split(outer[0].Body) {
		n.whole = n.whole && name.Tag != dns.Constructed()
		if name.Tag == dns {
			n.names = append(n.names, name.Body)
		} else if address, ok := netip.AddrFromSlice(name.Body); ok && name.Tag == ip {
			n.addresses = append(n.addresses, address)
		} else if name.Tag == ip || name.Tag == ip.Constructed() {
			n.oddAddress = true
		}
	}
}
