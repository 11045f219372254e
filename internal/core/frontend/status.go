package frontend

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// maxCountParked is where the status route stops counting.
	maxCountParked = 100
	// The log has a problem once storage has failed this many writes in a row, until a later one
	// succeeds or none has been tried for failingFor.
	maxFailedWrites = 3
	failingFor      = time.Minute
)

// failing describes the writes that have failed since the last that didn't.
type failing struct {
	count int
	last  error
	at    time.Time
}

// recordWrite records the outcome of a step in a ticket's write. A success says nothing
// of writes that have failed since that one began.
func (a *api) recordWrite(t ticket, err error) {
	before := a.failing.Load()
	if err == nil {
		if before != nil && !before.at.After(t.key.Time()) {
			a.failing.Store(nil)
		}
		return
	}
	now := &failing{1, err, time.Now()}
	if before != nil {
		now.count += before.count
	}
	a.failing.Store(now)
	if now.count >= maxFailedWrites {
		a.metrics().Record(logstore.ProblemMetric, 1)
	}
}

// problem returns what keeps a log that isn't halted from taking entries, if
// anything does. The backend goes first: on a full disk no status can be written.
func (a *api) problem(h *health) string {
	var trouble error
	if a.Store.Trouble != nil {
		trouble = a.Store.Trouble()
	}
	switch f := a.failing.Load(); {
	case trouble != nil:
		return logstore.Problem(trouble)
	case h.halt != "":
		return ""
	case h.problem != "":
		return h.problem
	case f != nil && f.count >= maxFailedWrites && time.Since(f.at) < failingFor:
		return logstore.Problem(f.last)
	case h.behind >= maxBehind:
		return "the queue is over a minute behind, so writes are refused; the log's operator must see why its sequencer doesn't keep up"
	}
	return ""
}

// ReportHealth brings each log's gauges of health up to date. A sequencer knows only what it last saw, and
// another program may have served the log since.
func (f *Frontend) ReportHealth(ctx context.Context) {
	_ = wait.Each(ctx, f.Config.Logs, 8, func(ctx context.Context, _ int, log *config.Log) error {
		f.logs[log].reportHealth(ctx)
		return nil
	})
}

func (a *api) reportHealth(ctx context.Context) {
	one := map[bool]float64{true: 1}
	h, err := a.probe(ctx, false)
	a.metrics().Record(logstore.ProblemMetric, one[err != nil || a.problem(h) != ""])
	if err == nil {
		a.metrics().Record(logstore.HaltedMetric, one[h.halt != ""])
		a.metrics().Record(logstore.AgeMetric, h.behind.Seconds())
	}
}

func (a *api) status(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	h, err := a.probe(ctx, true)
	published, checkpointErr := a.stored.ReadCheckpoint(ctx)
	parked, _, parkedErr := a.stored.ReadQueue(ctx, store.QueueKey{Shard: store.Parked}, maxCountParked)
	if err := cmp.Or(err, checkpointErr, parkedErr); err != nil {
		if halt := a.hostHalt(); halt != "" {
			return kind.Refuse(http.StatusServiceUnavailable, "the log is halted until its operator acts: %s", halt)
		}
		return err
	}
	body := kind.Status{State: "active", Size: published.Tree.N, Parked: int64(len(parked)), Sealed: h.sealed}
	body.BehindSeconds = float64(h.behind.Milliseconds()) / 1000
	body.MissingWitnesses, body.Problem = append([]string{}, h.missing...), a.problem(h)
	if a.log.FrozenAt(a.Now()) {
		body.State, body.Reason = "frozen", "the log takes no more entries"
	}
	if h.sealed {
		body.State, body.Reason = "frozen", logstore.SealedReason(body.Size)
	}
	if len(h.missing) > 0 {
		body.Reason = "waiting for a quorum of witnesses; missing: " + strings.Join(h.missing, ", ")
	}
	if h.halt != "" {
		body.State, body.Reason = "halted", h.halt
	}
	if reporter, ok := a.log.Kind.(kind.StatusReporter); ok {
		if err := reporter.AddStatus(&body, storedLog{ctx, a}, a.Now()); err != nil {
			return err
		}
	}
	return writeJSON(w, http.StatusOK, body)
}
