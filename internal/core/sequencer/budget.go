package sequencer

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"
)

const (
	// shardAllowance is what a small round may take from each shard: one page.
	shardAllowance = 1 << 20
	// entryOverhead is about what an entry's hashes and records take in memory.
	entryOverhead = 256
	// maxKeptBundle is the largest partial bundle that a log keeps between rounds.
	// A larger one is read again, and counts towards its round.
	maxKeptBundle = 2 << 20
	// fullBundle is the size of a bundle of the largest entries.
	fullBundle = 16 << 20
	// largeRound has room for the largest batch, and for its bundle.
	largeRound = maxRoundBytes + maxRoundEntries*entryOverhead + fullBundle
)

// A Budget bounds the input that the rounds of all a program's logs hold at once.
// A round needs about three times its input. Small rounds have a pool of their
// own, so that no log waits for another's backlog, and so do the checks of a load.
type Budget struct{ small, large, checks *semaphore.Weighted }

// NewBudget returns a budget of 64 MiB for small rounds, two large ones, and the
// bundles of eight loads.
func NewBudget() *Budget {
	return &Budget{semaphore.NewWeighted(64 << 20), semaphore.NewWeighted(2 * largeRound), semaphore.NewWeighted(8)}
}

// errLarge means that a batch is more than a small round may take.
var errLarge = errors.New("the batch needs a large round")

func smallRound(shards int) int { return min(max(shards, 1)*shardAllowance, maxRoundBytes) }

// reserve reads a batch within the memory of a small round, or else of a large one. The
// batch holds its part of the budget until it is released.
func (op *Operation) reserve(ctx context.Context, read func(ctx context.Context, room int) (*batch, error)) (*batch, error) {
	pool, room := op.env.Budget.small, smallRound(op.head.Shards)
	if op.large {
		pool, room = op.env.Budget.large, largeRound
	}
	if err := pool.Acquire(ctx, int64(room)); err != nil {
		return nil, err
	}
	b, err := read(ctx, room)
	if err != nil {
		pool.Release(int64(room))
		if !errors.Is(err, errLarge) {
			return nil, err
		}
		op.large = true
		return op.reserve(ctx, read)
	}
	used := min(op.cost(b.tickets), room)
	pool.Release(int64(room - used))
	b.release = func() { pool.Release(int64(used)) }
	op.large = used > smallRound(op.head.Shards)
	return b, nil
}

// cost is the memory that some tickets count for, with the tree's partial bundle if
// that isn't kept between rounds.
func (op *Operation) cost(tickets []*ticket) (total int) {
	for _, t := range tickets {
		total += t.item.Size + t.item.Count*entryOverhead
	}
	if len(tickets) > 0 && op.tree.bundleSize > maxKeptBundle {
		total += op.tree.bundleSize
	}
	return total
}
