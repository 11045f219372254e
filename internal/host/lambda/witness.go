package lambda

import (
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/metrics"
)

// witnessAlarm is the series that WitnessAheadAlarm watches. The witness shares it
// with the sequencer, as an alarm of its own would add a quarter to its idle bill.
var witnessAlarm = metrics.Metric{Name: "witness_ahead", Billed: true}

// RaiseWitnessAlarm writes the metrics at once: this instance may never run again.
func (e Env) RaiseWitnessAlarm() {
	e.Metrics.Record(witnessAlarm, "", "", 1)
	e.Metrics.Flush()
}

// RaiseProblemAlarm does the same for a witness that keeps failing.
func (e Env) RaiseProblemAlarm() {
	e.Metrics.Record(logstore.ProblemMetric, "", "", 1)
	e.Metrics.Flush()
}
