package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAFullQueueRefusesOnlyItsOwnNewItems(t *testing.T) {
	ctx, fsys := t.Context(), vfs.NewMem()
	db := openOn(t, fsys, "data")
	must.OK(t, db.queue.kv.write(ctx, write{fill: func(b *pebble.Batch) (err error) {
		for n := 0; n < maxItems && err == nil; n++ {
			err = b.Set(queueKey(nil, "demo", itemAt(n, nil).Key), []byte("x"), nil)
		}
		return err
	}}))
	must.OK(t, db.Close())

	q, extra := openOn(t, fsys, "data").queue, itemAt(maxItems, []byte("x"))
	if err := q.Put(ctx, "demo", extra); !errors.Is(err, store.ErrBusy) {
		t.Fatalf("got %v, want ErrBusy", err)
	}
	must.OK(t, q.Put(ctx, "other", extra))
	must.OK(t, q.Put(ctx, "demo", store.Item{Key: extra.Key.In(store.Parked), Value: extra.Value}))
	must.OK(t, q.Delete(ctx, "demo", []store.QueueKey{itemAt(0, nil).Key}))
	must.OK(t, q.Put(ctx, "demo", extra))
}

func TestABacklogPastTheCacheIsReadFromDisk(t *testing.T) {
	ctx, q := t.Context(), openOn(t, vfs.NewMem(), "data").queue
	// A value counts for all the memory that it keeps alive.
	roomy := make([]byte, maxCached/3)
	var keys []store.QueueKey
	for n := range 6 {
		item := itemAt(n, roomy[n:n+1])
		item.Value[0] = byte(n)
		keys = append(keys, item.Key)
		must.OK(t, q.Put(ctx, "demo", item))
	}
	items, _, _, err := q.Scan(ctx, "demo", store.QueueKey{}, 10)
	must.OK(t, err)
	if len(items) != len(keys) || q.cached > maxCached {
		t.Fatalf("scanned %d items, with %d bytes in memory", len(items), q.cached)
	}
	for n, item := range items {
		if item.Key != keys[n] || !bytes.Equal(item.Value, []byte{byte(n)}) {
			t.Errorf("item %d is %v", n, item)
		}
	}
	must.OK(t, q.Delete(ctx, "demo", keys))
	if l := q.logs["demo"]; q.cached != 0 || l.bytes != 0 || l.items != 0 {
		t.Errorf("an empty queue counts %d items, %d bytes and %d in memory", l.items, l.bytes, q.cached)
	}
}

func TestOnlyExpiredRecordsAreRemoved(t *testing.T) {
	ctx, fsys := t.Context(), vfs.NewMem()
	records := make([]store.Record, 2*cleanUpStep+500)
	keys := make([]store.RecordKey, len(records))
	for i := range records {
		keys[i].Type = store.Receipt
		binary.BigEndian.PutUint32(keys[i].ID[:], uint32(i))
		records[i] = store.Record{Key: keys[i], Value: []byte("x"), Expires: time.Now().Add(-time.Hour)}
	}
	renewed := slices.Clone(records[:2])
	renewed[0].Expires, renewed[1].Expires = time.Now().Add(time.Hour), time.Time{}
	db := openOn(t, fsys, "data")
	must.OK(t, db.records.Put(ctx, "demo", records))
	must.OK(t, db.records.Put(ctx, "demo", renewed))

	b := db.records.kv.db.NewBatch()
	if _, err := cleanUpExpired(db.records.kv.db, b, time.Now()); err != nil || b.Count() > 2*cleanUpStep {
		t.Errorf("one step makes %d deletions, %v", b.Count(), err)
	}
	must.OK(t, db.Close())

	db = openOn(t, fsys, "data")
	must.Eventually(t, "the expired records are gone", func() bool {
		values, err := db.records.Get(ctx, "demo", keys)
		must.OK(t, err)
		if values[0] == nil || values[1] == nil {
			t.Fatal("a record that was written again, to last longer, is gone")
		}
		return !slices.ContainsFunc(values[2:], func(v []byte) bool { return v != nil })
	})
}

// stuckCompactions holds up every compaction until it is released.
type stuckCompactions struct {
	vfs.FS
	began   *atomic.Bool
	release <-chan struct{}
}

func (s stuckCompactions) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if c == "pebble-compaction" && strings.Contains(name, "records") {
		s.began.Store(true)
		<-s.release
	}
	return s.FS.Create(name, c)
}

func TestARestartDoesNotWaitForACompaction(t *testing.T) {
	stuck, release := context.WithTimeout(t.Context(), time.Minute)
	defer release()
	var began atomic.Bool
	records, _ := indexRecords(0, 10)
	// Each restart flushes one more table over the others.
	for m, life := newMachine(), 0; life < 12; life++ {
		db := openOn(t, stuckCompactions{m, &began, stuck.Done()}, "data")
		must.OK(t, db.records.Put(t.Context(), "demo", records))
		m = m.afterPowerCut(0, 0)
	}
	must.Eventually(t, "a compaction has begun", began.Load)
	if stuck.Err() != nil {
		t.Error("a restart waited for it")
	}
}
