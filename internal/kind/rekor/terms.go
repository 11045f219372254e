package rekor

import (
	"crypto"
	"encoding/hex"

	"github.com/kiln-log/kiln/internal/kind"
)

// otherHash is the value of sha256 in an entry whose digest is of another type.
const otherHash = ""

const envelopeCaveat = "an attestation or a container image is logged under the hash of its envelope or payload, so the digest of the artifact doesn't find it; search by its signer's identity= or key=, or by the digest in its bundle's entry"

// SearchFields implements [kind.Searchable].
func (Format) SearchFields() ([]kind.SearchField, bool) {
	return []kind.SearchField{
		{Name: "sha256", Means: "the SHA-256 of what was signed; an entry that was signed under another hash is undecided", Caveat: envelopeCaveat, Interpret: interpretSHA256},
		{Name: "sha384", Means: "the digest of what was signed, if that is a SHA-384", Caveat: envelopeCaveat, Since: 2, Interpret: kind.InterpretHash(crypto.SHA384)},
		{Name: "sha512", Means: "the digest of what was signed, if that is a SHA-512", Caveat: envelopeCaveat, Since: 2, Interpret: kind.InterpretHash(crypto.SHA512)},
		{Name: "key", Means: "the SHA-256 of a signer's public key in DER, with a certificate or without", Interpret: kind.InterpretHash(crypto.SHA256)},
		{Name: "identity", Means: "a name that a signer's certificate claims, such as an email address or a URI; no chain is checked"},
	}, false
}

func interpretSHA256(c *kind.Condition) error {
	c.Maybe = []string{otherHash}
	return kind.InterpretHash(crypto.SHA256)(c)
}

// Terms implements [kind.Searchable].
func (Format) Terms(leaf kind.Leaf, _ []string, version int) (terms []kind.Term, _ []kind.Unread) {
	e, err := Parse(leaf.Entry)
	if err != nil {
		return nil, kind.UnreadIn("sha256", "sha384", "sha512", "key", "identity")
	}
	if e.Hash == crypto.SHA256 || version > 1 {
		terms = append(terms, kind.Term{Field: hashLabel(e.Hash), Value: hex.EncodeToString(e.Digest)})
	}
	if e.Hash != crypto.SHA256 && version > 1 {
		terms = append(terms, kind.Term{Field: "sha256", Value: otherHash})
	}
	for _, s := range e.Signatures {
		key := s.KeySHA256()
		terms = append(terms, kind.Term{Field: "key", Value: hex.EncodeToString(key[:])})
		for _, identity := range s.Identities {
			terms = append(terms, kind.Term{Field: "identity", Value: identity})
		}
	}
	return terms, nil
}
