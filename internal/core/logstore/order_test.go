package logstore_test

import (
	"context"
	"fmt"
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
			// The frontend's clock is behind the reader's.
			return logstore.Ordered(store.NewQueueKey(3, time.Now().Add(-900*time.Millisecond), [8]byte{}))
		}
		put := func(key store.QueueKey, name string) {
			must.OK(t, queue.Put(t.Context(), l.Name, store.Item{Key: key, Value: []byte(name)}))
		}
		read := func() (names string) {
			front := must.Get(l.ReadFront(t.Context(), 0, 10, 100, nil, time.Now))
			for _, item := range front.Items {
				names += string(item.Value)
			}
			if front.More || front.Held {
				names += fmt.Sprintf(" more=%t held=%t", front.More, front.Held)
			}
			return names
		}
		// A writer's batch 1 is slow to land, and it sends batch 2 as soon as that has.
		slow := key()
		put(key(), "a")
		put(store.NewQueueKey(0, time.Now(), [8]byte{}), "b")
		l.Store.Queue = pagedQueue{queue, sync.OnceFunc(func() {
			put(slow, "1")
			put(key(), "2")
		})}
		if got := read(); got != "ab more=false held=true" {
			t.Errorf("the scan gave %q", got)
		}
		// A frontend whose clock is far ahead is not held back.
		put(logstore.Ordered(store.NewQueueKey(0, time.Now().Add(time.Hour), [8]byte{})), "c")
		if time.Sleep(time.Second); read() != "1a2bc" {
			t.Errorf("a second later, the scan gave %q", read())
		}
	})
}
