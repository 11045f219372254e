package ct

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"

	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
)

var commonNameType = asn1.ObjectIdentifier{2, 5, 4, 3}

// nameKey returns what two spellings of one distinguished name share. Like RFC
// 5280, section 7.1, it ignores string types, letter case and runs of spaces.
func nameKey(name []byte) string {
	var key []byte
	r := der.Reader(name)
	ok := r.Enter(tags.SEQUENCE)
	for ok && len(r) > 0 {
		var set, attribute, id, value der.Element
		ok = r.Read(tags.SET, &set)
		for attributes := der.Reader(set.Body); ok && len(attributes) > 0; {
			ok = attributes.Read(tags.SEQUENCE, &attribute)
			parts := der.Reader(attribute.Body)
			ok = ok && parts.Read(tags.OBJECT_IDENTIFIER, &id) && parts.Next(&value)
			key = appendVector(appendVector(key, id.Body), bytes.Join(bytes.Fields(bytes.ToLower(value.Body)), []byte(" ")))
		}
	}
	if !ok {
		return string(name)
	}
	return string(key)
}

// readName returns the attributes of a distinguished name that can be read.
func readName(name []byte) (rdns pkix.RDNSequence) {
	for _, set := range der.Members(name) {
		var rdn pkix.RelativeDistinguishedNameSET
		attributes, _ := der.Split(set.Body)
		for _, attribute := range attributes {
			var id, value der.Element
			if r := der.Reader(attribute.Body); !r.Read(tags.OBJECT_IDENTIFIER, &id) || !r.Next(&value) {
				continue
			}
			var text string
			if _, err := asn1.Unmarshal(value.Raw, &text); err != nil {
				text = string(value.Body) // It breaks the rules of its type, and is shown as it is.
			}
			if arcs := der.OID(id.Body).Arcs(); arcs != nil {
				rdn = append(rdn, pkix.AttributeTypeAndValue{Type: arcs, Value: text})
			}
		}
		if rdn != nil {
			rdns = append(rdns, rdn)
		}
	}
	return rdns
}

func commonNames(name []byte) (names []string) {
	for _, rdn := range readName(name) {
		for _, attribute := range rdn {
			if attribute.Type.Equal(commonNameType) {
				names = append(names, fmt.Sprint(attribute.Value))
			}
		}
	}
	return names
}

// label names a subject or an issuer in a message.
func label(name []byte) string {
	if names := commonNames(name); len(names) > 0 {
		return fmt.Sprintf("%.100q", names[len(names)-1])
	}
	return fmt.Sprintf("%.100q", readName(name).String())
}

// altNames returns the DNS names, mail addresses, IP addresses and URIs that can
// be read, in that order.
func (t *tbsCertificate) altNames() (names []string) {
	const mail, dns, uri, ip = 1, 2, 6, 7
	value, _ := t.extension(oidAltNames)
	for _, choice := range []tags.Tag{dns, mail, ip, uri} {
		for _, name := range der.Members(value) {
			switch {
			case name.Tag != choice.ContextSpecific():
			case choice == ip:
				names = append(names, net.IP(name.Body).String())
			default:
				names = append(names, string(name.Body))
			}
		}
	}
	return names
}
