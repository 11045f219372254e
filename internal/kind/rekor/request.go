package rekor

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	hashedRequest = "hashedRekordRequestV002"
	dsseRequest   = "dsseRequestV002"
)

// accept reads a CreateEntryRequest, verifies its signature, and returns its leaf.
// An error is for the writer.
func accept(request []byte) (b body, err error) {
	request = bytes.TrimPrefix(request, []byte("\ufeff"))
	if !utf8.Valid(request) {
		return b, errors.New("the body is not UTF-8; send JSON in that encoding")
	}
	if err := json.Unmarshal(request, new(json.RawMessage)); err != nil {
		return b, fmt.Errorf("the body is not JSON (%w); send an object with %s, as cosign does", err, hashedRequest)
	}
	m := readMessage("", request, &err, hashedRequest)
	b.APIVersion, b.Kind, b.Spec.Hashed = apiVersion, hashedRekord, acceptHashed(m.object(hashedRequest, "digest", "signature"))
	return b, err
}

// acceptHashed reads a hashedrekord, and verifies its signature.
func acceptHashed(m message) *hashedSpec {
	digest, s := m.bytes("digest"), m.object("signature", "content", "verifier")
	content, by := s.bytes("content"), readSigner(s.object("verifier", "publicKey", "x509Certificate", "keyDetails"))
	switch {
	case *m.err != nil:
	case by.hash == 0:
		m.fail("%s signs a whole message, so it can't be checked against a digest; sign with Ed25519ph, and say PKIX_ED25519_PH", by.name)
	case len(digest) != by.hash.Size():
		m.fail("the digest has %d bytes, and %s needs the %d of a %v; send that hash's own bytes in base64, not its hex", len(digest), by.name, by.hash.Size(), by.hash)
	case !verifyDigest(by.public, by.hash, digest, content):
		m.fail("the signature doesn't verify; it must be that key's, by %s, over that digest", by.name)
	}
	return &hashedSpec{hashOutput{hashNames[by.hash], digest}, signature{content, by.verifier}}
}

// A signer is a verifier whose key fits its algorithm.
type signer struct {
	algorithm
	verifier verifier
	public   crypto.PublicKey
}

func readSigner(m message) (s signer) {
	s.algorithm = readAlgorithm(m)
	s.verifier.KeyDetails = s.name
	field, into := "publicKey", &s.verifier.PublicKey
	if m.has("x509Certificate") {
		field, into = "x509Certificate", &s.verifier.Certificate
	}
	if m.has("publicKey") == m.has("x509Certificate") {
		m.fail("%s must have either publicKey or x509Certificate; give one of them", strings.TrimSuffix(m.path, "."))
	}
	*into = &rawBytes{m.object(field, "rawBytes").bytes("rawBytes")}
	if *m.err != nil {
		return s
	}

	var err error
	if s.public, err = s.verifier.parse(); err != nil {
		m.fail("%s%s can't be read: %.200s; send it as DER in base64, not as PEM", m.path, field, err.Error())
		return s
	}
	has := keyType(s.public)
	fitting, taken := findAlgorithm(func(a algorithm) bool { return a.key == has })
	switch {
	case !taken:
		m.fail("the key is %s; sign with ECDSA on P-256, P-384 or P-521, RSA of 2048, 3072 or 4096 bits, or Ed25519", has)
	case has != s.key:
		m.fail("the key is %s, and keyDetails says %s; for that key, say %s", has, s.name, fitting.name)
	}
	return s
}

// readAlgorithm takes an enum by its name or its number.
func readAlgorithm(m message) algorithm {
	given := m.need("keyDetails")
	var name string
	_ = json.Unmarshal(given, &name) // A number leaves it empty.
	a, ok := findAlgorithm(func(a algorithm) bool { return a.name == name || strconv.Itoa(a.number) == string(given) })
	if !ok {
		var names []string
		for _, a := range algorithms {
			if a.hash != 0 {
				names = append(names, a.name)
			}
		}
		m.fail("%skeyDetails is %.60s, which the log doesn't take; use one of %s", m.path, given, strings.Join(names, ", "))
	}
	return a
}

// parse returns the key that readers of the leaf will see.
func (v verifier) parse() (crypto.PublicKey, error) {
	if v.Certificate != nil {
		if _, err := x509.ParseCertificate(v.Certificate.DER); err != nil {
			return nil, err
		}
	}
	s, err := signature{Verifier: v}.read()
	if err != nil {
		return nil, err
	}
	key, err := x509.ParsePKIXPublicKey(s.Key)
	if err != nil {
		return nil, errors.New("the key is not a SubjectPublicKeyInfo of a known type")
	}
	if isOddlyEncoded(key, s.Key) {
		return nil, errors.New("the key is not in its usual encoding")
	}
	return key, nil
}

// isOddlyEncoded reports whether a key has a second spelling, and so a fingerprint
// that its owner wouldn't think to watch for.
func isOddlyEncoded(key crypto.PublicKey, spki []byte) bool {
	usual, err := x509.MarshalPKIXPublicKey(key)
	return err == nil && !bytes.Equal(usual, spki)
}
