package logstore

import (
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// FetchOrCut is like [Log.Fetch], and cuts a width that clean-up has removed from a
// wider one. The caller must know that a checkpoint covers what it asks for.
func (l Log) FetchOrCut(ctx context.Context, format kind.Format) tiles.Fetch {
	fetch := l.Fetch(ctx)
	return func(t tiles.Tile) ([]byte, error) {
		data, form, err := tiles.Find(t, true, fetch)
		if err != nil || form == t {
			return data, err
		}
		return Cut(format, data, form, t.Width)
	}
}

// Cut returns the first hashes or entries of a tile or bundle, given its bytes.
func Cut(format kind.Format, data []byte, from tiles.Tile, width int) ([]byte, error) {
	if from.Level == tiles.Bundles {
		if leaves, err := format.Split(data); err == nil && len(leaves) == from.Width {
			size := 0
			for _, leaf := range leaves[:width] {
				size += len(leaf.Raw)
			}
			return data[:size], nil
		}
	} else if len(data) == from.Width*tlog.HashSize {
		return data[:width*tlog.HashSize], nil
	}
	return nil, fmt.Errorf("%s is %w; restore it from a backup or an earlier version", from.Path(format.Layout().BundleDir), ErrDamaged)
}

// Covers reports whether the checkpoint's tree has all of a tile.
func (p Published) Covers(t tiles.Tile) bool {
	return t.Width <= tiles.At(t.Level, t.Index, p.Tree.N).Width
}
