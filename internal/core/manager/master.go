package manager

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// The pause after a failure starts at firstBackoff and doubles. After
	// maxFailures in a row the master lets go, until the next wake or schedule.
	firstBackoff = 50 * time.Millisecond
	maxFailures  = 5
	// windDown is left, before a deadline, to keep the last promise and settle.
	windDown = 30 * time.Second
	// lateReport is taken, after a deadline, to report a problem.
	lateReport = 2 * time.Second
	// keepWarm is how long an unused Operation is kept.
	keepWarm = 10 * time.Minute
)

// A master runs the masterships of one log, one at a time.
type master struct {
	log       *config.Log
	env       sequencer.Env
	followers []Follower
	metrics   metrics.Recorder
	logger    *slog.Logger
	// nudge cuts the log's idle wait short, and stepped does that for each of its followers.
	// Other goroutines touch only these four fields.
	nudge    chan struct{}
	stepped  []chan struct{}
	workedAt *atomic.Pointer[time.Time]
	holding  atomic.Bool

	// stop is nil until the master is started in the background, and replaces is the one
	// that serves the log until then. Only the Manager's methods touch these two.
	stop     func()
	replaces *master

	op *sequencer.Operation
	// heldElsewhere means that the last run found another sequencer at work.
	heldElsewhere bool
	// usedAt is when op was last used.
	usedAt time.Time
	// lastError keeps a lasting failure from filling the program's log.
	lastError   string
	lastErrorAt time.Time
}

// checkHost returns the host's halt, if it has one. That isn't stored, as the storage may be another home's.
func (m *master) checkHost(ctx context.Context) error {
	if !m.hostHalted() {
		return nil
	}
	err := logstore.Haltf("%s", m.env.Halt())
	m.op = nil
	m.metrics.Record(logstore.HaltedMetric, 1)
	m.report(ctx, err)
	return err
}

func (m *master) hostHalted() bool { return m.env.Halt != nil && m.env.Halt() != "" }

func (m *master) load(ctx context.Context) (err error) {
	if err := m.checkHost(ctx); err != nil {
		return err
	}
	m.usedAt = time.Now()
	m.op, err = sequencer.LoadAndRepair(ctx, m.log, m.env)
	return err
}

func (m *master) runIfDue(ctx context.Context) error {
	// If that can't be told, a mastership tries harder, and reports what lasts.
	if due, err := sequencer.Due(ctx, m.log, m.env); due || err != nil || m.hostHalted() {
		return m.run(ctx, lock.Acquire)
	}
	m.dropIfCold()
	return nil
}

// run is one mastership: it takes the lock, takes steps until the log is idle or
// time is short, and lets go.
func (m *master) run(ctx context.Context, acquire func(context.Context, store.State, string, func() time.Time) (*lock.Lease, error)) error {
	if err := m.checkHost(ctx); err != nil {
		return err
	}
	stop := stopTime(ctx)
	lease, err := acquire(ctx, m.env.Store.State, m.log.Name, m.env.Now)
	if m.heldElsewhere = errors.Is(err, lock.ErrHeld); m.heldElsewhere {
		return nil
	}
	if err != nil {
		m.report(ctx, err)
		return m.giveUp(ctx, err)
	}
	m.metrics.Record(mastershipsMetric, 1)
	m.holding.Store(true)
	defer func() {
		m.holding.Store(false)
		m.usedAt = time.Now()
		if err := lease.Release(ctx); err != nil {
			m.logger.WarnContext(ctx, "the lock wasn't released, and will expire", "error", err)
		}
	}()

	m.dropIfCold()
	resumed := m.op != nil
	var failure error
	for failures := 0; !lease.Lost(); {
		if !stop.IsZero() && time.Now().After(stop) {
			lease.Close()
		}
		done, err := m.step(ctx, lease, resumed)
		resumed = false
		if err == nil {
			if failures, failure = 0, nil; done {
				return nil
			}
			continue
		}
		m.op = nil
		if ctx.Err() != nil {
			return m.cutShort(ctx, failure)
		}
		failure = err
		m.metrics.Record(restartsMetric, 1)
		m.report(ctx, err)
		if failures++; failures == maxFailures || logstore.IsHalt(err) {
			return m.giveUp(ctx, err)
		}
		_ = wait.For(ctx, firstBackoff<<(failures-1))
	}
	m.op = nil
	return nil
}

// giveUp passes on the error that ends a mastership, and has the log's status show
// it. A halt is there already, and a head that moves is another's progress.
func (m *master) giveUp(ctx context.Context, err error) error {
	if ctx.Err() != nil || logstore.IsHalt(err) || errors.Is(err, logstore.ErrMoved) {
		return err
	}
	return errors.Join(err, sequencer.ReportProblem(ctx, m.log, m.env, err))
}

// cutShort ends a mastership whose context has ended. One that ran out of time with
// no success since a failure gives up, as slow failures may never come to maxFailures.
func (m *master) cutShort(ctx context.Context, failure error) error {
	if failure == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ctx.Err()
	}
	late, cancel := context.WithTimeout(context.WithoutCancel(ctx), lateReport)
	defer cancel()
	return errors.Join(ctx.Err(), m.giveUp(late, failure))
}

// stopTime is when a mastership starts to wind down, or zero for never.
func stopTime(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return deadline.Add(-min(windDown, time.Until(deadline)/4))
}

func (m *master) dropIfCold() {
	if time.Since(m.usedAt) > keepWarm {
		m.op = nil
	}
}

// step takes one step of the Operation, and waits for the next.
func (m *master) step(ctx context.Context, lease *lock.Lease, resumed bool) (done bool, err error) {
	if err := m.checkHost(ctx); err != nil {
		return false, err
	}
	if m.op == nil {
		m.op, err = sequencer.Load(ctx, m.log, m.env)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return false, err
	}
	select {
	case <-m.nudge: // The step that follows answers it.
	default:
	}
	began := time.Now()
	ended, closing := lease.PromiseEnded(began)
	next, err := m.op.Step(ctx, sequencer.Turn{Resumed: resumed, Last: ended && closing, LastIfIdle: ended})
	m.noteStep(next.More)
	switch {
	case err != nil:
		return false, err
	case lease.Scanned(began, next.More):
		return true, nil
	case next.More:
		return false, wait.For(ctx, next.After)
	}
	wait.Unless(ctx, next.After, m.nudge)
	return false, nil
}

func (m *master) report(ctx context.Context, err error) {
	repeated := err.Error() == m.lastError && time.Since(m.lastErrorAt) < schedule/2
	if repeated || ctx.Err() != nil {
		return
	}
	m.lastError, m.lastErrorAt = err.Error(), time.Now()
	switch {
	case logstore.IsHalt(err):
		m.logger.ErrorContext(ctx, "the log is halted", "error", err)
	case errors.Is(err, logstore.ErrMoved):
		m.logger.InfoContext(ctx, "loading the log afresh", "error", err)
	default:
		m.logger.WarnContext(ctx, "sequencing failed, and will be tried again", "error", err)
	}
}

// signal fills a channel that has room for one, unless it is full.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
