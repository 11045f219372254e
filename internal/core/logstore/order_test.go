package logstore_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A pagedQueue gives one item a page, and calls a function after each.
type pagedQueue struct {
	store.Queue
	after func()
}

func (q pagedQueue) Scan(ctx context.Context, log string, after store.QueueKey, _ int) ([]store.Item, store.QueueKey, bool, error) {
	defer q.after()
	return q.Queue.Scan(ctx, log, after, 1)
}

func TestAScanTakesNoItemAheadOfOneThatLandedBehindItsCursor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := logstore.LogStore{Store: memory.New(), Name: "demo"}
		queue := l.Store.Queue
		key := func() store.QueueKey {
			time.Sleep(time.Millisecond)
			return store.NewQueueKey(0, time.Now(), [8]byte{})
		}
		put := func(key store.QueueKey, name string) {
			must.OK(t, queue.Put(t.Context(), l.Name, store.Item{Key: key, Value: []byte(name)}))
		}
		read := func() (names string) {
			items, _, err := l.ReadQueueUpTo(t.Context(), store.QueueKey{}, 10, 100, nil, time.Now)
			must.OK(t, err)
			for _, item := range items {
				names += string(item.Value)
			}
			return names
		}
		// A writer's batch 1 is slow to land, and it sends batch 2 as soon as that has.
		slow := key()
		put(key(), "a")
		put(key(), "b")
		l.Store.Queue = pagedQueue{queue, sync.OnceFunc(func() {
			put(slow, "1")
			put(key(), "2")
		})}
		if first, second := read(), read(); first != "ab" || second != "1ab2" {
			t.Errorf("the scans gave %q and %q", first, second)
		}
		// A frontend whose clock is far ahead is not held back.
		put(store.NewQueueKey(0, time.Now().Add(time.Hour), [8]byte{}), "c")
		if got := read(); got != "1ab2c" {
			t.Errorf("the scan gave %q", got)
		}
	})
}
