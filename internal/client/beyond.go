package client

import (
	"context"
	"errors"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

// NextCheckpoint is where a copy that is under way keeps the checkpoint that it is
// working towards.
const NextCheckpoint = ".kiln-copy/checkpoint"

// Beyond returns the path of a bundle with entries past a size, or nothing. A log
// can't be listed, so it tries each place where the next round would have begun, and
// the full bundles that may have been written alongside.
func (l Log) Beyond(ctx context.Context, size int64) (string, error) {
	last := tiles.Last(tiles.Bundles, size)
	var paths []string
	for width := last.Width + 1; width <= tiles.Width; width++ {
		paths = append(paths, l.path(tiles.Tile{Level: tiles.Bundles, Index: last.Index, Width: width}))
	}
	for i := range int64(window) {
		paths = append(paths, l.path(tiles.Tile{Level: tiles.Bundles, Index: last.Index + 1 + i, Width: tiles.Width}))
	}
	found := make([]bool, len(paths))
	g, gctx := errgroup.WithContext(ctx)
	g.SetLimit(window)
	var memory budget.Budget
	for i, path := range paths {
		share, release := memory.Share(gctx)
		g.Go(func() error {
			defer release()
			_, err := l.Fetch(share, path, nil)
			found[i] = err == nil
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	err := g.Wait()
	for i, path := range paths {
		if found[i] {
			return path, nil
		}
	}
	return "", err
}
