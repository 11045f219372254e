package client

import (
	"context"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// maxKeptTiles bounds a snapshot's hash tiles, at 8 KiB each.
const maxKeptTiles = 1024

// A Snapshot reads scattered parts of one tree, each checked up to the root. It
// fetches nothing until it is asked, and is safe for concurrent use.
type Snapshot struct {
	log  Log
	tree tlog.Tree
	// ctx is for the files that callers share, so that one who gives up fails no other.
	ctx        context.Context
	edge       func() (*view, error)
	attachment Fetch

	mu   sync.Mutex
	kept map[tiles.Tile]func() ([]byte, error)
}

// Snapshot returns a reader of a tree that the caller trusts.
func (l Log) Snapshot(ctx context.Context, tree tlog.Tree) *Snapshot {
	edge := sync.OnceValues(func() (*view, error) {
		v, _, err := l.view(ctx, tree)
		return v, err
	})
	return &Snapshot{log: l, tree: tree, ctx: ctx, edge: edge, attachment: fetchingOnce(l.Fetch), kept: map[tiles.Tile]func() ([]byte, error){}}
}

func (s *Snapshot) hashes(t tiles.Tile) ([]byte, error) {
	if t.Partial() {
		v, err := s.edge()
		if err != nil {
			return nil, err
		}
		return v.edge[t.Level], nil
	}
	s.mu.Lock()
	if len(s.kept) > maxKeptTiles {
		clear(s.kept)
	}
	if s.kept[t] == nil {
		s.kept[t] = sync.OnceValues(func() ([]byte, error) {
			parent, err := s.hashes(tiles.At(t.Level+1, t.Index/tiles.Width, s.tree.N))
			if err != nil {
				return nil, err
			}
			return s.log.readFull(s.ctx, t, parent, nil)
		})
	}
	tile := s.kept[t]
	s.mu.Unlock()
	return tile()
}

// Bundle returns the leaves of the tree's nth bundle. Only their hashes are checked:
// give each one that is relied on to [Snapshot.Checker].
func (s *Snapshot) Bundle(ctx context.Context, n int64) ([]kind.Leaf, error) {
	var b bundle
	hashes, err := s.hashes(tiles.At(0, n, s.tree.N))
	if err == nil {
		b, err = s.log.readBundle(ctx, tiles.At(tiles.Bundles, n, s.tree.N), hashes, nil)
	}
	if err != nil {
		return nil, s.log.explainMissing(ctx, s.tree, n*tiles.Width, err, 0, tiles.Bundles)
	}
	return b.leaves, nil
}

// Checker returns what examines the leaves of the nth bundle, one at a time, for what their
// hashes don't settle. It sets a leaf's remarks, and returns its attachments in order.
func (s *Snapshot) Checker(n int64) func(index int64, leaf *kind.Leaf) ([]kind.File, error) {
	return s.log.checker(s.ctx, s.bundlePath(n*tiles.Width), s.attachment)
}

func (s *Snapshot) bundlePath(index int64) string {
	return s.log.path(tiles.At(tiles.Bundles, index/tiles.Width, s.tree.N))
}

// Fault returns the error for an entry that has a problem.
func (s *Snapshot) Fault(index int64, problem string) *Fault {
	return &Fault{s.bundlePath(index), index, problem}
}

// Prove returns the inclusion proof of an index.
func (s *Snapshot) Prove(index int64) (tlog.RecordProof, error) {
	_, proof, err := tiles.ProveInclusion(s.tree, index, s.hashes)
	return proof, err
}

// ProvePrefix returns the root that the tree had at a size, and the proof of that.
func (s *Snapshot) ProvePrefix(size int64) (tlog.Hash, tlog.TreeProof, error) {
	root, proof, err := tiles.ProveConsistency(s.tree, size, s.hashes)
	return root, proof, s.log.explainMissing(s.ctx, s.tree, max(size-1, 0), err, 0)
}
