package rekor

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
)

// The types of entry, and the one version of both. A log may hold dsse entries, but
// takes no new ones.
const (
	hashedRekord = "hashedrekord"
	dsse         = "dsse"
	apiVersion   = "0.0.2"
)

// A body is a leaf. Its fields are in the order of their names, and its strings are
// all plain ASCII, so encoding/json writes it in the canonical form of RFC 8785.
type body struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		DSSE   *dsseSpec   `json:"dsseV002,omitempty"`
		Hashed *hashedSpec `json:"hashedRekordV002,omitempty"`
	} `json:"spec"`
}

type dsseSpec struct {
	PayloadHash hashOutput  `json:"payloadHash"`
	Signatures  []signature `json:"signatures"`
}

type hashedSpec struct {
	Data      hashOutput `json:"data"`
	Signature signature  `json:"signature"`
}

type hashOutput struct {
	Algorithm string `json:"algorithm"`
	Digest    []byte `json:"digest"`
}

type signature struct {
	Content  []byte   `json:"content"`
	Verifier verifier `json:"verifier"`
}

type verifier struct {
	KeyDetails  string    `json:"keyDetails"`
	PublicKey   *rawBytes `json:"publicKey,omitempty"`
	Certificate *rawBytes `json:"x509Certificate,omitempty"`
}

type rawBytes struct {
	DER []byte `json:"rawBytes"`
}

var hashNames = map[crypto.Hash]string{crypto.SHA256: "SHA2_256", crypto.SHA384: "SHA2_384", crypto.SHA512: "SHA2_512"}

var enumName = regexp.MustCompile(`^\w+$`)

func (b body) encode() []byte {
	text, _ := json.Marshal(b) // Strings and bytes always encode.
	return text
}

// An Entry is what a leaf says. Nothing in it has been verified.
type Entry struct {
	// Type is "hashedrekord" or "dsse".
	Type string
	// Digest is the hash of what was signed: an artifact, or an attestation as DSSE encodes
	// it. In a dsse entry, it is the hash of the payload.
	Hash   crypto.Hash
	Digest []byte
	// Signatures has one element for a hashedrekord, and at least one for dsse.
	Signatures []Signature
}

// A Signature is one of an entry's, with its key.
type Signature struct {
	Content []byte
	// Algorithm is Sigstore's name for it, such as PKIX_ECDSA_P256_SHA_256.
	Algorithm string
	// Key is a SubjectPublicKeyInfo: the one that was sent, or the certificate's.
	Key []byte
	// Certificate is nil for a bare key.
	Certificate []byte
	// Identities are the certificate's alternative names, and Issuer the OIDC issuer
	// that it gives. No chain is checked, so they are only claimed.
	Identities []string
	Issuer     string
}

// KeySHA256 returns the key's fingerprint, which is the same with a certificate or without.
func (s Signature) KeySHA256() [sha256.Size]byte { return sha256.Sum256(s.Key) }

// Parse reads a leaf. It takes only the canonical form, so that no two readers can
// see different values in one leaf, and it leaves nothing to crypto/x509, whose
// rules change. The explorer's script keeps the same rules.
func Parse(leaf []byte) (Entry, error) {
	var b body
	if json.Unmarshal(leaf, &b) != nil || b.Kind == "" {
		return Entry{}, errors.New("it is not an entry of Rekor's")
	}
	var digest hashOutput
	var signatures []signature
	switch hashed, enveloped := b.Spec.Hashed, b.Spec.DSSE; {
	case b.APIVersion != apiVersion || b.Kind != hashedRekord && b.Kind != dsse:
		return Entry{}, fmt.Errorf("its type is %.40q, version %.20q, which Kiln doesn't know", b.Kind, b.APIVersion)
	case b.Kind == hashedRekord && hashed != nil && enveloped == nil:
		digest, signatures = hashed.Data, []signature{hashed.Signature}
	case b.Kind == dsse && enveloped != nil && hashed == nil:
		digest, signatures = enveloped.PayloadHash, enveloped.Signatures
	}
	if len(signatures) == 0 || !bytes.Equal(b.encode(), leaf) {
		return Entry{}, fmt.Errorf("it is not a %s entry in Rekor's canonical JSON", b.Kind)
	}

	e := Entry{Type: b.Kind, Digest: digest.Digest}
	for hash, name := range hashNames {
		if name == digest.Algorithm && len(digest.Digest) == hash.Size() {
			e.Hash = hash
		}
	}
	if e.Hash == 0 {
		return Entry{}, fmt.Errorf("its digest, of %d bytes by %.20q, is not one of SHA-256, SHA-384 or SHA-512", len(digest.Digest), digest.Algorithm)
	}
	for _, s := range signatures {
		if s.Content == nil || !enumName.MatchString(s.Verifier.KeyDetails) {
			return Entry{}, errors.New("its signature lacks its content or its algorithm")
		}
		read, err := s.read()
		if err != nil {
			return Entry{}, err
		}
		e.Signatures = append(e.Signatures, read)
	}
	return e, nil
}

func (s signature) read() (Signature, error) {
	read, v := Signature{Content: s.Content, Algorithm: s.Verifier.KeyDetails}, s.Verifier
	switch {
	case (v.PublicKey == nil) == (v.Certificate == nil) || cmp.Or(v.PublicKey, v.Certificate).DER == nil:
		return read, errors.New("its signature doesn't come with one key or one certificate")
	case v.PublicKey != nil:
		read.Key = v.PublicKey.DER
	case !read.takeCertificate(v.Certificate.DER):
		return read, errors.New("its certificate is not X.509 in DER")
	}
	return read, nil
}
