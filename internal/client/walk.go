package client

import (
	"context"
	"sync"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// window is how many bundles are being read or held at once, if the budget has room.
const window = 16

// A step is the work on one level-0 tile. Its buffers pass to a later step.
type step struct {
	tile   tiles.Tile
	hashes []byte
	first  int64
	leaves []kind.Leaf

	// share is the context in which to read the bundle, whose memory release gives back.
	share   context.Context
	release func()

	tileBuffer, bundle []byte
	err                error
	done               sync.WaitGroup
}

// walk checks the level-0 tiles over a range of entries. It calls work for each
// in parallel, and then finish for each in order.
func (v *view) walk(ctx context.Context, from, to int64, work func(context.Context, *step) error, finish func(*step) error) error {
	if from >= to {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var ring [window]step
	var memory budget.Budget
	defer func() {
		cancel()
		for i := range ring {
			ring[i].done.Wait()
		}
	}()

	next, end := from/tiles.Width, (to-1)/tiles.Width+1
	for oldest := next; oldest < end; oldest++ {
		for ; next < min(oldest+window, end); next++ {
			s := &ring[next%window]
			s.tile, s.hashes, s.leaves = tiles.At(0, next, v.size), v.edge[0], nil
			var parent []byte
			if !s.tile.Partial() {
				// A bad parent is reported in its turn, after the steps before it.
				if parent, s.err = v.parent(ctx, s.tile); s.err != nil {
					end = next + 1
					continue
				}
			}
			s.share, s.release = memory.Share(ctx)
			if !budget.TryTake(s.share, cap(s.bundle)) {
				s.bundle = nil
			}
			s.done.Go(func() {
				if parent != nil {
					s.hashes, s.err = v.readFull(ctx, s.tile, parent, s.tileBuffer)
					s.tileBuffer = s.hashes
				}
				if s.err == nil {
					s.err = work(ctx, s)
				}
			})
		}
		s := &ring[oldest%window]
		s.done.Wait()
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.err == nil || len(s.leaves) > 0 {
			if err := finish(s); err != nil {
				return err
			}
		}
		if s.err != nil {
			return s.err
		}
		s.leaves = nil
		s.release()
	}
	return nil
}
