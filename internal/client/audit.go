package client

import (
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Visit is given checked leaves in the log's order, at most a bundle at a
// time. They are valid only during the call. An error ends the audit.
type Visit func(first int64, leaves []kind.Leaf) error

// Audit checks a tree's entries from an index on: each against its tile, each
// tile against the root, and whatever else the format checks. If something is
// wrong, the error is the first [Fault] in the log's order. visit may be nil.
func (l Log) Audit(ctx context.Context, tree tlog.Tree, from int64, visit Visit) error {
	v, sound, err := l.view(ctx, tree)
	if v == nil {
		return err
	}
	if earlier := v.audit(ctx, from, sound, visit); earlier != nil {
		return l.explainMissing(ctx, tree, from, earlier, 0, tiles.Bundles)
	}
	return err
}

// Leaf returns the leaf at an index, checked as by [Log.Audit].
func (l Log) Leaf(ctx context.Context, tree tlog.Tree, index int64) (leaf kind.Leaf, err error) {
	if err := checkIndex(tree, index); err != nil {
		return leaf, err
	}
	v, _, err := l.view(ctx, tree)
	if err != nil {
		return leaf, err
	}
	// With only one bundle to read, nothing overwrites the leaf afterwards.
	err = v.audit(ctx, index, index+1, func(_ int64, leaves []kind.Leaf) error {
		leaf = leaves[0]
		return nil
	})
	return leaf, l.explainMissing(ctx, tree, index, err, 0, tiles.Bundles)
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

func (v *view) audit(ctx context.Context, from, to int64, visit Visit) error {
	attachment := fetchingOnce(v.Fetch)
	return v.walk(ctx, from, to, func(ctx context.Context, s *step) error {
		first := s.tile.Index * tiles.Width
		b, err := v.readBundle(s.share, tiles.Tile{Level: tiles.Bundles, Index: s.tile.Index, Width: s.tile.Width}, s.hashes, s.bundle)
		s.bundle, s.first, s.leaves = b.data, max(first, from), nil
		check := v.checker(ctx, b.path, attachment)
		for index := s.first; index < min(to, first+int64(len(b.leaves))); index++ {
			if _, err := check(index, &b.leaves[index-first]); err != nil {
				return err
			}
			s.leaves = b.leaves[s.first-first : index-first+1]
		}
		return err
	}, func(s *step) error {
		if visit == nil || len(s.leaves) == 0 {
			return nil
		}
		return visit(s.first, s.leaves)
	})
}
