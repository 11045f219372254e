// Package policy decides whether to trust a checkpoint.
//
// A [Policy] (c2sp.org/tlog-policy) names the keys of logs, the keys of
// witnesses, and the quorum of witnesses that must have cosigned. [Parse] reads
// one from a file, and [ForKeys] makes one that needs no witness. Every client
// checks checkpoints with [Policy.Verify], and a log reads from the same type
// which witnesses to ask.
//
// A witness has the opposite question: which logs to believe. Its [List] names
// their keys, and [ListedLog.Signatures] checks a [Note] against those.
package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// A Policy says which checkpoints are valid. It is safe for concurrent use, and
// must not be changed.
type Policy struct {
	// Logs and Witnesses are in the file's order.
	Logs      []Log
	Witnesses []Witness
	// Retired are keys that signed a log's earlier checkpoints. They make none valid.
	Retired []Log

	// quorum is nil for `quorum none`.
	quorum *rule
}

// A Log is one key of a log.
type Log struct {
	// Origin is the key's name.
	Origin      string
	VerifierKey string
	// URL is empty if the policy gives none.
	URL string

	key *key
}

// Ed25519 reports whether the key is of the type that every witness can check.
func (l Log) Ed25519() bool { return l.key.typ == checkpoint.TypeEd25519 }

// A Witness is one cosigner.
type Witness struct {
	// Name has a meaning only within the policy.
	Name        string
	VerifierKey string
	// URL has no slash at its end, and is empty if the policy gives none. Its meaning
	// is up to the application, so only a log that will call it checks it.
	URL string

	key *key
}

// A rule is a witness, if it has no members, or else a group.
type rule struct {
	name      string
	threshold int
	members   []*rule
}

func (r *rule) met(cosigned func(name string) bool) bool {
	if len(r.members) == 0 {
		return cosigned(r.name)
	}
	n := 0
	for _, m := range r.members {
		if m.met(cosigned) {
			n++
		}
	}
	return n >= r.threshold
}

// Quorum reports whether the witnesses for whose names cosigned is true are
// enough.
func (p *Policy) Quorum(cosigned func(name string) bool) bool {
	return p.quorum == nil || p.quorum.met(cosigned)
}

// ForKeys returns the policy that accepts a signature by any one of a log's
// verifier keys, with no witness.
func ForKeys(verifierKeys ...string) (*Policy, error) {
	if len(verifierKeys) == 0 {
		return nil, errors.New("no verifier key was given; `kiln keys` prints a log's keys")
	}
	return new(Policy).WithKeys(verifierKeys...)
}

// WithKeys returns a policy that accepts these keys of logs besides p's own.
func (p *Policy) WithKeys(verifierKeys ...string) (*Policy, error) {
	wider := *p
	wider.Logs = slices.Clone(p.Logs)
	for i, text := range verifierKeys {
		k, err := parseLogKey(text)
		if err == nil && (hasKey(wider.Logs, k.text) || hasKey(wider.Retired, k.text)) {
			continue
		}
		if err == nil && wider.find(k.keyName) != nil {
			err = fmt.Errorf("%q is also the name and ID of another key; leave one out", k)
		}
		if err != nil && len(verifierKeys) > 1 {
			return nil, fmt.Errorf("key %d of %d: %w", i+1, len(verifierKeys), err)
		} else if err != nil {
			return nil, err
		}
		wider.Logs = append(wider.Logs, Log{Origin: k.name, VerifierKey: k.text, key: k})
	}
	return &wider, nil
}

func hasKey(logs []Log, verifierKey string) bool {
	return slices.ContainsFunc(logs, func(l Log) bool { return l.VerifierKey == verifierKey })
}

// Origins returns the names of the logs' keys, retired or not, sorted and once each.
func (p *Policy) Origins() (origins []string) {
	for _, l := range slices.Concat(p.Logs, p.Retired) {
		origins = append(origins, l.Origin)
	}
	slices.Sort(origins)
	return slices.Compact(origins)
}

// ForOrigin returns p without the keys of other logs.
func (p *Policy) ForOrigin(origin string) *Policy {
	other := func(l Log) bool { return l.Origin != origin }
	narrower := *p
	narrower.Logs = slices.DeleteFunc(slices.Clone(p.Logs), other)
	narrower.Retired = slices.DeleteFunc(slices.Clone(p.Retired), other)
	return &narrower
}

// find returns the key of a log or a witness, or nil.
func (p *Policy) find(name keyName) *key {
	for _, l := range p.Logs {
		if l.key.keyName == name {
			return l.key
		}
	}
	for _, w := range p.Witnesses {
		if w.key.keyName == name {
			return w.key
		}
	}
	return nil
}
