package rekor

import (
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
)

var (
	oidAltNames = der.NewOID(2, 5, 29, 17)
	// The older form of the issuer is bare text, and the newer a UTF8String.
	oidBareIssuer = fulcioOID(1)
	oidUserName   = fulcioOID(7)
	oidIssuer     = fulcioOID(8)
)

func fulcioOID(n int) der.OID { return der.NewOID(1, 3, 6, 1, 4, 1, 57264, 1, n) }

// The tags of a certificate's fields, and of the choices of a GeneralName.
const (
	tagVersion    asn1.Tag = 0xa0
	tagExtensions asn1.Tag = 0xa3

	tagOtherName asn1.Tag = 0xa0
	tagMail      asn1.Tag = 0x81
	tagDNS       asn1.Tag = 0x82
	tagURI       asn1.Tag = 0x86
	tagIP        asn1.Tag = 0x87
)

// elements returns the values in some bytes, up to the first that isn't strict DER, which
// is where a verifier stops too.
func elements(encoded []byte) []der.Element {
	all, _ := der.Split(encoded)
	if i := slices.IndexFunc(all, func(e der.Element) bool { return !e.Strict() }); i >= 0 {
		return all[:i]
	}
	return all
}

// inside returns the body of the first value in some bytes.
func inside(encoded []byte) []byte {
	if all := elements(encoded); len(all) > 0 {
		return all[0].Body
	}
	return nil
}

// takeCertificate sets what a certificate says of the signer, and reports whether it has a key.
func (s *Signature) takeCertificate(certificate []byte) bool {
	fields := elements(inside(inside(certificate)))
	if len(fields) > 0 && fields[0].Tag == tagVersion {
		fields = fields[1:]
	}
	// The serial number, algorithm, issuer, validity and subject come first.
	const keyField = 5
	if len(fields) <= keyField {
		return false
	}
	s.Certificate, s.Key = certificate, fields[keyField].Raw
	for _, field := range fields[keyField+1:] {
		if field.Tag == tagExtensions {
			s.takeExtensions(elements(inside(field.Body)))
		}
	}
	return true
}

func (s *Signature) takeExtensions(extensions []der.Element) {
	for _, extension := range extensions {
		parts := elements(extension.Body)
		// Verifiers pass over what follows the value, so it must hide nothing here.
		at := 1
		if len(parts) > at && parts[at].Tag == asn1.BOOLEAN {
			at++
		}
		if len(parts) <= at {
			continue
		}
		switch id, value := der.OID(parts[0].Body), parts[at].Body; {
		case id == oidAltNames:
			for _, name := range elements(inside(value)) {
				if identity := readName(name); identity != "" {
					s.Identities = append(s.Identities, identity)
				}
			}
		case id == oidIssuer:
			s.Issuer = text(inside(value))
		case id == oidBareIssuer && s.Issuer == "":
			s.Issuer = text(value)
		}
	}
}

// readName returns a GeneralName of a type that cosign can require, or "".
func readName(name der.Element) string {
	switch name.Tag {
	case tagMail, tagDNS, tagURI:
		return text(name.Body)
	case tagIP:
		if address, ok := netip.AddrFromSlice(name.Body); ok {
			return address.Unmap().String()
		}
	case tagOtherName:
		if parts := elements(name.Body); len(parts) >= 2 && der.OID(parts[0].Body) == oidUserName {
			return text(inside(parts[1].Body))
		}
	}
	return ""
}

// text returns UTF-8 as it is, and reads any other bytes as Latin-1.
func text(raw []byte) string {
	if utf8.Valid(raw) {
		return string(raw)
	}
	var b strings.Builder
	for _, c := range raw {
		b.WriteRune(rune(c))
	}
	return b.String()
}
