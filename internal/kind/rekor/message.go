package rekor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A message is a JSON object, read by the rules of protocol buffers: a field has two
// spellings, null is absence, and an unknown or repeated field is a mistake.
// Its getters keep the first mistake of the whole request, and go on with zero values.
type message struct {
	// path names the object in errors, and ends with a dot unless it is the request.
	path   string
	fields map[string]json.RawMessage
	err    *error
}

var capital = regexp.MustCompile(`[A-Z]`)

// protoName turns rawBytes into raw_bytes.
func protoName(name string) string { return strings.ToLower(capital.ReplaceAllString(name, "_$0")) }

// readMessage takes valid JSON, and the names of the fields that it may have.
func readMessage(path string, text json.RawMessage, err *error, names ...string) message {
	m := message{path, map[string]json.RawMessage{}, err}
	whole := "the request"
	if path != "" {
		whole, m.path = path, path+"."
	}
	d := json.NewDecoder(bytes.NewReader(text))
	if open, _ := d.Token(); open != json.Delim('{') {
		m.fail("%s must be a JSON object, with %s", whole, strings.Join(names, ", "))
	}
	for *err == nil && d.More() {
		token, _ := d.Token()
		key, _ := token.(string)
		i := slices.IndexFunc(names, func(name string) bool { return key == name || key == protoName(name) })
		var value json.RawMessage
		switch {
		case key == dsseRequest || key == protoName(dsseRequest):
			m.fail("the log doesn't take %s, as current verifiers can't check such an entry; to sign an image or attest, use cosign 3.1 or later, or another client that sends an attestation as a %s", dsseRequest, hashedRequest)
		case i < 0:
			m.fail("%s has the unknown field %.60q; it takes %s", whole, key, strings.Join(names, ", "))
		case m.fields[names[i]] != nil:
			m.fail("%s has %s twice; give it once", whole, names[i])
		default:
			*err = d.Decode(&value)
			m.fields[names[i]] = value
		}
	}
	return m
}

func (m message) fail(format string, args ...any) {
	if *m.err == nil {
		*m.err = fmt.Errorf(format, args...)
	}
}

func (m message) has(name string) bool {
	return m.fields[name] != nil && string(m.fields[name]) != "null"
}

// need returns a field that must be there.
func (m message) need(name string) json.RawMessage {
	if !m.has(name) {
		m.fail("%s%s is missing; add it", m.path, name)
	}
	return m.fields[name]
}

func (m message) object(name string, names ...string) message {
	return readMessage(m.path+name, m.need(name), m.err, names...)
}

// bytes takes base64 in either alphabet, padded or not. The field can't be empty.
func (m message) bytes(name string) []byte {
	text, encoding := "", base64.StdEncoding
	if m.has(name) && json.Unmarshal(m.fields[name], &text) != nil {
		m.fail("%s%s must be a string", m.path, name)
	}
	if strings.ContainsAny(text, "-_") {
		encoding = base64.URLEncoding
	}
	if !strings.Contains(text, "=") {
		encoding = encoding.WithPadding(base64.NoPadding)
	}
	value, err := encoding.DecodeString(text)
	if err != nil {
		m.fail("%s%s is not base64 (%v); encode its bytes so", m.path, name, err)
	}
	if len(value) == 0 {
		m.fail("%s%s is missing; add it, in base64", m.path, name)
	}
	return value
}
