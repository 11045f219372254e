// Package search is the format of a log's index: static files from which a reader
// learns every entry that has a term, and that there is no other. It does no I/O.
//
// [Rules] turn a leaf into terms, and each term into a [Pair] of its hash and the
// leaf's position. A [Segment] holds the pairs of one range of entries, sorted, in
// pages under a small tree of hashes. A signed [Statement] gives the roots of
// segments that cover a whole tree. All of it is a pure function of the log and the
// rules, so anyone can build it again, and refute a statement that is false.
//
// docs/reference/search-format.md has the bytes.
package search

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// Version is that of the rules, each kind's terms included.
	Version = 1
	// MaxFields is the most that a log may list.
	MaxFields = 32
	// MaxFieldBytes then keeps a statement within one KMS message.
	MaxFieldBytes = 100
	// MaxTerms is the most that the index holds for one entry. One with more counts
	// as unread, so every query looks at the entry itself.
	MaxTerms = 1024
)

// Rules say which terms a log's leaves have. Make them with [NewRules].
type Rules struct {
	format kind.Searchable
	listed []string
}

// NewRules returns the rules for a kind, with some fields besides its own. Their
// order makes no difference.
func NewRules(format kind.Format, listed []string) (Rules, error) {
	searchable, ok := format.(kind.Searchable)
	if !ok {
		return Rules{}, errors.New("this kind of log has no terms to search by")
	}
	r := Rules{searchable, slices.Compact(slices.Sorted(slices.Values(listed)))}
	own, listable := searchable.SearchFields()
	switch {
	case len(listed) > 0 && !listable:
		return Rules{}, fmt.Errorf("this kind of log has only the fields %s", strings.Join(names(own), ", "))
	case len(r.listed) > MaxFields:
		return Rules{}, fmt.Errorf("%d fields are over the limit of %d; list fewer", len(r.listed), MaxFields)
	}
	for _, field := range r.listed {
		if i := slices.Index(names(own), field); i >= 0 {
			return Rules{}, fmt.Errorf("%q is always indexed, and means %s; leave it out", field, own[i].Means)
		}
		if !isField(field) {
			return Rules{}, fmt.Errorf("%.120q can't be a field; write a JSON key, or keys joined by dots, in 1 to %d bytes with no = or control character", field, MaxFieldBytes)
		}
	}
	return r, nil
}

func isField(name string) bool {
	breaks := func(r rune) bool { return r == '=' || unicode.IsControl(r) }
	return name != "" && len(name) <= MaxFieldBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, breaks)
}

func names(fields []kind.SearchField) (list []string) {
	for _, f := range fields {
		list = append(list, f.Name)
	}
	return list
}

// Listed returns the fields besides the kind's own, sorted.
func (r Rules) Listed() []string { return r.listed }

// Fields returns all that can be searched, the kind's own first.
func (r Rules) Fields() []kind.SearchField {
	fields, _ := r.format.SearchFields()
	for _, name := range r.listed {
		fields = append(fields, kind.SearchField{Name: name, Means: "that field of a JSON entry"})
	}
	return fields
}

// Dir returns the folder of these rules' segments, with a slash at its end.
func (r Rules) Dir() string { return dir(r.listed) }

func dir(listed []string) string {
	sum := sha256.Sum256([]byte(strings.Join(listed, "\n")))
	return fmt.Sprintf("%sv%d-%x/", Root, Version, sum[:8])
}

// AppendPairs adds a leaf's pairs to a list, each once. offset is the leaf's index
// less the start of its segment.
func (r Rules) AppendPairs(pairs []Pair, leaf kind.Leaf, offset int64) []Pair {
	terms, unread := r.format.Terms(leaf, r.listed)
	before := len(pairs)
	for _, term := range terms {
		pairs = append(pairs, KeyOf(term).at(offset))
	}
	sortPairs(pairs[before:])
	own := len(slices.Compact(pairs[before:]))
	if own > MaxTerms {
		return append(pairs[:before], Unread.at(offset))
	}
	pairs = pairs[:before+own]
	if len(unread) > 0 {
		return append(pairs, Unread.at(offset))
	}
	return pairs
}

// HasKey reports whether a true index gives a leaf a key. A leaf can have a term's
// key without the term: a writer can find two terms with one key in 2⁴⁸ tries.
func (r Rules) HasKey(leaf kind.Leaf, key Key) bool {
	return slices.Contains(r.AppendPairs(nil, leaf, 0), key.at(0))
}
