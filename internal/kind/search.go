package kind

import (
	"crypto"
	"fmt"
	"strings"
	"unicode"

	"github.com/kiln-log/kiln/internal/format/pattern"
)

// A Searchable is a Format whose leaves have terms, so that its logs can be searched.
type Searchable interface {
	// SearchFields returns the kind's own fields, and whether a log may list more.
	SearchFields() (own []SearchField, listable bool)
	// Terms returns a leaf's terms by one version of the rules, for the kind's own fields and
	// those listed, in any order and perhaps with repeats. Each version gives all the terms
	// of the one before. It reads only bytes that the tree authenticates, is pure, and gives
	// the same in every release: a log signs what follows from it.
	Terms(leaf Leaf, listed []string, version int) ([]Term, []Unread)
}

// A Term is one value of one field. The value is any bytes, and is untrusted. From
// version 2 on, a term of the JSON path user.id also counts for user, if that is indexed.
type Term struct{ Field, Value string }

func (t Term) String() string { return t.Field + "=" + t.Value }

// An Unread is a field that may have values which couldn't be read.
type Unread struct {
	Field string
	// Text, if set, would hold any such value verbatim, so a value that isn't in it is ruled out.
	Text []byte
}

// UnreadIn returns an [Unread] for each of some fields.
func UnreadIn(fields ...string) (unread []Unread) {
	for _, field := range fields {
		unread = append(unread, Unread{Field: field})
	}
	return unread
}

// MaxFieldBytes bounds a field's name. It keeps a statement within one KMS message.
const MaxFieldBytes = 100

// BreaksField reports whether a character is forbidden in a field's name.
func BreaksField(r rune) bool { return r == '=' || unicode.IsControl(r) }

// Within reports whether a path of JSON is a field, or lies below it.
func Within[Path string | []byte](path Path, field string) bool {
	return len(path) >= len(field) && string(path[:len(field)]) == field && (len(path) == len(field) || path[len(field)] == '.')
}

// A SearchField is one that a kind gives its leaves.
type SearchField struct {
	Name string
	// Means tells a person what the field holds. Caveat, if set, goes with every answer.
	Means, Caveat string
	// Since is the version of the rules that added the field, if not the first.
	Since int
	// InJSON means that a key of JSON with this name gives terms too, and may be listed.
	InJSON bool
	// Interpret, if set, turns a condition as a person typed it into the form that leaves
	// give, or says why none can meet it.
	Interpret func(*Condition) error
}

// A Condition is one term of a question.
type Condition struct {
	Field string
	Value pattern.Pattern
	// Also has other values that match, and Maybe those that leave an entry undecided.
	Also, Maybe []string
	// Implied, if set, is an exact value that every entry which matches the pattern has, as
	// example.com is for *.example.com. It lets the index answer a pattern.
	Implied string
	// Short, if set, says why the answer may lack what the person is looking for.
	Short string
}

func (c Condition) String() string { return c.Field + "=" + c.Value.String() }

// InterpretHash returns the Interpret of a field that holds a hash in lower-case hex.
func InterpretHash(hash crypto.Hash) func(*Condition) error {
	label := strings.ToLower(strings.ReplaceAll(hash.String(), "-", "")) + ":"
	return func(c *Condition) error {
		value := c.Value.Map(LowerASCII)
		value[0], c.Value = strings.TrimPrefix(value[0], label), value
		if digits, exact := value.Exact(); exact && (len(digits) != 2*hash.Size() || strings.Trim(digits, "0123456789abcdef") != "") {
			return fmt.Errorf("a %s is %d hex digits; give all of them, or end with *", hash, 2*hash.Size())
		}
		return nil
	}
}

// LowerASCII puts ASCII letters in lower case, and leaves all other bytes as they are.
func LowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}
