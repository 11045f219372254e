package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// The limits on a site's list of logs, and on its witness's keys.
const (
	siteTimeout  = 30 * time.Second
	maxSiteBytes = 1 << 20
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

// getJSON decodes the answer at a URL into a value. It fails, naming what it wanted,
// unless complete then holds.
func getJSON(ctx context.Context, url string, value any, complete func() bool, wanted string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: siteTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, maxSiteBytes)).Decode(value) != nil || !complete() {
		return fmt.Errorf("%s answered %d, with no %s", request.URL.Redacted(), response.StatusCode, wanted)
	}
	return nil
}

// LogURLs returns the URL of each public log that a site serves.
func LogURLs(ctx context.Context, site string) ([]string, error) {
	var list struct{ Logs []string }
	if err := getJSON(ctx, site+"/logs", &list, func() bool { return list.Logs != nil }, "list of logs"); err != nil {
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
	if err := getJSON(ctx, url+"/"+cosigner.AboutFile, &about, func() bool { return len(about.Keys) > 0 }, wanted); err != nil {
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
	*client.Status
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
