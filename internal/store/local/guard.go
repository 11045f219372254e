package local

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// reserve and reserveInodes are kept free, beyond what the queue needs, for the
	// databases and the open bundles. A small disk keeps an eighth instead.
	reserve       = 256 << 20
	reserveInodes = 4096
	// entryRoom covers an entry's hash, its dedup record and its share of a receipt.
	entryRoom = 128
	// entriesPerInode allows for one tile and one bundle to every 256 entries.
	entriesPerInode = 128
	// logInodes covers the partial files, their folders and the checkpoint that the
	// rounds of one log have under way.
	logInodes = 16
	// guardPoll is how often the disk is looked at while nothing is written.
	guardPoll = 250 * time.Millisecond
)

// room is an amount of the two things that a disk runs out of.
type room struct{ bytes, inodes int64 }

func (r room) plus(o room) room   { return room{r.bytes + o.bytes, r.inodes + o.inodes} }
func (r room) times(n int64) room { return room{n * r.bytes, n * r.inodes} }

// roomFor is what publishing some entries takes. Their bytes count twice, since they
// may be in a partial bundle as well as in the full one.
func roomFor(entries, bytes int) room {
	return room{int64(2*bytes + entries*entryRoom), int64(entries / entriesPerInode)}
}

// guard refuses new entries once the free room is less than the reserve and what the
// queue needs. It only keeps rounds from waiting: a disk that fills loses nothing.
type guard struct {
	fs     vfs.FS
	dir    string
	logger *slog.Logger

	mu     sync.Mutex
	queued room
	// refused is what the last refused write needed, until that much is free again.
	refused room
	// total is zero for what the filesystem can't say.
	total, free      room
	readAt, warnedAt time.Time
}

// check returns ErrFull unless there is room for the queue, some reserves, and more.
// It reads the disk unless the last reading is younger than maxAge. It needs g.mu.
func (g *guard) check(reserves int64, more room, maxAge time.Duration) error {
	if time.Since(g.readAt) >= maxAge {
		usage, _ := g.fs.GetDiskUsage(g.dir)
		g.total.bytes, g.free.bytes, g.readAt = int64(usage.TotalBytes), int64(usage.AvailBytes), time.Now()
		if v, ok := g.fs.(volume); ok {
			g.total.inodes, g.free.inodes = v.inodes(g.dir)
		}
	}
	reserved := room{min(reserve, g.total.bytes/8), min(reserveInodes, g.total.inodes/8)}
	switch want := reserved.times(reserves).plus(g.queued).plus(more); {
	case g.total.bytes > 0 && g.free.bytes < want.bytes:
		return fmt.Errorf("%w: new entries need %d MiB free", store.ErrFull, want.bytes>>20+1)
	case g.total.inodes > 0 && g.free.inodes < want.inodes:
		return fmt.Errorf("%w: new entries need %d free inodes", store.ErrFull, want.inodes)
	}
	return nil
}

// admit returns ErrFull unless there is room for a write that brings new entries.
func (g *guard) admit(needs room, maxAge time.Duration) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Only a fresh reading refuses a write, as room may just have been made.
	if g.check(1, needs, maxAge) == nil {
		return nil
	}
	g.refused = needs
	return g.refusalLocked()
}

// refusal returns the reason why new entries are refused, if they are.
func (g *guard) refusal() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.refusalLocked()
}

func (g *guard) refusalLocked() error {
	err := g.check(1, g.refused, 0)
	if err == nil {
		g.refused = room{}
	} else if time.Since(g.warnedAt) >= time.Minute {
		g.warnedAt = time.Now()
		g.logger.Error("the disk is nearly full; new entries are refused until there is room", "folder", g.dir, "error", err)
	}
	return err
}

// count adds to what the queue needs.
func (g *guard) count(needs room) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queued = g.queued.plus(needs)
}

// low reports whether the disk is within a second reserve of refusing entries.
func (g *guard) low() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.check(2, room{}, 0) != nil
}

// watch calls makeRoom each time that the disk runs low, since other programs fill it
// too. If it is low already, the first call ends before watch returns.
func (g *guard) watch(makeRoom func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	wasLow := false
	look := func() {
		low := g.low()
		if low && !wasLow {
			if err := makeRoom(ctx); err != nil && ctx.Err() == nil {
				g.logger.Warn("the disk is low on room, and clean-up failed", "folder", g.dir, "error", err)
			}
		}
		wasLow = low
		_ = g.refusal() // It logs the reason.
	}
	look()
	var watching sync.WaitGroup
	watching.Go(func() {
		for store.Pause(ctx, guardPoll) == nil {
			look()
		}
	})
	return func() error {
		cancel()
		watching.Wait()
		return nil
	}
}

// A volume is a filesystem that can do two things which a [vfs.FS] has no calls for.
type volume interface {
	// inodes returns zeros if the filesystem has no limit on them.
	inodes(dir string) (total, free int64)
	// shrink gives back the room that was set aside past a file's end.
	shrink(name string) error
}

// system is the machine's own filesystem.
type system struct{ vfs.FS }

func (system) shrink(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	return os.Truncate(name, info.Size())
}
