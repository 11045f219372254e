package local

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func tentative(n int, value []byte) store.Item {
	item := itemAt(n, value)
	item.Tentative = true
	return item
}

func queueLength(t *testing.T, db *DB) (n int) {
	for after, done := (store.QueueKey{}), false; !done; {
		items, next, end, err := db.queue.Scan(t.Context(), "demo", after, 1000)
		must.OK(t, err)
		n, after, done = n+len(items), next, end
	}
	return n
}

func TestATentativeItemIsDurableOnceAnythingCountsOnIt(t *testing.T) {
	item := tentative(0, []byte("x"))
	swapHead := func(ctx context.Context, db *DB) error { return db.state.Swap(ctx, "demo", store.Head, "", "1", nil) }
	for name, test := range map[string]struct {
		then func(context.Context, *DB) error
		want int
	}{
		"nothing": {func(context.Context, *DB) error { return nil }, 0},
		"a head":  {swapHead, 1},
		"a sync":  {func(ctx context.Context, db *DB) error { return db.Store().Sync(ctx, "demo", item.Key) }, 1},
		"closing": {func(_ context.Context, db *DB) error { return db.Close() }, 1},
		"its deletion": {func(ctx context.Context, db *DB) error {
			return errors.Join(db.queue.Delete(ctx, "demo", []store.QueueKey{item.Key}), swapHead(ctx, db))
		}, 0},
	} {
		m := newMachine()
		db := openOn(t, m, "data")
		must.OK(t, db.queue.Put(t.Context(), "demo", item))
		if queueLength(t, db) != 1 {
			t.Fatal("a scan doesn't see the item")
		}
		must.OK(t, test.then(t.Context(), db))
		if got := queueLength(t, openOn(t, m.afterPowerCut(0, 0), "data")); got != test.want {
			t.Errorf("after %s and a power cut, the queue holds %d items, want %d", name, got, test.want)
		}
	}
}

func TestAFullDiskFailsOnlyTheSyncOfAnItemThatItLacks(t *testing.T) {
	var full atomic.Bool
	s := openOn(t, before(newMachine(), func(op errorfs.Op) error {
		if full.Load() && op.Kind == errorfs.OpFileWrite {
			return syscall.ENOSPC
		}
		return nil
	}), "data").Store()
	ctx, safe, late := t.Context(), tentative(0, []byte("x")), tentative(1, []byte("x"))
	must.OK(t, errors.Join(s.Queue.Put(ctx, "demo", safe), s.State.Swap(ctx, "demo", store.Head, "", "1", nil), s.Queue.Put(ctx, "demo", late)))
	full.Store(true)
	if err := s.Sync(ctx, "demo", late.Key); !errors.Is(err, store.ErrFull) {
		t.Errorf("the item that found no room gave %v", err)
	}
	err := s.Sync(ctx, "demo", safe.Key)
	full.Store(false)
	must.OK(t, err)
	must.Eventually(t, "the other is synced too", func() bool { return s.Sync(ctx, "demo", late.Key) == nil })
}

func TestTentativeItemsTakeBoundedMemory(t *testing.T) {
	const items = maxCached/spillOver + 8
	db, value := openOn(t, vfs.Default, t.TempDir()), make([]byte, spillOver)
	for n := range items {
		must.OK(t, db.queue.Put(t.Context(), "demo", tentative(n, value)))
	}
	if got := queueLength(t, db); got != items || db.queue.cached > maxCached {
		t.Errorf("%d of %d items can be read, and %d bytes are in memory", got, items, db.queue.cached)
	}
}

func TestAReceiptIsSeenDuringItsSyncWhichOthersWaitFor(t *testing.T) {
	db, gate := openGated(t)
	s, receipt := db.Store(), store.Record{Key: store.RecordKey{Type: store.Receipt}, Value: []byte("value")}
	gate.Lock()
	ended := make(chan error, 2)
	go func() { ended <- s.Records.Put(t.Context(), "demo", []store.Record{receipt}) }()
	_, err := s.Records.Await(t.Context(), "demo", receipt.Key)
	found, getErr := s.Records.Get(t.Context(), "demo", []store.RecordKey{receipt.Key})
	go func() { ended <- s.Sync(t.Context(), "demo", store.QueueKey{}) }()
	time.Sleep(10 * time.Millisecond)
	early := len(ended)
	gate.Unlock()
	must.OK(t, errors.Join(err, getErr, <-ended, <-ended))
	if found[0] == nil || early > 0 {
		t.Errorf("during the sync a look-up gave %q, and %d of Put and Sync returned", found[0], early)
	}
}

func TestATicketsURLOutlastsAPowerCutThoughNoRoundRan(t *testing.T) {
	const config = "logs: {demo: {origin: example.com/demo, writers: anyone, shards: 1}}"
	m := newMachine()
	stack := logtest.Start(t, logtest.Options{Config: config, Store: openOn(t, m, "data").Store(), Logger: quiet()})
	stack.Pause()
	accepted := logtest.At(t, stack.LogURL("demo")).Post("add", "entry", logtest.Async)
	accepted.Is(http.StatusAccepted)
	if got := queueLength(t, openOn(t, m.afterPowerCut(0, 0), "data")); got != 1 {
		t.Errorf("after a power cut the queue holds %d items", got)
	}
}

func TestADraftShowsNothingAndChangesNoWrite(t *testing.T) {
	key := store.PublicKey("demo", "tile/0/000.p/1")
	for name, test := range map[string]struct {
		before, put, want string
		err               error
		syncs             int64
	}{
		"used":         {put: "draft", want: "draft"},
		"never used":   {},
		"other bytes":  {put: "other", want: "other", syncs: 1},
		"a tile is in": {before: "first", put: "draft", want: "first", err: store.ErrConflict},
	} {
		t.Run(name, func(t *testing.T) {
			var syncs atomic.Int64
			m := newMachine()
			s := openOn(t, before(m, func(op errorfs.Op) error {
				if isSync(op) && strings.Contains(op.Path, TempPath+"/") {
					syncs.Add(1)
				}
				return nil
			}), "data").Store()
			if test.before != "" {
				_, err := s.Objects.Put(t.Context(), key, store.Object{Data: []byte(test.before)}, "")
				must.OK(t, err)
			}
			discard := s.Draft(key, []byte("draft"))
			if seen, _, _ := s.Objects.Get(t.Context(), key); string(seen) != test.before {
				t.Errorf("a reader saw %q", seen)
			}
			if syncs.Store(0); test.put != "" {
				if _, err := s.Objects.Put(t.Context(), key, store.Object{Data: []byte(test.put)}, ""); !errors.Is(err, test.err) || syncs.Load() != test.syncs {
					t.Errorf("the write gave %v, and synced %d files", err, syncs.Load())
				}
			}
			discard()
			if left, err := m.List("data/" + TempPath); err != nil || len(left) > 0 {
				t.Errorf("temporary files are left: %v, %v", left, err)
			}
			if got, _, _ := openOn(t, m.afterPowerCut(0, 0), "data").objects.Get(t.Context(), key); string(got) != test.want {
				t.Errorf("after a power cut the tile holds %q, want %q", got, test.want)
			}
		})
	}
}
