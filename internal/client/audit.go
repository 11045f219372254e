package client

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Visit is given checked leaves in the log's order, at most a bundle at a
// time. They are valid only during the call. An error ends the audit.
type Visit func(first int64, leaves []kind.Leaf) error

// Audit checks a tree's entries from an index on: each against its tile, each
// tile against the root, and whatever else the format checks. If something is
// wrong, the error is the first [Fault] in the log's order. visit may be nil.
func (l TileReader) Audit(ctx context.Context, tree tlog.Tree, from int64, visit Visit) error {
	if from >= tree.N {
		_, err := l.Snapshot(ctx, tree).edge()
		return err
	}
	return l.audit(ctx, tree, from, tree.N, nil, visit)
}

// Leaf returns the leaf at an index, checked as by [TileReader.Audit].
func (l TileReader) Leaf(ctx context.Context, tree tlog.Tree, index int64) (leaf kind.Leaf, err error) {
	if err := checkIndex(tree, index); err != nil {
		return leaf, err
	}
	// With only one bundle to read, nothing overwrites the leaf afterwards.
	err = l.audit(ctx, tree, index, index+1, nil, func(_ int64, leaves []kind.Leaf) error {
		leaf = leaves[0]
		return nil
	})
	return leaf, err
}

func checkIndex(tree tlog.Tree, index int64) error {
	switch {
	case tree.N == 0:
		return fmt.Errorf("the log has no entry %d: it is empty", index)
	case index < 0 || index >= tree.N:
		return fmt.Errorf("the log has no entry %d: its entries are 0 to %d", index, tree.N-1)
	}
	return nil
}

// A Keep is handed a file that has been checked, and may hold on to its bytes. It is
// called from several goroutines at once.
type Keep func(ctx context.Context, file kind.File) error

// Files is [TileReader.Audit], and hands over each file that a tree has and the tree of
// size from lacks: bundles, tiles and attachments. They are as a log stores them,
// whatever was fetched: not compressed, and of the tree's own widths. The visits
// begin with the first entry of from's bundle, and files may come ahead of them.
func (l TileReader) Files(ctx context.Context, tree tlog.Tree, from int64, keep Keep, visit Visit) error {
	if from >= tree.N {
		return nil
	}
	return l.audit(ctx, tree, from/tiles.Width*tiles.Width, tree.N, &handover{keep: keep, from: from}, visit)
}

// A handover gives keep the files that the tree of size from lacks.
type handover struct {
	keep Keep
	from int64
	// handedOver remembers the attachments, as many leaves name the same ones.
	handedOver cache
}

func (h *handover) attachments(s *Snapshot, files []kind.File) (err error) {
	for i := 0; err == nil && i < len(files); i++ {
		_, err = h.handedOver.get(files[i].Path, maxCachedAttachments, func() ([]byte, error) { return nil, h.keep(s.ctx, files[i]) })
	}
	return err
}

// bundle hands over the nth bundle, any bodies that are kept apart from it, and each
// hash tile whose last entries are in it.
func (h *handover) bundle(s *Snapshot, n int64, b bundle) error {
	if s.Bodies != nil {
		for file := range bodies.Files(n, b.leaves) {
			if err := h.keep(s.ctx, file); err != nil {
				return err
			}
		}
	}
	data := b.data
	err := h.keep(s.ctx, kind.File{Path: s.bundlePath(n), Data: data})
	isLast := n == (s.tree.N-1)/tiles.Width
	for level := 0; err == nil && level < tiles.Levels(s.tree.N); level, n = level+1, n/tiles.Width {
		if t := tiles.At(level, n, s.tree.N); t != tiles.At(level, n, h.from) {
			if data, err = s.hashes(t); err == nil {
				err = h.keep(s.ctx, kind.File{Path: s.log.path(t), Data: data})
			}
		}
		if !isLast && n%tiles.Width != tiles.Width-1 {
			break
		}
	}
	return err
}

// maxReusedBytes bounds a buffer that is kept for a later bundle.
const maxReusedBytes = 2 << 20

// audit checks the entries from one index up to another. h and visit may be nil.
func (l TileReader) audit(ctx context.Context, tree tlog.Tree, from, to int64, h *handover, visit Visit) error {
	// A bundle is read only after the one that is a window before it has been visited.
	var buffers [budget.Window][]byte
	err := l.walk(ctx, tree, from, to, func(ctx context.Context, s *Snapshot, n int64) func() error {
		first, buffer := n*tiles.Width, &buffers[n%budget.Window]
		reused := *buffer
		*buffer = nil
		b, bundleErr := s.readBundle(ctx, n, reused)
		if h == nil && cap(b.data) <= maxReusedBytes {
			*buffer = b.data
		}
		// The leaves from start up to end have passed every check.
		start, check := max(from-first, 0), s.Checker(n)
		end, err := start, error(nil)
		withBodies := s.Bodies != nil && !l.Bare
		if withBodies && bundleErr != nil {
			b.leaves = nil // It takes a whole bundle to find its bodies' files.
		} else if withBodies {
			bundleErr = s.ReadBodies(ctx, n, b.leaves, func(index int64) bool { return from <= index && index < to })
		}
		for ; end < min(to-first, int64(len(b.leaves))); end++ {
			if leaf := &b.leaves[end]; withBodies && leaf.Header != nil && leaf.Entry == nil && leaf.Gone == nil {
				break
			}
			var attachments []kind.File
			if attachments, err = check(first+end, &b.leaves[end]); err == nil && h != nil {
				err = h.attachments(s, attachments)
			}
			if err != nil {
				break
			}
		}
		if err = cmp.Or(err, bundleErr); err == nil && h != nil {
			err = h.bundle(s, n, b)
		}
		return func() error {
			if visit == nil || start == end {
				return err
			}
			return cmp.Or(visit(first+start, b.leaves[start:end]), err)
		}
	})
	return l.explainMissing(ctx, tree, from, err, 0, tiles.Bundles)
}

// eachHash gives visit each entry's leaf hash, from an index on and in the log's order.
// Headers are left out of the hashes, so a log that has them has its bundles read too.
func (l TileReader) eachHash(ctx context.Context, tree tlog.Tree, from int64, visit func(index int64, leaf tlog.Hash) error) error {
	if l.HasHeaders() {
		return l.Audit(ctx, tree, from, func(first int64, leaves []kind.Leaf) (err error) {
			for i := 0; err == nil && i < len(leaves); i++ {
				if leaves[i].Gone == nil && leaves[i].Removes == nil {
					err = visit(first+int64(i), tiles.LeafHash(leaves[i].Entry))
				}
			}
			return err
		})
	}
	err := l.walk(ctx, tree, from, tree.N, func(_ context.Context, s *Snapshot, n int64) func() error {
		hashes, err := s.hashes(tiles.At(0, n, tree.N))
		return func() error {
			for index := max(from, n*tiles.Width); err == nil && index < min(tree.N, (n+1)*tiles.Width); index++ {
				err = visit(index, hashAt(hashes, int(index%tiles.Width)))
			}
			return err
		}
	})
	return l.explainMissing(ctx, tree, from, err, 0)
}

// walk calls work, in parallel, with the number of each bundle in a range of entries. It
// calls the functions that work returns in the log's order, until one fails.
func (l TileReader) walk(ctx context.Context, tree tlog.Tree, from, to int64, work func(context.Context, *Snapshot, int64) func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := l.Snapshot(ctx, tree)
	bundles := func(yield func(int64) bool) {
		for index := from; index < to && yield(index/tiles.Width); {
			index += tiles.Width - index%tiles.Width
		}
	}
	return budget.InOrder(ctx, bundles, func(ctx context.Context, n int64) (func() error, error) {
		return work(ctx, s, n), nil
	}, func(finish func() error) error {
		err := finish()
		if err != nil {
			cancel() // This ends the snapshot's downloads, which the other jobs may be waiting for.
		}
		return err
	})
}
