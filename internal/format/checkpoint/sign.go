package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// An Algorithm is a signature scheme, spelled as in the config file.
type Algorithm string

// The algorithms that a log can sign with.
const (
	Ed25519 Algorithm = "ed25519"
	P256    Algorithm = "ecdsa-p256"
	MLDSA44 Algorithm = "ml-dsa-44"
)

// A Key is a private key, wherever it is kept. It is safe for concurrent use.
type Key interface {
	Algorithm() Algorithm
	// Public returns the raw public key, or for P256 its DER SubjectPublicKeyInfo.
	Public() []byte
	// Sign signs a whole message. P256 hashes it with SHA-256, and gives an
	// ASN.1 signature.
	Sign(ctx context.Context, message []byte) ([]byte, error)
}

// A Signer makes one signature line of a log's checkpoints.
type Signer struct {
	// Name, ID and Public are the parts of the verifier key. Public starts with
	// the byte for the signature type.
	Name   string
	ID     [4]byte
	Public []byte
	// Sign returns what follows the ID in the line. The timestamp is the
	// head's, in milliseconds since 1970.
	Sign func(ctx context.Context, c Checkpoint, timestamp int64) ([]byte, error)
	// Timestamp, if set, reads that back from a signature, or gives 0. It must never go back.
	Timestamp func(signature []byte) int64
}

// The signature types of c2sp.org/signed-note.
const (
	TypeEd25519     = 0x01
	TypeECDSA       = 0x02
	TypeCosignature = 0x04
	TypeRFC6962     = 0x05
	TypeMLDSA44     = 0x06
)

// NewSigner returns the signer for an Ed25519 or ML-DSA-44 key.
func NewSigner(origin string, key Key) (Signer, error) {
	s := Signer{Name: origin}
	switch key.Algorithm() {
	case Ed25519:
		s.Public = append([]byte{TypeEd25519}, key.Public()...)
		s.Sign = func(ctx context.Context, c Checkpoint, _ int64) ([]byte, error) {
			return key.Sign(ctx, c.Text())
		}
	case MLDSA44:
		s.Public = append([]byte{TypeMLDSA44}, key.Public()...)
		s.Sign = func(ctx context.Context, c Checkpoint, timestamp int64) ([]byte, error) {
			seconds := uint64(timestamp / 1000)
			signature, err := key.Sign(ctx, subtreeMessage(origin, seconds, Subtree{c.Origin, 0, c.Tree.N, c.Tree.Hash}))
			return append(binary.BigEndian.AppendUint64(nil, seconds), signature...), err
		}
	default:
		return Signer{}, fmt.Errorf("a key of type %s can't sign this kind of log", key.Algorithm())
	}
	s.ID = KeyID(origin, s.Public)
	return s, nil
}

// KeyID returns the ID of a key, given its type byte and its material.
func KeyID(name string, typedKey []byte) [4]byte {
	sum := sha256.Sum256(slices.Concat([]byte(name+"\n"), typedKey))
	return [4]byte(sum[:4])
}

// VerifierKey returns the public key in the form that clients are given.
func (s Signer) VerifierKey() string {
	return fmt.Sprintf("%s+%x+%s", s.Name, s.ID, base64.StdEncoding.EncodeToString(s.Public))
}

// SameType reports whether a verifier key has the signature type that s has.
func (s Signer) SameType(verifierKey string) bool {
	parts := strings.SplitN(verifierKey, "+", 3)
	public, err := base64.StdEncoding.DecodeString(parts[len(parts)-1])
	return err == nil && bytes.HasPrefix(public, s.Public[:1])
}

// SignatureBy returns what follows the ID in a key's line of a note, unverified,
// or nil if there is no such line.
func SignatureBy(verifierKey string, note []byte) []byte {
	name, rest, _ := strings.Cut(verifierKey, "+")
	for line := range bytes.Lines(note) {
		if encoded, ok := bytes.CutPrefix(line, []byte("— "+name+" ")); ok {
			raw, err := base64.StdEncoding.AppendDecode(nil, encoded)
			if err == nil && len(raw) >= 4 && strings.HasPrefix(rest, hex.EncodeToString(raw[:4])) {
				return raw[4:]
			}
		}
	}
	return nil
}

// Sign returns the checkpoint as a note with one line for each signer.
func Sign(ctx context.Context, c Checkpoint, timestamp int64, signers []Signer) ([]byte, error) {
	note := append(c.Text(), '\n')
	for _, s := range signers {
		signature, err := s.Sign(ctx, c, timestamp)
		if err != nil {
			return nil, fmt.Errorf("signing with %s+%x: %w", s.Name, s.ID, err)
		}
		note = AppendLine(note, s.Name, s.ID, signature)
	}
	return note, nil
}

// AppendLine adds a key's signature line to a note.
func AppendLine(note []byte, name string, id [4]byte, signature []byte) []byte {
	return fmt.Appendf(note, "— %s %s\n", name, base64.StdEncoding.EncodeToString(slices.Concat(id[:], signature)))
}
