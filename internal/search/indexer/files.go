package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

// hashes reads the hash tiles of a published tree, and those of its earlier sizes,
// which it cuts from them. It verifies none of them.
type hashes struct {
	tree  tlog.Tree
	fetch tiles.Fetch
}

func (r *run) hashes(ctx context.Context, tree tlog.Tree) *hashes {
	var seen sync.Map
	stored := r.stored.FetchOrCut(ctx, r.log.Kind)
	return &hashes{tree, func(t tiles.Tile) ([]byte, error) {
		whole := tiles.At(t.Level, t.Index, tree.N)
		read, _ := seen.LoadOrStore(whole, sync.OnceValues(func() ([]byte, error) { return tiles.Read(whole, stored) }))
		data, err := read.(func() ([]byte, error))()
		return data[:min(t.Width*tlog.HashSize, len(data))], err
	}}
}

func (r *run) fetch(ctx context.Context) search.Fetch {
	return func(path string) (data []byte, err error) {
		r.await(ctx, func() { data, _, err = r.stored.File(ctx, path) })
		return data, err
	}
}

// prefetch returns what gets count files in order, with up to depth of them under way or
// held. The caller must call wait, which returns once no read is under way.
func (r *run) prefetch(ctx context.Context, count, depth int, get func(i int) ([]byte, error)) (next func() ([]byte, error), wait func()) {
	type fetched struct {
		data []byte
		err  error
	}
	var reads sync.WaitGroup
	var pending []chan fetched
	started := 0
	return func() ([]byte, error) {
		for ; started < count && len(pending) < depth; started++ {
			i, done := started, make(chan fetched, 1)
			pending = append(pending, done)
			reads.Go(func() {
				data, err := get(i)
				done <- fetched{data, err}
			})
		}
		var first fetched
		r.await(ctx, func() { first = <-pending[0] })
		pending = pending[1:]
		return first.data, first.err
	}, reads.Wait
}

// prefetchPages is [run.prefetch] for pages, which fetch must be asked for in order.
func (r *run) prefetchPages(ctx context.Context, pages []search.File, depth int) (fetch search.Fetch, wait func()) {
	next, wait := r.prefetch(ctx, len(pages), depth, func(i int) ([]byte, error) {
		data, _, err := r.stored.File(ctx, pages[i].Path())
		return data, err
	})
	return func(string) ([]byte, error) { return next() }, wait
}

// readPairs returns the pairs of some pages, each checked against its parent.
func (r *run) readPairs(ctx context.Context, pages []search.File) ([]search.Pair, error) {
	fetch, wait := r.prefetchPages(ctx, pages, r.pace.parallel)
	defer wait()
	all := make([]search.Pair, 0, len(pages)*search.PagePairs)
	for _, page := range pages {
		pairs, err := page.Pairs(fetch)
		if err != nil {
			return nil, err
		}
		all = append(all, pairs...)
	}
	return all, nil
}

// write stores the files of a segment as they are made, and returns once all are there.
func (r *run) write(ctx context.Context, makeSegment func(search.Put) (search.Segment, error)) (search.Segment, error) {
	writes, failed := errgroup.WithContext(ctx)
	writes.SetLimit(r.pace.parallel)
	segment, err := makeSegment(func(path string, data []byte) error {
		r.await(ctx, func() {
			writes.Go(func() error { return r.put(ctx, kind.File{Path: path, Data: data}) })
		})
		return context.Cause(failed)
	})
	r.await(ctx, func() { err = cmp.Or(err, writes.Wait()) })
	return segment, err
}

// put writes a file, over one that has other bytes: its path says what it must hold.
func (r *run) put(ctx context.Context, file kind.File) error {
	_, err := r.stored.PutFile(ctx, file, "")
	if errors.Is(err, store.ErrConflict) {
		err = r.stored.Rewrite(ctx, file)
	}
	return err
}

// edge returns the right edge that the tree had at an earlier size.
func (h *hashes) edge(size int64) (tiles.Edge, error) {
	root, _, err := tiles.ProveConsistency(h.tree, size, h.fetch)
	if err != nil {
		return tiles.Edge{}, fmt.Errorf("checking the tree of size %d: %w", size, err)
	}
	return tiles.ReadEdge(tlog.Tree{N: size, Hash: root}, h.fetch)
}

// holds reports whether a tree is an earlier one of h's.
func (h *hashes) holds(earlier tlog.Tree) (bool, error) {
	if earlier.N > h.tree.N {
		return false, nil
	}
	root, _, err := tiles.ProveConsistency(h.tree, earlier.N, h.fetch)
	if err != nil {
		return false, fmt.Errorf("checking the tree of size %d: %w", earlier.N, err)
	}
	return root == earlier.Hash, nil
}
