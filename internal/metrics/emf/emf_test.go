package emf_test

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/metrics/emf"
)

var entries = metrics.Metric{Name: "entries", Type: metrics.Counter, Billed: true}

func lines(t *testing.T, text string) (decoded []map[string]any) {
	t.Helper()
	for line := range strings.Lines(text) {
		var fields map[string]any
		if err := json.Unmarshal([]byte(line), &fields); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		decoded = append(decoded, fields)
	}
	return decoded
}

func TestValuesAreCombinedAndOnlyBilledOnesAreSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		sink := emf.New(&out, "prod")
		log := metrics.Recorder{Sink: sink, Name: "demo"}
		for _, v := range []float64{3, 1, math.NaN()} {
			log.Record(entries, v)
			log.Record(metrics.Metric{Name: "halted", Type: metrics.Gauge, Billed: true}, v)
			log.Record(metrics.Metric{Name: "round_seconds", Type: metrics.Seconds}, v)
		}
		sink.Flush()
		log.RecordFor(metrics.Metric{Name: "requests", Label: "status"}, "200", 1)
		sink.Flush()
		sink.Flush()

		const common = `"level":"INFO","timestamp":"2000-01-01T00:00:00Z","msg":"metrics","stack":"prod","log":"demo"`
		want := `{` + common + `,"entries":4,"halted":3,"round_seconds":2,"round_seconds_max":3,"round_seconds_count":2,` +
			`"_aws":{"Timestamp":946684800000,"CloudWatchMetrics":[{"Namespace":"Kiln","Dimensions":[["stack"]],"Metrics":[{"Name":"entries"},{"Name":"halted"}]}]}}` + "\n" +
			`{` + common + `,"status":"200","requests":1}`
		if !reflect.DeepEqual(lines(t, out.String()), lines(t, want)) {
			t.Errorf("got\n%swant\n%s", &out, want)
		}
	})
}

func TestALongRunFlushesAsItGoesAndAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		sink := emf.New(&out, "prod")
		stop := wait.Every(time.Minute, sink.Flush)
		for range 4 {
			sink.Record(entries, "demo", "", 1)
			time.Sleep(25 * time.Second)
		}
		stop()
		if got := lines(t, out.String()); len(got) != 2 || got[0]["entries"] != 3.0 || got[1]["entries"] != 1.0 {
			t.Errorf("got %v, want 3 entries and then 1", got)
		}
	})
}

func TestRequestsShareALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		sink := emf.New(&out, "prod")
		for range 100 {
			time.Sleep(time.Second)
			sink.Record(entries, "demo", "", 1)
			sink.FlushAfter(time.Minute)
		}
		if got := lines(t, out.String()); len(got) != 1 || got[0]["entries"] != 60.0 {
			t.Errorf("got %v, want one line of 60 entries", got)
		}
	})
}
