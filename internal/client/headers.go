package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// This file is for logs that put a header before each entry, whose leaf hashes
// can't be worked out from the entries alone.

// HasHeaders reports whether the log's leaves say who and when.
func (l TileReader) HasHeaders() bool {
	_, ok := l.Format.(kind.Attributor)
	return ok
}

// ProveIndex proves the entry at an index. The proof carries its header, if any.
func (l TileReader) ProveIndex(ctx context.Context, c Checkpoint, index int64) (Proof, error) {
	_, proof, err := l.Prover(ctx, c)(index)
	if err != nil || !l.HasHeaders() {
		return proof, err
	}
	leaf, err := l.Leaf(ctx, c.Tree, index)
	if err == nil && leaf.Gone != nil {
		return Proof{}, &GoneError{index, leaf, l.Format}
	}
	proof.Extra = kind.ProofExtra(leaf.Header, leaf.Entry)
	return proof, err
}

// InOrderOfTime returns a Visit that fails on a leaf that is dated before the last
// one, and otherwise calls visit. If an earlier audit has checked some entries, it
// starts from the last of those, unless that is pruned.
func (l TileReader) InOrderOfTime(ctx context.Context, tree tlog.Tree, checked int64, visit Visit) (Visit, error) {
	if !l.HasHeaders() {
		return visit, nil
	}
	var latest int64
	if l.Bare = true; 0 < checked && checked < tree.N {
		leaf, err := l.Leaf(ctx, tree, checked-1)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		latest = leaf.Timestamp
	}
	show := func(timestamp int64) string { return kind.FormatTime(time.UnixMilli(timestamp)) }
	return func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			if index := first + int64(i); leaf.Timestamp < latest {
				path := l.path(tiles.At(tiles.Bundles, index/tiles.Width, tree.N))
				return &Fault{path, index, fmt.Sprintf("its time, %s, goes back from that of the entry before it, %s, and the log has signed both", show(leaf.Timestamp), show(latest))}
			}
			latest = leaf.Timestamp
		}
		return visit(first, leaves)
	}, nil
}
