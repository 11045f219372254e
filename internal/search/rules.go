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
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// Version is that of the latest rules, each kind's terms included.
	Version = 2
	// MaxFields is the most that a log may list.
	MaxFields = 32
	// MaxTerms is the most that the index holds for one entry. One with more counts
	// as unread, so every query looks at the entry itself.
	MaxTerms = 1024
)

// Rules say which terms a log's leaves have. Make them with [NewRules].
type Rules struct {
	format  kind.Searchable
	version int
	own     []kind.SearchField
	listed  []string
	// listable means that the kind's entries may be JSON.
	listable bool
}

// NewRules returns the latest rules for a kind, with some fields besides its own. Their
// order makes no difference.
func NewRules(format kind.Format, listed []string) (Rules, error) {
	return Statement{Version: Version, Listed: listed}.Rules(format)
}

// Rules returns those that the statement's index was built by.
func (s Statement) Rules(format kind.Format) (Rules, error) {
	searchable, ok := format.(kind.Searchable)
	if !ok {
		return Rules{}, errors.New("this kind of log has no terms to search by")
	}
	r := Rules{format: searchable, version: s.Version, listed: slices.Compact(slices.Sorted(slices.Values(s.Listed)))}
	r.own, r.listable = searchable.SearchFields()
	r.own = slices.DeleteFunc(r.own, func(f kind.SearchField) bool { return f.Since > r.version })
	if len(r.listed) > MaxFields {
		return Rules{}, fmt.Errorf("%d fields are over the limit of %d; list fewer", len(r.listed), MaxFields)
	}
	for _, name := range r.listed {
		if err := r.CheckField(name); err != nil || !r.listable {
			return Rules{}, cmp.Or(err, r.errOnlyOwn())
		}
		if field := r.Field(name); !field.InJSON {
			return Rules{}, fmt.Errorf("%q is always indexed, and means %s; leave it out, or list body.%[1]s for that key of the JSON", name, field.Means)
		}
	}
	return r, nil
}

// CheckField fails if no entry of the kind could have a field.
func (r Rules) CheckField(name string) error {
	switch {
	case !r.listable && !slices.Contains(names(r.own), name):
		return r.errOnlyOwn()
	case !isField(name):
		return fmt.Errorf("%.120q can't be a field; write a JSON key, or keys joined by dots, in 1 to %d bytes with no = or control character", name, kind.MaxFieldBytes)
	}
	return nil
}

func (r Rules) errOnlyOwn() error {
	return fmt.Errorf("this kind of log has only the fields %s", strings.Join(names(r.own), ", "))
}

func isField(name string) bool {
	return name != "" && len(name) <= kind.MaxFieldBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, kind.BreaksField)
}

func names(fields []kind.SearchField) (list []string) {
	for _, f := range fields {
		list = append(list, f.Name)
	}
	return list
}

// Listed returns the fields besides the kind's own, sorted.
func (r Rules) Listed() []string { return r.listed }

// Names returns those of all the fields that are indexed, the kind's own first.
func (r Rules) Names() []string {
	own := names(r.own)
	return append(own, slices.DeleteFunc(slices.Clone(r.listed), func(name string) bool { return slices.Contains(own, name) })...)
}

// Field describes a field. Any but the kind's own is a path of JSON.
func (r Rules) Field(name string) kind.SearchField {
	if i := slices.Index(names(r.own), name); i >= 0 {
		return r.own[i]
	}
	return kind.SearchField{Name: name, Means: "that field of a JSON entry", InJSON: true}
}

// Has reports whether the rules give terms for a field.
func (r Rules) Has(field string) bool { return r.covers(field) || slices.Contains(r.Names(), field) }

// covers reports whether a field is a JSON path that is indexed, with the values of the paths below
// it. A field that a header gives never is, or a body could pass for another writer's.
func (r Rules) covers(field string) bool {
	return r.version > 1 && (slices.ContainsFunc(r.listed, func(name string) bool { return kind.Within(field, name) }) ||
		slices.ContainsFunc(r.own, func(f kind.SearchField) bool { return f.InJSON && kind.Within(field, f.Name) }))
}

// With returns rules that list some more paths of JSON. They are for reading entries, and
// no index is built by them.
func (r Rules) With(fields ...string) Rules {
	for _, name := range fields {
		if r.listable && r.Field(name).InJSON && !r.covers(name) {
			r.listed = append(slices.Clip(r.listed), name)
		}
	}
	return r
}

// Dir returns the folder of these rules' segments, with a slash at its end.
func (r Rules) Dir() string { return dir(r.version, r.listed) }

// Digest stands for the listed fields in a config's digest, which no release may change.
func (r Rules) Digest() string { return dir(1, r.listed) }

func dir(version int, listed []string) string {
	sum := sha256.Sum256([]byte(strings.Join(listed, "\n")))
	return fmt.Sprintf("%sv%d-%x/", Root, version, sum[:8])
}

// Terms returns the terms that the index holds for a leaf, perhaps with repeats, and whether the
// leaf gets the key [Unread]. A leaf with more than [MaxTerms] gets that key, and only its terms
// under the previous version of the rules, if those fit.
func (r Rules) Terms(leaf kind.Leaf) (terms []kind.Term, unread bool) {
	terms, unreadFields := r.format.Terms(leaf, r.listed, r.version)
	// Counting first bounds the work on an entry with very many values, deep down.
	if terms, fits := withinCap(terms); fits {
		for _, term := range terms {
			for dot := strings.LastIndexByte(term.Field, '.'); dot > 0 && r.covers(term.Field[:dot]); dot = strings.LastIndexByte(term.Field, '.') {
				term.Field = term.Field[:dot]
				terms = append(terms, term)
			}
		}
		if terms, fits = withinCap(terms); fits {
			return terms, len(unreadFields) > 0
		}
	}
	if r.version--; r.version == 0 {
		return nil, true
	}
	terms, _ = r.Terms(leaf)
	return terms, true
}

func withinCap(terms []kind.Term) (_ []kind.Term, fits bool) {
	if len(terms) > MaxTerms {
		slices.SortFunc(terms, func(a, b kind.Term) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Field, b.Field)) })
		terms = slices.Compact(terms)
	}
	return terms, len(terms) <= MaxTerms
}

// AppendPairs adds a leaf's pairs to a list, each once. offset is the leaf's index
// less the start of its segment.
func (r Rules) AppendPairs(pairs []Pair, leaf kind.Leaf, offset int64) []Pair {
	if leaf.Gone != nil && !leaf.Gone.Removes.IsExpiry() {
		return append(pairs, Erased.at(offset))
	}
	terms, unread := r.Terms(leaf)
	before := len(pairs)
	for _, term := range terms {
		pairs = append(pairs, KeyOf(term).at(offset))
	}
	if unread {
		pairs = append(pairs, Unread.at(offset))
	}
	sortPairs(pairs[before:])
	return pairs[:before+len(slices.Compact(pairs[before:]))]
}

// HasKey reports whether a true index gives a leaf one of some keys. A leaf can have a
// term's key without the term: a writer can find two terms with one key in 2⁴⁸ tries.
func (r Rules) HasKey(leaf kind.Leaf, keys []Key) bool {
	terms, _ := r.Terms(leaf)
	return slices.ContainsFunc(terms, func(t kind.Term) bool { return slices.Contains(keys, KeyOf(t)) })
}
