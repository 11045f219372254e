package local

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

func itemAt(n int, value []byte) store.Item {
	return store.Item{Key: store.NewQueueKey(0, time.UnixMicro(int64(n+1)), [8]byte{}), Value: value}
}

// A gate holds up and counts the syncs of Pebble's journals.
type gate struct {
	sync.RWMutex
	syncs atomic.Int64
}

func openGated(t *testing.T) (*DB, *gate) {
	g := new(gate)
	db := openOn(t, before(vfs.NewMem(), func(op errorfs.Op) error {
		if isSync(op) && strings.HasSuffix(op.Path, ".log") {
			g.syncs.Add(1)
			g.RLock()
			defer g.RUnlock()
		}
		return nil
	}), "data")
	g.syncs.Store(0)
	return db, g
}

func TestNothingThatAReplayCannotMakeIsSeenBeforeItIsSynced(t *testing.T) {
	ctx, value := t.Context(), []byte("value")
	item, born := itemAt(0, value), store.Record{Key: store.RecordKey{Type: store.BornRecord}, Value: value}
	for name, test := range map[string]struct {
		write func(store.Store) error
		read  func(store.Store) ([][]byte, error)
	}{
		"item": {
			func(s store.Store) error { return s.Queue.Put(ctx, "demo", item) },
			func(s store.Store) ([][]byte, error) { return s.Queue.Get(ctx, "demo", []store.QueueKey{item.Key}) },
		},
		"head": {
			func(s store.Store) error { return s.State.Swap(ctx, "demo", store.Head, "", "1", value) },
			func(s store.Store) ([][]byte, error) {
				value, _, err := s.State.Get(ctx, "demo", store.Head)
				return [][]byte{value}, err
			},
		},
		"born record": {
			func(s store.Store) error { return s.Records.Put(ctx, "demo", []store.Record{born}) },
			func(s store.Store) ([][]byte, error) { return s.Records.Get(ctx, "demo", []store.RecordKey{born.Key}) },
		},
	} {
		db, gate := openGated(t)
		gate.Lock()
		written := make(chan error)
		go func() { written <- test.write(db.Store()) }()
		must.Eventually(t, "the sync has begun", func() bool { return gate.syncs.Load() > 0 })
		time.Sleep(10 * time.Millisecond)
		early, err := test.read(db.Store())
		gate.Unlock()
		must.OK(t, errors.Join(err, <-written))
		if late, err := test.read(db.Store()); err != nil || early[0] != nil || late[0] == nil {
			t.Errorf("the %s was %q during its sync and %q after it, %v", name, early, late, err)
		}
	}
}

func TestWritersShareASyncAndOneWhoLeavesFailsNoOther(t *testing.T) {
	const writers = 50
	db, gate := openGated(t)
	gate.Lock()
	hasty, hangUp := context.WithCancel(t.Context())
	patient, left := make(chan error, writers), make(chan error)
	put := func(ctx context.Context, n int, result chan error) {
		result <- db.queue.Put(ctx, "demo", itemAt(n, []byte("x")))
	}
	go put(t.Context(), 0, patient)
	must.Eventually(t, "the first sync has begun", func() bool { return gate.syncs.Load() == 1 })
	go put(hasty, writers, left)
	for n := 1; n < writers; n++ {
		go put(t.Context(), n, patient)
	}
	must.Eventually(t, "all have joined the next group", func() bool {
		k := db.queue.kv
		k.mu.Lock()
		defer k.mu.Unlock()
		return k.next != nil && len(k.next.writes) == writers
	})
	hangUp()
	if err := <-left; !errors.Is(err, context.Canceled) {
		t.Errorf("the writer who left got %v", err)
	}
	gate.Unlock()
	for range writers {
		must.OK(t, <-patient)
	}
	if syncs := gate.syncs.Load(); syncs != 2 {
		t.Errorf("%d writers took %d syncs, want 2", writers+1, syncs)
	}
}

func TestAnAbandonedSwapStillExcludesOthers(t *testing.T) {
	db, gate := openGated(t)
	gate.Lock()
	hasty, hangUp := context.WithCancel(t.Context())
	results := make(chan error)
	go func() { results <- db.state.Swap(hasty, "demo", store.Head, "", "first", nil) }()
	must.Eventually(t, "the sync has begun", func() bool { return gate.syncs.Load() == 1 })
	hangUp()
	<-results
	go func() { results <- db.state.Swap(t.Context(), "demo", store.Head, "", "second", nil) }()
	time.Sleep(10 * time.Millisecond)
	gate.Unlock()
	if err := <-results; !errors.Is(err, store.ErrConflict) {
		t.Errorf("the second swap got %v", err)
	}
}

func TestAHeadMakesEarlierDeletionsDurable(t *testing.T) {
	m, item := newMachine(), itemAt(0, []byte("x"))
	s := openOn(t, m, "data").Store()
	must.OK(t, s.Queue.Put(t.Context(), "demo", item))
	must.OK(t, s.Queue.Delete(t.Context(), "demo", []store.QueueKey{item.Key}))
	must.OK(t, s.State.Swap(t.Context(), "demo", store.Head, "", "1", nil))
	items, _, _, err := openOn(t, m.afterPowerCut(0, 0), "data").queue.Scan(t.Context(), "demo", store.QueueKey{}, 10)
	if err != nil || len(items) > 0 {
		t.Errorf("after a power cut the queue holds %v, %v", items, err)
	}
}

func TestAConflictMakesALeftoverFileDurable(t *testing.T) {
	m, key := newMachine(), store.PublicKey("demo", "tile/0/000.p/1")
	must.OK(t, m.MkdirAll("data/public/logs/demo/tile/0/000.p", 0o755))
	f, err := m.Create("data/"+key, vfs.WriteCategoryUnspecified)
	must.OK(t, err)
	must.OK(t, errors.Join(f.Sync(), f.Close()))
	if _, err := openOn(t, m, "data").objects.Put(t.Context(), key, store.Object{}, ""); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("got %v, want a conflict", err)
	}
	_, _, err = openOn(t, m.afterPowerCut(0, 0), "data").objects.Get(t.Context(), key)
	must.OK(t, err)
}

func TestAFoldersFailedSyncIsNeverTriedAgain(t *testing.T) {
	var syncs atomic.Int64
	db := openOn(t, before(vfs.NewMem(), func(op errorfs.Op) error {
		if isSync(op) && strings.HasSuffix(op.Path, "logs/demo") && syncs.Add(1) == 1 {
			return syscall.EIO
		}
		return nil
	}), "data")
	for range 2 {
		if _, err := db.objects.Put(t.Context(), store.PublicKey("demo", "checkpoint"), store.Object{}, ""); !errors.Is(err, syscall.EIO) {
			t.Errorf("got %v, want the sync's error", err)
		}
	}
	must.Fail(t, db.Store().Trouble(), "a sync failed")
}

func TestClosingOnAFullDiskNeitherHangsNorFails(t *testing.T) {
	var full atomic.Bool
	db, err := open(before(vfs.NewMem(), func(op errorfs.Op) error {
		if full.Load() && op.Kind == errorfs.OpFileWrite {
			return syscall.ENOSPC
		}
		return nil
	}), "data", quiet(), hooks)
	must.OK(t, err)
	full.Store(true)
	defer full.Store(false)
	if put, closed := db.queue.Put(t.Context(), "demo", itemAt(0, []byte("x"))), db.Close(); !errors.Is(put, store.ErrFull) || closed != nil {
		t.Errorf("Put gave %v, and Close %v", put, closed)
	}
	if err := db.Store().Trouble(); !errors.Is(err, store.ErrFull) {
		t.Errorf("while a write waits for room, the trouble is %v", err)
	}
}

// halfFull takes half of each write, and then has no room.
type halfFull struct{ vfs.File }

func (f halfFull) Write(p []byte) (int, error) {
	n, err := f.File.Write(p[:(len(p)+1)/2])
	if n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

func TestAWriteThatWaitedGoesOnWhereItStopped(t *testing.T) {
	fsys := vfs.NewMem()
	f, err := fsys.Create("file", vfs.WriteCategoryUnspecified)
	must.OK(t, err)
	n, err := patientFile{halfFull{f}, newDisk(fsys, "", quiet())}.Write([]byte("journal"))
	if got, _ := fsys.UnsafeGetFileDataBuffer("file"); err != nil || n != 7 || string(got) != "journal" {
		t.Errorf("wrote %d bytes, %q, %v", n, got, err)
	}
}
