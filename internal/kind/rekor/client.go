package rekor

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
)

// anyEntry matches the start of a leaf of any type, present or future. Kubernetes
// has the same keys, and its versions aren't numbers.
var anyEntry = regexp.MustCompile(`^\{"apiVersion":"\d+\.\d+\.\d+","kind":"[^"]+","spec":\{`)

// looksLikeEntry spares nearly all other entries the regexp, which is slow to start.
func looksLikeEntry(leaf []byte) bool {
	return bytes.HasPrefix(leaf, []byte(`{"apiVersion"`)) && anyEntry.Match(leaf)
}

// Client returns what the command line knows of the kind.
func Client() kind.Client {
	return kind.Client{
		Format: Format{}, AddRoute: addRoute, Recognizes: looksLikeEntry,
		Checks:   "the signature of each hashedrekord; that of a dsse entry is over a payload that the log doesn't keep",
		Program:  &kind.ProgramWrites{Name: "cosign", Setup: setup},
		Keys:     kind.KeyForms{Published: publishedKeys},
		Metadata: []string{trustedRootFile, signingConfigFile},
	}
}

// publishedKeys reads the logs of a trusted root.
func publishedKeys(text []byte) (keys []kind.PublishedKey, _ error) {
	var root struct {
		Tlogs []struct {
			BaseURL   string
			PublicKey rawBytes
		}
	}
	if whichFile(text) != trustedRootFile {
		return nil, nil
	}
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("it is not a trusted root as they are published (%w); download it again", err)
	}
	for _, log := range root.Tlogs {
		base := strings.TrimRight(log.BaseURL, "/")
		key := kind.PublishedKey{SPKI: log.PublicKey.DER, Origin: originAt(base), URLs: []string{base, base + "/api/v2"}}
		if public, _ := x509.ParsePKIXPublicKey(key.SPKI); public != nil {
			if _, isECDSA := public.(*ecdsa.PublicKey); isECDSA {
				key.Named = func(origin string) string { return ecdsaVerifierKey(origin, key.SPKI) }
			}
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// originAt returns the origin that cosign expects of the log at a trusted root's baseUrl.
func originAt(baseURL string) string {
	u, err := url.Parse(baseURL)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// ecdsaVerifierKey is for a Rekor that signs its checkpoints with ECDSA, by c2sp.org/signed-note.
func ecdsaVerifierKey(origin string, spki []byte) string {
	id := sha256.Sum256(spki)
	return fmt.Sprintf("%s+%x+%s", origin, id[:4], base64.StdEncoding.EncodeToString(append([]byte{checkpoint.TypeECDSA}, spki...)))
}
