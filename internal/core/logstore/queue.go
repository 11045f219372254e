package logstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

// Enqueue stores a copy of a ticket under a key of its own.
func (l LogStore) Enqueue(ctx context.Context, key store.QueueKey, ticket TicketID, entries [][]byte) error {
	return l.enqueue(ctx, key, ticket, entries, false)
}

// EnqueueUnsynced is like Enqueue, but may return before the item is durable. A power cut can lose
// the item until a round commits it or [LogStore.Sync] returns, so its writer must be promised
// nothing before then.
func (l LogStore) EnqueueUnsynced(ctx context.Context, key store.QueueKey, ticket TicketID, entries [][]byte) error {
	return l.enqueue(ctx, key, ticket, entries, l.Store.Sync != nil)
}

// Sync returns once an item that was enqueued unsynced is durable. With no such item, it does
// the same for the receipts that were seen.
func (l LogStore) Sync(ctx context.Context, key store.QueueKey) error {
	if l.Store.Sync == nil {
		return nil
	}
	return during("syncing the queue", l.Store.Sync(ctx, l.Name, key))
}

func (l LogStore) enqueue(ctx context.Context, key store.QueueKey, ticket TicketID, entries [][]byte, tentative bool) error {
	item := NewItem(ticket, entries, l.Store.SpillOver)
	item.needs = l.meets()
	if item.Spilled {
		// A crash after this write leaves an orphan, which clean-up removes. The
		// key is ours alone, so a conflict is with a retry of this very write.
		if err := l.putPrivate(ctx, store.SpillKey(l.Name, key), item.Body, ""); unless(err, store.ErrConflict) != nil {
			return fmt.Errorf("spilling a ticket's body: %w", err)
		}
	}
	return during("storing a queue item", l.Store.Queue.Put(ctx, l.Name, store.Item{Key: key, Value: item.Encode(), Tentative: tentative}))
}

// meets returns the needs that this log meets.
func (l LogStore) meets() (n needs) {
	if l.Private {
		n |= needsPrivate
	}
	if l.Stamps {
		n |= needsStamper
	}
	if l.Layout.Bodies {
		n |= needsSalt
	}
	return n
}

// Items returns the stored value of each queue item, or nil if it is absent.
func (l LogStore) Items(ctx context.Context, keys []store.QueueKey) ([][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	values, err := l.Store.Queue.Get(ctx, l.Name, keys)
	return values, during("reading queue items", err)
}

// Entries returns an item's entries, given the key that it was enqueued under.
// A spilled body that is missing counts as [ErrDamaged], and so does an item that
// this log would misread or publish.
func (l LogStore) Entries(ctx context.Context, key store.QueueKey, item Item) ([][]byte, error) {
	// An item that was meant for a public log does no harm in a private one.
	if meets := l.meets(); item.needs != meets && item.needs|needsPrivate != meets {
		return nil, fmt.Errorf("the item was queued under a config with another kind or privacy, so it counts as %w", ErrDamaged)
	}
	if item.Spilled {
		var err error
		item.Body, _, err = l.Store.Objects.Get(ctx, store.SpillKey(l.Name, key))
		if errors.Is(err, store.ErrNotFound) {
			return nil, fmt.Errorf("the spilled body is missing, so the item is %w", ErrDamaged)
		}
		if err != nil {
			return nil, fmt.Errorf("reading a spilled body: %w", err)
		}
	}
	return item.Entries()
}

// pageBytes bounds the reads that only look at the queue.
const pageBytes = 4 << 20

// ReadQueue returns up to n items that follow a key in its shard, oldest first, and
// whether they reach its end. It returns none only there.
func (l LogStore) ReadQueue(ctx context.Context, after store.QueueKey, n int) (items []store.Item, done bool, err error) {
	return l.readQueue(ctx, after, n, pageBytes, 0, func(store.QueueKey, bool) bool { return false })
}

// readQueue is ReadQueue with a limit of maxBytes. It leaves out the items for which skip is true, and
// they count towards neither limit. extra is about how many those are, so that one page may be enough.
func (l LogStore) readQueue(ctx context.Context, after store.QueueKey, n, maxBytes, extra int, skip func(key store.QueueKey, firstPage bool) bool) (items []store.Item, done bool, err error) {
	for size, first := 0, true; !done && len(items) < n && size < maxBytes; first = false {
		var page []store.Item
		if page, after, done, err = l.Store.Queue.Scan(ctx, l.Name, after, n-len(items)+extra); err != nil {
			return nil, false, fmt.Errorf("scanning the queue: %w", err)
		}
		for _, item := range page {
			if skip(item.Key, first) {
				continue
			}
			if len(items) == n || size >= maxBytes {
				return items, false, nil
			}
			items, size = append(items, item), size+len(item.Value)
		}
	}
	return items, done, nil
}

// ScanShard shows a whole shard, a page at a time, and says of each item whether its ticket
// has a receipt. It stops at visit's error.
func (l LogStore) ScanShard(ctx context.Context, shard uint8, visit func(items []store.Item, logged []bool) error) error {
	for after := (store.QueueKey{Shard: shard}); ; {
		items, done, err := l.ReadQueue(ctx, after, 1000)
		if err != nil || len(items) == 0 {
			return err
		}
		logged, err := l.HasReceipts(ctx, items)
		if err == nil {
			err = visit(items, logged)
		}
		if err != nil || done {
			return err
		}
		after = items[len(items)-1].Key
	}
}

// HasReceipts reports, for each item, whether its ticket has a receipt.
func (l LogStore) HasReceipts(ctx context.Context, items []store.Item) ([]bool, error) {
	keys := make([]store.RecordKey, len(items))
	for i, stored := range items {
		// An item that doesn't decode gets the zero ticket, which has no receipt.
		item, _ := DecodeItem(stored.Value)
		keys[i] = ReceiptKey(item.Ticket)
	}
	return l.HasRecords(ctx, keys)
}

// RemoveItems deletes items, and then the bodies of those among them that spilled.
func (l LogStore) RemoveItems(ctx context.Context, keys, spilled []store.QueueKey) error {
	if len(keys) == 0 {
		return nil
	}
	if err := l.Store.Queue.Delete(ctx, l.Name, keys); err != nil {
		return fmt.Errorf("deleting queue items: %w", err)
	}
	return l.RemoveSpills(ctx, spilled)
}

// StaleItems is a set of queue items whose tickets have receipts. The value says
// whether the item's body spilled.
type StaleItems map[store.QueueKey]bool

// RemoveStale is [LogStore.RemoveItems] for stale items.
func (l LogStore) RemoveStale(ctx context.Context, stale StaleItems) error {
	keys := slices.SortedFunc(maps.Keys(stale), store.QueueKey.Compare)
	spilled := slices.DeleteFunc(slices.Clone(keys), func(key store.QueueKey) bool { return !stale[key] })
	return l.RemoveItems(ctx, keys, spilled)
}

// RemoveSpills deletes the spilled bodies of some items.
func (l LogStore) RemoveSpills(ctx context.Context, items []store.QueueKey) error {
	if len(items) == 0 {
		return nil
	}
	bodies := make([]string, len(items))
	for i, key := range items {
		bodies[i] = store.SpillKey(l.Name, key)
	}
	return during("deleting spilled bodies", l.Store.Objects.Delete(ctx, bodies))
}

// Park moves items to the parked shard, and leaves their bodies where they are.
// Doing it twice is harmless.
func (l LogStore) Park(ctx context.Context, keys []store.QueueKey) error {
	values, err := l.Items(ctx, keys)
	if err != nil {
		return err
	}
	err = wait.Each(ctx, values, 16, func(ctx context.Context, i int, value []byte) error {
		if value == nil {
			return nil
		}
		return l.Store.Queue.Put(ctx, l.Name, store.Item{Key: keys[i].In(store.Parked), Value: value})
	})
	if err != nil {
		return fmt.Errorf("parking queue items: %w", err)
	}
	return l.RemoveItems(ctx, keys, nil)
}

// An ItemState is where a queue item is.
type ItemState int

// The states of an item.
const (
	Gone ItemState = iota
	Queued
	Parked
)

// FindItem returns an item and its place. It looks in the order in which parking moves
// an item, so it can't miss one that is on its way.
func (l LogStore) FindItem(ctx context.Context, key store.QueueKey) (_ ItemState, item []byte, _ error) {
	for _, place := range []ItemState{Queued, Parked} {
		values, err := l.Items(ctx, []store.QueueKey{key})
		if err != nil {
			return place, nil, err
		}
		if values[0] != nil {
			return place, values[0], nil
		}
		key = key.In(store.Parked)
	}
	return Gone, nil, nil
}

// A Backlog describes the front of some shards.
type Backlog struct {
	// Items reports whether they hold anything, stale items included.
	Items bool
	// Age is how long the oldest ticket has waited for its receipt.
	Age time.Duration
}

// Backlog looks at the shards from first up to end. Telling a waiting ticket
// from a stale one costs reads, so ages below ignore are reported as 0.
func (l LogStore) Backlog(ctx context.Context, first, end int, now time.Time, ignore time.Duration) (Backlog, error) {
	shards := make([]Backlog, max(end-first, 0))
	err := wait.Each(ctx, shards, store.MaxShards, func(ctx context.Context, i int, _ Backlog) (err error) {
		shards[i], err = l.shardBacklog(ctx, store.QueueKey{Shard: uint8(first + i)}, now, ignore)
		return err
	})
	var all Backlog
	for _, b := range shards {
		all = Backlog{all.Items || b.Items, max(all.Age, b.Age)}
	}
	return all, err
}

// backlogDepth is how many items of a shard Backlog checks for receipts.
const backlogDepth = 100

func (l LogStore) shardBacklog(ctx context.Context, start store.QueueKey, now time.Time, ignore time.Duration) (Backlog, error) {
	items, _, err := l.ReadQueue(ctx, start, 1)
	if len(items) == 0 || now.Sub(items[0].Key.Time()) < ignore {
		return Backlog{Items: len(items) > 0}, err
	}
	items, done, err := l.ReadQueue(ctx, start, backlogDepth)
	if len(items) == 0 {
		return Backlog{}, err
	}
	// An item of a newer format waits for a newer version, and holds up no other.
	items = slices.DeleteFunc(items, func(stored store.Item) bool {
		_, err := DecodeItem(stored.Value)
		return errors.Is(err, ErrNewer)
	})
	logged, err := l.HasReceipts(ctx, items)
	if err != nil {
		return Backlog{}, err
	}
	oldest := slices.Index(logged, false)
	if oldest < 0 && (done || len(items) == 0) {
		return Backlog{Items: true}, nil
	}
	if oldest < 0 {
		// Whatever waits behind these has waited no longer than the last of them.
		oldest = len(items) - 1
	}
	return Backlog{true, max(now.Sub(items[oldest].Key.Time()), 0)}, nil
}
