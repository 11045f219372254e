package main

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/textfile"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

// withKey adds one --key to a policy. A value is never quoted back, as it may be a
// private key.
func (t *trustSettings) withKey(p *policy.Policy, value string) (*policy.Policy, error) {
	// A key goes first, so that a file named like it can't stand in for it.
	wider, keyErr := p.WithKeys(value)
	if keyErr == nil {
		return wider, nil
	}
	if spki, ok := decodeSPKI(value); ok {
		return t.withPublished(p, "--key", []kind.PublishedKey{{SPKI: spki}})
	}
	_, err := os.Stat(value)
	switch {
	case err == nil:
		text, err := config.ReadText(value, policy.MaxBytes)
		if err != nil {
			return nil, err
		}
		return t.withKeyFile(p, value, text)
	case strings.Contains(value, "-----"):
		return t.withKeyFile(p, "--key", textfile.Clean([]byte(value)))
	case strings.Contains(value, "+"):
		return nil, fmt.Errorf("--key: %w", keyErr)
	}
	return nil, fmt.Errorf("--key is not a file (%w), and %w", errors.Unwrap(err), keyErr)
}

// withKeyFile reads JSON, PEM, a key in base64, or a verifier key on each line.
func (t *trustSettings) withKeyFile(p *policy.Policy, name string, text []byte) (_ *policy.Policy, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return t.withJSON(p, name, text)
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if key, ok := strings.CutPrefix(line, retiredLabel); ok {
			if p, err = p.WithRetired(key); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, len(lines)+1, err)
			}
		}
		if strings.HasPrefix(line, "#") {
			line = ""
		}
		lines = append(lines, strings.Trim(line, `"'`))
	}
	body := strings.Join(lines, "\n")
	if strings.Contains(body, "\n{") {
		return nil, fmt.Errorf("%s has other text before its JSON; leave only the JSON in it", name)
	}
	if strings.Contains(strings.ToUpper(body), "-----BEGIN ") {
		return t.withPEM(p, name, []byte(body))
	}
	if spki, ok := decodeSPKI(body); ok {
		return t.withPublished(p, name, []kind.PublishedKey{{SPKI: spki}})
	}
	if strings.TrimSpace(body) == "" {
		return nil, fmt.Errorf("%s holds no key; put the log's verifier key in it, on a line of its own", name)
	}
	for i, line := range lines {
		place := fmt.Sprintf("%s:%d", name, i+1)
		if spki, ok := decodeSPKI(line); ok {
			if p, err = t.withPublished(p, place, []kind.PublishedKey{{SPKI: spki}}); err != nil {
				return nil, err
			}
		} else if line != "" {
			if p, err = p.WithKeys(line); err != nil {
				return nil, fmt.Errorf("%s: %w", place, err)
			}
		}
	}
	return p, nil
}

// decodeSPKI reads a public key in base64, which may be wrapped.
func decodeSPKI(text string) ([]byte, bool) {
	spki, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	if err == nil {
		_, err = x509.ParsePKIXPublicKey(spki)
	}
	return spki, err == nil
}

func (t *trustSettings) withPEM(p *policy.Policy, name string, text []byte) (*policy.Policy, error) {
	blocks, err := textfile.Blocks(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var keys []kind.PublishedKey
	for _, b := range blocks {
		switch {
		case strings.Contains(b.Type, "PRIVATE"):
			return nil, fmt.Errorf("%s:%d: %w", name, b.Line, policy.ErrPrivate)
		case b.Type != "PUBLIC KEY":
			return nil, fmt.Errorf("%s:%d: this block is a %.40q; give the log's PUBLIC KEY", name, b.Line, b.Type)
		}
		keys = append(keys, kind.PublishedKey{SPKI: b.Bytes})
	}
	return t.withPublished(p, name, keys)
}

func (t *trustSettings) withJSON(p *policy.Policy, name string, text []byte) (*policy.Policy, error) {
	var about kind.About
	if err := json.Unmarshal(text, &about); errors.As(err, new(*json.SyntaxError)) {
		return nil, fmt.Errorf("%s is not valid JSON (%w); download it again", name, err)
	} else if err == nil && len(about.Keys) > 0 {
		wider, err := p.WithKeys(about.Keys...)
		if err == nil {
			wider, err = wider.WithRetired(about.RetiredKeys...)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return wider, nil
	}
	for kindName, k := range clients.All() {
		if k.PublishedKeys == nil {
			continue
		}
		keys, err := k.PublishedKeys(text)
		if err == nil && len(keys) > 1 {
			keys, err = t.choose(keys)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, key := range keys {
			t.kinds[cmp.Or(t.options.Origin, key.Origin)] = kindName
		}
		if len(keys) > 0 {
			return t.withPublished(p, name, keys)
		}
	}
	return nil, fmt.Errorf("%s holds no key; in JSON, --key takes a log.json, a log.v3.json, a CT log list or a Sigstore trusted root", name)
}

// choose narrows a list to the log that --origin names, or else to the one at the
// command's URL. With neither, it returns every key that can be checked.
func (t *trustSettings) choose(list []kind.PublishedKey) ([]kind.PublishedKey, error) {
	where := func(match func(kind.PublishedKey) bool) []kind.PublishedKey {
		return slices.DeleteFunc(slices.Clone(list), func(k kind.PublishedKey) bool { return !match(k) })
	}
	origin, url := t.options.Origin, t.url()
	if named := where(func(k kind.PublishedKey) bool { return origin != "" && k.Origin == origin }); len(named) > 0 {
		return named, nil
	}
	if there := where(func(k kind.PublishedKey) bool { return url != "" && slices.Contains(k.URLs, url) }); len(there) > 0 {
		return there, nil
	}
	if origin != "" {
		return nil, fmt.Errorf("none of its %d logs has the origin %.255q; that is a log's submission URL, less https:// and the final slash", len(list), origin)
	}
	usable := where(func(k kind.PublishedKey) bool {
		_, err := verifierKey(k.Origin, k)
		return k.Origin != "" && err == nil
	})
	if len(usable) == 0 {
		return nil, fmt.Errorf("none of its %d logs has both a URL and a key of a type that can be checked", len(list))
	}
	return usable, nil
}

// withPublished adds bare keys. Each needs the name that it signs under.
func (t *trustSettings) withPublished(p *policy.Policy, name string, keys []kind.PublishedKey) (*policy.Policy, error) {
	for _, k := range keys {
		origin := cmp.Or(t.options.Origin, k.Origin)
		if origin == "" {
			return nil, usagef("%s gives a key and not its log's origin; add --origin, with the first line of the log's checkpoint", name)
		}
		if strings.Contains(t.options.Origin, "://") || strings.ContainsAny(t.options.Origin, "+ \t\r\n") {
			return nil, usagef("--origin is the first line of the log's checkpoint, with no https://, and to name a key it can have no space or +")
		}
		key, err := verifierKey(origin, k)
		if err == nil {
			p, err = p.WithKeys(key)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if url := t.url(); url != "" && slices.Contains(k.URLs, url) {
			t.originsAtURL = append(t.originsAtURL, origin)
		}
	}
	t.namedByFile = t.options.Origin == ""
	return p, nil
}

func verifierKey(origin string, key kind.PublishedKey) (string, error) {
	if key.Named != nil {
		return key.Named(origin), nil
	}
	public, err := x509.ParsePKIXPublicKey(key.SPKI)
	if err != nil {
		return "", errors.New("the key is damaged, or is not a SubjectPublicKeyInfo; copy it again")
	}
	if public, ok := public.(ed25519.PublicKey); ok {
		return note.NewEd25519VerifierKey(origin, public)
	}
	for _, k := range clients.All() {
		if k.VerifierKey != nil {
			if key, ok := k.VerifierKey(origin, public); ok {
				return key, nil
			}
		}
	}
	return "", errors.New("the key is neither Ed25519 nor ECDSA on P-256, and Kiln can check no other, such as RSA, in this form")
}
