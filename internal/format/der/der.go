// Package der reads the ASN.1 of certificates. Go's own packages refuse a length that is
// longer than it need be. CAs have signed those, and a log must show what they sign.
package der

import (
	"encoding/asn1"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

// An Element is one ASN.1 value, as it was written.
type Element struct {
	Tag tags.Tag
	// Raw is the whole of it, and Body its contents.
	Raw, Body []byte
}

// Strict reports whether the element's length is in its shortest form, as DER requires.
func (e Element) Strict() bool {
	header := e.Raw[:len(e.Raw)-len(e.Body)]
	return len(header) == 2 || len(e.Body) >= 0x80 && header[2] != 0
}

// A Reader takes elements off the front of some bytes.
type Reader []byte

// Next reads any element with a tag of one byte, and a definite length of up to four.
func (r *Reader) Next(e *Element) bool {
	s := cryptobyte.String(*r)
	var tag, first uint8
	if !s.ReadUint8(&tag) || tag&0x1f == 0x1f || !s.ReadUint8(&first) {
		return false
	}
	length := uint64(first)
	if first >= 0x80 {
		var digits []byte
		if width := int(first - 0x80); width == 0 || width > 4 || !s.ReadBytes(&digits, width) {
			return false
		}
		length = 0
		for _, digit := range digits {
			length = length<<8 | uint64(digit)
		}
	}
	if length > uint64(len(s)) {
		return false
	}
	end := len(*r) - len(s) + int(length)
	*e, *r = Element{tags.Tag(tag), (*r)[:end:end], s[:length:length]}, (*r)[end:]
	return true
}

// Read reads the next element, only if it has that tag.
func (r *Reader) Read(tag tags.Tag, e *Element) bool {
	return len(*r) > 0 && tags.Tag((*r)[0]) == tag && r.Next(e)
}

// Enter goes into the next element, if it has that tag, and drops what follows it.
func (r *Reader) Enter(tag tags.Tag) bool {
	var e Element
	ok := r.Read(tag, &e)
	if ok {
		*r = e.Body
	}
	return ok
}

// ReadBits reads a BIT STRING.
func (r *Reader) ReadBits(bits *asn1.BitString) bool {
	var e Element
	if !r.Read(tags.BIT_STRING, &e) || len(e.Body) == 0 || e.Body[0] > 7 {
		return false
	}
	*bits = asn1.BitString{Bytes: e.Body[1:], BitLength: 8*len(e.Body[1:]) - int(e.Body[0])}
	return true
}

// Split returns the elements up to the first that can't be read, and whether they are
// all of the bytes.
func Split(r Reader) (all []Element, whole bool) {
	for e := (Element{}); r.Next(&e); {
		all = append(all, e)
	}
	return all, len(r) == 0
}

// Members returns what can be read of a SEQUENCE.
func Members(sequence Reader) (members []Element) {
	if sequence.Enter(tags.SEQUENCE) {
		members, _ = Split(sequence)
	}
	return members
}

// Wrap returns the element that holds some parts.
func Wrap(tag tags.Tag, parts ...[]byte) []byte {
	var b cryptobyte.Builder
	b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes(slices.Concat(parts...)) })
	return b.BytesOrPanic() // Only 4 GiB is too long.
}

// Explicit returns the tag [n].
func Explicit(n uint8) tags.Tag { return tags.Tag(n).Constructed().ContextSpecific() }

// An OID is the contents of an OBJECT IDENTIFIER. It is compared undecoded, so no arc is
// too large.
type OID string

// NewOID encodes an identifier, which must be a valid one.
func NewOID(arcs ...int) OID {
	encoded, _ := asn1.Marshal(asn1.ObjectIdentifier(arcs))
	return OID(encoded[2:])
}

// Arcs returns nil for an identifier that Go can't hold.
func (id OID) Arcs() (arcs asn1.ObjectIdentifier) {
	if s := cryptobyte.String(Wrap(tags.OBJECT_IDENTIFIER, []byte(id))); !s.ReadASN1ObjectIdentifier(&arcs) {
		return nil
	}
	return arcs
}
