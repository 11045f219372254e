package awskeys

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

var keySpecs = map[checkpoint.Algorithm]types.KeySpec{checkpoint.Ed25519: types.KeySpecEccNistEdwards25519, checkpoint.P256: types.KeySpecEccNistP256}

// A kmsKey signs in KMS. One of its public keys is set.
type kmsKey struct {
	client    *kms.Client
	arn       string
	algorithm checkpoint.Algorithm
	public    []byte
	ed25519   ed25519.PublicKey
	p256      *ecdsa.PublicKey
}

func (s *source) openKMS(ctx context.Context, arn string, algorithm checkpoint.Algorithm) (checkpoint.Key, error) {
	return s.kmsKeys.get(string(algorithm)+" "+arn, func() (checkpoint.Key, error) {
		k := &kmsKey{client: s.kms, arn: arn, algorithm: algorithm}
		return k, k.fetchPublic(ctx)
	})
}

func (k *kmsKey) fetchPublic(ctx context.Context) error {
	spec, ok := keySpecs[k.algorithm]
	if !ok {
		return fmt.Errorf("an %s key can't be kept in KMS; use derived, file or secret", k.algorithm)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := k.client.GetPublicKey(ctx, &kms.GetPublicKeyInput{KeyId: &k.arn}, k.inRegion)
	if err != nil {
		return fmt.Errorf("reading the public key of %s: %w%s", k.arn, err, hint(err, "KmsKeyArns"))
	}
	if out.KeySpec != spec || out.KeyUsage != types.KeyUsageTypeSignVerify {
		return fmt.Errorf("%s has the key spec %s and the usage %s; an %s key needs %s and SIGN_VERIFY", k.arn, out.KeySpec, out.KeyUsage, k.algorithm, spec)
	}
	public, err := x509.ParsePKIXPublicKey(out.PublicKey)
	if err != nil {
		return fmt.Errorf("reading the public key of %s: %w", k.arn, err)
	}
	k.ed25519, _ = public.(ed25519.PublicKey)
	k.p256, _ = public.(*ecdsa.PublicKey)
	switch {
	case k.ed25519 != nil && k.algorithm == checkpoint.Ed25519:
		k.public = k.ed25519
	case k.p256 != nil && k.algorithm == checkpoint.P256:
		k.public = out.PublicKey
	default:
		return fmt.Errorf("the public key of %s is not of its key spec, %s", k.arn, spec)
	}
	return nil
}

func (k *kmsKey) inRegion(o *kms.Options)         { o.Region = region(k.arn, o.Region) }
func (k *kmsKey) Algorithm() checkpoint.Algorithm { return k.algorithm }
func (k *kmsKey) Public() []byte                  { return k.public }

// Sign verifies what KMS returns: a bad signature in a published checkpoint
// would fail every reader, and one in a receipt would stay there.
func (k *kmsKey) Sign(ctx context.Context, message []byte) ([]byte, error) {
	in := &kms.SignInput{KeyId: &k.arn, Message: message, MessageType: types.MessageTypeRaw, SigningAlgorithm: types.SigningAlgorithmSpecEd25519Sha512}
	if k.p256 != nil {
		// KMS takes 4,096 bytes at most, and a certificate can be longer.
		digest := sha256.Sum256(message)
		in.Message, in.MessageType, in.SigningAlgorithm = digest[:], types.MessageTypeDigest, types.SigningAlgorithmSpecEcdsaSha256
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := k.client.Sign(ctx, in, k.inRegion)
	if err != nil {
		return nil, fmt.Errorf("signing with %s: %w%s", k.arn, err, hint(err, "KmsKeyArns"))
	}
	switch {
	case k.p256 != nil && ecdsa.VerifyASN1(k.p256, in.Message, out.Signature),
		k.ed25519 != nil && ed25519.Verify(k.ed25519, message, out.Signature):
		return out.Signature, nil
	}
	return nil, fmt.Errorf("%s returned a signature that its own public key doesn't verify", k.arn)
}
