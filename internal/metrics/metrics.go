// Package metrics is how Kiln's parts report numbers. Each part declares its
// own metrics, and each program picks a [Sink]: CloudWatch embedded metrics on
// Lambda, Prometheus in kiln serve.
package metrics

// A Type says how a metric's values combine.
type Type int

// The types of metric.
const (
	Counter Type = iota // values add up
	Gauge               // the last value stands
	Seconds             // values are durations, kept as a distribution
)

// A Metric describes one series for each log.
type Metric struct {
	// Name is in snake case, with no prefix and no "_total".
	Name string
	Help string
	Type Type
	// Label names the metric's one label besides the log, if it has one. Its
	// values come from a small fixed set, never from a request.
	Label string
	// Billed makes it a CloudWatch metric, one for the whole stack, which costs
	// money each month. Others reach CloudWatch only as fields of log lines.
	Billed bool
}

// A Sink receives values. It is safe for concurrent use.
type Sink interface {
	Record(m Metric, log, label string, value float64)
}

// Recorder reports the metrics of one log. With no Sink it discards them.
type Recorder struct {
	Sink Sink
	Name string
}

// Record reports a value.
func (r Recorder) Record(m Metric, value float64) { r.RecordFor(m, "", value) }

// RecordFor reports a value of a metric that has a label.
func (r Recorder) RecordFor(m Metric, label string, value float64) {
	if r.Sink != nil {
		r.Sink.Record(m, r.Name, label, value)
	}
}
