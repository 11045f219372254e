package ingest_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A site has the events log "a", whose entries have at most 500 bytes.
type site struct {
	*logtest.Stack
	seen int

	mu           sync.Mutex
	placeholders map[string]float64
}

func (s *site) Record(m metrics.Metric, _, label string, value float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Name == "placeholders" {
		s.placeholders[label] += value
	}
}

func withSite(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{placeholders: map[string]float64{}}
		s.Stack = logtest.New(t, logtest.Options{Metrics: s, Logger: logtest.Quiet(), Config: `logs:
  a: {origin: example.com/a, kind: events, writers: anyone, max_entry_bytes: 500}
  plain: {origin: example.com/plain, writers: anyone}`})
		s.Resume()
		time.Sleep(time.Second)
		test(t, s)
	})
}

// logs checks the bodies that the log has gained since the last call.
func (s *site) logs(what string, want ...string) {
	s.T.Helper()
	time.Sleep(time.Second)
	all := s.Events("a")
	if got := all[s.seen:]; !slices.Equal(got, want) {
		s.T.Errorf("%.100q was logged as %.300q, want %.300q", what, got, want)
	}
	s.seen = len(all)
}

func (s *site) wantPlaceholders(want string) {
	s.T.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := fmt.Sprint(s.placeholders); got != want {
		s.T.Errorf("the metric has %s, want %s", got, want)
	}
}

// takes sends a body under each label that shippers use, plain and compressed.
func (s *site) takes(body string, events ...string) {
	s.T.Helper()
	for _, label := range []string{"X-None: 1", logtest.JSON, logtest.Binary, "Content-Type: text/plain", "Content-Type: application/x-ndjson", "Content-Type: application/x-www-form-urlencoded"} {
		answer := fmt.Sprintf(`{"entries":%d,"placeholders":0,"tickets":[`, len(events))
		s.Post("a/ingest", body, label).Is(http.StatusAccepted, answer)
		s.Post("a/ingest", logtest.Gzip(body), label, logtest.Gzipped).Is(http.StatusAccepted, answer)
		s.logs(body, slices.Repeat(events, 2)...)
	}
}

func TestEachEventIsLoggedAsItsOwnBytes(t *testing.T) {
	const list = `{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":`
	withSite(t, func(_ *testing.T, s *site) {
		for body, events := range map[string][]string{
			"":             nil,
			"\r\n \n":      nil,
			" [ ]\n":       nil,
			list + "[]}":   nil,
			list + "null}": nil,

			"\ufeff{\"a\": 1}\r\n\n  text \nunended":                                {`{"a": 1}`, "  text ", "unended"},
			"\x00\x00{\"a\":1}\nb\x00c\n\xe9\n":                                     {`{"a":1}`, "b\x00c", "\xe9"},
			"\ufeff[ {\"b\": 1.0,\n \"b\": \"\\u00e9\"},\r\n\"s\", 2, null, [3]]\n": {"{\"b\": 1.0,\n \"b\": \"\\u00e9\"}", `"s"`, "2", "null", "[3]"},
			"[\"\xff\",\"\\ud83d\"]":                                                {"\"\xff\"", `"\ud83d"`},
			list + `[{"verb":"get"}, {"verb":"list"}]}`:                             {`{"verb":"get"}`, `{"verb":"list"}`},
			`{"items":[1],"kind":"EventList"}`:                                      {"1"},

			// None of these is all one array or list, and nothing of them is dropped.
			"[1]\n[2]\n":                    {"[1]", "[2]"},
			"[INFO] a\n[WARN] b":            {"[INFO] a", "[WARN] b"},
			"[1,\n2":                        {"[1,", "2"},
			`{"kind":"List","items":[1,2]}`: {`{"kind":"List","items":[1,2]}`},
			list + `[1],"user":"ann"}`:      {list + `[1],"user":"ann"}`},
			list + `[1],"items":[2]}`:       {list + `[1],"items":[2]}`},
			list + "[1]}\n" + list + "[2]}": {list + "[1]}", list + "[2]}"},
		} {
			s.takes(body, events...)
		}
		s.Post("plain/ingest", "a").Is(http.StatusNotFound, "add-batch")
	})
}

func TestShippersBodiesFromTheFieldGiveTwoEntriesEach(t *testing.T) {
	dir := must.Testdata(t, "field/shippers")
	withSite(t, func(t *testing.T, s *site) {
		for file, events := range map[string][]string{
			"array.json":       {`{"user":"ann"}`, `{"user":"cy"}`},
			"eventlist.json":   {`{"user":{"username":"ann"},"verb":"get"}`, `{"user":{"username":"bob"},"verb":"list"}`},
			"lines.ndjson":     {`{"user":"ann"}`, `{"user":"bob"}`},
			"copytruncate.log": {`{"user":"ann"}`, `{"user":"bob"}`},
		} {
			s.takes(string(must.Read(t, dir, file)), events...)
		}
	})
}

func TestAnEventThatIsTooLongCostsNoOther(t *testing.T) {
	fits := `"` + strings.Repeat("x", 498) + `"`
	long := `"é` + strings.Repeat("x", 497) + `"`
	placeholder := fmt.Sprintf(`kiln-placeholder/v1 too-long length=501 sha256=%x start="\"\u00e9%s"`, sha256.Sum256([]byte(long)), strings.Repeat("x", 253))
	withSite(t, func(_ *testing.T, s *site) {
		for _, body := range []string{"1\n" + long + "\r\n" + fits, "[1," + long + "," + fits + "]"} {
			s.Post("a/ingest", body).Is(http.StatusAccepted, `"entries":3,"placeholders":1,`)
			s.logs(body, "1", placeholder, fits)
		}
		s.wantPlaceholders("map[too-long:2]")
	})
}

func TestAnEventOfAnyDepthCostsNoOther(t *testing.T) {
	deep := strings.Repeat(`{"]\"":[`, 6000) + strings.Repeat("]}", 6000)
	withSite(t, func(t *testing.T, s *site) {
		s.Post("a/ingest", "[1,"+deep+",2]").Is(http.StatusAccepted, `"entries":3,"placeholders":1`)
		s.Post("a/ingest", `{"items":[3,`+deep+`],"kind":"EventList"}`).Is(http.StatusAccepted, `"entries":2,"placeholders":1`)
		s.Post("a/v1/logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[`+deep+`,{}]}]}]}`, logtest.JSON).Is(http.StatusOK, `"rejectedLogRecords":"1"`)
		time.Sleep(time.Second)
		got, hash := s.Events("a"), fmt.Sprintf("sha256=%x", sha256.Sum256([]byte(deep)))
		if len(got) != 7 || got[0]+got[2]+got[3]+got[6] != "123{}" || strings.Count(strings.Join(got, ""), hash) != 3 {
			t.Errorf("the log has %.150q", got)
		}
	})
}

func TestAddBatchNamesIngestOnlyWhereThatWouldWork(t *testing.T) {
	const lines = "Content-Type: application/x-ndjson"
	withSite(t, func(t *testing.T, s *site) {
		s.Post("a/add-batch", strings.Repeat("a", 501), lines).Is(http.StatusRequestEntityTooLarge, "only a placeholder")
		for _, c := range []struct {
			log, body, label string
			advised          bool
		}{
			{"a", `[{"a":1}]`, logtest.JSON, true},
			{"a", `{"a":1}`, logtest.JSON, true},
			{"a", "a\nb", "Content-Type: text/plain", true},
			{"a", strings.Repeat("a\n", 10_001), lines, true},
			{"a", strings.Repeat("a", 501), lines, true},
			{"a", strings.Repeat("a", 5<<20), lines, true},
			{"a", strings.Repeat("a\n", 100_001), lines, false},
			{"a", `{"entries": ["not base64"]}`, logtest.JSON, false},
			{"a", "\x00\x09a", logtest.Binary, false},
			{"plain", `[{"a":1}]`, logtest.JSON, false},
		} {
			if a := s.Post(c.log+"/add-batch", c.body, c.label); a.Status < 400 || strings.Contains(string(a.Body), "ingest") != c.advised {
				t.Errorf("%.30q got %d %s", c.body, a.Status, a.Body)
			}
		}
	})
}

// request has a record with each body.
func request(bodies ...string) plog.Logs {
	logs := plog.NewLogs()
	records := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for _, body := range bodies {
		records.AppendEmpty().Body().SetStr(body)
	}
	return logs
}

func TestOTLPIsAnsweredInItsOwnEncodingWithAnyPartialSuccess(t *testing.T) {
	const warning = "placeholders stand for records that are over the limit of 500 bytes (1) or malformed (0); the others were taken"
	withSite(t, func(t *testing.T, s *site) {
		for _, e := range []struct {
			label string
			plog.Marshaler
			whole, partial string
		}{
			{logtest.Protobuf, new(plog.ProtoMarshaler), "", fmt.Sprintf("\x0a%c\x08\x01\x12%c%s", 4+len(warning), len(warning), warning)},
			{logtest.JSON, new(plog.JSONMarshaler), "{}", `{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"` + warning + `"}}`},
		} {
			export := func(logs plog.Logs, want string) {
				body := logtest.Gzip(string(must.Get(e.MarshalLogs(logs))))
				if got := s.Post("a/v1/logs", body, e.label, logtest.Gzipped).Has(e.label).Want(http.StatusOK); string(got) != want {
					t.Errorf("the answer is %q, want %q", got, want)
				}
			}
			for _, logs := range []plog.Logs{plog.NewLogs(), request(), request("a", "b")} {
				export(logs, e.whole)
			}
			s.logs(e.label, `{"body":"a"}`, `{"body":"b"}`)
			export(request("c", strings.Repeat("x", 490), "d"), e.partial)
			time.Sleep(time.Second)
			if got := s.Events("a")[s.seen:]; len(got) != 3 || got[0] != `{"body":"c"}` || !strings.HasPrefix(got[1], "kiln-placeholder/v1 too-long ") || got[2] != `{"body":"d"}` {
				t.Errorf("the log has %q", got)
			}
			s.seen += 3
		}
		s.wantPlaceholders("map[too-long:2]")
	})
}

func TestAMalformedRecordCostsNoOther(t *testing.T) {
	const bad = `{"traceId":"not hex"}`
	withSite(t, func(_ *testing.T, s *site) {
		s.Post("a/v1/logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[`+bad+`,{"eventName":"e"}]}]}]}`, logtest.JSON+"; charset=utf-8").
			Is(http.StatusOK, `"rejectedLogRecords":"1"`)
		s.logs(bad, fmt.Sprintf("kiln-placeholder/v1 malformed length=21 sha256=%x start=%q", sha256.Sum256([]byte(bad)), bad), `{"event_name":"e"}`)
		s.wantPlaceholders("map[malformed:1]")
	})
}

func TestWhatIsNotOTLPIsToldWhereToGo(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.Post("a/v1/logs", "a\nb", "Content-Type: text/plain").Is(http.StatusUnsupportedMediaType, "ingest")
		s.Post("a/v1/logs", `[{"user":"ann"}]`, logtest.JSON).Is(http.StatusBadRequest, `{"code":3,"message":"`, "ingest")
		s.Post("a/v1/logs", `{"user":"ann"}`, logtest.JSON).Is(http.StatusOK, "nothing was logged", "ingest")

		// A google.rpc.Status has its code in field 1, and its message in field 2.
		status := s.Post("a/v1/logs", "\x0a\x7f", logtest.Protobuf).Has(logtest.Protobuf).Want(http.StatusBadRequest)
		if message, n := protowire.ConsumeString(status[3:]); string(status[:3]) != "\x08\x03\x12" || 3+n != len(status) || !strings.Contains(message, "no OTLP request") {
			t.Errorf("the status is %q", status)
		}
		s.logs("no OTLP")
	})
}
