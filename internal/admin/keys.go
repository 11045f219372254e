package admin

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/client"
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
	// witnessed means that the log or its config names a witness.
	witnessed bool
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
	r.witnessed = len(about.Witnesses) > 0
	for _, log := range cmp.Or(c, &config.Config{}).Logs {
		if log.Origin != r.Origin {
			continue
		}
		r.witnessed = r.witnessed || log.Witnesses != nil
		if log.Interval > 0 {
			r.RequestsPerDay = int64((24*time.Hour + log.Interval - 1) / log.Interval)
		}
	}
	return r, nil
}

// Lines returns the report as a file of keys. For a witnessed log, or with forWitness,
// comments give the fields of the log's entry in a witness's list.
func (r KeysReport) Lines(forWitness bool) []string {
	lines := append([]string{"# " + r.Log}, r.Keys...)
	for _, key := range r.RetiredKeys {
		lines = append(lines, client.RetiredLabel+key)
	}
	if !r.witnessed && !forWitness {
		return lines
	}
	if len(r.WitnessKeys) == 0 {
		return append(lines, "# Witnesses need an Ed25519 key. To add one: keys: [{algorithm: ed25519, derived: 1}]")
	}
	lines = append(lines, "# For a witness's operator, with your contact address:")
	for _, key := range r.WitnessKeys {
		lines = append(lines, "#   vkey "+key)
	}
	rate := "86400 / the log's `interval` in seconds"
	if r.RequestsPerDay > 0 {
		rate = fmt.Sprint(r.RequestsPerDay)
	}
	return append(lines, "#   origin "+r.Origin, "#   qpd "+rate)
}

// NewToken returns a random token for a writer or a reader, and its SHA-256 in hex,
// which is what a config lists.
func NewToken() (token, digest string) {
	secret := make([]byte, 32)
	rand.Read(secret)
	token = fmt.Sprintf("kiln_%x", secret)
	return token, fmt.Sprintf("%x", sha256.Sum256([]byte(token)))
}
