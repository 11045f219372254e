// Package manager decides which logs a program sequences, and when. It takes
// each log's lock, and holds one Operation for each log that it masters. It
// knows nothing of trees, nor of what a step of an Operation or a Follower does.
//
// There is one way to recover from a failure: the Operation is thrown away, and
// after a pause a new one is loaded from storage. Each log has goroutines of its
// own, so its failures and its backlog hold up no other.
package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/metrics"
)

var (
	mastershipsMetric = metrics.Metric{Name: "masterships", Help: "Times that this program took the log's lock."}
	restartsMetric    = metrics.Metric{Name: "operation_restarts", Help: "Operations that failed and were thrown away."}
)

// Metrics lists what the manager reports.
func Metrics() []metrics.Metric { return []metrics.Metric{mastershipsMetric, restartsMetric} }

// A Manager serves the logs of one config. Apart from Wake, only one of its methods may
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
	env.Budget = cmp.Or(env.Budget, sequencer.NewBudget())
	return newManager(c, env, new(atomic.Pointer[time.Time]), followers)
}

func newManager(c *config.Config, env sequencer.Env, workedAt *atomic.Pointer[time.Time], followers []Follower) *Manager {
	m := &Manager{config: c, masters: map[*config.Log]*master{}, budget: env.Budget, workedAt: workedAt}
	for _, log := range c.Logs {
		m.masters[log] = &master{
			log:       log,
			env:       env,
			followers: followers,
			metrics:   metrics.Log{Sink: env.Metrics, Name: log.Name},
			logger:    env.Logger.With("log", log.Name),
			nudge:     make(chan struct{}, 1),
			stepped:   make(chan struct{}, 1),
			workedAt:  workedAt,
		}
	}
	return m
}

// RunWoken serves one log until it is idle, or until shortly before ctx's
// deadline. A halt is reported by the log's status and metrics, and is no error.
func (m *Manager) RunWoken(ctx context.Context, name string) error {
	log, err := m.config.Log(name)
	if err != nil {
		return err
	}
	return unlessHalt(m.masters[log].runWoken(ctx))
}

// RunScheduled does the same for every log that has something to do. Followers run
// only here, so a trickle of writes costs no more of them than a flood.
func (m *Manager) RunScheduled(ctx context.Context) error {
	return m.each(func(ms *master) error {
		return ms.beside(ctx, func() error { return unlessHalt(ms.runIfDue(ctx)) })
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

// LoadAll loads every log, which creates those that are new and mends their own
// files. A log that fails here is tried again when it is next served.
func (m *Manager) LoadAll(ctx context.Context) error {
	return m.each(func(ms *master) error { return ms.load(ctx) })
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
