package otlp

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln-log/kiln/internal/test/must"
)

const asJSON, asProtobuf = "application/json", "application/x-protobuf"

var marshalers = map[string]plog.Marshaler{asJSON: new(plog.JSONMarshaler), asProtobuf: new(plog.ProtoMarshaler)}

// convert returns each record's JSON, or "too long" or "malformed".
func convert(media string, body []byte, limit int) (records []string, _ error) {
	encoding, _ := EncodingOf(media)
	request, err := encoding.Split(body, math.MaxInt, func(int) error { return nil })
	if err != nil {
		return nil, err
	}
	for record := range request.Records(limit) {
		switch {
		case errors.Is(record.Err, ErrTooLong):
			records = append(records, "too long")
		case record.Err != nil:
			records = append(records, "malformed")
		default:
			records = append(records, string(record.JSON))
		}
	}
	return records, nil
}

func sample() plog.Logs {
	logs := plog.NewLogs()
	first := logs.ResourceLogs().AppendEmpty()
	first.Resource().Attributes().PutStr("service.name", "shop")
	scope := first.ScopeLogs().AppendEmpty()
	scope.Scope().SetName("audit")
	scope.Scope().SetVersion("1.2")
	scope.Scope().Attributes().PutBool("on", true)

	r := scope.LogRecords().AppendEmpty()
	r.SetTimestamp(1_800_000_000_123_000_000)
	r.SetObservedTimestamp(1_800_000_001_000_000_001)
	r.SetSeverityText("notice")
	r.SetSeverityNumber(plog.SeverityNumberInfo2)
	r.SetEventName("user.login")
	r.Body().SetStr("a \"line\"\n<é>")
	r.Attributes().PutStr("user", "ann")
	r.Attributes().PutInt("id", math.MaxInt64)
	r.Attributes().PutDouble("share", 0.5)
	r.Attributes().PutDouble("nan", math.NaN())
	r.Attributes().PutEmptyBytes("raw").FromRaw([]byte{0xff, 0})
	r.Attributes().PutEmpty("none")
	list := r.Attributes().PutEmptySlice("list")
	list.AppendEmpty().SetEmptyMap().PutEmptySlice("k")
	list.AppendEmpty().SetEmptyMap()
	r.SetDroppedAttributesCount(2)
	r.SetTraceID(pcommon.TraceID{0x5b, 15: 0x0c})
	r.SetSpanID(pcommon.SpanID{0xee, 7: 0x74})
	r.SetFlags(1)

	r = first.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	r.SetObservedTimestamp(1)
	r.SetSeverityNumber(plog.SeverityNumberError)
	logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	return logs
}

func TestARecordBecomesTheSameObjectInEitherEncoding(t *testing.T) {
	want := []string{
		`{"time":"2027-01-15T08:00:00.123000000Z","observed_time":"2027-01-15T08:00:01.000000001Z","severity":"notice","severity_number":10,` +
			`"event_name":"user.login","body":"a \"line\"\n<é>","attributes":{"user":"ann","id":9223372036854775807,"share":0.5,"nan":"NaN","raw":"/wA=",` +
			`"none":null,"list":[{"k":[]},{}]},"dropped_attributes":2,"trace_id":"5b00000000000000000000000000000c","span_id":"ee00000000000074","flags":1,` +
			`"scope":{"name":"audit","version":"1.2","attributes":{"on":true}},"resource":{"service.name":"shop"}}`,
		`{"time":"1970-01-01T00:00:00.000000001Z","observed_time":"1970-01-01T00:00:00.000000001Z","severity":"ERROR","severity_number":17,"resource":{"service.name":"shop"}}`,
		`{}`,
	}
	for media, marshaler := range marshalers {
		body := must.Get(marshaler.MarshalLogs(sample()))
		if got := must.Get(convert(media, body, len(want[0]))); !slices.Equal(got, want) {
			t.Errorf("%s gives\n%s", media, strings.Join(got, "\n"))
		}
		if got := must.Get(convert(media, body, len(want[0])-1)); !slices.Equal(got, []string{"too long", want[1], want[2]}) {
			t.Errorf("with a byte less, %s gives %q", media, got)
		}
	}
}

func TestJSONIsReadAsExportersWriteIt(t *testing.T) {
	// The resource follows its records, a trace ID is in upper case, and numbers are strings or not.
	const body = "\ufeff" + `{"resource_logs": [{"scopeLogs": [{"later": [1], "scope": null, "logRecords": [
		{"timeUnixNano": "1000000000", "traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "", "body": {"intValue": 7}, "later": {}},
		{"timeUnixNano": 1000000000, "body": {"intValue": "-7"}},
		{"traceId": null, "attributes": [{"key": "nan", "value": {"doubleValue": null}}, {"key": "big", "value": {"intValue": 1e+21}}]},
		{"": null, "body": {"stringValue": "` + "\xff" + `"}}
	]}, {"logRecords": null}], "resource": {"attributes": [{"key": "a", "value": {"boolValue": false}}]}}]}`
	want := []string{
		`{"time":"1970-01-01T00:00:01.000000000Z","body":7,"trace_id":"5b8efff798038103d269b633813fc60c","resource":{"a":false}}`,
		`{"time":"1970-01-01T00:00:01.000000000Z","body":-7,"resource":{"a":false}}`,
		`{"attributes":{"nan":null,"big":1e+21},"resource":{"a":false}}`,
		`{"body":"` + "\ufffd" + `","resource":{"a":false}}`,
	}
	if got, err := convert(asJSON, []byte(body), 1000); !slices.Equal(got, want) {
		t.Errorf("got %v and\n%s", err, strings.Join(got, "\n"))
	}
}

// within returns a message as a field of another, and that of another, from the last number out.
func within(message []byte, numbers ...protowire.Number) []byte {
	for _, number := range slices.Backward(numbers) {
		message = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), message)
	}
	return message
}

func TestARecordOfAnyShapeTakesBoundedMemoryAndCostsNoOther(t *testing.T) {
	protobuf := func(record []byte) string { return string(within(append(within(record, 2), within(nil, 2)...), 1, 2)) }
	text := func(record string) string {
		return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + record + `,{}]}]}]}`
	}
	for name, c := range map[string]struct{ media, body string }{
		"deep":      {asProtobuf, protobuf(within(nil, append([]protowire.Number{5}, slices.Repeat([]protowire.Number{5, 1}, 600)...)...))},
		"wide":      {asProtobuf, protobuf(slices.Repeat(within(nil, 6), 1_000_000))},
		"long":      {asProtobuf, protobuf(within(make([]byte, 3<<20), 5, 1))},
		"wide JSON": {asJSON, text(`{"attributes":[` + strings.Repeat("{},", 600_000) + `{}]}`)},
		"long JSON": {asJSON, text(`{"eventName":"` + strings.Repeat("x", 3<<20) + `"}`)},
		"to escape": {asProtobuf, protobuf(within(make([]byte, 500_000), 5, 1))},
	} {
		var before, after runtime.MemStats
		body := []byte(c.body)
		runtime.ReadMemStats(&before)
		got, err := convert(c.media, body, 64_000)
		runtime.ReadMemStats(&after)
		if allocated := int(after.TotalAlloc - before.TotalAlloc); !slices.Equal(got, []string{"too long", "{}"}) || allocated > 10<<20 {
			t.Errorf("%s: got %.100q and %v, with %d bytes allocated", name, got, err, allocated)
		}
	}
}

// FuzzRecords holds the splitting to pdata's reading of the whole request.
func FuzzRecords(f *testing.F) {
	for media, marshaler := range marshalers {
		f.Add(media == asJSON, must.Get(marshaler.MarshalLogs(sample())))
	}
	f.Fuzz(func(t *testing.T, isJSON bool, body []byte) {
		media, unmarshal := asProtobuf, new(plog.ProtoUnmarshaler).UnmarshalLogs
		if isJSON {
			media, unmarshal = asJSON, new(plog.JSONUnmarshaler).UnmarshalLogs
		}
		got, err := convert(media, body, 1<<20)
		for _, record := range got {
			if record != "too long" && record != "malformed" && !json.Valid([]byte(record)) {
				t.Errorf("a record became %q", record)
			}
		}
		logs, unread := unmarshal(body)
		// pdata reads no further than a member with no name.
		if err != nil || unread != nil || isJSON && bytes.Contains(body, []byte(`""`)) {
			return
		}
		want := must.Get(convert(asProtobuf, must.Get(marshalers[asProtobuf].MarshalLogs(logs)), 1<<20))
		same := func(got, want string) bool { return got == want || got == "too long" || got == "malformed" }
		if len(got) != logs.LogRecordCount() || !slices.EqualFunc(got, want, same) {
			t.Errorf("%q gives %q, and as pdata reads it %q", body, got, want)
		}
	})
}
