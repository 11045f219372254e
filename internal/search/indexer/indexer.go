// Package indexer keeps each log's search index. It is a follower: it reads what the
// log has published, and no round knows of it.
//
// The signed statement is all that it trusts of its own earlier work. So a run can
// die at any line, and any number can run at once: files are a pure function of their
// paths, and the statement changes only by compare-and-swap. A lock and a record of
// progress save work, and nothing that is signed rests on either.
//
// trust.go decides what may be signed. extend.go makes segments from entries, merge.go
// merges them, repair.go finds and repairs damage, forget.go takes out what is erased,
// and cleanup.go deletes.
package indexer

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/search/settings"
)

// A Pace suits the indexer to what a host's time and requests cost.
type Pace struct {
	// every is how often the host calls Follow for a busy log, and check how often
	// some of an index's files are looked over.
	every, check time.Duration
	// parallel is how many pages a step reads, and writes, at once.
	parallel int
}

// OnSchedule is the pace of a function that is billed, and runs once a minute.
func OnSchedule() Pace { return Pace{time.Minute, time.Hour, 32} }

// Resident is the pace of a long-lived program with a disk of its own.
func Resident() Pace { return Pace{2 * time.Second, time.Minute, 8} }

const (
	// maxSteps is how many logs may hold a step's memory at once.
	maxSteps = 2
	// After a second failure in a row an index pauses, for up to 2^maxBackoff turns.
	maxBackoff = 4
)

var (
	lagMetric      = metrics.Metric{Name: "index_lag_entries", Help: "Published entries that the search index has yet to cover.", Type: metrics.Gauge}
	failuresMetric = metrics.Metric{Name: "index_failures", Help: "Times that keeping the search index failed."}
	repairsMetric  = metrics.Metric{Name: "index_repairs", Help: "Segments of the search index that were built again."}
)

// Metrics lists what the indexer reports.
func Metrics() []metrics.Metric { return []metrics.Metric{lagMetric, failuresMetric, repairsMetric} }

// An Indexer serves the logs of one config. It is a manager.Follower.
type Indexer struct {
	env   sequencer.Env
	pace  Pace
	steps *semaphore.Weighted
	// working counts the steps under way, which split one share of the CPU.
	working *atomic.Int32
	// settled holds, by log, when this program last left nothing to do.
	settled sync.Map
	// lagging holds the logs for which this program last recorded a lag.
	lagging sync.Map
}

// New returns an Indexer that has read nothing yet.
func New(env sequencer.Env, pace Pace) *Indexer {
	return &Indexer{env: env, pace: pace, steps: semaphore.NewWeighted(maxSteps), working: new(atomic.Int32)}
}

// Successor returns the Indexer of another config, which shares ix's memory and its share
// of the CPU, so that the two may run at once.
func (ix *Indexer) Successor(env sequencer.Env) *Indexer {
	return &Indexer{env: env, pace: ix.pace, steps: ix.steps, working: ix.working}
}

// Follow does what is due for a log's index, and reports whether more is. A failure
// goes to the operator, and never into the log's status: writers are none the worse.
func (ix *Indexer) Follow(ctx context.Context, log *config.Log, busy func() bool) (more bool) {
	r := &run{
		Indexer: ix, log: log, rules: settings.Rules(log), stored: logstore.New(ix.env.Store, log), busy: busy,
		metrics: metrics.Recorder{Sink: ix.env.Metrics, Name: log.Name}, logger: ix.env.Logger.With("log", log.Name),
	}
	more, err := r.follow(ctx)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		r.report(ctx, err)
	}
	return more || r.removalExpected || err != nil
}

func (r *run) follow(ctx context.Context) (more bool, err error) {
	at, known := r.settled.Load(r.log)
	if known && r.rules == nil && !r.elapsed(at.(int64), r.pace.check) {
		return false, nil
	}
	if due, err := r.due(ctx, known); err != nil || !due {
		if _, lagged := r.lagging.Load(r.log); lagged && err == nil && r.progress.Done != "" {
			// Another program has caught up.
			r.recordLag(0)
		}
		return r.backingOff(), err
	}
	// The lock is the index's own, under a name that no log can have.
	r.lease, err = lock.Acquire(ctx, r.env.Store.State, r.log.Name+"/"+string(slot), r.env.Now)
	if errors.Is(err, lock.ErrHeld) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = r.lease.Release(ctx) }() // Or else it expires.
	if err := r.readProgress(ctx); err != nil {
		return false, err
	}
	if r.rules == nil {
		more, err = r.remove(ctx)
	} else {
		more, err = r.keep(ctx, !known)
	}
	return r.conclude(ctx, more, err)
}

func (r *run) recordLag(entries int64) {
	r.metrics.Record(lagMetric, float64(entries))
	if r.lagging.Delete(r.log); entries > 0 {
		r.lagging.Store(r.log, true)
	}
}

// conclude records how a run ended, unless that was by no fault of its own.
func (r *run) conclude(ctx context.Context, more bool, err error) (bool, error) {
	switch {
	case errors.Is(err, errOvertaken):
		return true, nil
	case errors.Is(err, errStopped), errors.Is(ctx.Err(), context.Canceled):
		return false, nil
	case err != nil:
		r.progress.Failed = logstore.Failures{At: r.now(), Count: r.progress.Failed.Count + 1}
	default:
		r.progress.Failed = logstore.Failures{}
		if r.rules != nil {
			r.settled.Store(r.log, r.now())
		}
	}
	// A step that ran out of time has failed too, and must back off like any other.
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if unsaved := r.save(saving); err == nil && !errors.Is(unsaved, errOvertaken) {
		err = unsaved
	}
	return more, err
}

// due reads three small records at most, which is all that an idle log costs. A program
// that has yet to see the index looks it over in any case.
func (r *run) due(ctx context.Context, known bool) (bool, error) {
	if err := r.readProgress(ctx); err != nil {
		return false, err
	}
	kept, err := r.readKeeper(ctx)
	if err != nil || r.backingOff() && !r.removalListed {
		return false, err
	}
	p := &r.progress
	if r.rules == nil && p.Rules == "" && p.SweepSince == 0 {
		r.settled.Store(r.log, r.now())
		return false, nil
	}
	head, err := r.stored.ReadHead(ctx)
	if err != nil || head.Version == "" {
		return false, unlessDamaged(err)
	}
	if r.rules == nil {
		return p.Rules != "" || r.cleanUpDue(), nil
	} else if head.Sealed {
		return r.cleanUpDue(), nil
	}
	r.removalExpected = r.removalListed || r.hasBodies() && kept.Scanned < head.After.Size
	outOfDate := r.removalListed || p.Done != r.fingerprint(head, head.After.Size)
	checkDue := !known || r.elapsed(p.Checked, r.pace.check)
	return outOfDate || checkDue || r.cleanUpDue(), nil
}

func (r *run) backingOff() bool {
	failed := r.progress.Failed
	return failed.Count > 1 && !r.elapsed(failed.At, r.pace.every<<min(failed.Count-2, maxBackoff))
}

func (r *run) report(ctx context.Context, err error) {
	r.metrics.Record(failuresMetric, 1)
	level := slog.LevelWarn
	if r.progress.Failed.Count > 2 {
		level = slog.LevelError
	}
	r.logger.Log(ctx, level, "keeping the search index failed, and will be tried again; the log itself goes on", "error", err)
}

// unlessDamaged leaves a damaged head to the sequencer, which halts the log for it.
func unlessDamaged(err error) error {
	if errors.Is(err, logstore.ErrDamaged) {
		return nil
	}
	return err
}
