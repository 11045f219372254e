package local

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

// nearlyFull has less room than the reserve.
type nearlyFull struct{ vfs.FS }

func (nearlyFull) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: reserve / 2}, nil
}

func TestTheReserveIsForTilesAndNotForSpills(t *testing.T) {
	db, err := open(nearlyFull{vfs.NewMem()}, "data", quiet(), hooks)
	must.OK(t, err)
	defer db.Close()
	object := store.Object{Data: []byte("x")}
	_, spill := db.objects.Put(t.Context(), store.SpillKey("demo", store.QueueKey{}), object, "")
	_, tile := db.objects.Put(t.Context(), store.PublicKey("demo", "tile/0/000"), object, "")
	if !errors.Is(spill, store.ErrFull) || tile != nil {
		t.Errorf("a spill gave %v, and a tile %v", spill, tile)
	}
}
