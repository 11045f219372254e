package rekor

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
)

// The two files that point a Sigstore client at a log.
const (
	trustedRootFile   = "trusted_root.json"
	trustedRootType   = "application/vnd.dev.sigstore.trustedroot+json;version=0.1"
	signingConfigFile = "signing_config.json"
	signingConfigType = "application/vnd.dev.sigstore.signingconfig.v0.2+json"
)

// always is a period that clients require. No entry has a time to compare with it,
// so it starts before any log, and a retired key's has no end.
var always = map[string]string{"start": "2020-01-01T00:00:00Z"}

type keyID struct {
	KeyID []byte `json:"keyId"`
}

// A logKey is one that Sigstore's clients can check a checkpoint with.
type logKey struct {
	public ed25519.PublicKey
	// id is the note's key ID, before it is cut to four bytes.
	id []byte
}

// logKeys returns the Ed25519 keys among some verifier keys.
func logKeys(verifierKeys []string) (keys []logKey) {
	for _, key := range verifierKeys {
		parts := strings.SplitN(key, "+", 3)
		typed, err := base64.StdEncoding.DecodeString(parts[len(parts)-1])
		if err == nil && len(typed) == 1+ed25519.PublicKeySize && typed[0] == checkpoint.TypeEd25519 {
			id := sha256.Sum256(slices.Concat([]byte(parts[0]+"\n"), typed))
			keys = append(keys, logKey{typed[1:], id[:]})
		}
	}
	return keys
}

// Files implements [kind.Publisher].
func (log) Files(about kind.About, _ checkpoint.Key) ([]kind.File, error) {
	return []kind.File{
		document(trustedRootFile, trustedRoot(about.Origin, logKeys(slices.Concat(about.Keys, about.RetiredKeys)))),
		document(signingConfigFile, signingConfig(about.Origin, about.SubmissionURL)),
	}, nil
}

func document(name string, fields map[string]any) kind.File {
	text, _ := json.MarshalIndent(fields, "", "  ") // They are plain values, or were read from JSON.
	return kind.File{Path: name, Data: append(text, '\n')}
}

// trustedRoot lists the log once for each key. Clients never call baseUrl: they take
// the origin from it.
func trustedRoot(origin string, keys []logKey) map[string]any {
	var logs []any
	for _, key := range keys {
		spki, _ := x509.MarshalPKIXPublicKey(key.public) // An Ed25519 key always encodes.
		logs = append(logs, map[string]any{
			"baseUrl":       "https://" + origin,
			"hashAlgorithm": "SHA2_256",
			"publicKey":     map[string]any{"rawBytes": spki, "keyDetails": "PKIX_ED25519", "validFor": always},
			"logId":         keyID{key.id},
		})
	}
	return map[string]any{"mediaType": trustedRootType, "tlogs": logs}
}

func signingConfig(origin, writeURL string) map[string]any {
	return map[string]any{
		"mediaType":       signingConfigType,
		"rekorTlogUrls":   []any{map[string]any{"url": writeURL, "majorApiVersion": 2, "validFor": always, "operator": origin}},
		"rekorTlogConfig": map[string]string{"selector": "ANY"},
	}
}
