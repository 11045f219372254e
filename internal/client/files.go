package client

import (
	"context"
	"sync"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Keep is handed a file that has been checked, and may hold on to its bytes. It is
// called from several goroutines at once.
type Keep func(ctx context.Context, file kind.File) error

// maxKeepingBytes bounds the bundles that are being handed over at once.
const maxKeepingBytes = 34 << 20

// Files is [Log.Audit], and hands over each file that a tree has and the tree of
// size from lacks: bundles, tiles and attachments. They are as a log stores them,
// whatever was fetched: not compressed, and of the tree's own widths. The visits
// begin with the first entry of from's bundle.
func (l Log) Files(ctx context.Context, tree tlog.Tree, from int64, keep Keep, visit Visit) error {
	if from >= tree.N {
		return nil
	}
	g, keepCtx := errgroup.WithContext(ctx)
	g.SetLimit(window)
	send := func(t tiles.Tile, data []byte) {
		g.Go(func() error { return keep(keepCtx, kind.File{Path: l.path(t), Data: data}) })
	}
	keeping := semaphore.NewWeighted(maxKeepingBytes)
	sendBundle := func(t tiles.Tile, leaves []kind.Leaf) error {
		size := 0
		for i := range leaves {
			size += len(leaves[i].Raw)
		}
		if size > maxKeepingBytes {
			budget.MakeRoom(size)
			return keep(keepCtx, kind.File{Path: l.path(t), Data: joinLeaves(leaves, size)})
		}
		if err := keeping.Acquire(keepCtx, int64(size)); err != nil {
			return err
		}
		file := kind.File{Path: l.path(t), Data: joinLeaves(leaves, size)}
		g.Go(func() error {
			defer keeping.Release(int64(size))
			return keep(keepCtx, file)
		})
		return nil
	}
	audited := l
	if l.Format.Layout().AttachmentDir != "" {
		audited.Format = &attachmentKeeper{Format: l.Format, kept: map[string]bool{}, keep: func(file kind.File) {
			g.Go(func() error { return keep(keepCtx, file) })
		}}
	}
	err := audited.Audit(keepCtx, tree, from/tiles.Width*tiles.Width, func(first int64, leaves []kind.Leaf) error {
		if err := visit(first, leaves); err != nil {
			return err
		}
		// Fewer leaves than that are the sound part of a bad bundle.
		if t := tiles.At(0, first/tiles.Width, tree.N); len(leaves) == t.Width {
			hashes := make([]byte, 0, len(leaves)*tlog.HashSize)
			for i := range leaves {
				hashes = append(hashes, leaves[i].Hash[:]...)
			}
			if err := sendBundle(tiles.At(tiles.Bundles, t.Index, tree.N), leaves); err != nil {
				return err
			}
			send(t, hashes)
		}
		return nil
	})
	if err == nil {
		err = l.upperTiles(keepCtx, tree, from, send)
	}
	// A failure to keep a file is what ended the audit, if there was one.
	if keepErr := g.Wait(); keepErr != nil {
		return keepErr
	}
	return err
}

func joinLeaves(leaves []kind.Leaf, size int) []byte {
	bundle := make([]byte, 0, size)
	for i := range leaves {
		bundle = append(bundle, leaves[i].Raw...)
	}
	return bundle
}

// upperTiles sends the tiles above level 0 that have changed since size from.
func (l Log) upperTiles(ctx context.Context, tree tlog.Tree, from int64, send func(tiles.Tile, []byte)) error {
	v, _, err := l.view(ctx, tree)
	if err != nil {
		return err
	}
	for level := 1; level < tiles.Levels(tree.N); level++ {
		for index := tiles.Last(level, from).Index; index <= tiles.Last(level, tree.N).Index; index++ {
			if t := tiles.At(level, index, tree.N); t != tiles.At(level, index, from) {
				data, err := v.hashes(ctx, t)
				if err != nil {
					return err
				}
				send(t, data)
			}
		}
	}
	return nil
}

// maxKept bounds the memory of which attachments have been handed over.
const maxKept = 100_000

// An attachmentKeeper hands over the attachments of each leaf that passes its check.
type attachmentKeeper struct {
	kind.Format
	keep func(kind.File)

	mu   sync.Mutex
	kept map[string]bool
}

func (k *attachmentKeeper) Check(leaf kind.Leaf, index int64, fetch func(string) ([]byte, error)) ([]string, error) {
	var fetched []kind.File
	remarks, err := k.Format.Check(leaf, index, func(path string) ([]byte, error) {
		data, err := fetch(path)
		if err == nil {
			fetched = append(fetched, kind.File{Path: path, Data: data})
		}
		return data, err
	})
	if err != nil {
		return nil, err
	}
	for _, file := range fetched {
		if k.isNew(file.Path) {
			k.keep(file)
		}
	}
	return remarks, nil
}

func (k *attachmentKeeper) isNew(path string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept[path] {
		return false
	}
	if len(k.kept) >= maxKept {
		clear(k.kept)
	}
	k.kept[path] = true
	return true
}
