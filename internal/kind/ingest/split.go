package ingest

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kiln-log/kiln/internal/format/lines"
)

// lenient lets an event be logged as it is, with whatever is odd in its strings and keys.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// split returns the events of a body, in its own memory: the elements of a JSON array or of a
// Kubernetes EventList if all of it is one, and otherwise its lines.
func split(body []byte) iter.Seq[[]byte] {
	text := bytes.Trim(bytes.TrimPrefix(body, []byte("\ufeff")), " \t\r\n")
	if items, ok := eventListItems(text); ok {
		return elements(items)
	}
	if bytes.HasPrefix(text, []byte("[")) && jsontext.Value(text).IsValid(lenient...) {
		return elements(text)
	}
	return func(yield func([]byte) bool) {
		for line := range bytes.Lines(body) {
			// A line that isn't text is logged as it is.
			if event, _ := lines.Entry(line, false); event != nil && !yield(event) {
				return
			}
		}
	}
}

// A reader finds where JSON values lie in some text.
type reader struct {
	*jsontext.Decoder
	text []byte
}

// open returns a reader that is inside the array or object with which some text starts.
func open(text []byte, start jsontext.Kind) (_ reader, ok bool) {
	r := reader{jsontext.NewDecoder(bytes.NewBuffer(text), lenient...), text}
	if r.PeekKind() != start {
		return r, false
	}
	_, err := r.ReadToken()
	return r, err == nil
}

// next returns the next value, or nil at the end of the array or object, or at an error.
func (r reader) next() []byte {
	if kind := r.PeekKind(); kind == ']' || kind == '}' {
		return nil
	}
	value, err := r.ReadValue()
	if err != nil {
		return nil
	}
	end := int(r.InputOffset())
	return r.text[end-len(value) : end : end]
}

// elements returns those of a valid array. Any other value has none.
func elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r, ok := open(array, '['); ok; {
			element := r.next()
			ok = element != nil && yield(element)
		}
	}
}

// eventListItems returns the items of an EventList, which are an array, null or absent. An object with
// any key that such a list lacks, or with one twice, is none, so that nothing of it is dropped.
func eventListItems(text []byte) (items []byte, ok bool) {
	r, ok := open(text, '{')
	if !ok {
		return nil, false
	}
	members := map[string][]byte{}
	for key := r.next(); key != nil; key = r.next() {
		known := slices.Contains([]string{`"kind"`, `"apiVersion"`, `"metadata"`, `"items"`}, string(key))
		if !known || members[string(key)] != nil {
			return nil, false
		}
		if members[string(key)] = r.next(); members[string(key)] == nil {
			return nil, false
		}
	}
	end, err := r.ReadToken()
	whole := err == nil && end.Kind() == '}' && int(r.InputOffset()) == len(text)
	items = members[`"items"`]
	return items, whole && string(members[`"kind"`]) == `"EventList"` && (items == nil || items[0] == '[' || items[0] == 'n')
}
