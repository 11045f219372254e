package manager

import (
	"context"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/wait"
)

// followGap is the least time between two runs of a log's followers.
const followGap = 2 * time.Second

// A Follower keeps something that is derived from what logs have published. It runs
// beside the masterships, and the other followers, and shares no lock and no budget with them.
type Follower interface {
	// Follow does what is due for a log, and reports whether more is. It reports its
	// own failures. It should give way while busy says that the program has rounds
	// to run. Calls for different logs come at once.
	Follow(ctx context.Context, log *config.Log, busy func() bool) (more bool)
}

// A Submitter is a Follower that may queue a ticket of its own.
type Submitter interface {
	// Submitted reports, once, that it has queued one for a log, which must then be run.
	Submitted(log *config.Log) bool
}

// keepFollowing runs one of a log's followers after its rounds, and on the schedule, until
// ctx ends.
func (m *master) keepFollowing(ctx context.Context, f Follower, stepped chan struct{}) {
	for ctx.Err() == nil {
		began := time.Now()
		if more := m.follow(ctx, f); !more {
			wait.Unless(ctx, schedule, stepped)
		}
		_ = wait.For(ctx, followGap-time.Since(began))
	}
}

// follow runs a follower once. It ends in time for the program's deadline.
func (m *master) follow(ctx context.Context, f Follower) (more bool) {
	if m.hostHalted() {
		return true
	}
	if stop := stopTime(ctx); !stop.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, stop)
		defer cancel()
	}
	more = f.Follow(ctx, m.log, m.busy)
	if s, ok := f.(Submitter); ok && s.Submitted(m.log) {
		signal(m.nudge)
	}
	return more
}

// busy reports whether any log has lately found work.
func (m *master) busy() bool {
	at := m.workedAt.Load()
	return at != nil && time.Since(*at) < followGap
}

// noteStep tells followers of a step. One with no work may follow a load that published.
func (m *master) noteStep(worked bool) {
	if worked {
		m.workedAt.Store(new(time.Now()))
	}
	for _, stepped := range m.stepped {
		signal(stepped)
	}
}
