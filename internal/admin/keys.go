package admin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
)

// A KeysReport is one log's keys, and what a witness's operator asks for.
type KeysReport struct {
	// Log is the log's name, or its URL.
	Log         string   `json:"log"`
	Origin      string   `json:"origin"`
	Keys        []string `json:"keys"`
	RetiredKeys []string `json:"retired_keys"`
	// WitnessKeys are the Ed25519 keys, the only ones that the witness network takes.
	WitnessKeys []string `json:"witness_keys"`
	// RequestsPerDay is zero unless the config gives the log's interval.
	RequestsPerDay int64 `json:"requests_per_day,omitempty"`
	// Witnessed means that the log or its config names a witness.
	Witnessed bool `json:"-"`
}

// ReportKeys checks the keys in a log.json, and describes them. The config may be nil.
func ReportKeys(name string, about kind.About, c *config.Config) (KeysReport, error) {
	r := KeysReport{Log: name, Origin: about.Origin, RetiredKeys: append([]string{}, about.RetiredKeys...), WitnessKeys: []string{}}
	p, err := policy.ForKeys(about.Keys...)
	if err == nil {
		p, err = p.WithRetired(about.RetiredKeys...)
	}
	if err != nil {
		return r, fmt.Errorf("the log.json of %s is damaged: %w", name, err)
	}
	for _, origin := range p.Origins() {
		// Saved in a file of keys, it would speak for another log.
		if origin != about.Origin {
			return r, fmt.Errorf("the log.json of %s has the origin %.255q, and a key named %q; don't trust it", name, about.Origin, origin)
		}
	}
	for _, key := range p.Logs {
		r.Keys = append(r.Keys, key.VerifierKey)
		if key.Ed25519() {
			r.WitnessKeys = append(r.WitnessKeys, key.VerifierKey)
		}
	}
	r.Witnessed = len(about.Witnesses) > 0
	for _, log := range cmp.Or(c, &config.Config{}).Logs {
		if log.Origin != r.Origin {
			continue
		}
		r.Witnessed = r.Witnessed || log.Witnesses != nil
		if log.Interval > 0 {
			r.RequestsPerDay = int64((24*time.Hour + log.Interval - 1) / log.Interval)
		}
	}
	return r, nil
}
