package ct

import (
	"crypto"
	"crypto/dsa" //nolint:staticcheck // Old CAs signed with it.
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"

	"filippo.io/mldsa"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
)

const (
	// Go checks no RSA key below minRSABits. maxKeyBits bounds the work on one signature.
	minRSABits, maxKeyBits = 1024, 16384
	maxDSAOrderBits        = 512
)

// An unverifiable error says why Kiln can't tell whether a signature is good.
type unverifiable string

func (u unverifiable) Error() string { return string(u) }

func isUnverifiable(err error) bool { return errors.As(err, new(unverifiable)) }

const errUnreadableKey = unverifiable("the issuer's key is in a form that Kiln can't read")

var errWrongSignature = errors.New("the signature is wrong")

// checkSignature returns nil if issuer signed c, and an [unverifiable] error if it can't tell.
func checkSignature(c, issuer *certificate) error {
	signedWith := readAlgorithm(c.algorithm)
	s, known := schemes[signedWith.id]
	if !known {
		return unverifiable(fmt.Sprintf("Kiln doesn't have its algorithm, %.60s", signedWith.id.Arcs()))
	}
	var keyAlgorithm der.Element
	var bits asn1.BitString
	if r := der.Reader(issuer.keyInfo); !r.Enter(tags.SEQUENCE) || !r.Next(&keyAlgorithm) || !r.ReadBits(&bits) {
		return errUnreadableKey
	}
	keyType, key, signature := readAlgorithm(keyAlgorithm.Raw), bits.RightAlign(), c.signature.RightAlign()
	if family, known := keyFamilies[keyType.id]; !known {
		return unverifiable(fmt.Sprintf("Kiln doesn't have the issuer's type of key, %.60s", keyType.id.Arcs()))
	} else if family != s.family {
		return fmt.Errorf("the signature is %s, and the key %s", s.family, family)
	}
	switch s.family {
	case familyRSA:
		return checkRSA(key, signedWith, c.tbs, signature)
	case familyDSA:
		return checkDSA(keyType.parameters, key, digest(s.hash, c.tbs), signature)
	case familyECDSA:
		public, err := readECDSAKey(keyType.parameters, key)
		if err != nil {
			return err
		}
		pair, ok := readIntegers(signature, 2)
		return verdict(ok && ecdsa.Verify(public, digest(s.hash, c.tbs), pair[0], pair[1]))
	case familyEd25519:
		return verdict(len(key) == ed25519.PublicKeySize && ed25519.Verify(key, c.tbs, signature))
	}
	public, err := mldsa.NewPublicKey(mldsaParameters[keyType.id](), key)
	return verdict(err == nil && keyType.id == signedWith.id && mldsa.Verify(public, c.tbs, signature, nil) == nil)
}

func verdict(good bool) error {
	if !good {
		return errWrongSignature
	}
	return nil
}

func digest(hash crypto.Hash, message []byte) []byte {
	h := hash.New()
	h.Write(message)
	return h.Sum(nil)
}

// readIntegers returns the first n INTEGERs of a SEQUENCE. None of them can be
// negative, so one that lacks its leading zero is read as it was meant.
func readIntegers(r der.Reader, n int) (integers []*big.Int, ok bool) {
	var e der.Element
	for ok = r.Enter(tags.SEQUENCE); ok && len(integers) < n; {
		ok = r.Read(tags.INTEGER, &e)
		integers = append(integers, new(big.Int).SetBytes(e.Body))
	}
	return integers, ok
}

func checkRSA(key []byte, signedWith algorithm, message, signature []byte) error {
	parts, ok := readIntegers(key, 2)
	if !ok {
		return errUnreadableKey
	}
	if size := parts[0].BitLen(); size < minRSABits || size > maxKeyBits || parts[1].BitLen() > 31 {
		return unverifiable(fmt.Sprintf("Kiln checks RSA keys of %d to %d bits, with an exponent below 2^31", minRSABits, maxKeyBits))
	}
	public := &rsa.PublicKey{N: parts[0], E: int(parts[1].Int64())}
	if hash := schemes[signedWith.id].hash; hash != 0 {
		return verdict(rsa.VerifyPKCS1v15(public, hash, digest(hash, message), signature) == nil)
	}
	hash, err := pssHash(signedWith.parameters)
	if err != nil {
		return err
	}
	return verdict(rsa.VerifyPSS(public, hash, digest(hash, message), signature, &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthAuto}) == nil)
}

// pssHash reads RSASSA-PSS-params (RFC 4055, section 3.1).
func pssHash(parameters der.Reader) (crypto.Hash, error) {
	hash, maskHash := crypto.SHA1, crypto.SHA1
	for _, field := range der.Members(parameters) {
		switch named := readAlgorithm(field.Body); {
		case field.Tag == der.Explicit(0):
			hash = hashes[named.id]
		case field.Tag == der.Explicit(1) && named.id == oidMGF1:
			maskHash = hashes[readAlgorithm(named.parameters).id]
		case field.Tag == der.Explicit(1):
			maskHash = 0
		}
	}
	if hash == 0 || hash != maskHash {
		return 0, unverifiable("Kiln checks RSASSA-PSS only with one SHA hash for both the message and MGF1")
	}
	return hash, nil
}

func checkDSA(parameters, key der.Reader, digest, signature []byte) error {
	group, ok := readIntegers(parameters, 3)
	if !ok || !key.Enter(tags.INTEGER) {
		return errUnreadableKey
	}
	public := &dsa.PublicKey{Parameters: dsa.Parameters{P: group[0], Q: group[1], G: group[2]}, Y: new(big.Int).SetBytes(key)}
	order := public.Q.BitLen()
	if max(public.P.BitLen(), public.G.BitLen(), public.Y.BitLen()) > maxKeyBits || order > maxDSAOrderBits || order%8 != 0 {
		return unverifiable(fmt.Sprintf("Kiln checks DSA keys of up to %d bits, whose order is up to %d whole bytes", maxKeyBits, maxDSAOrderBits/8))
	}
	pair, ok := readIntegers(signature, 2)
	// FIPS 186-4, section 4.7, cuts the hash to the order's size, and Go doesn't.
	return verdict(ok && dsa.Verify(public, digest[:min(len(digest), order/8)], pair[0], pair[1]))
}

func readECDSAKey(parameters der.Reader, point []byte) (*ecdsa.PublicKey, error) {
	if !parameters.Enter(tags.OBJECT_IDENTIFIER) {
		return nil, unverifiable("Kiln checks only keys that name their curve")
	}
	name := der.OID(parameters)
	if size := p192.BitSize / 8; name == oidP192 && len(point) == 1+2*size && point[0] == 4 {
		x, y := new(big.Int).SetBytes(point[1:1+size]), new(big.Int).SetBytes(point[1+size:])
		if p192.IsOnCurve(x, y) { //nolint:staticcheck // Go has no other form of this curve.
			return &ecdsa.PublicKey{Curve: p192, X: x, Y: y}, nil
		}
	}
	newCurve, known := curves[name]
	if !known {
		return nil, unverifiable(fmt.Sprintf("Kiln doesn't have the issuer's curve, %.60s", name.Arcs()))
	}
	curve := newCurve()
	if x, y := elliptic.UnmarshalCompressed(curve, point); x != nil {
		size := len(point) - 1
		point = append(x.FillBytes(make([]byte, 1+size)), y.FillBytes(make([]byte, size))...)
		point[0] = 4
	}
	public, err := ecdsa.ParseUncompressedPublicKey(curve, point)
	if err != nil {
		return nil, errUnreadableKey
	}
	return public, nil
}
