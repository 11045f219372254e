package ingest

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kiln-log/kiln/internal/format/lines"
	"github.com/kiln-log/kiln/internal/format/shallow"
	"github.com/kiln-log/kiln/internal/kind"
)

// lenient lets an event be logged as it is, with whatever is odd in its strings and keys.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// split returns the events of a body, which share its memory: the elements of a JSON array or of
// a Kubernetes EventList if the whole body is one, and otherwise its lines.
func split(body []byte, memory kind.Memory) (iter.Seq[[]byte], error) {
	text := bytes.Trim(bytes.TrimPrefix(body, []byte("\ufeff")), " \t\r\n")
	parsed := text
	array, ok := arrayOf(parsed)
	// The decoder may have failed only because one event is nested too deeply.
	if !ok && (bytes.HasPrefix(text, []byte("[")) || bytes.Contains(text, []byte(`"EventList"`))) {
		if parsed = shallow.Copy(text); parsed != nil {
			if err := memory.Reserve(len(parsed)); err != nil {
				return nil, err
			}
			array, ok = arrayOf(parsed)
		}
	}
	return func(yield func([]byte) bool) {
		if ok {
			for element := range elements(array) {
				// The element is a slice of parsed, which has the offsets of text but may lack its deepest values.
				start := cap(parsed) - cap(element)
				if !yield(slices.Clip(text[start:][:len(element)])) {
					return
				}
			}
			return
		}
		for line := range bytes.Lines(body) {
			// A line that isn't text is logged as it is.
			if event, _ := lines.Entry(line, false); event != nil && !yield(event) {
				return
			}
		}
	}, nil
}

// arrayOf returns the events' array, if all of some text is that, or an EventList.
func arrayOf(text []byte) (array []byte, ok bool) {
	if items, ok := eventListItems(text); ok {
		return items, true
	}
	return text, bytes.HasPrefix(text, []byte("[")) && jsontext.Value(text).IsValid(lenient...)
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
	if next := r.PeekKind(); next == ']' || next == '}' {
		return nil
	}
	value, err := r.ReadValue()
	if err != nil {
		return nil
	}
	end := int(r.InputOffset())
	return r.text[end-len(value) : end]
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
// an unknown or repeated key doesn't count as an EventList, as logging only its items would drop data.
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
