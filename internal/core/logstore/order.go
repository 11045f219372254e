package logstore

import (
	"context"
	"time"

	"github.com/kiln-log/kiln/internal/store"
)

// orderedMark follows the time in the key of an item that must keep its place among its writer's.
// Another key that has it by chance only waits as those do.
const orderedMark = "or"

// clockSkew is how far a frontend's clock is taken to be from the reader's, at most.
const clockSkew = time.Second

// Ordered returns the key for an item that must be logged in its writer's order. All such items
// share a shard, as keys give an order only within one. It is the first shard, which every log
// has: one chosen by writer would change with the number of shards.
func Ordered(key store.QueueKey) store.QueueKey {
	copy(key.ID[8:], orderedMark)
	return key.In(OrderedShard)
}

// OrderedShard holds every item whose key is from [Ordered].
const OrderedShard = 0

// A Front is what a round may take of a shard.
type Front struct {
	Items []store.Item
	// More means that a limit left items behind, and Held that some must wait for a later scan.
	More, Held bool
}

// ReadFront returns up to n of a shard's oldest items that aren't stale, and stops once it has maxBytes.
//
// Past the first page it holds back ordered items that may have been queued since it began. The writer of one
// may have had another, which was slow to land and is behind the cursor.
func (l LogStore) ReadFront(ctx context.Context, shard uint8, n, maxBytes int, stale StaleItems, now func() time.Time) (f Front, err error) {
	since := now().Add(-clockSkew)
	var done bool
	f.Items, done, err = l.readQueue(ctx, store.QueueKey{Shard: shard}, n, maxBytes, len(stale), func(key store.QueueKey, firstPage bool) bool {
		if _, isStale := stale[key]; isStale {
			return true
		}
		held := !firstPage && key == Ordered(key) && key.Time().After(since) && key.Time().Before(now().Add(clockSkew))
		f.Held = f.Held || held
		return held
	})
	f.More = !done
	return f, err
}
