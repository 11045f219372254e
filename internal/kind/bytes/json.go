package bytes

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kiln-log/kiln/internal/kind"
)

// maxDepth is how many objects and arrays a value may lie within.
const maxDepth = 256

// jsonTerms returns the terms of a JSON text, and the fields in which a string is spoiled: it
// has invalid UTF-8 or a lone surrogate, which parsers read in different ways.
func jsonTerms(text []byte, listed []string, version int, headerFields []string) (_ []kind.Term, spoiled []kind.Unread, ok bool) {
	w := walkers.Get().(*walker)
	defer walkers.Put(w)
	w.text, w.listed, w.version, w.headerFields = *bytes.NewBuffer(bytes.TrimPrefix(text, []byte("\ufeff"))), listed, version, headerFields
	w.terms, w.spoiled = make([]kind.Term, 0, len(listed)), nil
	w.Reset(&w.text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(version > 1))
	if err := w.value(w.path[:0]); err != nil {
		return nil, nil, false
	}
	if _, err := w.ReadToken(); err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return nil, nil, false
	}
	return w.terms, w.spoiled, true
}

// A walker gathers the listed fields of one JSON value.
type walker struct {
	jsontext.Decoder
	text                 bytes.Buffer
	path                 [128]byte
	listed, headerFields []string
	version              int

	terms   []kind.Term
	spoiled []kind.Unread
}

// A new decoder for each entry would be most of the indexer's garbage, and collecting that slows rounds.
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
			inner, err := jsontext.AppendUnquote(append(path, '.'), key)
			if err != nil {
				// No field's name has an =, so the values below a spoiled key count only for the fields above it.
				inner = append(path, ".="...)
			}
			// No field is longer, so what is cut off can't matter.
			return w.value(inner[:min(len(inner), kind.MaxFieldBytes+1+utf8.UTFMax)])
		})
	case '[':
		return w.members(']', func() error { return w.value(path) })
	}
	raw, err := w.ReadValue()
	if err != nil || len(path) == 0 {
		return err
	}
	path = path[1:]
	w.add(path, raw)
	if slices.ContainsFunc(w.headerFields, func(field string) bool { return kind.Within(path, field) }) && w.version > 1 {
		w.add(append([]byte("body."), path...), raw)
	}
	return nil
}

// add takes a value, if its path is indexed.
func (w *walker) add(path []byte, raw jsontext.Value) {
	i := slices.IndexFunc(w.listed, func(field string) bool {
		return kind.Within(path, field) && (w.version > 1 || len(path) == len(field))
	})
	isHash := w.version > 1 && kind.Within(path, sha256Field)
	var field string
	switch {
	case i >= 0 && len(path) == len(w.listed[i]):
		field = w.listed[i]
	case i >= 0, isHash, w.version > 1 && kind.Within(path, nameField):
		field = longestField(string(path))
	default:
		return
	}
	var err error
	if raw.Kind() == '"' {
		var space [64]byte
		raw, err = jsontext.AppendUnquote(space[:0], raw)
	}
	if err != nil {
		w.spoiled = append(w.spoiled, kind.Unread{Field: field})
		return
	}
	w.terms = append(w.terms, kind.Term{Field: field, Value: string(raw)})
	if isHash {
		w.terms = append(w.terms, kind.Term{Field: sha256Field, Value: strings.TrimPrefix(kind.LowerASCII(string(raw)), "sha256:")})
	}
}

// longestField returns the longest start of a path, in whole keys, that is a valid field name.
func longestField(path string) string {
	for i, r := range path {
		if kind.BreaksField(r) || i+utf8.RuneLen(r) > kind.MaxFieldBytes {
			return path[:strings.LastIndexByte(path[:i+1], '.')]
		}
	}
	return path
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
