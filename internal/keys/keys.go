// Package keys opens a log's signing keys, wherever the config says that they
// are kept: derived from one seed, imported from a file or a secret, or in KMS.
//
// No error of this package quotes a key or a seed, and its keys print as their
// algorithm alone.
package keys

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"

	"filippo.io/mldsa"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/textfile"
)

// maxKeyBytes is the size of the largest file that holds a key or a seed.
const maxKeyBytes = 64 << 10

// A Source opens keys. Secret and KMS are nil in a program that doesn't call AWS.
type Source struct {
	// Seed returns what derived keys come from.
	Seed func(ctx context.Context) ([]byte, error)
	// Owns reports whether a seed belongs to the storage that the keys sign for. If it
	// is nil, nothing else can have the seed.
	Owns func(ctx context.Context, seed []byte) (bool, error)
	// Secret returns the content of a Secrets Manager secret.
	Secret func(ctx context.Context, arn string) ([]byte, error)
	// KMS returns a key that stays in KMS.
	KMS func(ctx context.Context, arn string, a checkpoint.Algorithm) (checkpoint.Key, error)
}

// Open returns one key of the log with that origin.
func (s Source) Open(ctx context.Context, origin string, key config.Key) (checkpoint.Key, error) {
	switch {
	case key.File != "":
		text, err := config.ReadText(key.File, maxKeyBytes)
		if err != nil {
			return nil, fmt.Errorf("reading a key file: %w", err)
		}
		return parse(key.File, text, key.Algorithm)
	case key.Secret != "" && s.Secret != nil:
		text, err := s.Secret(ctx, key.Secret)
		if err != nil {
			return nil, err
		}
		return parse("the secret "+key.Secret, textfile.Clean(text), key.Algorithm)
	case key.KMS != "" && s.KMS != nil:
		return s.KMS(ctx, key.KMS, key.Algorithm)
	case key.Secret != "" || key.KMS != "":
		return nil, fmt.Errorf("the key %s is in AWS, which this program doesn't call; deploy the log, or use a `derived` or `file` key", key.Secret+key.KMS)
	}
	seed, err := s.Seed(ctx)
	if err != nil {
		return nil, err
	}
	return derive(seed, origin, key.Algorithm, key.Derived)
}

// ForeignSeed reports whether the seed came from other storage, where its keys may
// have signed.
func (s Source) ForeignSeed(ctx context.Context) (bool, error) {
	if s.Owns == nil {
		return false, nil
	}
	seed, err := s.Seed(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil // No key can be derived.
	} else if err != nil {
		return false, err
	}
	own, err := s.Owns(ctx, seed)
	return !own, err
}

// KeptIn returns the same source, which asks storage's record of its seeds whether the
// seed is its own. madeHere is passed to [logstore.Seeds.Owns].
func (s Source) KeptIn(seeds logstore.Seeds, madeHere bool) Source {
	s.Owns = func(ctx context.Context, seed []byte) (bool, error) { return seeds.Owns(ctx, seed, madeHere) }
	return s
}

// A memoryKey is a private key in this process. The secret lives only in
// closures, where no formatter or encoder can reach it. Signatures are
// deterministic, so a replayed round signs the same bytes.
type memoryKey struct {
	algorithm checkpoint.Algorithm
	public    []byte
	sign      func(message []byte) ([]byte, error)
	// secret returns the key's seed, or for P-256 its *ecdsa.PrivateKey.
	secret func() any
}

func (k *memoryKey) Algorithm() checkpoint.Algorithm { return k.algorithm }
func (k *memoryKey) Public() []byte                  { return k.public }
func (k *memoryKey) String() string                  { return string(k.algorithm) + " key" }

func (k *memoryKey) Sign(_ context.Context, message []byte) ([]byte, error) {
	return k.sign(message)
}

func newEd25519(seed []byte) (checkpoint.Key, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("an Ed25519 key is %d bytes, not %d", ed25519.SeedSize, len(seed))
	}
	private := ed25519.NewKeyFromSeed(seed)
	return &memoryKey{checkpoint.Ed25519, private.Public().(ed25519.PublicKey), func(message []byte) ([]byte, error) {
		return ed25519.Sign(private, message), nil
	}, func() any { return private.Seed() }}, nil
}

func newP256(private *ecdsa.PrivateKey) (checkpoint.Key, error) {
	public, err := x509.MarshalPKIXPublicKey(private.Public())
	if err != nil {
		return nil, err
	}
	return &memoryKey{checkpoint.P256, public, func(message []byte) ([]byte, error) {
		digest := sha256.Sum256(message)
		// With no source of randomness, this is RFC 6979.
		return private.Sign(nil, digest[:], crypto.SHA256)
	}, func() any { return private }}, nil
}

func newMLDSA44(seed []byte) (checkpoint.Key, error) {
	private, err := mldsa.NewPrivateKey(mldsa.MLDSA44(), seed)
	if err != nil {
		return nil, fmt.Errorf("an ML-DSA-44 key's seed is %d bytes, not %d", mldsa.PrivateKeySize, len(seed))
	}
	return &memoryKey{checkpoint.MLDSA44, private.PublicKey().Bytes(), func(message []byte) ([]byte, error) {
		return private.SignDeterministic(message, &mldsa.Options{})
	}, func() any { return private.Bytes() }}, nil
}
