// Package rekortest makes requests to a rekor log, and the leaves that they should
// become. It imports nothing of the product's.
package rekortest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/url"
	"time"

	"github.com/kiln-log/kiln/internal/test/must"
)

// Route is the path that takes requests, below a log's URL.
const Route = "api/v2/log/entries"

// A Signer is a key, and the name that a request gives its algorithm.
type Signer struct {
	Key       crypto.Signer
	Algorithm string
	Hash      crypto.Hash
	// Certificate, if set, is sent in place of the public key.
	Certificate []byte
}

// ECDSA returns a new key on P-256, P-384 or P-521.
func ECDSA(curve elliptic.Curve) Signer {
	bits := curve.Params().BitSize
	hash := map[int]crypto.Hash{256: crypto.SHA256, 384: crypto.SHA384, 521: crypto.SHA512}[bits]
	return Signer{Key: must.Get(ecdsa.GenerateKey(curve, rand.Reader)), Algorithm: fmt.Sprintf("PKIX_ECDSA_P%d_SHA_%d", bits, hash.Size()*8), Hash: hash}
}

// RSA returns a new key of a size.
func RSA(bits int) Signer {
	return Signer{Key: must.Get(rsa.GenerateKey(rand.Reader, bits)), Algorithm: fmt.Sprintf("PKIX_RSA_PKCS1V15_%d_SHA256", bits), Hash: crypto.SHA256}
}

// Ed25519 returns a key that signs digests. It and its signatures follow from the seed.
func Ed25519(seed string) Signer {
	sum := sha256.Sum256([]byte(seed))
	return Signer{Key: ed25519.NewKeyFromSeed(sum[:]), Algorithm: "PKIX_ED25519_PH", Hash: crypto.SHA512}
}

// SPKI returns the public key in DER.
func (s Signer) SPKI() []byte { return must.Get(x509.MarshalPKIXPublicKey(s.Key.Public())) }

// Fingerprint returns the SHA-256 of the public key, in hex.
func (s Signer) Fingerprint() string { return fmt.Sprintf("%x", sha256.Sum256(s.SPKI())) }

// Claiming returns the signer with a certificate like Fulcio's, which it signs itself.
// The URI may be empty.
func (s Signer) Claiming(mail, uri, issuer string) Signer {
	template := MailCertificate(mail, issuer)
	if uri != "" {
		template.URIs = []*url.URL{must.Get(url.Parse(uri))}
	}
	return s.Certified(template)
}

// Certified returns the signer with a certificate that it signs itself.
func (s Signer) Certified(template *x509.Certificate) Signer {
	s.Certificate = must.Get(x509.CreateCertificate(rand.Reader, template, template, s.Key.Public(), s.Key))
	return s
}

// Verifier returns the JSON of the key or the certificate.
func (s Signer) Verifier() string {
	if s.Certificate != nil {
		return fmt.Sprintf(`{"keyDetails":%q,"x509Certificate":{"rawBytes":%q}}`, s.Algorithm, Base64(s.Certificate))
	}
	return fmt.Sprintf(`{"keyDetails":%q,"publicKey":{"rawBytes":%q}}`, s.Algorithm, Base64(s.SPKI()))
}

// Base64 encodes bytes as a request holds them.
func Base64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// A Hashed is a hashedrekord. A test may change it before asking for its forms.
type Hashed struct {
	Signer
	Digest, Signature []byte
}

// Sign signs an artifact's digest.
func (s Signer) Sign(artifact string) Hashed {
	h := s.Hash.New()
	h.Write([]byte(artifact))
	digest := h.Sum(nil)
	return Hashed{s, digest, must.Get(s.Key.Sign(rand.Reader, digest, s.Hash))}
}

func (h Hashed) signature() string {
	return fmt.Sprintf(`{"content":%q,"verifier":%s}`, Base64(h.Signature), h.Verifier())
}

// Request returns the body of a POST to [Route].
func (h Hashed) Request() string {
	return fmt.Sprintf(`{"hashedRekordRequestV002":{"digest":%q,"signature":%s}}`, Base64(h.Digest), h.signature())
}

// Leaf returns the entry in Rekor's canonical JSON.
func (h Hashed) Leaf() string {
	return fmt.Sprintf(`{"apiVersion":"0.0.2","kind":"hashedrekord","spec":{"hashedRekordV002":{"data":{"algorithm":"SHA2_%d","digest":%q},"signature":%s}}}`,
		h.Hash.Size()*8, Base64(h.Digest), h.signature())
}

// Attest signs a DSSE envelope of the type text/plain.
func (s Signer) Attest(payload string) Hashed {
	return s.Sign(fmt.Sprintf("DSSEv1 10 text/plain %d %s", len(payload), payload))
}

// DSSELeaf returns an attestation of a payload as an entry of the type dsse, which a
// log may hold, but doesn't take.
func (h Hashed) DSSELeaf(payload string) string {
	sum := sha256.Sum256([]byte(payload))
	return fmt.Sprintf(`{"apiVersion":"0.0.2","kind":"dsse","spec":{"dsseV002":{"payloadHash":{"algorithm":"SHA2_256","digest":%q},"signatures":[%s]}}}`,
		Base64(sum[:]), h.signature())
}

// MailCertificate returns a template with an address and an OIDC issuer, as Fulcio writes them.
func MailCertificate(mail, issuer string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Unix(1e9, 0), NotAfter: time.Unix(4e9, 0), EmailAddresses: []string{mail},
		ExtraExtensions: []pkix.Extension{{Id: fulcio(8), Value: must.Get(asn1.MarshalWithParams(issuer, "utf8"))}},
	}
}

// UserCertificate returns a template with Fulcio's other name for a user, and its
// older form of the issuer.
func UserCertificate(user, issuer string) *x509.Certificate {
	name := must.Get(asn1.MarshalWithParams(struct {
		ID   asn1.ObjectIdentifier
		User string `asn1:"utf8,explicit,tag:0"`
	}{fulcio(7), user}, "tag:0"))
	return &x509.Certificate{ExtraExtensions: []pkix.Extension{
		{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: must.Get(asn1.Marshal([]asn1.RawValue{{FullBytes: name}}))},
		{Id: fulcio(1), Value: []byte(issuer)},
	}}
}

func fulcio(arc int) asn1.ObjectIdentifier {
	return asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, arc}
}
