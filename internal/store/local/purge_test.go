package local_test

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestPurgeLeavesNoDeletedItemOrOrphanInAnyFile(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	key := func(n byte) store.QueueKey { return store.NewQueueKey(0, time.Now(), [8]byte{n}) }
	// Random text can't be compressed, so it is in a table as it is.
	flushed, journaled, orphan, kept, keptSpill := rand.Text(), rand.Text(), rand.Text(), rand.Text(), rand.Text()
	held := func(text string) (found bool) {
		must.OK(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path)
			found = found || bytes.Contains(data, []byte(text))
			return nil
		}))
		return found
	}
	db := must.Get(local.Open(dir, logtest.Quiet(), local.Hooks{}))
	s, keys := db.Store(), []store.QueueKey{key(1), key(2), key(3), key(4)}
	must.OK(t, s.Queue.Put(ctx, "a", store.Item{Key: keys[0], Value: []byte(flushed)}))
	must.OK(t, s.Queue.Put(ctx, "a", store.Item{Key: keys[2], Value: []byte(kept)}))
	must.Get(s.Objects.Put(ctx, store.SpillKey("a", keys[2]), store.Object{Data: []byte(keptSpill)}, ""))
	must.Get(s.Objects.Put(ctx, store.SpillKey("a", keys[3]), store.Object{Data: []byte(orphan)}, ""))
	must.OK(t, db.Close())

	s = backends.Folder(t, dir).Store()
	must.OK(t, s.Queue.Put(ctx, "a", store.Item{Key: keys[1], Value: []byte(journaled)}))
	must.OK(t, s.Queue.Delete(ctx, "a", keys[:2]))
	// The item of a body that has only just been spilled is yet to come.
	young := rand.Text()
	must.Get(s.Objects.Put(ctx, store.SpillKey("a", key(5)), store.Object{Data: []byte(young)}, ""))
	if !held(flushed) || !held(journaled) || !held(orphan) {
		t.Fatal("there is nothing to purge")
	}
	must.OK(t, s.Purge(ctx, "a"))
	must.Eventually(t, "the files are gone", func() bool { return !held(flushed) && !held(journaled) && !held(orphan) })
	if !held(keptSpill) || !held(young) || string(must.Get(s.Queue.Get(ctx, "a", keys[2:3]))[0]) != kept {
		t.Error("it took a ticket that is still to be logged")
	}
}
