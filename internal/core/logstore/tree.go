package logstore

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A TreeReader reads the bundles of a published tree, each checked against its root. It is safe
// for concurrent use.
type TreeReader struct {
	Tree   tlog.Tree
	stored LogStore
	format kind.Format
	// upper holds the hash tiles above level 0, and the last one of that level.
	upper sync.Map
}

// ReadTree returns a reader of a tree that the caller trusts.
func (l LogStore) ReadTree(format kind.Format, tree tlog.Tree) *TreeReader {
	return &TreeReader{Tree: tree, stored: l, format: format}
}

// Bundle returns the leaves of the bundle that holds an index, or [bodies.ErrBeyond].
func (r *TreeReader) Bundle(ctx context.Context, index int64) ([]kind.Leaf, error) {
	if index < 0 || index >= r.Tree.N {
		return nil, bodies.ErrBeyond
	}
	fetch, t := r.stored.FetchOrCut(ctx, r.format), tiles.At(tiles.Bundles, index/tiles.Width, r.Tree.N)
	data, err := fetch(t)
	if err != nil {
		return nil, err
	}
	leaves, err := r.format.Split(data)
	if err != nil || len(leaves) != t.Width {
		return nil, fmt.Errorf("%s is %w; restore it", r.stored.Path(t), ErrDamaged)
	}
	hashes := make([]byte, 0, len(leaves)*tlog.HashSize)
	for _, leaf := range leaves {
		hashes = append(hashes, leaf.Hash[:]...)
	}
	// One leaf's proof takes in every hash of its tile, so it authenticates the whole bundle.
	_, _, err = tiles.ProveInclusion(r.Tree, index, func(wanted tiles.Tile) ([]byte, error) {
		if wanted.Level == 0 && wanted.Index == t.Index {
			return hashes, nil
		} else if data, ok := r.upper.Load(wanted); ok {
			return data.([]byte), nil
		}
		data, err := fetch(wanted)
		if err == nil {
			r.upper.Store(wanted, data)
		}
		return data, err
	})
	if err != nil {
		return nil, fmt.Errorf("checking %s: %w; `kiln audit` names any damage", r.stored.Path(t), err)
	}
	return leaves, nil
}

// Bodies returns a reader of the tree's bodies, for a log that keeps them apart.
func (r *TreeReader) Bodies() *bodies.Reader {
	return &bodies.Reader{Bundle: r.Bundle, Fetch: func(ctx context.Context, path string) ([]byte, error) {
		data, _, err := r.stored.File(ctx, path)
		return data, err
	}}
}
