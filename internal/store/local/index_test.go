package local

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAnIndexLeavesAPressedDiskToEntriesAndNoFolderBehind(t *testing.T) {
	t.Parallel()
	for _, private := range []bool{false, true} {
		fsys, ctx, object := vfs.NewMem(), t.Context(), store.Object{Data: []byte("data")}
		key := func(path string) string { return store.FileKey("demo", private, path) }
		db := openOn(t, fsys, "data")
		must.Get(db.objects.Put(ctx, key("search/v1-0/0-1/0-0"), object, ""))
		must.OK(t, db.Close())

		db = openOn(t, lowDisk{fsys}, "data")
		if _, err := db.objects.Put(ctx, key("search/v1-0/0-2/0-0"), object, ""); !errors.Is(err, store.ErrFull) || db.trouble() != nil {
			t.Errorf("a page got %v, and writers are told of %v", err, db.trouble())
		}
		must.Get(db.objects.Put(ctx, key("tile/0/000"), object, ""))
		must.Get(db.objects.Put(ctx, key("search/statement"), object, ""))
		must.OK(t, db.objects.Delete(ctx, []string{key("search/statement"), key("search/v1-0/0-1/0-0")}))
		if names := must.Get(fsys.List("data/" + key(""))); len(names) != 1 {
			t.Errorf("the log's folder holds %q", names)
		}
	}
}
