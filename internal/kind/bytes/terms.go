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

// BodyTerms returns the terms of an entry's bytes, by the rules of docs/reference/search-format.md.
// headerFields are the fields that the log's header gives, such as "writer". A JSON key with such
// a name is indexed as "body.writer", so that a body can't pass for another writer's.
func BodyTerms(body []byte, listed []string, version int, headerFields []string) ([]kind.Term, []kind.Unread) {
	if version == 1 {
		return version1Terms(body, listed)
	}
	if kind.IsPlaceholder(body) {
		return nil, append(kind.UnreadIn(listed...), kind.UnreadIn(sha256Field, nameField)...)
	}
	terms, spoiled, isJSON := jsonTerms(body, listed, version, headerFields)
	lines, onlyLines := digest.ReadAll(body)
	terms = appendLineTerms(append(terms, digestTerms(body)...), lines)
	if isJSON || onlyLines {
		return terms, spoiled
	}
	return terms, append(mayHold(body, listed), mayHoldOwn(body)...)
}

// version1Terms is needed to check indexes that were signed under version 1. A later index also
// falls back on it for an entry that has too many terms.
func version1Terms(body []byte, listed []string) ([]kind.Term, []kind.Unread) {
	if terms := digestTerms(body); terms != nil || len(listed) == 0 {
		return terms, nil
	}
	terms, _, isJSON := jsonTerms(body, listed, 1, nil)
	if !isJSON {
		return nil, kind.UnreadIn(listed...)
	}
	return terms, nil
}

// digestTerms returns the terms of an entry that [digest.Parse] takes, and otherwise nil.
func digestTerms(body []byte) []kind.Term {
	sum, name, ok := digest.Parse(body)
	if !ok {
		return nil
	}
	return []kind.Term{{Field: sha256Field, Value: hex.EncodeToString(sum[:])}, {Field: nameField, Value: name}}
}

// mayHoldOwn is mayHold for sha256 and name, which every log indexes. These count as unread only
// if the text has the key in quotes, or no search of a log of binary or plain text would be complete.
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
