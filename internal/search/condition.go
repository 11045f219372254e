package search

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/format/pattern"
	"github.com/kiln-log/kiln/internal/kind"
)

// ErrNotIndexed means that the rules give no terms for a field.
var ErrNotIndexed = errors.New("isn't indexed")

// A BadValue is the error for a value that one of the kind's own fields can't have, such as a
// sha256 that isn't hex. A JSON key with that name could still have it.
type BadValue struct{ error }

// Parse reads field=value as a person typed it. The field needn't be indexed. In version 1
// the value is literal, and is the only one that matches.
func (r Rules) Parse(typed string) (kind.Condition, error) {
	name, value, ok := strings.Cut(typed, "=")
	if !ok || !isField(name) {
		return kind.Condition{}, fmt.Errorf("%.120q isn't a term; write FIELD=VALUE, such as %s=…", typed, r.Names()[len(r.Names())-1])
	}
	c := kind.Condition{Field: name, Value: pattern.Parse(value)}
	if r.version == 1 {
		if c.Value = (pattern.Pattern{value}); strings.Contains(value, "*") {
			c.Short = "version 1 of the rules takes a star as itself, and not as any text"
		}
	}
	// A log that lists one of the kind's own fields means its JSON, which may hold anything.
	// Version 1 refused fewer values, and its exports must still open.
	if interpret := r.Field(name).Interpret; interpret != nil {
		if err := interpret(&c); err != nil && r.version > 1 && !slices.Contains(r.listed, name) {
			return c, BadValue{fmt.Errorf("%.120q isn't a value of that field: %w", typed, err)}
		}
	}
	if r.version == 1 {
		c.Also, c.Maybe = nil, nil
	}
	return c, r.CheckField(name)
}

// Keys returns the keys to look up for a condition. Every entry that meets it, or may, has one of
// them or is unread. There are none if the index can't answer the condition.
func (r Rules) Keys(c kind.Condition) (keys []Key) {
	values := slices.Concat(c.Value, c.Also, c.Maybe)
	if _, exact := c.Value.Exact(); !r.Has(c.Field) || !exact && c.Implied == "" {
		return nil
	} else if !exact {
		values = []string{c.Implied}
	}
	for _, value := range values {
		keys = append(keys, KeyOf(kind.Term{Field: c.Field, Value: value}))
	}
	return keys
}

// A Verdict says whether a leaf meets a condition. Verdicts are ordered, so that min is their
// AND, and max their OR.
type Verdict int

// The verdicts. Undecided means that the condition's field couldn't be read.
const (
	NoMatch Verdict = iota
	Undecided
	Match
)

// A Reading is all that some rules find in one leaf, however many terms it has.
type Reading struct {
	rules  Rules
	terms  []kind.Term
	unread []kind.Unread
}

// Read reads a leaf's terms.
func (r Rules) Read(leaf kind.Leaf) Reading {
	terms, unread := r.format.Terms(leaf, r.listed, r.version)
	return Reading{r, terms, unread}
}

// counts reports whether a path's values are a field's.
func (r Reading) counts(path, field string) bool {
	return path == field || kind.Within(path, field) && r.rules.covers(field)
}

// hides reports whether what couldn't be read may include a value of a field.
func (r Reading) hides(u kind.Unread, field string) bool {
	return r.counts(u.Field, field) || r.counts(field, u.Field)
}

// Values returns a field's values in the entry's order, and whether it may have others.
func (r Reading) Values(field string) (values []string, unread bool) {
	for _, term := range r.terms {
		if r.counts(term.Field, field) {
			values = append(values, term.Value)
		}
	}
	return values, slices.ContainsFunc(r.unread, func(u kind.Unread) bool { return r.hides(u, field) })
}

// Judge says whether the leaf meets a condition.
func (r Reading) Judge(c kind.Condition) (verdict Verdict) {
	for _, term := range r.terms {
		switch {
		case !r.counts(term.Field, c.Field):
		case slices.Contains(c.Maybe, term.Value):
			verdict = Undecided
		case c.Value.Match(term.Value), slices.Contains(c.Also, term.Value):
			return Match
		}
	}
	for _, u := range r.unread {
		lacks := func(part string) bool { return !bytes.Contains(u.Text, []byte(part)) }
		if r.hides(u, c.Field) && (u.Text == nil || !slices.ContainsFunc(c.Value, lacks)) {
			return Undecided
		}
	}
	return verdict
}
