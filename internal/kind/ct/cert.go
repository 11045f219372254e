package ct

import (
	"bytes"
	"encoding/asn1"
	"errors"
	"math/big"
	"slices"
	"time"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
)

var (
	oidKeyUsage         = der.NewOID(2, 5, 29, 15)
	oidAltNames         = der.NewOID(2, 5, 29, 17)
	oidBasicConstraints = der.NewOID(2, 5, 29, 19)
	oidAuthorityKeyID   = der.NewOID(2, 5, 29, 35)
	oidExtKeyUsage      = der.NewOID(2, 5, 29, 37)
	oidServerAuth       = der.NewOID(1, 3, 6, 1, 5, 5, 7, 3, 1)
	oidSCTList          = der.NewOID(1, 3, 6, 1, 4, 1, 11129, 2, 4, 2)
	oidPoison           = der.NewOID(1, 3, 6, 1, 4, 1, 11129, 2, 4, 3)
	oidPrecertSigning   = der.NewOID(1, 3, 6, 1, 4, 1, 11129, 2, 4, 4)
)

// A certificate is split into its fields, and none is decoded until a check asks
// for it. A log that refused the flaws that CAs really sign would hide the very
// certificates that monitors look for.
type certificate struct {
	tbsCertificate
	der []byte
	// The issuer didn't sign outerAlgorithm, which should repeat the algorithm.
	outerAlgorithm []byte
	signature      asn1.BitString
}

// A tbsCertificate holds all the bytes that an issuer signed, in their parts.
type tbsCertificate struct {
	tbs                                   []byte
	algorithm, validity, subject, keyInfo []byte

	// In this order, these are the whole contents. afterList is any stray bytes within
	// the field of the extensions, and afterExtensions any beyond it.
	beforeIssuer, issuer, afterIssuer []byte
	extensions                        []extension
	afterList, afterExtensions        []byte
}

// An extension has no id, or no value, if that can't be read.
type extension struct {
	raw      []byte
	id       der.OID
	critical bool
	// beforeValue is the encoding of id and critical.
	beforeValue, value []byte
}

// parseCertificate reads one certificate, with nothing after it.
func parseCertificate(der []byte) (*certificate, error) {
	c, err := readCertificate(der)
	if err == nil && len(c.der) < len(der) {
		return nil, errors.New("other bytes follow it")
	}
	return c, err
}

// readCertificate reads the certificate at the start of r.
func readCertificate(r der.Reader) (*certificate, error) {
	var whole, tbs, algorithm der.Element
	if !r.Read(tags.SEQUENCE, &whole) {
		return nil, errors.New("it is cut short, or isn't DER")
	}
	c := &certificate{der: whole.Raw}
	r = whole.Body
	if !r.Read(tags.SEQUENCE, &tbs) || !r.Read(tags.SEQUENCE, &algorithm) || !r.ReadBits(&c.signature) {
		return nil, errors.New("it isn't a TBSCertificate, an algorithm and a signature")
	}
	c.outerAlgorithm = algorithm.Raw
	var err error
	if c.tbsCertificate, err = parseTBS(tbs.Raw); err != nil {
		return nil, err
	}
	return c, nil
}

func parseTBS(tbs []byte) (tbsCertificate, error) {
	r := der.Reader(tbs)
	if !r.Enter(tags.SEQUENCE) {
		return tbsCertificate{}, errors.New("its TBSCertificate is cut short, or isn't DER")
	}
	contents := r
	var unused, algorithm, issuer, validity, subject, keyInfo der.Element
	r.Read(der.Explicit(0), &unused) // the version, if there is one
	ok := r.Read(tags.INTEGER, &unused) && r.Read(tags.SEQUENCE, &algorithm)
	t := tbsCertificate{tbs: tbs, algorithm: algorithm.Raw, beforeIssuer: contents[:len(contents)-len(r)]}
	ok = ok && r.Read(tags.SEQUENCE, &issuer)
	contents = r
	if !ok || !r.Read(tags.SEQUENCE, &validity) || !r.Read(tags.SEQUENCE, &subject) || !r.Read(tags.SEQUENCE, &keyInfo) {
		return t, errors.New("its TBSCertificate lacks a field, or isn't DER")
	}
	t.issuer, t.validity, t.subject, t.keyInfo = issuer.Raw, validity.Raw, subject.Raw, keyInfo.Raw

	// An extension that can't be found may be the poison.
	errExtensions := errors.New("its extensions can't be told apart")
	for len(r) > 0 && tags.Tag(r[0]) != der.Explicit(3) {
		if !r.Next(&unused) {
			return t, errExtensions
		}
	}
	t.afterIssuer = contents[:len(contents)-len(r)]
	if len(r) == 0 {
		return t, nil
	}
	var field, list, one der.Element
	ok = r.Next(&field)
	t.afterExtensions, r = r, field.Body
	ok = ok && r.Read(tags.SEQUENCE, &list)
	for t.afterList, r = r, list.Body; r.Next(&one); {
		t.extensions = append(t.extensions, readExtension(one))
	}
	if !ok || len(r) > 0 {
		return t, errExtensions
	}
	return t, nil
}

func readExtension(whole der.Element) extension {
	e, r := extension{raw: whole.Raw}, der.Reader(whole.Body)
	var id, value der.Element
	if whole.Tag != tags.SEQUENCE || !r.Read(tags.OBJECT_IDENTIFIER, &id) {
		return e
	}
	e.id, e.critical = der.OID(id.Body), readFlag(&r)
	e.beforeValue = whole.Body[:len(whole.Body)-len(r)]
	if r.Read(tags.OCTET_STRING, &value) {
		e.value = value.Body
	}
	return e
}

// readFlag reads a BOOLEAN that is false by default.
func readFlag(r *der.Reader) bool {
	var flag der.Element
	return r.Read(tags.BOOLEAN, &flag) && len(flag.Body) == 1 && flag.Body[0] != 0
}

// extension returns the value of the last extension with an id.
func (t *tbsCertificate) extension(id der.OID) (value der.Reader, found bool) {
	for _, e := range slices.Backward(t.extensions) {
		if e.id == id {
			return e.value, true
		}
	}
	return nil, false
}

func (t *tbsCertificate) has(id der.OID) bool {
	_, found := t.extension(id)
	return found
}

// hasUsage reports whether the extended key usages name a purpose.
func (t *tbsCertificate) hasUsage(purpose der.OID) bool {
	usages, _ := t.extension(oidExtKeyUsage)
	return slices.ContainsFunc(der.Members(usages), func(usage der.Element) bool {
		return usage.Tag == tags.OBJECT_IDENTIFIER && der.OID(usage.Body) == purpose
	})
}

// dates returns notBefore and notAfter. One that can't be read is nil.
func (t *tbsCertificate) dates() (notBefore, notAfter *time.Time) {
	var first, second der.Element
	if r := der.Reader(t.validity); r.Enter(tags.SEQUENCE) && r.Next(&first) {
		r.Next(&second)
	}
	return readDate(first), readDate(second)
}

// readDate takes the forms of X.680 that name an instant, not only RFC 5280's.
func readDate(e der.Element) *time.Time {
	text := string(e.Body)
	switch {
	case e.Tag == tags.UTCTime && text < "50":
		text = "20" + text
	case e.Tag == tags.UTCTime:
		text = "19" + text
	case e.Tag != tags.GeneralizedTime:
		return nil
	}
	for _, layout := range []string{"20060102150405Z0700", "200601021504Z0700"} {
		if date, err := time.Parse(layout, text); err == nil {
			return &date
		}
	}
	return nil
}

// checkEnvelope refuses stray bytes in the part of a certificate that its issuer
// didn't sign. Anyone could use it to make endless variants of one certificate,
// and to publish what they liked in the log.
func checkEnvelope(c *certificate) error {
	if !bytes.Equal(c.outerAlgorithm, c.algorithm) {
		return errors.New("its two signature algorithms differ")
	}
	s := cryptobyte.String(c.der)
	var signature []byte
	ok := s.ReadASN1(&s, tags.SEQUENCE) && s.Skip(len(c.tbs)+len(c.algorithm)) && s.ReadASN1BitStringAsBytes(&signature) && s.Empty()
	if family := schemes[readAlgorithm(c.algorithm).id].family; family == familyECDSA || family == familyDSA {
		var pair cryptobyte.String
		var first, second big.Int
		s = signature
		ok = ok && s.ReadASN1(&pair, tags.SEQUENCE) && s.Empty() &&
			pair.ReadASN1Integer(&first) && pair.ReadASN1Integer(&second) && pair.Empty() && first.Sign() > 0 && second.Sign() > 0
	}
	if !ok {
		return errors.New("it has stray bytes in or after its signature")
	}
	return nil
}
