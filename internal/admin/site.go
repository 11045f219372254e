package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// IsSiteURL reports whether a URL is an http or https host, and nothing more.
func IsSiteURL(base string) bool {
	u, err := url.Parse(base)
	if err != nil || u.Hostname() == "" {
		return false
	}
	isWeb := u.Scheme == "http" || u.Scheme == "https"
	return isWeb && strings.EqualFold(strings.TrimSuffix(base, "/"), u.Scheme+"://"+u.Host)
}

// getJSON decodes a file below a URL into a value. It fails, naming what it wanted,
// unless complete then holds.
func getJSON(ctx context.Context, base, path string, value any, complete func() bool, wanted string) error {
	source, err := client.Open(base, nil)
	if err != nil {
		return err
	}
	text, err := source.Fetch(ctx, path, nil)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (json.Unmarshal(text, value) != nil || !complete()) {
		return fmt.Errorf("%s/%s gives no %s", source.URL, path, wanted)
	}
	return err
}

// LogURLs returns the URL of each public log that a site serves.
func LogURLs(ctx context.Context, site string) ([]string, error) {
	var list struct{ Logs []string }
	if err := getJSON(ctx, site, "logs", &list, func() bool { return list.Logs != nil }, "list of logs"); err != nil {
		return nil, err
	}
	for i, name := range list.Logs {
		list.Logs[i] = site + "/logs/" + url.PathEscape(name)
	}
	return list.Logs, nil
}

// WitnessAt returns the name and keys of a witness, given its submission prefix or
// its site's URL.
func WitnessAt(ctx context.Context, url string) (about cosigner.About, err error) {
	if url = strings.TrimSuffix(url, "/"); IsSiteURL(url) {
		url += cosigner.Path
	}
	const wanted = "keys; give the URL that logs send to, such as <WriteURL>/witness"
	if err := getJSON(ctx, url, cosigner.AboutFile, &about, func() bool { return len(about.Keys) > 0 }, wanted); err != nil {
		return about, err
	}
	for i, key := range about.Keys {
		w, err := policy.NewWitness(key)
		if err != nil {
			return about, fmt.Errorf("the witness's %s is damaged: %w", cosigner.AboutFile, err)
		} else if w.Name != about.Name {
			return about, fmt.Errorf("the witness has the name %.255q, and a key named %q; don't trust it", about.Name, w.Name)
		}
		about.Keys[i] = w.VerifierKey
	}
	return about, nil
}

// A StatusReport is all that a log says of itself.
type StatusReport struct {
	kind.About
	*kind.Status
	Size int64  `json:"size"`
	Root string `json:"root,omitempty"`
}

// ReadStatus gathers what a log says of itself, and verifies none of it.
func ReadStatus(ctx context.Context, log *client.Target) (report StatusReport, err error) {
	report.About = log.About
	if report.Status, err = log.StatusIfKiln(ctx, log.About); err != nil {
		return report, err
	} else if report.Status != nil {
		report.Size = report.Status.Size
	}
	// A log that is halted may have no files.
	if c, err := log.Checkpoint(ctx, client.Unsigned, 0); err == nil {
		report.Origin, report.Size, report.Root = c.Origin, c.Tree.N, c.Tree.Hash.String()
	} else if report.Status == nil || !errors.Is(err, fs.ErrNotExist) {
		return report, err
	}
	return report, nil
}
