package keys_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"filippo.io/mldsa"
	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/test/must"
)

func block(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func pkcs8(key any) string { return block("PRIVATE KEY", must.Get(x509.MarshalPKCS8PrivateKey(key))) }

func mldsaPKCS8(inner []byte) string {
	return block("PRIVATE KEY", must.Get(asn1.Marshal(struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}{0, pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 3, 17}}, inner})))
}

func material(verifierKey string) []byte {
	return must.Get(base64.StdEncoding.DecodeString(strings.SplitN(verifierKey, "+", 3)[2]))[1:]
}

func openText(t *testing.T, text string, algorithm checkpoint.Algorithm) (checkpoint.Key, error) {
	path := filepath.Join(t.TempDir(), "log.key")
	must.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return keys.Source{}.Open(t.Context(), "example.com/log", config.Key{Algorithm: algorithm, File: path})
}

func TestKeysImportAsPeopleSaveThem(t *testing.T) {
	edPublic, edPrivate, _ := ed25519.GenerateKey(nil)
	ec := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	ecPublic := must.Get(x509.MarshalPKIXPublicKey(ec.Public()))
	ml := must.Get(mldsa.GenerateKey(mldsa.MLDSA44()))
	noteKey, noteVerifier, _ := note.GenerateKey(rand.Reader, "old.example/name")
	mlNoteKey, mlNoteVerifier, _ := formats.GenerateMLDSAKey("example.com/log")

	savings := map[string]func(string) string{
		"as written": func(s string) string { return s },
		"on Windows": func(s string) string { return "\ufeff" + strings.ReplaceAll(s+"\n", "\n", "\r\n") },
		"indented":   func(s string) string { return "# our key\n\n  " + strings.ReplaceAll(s, "\n", " \n  ") },
		"in a form":  func(s string) string { return strings.ReplaceAll(s, "\n", " ") },
		"in JSON":    func(s string) string { return string(must.Get(json.Marshal(map[string]string{"key": s}))) },
		"as UTF-16": func(s string) string {
			return string(must.Get(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))))
		},
	}
	for name, c := range map[string]struct {
		algorithm checkpoint.Algorithm
		text      string
		public    []byte
	}{
		"Ed25519 PKCS8": {checkpoint.Ed25519, pkcs8(edPrivate), edPublic},
		"Ed25519 note":  {checkpoint.Ed25519, noteKey + "\n" + noteVerifier, material(noteVerifier)},
		"P-256 PKCS8":   {checkpoint.P256, pkcs8(ec) + block("PUBLIC KEY", ecPublic), ecPublic},
		"P-256 SEC1":    {checkpoint.P256, block("EC PARAMETERS", []byte{6}) + block("EC PRIVATE KEY", must.Get(x509.MarshalECPrivateKey(ec))), ecPublic},
		"ML-DSA note":   {checkpoint.MLDSA44, mlNoteKey, material(mlNoteVerifier)},
		"ML-DSA seed":   {checkpoint.MLDSA44, mldsaPKCS8(must.Get(asn1.MarshalWithParams(ml.Bytes(), "tag:0"))), ml.PublicKey().Bytes()},
		"ML-DSA both":   {checkpoint.MLDSA44, mldsaPKCS8(must.Get(asn1.Marshal([][]byte{ml.Bytes(), make([]byte, 2560)}))), ml.PublicKey().Bytes()},
	} {
		for how, save := range savings {
			key, err := openText(t, save(c.text), c.algorithm)
			if err != nil || !bytes.Equal(key.Public(), c.public) {
				t.Errorf("%s %s: wrong key, or error %v", name, how, err)
			}
		}
	}
}

func TestUnusableKeyIsExplainedAndNotQuoted(t *testing.T) {
	edPublic, edPrivate, _ := ed25519.GenerateKey(nil)
	der := must.Get(x509.MarshalPKCS8PrivateKey(edPrivate))
	noteKey, noteVerifier, _ := note.GenerateKey(rand.Reader, "example.com/log")
	for text, want := range map[string]string{
		"":           "no private key",
		noteVerifier: "no private key",
		block("PUBLIC KEY", must.Get(x509.MarshalPKIXPublicKey(edPublic))): "no private key",
		pkcs8(edPrivate)[:80]:                                            "no private key",
		pkcs8(edPrivate) + noteKey:                                       "more than one",
		block("PRIVATE KEY", der[:40]):                                   "damaged",
		block("ENCRYPTED PRIVATE KEY", der):                              "encrypted",
		block("OPENSSH PRIVATE KEY", der):                                "OpenSSH",
		block("RSA PRIVATE KEY", der[:40]):                               "not Ed25519",
		noteKey[:len(noteKey)-8]:                                         "don't belong together",
		strings.Replace(noteKey, "example", "sample", 1):                 "don't belong together",
		pkcs8(must.Get(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))): "not Ed25519",
		pkcs8(must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))): "ecdsa-p256 key where the config expects ed25519",
		strings.Repeat(noteKey, 1000):                                    "over the limit",
	} {
		_, err := openText(t, text, checkpoint.Ed25519)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "log.key") {
			t.Errorf("%.40q: got %v, want %q and the file's name", text, err, want)
			continue
		}
		for i := 0; i+12 <= min(len(text), 300); i++ {
			if piece := text[i : i+12]; !strings.ContainsAny(piece, " -") && !strings.Contains("PRIVATE+KEY+", piece) && strings.Contains(err.Error(), piece) {
				t.Errorf("%v quotes %q", err, piece)
			}
		}
	}
}

func TestAWSKeyIsRefusedWhereAWSIsNotCalled(t *testing.T) {
	for _, key := range []config.Key{{KMS: "arn:k"}, {Secret: "arn:s"}} {
		_, err := (keys.Source{}).Open(t.Context(), "example.com/log", key)
		must.Fail(t, err, "is in AWS")
	}
}

func TestASeedIsPrivateAndWrittenOnce(t *testing.T) {
	path, seed := filepath.Join(t.TempDir(), "private", "seed"), keys.NewSeed()
	if _, err := keys.ReadSeed(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("with no file: %v", err)
	}
	must.OK(t, keys.WriteSeed(path, seed))
	if err := keys.WriteSeed(path, keys.NewSeed()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second seed: %v", err)
	}
	if read := must.Get(keys.ReadSeed(path)); len(seed) != 32 || !bytes.Equal(seed, read) {
		t.Fatalf("wrote %x, and read %x", seed, read)
	}
	if bytes.Equal(keys.NewSeed(), seed) {
		t.Error("two seeds are the same")
	}
	if mode := must.Get(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	if files := must.Get(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("left behind: %v", files)
	}
}

func TestSeedFileIsReadOrRefusedAndNeverReplaced(t *testing.T) {
	digits := strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"kiln-seed-v1\n" + digits + "\n":                            "",
		"\ufeffkiln-seed-v1\r\n" + strings.ToUpper(digits) + "\r\n": "",
		"":                             "damaged",
		digits:                         "damaged",
		"kiln-seed-v1\n" + digits[:62]: "damaged",
		"kiln-seed-v2\n" + digits:      "the release that wrote it",
	} {
		path := filepath.Join(t.TempDir(), "seed")
		must.OK(t, os.WriteFile(path, []byte(text), 0o600))
		must.Fail(t, keys.WriteSeed(path, keys.NewSeed()), "exists")
		seed, err := keys.ReadSeed(path)
		if want == "" && !bytes.Equal(seed, bytes.Repeat([]byte{0xab}, 32)) ||
			want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "abab")) {
			t.Errorf("%q: got %x, %v; want %q", text, seed, err, want)
		}
		if string(must.Get(os.ReadFile(path))) != text {
			t.Errorf("%q was replaced", text)
		}
	}
}
