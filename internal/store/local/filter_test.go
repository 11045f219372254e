package local

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

func indexRecords(from, to int) (records []store.Record, keys []store.RecordKey) {
	for n := from; n < to; n++ {
		key := store.RecordKey{Type: store.DedupRecord, ID: sha256.Sum256(fmt.Append(nil, n))}
		records, keys = append(records, store.Record{Key: key, Value: []byte("x")}), append(keys, key)
	}
	return records, keys
}

func TestTheFilterHidesNoRecordAndStopsMostMisses(t *testing.T) {
	ctx, fsys := t.Context(), vfs.NewMem()
	records, keys := indexRecords(0, 6000)
	db := openOn(t, fsys, "data")
	must.OK(t, db.records.Put(ctx, "demo", records[:5000]))
	must.OK(t, db.Close())

	r := openOn(t, fsys, "data").records
	must.OK(t, r.Put(ctx, "demo", records[5000:]))
	for _, when := range []string{"while", "after"} {
		values, err := r.Get(ctx, "demo", keys)
		if i := slices.IndexFunc(values, func(v []byte) bool { return v == nil }); err != nil || i >= 0 {
			t.Fatalf("%s the filter is filled, record %d is absent, %v", when, i, err)
		}
		must.Eventually(t, "the filter is complete", r.filter.complete.Load)
	}
	if passed := slices.DeleteFunc(keys, func(k store.RecordKey) bool { return !r.filter.mayHave(recordKey(nil, "other", k)) }); len(passed) > 10 {
		t.Errorf("the filter passes %d absent keys", len(passed))
	}
}

func TestAFailedReadIsNeverAMiss(t *testing.T) {
	var failing atomic.Bool
	fsys := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".sst") {
			return syscall.EIO
		}
		return nil
	}))
	records, keys := indexRecords(0, 1000)
	r := openOn(t, fsys, "data").records
	must.OK(t, r.Put(t.Context(), "demo", records))
	must.Eventually(t, "the filter is complete", r.filter.complete.Load)
	must.OK(t, r.kv.db.Flush())

	failing.Store(true)
	defer failing.Store(false)
	r.filter = &filter{seed: maphash.MakeSeed()}
	r.filter.fill(r.kv)
	if values, err := r.Get(t.Context(), "demo", keys[:1]); err == nil {
		t.Errorf("got %q and no error", values)
	}
}
