package ct

import (
	"bytes"
	"encoding/asn1"
	"errors"
	"slices"

	"github.com/google/certificate-transparency-go/x509"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
)

// hasPoison reports whether c is a precertificate (RFC 6962, section 3.1).
func hasPoison(c *certificate) (found bool, err error) {
	for _, e := range c.extensions {
		if e.id != oidPoison {
			continue
		}
		if found || !e.critical || !bytes.Equal(e.value, asn1.NullBytes) {
			return false, errors.New("the poison extension must appear once, be critical, and hold an ASN.1 NULL")
		}
		found = true
	}
	return found, nil
}

// isPrecertSigner reports whether c is a Precertificate Signing Certificate.
func isPrecertSigner(c *certificate) bool { return c.hasUsage(oidPrecertSigning) }

// A precertificate is one as its CA would have signed it, poison and all.
type precertificate struct {
	tbsCertificate
	caKeyInfo []byte
}

// precertificateOf takes a chain that starts with one. Kiln logs none from a
// Precertificate Signing Certificate, but its tools read logs that do.
func precertificateOf(chain []*certificate) (precertificate, error) {
	t, issuers := chain[0].tbsCertificate, chain[1:]
	if len(issuers) > 0 && isPrecertSigner(issuers[0]) {
		t, issuers = t.asIssuedAbove(issuers[0]), issuers[1:]
	}
	if len(issuers) == 0 {
		return precertificate{}, errors.New("it has no issuer, whose key an SCT must name")
	}
	if !t.has(oidPoison) {
		return precertificate{}, errors.New("it has no poison extension")
	}
	return precertificate{t, issuers[0].keyInfo}, nil
}

// asIssuedAbove gives t the issuer and the authority key identifier of its
// Precertificate Signing Certificate (RFC 6962, section 3.2).
func (t tbsCertificate) asIssuedAbove(signer *certificate) tbsCertificate {
	t.issuer, t.extensions = signer.issuer, slices.Clone(t.extensions)
	keyID, signerHasOne := signer.extension(oidAuthorityKeyID)
	withKeyID := func(before []byte) extension {
		return extension{id: oidAuthorityKeyID, raw: der.Wrap(tags.SEQUENCE, before, der.Wrap(tags.OCTET_STRING, keyID))}
	}
	switch i := slices.IndexFunc(t.extensions, func(e extension) bool { return e.id == oidAuthorityKeyID }); {
	case i >= 0 && signerHasOne:
		t.extensions[i] = withKeyID(t.extensions[i].beforeValue)
	case i >= 0:
		t.extensions = slices.Delete(t.extensions, i, i+1)
	case signerHasOne:
		t.extensions = append(t.extensions, withKeyID(der.Wrap(tags.OBJECT_IDENTIFIER, []byte(oidAuthorityKeyID))))
	}
	return t
}

// joined returns the TBSCertificate that has some extensions. Only the three
// lengths around those are written anew. A browser cuts the SCTs out of the final
// certificate in the same way, so any other change would void them.
func (p precertificate) joined(extensions []extension) []byte {
	var list []byte
	for _, e := range extensions {
		list = append(list, e.raw...)
	}
	field := der.Wrap(der.Explicit(3), der.Wrap(tags.SEQUENCE, list), p.afterList)
	return der.Wrap(tags.SEQUENCE, p.beforeIssuer, p.issuer, p.afterIssuer, field, p.afterExtensions)
}

// signed returns what an SCT must sign: all but the poison. If that was the only extension,
// the empty list stays. OpenSSL encodes extensions again before it checks an SCT, so it
// rejects this one for a certificate that spells out critical FALSE.
func (p precertificate) signed() signedEntry {
	kept := slices.DeleteFunc(slices.Clone(p.extensions), func(e extension) bool { return e.id == oidPoison })
	return signedPrecertificate(p.caKeyInfo, p.joined(kept))
}

// accepts reports whether a log was right to sign a TBSCertificate. If the poison
// was the only extension, RFC 6962 doesn't say whether the empty list stays.
func (p precertificate) accepts(tbs []byte) bool {
	return bytes.Equal(tbs, p.signed().body()) ||
		len(p.extensions) == 1 && bytes.Equal(tbs, der.Wrap(tags.SEQUENCE, p.beforeIssuer, p.issuer, p.afterIssuer, p.afterExtensions))
}

// isReencoded reports whether tbs is what a log gets by decoding the TBSCertificate
// and encoding it again. Such leaves are permanent, so readers must recognize them.
func (p precertificate) isReencoded(tbs []byte) bool {
	again, err := x509.BuildPrecertTBS(p.joined(p.extensions), nil)
	return err == nil && bytes.Equal(again, tbs)
}
