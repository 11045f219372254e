package rekor

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
)

// The sizes of RSA key that Check will try. A larger one could stall an audit.
const (
	minRSABits = 1024
	maxRSABits = 16384
)

// Format reads any Rekor v2 log.
type Format struct{ bytes.Format }

// Check verifies the signature of a hashedrekord as Rekor does: by the key's own type,
// whatever the entry calls it. A dsse leaf lacks the payload that was signed.
func (f Format) Check(leaf kind.Leaf, _ int64, _ func(string) ([]byte, error)) (remarks []string, _ error) {
	e, err := Parse(leaf.Entry)
	if err != nil {
		return []string{fmt.Sprintf("%v, so no signature was checked", err)}, nil
	}
	for _, s := range e.Signatures {
		key, err := x509.ParsePKIXPublicKey(s.Key)
		if err != nil || !canCheck(key) {
			remarks = append(remarks, "its key can't be read, or is of a type or size that Kiln can't check, so its signature wasn't checked")
			continue
		}
		if e.Type == hashedRekord && !verifyDigest(key, e.Hash, e.Digest, s.Content) {
			return nil, fmt.Errorf("its signature doesn't verify, so the log should have refused it: %s", f.Describe(leaf))
		}
		if a, known := findAlgorithm(func(a algorithm) bool { return a.name == s.Algorithm }); known && a.key != keyType(key) {
			remarks = append(remarks, fmt.Sprintf("it says %s, and its key is %s", a.name, keyType(key)))
		}
		if isOddlyEncoded(key, s.Key) {
			remarks = append(remarks, "its key is not in its usual encoding, so it doesn't have its usual SHA-256")
		}
	}
	return remarks, nil
}

func canCheck(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return minRSABits <= key.N.BitLen() && key.N.BitLen() <= maxRSABits
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return true
	}
	return false
}

// Describe returns the digest, and each key with what its certificate claims. A leaf
// that can't be read is quoted, so that it can't pass for one that can.
func (Format) Describe(leaf kind.Leaf) string {
	e, err := Parse(leaf.Entry)
	if err != nil {
		return fmt.Sprintf("unreadable entry %q", leaf.Entry)
	}
	parts := []string{fmt.Sprintf("%s %s:%x", e.Type, hashLabel(e.Hash), e.Digest)}
	for _, s := range e.Signatures {
		part := fmt.Sprintf("key %x (%s)", s.KeySHA256(), word(s.Algorithm))
		if s.Certificate != nil {
			part += ", whose certificate claims " + claims(s)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func claims(s Signature) string {
	words := make([]string, len(s.Identities))
	for i, identity := range s.Identities {
		words[i] = word(identity)
	}
	claim := cmp.Or(strings.Join(words, " and "), "no identity")
	if s.Issuer != "" {
		claim += " from " + word(s.Issuer)
	}
	return claim
}

// word keeps a writer's text to one word of a description.
func word(text string) string { return kind.QuoteIfOdd(text, " ,;()") }

// hashLabel writes SHA-256 as sha256.
func hashLabel(hash crypto.Hash) string {
	return strings.ToLower(strings.ReplaceAll(hash.String(), "-", ""))
}

// Fields implements [kind.Detailer].
func (Format) Fields(leaf kind.Leaf) map[string]any {
	e, err := Parse(leaf.Entry)
	if err != nil {
		return nil
	}
	type signed struct {
		Key         string   `json:"key"`
		Algorithm   string   `json:"algorithm"`
		Certificate bool     `json:"certificate"`
		Identities  []string `json:"claimed_identities,omitempty"`
		Issuer      string   `json:"claimed_issuer,omitempty"`
	}
	var signatures []signed
	for _, s := range e.Signatures {
		signatures = append(signatures, signed{fmt.Sprintf("%x", s.KeySHA256()), s.Algorithm, s.Certificate != nil, s.Identities, s.Issuer})
	}
	return map[string]any{"type": e.Type, "hash": hashLabel(e.Hash), "digest": hex.EncodeToString(e.Digest), "signatures": signatures}
}
