package client

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

// A view is a [Snapshot] whose partial tiles have been checked.
type view struct{ *Snapshot }

func (l Log) view(ctx context.Context, tree tlog.Tree) (*view, int64, error) {
	s := l.Snapshot(ctx, tree)
	_, err := s.edge()
	return &view{s}, tree.N, err
}

func (v *view) fetch(context.Context) tiles.Fetch { return v.hashes }

func (v *view) audit(ctx context.Context, from, to int64, visit Visit) error {
	return v.log.audit(ctx, v.tree, from, to, nil, visit)
}

type step struct {
	tile   tiles.Tile
	hashes []byte
}

func (v *view) walk(ctx context.Context, from, to int64, _ func(context.Context, *step) error, finish func(*step) error) error {
	return v.log.walk(ctx, v.tree, from, to, func(_ context.Context, s *Snapshot, n int64) func() error {
		t := tiles.At(0, n, v.tree.N)
		hashes, err := s.hashes(t)
		if err != nil {
			return func() error { return err }
		}
		return func() error { return finish(&step{t, hashes}) }
	})
}

func (l Log) findInBundles(ctx context.Context, tree tlog.Tree, from int64, match func(int64, tlog.Hash) bool) (index int64, err error) {
	found := errors.New("found")
	err = l.eachHash(ctx, tree, from, func(i int64, leaf tlog.Hash) error {
		if index = i; match(i, leaf) {
			return found
		}
		return nil
	})
	if errors.Is(err, found) {
		return index, nil
	}
	return 0, cmp.Or(err, ErrNotFound)
}
