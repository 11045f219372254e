package tiles_test

import (
	"io/fs"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

func TestAMissingTileIsFoundInAWiderForm(t *testing.T) {
	for _, c := range []struct {
		stored     []int
		everyWidth bool
		// found is 0 if no form is.
		found int
	}{
		{[]int{5, 256}, false, 5},
		{[]int{9, 256}, true, 256},
		{[]int{4, 9, 20}, true, 9},
		{[]int{9}, false, 0},
		{[]int{4}, true, 0},
	} {
		file, form, err := tiles.Find(tiles.Tile{Index: 3, Width: 5}, c.everyWidth, func(t tiles.Tile) (int, error) {
			if t.Index != 3 || !slices.Contains(c.stored, t.Width) {
				return 0, fs.ErrNotExist
			}
			return t.Width, nil
		})
		if file != c.found || (err == nil) != (c.found > 0) || err == nil && form.Width != c.found {
			t.Errorf("%+v: got width %d as %v: %v", c, file, form, err)
		}
	}
}

func TestATileIsSupersededOnlyByAWiderFormOfItself(t *testing.T) {
	for tile, first := range map[tiles.Tile]int64{
		{Level: tiles.Bundles, Index: 1, Width: 5}: 262,
		{Level: 0, Index: 0, Width: 255}:           256,
		{Level: 1, Index: 0, Width: 2}:             768,
	} {
		if tile.SupersededAt(first-1) || !tile.SupersededAt(first) || tile.Full().SupersededAt(1<<30) {
			t.Errorf("%v is not first superseded at size %d, or its full tile is superseded", tile, first)
		}
	}
}
