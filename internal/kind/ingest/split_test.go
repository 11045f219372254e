package ingest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

// splitByTheBook is the documented rule, by way of encoding/json.
func splitByTheBook(body string) (events []string) {
	text := []byte(strings.TrimPrefix(body, "\ufeff"))
	var elements []json.RawMessage
	if items := listItems(text); items != nil {
		text = items
	}
	if bytes.HasPrefix(bytes.TrimLeft(text, " \t\r\n"), []byte("[")) && json.Unmarshal(text, &elements) == nil {
		for _, element := range elements {
			events = append(events, string(element))
		}
		return events
	}
	for line := range strings.SplitSeq(body, "\n") {
		line = strings.TrimRight(line, "\r")
		if text := strings.TrimPrefix(strings.TrimLeft(line, "\x00"), "\ufeff"); strings.Contains(text, "\x00") {
			events = append(events, line)
		} else if strings.Trim(text, " \t") != "" {
			events = append(events, text)
		}
	}
	return events
}

// listItems returns the array of an EventList, or nil.
func listItems(text []byte) []byte {
	d, members := json.NewDecoder(bytes.NewReader(text)), map[string]json.RawMessage{}
	if start, _ := d.Token(); !json.Valid(text) || start != json.Delim('{') {
		return nil
	}
	for d.More() {
		token, _ := d.Token()
		key := token.(string)
		spelledPlainly := bytes.HasSuffix(text[:d.InputOffset()], []byte(`"`+key+`"`))
		var value json.RawMessage
		if d.Decode(&value) != nil || !spelledPlainly || members[key] != nil || !slices.Contains([]string{"kind", "apiVersion", "metadata", "items"}, key) {
			return nil
		}
		members[key] = value
	}
	switch items := members["items"]; {
	case string(members["kind"]) != `"EventList"`:
	case items == nil || string(items) == "null":
		return []byte("[]")
	case items[0] == '[':
		return items
	}
	return nil
}

type anyMemory struct{}

func (anyMemory) Reserve(int) error { return nil }

func FuzzSplit(f *testing.F) {
	for _, body := range []string{
		"", "a\r\n\n\x00\x00b\nc\x00\n\ufeffd", "\ufeff [1, {\"a\":\n[2]}, \"\xff\\ud83d\"]\n", "[1]\n[2]", "[1,]",
		`{"kind":"EventList","metadata":{},"items":[{"a":1},2]}`, `{"kind":"EventList","items":null}`, `{"kind":"EventList","items":{}}`,
		`{"kind":"EventList","items":[1],"items":[2]}`, `{"kind":"EventList","\u0069tems":[1]}`, `{"kind":"EventList","items":[1]}x`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if len(body) > 10_000 {
			t.Skip("encoding/json may find it too deep")
		}
		var got []string
		given := []byte(body)
		for event := range must.Get(split(given, anyMemory{})) {
			got = append(got, string(event))
			// An event that grows must not write over the next.
			_ = append(event, '!')
		}
		if want := splitByTheBook(body); !slices.Equal(got, want) || string(given) != body {
			t.Errorf("%q splits into %q, want %q", body, got, want)
		}
	})
}
