// Package emf writes metrics as log lines in CloudWatch's embedded metric format.
//
// CloudWatch charges for each series and for each byte of log. So values are
// added up between flushes, and only a billed metric becomes a series: one for
// the whole stack. The log's name, and every other metric, is a field of the
// line, which Logs Insights can query. A line may have 100 billed metrics, and a
// test holds all of Kiln's to that.
package emf

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/metrics"
)

const (
	namespace = "Kiln"
	dimension = "stack"
)

// A Sink holds values until they are flushed.
type Sink struct {
	out   io.Writer
	stack string

	mu      sync.Mutex
	lines   map[line]map[metrics.Metric]tally
	flushed time.Time
}

// A line is what its metrics have in common.
type line struct{ log, label, value string }

type tally struct {
	count    int
	sum, max float64
}

// New returns a sink that writes each line to out in one call.
func New(out io.Writer, stack string) *Sink {
	return &Sink{out: out, stack: stack, lines: map[line]map[metrics.Metric]tally{}, flushed: time.Now()}
}

// Record implements [metrics.Sink]. It drops a value that JSON can't hold.
func (s *Sink) Record(m metrics.Metric, log, label string, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := line{log, m.Label, label}
	if s.lines[key] == nil {
		s.lines[key] = map[metrics.Metric]tally{}
	}
	t := s.lines[key][m]
	s.lines[key][m] = tally{t.count + 1, t.sum + value, max(t.max, value)}
}

// Flush writes what was recorded since the last flush, if anything was.
func (s *Sink) Flush() { s.FlushAfter(0) }

// FlushAfter flushes, unless the last flush was less than age ago.
func (s *Sink) FlushAfter(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.flushed) < age {
		return
	}
	for key, tallies := range s.lines {
		s.write(now, key, tallies)
	}
	clear(s.lines)
	s.flushed = now
}

func (s *Sink) write(now time.Time, key line, tallies map[metrics.Metric]tally) {
	// Lambda filters lines by these first two fields.
	fields := map[string]any{"level": "INFO", "timestamp": now.UTC(), "msg": "metrics", dimension: s.stack, "log": key.log}
	if key.label != "" {
		fields[key.label] = key.value
	}
	type definition struct{ Name string }
	var billed []definition
	for _, m := range slices.SortedFunc(maps.Keys(tallies), func(a, b metrics.Metric) int { return cmp.Compare(a.Name, b.Name) }) {
		switch t := tallies[m]; m.Type {
		case metrics.Counter:
			fields[m.Name] = t.sum
		case metrics.Gauge:
			// An alarm asks whether it was ever high, and the last value can't say.
			fields[m.Name] = t.max
		case metrics.Seconds:
			fields[m.Name], fields[m.Name+"_max"], fields[m.Name+"_count"] = t.sum/float64(t.count), t.max, t.count
		}
		if m.Billed {
			billed = append(billed, definition{m.Name})
		}
	}
	if len(billed) > 0 {
		fields["_aws"] = map[string]any{
			"Timestamp":         now.UnixMilli(),
			"CloudWatchMetrics": []any{map[string]any{"Namespace": namespace, "Dimensions": [][]string{{dimension}}, "Metrics": billed}},
		}
	}
	// There is nowhere to report that standard output failed.
	_ = json.NewEncoder(s.out).Encode(fields)
}
