package stack

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/bill"
)

// A Summary describes what a config would run, before it is deployed or served.
type Summary struct {
	Logs    []LogSummary    `json:"logs"`
	Witness *WitnessSummary `json:"witness,omitempty"`
	// Warnings name the settings that are valid, and may not be meant.
	Warnings []string `json:"-"`
}

// A LogSummary describes one log of a config.
type LogSummary struct {
	Name    string `json:"name"`
	Origin  string `json:"origin"`
	Kind    string `json:"kind"`
	Private bool   `json:"private"`
	Open    bool   `json:"open"`
	// These are the worst day of an open log.
	Dollars float64 `json:"worst_day_dollars,omitempty"`
	Bytes   float64 `json:"worst_day_bytes,omitempty"`
	Monthly float64 `json:"worst_day_monthly_dollars,omitempty"`
}

// A WitnessSummary names a config's witness, and counts the logs on its list.
type WitnessSummary struct {
	Name string `json:"name"`
	Logs int    `json:"logs"`
}

// Summarize describes a config. It fails if a log can't be served at the domain, if one is given.
func Summarize(c *config.Config, domain string) (s Summary, err error) {
	s.Logs = []LogSummary{}
	for _, log := range c.Logs {
		err = errors.Join(err, log.CheckDomain(domain))
		warn := func(format string) { s.Warnings = append(s.Warnings, fmt.Sprintf(format, log.Name)) }
		open := len(log.Writers) == 0 && !log.Frozen
		var worst bill.Day
		if open {
			worst = bill.WorstDay(log)
			lasting := "an entry can never be removed"
			if log.Kind.Layout().Bodies {
				lasting = "a body stays until it is erased or expires"
			}
			warn("anyone may add to log %q, and " + lasting + "; `kiln token` makes a token to list under writers")
		}
		s.Logs = append(s.Logs, LogSummary{log.Name, log.Origin, log.KindName, log.Private(), open, math.Ceil(worst.Dollars), worst.Bytes, math.Ceil(worst.Monthly)})
		if log.KeyImplied && log.Kind.Traits().Algorithm == checkpoint.Ed25519 {
			warn("log %q lists no Ed25519 key; tlog-tiles requires one of a public or witnessed log, so one from the seed will sign too. To say so, add `- derived: 1` under keys")
		}
		if _, listed := cmp.Or(c.Witness, &config.Witness{}).Logs[log.Origin]; listed && log.Private() {
			warn("log %q is private, and the witness will publish its origin, size and root")
		}
	}
	if c.Witness != nil {
		s.Witness = &WitnessSummary{c.Witness.Name, len(c.Witness.Logs)}
	}
	return s, err
}

// Pack copies a config and its files into a function's folder, or nothing
// if any of them can't go there.
func Pack(c *config.Config, path, dir string) error {
	var errs []error
	for _, log := range c.Logs {
		for _, key := range log.Keys {
			if key.File != "" {
				errs = append(errs, fmt.Errorf("log %q keeps a private key in a file, which must never be packed into a function; put it in Secrets Manager, and name it with `secret:`", log.Name))
			}
		}
	}
	from := map[string]string{"logs.yaml": path}
	for _, name := range c.Files {
		switch clean := filepath.Clean(name); {
		case !filepath.IsLocal(name):
			errs = append(errs, fmt.Errorf("%s names %s, which is outside its folder and so can't be packed; move the file beside it, and give a relative path", path, name))
		case clean == "logs.yaml" || clean == "bootstrap":
			errs = append(errs, fmt.Errorf("%s names %s, and a function has a file of that name already; rename it", path, name))
		default:
			from[clean] = filepath.Join(filepath.Dir(path), name)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	for name, source := range from {
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(target, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
