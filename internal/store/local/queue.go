package local

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// maxItems and maxBytes bound one log's queue. Parked items don't count, and
	// aren't refused: parking is how a stuck queue gets shorter.
	maxItems = 200_000
	maxBytes = 512 << 20
	// maxCached bounds the values that are kept in memory, for all logs together.
	maxCached = 48 << 20
	// pageBytes ends a page of a scan.
	pageBytes = 1 << 20
)

// queue mirrors the keys of the items in memory. Every round scans from
// a shard's start, where Pebble would step over each item that was ever deleted
// and not yet compacted.
type queue struct {
	kv      *kv
	measure func(item []byte) (entries, bytes int) // may be nil

	mu     sync.Mutex
	logs   map[string]*logQueue
	cached int // the bytes of the values in memory
}

type logQueue struct {
	shards [256][]queued // each in order
	// items and bytes include the writes that are under way.
	items, bytes int
}

type queued struct {
	id     [16]byte
	size   int    // 0 marks an item that is being removed
	value  []byte // nil if it is only on disk
	needs  room
	commit *group // nil unless it was tentative
}

// entryFor also reports whether the item's body has spilled.
func (q *queue) entryFor(item store.Item) (_ queued, spilled bool) {
	entries, size := 1, len(item.Value)
	if q.measure != nil {
		entries, size = q.measure(item.Value)
	}
	return queued{id: item.Key.ID, size: len(item.Value), needs: roomFor(entries, size)}, size > len(item.Value)
}

func search(shard []queued, id [16]byte) (int, bool) {
	return slices.BinarySearchFunc(shard, id, func(q queued, id [16]byte) int { return bytes.Compare(q.id[:], id[:]) })
}

func queueKey(b []byte, log string, key store.QueueKey) []byte {
	return key.Append(appendPrefix(b, queueTable, log))
}

func loadQueue(k *kv, measure func([]byte) (int, int)) (*queue, error) {
	q := &queue{kv: k, measure: measure, logs: map[string]*logQueue{}}
	return q, k.each(queueTable, func(key, value []byte) error {
		log, rest, _ := bytes.Cut(key[1:], []byte{0})
		if len(rest) != store.QueueKeySize {
			return fmt.Errorf("a key is %w: %.100q", errMalformed, key)
		}
		l, item := q.of(string(log)), store.Item{Key: store.QueueKeyFrom([store.QueueKeySize]byte(rest)), Value: bytes.Clone(value)}
		entry, _ := q.entryFor(item)
		q.insert(l, item, entry)
		q.count(l, item.Key.Shard, entry, +1)
		return nil
	})
}

// The five methods below need q.mu.

func (q *queue) of(log string) *logQueue {
	if q.logs[log] == nil {
		q.logs[log] = new(logQueue)
	}
	return q.logs[log]
}

// count adds an item to the totals, or with a sign of -1 takes it off.
func (q *queue) count(l *logQueue, shard uint8, entry queued, sign int) {
	if shard < store.MaxShards {
		needs := entry.needs
		if l.items == 0 || l.items+sign == 0 {
			needs.inodes += logInodes
		}
		l.items += sign
		l.bytes += sign * entry.size
		q.kv.disk.count(needs.times(int64(sign)))
	}
}

// insert leaves it to the caller to count the item. It keeps the value in memory if
// there is room, or if the disk may not have it yet.
func (q *queue) insert(l *logQueue, item store.Item, entry queued) {
	shard := &l.shards[item.Key.Shard]
	i, found := search(*shard, item.Key.ID)
	if found {
		q.forget(l, item.Key.Shard, &(*shard)[i])
	} else {
		*shard = slices.Insert(*shard, i, queued{})
	}
	if item.Tentative || q.canCache(item) {
		entry.value = item.Value
		q.cached += cap(item.Value)
	}
	(*shard)[i] = entry
}

func (q *queue) canCache(item store.Item) bool {
	return item.Key.Shard < store.MaxShards && q.cached+cap(item.Value) <= maxCached
}

func (q *queue) forget(l *logQueue, shard uint8, entry *queued) {
	q.count(l, shard, *entry, -1)
	q.cached -= cap(entry.value)
	entry.size, entry.value = 0, nil
}

func (q *queue) Put(ctx context.Context, log string, item store.Item) error {
	entry, spilled := q.entryFor(item)
	l, cacheable, err := q.admit(log, item, entry, spilled)
	if err != nil {
		return err
	}
	fill := func(b *pebble.Batch) error {
		var key [maxKey]byte
		return b.Set(queueKey(key[:0], log, item.Key), item.Value, nil)
	}
	finish := func(err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if err == nil {
			q.insert(l, item, entry)
		} else {
			q.count(l, item.Key.Shard, entry, -1)
		}
	}
	if item.Tentative = item.Tentative && cacheable; !item.Tentative {
		return q.kv.write(ctx, write{fill: fill, finish: finish})
	}
	// The item is in line before a scan can see it, so any head that lists it is
	// behind it in the journal.
	entry.commit, err = q.kv.join(ctx, write{fill: fill, held: len(item.Value)})
	finish(err)
	return err
}

// sync returns once an item is durable, if it is queued.
func (q *queue) sync(ctx context.Context, log string, key store.QueueKey) (found bool, err error) {
	var commit *group
	q.mu.Lock()
	shard := q.of(log).shards[key.Shard]
	i, found := search(shard, key.ID)
	if found {
		commit = shard[i].commit
	}
	q.mu.Unlock()
	if commit == nil {
		return found, nil
	}
	return true, q.kv.await(ctx, commit)
}

// admit counts an item in, if the queue and the disk have room for it. It reports
// whether memory has too.
func (q *queue) admit(log string, item store.Item, entry queued, spilled bool) (_ *logQueue, cacheable bool, _ error) {
	counted := item.Key.Shard < store.MaxShards
	// To refuse an item whose body was admitted would leave that on the disk for nothing.
	if counted && !spilled {
		if err := q.kv.disk.admit(entry.needs, diskPoll); err != nil {
			return nil, false, err
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.of(log)
	if counted && (l.items >= maxItems || l.bytes+entry.size > maxBytes) {
		return nil, false, fmt.Errorf("%w: the log's queue holds %d items and %d MiB", store.ErrBusy, l.items, l.bytes>>20)
	}
	q.count(l, item.Key.Shard, entry, +1)
	return l, q.canCache(item), nil
}

func (q *queue) Scan(ctx context.Context, log string, after store.QueueKey, limit int) ([]store.Item, store.QueueKey, bool, error) {
	q.mu.Lock()
	shard := q.of(log).shards[after.Shard]
	i, found := search(shard, after.ID)
	if found {
		i++
	}
	keys := make([]store.QueueKey, 0, max(min(limit, len(shard)-i), 0))
	for size := 0; i < len(shard) && len(keys) < limit && size < pageBytes; i++ {
		after.ID = shard[i].id
		keys, size = append(keys, after), size+shard[i].size
	}
	q.mu.Unlock()
	values, err := q.Get(ctx, log, keys)
	items := make([]store.Item, 0, len(values))
	for j, value := range values {
		if value != nil {
			items = append(items, store.Item{Key: keys[j], Value: value})
		}
	}
	return items, after, i == len(shard), err
}

func (q *queue) Get(_ context.Context, log string, keys []store.QueueKey) ([][]byte, error) {
	values := make([][]byte, len(keys))
	var uncached []int
	q.mu.Lock()
	l := q.of(log)
	for i, key := range keys {
		if j, found := search(l.shards[key.Shard], key.ID); found && l.shards[key.Shard][j].value != nil {
			values[i] = l.shards[key.Shard][j].value
		} else {
			uncached = append(uncached, i)
		}
	}
	q.mu.Unlock()
	return values, q.kv.get(values, uncached, func(b []byte, i int) []byte { return queueKey(b, log, keys[i]) })
}

func (q *queue) Delete(ctx context.Context, log string, keys []store.QueueKey) error {
	if len(keys) == 0 {
		return nil
	}
	return q.kv.write(ctx, write{
		lazy: true,
		fill: func(b *pebble.Batch) error {
			var buf [maxKey]byte
			for _, key := range keys {
				if err := b.Delete(queueKey(buf[:0], log, key), nil); err != nil {
					return err
				}
			}
			return nil
		},
		finish: func(err error) {
			if err == nil {
				q.remove(log, keys)
			}
		},
	})
}

func (q *queue) remove(log string, keys []store.QueueKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.of(log)
	touched := map[uint8]bool{}
	for _, key := range keys {
		shard := l.shards[key.Shard]
		if i, found := search(shard, key.ID); found && shard[i].size > 0 {
			q.forget(l, key.Shard, &shard[i])
			touched[key.Shard] = true
		}
	}
	for n := range touched {
		l.shards[n] = slices.DeleteFunc(l.shards[n], func(entry queued) bool { return entry.size == 0 })
	}
}
