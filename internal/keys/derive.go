package keys

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// MinSeedBytes is the length of the shortest seed that keys are derived from.
const MinSeedBytes = 32

// derive returns a log's key of that algorithm and number. What it returns can
// never change: every log's identity rests on it. The 32 bytes of HKDF-SHA256 are
// the seed of an Ed25519 or ML-DSA-44 key, or the input of det-keygen for P-256.
func derive(seed []byte, origin string, algorithm checkpoint.Algorithm, number int) (checkpoint.Key, error) {
	return deriveWith("kiln log key v1", seed, origin, algorithm, number)
}

func deriveWith(salt string, seed []byte, origin string, algorithm checkpoint.Algorithm, number int) (checkpoint.Key, error) {
	if len(seed) < MinSeedBytes {
		return nil, fmt.Errorf("the seed is %d bytes, and must be at least %d; restore the one that was generated", len(seed), MinSeedBytes)
	}
	// Only the last field could hold a newline, so no two inputs read the same.
	info := fmt.Sprintf("%s\n%d\n%s", algorithm, number, origin)
	secret, err := hkdf.Key(sha256.New, seed, []byte(salt), info, 32)
	if err != nil {
		return nil, err
	}
	return fromSecret(secret, algorithm)
}

// fromSecret makes a key of 32 secret bytes.
func fromSecret(secret []byte, algorithm checkpoint.Algorithm) (checkpoint.Key, error) {
	switch algorithm {
	case checkpoint.Ed25519:
		return newEd25519(secret)
	case checkpoint.MLDSA44:
		return newMLDSA44(secret)
	case checkpoint.P256:
		private, err := generateP256(secret)
		if err != nil {
			return nil, err
		}
		return newP256(private)
	}
	return nil, fmt.Errorf("a key of type %q can't be derived", algorithm)
}

// generateP256 follows c2sp.org/det-keygen.
func generateP256(seed []byte) (*ecdsa.PrivateKey, error) {
	k, v := make([]byte, sha256.Size), bytes.Repeat([]byte{1}, sha256.Size)
	mac := func(parts ...[]byte) []byte {
		h := hmac.New(sha256.New, k)
		h.Write(slices.Concat(parts...))
		return h.Sum(nil)
	}
	for round := range byte(2) {
		k = mac(v, []byte{round}, seed, []byte("det ECDSA key gen P-256"))
		v = mac(v)
	}
	v = mac(v)
	if private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), v); err == nil {
		return private, nil
	}
	// One candidate in 2³² is beyond the curve's order.
	k = mac(v, []byte{0})
	return ecdsa.ParseRawPrivateKey(elliptic.P256(), mac(mac(v)))
}

// Witness returns the keys of the witness with that name. They have a salt of
// their own, so no log's key is one of them, even from the same seed.
func (s Source) Witness(ctx context.Context, name string) (ed25519, mldsa44 checkpoint.Key, err error) {
	seed, err := s.Seed(ctx)
	if err != nil {
		return nil, nil, err
	}
	const salt = "kiln witness key v1"
	if ed25519, err = deriveWith(salt, seed, name, checkpoint.Ed25519, 1); err != nil {
		return nil, nil, err
	}
	mldsa44, err = deriveWith(salt, seed, name, checkpoint.MLDSA44, 1)
	return ed25519, mldsa44, err
}
