package local

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

// spillWait is far longer than a writer may take from a spilled body to its item.
const spillWait = 20 * time.Second

// keptJournalsSlack is how many flushes a purge adds, to outlast the old journals that Pebble keeps.
const keptJournalsSlack = 4

// purge implements [store.Store.Purge].
func (db *DB) purge(ctx context.Context, log string) error {
	// Whatever had waited too long by now has its item in the commit below, or will never have one.
	began := time.Now()
	items := db.queue.kv
	if err := items.write(ctx, write{fill: func(b *pebble.Batch) error { return b.LogData(nil, nil) }}); err != nil {
		return err
	}
	if err := db.dropOrphans(ctx, log, began); err != nil {
		return err
	}
	return items.use(func() error {
		// Each flush starts a new journal. Pebble keeps a few old ones, and each new one replaces the oldest.
		for range items.options.MemTableStopWritesThreshold + keptJournalsSlack {
			flushed, err := items.db.AsyncFlush()
			if err != nil {
				return err
			}
			select {
			case <-flushed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return items.db.Compact(ctx, []byte{queueTable}, []byte{queueTable + 1}, false)
	})
}

// dropOrphans deletes a log's spilled bodies that have no item, unless their writers may still
// be at work at the given time.
func (db *DB) dropOrphans(ctx context.Context, log string, at time.Time) error {
	prefix := store.SpillPrefix(log)
	listed, err := db.objects.List(ctx, prefix, "", math.MaxInt)
	var orphans []string
	for _, object := range listed {
		key, badKey := store.ParseQueueKey(strings.TrimPrefix(object.Key, prefix))
		if written, ok := db.objects.spilledAt.Load(object.Key); badKey != nil || ok && at.Sub(written.(time.Time)) < spillWait {
			continue
		}
		// Parking writes the parked copy first, so this order misses no item on its way.
		if !db.queue.has(log, key) && !db.queue.has(log, key.In(store.Parked)) {
			orphans = append(orphans, object.Key)
		}
	}
	return cmp.Or(err, db.objects.Delete(ctx, orphans))
}

func (q *queue) has(log string, key store.QueueKey) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, found := search(q.of(log).shards[key.Shard], key.ID)
	return found
}
