package manager

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/metrics"
)

const (
	// schedule is how often a started Manager asks whether an idle log is due.
	schedule = time.Minute
	// retry is how soon it returns to a log that failed or halted, or that another program was serving.
	retry = 2 * time.Second
	// maxTakeOvers is how many logs change their config at once. More would only queue
	// for the disk, ahead of the other logs' rounds.
	maxTakeOvers = 16
	// maxTurn is how long one log's load may keep the next from its turn. One that
	// takes longer, as for want of a witness, starts again beside the others.
	maxTurn = time.Second
)

// Start serves every log in the background, for a long-lived program: each one runs on the
// schedule, and whenever it is woken. That outlives ctx, and lasts until Stop.
func (m *Manager) Start(ctx context.Context) {
	for _, ms := range m.masters {
		ms.start(ctx)
	}
}

// Stop returns once every log has been let go of.
func (m *Manager) Stop() { m.StopAllBut(&config.Config{}) }

// StopAllBut stops the logs that a config leaves out.
func (m *Manager) StopAllBut(c *config.Config) {
	_ = m.each(func(ms *master) error {
		if _, err := c.Log(ms.log.Name); err != nil {
			ms.stop()
		}
		return nil
	})
}

// Successor returns the Manager of another config, for a program that has started m. It
// changes nothing until TakeOver. The logs that are unchanged keep their masters, with
// the env and the followers that those had, and a Wake of either Manager reaches both.
func (m *Manager) Successor(c *config.Config, env sequencer.Env, unchanged func(was, is *config.Log) bool, followers ...Follower) *Manager {
	env.Budget = m.budget
	next := &Manager{config: c, masters: map[*config.Log]*master{}, budget: m.budget, workedAt: m.workedAt}
	for _, log := range c.Logs {
		ms := &master{
			log:       log,
			env:       env,
			followers: followers,
			metrics:   metrics.Recorder{Sink: env.Metrics, Name: log.Name},
			logger:    env.Logger.With("log", log.Name),
			nudge:     make(chan struct{}, 1),
			workedAt:  m.workedAt,
		}
		for range followers {
			ms.stepped = append(ms.stepped, make(chan struct{}, 1))
		}
		next.masters[log] = ms
		if was, err := m.config.Log(log.Name); err != nil {
			continue
		} else if old := m.masters[was]; unchanged(was, log) {
			next.masters[log] = old
		} else {
			ms.nudge, ms.replaces = old.nudge, old
		}
	}
	return next
}

// TakeOver is Start for a successor. It loads the logs that are new or changed, a few at a
// time, and each runs under its old config until its turn. A round that this cuts short is
// finished by the load, as after a crash.
func (m *Manager) TakeOver(ctx context.Context) {
	waiting := slices.DeleteFunc(slices.Clone(m.config.Logs), func(log *config.Log) bool { return m.masters[log].stop != nil })
	_ = wait.Each(ctx, waiting, maxTakeOvers, func(ctx context.Context, _ int, log *config.Log) error {
		ms := m.masters[log]
		if ms.replaces != nil {
			ms.replaces.stop()
			ms.replaces = nil
		}
		loading, cancel := context.WithTimeout(ctx, maxTurn)
		defer cancel()
		_ = ms.load(loading) // Serving tries again, and reports what fails.
		ms.start(ctx)
		return nil
	})
}

// Wake tells a started Manager that a log has something new in its queue.
func (m *Manager) Wake(_ context.Context, name string) error {
	log, err := m.config.Log(name)
	if err != nil {
		return err
	}
	signal(m.masters[log].nudge)
	return nil
}

// Holds reports whether this program has a log's lock.
func (m *Manager) Holds(name string) bool {
	log, err := m.config.Log(name)
	return err == nil && m.masters[log].holding.Load()
}

func (m *master) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	serving.Go(func() { m.serve(ctx) })
	for i, f := range m.followers {
		serving.Go(func() { m.keepFollowing(ctx, f, m.stepped[i]) })
	}
	m.stop = func() {
		cancel()
		serving.Wait()
	}
}

// serve runs a log until ctx ends. It begins by looking at the queue, so no earlier wake
// is lost.
func (m *master) serve(ctx context.Context) {
	for tick := time.Now(); ctx.Err() == nil; {
		var err error
		m.heldElsewhere = false
		if woken := wait.Unless(ctx, time.Until(tick), m.nudge); woken {
			err = m.run(ctx, lock.AcquireWoken)
		} else {
			tick = time.Now().Add(m.untilTick())
			err = m.runIfDue(ctx)
		}
		if err != nil {
			_ = wait.For(ctx, retry)
			tick = time.Now()
		} else if soon := time.Now().Add(retry); m.heldElsewhere && soon.Before(tick) {
			// That holder may stop or die before it keeps its promise.
			tick = soon
		}
	}
}

// untilTick is how long serve leaves an idle log alone.
func (m *master) untilTick() time.Duration {
	now := m.env.Now()
	if next := sequencer.NextHeartbeat(m.log, now); !next.IsZero() {
		return next.Sub(now)
	}
	return schedule
}
