// Package prom is the metrics sink of kiln serve, for Prometheus to scrape.
//
// A metric named x becomes kiln_x, or kiln_x_total if it is a counter, with the
// label "log" and the metric's own label, if it has one.
package prom

import (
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
	declared []metrics.Metric
	scrapes  chan struct{}

	mu       sync.Mutex // guards the rest
	logs     []string
	vectors  []*prometheus.MetricVec
	families map[metrics.Metric]family
}

// A family gives the function that records one of a metric's series.
type family func(labels ...string) func(float64)

// New returns a Sink. The declared metrics start at zero for each of the logs,
// so that a rate shows their first event. Others appear when first recorded.
func New(logs []string, declared []metrics.Metric) *Sink {
	s := &Sink{
		registry: prometheus.NewRegistry(),
		responses: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: prefix + "http_responses_total", Help: "Answers of the API, by status."}, []string{"code"}),
		private: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: prefix + "private_http_responses_total", Help: "Answers of a private log's routes, by status."}, []string{"log", "code"}),
		refused:  prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "config_refused", Help: "1 if the last reload was refused."}),
		declared: declared,
		scrapes:  make(chan struct{}, maxScrapes),
		families: map[metrics.Metric]family{},
	}
	s.registry.MustRegister(s.responses, s.private, s.refused, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.vectors = append(s.vectors, s.private.MetricVec)
	s.SetLogs(logs)
	return s
}

// SetLogs starts the series of new logs, and ends those of logs that have gone.
func (s *Sink) SetLogs(logs []string) {
	for _, m := range s.declared {
		for _, log := range logs {
			if m.Label == "" {
				s.family(m)(log)
			}
		}
	}
	// Ending many series takes a while, and each Record needs the lock.
	s.mu.Lock()
	before, vectors := s.logs, s.vectors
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
	if m.Label == "" {
		s.family(m)(log)(value)
	} else {
		s.family(m)(log, strings.ToValidUTF8(label, "?"))(value)
	}
}

func (s *Sink) family(m metrics.Metric) family {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.families[m]; f != nil {
		return f
	}
	labels := []string{"log"}
	if m.Label != "" {
		labels = append(labels, m.Label)
	}
	var f family
	var vector *prometheus.MetricVec
	switch m.Type {
	case metrics.Counter:
		v := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + m.Name + "_total", Help: m.Help}, labels)
		vector = v.MetricVec
		f = func(labels ...string) func(float64) { return v.WithLabelValues(labels...).Add }
	case metrics.Gauge:
		v := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + m.Name, Help: m.Help}, labels)
		vector = v.MetricVec
		f = func(labels ...string) func(float64) { return v.WithLabelValues(labels...).Set }
	case metrics.Seconds:
		// From 1 ms, which is a round on a fast disk, to 33 s.
		v := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + m.Name, Help: m.Help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 16)}, labels)
		vector = v.MetricVec
		f = func(labels ...string) func(float64) { return v.WithLabelValues(labels...).Observe }
	}
	s.registry.MustRegister(vector)
	s.families[m], s.vectors = f, append(s.vectors, vector)
	return f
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
