package bytes

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/kind"
)

// maxDepth is how many objects and arrays a value may lie within.
const maxDepth = 256

var _ kind.Searchable = Format{}

// SearchFields implements [kind.Searchable].
func (Format) SearchFields() ([]kind.SearchField, bool) {
	return []kind.SearchField{
		{Name: "sha256", Means: "the digest of a file that was logged as a digest line", Spell: kind.SpellSHA256},
		{Name: "name", Means: "the name of a file that was logged as a digest line"},
	}, true
}

// Terms implements [kind.Searchable]. An entry that is neither a digest line nor
// JSON may hold a listed field for some other parser, so those count as unread.
func (Format) Terms(leaf kind.Leaf, listed []string) ([]kind.Term, []string) {
	if sum, name, ok := digest.Parse(leaf.Entry); ok {
		return []kind.Term{{Field: "sha256", Value: hex.EncodeToString(sum[:])}, {Field: "name", Value: name}}, nil
	}
	if len(listed) == 0 {
		return nil, nil
	}
	w := walkers.Get().(*walker)
	defer walkers.Put(w)
	w.text, w.listed, w.terms = *bytes.NewBuffer(bytes.TrimPrefix(leaf.Entry, []byte("\ufeff"))), listed, make([]kind.Term, 0, len(listed))
	w.Reset(&w.text, jsontext.AllowDuplicateNames(true))
	if err := w.value(w.path[:0]); err != nil {
		return nil, listed
	}
	if _, err := w.ReadToken(); err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return nil, listed
	}
	return w.terms, nil
}

// A walker gathers the listed fields of one JSON value.
type walker struct {
	jsontext.Decoder
	text   bytes.Buffer
	path   [128]byte
	listed []string
	terms  []kind.Term
}

// A decoder for each entry would be most of the indexer's garbage, which rounds pay for.
var walkers = sync.Pool{New: func() any { return new(walker) }}

// value reads the next value. path has a dot before each key that leads to it.
func (w *walker) value(path []byte) error {
	switch w.PeekKind() {
	case '{':
		return w.members('}', func() error {
			key, err := w.ReadValue()
			if err != nil {
				return err
			}
			inner, _ := jsontext.AppendUnquote(append(path, '.'), key) // The decoder has checked it.
			return w.value(inner)
		})
	case '[':
		return w.members(']', func() error { return w.value(path) })
	}
	token, err := w.ReadToken()
	if err != nil || len(path) == 0 {
		return err
	}
	if i := slices.IndexFunc(w.listed, func(field string) bool { return field == string(path[1:]) }); i >= 0 {
		w.terms = append(w.terms, kind.Term{Field: w.listed[i], Value: token.String()})
	}
	return nil
}

// members reads an object or an array, and calls read for each member.
func (w *walker) members(end jsontext.Kind, read func() error) error {
	if w.StackDepth() == maxDepth {
		return errors.New("it is nested too deeply")
	}
	_, err := w.ReadToken()
	for err == nil && w.PeekKind() != end {
		err = read()
	}
	if err == nil {
		_, err = w.ReadToken()
	}
	return err
}
