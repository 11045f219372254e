package client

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
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/textfile"
	"github.com/kiln-log/kiln/internal/kind"
)

// RetiredLabel comes before a retired key in a file of keys. Other programs take the
// line for a comment.
const RetiredLabel = "# retired, for old proofs: "

// ErrWhichLog means that [LoadKeys] needs an origin, or another one than it was given.
var ErrWhichLog = errors.New("it isn't clear which log you mean")

// KeyOptions are a user's word on which checkpoints to believe.
type KeyOptions struct {
	// Keys are keys, or the paths of files of keys, in any form that logs publish.
	Keys []string
	// PolicyFile is the path of a tlog-policy, or is empty.
	PolicyFile string
	// The Origin also names keys that have no name, and picks one log out of several.
	policy.Options
	// Location is the log's URL or folder, if there is one. A URL picks a log too.
	Location string
	// Kinds are the kinds of log that there are, by name.
	Kinds map[string]kind.Client
}

// Keys are the keys and the witnesses that a user trusts for one log.
type Keys struct {
	Policy *policy.Policy
	// Current and Retired are the policy's verifier keys of the log.
	Current, Retired []string
	// KindOf has, by their names, the kind of the keys that came in a kind's own file.
	KindOf map[string]string

	options KeyOptions
	// url is empty if the location isn't a URL. originsAtURL are those that files give for it.
	url          string
	originsAtURL []string
	// namedByFile means that a key's origin was worked out from a URL beside it.
	namedByFile bool
}

// LoadKeys reads the keys and the policy, and narrows them to one log's. Its errors
// quote no key, as a private one may have been given by mistake.
func LoadKeys(o KeyOptions) (Keys, error) {
	k := Keys{Policy: new(policy.Policy), KindOf: map[string]string{}, options: o, url: CanonicalURL(o.Location)}
	if o.PolicyFile != "" {
		text, err := config.ReadText(o.PolicyFile, policy.MaxBytes)
		if err == nil {
			k.Policy, err = policy.Parse(o.PolicyFile, text)
		}
		if err != nil {
			return Keys{}, err
		}
	}
	for _, value := range o.Keys {
		if err := k.addKeyOrFile(value); err != nil {
			return Keys{}, err
		}
	}
	switch err := k.pickLog(); {
	case err != nil:
		return Keys{}, err
	case len(k.Policy.Logs) > 0:
		k.Current, k.Retired = k.Policy.Logs.VerifierKeys(), k.Policy.Retired.VerifierKeys()
		return k, nil
	case len(k.Policy.Retired) > 0:
		return Keys{}, errors.New("every key that you gave for the log is retired; give its current key too, which `kiln keys` prints")
	}
	return Keys{}, fmt.Errorf("%s names no log; add a `log VKEY` line to it, or give a key as well", o.PolicyFile)
}

// Trust is the [Trust] for a log that is being read. No retired key counts.
func (k *Keys) Trust(note []byte) (Checkpoint, error) {
	c, err := TrustPolicy(k.Policy, k.options.Options)(note)
	if err != nil && k.namedByFile {
		if shown, bad := checkpoint.Parse(note); bad == nil && !slices.Contains(k.Policy.Origins(), shown.Origin) {
			err = fmt.Errorf("%w\nNo URL in the key's file gives %.255q, so %w", err, shown.Origin, policy.ErrKeyName)
		}
	}
	return c, err
}

// TrustSaved is the [Trust] for a proof or an export, which may be from before a key
// was retired.
func (k *Keys) TrustSaved(note []byte) (Checkpoint, error) {
	c, err := k.Trust(note)
	if errors.Is(err, policy.ErrRetired) {
		return TrustPolicy(k.Policy.Past(), k.options.Options)(note)
	}
	return c, err
}

// pickLog narrows keys of several origins to one log's, so that no log's files pass for
// another's. Only the user's word counts, and nothing that a server says.
func (k *Keys) pickLog() error {
	origins, picked := k.Policy.Origins(), k.originsAtURL
	_, withoutScheme, _ := strings.Cut(k.url, "://")
	for _, l := range k.Policy.Logs {
		if k.url != "" && (l.Origin == withoutScheme || CanonicalURL(l.URL) == k.url) {
			picked = append(picked, l.Origin)
		}
	}
	switch picked = slices.Compact(picked); {
	case len(origins) <= 1:
	case slices.Contains(origins, k.options.Origin):
		k.Policy = k.Policy.ForOrigin(k.options.Origin)
	case len(picked) == 1:
		k.Policy = k.Policy.ForOrigin(picked[0])
	default:
		return fmt.Errorf("%w: the keys are of %d logs (%s), and you named none of them", ErrWhichLog, len(origins), policy.QuoteSome(origins))
	}
	return nil
}

func (k *Keys) addKeyOrFile(value string) error {
	// A key goes first, so that a file named like it can't stand in for it.
	err := k.addKey(value)
	switch _, statErr := os.Stat(value); {
	case err == nil, decodeSPKI(value) != nil:
	case statErr == nil:
		text, err := config.ReadText(value, policy.MaxBytes)
		if err != nil {
			return err
		}
		return errorAt(value, k.addFile(text))
	case strings.Contains(value, "-----"):
		err = k.addFile(textfile.Clean([]byte(value)))
	case !strings.Contains(value, "+"):
		err = fmt.Errorf("it is not a file (%w), and %w", errors.Unwrap(statErr), err)
	}
	return errorAt("the key that you gave", err)
}

// errorAt puts a place before an error, if there is one.
func errorAt(place string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", place, err)
}

// addKey adds a verifier key, or a public key in base64.
func (k *Keys) addKey(text string) error {
	if spki := decodeSPKI(text); spki != nil {
		return k.addPublished(kind.PublishedKey{SPKI: spki})
	}
	wider, err := k.Policy.WithKeys(text)
	k.Policy = cmp.Or(wider, k.Policy)
	return err
}

// decodeSPKI reads a public key in base64, which may be wrapped. It returns nil for
// any other text.
func decodeSPKI(text string) []byte {
	spki, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	if _, badKey := x509.ParsePKIXPublicKey(spki); err != nil || badKey != nil {
		return nil
	}
	return spki
}

// addFile reads JSON, PEM, a key in wrapped base64, or a key on each line.
func (k *Keys) addFile(text []byte) (err error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return k.addJSON(text)
	}
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if key, ok := strings.CutPrefix(line, RetiredLabel); ok {
			if k.Policy, err = k.Policy.WithRetired(key); err != nil {
				return fmt.Errorf("line %d: %w", i+1, err)
			}
		}
		if lines[i] = strings.Trim(line, `"'`); strings.HasPrefix(line, "#") {
			lines[i] = ""
		}
	}
	switch body := strings.Join(lines, "\n"); {
	case strings.Contains(body, "\n{"):
		return errors.New("it has other text before its JSON; leave only the JSON in it")
	case strings.Contains(strings.ToUpper(body), "-----BEGIN "):
		return k.addPEM([]byte(body))
	case decodeSPKI(body) != nil:
		return k.addKey(body)
	case strings.TrimSpace(body) == "":
		return errors.New("it holds no key; put the log's verifier key in it, on a line of its own")
	}
	for i, line := range lines {
		if line == "" {
			continue
		}
		if err := k.addKey(line); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

func (k *Keys) addPEM(text []byte) error {
	blocks, err := textfile.Blocks(text)
	if err != nil {
		return err
	}
	var keys []kind.PublishedKey
	for _, b := range blocks {
		switch {
		case strings.Contains(b.Type, "PRIVATE"):
			return fmt.Errorf("line %d: %w", b.Line, policy.ErrPrivate)
		case b.Type != "PUBLIC KEY":
			return fmt.Errorf("line %d: this block is a %.40q; give the log's PUBLIC KEY", b.Line, b.Type)
		}
		keys = append(keys, kind.PublishedKey{SPKI: b.Bytes})
	}
	return k.addPublished(keys...)
}

func (k *Keys) addJSON(text []byte) error {
	var about kind.About
	if err := json.Unmarshal(text, &about); errors.As(err, new(*json.SyntaxError)) {
		return fmt.Errorf("it is not valid JSON (%w); download it again", err)
	} else if err == nil && len(about.Keys) > 0 {
		if k.Policy, err = k.Policy.WithKeys(about.Keys...); err == nil {
			k.Policy, err = k.Policy.WithRetired(about.RetiredKeys...)
		}
		return err
	}
	for name, logKind := range k.options.Kinds {
		if logKind.Keys.Published == nil {
			continue
		}
		keys, err := logKind.Keys.Published(text)
		if err == nil && len(keys) > 1 {
			keys, err = k.choose(keys)
		}
		if err != nil {
			return err
		}
		for _, key := range keys {
			k.KindOf[cmp.Or(k.options.Origin, key.Origin)] = name
		}
		if len(keys) > 0 {
			return k.addPublished(keys...)
		}
	}
	return errors.New("it holds no key; JSON must be a log.json, a log.v3.json, a CT log list or a Sigstore trusted root")
}

// choose narrows a list to the log with the user's origin, or else to the one at the
// user's URL. With neither, it returns every key that can be checked.
func (k *Keys) choose(list []kind.PublishedKey) ([]kind.PublishedKey, error) {
	var named, atURL, usable []kind.PublishedKey
	for _, key := range list {
		if key.Origin != "" && key.Origin == k.options.Origin {
			named = append(named, key)
		}
		if k.url != "" && slices.Contains(key.URLs, k.url) {
			atURL = append(atURL, key)
		}
		if _, err := k.verifierKey(key.Origin, key); key.Origin != "" && err == nil {
			usable = append(usable, key)
		}
	}
	switch {
	case named != nil:
		return named, nil
	case atURL != nil:
		return atURL, nil
	case k.options.Origin != "":
		return nil, fmt.Errorf("none of its %d logs has the origin %.255q; that is a log's submission URL, less https:// and the final slash", len(list), k.options.Origin)
	case usable == nil:
		return nil, fmt.Errorf("none of its %d logs has both a URL and a key of a type that can be checked", len(list))
	}
	return usable, nil
}

// addPublished adds bare keys. Each needs the name that it signs under.
func (k *Keys) addPublished(keys ...kind.PublishedKey) error {
	given := k.options.Origin
	if strings.Contains(given, "://") || strings.ContainsAny(given, "+ \t\r\n") {
		return fmt.Errorf("%w: an origin that names a key has no https://, no space and no +", ErrWhichLog)
	}
	for _, key := range keys {
		origin := cmp.Or(given, key.Origin)
		if origin == "" {
			return fmt.Errorf("%w: this key comes without its log's origin", ErrWhichLog)
		}
		text, err := k.verifierKey(origin, key)
		if err != nil {
			return err
		}
		if k.Policy, err = k.Policy.WithKeys(text); err != nil {
			return err
		}
		if k.url != "" && slices.Contains(key.URLs, k.url) {
			k.originsAtURL = append(k.originsAtURL, origin)
		}
	}
	k.namedByFile = given == ""
	return nil
}

func (k *Keys) verifierKey(origin string, key kind.PublishedKey) (string, error) {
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
	for _, logKind := range k.options.Kinds {
		if logKind.Keys.VerifierKey != nil {
			if text, ok := logKind.Keys.VerifierKey(origin, public); ok {
				return text, nil
			}
		}
	}
	return "", errors.New("the key is neither Ed25519 nor ECDSA on P-256, and Kiln can check no other, such as RSA, in this form")
}
