package otlp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000000000Z"

// A writer makes the JSON that docs/reference/events-format.md describes. It leaves out what isn't set.
// Each member and element ends in a comma, which the next closing bracket replaces.
type writer struct {
	text  []byte
	limit int
	// overflowed means that something was left out, as the text would have passed the limit.
	overflowed bool
}

func (w *writer) reset() { w.text, w.overflowed = w.text[:0], false }

func (w *writer) result() ([]byte, error) {
	if w.overflowed || len(w.text) > w.limit {
		return nil, ErrTooLong
	}
	return w.text, nil
}

// fits keeps a record that is too long from taking more memory, or more time, than one that isn't.
func (w *writer) fits(n int) bool {
	w.overflowed = w.overflowed || len(w.text)+n > w.limit
	return !w.overflowed
}

// record writes a whole object, which ends with the members of its scope and resource.
func (w *writer) record(r plog.LogRecord, shared [][]byte) {
	w.put('{')
	// A record that has no time of its own goes by when it was seen, as the data model advises.
	w.time("time", cmp.Or(r.Timestamp(), r.ObservedTimestamp()))
	w.time("observed_time", r.ObservedTimestamp())
	severity := r.SeverityText()
	if severity == "" && r.SeverityNumber() != plog.SeverityNumberUnspecified {
		severity = strings.ToUpper(r.SeverityNumber().String())
	}
	w.string("severity", severity)
	w.number("severity_number", int64(r.SeverityNumber()))
	w.string("event_name", r.EventName())
	if r.Body().Type() != pcommon.ValueTypeEmpty {
		w.key("body")
		w.value(r.Body())
	}
	w.attributes("attributes", r.Attributes())
	w.number("dropped_attributes", int64(r.DroppedAttributesCount()))
	if id := r.TraceID(); !id.IsEmpty() {
		w.string("trace_id", hex.EncodeToString(id[:]))
	}
	if id := r.SpanID(); !id.IsEmpty() {
		w.string("span_id", hex.EncodeToString(id[:]))
	}
	w.number("flags", int64(r.Flags()))
	for _, members := range shared {
		if w.fits(len(members)) {
			w.text = append(w.text, members...)
		}
	}
	w.close('}')
}

func (w *writer) resource(logs plog.ResourceLogs) {
	w.attributes("resource", logs.Resource().Attributes())
}

func (w *writer) scope(logs plog.ResourceLogs) {
	s := logs.ScopeLogs().At(0).Scope()
	if s.Name() == "" && s.Version() == "" && s.Attributes().Len() == 0 {
		return
	}
	w.key("scope")
	w.put('{')
	w.string("name", s.Name())
	w.string("version", s.Version())
	w.attributes("attributes", s.Attributes())
	w.close('}')
	w.put(',')
}

func (w *writer) put(c byte) { w.text = append(w.text, c) }

func (w *writer) close(bracket byte) {
	w.text = append(bytes.TrimSuffix(w.text, []byte(",")), bracket)
}

// quote puts U+FFFD for each byte that isn't UTF-8, as OTLP asks of a receiver.
func (w *writer) quote(s string) {
	if w.fits(len(s)) {
		w.text, _ = jsontext.AppendQuote(w.text, s)
	}
}

func (w *writer) key(name string) {
	w.quote(name)
	w.put(':')
}

func (w *writer) string(name, s string) {
	if s != "" {
		w.key(name)
		w.quote(s)
		w.put(',')
	}
}

func (w *writer) number(name string, n int64) {
	if n != 0 {
		w.key(name)
		w.text = append(strconv.AppendInt(w.text, n, 10), ',')
	}
}

func (w *writer) time(name string, t pcommon.Timestamp) {
	if t != 0 {
		w.key(name)
		at := time.Unix(int64(t/1e9), int64(t%1e9)).UTC()
		w.text = append(at.AppendFormat(append(w.text, '"'), timeLayout), '"', ',')
	}
}

func (w *writer) attributes(name string, m pcommon.Map) {
	if m.Len() > 0 {
		w.key(name)
		w.object(m)
		w.put(',')
	}
}

func (w *writer) object(m pcommon.Map) {
	w.put('{')
	for key, value := range m.All() {
		w.key(key)
		w.value(value)
	}
	w.close('}')
}

func (w *writer) value(v pcommon.Value) {
	switch v.Type() {
	case pcommon.ValueTypeStr:
		w.quote(v.Str())
	case pcommon.ValueTypeBool:
		w.text = strconv.AppendBool(w.text, v.Bool())
	case pcommon.ValueTypeInt:
		w.text = strconv.AppendInt(w.text, v.Int(), 10)
	case pcommon.ValueTypeDouble:
		// JSON has no number for NaN or an infinity, so those are strings.
		if f := v.Double(); math.IsNaN(f) || math.IsInf(f, 0) {
			w.quote(jsontext.Float(f).String())
		} else {
			w.text = append(w.text, jsontext.Float(f).String()...)
		}
	case pcommon.ValueTypeBytes:
		w.quote(base64.StdEncoding.EncodeToString(v.Bytes().AsRaw()))
	case pcommon.ValueTypeMap:
		w.object(v.Map())
	case pcommon.ValueTypeSlice:
		w.put('[')
		for _, element := range v.Slice().All() {
			w.value(element)
		}
		w.close(']')
	default:
		w.text = append(w.text, "null"...)
	}
	w.put(',')
}
