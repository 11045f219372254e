//go:build e2e

package lambda

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/shiptest"
)

func startTrail(t testing.TB) *stack {
	s := startWith(t, map[string]string{"PrivateLogs": "true"}, nil)
	s.pack(t, map[string][]byte{"logs.yaml": []byte(shiptest.Config)})
	must.OK(t, s.schedule())
	return s
}

func (s *stack) trail(t *testing.T) shiptest.Trail {
	return shiptest.Trail{T: t, Kiln: logtest.Build(t), URL: s.client.URL + "/logs/audit"}
}

func TestSyslogNGAndTheSDKsDeliverToAPrivateTrail(t *testing.T) {
	l := startTrail(t).trail(t)
	l.CheckSyslogNG(5000)
	l.CheckSDK()
}

// A fullBatch is a compressed request that is near every limit of its route.
type fullBatch struct {
	name, route, label, body string
	entries                  int
}

func fullBatches() (all []fullBatch) {
	// Random text fills the request, and the rest compresses to nothing.
	random := rand.New(rand.NewPCG(1, 2))
	event := func(entries, size int) string {
		var b strings.Builder
		for b.Len() < 5<<20/entries {
			fmt.Fprintf(&b, "%08x", random.Uint32())
		}
		return b.String() + strings.Repeat("x", size-b.Len())
	}
	for _, entries := range []int{kind.MaxIngestEntries, 32} {
		size := kind.MaxIngestBytes/entries - 50
		lines, logs := make([]string, entries), plog.NewLogs()
		records := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
		for i := range lines {
			lines[i] = event(entries, size)
			r := records.AppendEmpty()
			r.Body().SetStr(lines[i][:size-70])
			r.Attributes().PutStr("user", "ann")
		}
		add := func(format, route, label, body string) {
			all = append(all, fullBatch{fmt.Sprint(entries, " ", format), route, label, logtest.Gzip(body), entries})
		}
		add("lines", "ingest", logtest.Binary, strings.Join(lines, "\n"))
		add("in an array", "ingest", logtest.Binary, `["`+strings.Join(lines, `","`)+`"]`)
		add("in OTLP", "v1/logs", logtest.Protobuf, string(must.Get(new(plog.ProtoMarshaler).MarshalLogs(logs))))
	}
	return all
}

// send returns the CPU time that add-entry took.
func (s *stack) send(t testing.TB, b fullBatch) time.Duration {
	before := s.addEntry.cpu(t)
	a := s.Post("/logs/audit/"+b.route, b.body, b.label, logtest.Gzipped, privatetest.Writer)
	if b.route == "ingest" {
		a.Want(http.StatusAccepted, fmt.Sprintf(`"entries":%d,"placeholders":0`, b.entries))
	} else if partial := a.Want(http.StatusOK); len(partial) > 0 {
		t.Fatalf("%s: %q", b.name, partial)
	}
	return s.addEntry.cpu(t) - before
}

func TestAShippersLargestBatchFitsAddEntry(t *testing.T) {
	s := startTrail(t)
	s.dropWakes.Store(true)
	for _, b := range fullBatches() {
		t.Logf("%s, sent in %d bytes: %v of CPU, %.0f MiB", b.name, len(b.body), s.send(t, b), s.addEntry.peakMiB(t))
	}
	s.wantMemoryToSpare(t)
}
