package prom

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/kiln-log/kiln/internal/metrics"
)

func TestAScrapeShowsWhatWasRecorded(t *testing.T) {
	entries := metrics.Metric{Name: "entries", Help: "Entries."}
	halted := metrics.Metric{Name: "halted", Help: "Halted.", Type: metrics.Gauge}
	rounds := metrics.Metric{Name: "round_seconds", Help: "Rounds.", Type: metrics.Seconds}
	refusals := metrics.Metric{Name: "refusals", Help: "Refusals.", Label: "reason"}
	s := New([]metrics.Metric{entries, rounds, refusals})
	s.SetLogs([]string{"a", "b"})
	for _, value := range []float64{2, 3} {
		s.Record(entries, "a", "", value)
		s.Record(halted, "a", "", value)
		s.Record(rounds, "a", "", value)
		s.Record(refusals, "b", "expired", value)
	}
	get := httptest.NewRequest(http.MethodGet, "/", nil)
	s.Counting(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), get)

	w := httptest.NewRecorder()
	s.Scrape(w, get, "", "a", "b")
	for _, line := range []string{
		`kiln_entries_total{log="a"} 5`, `kiln_entries_total{log="b"} 0`, `kiln_halted{log="a"} 3`,
		`kiln_round_seconds_bucket{log="a",le="2.048"} 1`, `kiln_round_seconds_sum{log="a"} 5`, `kiln_round_seconds_count{log="b"} 0`,
		`kiln_refusals_total{log="b",reason="expired"} 5`, `kiln_http_responses_total{code="404"} 1`,
	} {
		if !strings.Contains(w.Body.String(), "\n"+line+"\n") {
			t.Errorf("the scrape lacks %s", line)
		}
	}
	if problems, err := promlint.New(w.Body).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("Prometheus's linter says: %v, %v", problems, err)
	}
}
