package bytes

import (
	"bytes"
	"crypto"
	"encoding/hex"
	"strings"

	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/kind"
)

const nameField, sha256Field = "name", "sha256"

var _ kind.Searchable = Format{}

// SearchFields implements [kind.Searchable].
func (Format) SearchFields() ([]kind.SearchField, bool) {
	return []kind.SearchField{
		{Name: sha256Field, Means: "the digest in a checksum line, or that key of a JSON entry", InJSON: true, Interpret: kind.InterpretHash(crypto.SHA256)},
		{Name: nameField, Means: "the file's name in a checksum line, or that key of a JSON entry", InJSON: true},
	}, true
}

// Terms implements [kind.Searchable].
func (Format) Terms(leaf kind.Leaf, listed []string, version int) ([]kind.Term, []kind.Unread) {
	return BodyTerms(leaf.Entry, listed, version, nil)
}

// BodyTerms returns the terms of an entry's bytes. taken has the fields that a header gives:
// a key of JSON with such a name has "body." before it.
func BodyTerms(body []byte, listed []string, version int, taken []string) (terms []kind.Term, unread []kind.Unread) {
	if version > 1 && kind.IsPlaceholder(body) {
		return nil, append(kind.UnreadIn(listed...), kind.UnreadIn(sha256Field, nameField)...)
	}
	sum, name, isDigest := digest.Parse(body)
	if isDigest {
		terms = []kind.Term{{Field: sha256Field, Value: hex.EncodeToString(sum[:])}, {Field: nameField, Value: name}}
	}
	if version == 1 && (isDigest || len(listed) == 0) {
		return terms, nil
	}
	inJSON, spoiled, isJSON := jsonTerms(body, listed, version, taken)
	if version == 1 && !isJSON {
		return nil, kind.UnreadIn(listed...)
	} else if version == 1 {
		return inJSON, nil
	}
	lines, onlyLines := digest.ReadAll(body)
	if terms = append(inJSON, appendLineTerms(terms, lines)...); isJSON || onlyLines {
		return terms, spoiled
	}
	return terms, append(mayHold(body, listed), mayHoldOwn(body)...)
}

// mayHoldOwn is mayHold for the keys that are indexed in any log. It takes more to mark those, or
// every log of binary entries or of plain text would have its searches left undecided.
func mayHoldOwn(text []byte) (unread []kind.Unread) {
	if bytes.Contains(text, []byte(`"`+sha256Field+`"`)) {
		unread = kind.UnreadIn(sha256Field)
	}
	if named := bytes.Contains(text, []byte(`"`+nameField+`"`)); named && bytes.ContainsAny(text, "\\\x00") {
		unread = append(unread, kind.Unread{Field: nameField})
	} else if named {
		unread = append(unread, kind.Unread{Field: nameField, Text: text})
	}
	return unread
}

func appendLineTerms(terms []kind.Term, lines []digest.Line) []kind.Term {
	for _, line := range lines {
		terms = append(terms, kind.Term{Field: sha256Field, Value: hex.EncodeToString(line.Sum[:])})
		path := line.FileName
		for _, name := range []string{path, strings.TrimPrefix(path, "./"), path[strings.LastIndexAny(path, `/\`)+1:]} {
			if name != "" {
				terms = append(terms, kind.Term{Field: nameField, Value: name})
			}
		}
	}
	return terms
}

// mayHold returns the listed fields that some other parser might find in text that isn't
// JSON. A backslash may start an escape, and a NUL may be of UTF-16, so either hides anything.
func mayHold(text []byte, listed []string) (unread []kind.Unread) {
	if bytes.ContainsAny(text, "\\\x00") {
		return kind.UnreadIn(listed...)
	}
	for _, field := range listed {
		if bytes.Contains(text, []byte(field[strings.LastIndexByte(field, '.')+1:])) {
			unread = append(unread, kind.Unread{Field: field, Text: text})
		}
	}
	return unread
}
