// Package prom is the metrics sink of kiln serve, for Prometheus to scrape.
//
// A metric named x becomes kiln_x, or kiln_x_total if it is a counter, with the
// label "log" and the metric's own label, if it has one.
package prom

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/kiln-log/kiln/internal/metrics"
)

const (
	prefix = "kiln_"
	// maxScrapes is how many may be under way at once.
	maxScrapes = 8
)

// A Sink is a [metrics.Sink] that also reports on the process.
type Sink struct {
	registry  *prometheus.Registry
	responses *prometheus.CounterVec
	// private counts the answers of private logs, which responses leaves out.
	private  *prometheus.CounterVec
	refused  prometheus.Gauge
	config   *prometheus.GaugeVec
	declared []metrics.Metric
	scrapes  chan struct{}

	mu      sync.Mutex // guards the rest
	logs    []string
	vectors map[metrics.Metric]*prometheus.MetricVec
}

// New returns a Sink. The declared metrics start at zero for each log given to
// [Sink.SetLogs], so that a rate shows their first event. Others appear when first recorded.
func New(declared []metrics.Metric) *Sink {
	s := &Sink{
		registry: prometheus.NewRegistry(),
		responses: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: prefix + "http_responses_total", Help: "Answers of the API, by status."}, []string{"code"}),
		private: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: prefix + "private_http_responses_total", Help: "Answers of a private log's routes, by status."}, []string{"log", "code"}),
		refused:  prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "config_refused", Help: "1 if the last reload was refused."}),
		config:   prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + "config_info", Help: "1, with a digest of the config that is in use."}, []string{"digest"}),
		declared: declared,
		scrapes:  make(chan struct{}, maxScrapes),
		vectors:  map[metrics.Metric]*prometheus.MetricVec{},
	}
	s.registry.MustRegister(s.responses, s.private, s.refused, s.config, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return s
}

// SetLogs starts the series of new logs, and ends those of logs that have gone.
func (s *Sink) SetLogs(logs []string) {
	for _, m := range s.declared {
		for _, log := range logs {
			if m.Label == "" {
				s.series(m, log, "")
			}
		}
	}
	// Ending many series takes a while, and each Record needs the lock.
	s.mu.Lock()
	before, vectors := s.logs, append(slices.Collect(maps.Values(s.vectors)), s.private.MetricVec)
	s.logs = logs
	s.mu.Unlock()
	for _, log := range before {
		if slices.Contains(logs, log) {
			continue
		}
		for _, v := range vectors {
			v.DeletePartialMatch(prometheus.Labels{"log": log})
		}
	}
}

// SetConfig says which config is in use.
func (s *Sink) SetConfig(digest string) {
	s.config.Reset()
	s.config.WithLabelValues(digest).Set(1)
}

// SetConfigRefused says whether the last reload kept the old config.
func (s *Sink) SetConfigRefused(refused bool) {
	if refused {
		s.refused.Set(1)
	} else {
		s.refused.Set(0)
	}
}

// Record implements [metrics.Sink].
func (s *Sink) Record(m metrics.Metric, log, label string, value float64) {
	switch series := s.series(m, log, label); m.Type {
	case metrics.Counter:
		series.(prometheus.Counter).Add(value)
	case metrics.Gauge:
		series.(prometheus.Gauge).Set(value)
	case metrics.Seconds:
		series.(prometheus.Observer).Observe(value)
	}
}

// series returns one series of a metric, and creates it if it is new.
func (s *Sink) series(m metrics.Metric, log, label string) prometheus.Metric {
	names, values := []string{"log"}, []string{log}
	if m.Label != "" {
		names, values = append(names, m.Label), append(values, strings.ToValidUTF8(label, "?"))
	}
	s.mu.Lock()
	vector := s.vectors[m]
	if vector == nil {
		vector = newVector(m, names)
		s.registry.MustRegister(vector)
		s.vectors[m] = vector
	}
	s.mu.Unlock()
	series, _ := vector.GetMetricWithLabelValues(values...) // Each name has one valid value.
	return series
}

func newVector(m metrics.Metric, labels []string) *prometheus.MetricVec {
	switch m.Type {
	case metrics.Counter:
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + m.Name + "_total", Help: m.Help}, labels).MetricVec
	case metrics.Gauge:
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + m.Name, Help: m.Help}, labels).MetricVec
	}
	// From 1 ms, which is a round on a fast disk, to 33 s.
	buckets := prometheus.ExponentialBuckets(0.001, 2, 16)
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + m.Name, Help: m.Help, Buckets: buckets}, labels).MetricVec
}

// Counting returns h, with its answers counted by status.
func (s *Sink) Counting(h http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(s.responses, h)
}

// CountingPrivate is [Sink.Counting] for one log, whose count is its own.
func (s *Sink) CountingPrivate(log string, h http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(s.private.MustCurryWith(prometheus.Labels{"log": log}), h)
}

// Scrape answers with the series of the logs that are shown. The process's own go
// by the empty name.
func (s *Sink) Scrape(w http.ResponseWriter, r *http.Request, shown ...string) {
	select {
	case s.scrapes <- struct{}{}:
		defer func() { <-s.scrapes }()
	default:
		http.Error(w, "too many scrapes are under way; try again shortly", http.StatusServiceUnavailable)
		return
	}
	isShown := map[string]bool{}
	for _, log := range shown {
		isShown[log] = true
	}
	gather := func() ([]*dto.MetricFamily, error) {
		families, err := s.registry.Gather()
		for _, f := range families {
			f.Metric = slices.DeleteFunc(f.Metric, func(m *dto.Metric) bool { return !isShown[logOf(m)] })
		}
		// Even a family's name would tell of a log's kind.
		return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return len(f.Metric) == 0 }), err
	}
	promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

func logOf(m *dto.Metric) string {
	for _, label := range m.GetLabel() {
		if label.GetName() == "log" {
			return label.GetValue()
		}
	}
	return ""
}
