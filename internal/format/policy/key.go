package policy

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// ecPublicKeyOID is the DER of 1.2.840.10045.2.1, which every ECDSA key's
// SubjectPublicKeyInfo holds.
const ecPublicKeyOID = "\x06\x07\x2a\x86\x48\xce\x3d\x02\x01"

// maxNameBytes is the most that an ML-DSA-44 signature can cover, of a key's
// name and of an origin.
const maxNameBytes = 255

// A keyName is how a signature line refers to its key.
type keyName struct {
	name string
	id   uint32
}

func (n keyName) String() string { return fmt.Sprintf("%.255s+%08x", n.name, n.id) }

// A key is a parsed verifier key.
type key struct {
	keyName
	text     string
	typ      byte
	material string
	verifier note.Verifier
}

// ErrPrivate means that a private key was given for a public one.
var ErrPrivate = errors.New("this is a private key, which must stay secret; give the verifier key, which `kiln keys` prints")

func looksPrivate(text string) bool {
	return strings.Contains(text, "PRIVATE+KEY+") || strings.Contains(text, "PRIVATE KEY-----")
}

// parseKey quotes nothing of a key that it can't read: it may be a secret.
func parseKey(text string) (*key, error) {
	const form = "a verifier key is NAME+ID+BASE64, such as example.com/log+530d903a+Aeky…"
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	parts := strings.SplitN(text, "+", 3)
	switch {
	case looksPrivate(text):
		return nil, ErrPrivate
	case strings.HasPrefix(text, "-----BEGIN"):
		return nil, errors.New("this is a PEM block; " + form)
	case strings.ContainsFunc(text, unicode.IsSpace):
		return nil, errors.New("the key has a space or a line break inside it; paste it as one word, with its plus signs")
	case len(parts) != 3 || parts[0] == "":
		return nil, errors.New("this is not a verifier key; " + form)
	case !utf8.ValidString(parts[0]) || strings.ContainsFunc(parts[0], unicode.IsControl) || len(parts[0]) > maxNameBytes:
		return nil, fmt.Errorf("the key's name must be printable UTF-8 of at most %d bytes", maxNameBytes)
	}
	id, err := hex.DecodeString(parts[1])
	if err != nil || len(id) != 4 {
		return nil, errors.New("the key's ID is not 8 hex digits; " + form)
	}
	typed, err := base64.StdEncoding.Strict().DecodeString(parts[2])
	if err != nil || len(typed) < 2 {
		return nil, errors.New("the key's last part is not base64; check that all of it was copied, and nothing else")
	}

	k := &key{keyName: keyName{parts[0], binary.BigEndian.Uint32(id)}, typ: typed[0], material: string(typed[1:])}
	k.text = k.String() + "+" + parts[2]
	switch k.typ {
	case checkpoint.TypeEd25519, checkpoint.TypeCosignature, checkpoint.TypeMLDSA44:
	case checkpoint.TypeECDSA, checkpoint.TypeRFC6962:
		if !strings.Contains(k.material, ecPublicKeyOID) {
			return nil, errors.New("the key is not an ECDSA key, and RSA logs aren't supported")
		}
	default:
		return nil, fmt.Errorf("the key has signature type 0x%02x, which isn't supported; use one of type 0x01, 0x02, 0x04, 0x05 or 0x06", k.typ)
	}
	// Several of the library's constructors compute the ID and ignore the given one.
	if k.verifier, err = formats.NewVerifier(k.text); err != nil || k.verifier.KeyHash() != k.id {
		return nil, errors.New("the key's name, ID and material don't belong together; copy it again, unchanged and in full")
	}
	return k, nil
}

func parseLogKey(text string) (*key, error) {
	k, err := parseKey(text)
	if err == nil && k.typ == checkpoint.TypeCosignature {
		return nil, fmt.Errorf("%q is a witness's key; give the log's, and list witnesses on `witness` lines of a policy", k)
	}
	return k, err
}

func parseWitnessKey(text string) (*key, error) {
	k, err := parseKey(text)
	switch {
	case err != nil:
		return nil, err
	case k.typ == checkpoint.TypeCosignature || k.typ == checkpoint.TypeMLDSA44:
		return k, nil
	case k.typ == checkpoint.TypeEd25519:
		return nil, fmt.Errorf("this is a plain Ed25519 key, as logs have; if it is the witness's, write it as the cosignature key %s", ed25519Key(k.name, checkpoint.TypeCosignature, []byte(k.material)))
	}
	return nil, fmt.Errorf("%q is a log's key; a witness needs one of type 0x04 (Ed25519) or 0x06 (ML-DSA-44)", k)
}

// ed25519Key writes the verifier key of a log or a witness.
func ed25519Key(name string, typ byte, public []byte) string {
	typed := append([]byte{typ}, public...)
	return checkpoint.Signer{Name: name, ID: checkpoint.KeyID(name, typed), Public: typed}.VerifierKey()
}

// verify checks what follows the ID in a signature line.
func (k *key) verify(text, signature []byte) bool {
	origin, _, _ := strings.Cut(string(text), "\n")
	switch k.typ {
	case checkpoint.TypeRFC6962:
		// The library reads a timestamp, two algorithms and a length unchecked.
		if len(signature) < 8+2+2 {
			return false
		}
	case checkpoint.TypeCosignature, checkpoint.TypeMLDSA44:
		// A timestamp must fit an int64.
		if len(signature) < 8 || signature[0] >= 0x80 || k.typ == checkpoint.TypeMLDSA44 && len(origin) > maxNameBytes {
			return false
		}
	}
	return k.verifier.Verify(text, signature)
}
