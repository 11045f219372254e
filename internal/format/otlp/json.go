package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/kiln-log/kiln/internal/format/shallow"
)

type jsonText struct {
	*jsontext.Decoder
	body, envelope []byte
}

// lenient leaves what is odd in one record's strings and keys to that record.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (j *jsonText) split(body []byte, r *Request) error {
	j.body = bytes.TrimPrefix(body, []byte("\ufeff"))
	parsed := j.body
	if copied := shallow.Copy(j.body); copied != nil {
		if err := r.reserve(len(copied)); err != nil {
			return err
		}
		parsed = copied
	}
	j.Decoder = jsontext.NewDecoder(bytes.NewBuffer(parsed), lenient...)
	if len(bytes.TrimSpace(j.body)) == 0 {
		return nil
	}
	err := j.splitGroup(new(group), r)
	if err == nil {
		if _, end := j.ReadToken(); end != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			err = errors.New("more follows its one object")
		}
	}
	// The decoder's own message would quote the body's keys, at any length.
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("it stops being JSON at byte %d", syntax.ByteOffset)
	}
	return err
}

func (j *jsonText) splitGroup(g *group, r *Request) error {
	l := levels[g.depth]
	return j.members('{', '}', func() error {
		key, err := j.ReadToken()
		if err != nil {
			return err
		}
		switch name := key.String(); {
		case name == l.list.name || name == l.list.snake:
			return j.members('[', ']', func() error { return j.element(g, r) })
		case name == l.shared.name && g.outer != nil:
			shared, err := j.value()
			if err != nil {
				return err
			}
			return g.share(shared)
		}
		r.HasUnknownFields = r.HasUnknownFields || g.outer == nil
		_, err = j.value()
		return err
	})
}

func (j *jsonText) element(g *group, r *Request) error {
	if !g.holdsRecords() {
		return j.splitGroup(g.inner(), r)
	}
	record, err := j.value()
	if err != nil {
		return err
	}
	return r.add(record, g)
}

// members reads an object or an array, and calls read for each member. A null has none.
func (j *jsonText) members(start, end jsontext.Kind, read func() error) error {
	first, err := j.ReadToken()
	if err != nil || first.Kind() == 'n' {
		return err
	} else if first.Kind() != start {
		return fmt.Errorf("it needs a %c at byte %d", start, j.InputOffset()-1)
	}
	for err == nil && j.PeekKind() != end {
		err = read()
	}
	if err == nil {
		_, err = j.ReadToken()
	}
	return err
}

// value returns the next value, in the body's memory.
func (j *jsonText) value() ([]byte, error) {
	value, err := j.ReadValue()
	end := int(j.InputOffset())
	return j.body[end-len(value) : end], err
}

// hasTooManyValues reports whether valid JSON has over maxValues objects and elements.
func hasTooManyValues(text []byte) bool {
	// Each takes three bytes or more.
	if len(text) < 3*maxValues {
		return false
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(text), lenient...)
	for count := 0; count <= maxValues; {
		within, _ := d.StackIndex(d.StackDepth())
		token, err := d.ReadToken()
		if err != nil {
			return false
		} else if token.Kind() == '{' || within == '[' {
			count++
		}
	}
	return true
}

func (j *jsonText) decode(message []byte, path []field) (plog.Logs, error) {
	if len(message) > maxSent || shallow.Copy(message) != nil || hasTooManyValues(message) {
		return plog.Logs{}, ErrTooLong
	}
	// pdata takes a member with no name for the end of its object.
	if !bytes.Contains(message, []byte(`""`)) {
		if logs, err := j.unmarshal(message, path); err == nil {
			return logs, nil
		}
	}
	return j.unmarshal(tidy(message), path)
}

// tidy returns valid JSON as pdata can read it. Members that are null or have no name go, and an intValue
// that is no integer becomes a doubleValue. JavaScript writes a null for NaN, and 1e+21 for a large integer.
func tidy(message []byte) []byte {
	var out bytes.Buffer
	d, e := jsontext.NewDecoder(bytes.NewBuffer(message), lenient...), jsontext.NewEncoder(&out, lenient...)
	for {
		within, read := d.StackIndex(d.StackDepth())
		token, err := d.ReadToken()
		if err != nil {
			return out.Bytes()
		} else if within != '{' || read%2 == 1 || token.Kind() == '}' {
			_ = e.WriteToken(token) // What was read can be written.
			continue
		}
		name := token.String()
		switch next := d.PeekKind(); {
		case name == "" || next == 'n':
			_ = d.SkipValue()
		case name == "intValue" && next == '0':
			number, _ := d.ReadValue()
			if _, err := strconv.ParseInt(string(number), 10, 64); err != nil {
				name = "doubleValue"
			}
			_, _ = e.WriteToken(jsontext.String(name)), e.WriteValue(number)
		default:
			_ = e.WriteToken(jsontext.String(name))
		}
	}
}

func (j *jsonText) unmarshal(message []byte, path []field) (plog.Logs, error) {
	b := j.envelope[:0]
	for _, f := range path {
		if b = append(append(append(b, `{"`...), f.name...), `":`...); f.repeated {
			b = append(b, '[')
		}
	}
	b = append(b, message...)
	for _, f := range slices.Backward(path) {
		if f.repeated {
			b = append(b, ']')
		}
		b = append(b, '}')
	}
	j.envelope = b
	return new(plog.JSONUnmarshaler).UnmarshalLogs(b)
}

func (*jsonText) Response(rejected int, warning string) []byte {
	if warning == "" {
		return []byte("{}")
	}
	quoted, _ := jsontext.AppendQuote(nil, warning) // It replaces invalid UTF-8.
	return fmt.Appendf(nil, `{"partialSuccess":{"rejectedLogRecords":"%d","errorMessage":%s}}`, rejected, quoted)
}
