package logstore

import (
	"context"
	"time"

	"github.com/kiln-log/kiln/internal/store"
)

// orderedTag replaces the first two random bytes in the key of an item that must be logged in its
// writer's order. A key that has those bytes by chance is treated alike, which at worst delays its item.
const orderedTag = "or"

// clockSkew is how far a frontend's clock is taken to be from the reader's, at most.
const clockSkew = time.Second

// Ordered returns the key for an item that must be logged in its writer's order. All such items
// share a shard, as keys give an order only within one. It is the first shard, which every log
// has: one chosen by writer would change with the number of shards.
func Ordered(key store.QueueKey) store.QueueKey {
	copy(key.ID[8:], orderedTag)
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
// Past the first page it holds back ordered items that may have been queued since the call began. The
// writer's previous item may have landed in a page that was already read, and must be logged first.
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
