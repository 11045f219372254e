package local

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

// A write is one caller's part of a commit. Its functions run in the committer,
// in the order of arrival, whether or not the caller is still waiting.
type write struct {
	fill func(*pebble.Batch) error
	// finish, unless it is nil, runs once, with the outcome, even if the write was never accepted.
	finish func(error)
	// lazy means that the write needs no sync of its own.
	lazy bool
	// shown, unless it is nil, lets reads see the write during its sync, and runs
	// as soon as they do.
	shown func()
	// held, unless it is 0, is the size of a write that nobody waits for. It starts
	// no commit, and goes with the next that another write does.
	held int
}

func (w write) end(err error) {
	if w.finish != nil {
		w.finish(err)
	}
}

// maxHeld is how many bytes of held writes do start a commit.
const maxHeld = 1 << 20

type group struct {
	writes []write
	held   int
	done   chan struct{}
	err    error // set before done is closed
}

// A chore adds one bounded step of upkeep to a batch, while nothing else writes.
type chore func(db *pebble.DB, b *pebble.Batch, now time.Time) (more bool, err error)

// start starts the committer. The chore may be nil.
func (k *kv) start(upkeep chore) {
	k.running.Go(func() {
		due := time.NewTimer(0)
		defer due.Stop()
		for closed := false; !closed; {
			select {
			case <-k.arrived:
				k.mu.Lock()
				g := k.next
				k.next, closed = nil, k.closed
				k.mu.Unlock()
				if g != nil {
					g.err, g.writes = k.commit(g.writes...), nil
					close(g.done)
				}
			case <-due.C:
				if upkeep != nil {
					due.Reset(k.step(upkeep))
				}
			}
		}
	})
}

// step runs a chore once, and returns the time until it is due again.
func (k *kv) step(upkeep chore) time.Duration {
	var more bool
	err := k.commit(write{lazy: true, fill: func(b *pebble.Batch) (err error) {
		more, err = upkeep(k.db, b, time.Now())
		return k.disk.classify(k.name, err)
	}})
	if err != nil {
		k.disk.logger.Error("removing expired records failed", "error", err)
	} else if more {
		return 20 * time.Millisecond
	}
	return time.Minute
}

func (k *kv) commit(writes ...write) error {
	err := k.failed
	if err == nil {
		err = k.apply(writes)
	}
	for _, w := range writes {
		if w.end(err); err != nil && w.held > 0 {
			k.failed = err
		}
	}
	return err
}

func (k *kv) apply(writes []write) error {
	// By default a commit of maxHeld bytes would grow a new buffer each time.
	b := k.db.NewBatch(pebble.WithMaxRetainedSizeBytes(4 * maxHeld))
	defer b.Close()
	synced, early := false, true
	for _, w := range writes {
		if err := w.fill(b); err != nil {
			return err
		}
		synced, early = synced || !w.lazy, early && (w.lazy || w.shown != nil)
	}
	if !synced || !early {
		err := b.Commit(&pebble.WriteOptions{Sync: synced})
		if err == nil {
			k.show(writes)
		}
		return err
	}
	if err := k.db.ApplyNoSyncWait(b, pebble.Sync); err != nil {
		return err
	}
	k.show(writes)
	if err := b.SyncWait(); err != nil {
		// Readers have seen the write, so they must end with it. Commit does the same.
		k.options.Logger.Fatalf("syncing the journal: %v", err)
	}
	return nil
}

// show lets reads see all that has been applied.
func (k *kv) show(writes []write) {
	view := k.db.NewSnapshot()
	k.viewMu.Lock()
	view, k.view = k.view, view
	k.viewMu.Unlock()
	_ = view.Close() // it fails only if closed twice
	for _, w := range writes {
		if w.shown != nil {
			w.shown()
		}
	}
}

// sync returns once every earlier write that needs a sync has had it.
func (k *kv) sync(ctx context.Context) error {
	return k.write(ctx, write{lazy: true, fill: func(*pebble.Batch) error { return nil }})
}

// write joins the next commit and waits for it. A caller that stops waiting
// leaves its write in the group, which goes on without it.
func (k *kv) write(ctx context.Context, w write) error {
	stall := k.disk.stall()
	g, err := k.join(ctx, w, stall)
	if err != nil {
		w.end(err)
		return err
	}
	return g.wait(ctx, stall)
}

// hurry starts the commit of a held write, and waits for it.
func (k *kv) hurry(ctx context.Context, g *group) error {
	select {
	case <-g.done:
		return g.err
	default:
	}
	k.nudge()
	return g.wait(ctx, k.disk.stall())
}

func (g *group) wait(ctx context.Context, stall <-chan struct{}) error {
	select {
	case <-g.done:
		return g.err
	case <-stall:
		return store.ErrFull
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *kv) join(ctx context.Context, w write, stall <-chan struct{}) (*group, error) {
	select {
	case <-stall:
		return nil, store.ErrFull
	default:
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, errClosed
	}
	if k.next == nil {
		k.next = &group{done: make(chan struct{})}
	}
	k.next.writes, k.next.held = append(k.next.writes, w), k.next.held+w.held
	if w.held == 0 || k.next.held > maxHeld {
		k.nudge()
	}
	return k.next, nil
}

func (k *kv) nudge() {
	select {
	case k.arrived <- struct{}{}:
	default:
	}
}
