package manager

import (
	"context"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/wait"
)

// followGap is the least time between two calls of Serve to a log's followers.
const followGap = 2 * time.Second

// A Follower keeps something that is derived from what logs have published. It runs
// beside the masterships, and shares no lock and no budget with them.
type Follower interface {
	// Follow does what is due for a log, and reports whether more is. It reports its
	// own failures. It should give way while busy says that the program has rounds
	// to run. Calls for different logs come at once.
	Follow(ctx context.Context, log *config.Log, busy func() bool) (more bool)
}

// beside runs a log's followers once, while another function does the log's own
// work. They end in time for the program's deadline.
func (m *master) beside(ctx context.Context, own func() error) error {
	following := ctx
	if stop := stopTime(ctx); !stop.IsZero() {
		var cancel context.CancelFunc
		following, cancel = context.WithDeadline(ctx, stop)
		defer cancel()
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { m.follow(following) })
	return own()
}

// keepFollowing runs a log's followers after its rounds, and on the schedule, until
// ctx ends.
func (m *master) keepFollowing(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		if more := m.follow(ctx); !more {
			wait.Unless(ctx, schedule, m.stepped)
		}
		_ = wait.For(ctx, followGap-time.Since(began))
	}
}

func (m *master) follow(ctx context.Context) (more bool) {
	for _, f := range m.followers {
		more = f.Follow(ctx, m.log, m.busy) || more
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
	select {
	case m.stepped <- struct{}{}:
	default:
	}
}
