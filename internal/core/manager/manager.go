// Package manager decides which logs a program sequences, and when. A mastership is
// one spell of holding a log's lock, and of calling its Operation. The manager
// knows nothing of trees, nor of what a step of an Operation or a Follower does.
//
// There is one way to recover from a failure: the Operation is thrown away, and
// after a pause a new one is loaded from storage. Each log has goroutines of its
// own, so its failures and its backlog hold up no other.
package manager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
)

var (
	mastershipsMetric = metrics.Metric{Name: "masterships", Help: "Times that this program took the log's lock."}
	restartsMetric    = metrics.Metric{Name: "operation_restarts", Help: "Operations that failed and were thrown away."}
)

// Metrics lists what the manager reports.
func Metrics() []metrics.Metric { return []metrics.Metric{mastershipsMetric, restartsMetric} }

// A Manager serves the logs of one config. Apart from Wake and Holds, only one of its methods may
// run at a time, and only Start and TakeOver leave goroutines running.
type Manager struct {
	config  *config.Config
	masters map[*config.Log]*master
	budget  *sequencer.Budget
	// workedAt is when a step of any log last found work.
	workedAt *atomic.Pointer[time.Time]
}

// New returns a Manager that has loaded nothing yet. Its logs share one budget.
func New(c *config.Config, env sequencer.Env, followers ...Follower) *Manager {
	empty := &Manager{config: &config.Config{}, budget: sequencer.NewBudget(), workedAt: new(atomic.Pointer[time.Time])}
	return empty.Successor(c, env, nil, followers...)
}

// RunWoken serves one log until it is idle, or until shortly before ctx's
// deadline. A halt is reported by the log's status and metrics, and is no error.
func (m *Manager) RunWoken(ctx context.Context, name string) error {
	log, err := m.config.Log(name)
	if err != nil {
		return err
	}
	return unlessHalt(m.masters[log].run(ctx, lock.AcquireWoken))
}

// RunScheduled does the same for every log that has something to do. Followers run
// only here, so a trickle of writes costs no more of them than a flood.
func (m *Manager) RunScheduled(ctx context.Context) error {
	return m.each(func(ms *master) error {
		var following sync.WaitGroup
		for _, f := range ms.followers {
			following.Go(func() { ms.follow(ctx, f) })
		}
		err := ms.runIfDue(ctx)
		if following.Wait(); err == nil && len(ms.nudge) > 0 {
			err = ms.run(ctx, lock.AcquireWoken) // A follower has queued a ticket.
		}
		return unlessHalt(err)
	})
}

// RunHeartbeats does the same for only the logs that have a [sequencer.NextHeartbeat].
func (m *Manager) RunHeartbeats(ctx context.Context) error {
	return m.each(func(ms *master) error {
		if sequencer.NextHeartbeat(ms.log, ms.env.Now()).IsZero() {
			return nil
		}
		return unlessHalt(ms.runIfDue(ctx))
	})
}

// NextHeartbeat returns the first time after another at which to call RunHeartbeats,
// or zero if no log needs it.
func (m *Manager) NextHeartbeat(after time.Time) time.Time {
	for _, log := range m.config.Logs {
		if next := sequencer.NextHeartbeat(log, after); !next.IsZero() {
			return next
		}
	}
	return time.Time{}
}

// LoadAll loads every log, which creates those that are new and repairs their descriptive
// files. A log that fails here is tried again when it is next served.
func (m *Manager) LoadAll(ctx context.Context) error {
	return m.each(func(ms *master) error {
		err := ms.load(ctx)
		if errors.Is(err, logstore.ErrMoved) || errors.Is(err, store.ErrConflict) {
			return nil // Another program is serving it.
		}
		return err
	})
}

// each runs a function for all the logs at once.
func (m *Manager) each(f func(*master) error) error {
	errs := make([]error, len(m.config.Logs))
	var wg sync.WaitGroup
	for i, log := range m.config.Logs {
		wg.Go(func() {
			if err := f(m.masters[log]); err != nil {
				errs[i] = fmt.Errorf("log %q: %w", log.Name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func unlessHalt(err error) error {
	if logstore.IsHalt(err) {
		return nil
	}
	return err
}
