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
	Logs      LogKeys
	Witnesses []Witness
	// Retired are keys that signed a log's earlier checkpoints. They make none valid.
	Retired LogKeys

	// quorum is nil for `quorum none`.
	quorum *rule
}

// A LogKey is one key of a log.
type LogKey struct {
	// Origin is the key's name.
	Origin      string
	VerifierKey string
	// URL is empty if the policy gives none.
	URL string

	key *key
}

// Ed25519 reports whether the key is of the type that every witness can check.
func (l LogKey) Ed25519() bool { return l.key.typ == checkpoint.TypeEd25519 }

// LogKeys are keys of one log, or of several.
type LogKeys []LogKey

// VerifierKeys returns the keys as text.
func (logs LogKeys) VerifierKeys() (keys []string) {
	for _, l := range logs {
		keys = append(keys, l.VerifierKey)
	}
	return keys
}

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
	// These are the lines that define the rule, and that put it in a group.
	definedAt, memberAt int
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
func (p Policy) WithKeys(verifierKeys ...string) (*Policy, error) {
	for _, text := range verifierKeys {
		switch k, err := parseLogKey(text); {
		case err != nil:
			return nil, err
		case p.Logs.has(k) || p.Retired.has(k):
		case p.hasName(k):
			return nil, fmt.Errorf("%q is also the name and ID of another key; leave one out", k)
		default:
			p.Logs = append(slices.Clip(p.Logs), LogKey{Origin: k.name, VerifierKey: k.text, key: k})
		}
	}
	return &p, nil
}

func (logs LogKeys) has(k *key) bool {
	return slices.ContainsFunc(logs, func(l LogKey) bool { return l.VerifierKey == k.text })
}

// WithRetired returns a policy that knows these keys as retired. That is for good: it
// holds for a key that p accepts, and for one that is added later.
func (p Policy) WithRetired(verifierKeys ...string) (*Policy, error) {
	past, err := Policy{Logs: p.Retired}.WithKeys(verifierKeys...)
	if err != nil {
		return nil, err
	}
	p.Retired = past.Logs
	p.Logs = slices.DeleteFunc(slices.Clone(p.Logs), func(l LogKey) bool { return p.Retired.has(l.key) })
	return &p, nil
}

// Past returns the policy that has p's witnesses, and accepts the keys that p has retired.
func (p *Policy) Past() *Policy {
	return &Policy{Logs: p.Retired, Witnesses: p.Witnesses, quorum: p.quorum}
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
func (p Policy) ForOrigin(origin string) *Policy {
	other := func(l LogKey) bool { return l.Origin != origin }
	p.Logs = slices.DeleteFunc(slices.Clone(p.Logs), other)
	p.Retired = slices.DeleteFunc(slices.Clone(p.Retired), other)
	return &p
}

// hasName reports whether a log or a witness has a key with k's name and ID.
func (p *Policy) hasName(k *key) bool {
	return slices.ContainsFunc(p.Logs, func(l LogKey) bool { return l.key.keyName == k.keyName }) ||
		slices.ContainsFunc(p.Witnesses, func(w Witness) bool { return w.key.keyName == k.keyName })
}
