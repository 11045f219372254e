package keys

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/textfile"
)

// noteKey finds a signed-note key among comments, quotes and indentation.
var noteKey = regexp.MustCompile(`PRIVATE\+KEY\+([^+\s]+)\+([0-9A-Fa-f]{8})\+([A-Za-z0-9+/=]*)`)

// parse reads an imported private key. where names its place, for errors.
func parse(where string, text []byte, want checkpoint.Algorithm) (checkpoint.Key, error) {
	var key checkpoint.Key
	blocks, err := textfile.Blocks(text)
	blocks = slices.DeleteFunc(blocks, func(b textfile.Block) bool { return !strings.HasSuffix(b.Type, "PRIVATE KEY") })
	noteKeys := noteKey.FindAllStringSubmatch(string(text), 2)
	seeds := sunlightSeed.FindAllStringSubmatch(string(text), 2)
	switch {
	case err != nil:
		err = fmt.Errorf("it is damaged, so no private key can be read from it: %w", err)
	case len(blocks)+len(noteKeys)+len(seeds) > 1:
		err = errors.New("it holds more than one private key; keep each in a place of its own")
	case len(blocks) == 1:
		key, err = parsePEM(blocks[0])
	case len(noteKeys) == 1:
		key, err = parseNote(noteKeys[0][1], noteKeys[0][2], noteKeys[0][3])
	case len(seeds) == 1:
		key, err = parseSunlight(seeds[0][1], want)
	default:
		err = errors.New("it holds no private key; it needs a whole PEM block (BEGIN PRIVATE KEY), a line that starts PRIVATE+KEY+, or SUNLIGHT+SEED+ and that seed in hex")
	}
	if err == nil && key.Algorithm() != want {
		err = fmt.Errorf("it holds an %s key where the config expects %s; use another key, or set its `algorithm`", key.Algorithm(), want)
	}
	if err != nil {
		return nil, fmt.Errorf("can't use %s: %w", where, err)
	}
	return key, nil
}

// parsePEM drops the x509 package's errors, which can quote what they read.
func parsePEM(b textfile.Block) (checkpoint.Key, error) {
	if b.Type == "ENCRYPTED PRIVATE KEY" || b.Headers["Proc-Type"] != "" {
		return nil, errors.New("the key is encrypted; decrypt it with `openssl pkey -in KEY -out PLAIN`")
	}
	if b.Type == "OPENSSH PRIVATE KEY" {
		return nil, errors.New("the key is in OpenSSH's format; make one with `openssl genpkey -algorithm ed25519`")
	}
	if seed := mldsaSeed(b.Bytes); seed != nil {
		return newMLDSA44(seed)
	}
	private, err := x509.ParsePKCS8PrivateKey(b.Bytes)
	if err != nil {
		private, err = x509.ParseECPrivateKey(b.Bytes)
	}
	if err != nil && b.Type != "RSA PRIVATE KEY" {
		return nil, errors.New("the key is damaged, or is not Ed25519, ECDSA P-256 or ML-DSA-44 with its seed; copy it again in full")
	}
	switch private := private.(type) {
	case ed25519.PrivateKey:
		return newEd25519(private.Seed())
	case *ecdsa.PrivateKey:
		if private != nil && private.Curve == elliptic.P256() {
			return newP256(private)
		}
	}
	return nil, errors.New("the key is not Ed25519, ECDSA P-256 or ML-DSA-44; a log signs with nothing else")
}

// mldsaSeed returns the seed of an ML-DSA-44 key in PKCS #8 (RFC 9881), or nil.
func mldsaSeed(der []byte) []byte {
	var info struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil || !info.Algorithm.Algorithm.Equal(asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 3, 17}) {
		return nil
	}
	var seed []byte
	if _, err := asn1.UnmarshalWithParams(info.Key, &seed, "tag:0"); err == nil {
		return seed
	}
	var both struct{ Seed, Expanded []byte }
	if _, err := asn1.Unmarshal(info.Key, &both); err == nil {
		return both.Seed
	}
	return nil
}

// parseNote reads the form that Go's note package and its kin write. The name
// only serves to check the ID: a log always signs under its origin.
func parseNote(name, id, encoded string) (checkpoint.Key, error) {
	damaged := errors.New("the key's name, ID and material don't belong together; copy it again, unchanged and on one line")
	typed, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(typed) == 0 {
		return nil, damaged
	}
	var key checkpoint.Key
	switch typed[0] {
	case checkpoint.TypeEd25519:
		key, err = newEd25519(typed[1:])
	case checkpoint.TypeMLDSA44:
		key, err = newMLDSA44(typed[1:])
	default:
		return nil, errors.New("the key is not a log's Ed25519 (type 0x01) or ML-DSA-44 (type 0x06) key")
	}
	if err != nil || !strings.EqualFold(id, fmt.Sprintf("%x", checkpoint.KeyID(name, append([]byte{typed[0]}, key.Public()...)))) {
		return nil, damaged
	}
	return key, nil
}

// sunlightSeed finds the seed of a Sunlight log, which never has its keys in a file.
// Sunlight's own file is 32 bare bytes, which could be anything, so here it has a label.
var sunlightSeed = regexp.MustCompile(`SUNLIGHT\+SEED\+([0-9A-Fa-f \t\n]*)`)

// parseSunlight returns the key of an algorithm that Sunlight derives from a seed.
func parseSunlight(digits string, algorithm checkpoint.Algorithm) (checkpoint.Key, error) {
	seed, err := hex.DecodeString(strings.Join(strings.Fields(digits), ""))
	if err != nil || len(seed) < MinSeedBytes {
		return nil, errors.New("a Sunlight seed is at least 64 hex digits; write out all of its file, as `od -An -vtx1` does")
	}
	name := map[checkpoint.Algorithm]string{checkpoint.P256: "ECDSA P-256", checkpoint.Ed25519: "Ed25519", checkpoint.MLDSA44: "ML-DSA-44"}[algorithm]
	secret, err := hkdf.Key(sha256.New, seed, []byte("sunlight"), name+" log key", 32)
	if err != nil {
		return nil, err
	}
	return fromSecret(secret, algorithm)
}

// Export returns a private key as a `file` or a `secret` holds it. It takes the form
// that other logs read: PKCS #8 for P-256, and otherwise a signed note's key.
func Export(key checkpoint.Key, origin string) ([]byte, error) {
	k, inMemory := key.(*memoryKey)
	if !inMemory {
		return nil, errors.New("the key stays where it is kept, and can't be exported")
	}
	secret := k.secret()
	seed, isSeed := secret.([]byte)
	if !isSeed {
		der, err := x509.MarshalPKCS8PrivateKey(secret)
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
	}
	typ := []byte{checkpoint.TypeEd25519}
	if k.algorithm == checkpoint.MLDSA44 {
		typ = []byte{checkpoint.TypeMLDSA44}
	}
	id := checkpoint.KeyID(origin, append(typ, k.public...))
	return fmt.Appendf(nil, "PRIVATE+KEY+%s+%x+%s\n", origin, id, base64.StdEncoding.EncodeToString(append(typ, seed...))), nil
}
