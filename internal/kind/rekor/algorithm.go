package rekor

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/asn1"
	"fmt"
	"math/big"
	"slices"

	// These register the hashes.
	_ "crypto/sha256"
	_ "crypto/sha512"
)

// An algorithm is a value of Sigstore's PublicKeyDetails.
type algorithm struct {
	name   string
	number int
	// key is the one type of key that goes with it, as [keyType] writes it.
	key string
	// hash is 0 for an algorithm that signs whole messages, which only a dsse entry can have.
	hash crypto.Hash
}

const ed25519Type = "Ed25519"

// algorithms are those that Rekor knows.
var algorithms = []algorithm{
	{"PKIX_ECDSA_P256_SHA_256", 5, "ECDSA P-256", crypto.SHA256},
	{"PKIX_ECDSA_P384_SHA_384", 12, "ECDSA P-384", crypto.SHA384},
	{"PKIX_ECDSA_P521_SHA_512", 13, "ECDSA P-521", crypto.SHA512},
	{"PKIX_RSA_PKCS1V15_2048_SHA256", 9, "RSA 2048", crypto.SHA256},
	{"PKIX_RSA_PKCS1V15_3072_SHA256", 10, "RSA 3072", crypto.SHA256},
	{"PKIX_RSA_PKCS1V15_4096_SHA256", 11, "RSA 4096", crypto.SHA256},
	{"PKIX_ED25519_PH", 8, ed25519Type, crypto.SHA512},
	{"PKIX_ED25519", 7, ed25519Type, 0},
}

func findAlgorithm(match func(algorithm) bool) (algorithm, bool) {
	if i := slices.IndexFunc(algorithms, match); i >= 0 {
		return algorithms[i], true
	}
	return algorithm{}, false
}

func keyType(key crypto.PublicKey) string {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return "ECDSA " + key.Params().Name
	case *rsa.PublicKey:
		return fmt.Sprint("RSA ", key.Size()*8)
	case ed25519.PublicKey:
		return ed25519Type
	}
	return "neither ECDSA, RSA nor Ed25519"
}

// verifyDigest checks the signature of a hashedrekord.
func verifyDigest(key crypto.PublicKey, hash crypto.Hash, digest, signature []byte) bool {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return verifyECDSA(key, digest, signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, hash, digest, signature) == nil
	case ed25519.PublicKey:
		return ed25519.VerifyWithOptions(key, digest, signature, &ed25519.Options{Hash: hash}) == nil
	}
	return false
}

// verifyECDSA takes ASN.1 and, as Rekor does, the r and s of IEEE P1363, which
// browsers and some key services give.
func verifyECDSA(key *ecdsa.PublicKey, digest, signature []byte) bool {
	if _, err := asn1.Unmarshal(signature, new(struct{ R, S *big.Int })); err == nil {
		return ecdsa.VerifyASN1(key, digest, signature)
	}
	const longest = 2 * 66 // P-521's
	half := len(signature) / 2
	if len(signature)%2 != 0 || len(signature) > longest {
		return false
	}
	return ecdsa.Verify(key, digest, new(big.Int).SetBytes(signature[:half]), new(big.Int).SetBytes(signature[half:]))
}
