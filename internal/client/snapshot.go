package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Snapshot reads the parts of one tree, each checked up to the root. It fetches
// nothing until it is asked, and is safe for concurrent use.
type Snapshot struct {
	log  TileReader
	tree tlog.Tree
	// ctx is for the files that callers share, so that one who gives up fails no other.
	ctx context.Context
	// edge returns each level's partial tile.
	edge                   func() ([][]byte, error)
	fullTiles, attachments cache

	// Bodies is nil unless they are kept apart. It proves a removal that is past the tree by
	// later, a snapshot of a tree that has grown from this one.
	Bodies *bodies.Reader
	later  atomic.Pointer[Snapshot]
}

// Snapshot returns a reader of a tree that the caller trusts.
func (l TileReader) Snapshot(ctx context.Context, tree tlog.Tree) *Snapshot {
	s := &Snapshot{log: l, tree: tree, ctx: ctx}
	s.edge = sync.OnceValues(s.readEdge)
	if l.Format != nil && l.Format.Layout().Bodies {
		s.Bodies = s.newBodiesReader()
	}
	return s
}

// readEdge checks the partial tiles against the root. The root can't say which of them is
// wrong, so a fault names them all, starting with the one that covers the earliest entries.
func (s *Snapshot) readEdge() ([][]byte, error) {
	edge, paths := make([][]byte, tiles.Levels(s.tree.N)), make([]string, tiles.Levels(s.tree.N))
	_, err := tiles.ReadEdge(s.tree, func(t tiles.Tile) (_ []byte, err error) {
		edge[t.Level], paths[t.Level], err = s.log.readHashes(s.ctx, t)
		return edge[t.Level], err
	})
	switch {
	case !errors.Is(err, tiles.ErrMismatch):
		return edge, err
	case s.tree.N == 0:
		return nil, errors.New("bad checkpoint: its size is 0, but its root is not the empty tree's")
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	slices.Reverse(paths)
	return nil, &Fault{strings.Join(paths, " or "), -1, "the hashes don't lead to the checkpoint's root; a file was changed, or the checkpoint is of another tree"}
}

// hashes returns one of the tree's hash tiles. A full one is checked against its parent.
func (s *Snapshot) hashes(t tiles.Tile) ([]byte, error) {
	if t.Partial() {
		edge, err := s.edge()
		if err != nil {
			return nil, err
		}
		return edge[t.Level], nil
	}
	return s.fullTiles.get(t, maxCachedTiles, func() ([]byte, error) {
		parent, err := s.hashes(tiles.At(t.Level+1, t.Index/tiles.Width, s.tree.N))
		if err != nil {
			return nil, err
		}
		data, path, err := s.log.readHashes(s.ctx, t)
		if err == nil && tiles.Root(data) != hashAt(parent, int(t.Index%tiles.Width)) {
			span := int64(tiles.Width) << (tiles.Height * t.Level)
			return nil, &Fault{path, -1, fmt.Sprintf("its hashes, over entries %d to %d, don't lead to the checkpoint's root", t.Index*span, (t.Index+1)*span-1)}
		}
		return data, err
	})
}

// Bundle returns the leaves of the tree's nth bundle. Only their hashes are checked:
// give each one that is relied on to [Snapshot.Checker].
func (s *Snapshot) Bundle(ctx context.Context, n int64) ([]kind.Leaf, error) {
	b, err := s.readBundle(ctx, n, nil)
	if err != nil {
		return nil, s.log.explainMissing(ctx, s.tree, n*tiles.Width, err, 0, tiles.Bundles)
	}
	return b.leaves, nil
}

// maxLeafAttachments is more than any chain that a log takes.
const maxLeafAttachments = 2 << 20

// Checker returns a function that examines the leaves of the nth bundle, one at a time, for
// what their hashes don't settle. It sets a leaf's remarks, and returns its attachments in order.
func (s *Snapshot) Checker(n int64) func(index int64, leaf *kind.Leaf) ([]kind.File, error) {
	var taken []kind.File
	var total int
	// An attachment that can't be read here says nothing against its entry.
	var unread error
	fetch := func(path string) ([]byte, error) {
		data, err := s.attachments.get(path, maxCachedAttachments, func() ([]byte, error) { return s.log.Fetch(s.ctx, path, nil) })
		if total += len(data); total > maxLeafAttachments {
			data, err = nil, fmt.Errorf("the files that an entry of %s names come to over %d MiB, which is the limit", s.bundlePath(n), maxLeafAttachments>>20)
		}
		if err == nil {
			taken = append(taken, kind.File{Path: path, Data: data})
		} else if !errors.Is(err, fs.ErrNotExist) {
			unread = err
		}
		return data, err
	}
	return func(index int64, leaf *kind.Leaf) (_ []kind.File, err error) {
		taken, total, unread = nil, 0, nil
		if leaf.Remarks, err = s.log.Format.Check(*leaf, index, fetch); err != nil {
			return nil, cmp.Or[error](unread, &Fault{s.bundlePath(n), index, err.Error()})
		}
		return taken, nil
	}
}

func (s *Snapshot) bundlePath(n int64) string {
	return s.log.path(tiles.At(tiles.Bundles, n, s.tree.N))
}

// ProveNext returns the next proof of a chain, whose tree is the snapshot's or an earlier one.
func (s *Snapshot) ProveNext(chain *tiles.ProofChain, index int64) (tlog.RecordProof, error) {
	return chain.Prove(index, s.tree.N, s.hashes)
}

// ProvePrefix returns the root that the tree had at a size, and the proof of that.
func (s *Snapshot) ProvePrefix(size int64) (tlog.Hash, tlog.TreeProof, error) {
	root, proof, err := tiles.ProveConsistency(s.tree, size, s.hashes)
	return root, proof, s.log.explainMissing(s.ctx, s.tree, max(size-1, 0), err, 0)
}

const (
	// maxCachedTiles is small, as a reader of a whole log needs each tile only once.
	maxCachedTiles = 2 << 20
	// maxCachedAttachments is far above what the issuers of a real CT log come to.
	maxCachedAttachments = 16 << 20
	// cachedOverhead is about what a cache spends on a file beside its bytes.
	cachedOverhead = 256
)

// A cache loads each file once, however many callers ask for it at a time, and starts
// afresh when it is full. Its callers share the bytes.
type cache struct {
	files sync.Map
	held  atomic.Int64
}

func (c *cache) get(key any, maxBytes int64, load func() ([]byte, error)) ([]byte, error) {
	file, _ := c.files.LoadOrStore(key, sync.OnceValues(func() ([]byte, error) {
		data, err := load()
		if c.held.Add(int64(cap(data))+cachedOverhead) > maxBytes {
			c.files.Clear()
			c.held.Store(0)
		}
		return data, err
	}))
	return file.(func() ([]byte, error))()
}
