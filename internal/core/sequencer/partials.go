package sequencer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
)

// A partial tile may be deleted once a finished tree supersedes it. Then neither a
// replay nor the checkpoint needs it, and it can be cut from a wider one. This file
// is the only code that deletes a log's tiles. Partial tiles are deleted some minutes
// after their full tile is published, or sooner on a disk of limited size.
const (
	// partialLife is how long a partial tile outlives the publication of its full
	// tile, for readers with an older checkpoint.
	partialLife = 5 * time.Minute
	// maxSuperseded bounds a log's superseded partial bundles on a disk. Every round
	// writes the open bundle again, so 255 large entries would otherwise take 2 GiB.
	maxSuperseded = 64 << 20
	// blockSize is what a file's length is rounded up to on most disks.
	blockSize = 4096
	// recentTiles bounds the tiles of a row that a load looks through. Any older
	// partial ones are left to the timed clean-up.
	recentTiles = maxSuperseded / blockSize
)

// A partial is a stored partial tile or bundle, and the room that it takes.
type partial struct {
	tiles.Tile
	room int64
}

func newPartial(t tiles.Tile, size int64) partial {
	return partial{t, (size + blockSize - 1) / blockSize * blockSize}
}

// end is how many hashes or entries a row has up to the tile's end.
func (p partial) end() int64 { return p.Index*tiles.Width + int64(p.Width) }

// removeSuperseded deletes those of some partials that a finished tree supersedes.
func removeSuperseded(ctx context.Context, stored logstore.LogStore, partials []partial, finished int64) error {
	var paths []string
	for _, p := range partials {
		if p.SupersededAt(finished) {
			paths = append(paths, stored.Path(p.Tile))
		}
	}
	return stored.RemoveFiles(ctx, paths)
}

func (op *Operation) partialsDue() bool {
	p := op.status.Partials
	if p.At != 0 {
		return elapsed(op.env.Now(), p.At, partialLife)
	}
	return op.head.Before.Size/tiles.Width > p.Size/tiles.Width
}

// listPartials starts on a page of the partial tiles and bundles whose full ones
// have been published for a while. Clean-up records a size, and comes back to it
// after partialLife. The size is that of a finished tree, so nothing that a replay
// or a checkpoint needs goes.
func (op *Operation) listPartials(ctx context.Context) (chore, error) {
	p := op.status.Partials
	record := op.progress(func(s *logstore.Status) { s.Partials = p })
	if p.At == 0 {
		p.Size, p.At = op.head.Before.Size, op.env.Now().UnixMilli()
		return record(ctx)
	}
	size := min(p.Size, op.head.Before.Size)
	p.Next = make([]int64, 1+tiles.Levels(size))
	copy(p.Next, op.status.Partials.Next)
	for row, index := range p.Next {
		from, end := tiles.Tile{Level: tiles.Bundles + row, Index: max(index, 0), Width: tiles.Width}, tiles.Last(tiles.Bundles+row, size).Index
		if from.Index >= end {
			continue
		}
		partials, next, err := findPartials(ctx, op.stored, from, end)
		if p.Next[row] = next; err != nil || len(partials) == 0 {
			return record, err
		}
		return func(ctx context.Context) (chore, error) {
			return record, removeSuperseded(ctx, op.stored, partials, size)
		}, nil
	}
	// A sequencer that stalled has done only what its own head shows.
	p.Size, p.At = size, 0
	return record(ctx)
}

// findPartials returns one page of partials, from a tile up to the index end, and
// the index to go on from.
func findPartials(ctx context.Context, stored logstore.LogStore, from tiles.Tile, end int64) (partials []partial, next int64, err error) {
	// Paths sort by index only within one folder, which holds 1,000 tiles.
	end = min(end, (from.Index/1000+1)*1000)
	root := stored.FileKey("")
	start := root + stored.Path(from)
	listed, err := stored.Store.Objects.List(ctx, path.Dir(start)+"/", start, logstore.ListPage)
	if err != nil {
		return nil, from.Index, fmt.Errorf("listing partial tiles: %w", err)
	}
	next = end
	for _, object := range listed {
		t, err := tiles.ParsePath(strings.TrimPrefix(object.Key, root), stored.Layout.BundleDir)
		if err != nil {
			continue
		}
		if t.Index >= end {
			return partials, end, nil
		}
		if t.Partial() {
			partials = append(partials, newPartial(t, object.Size))
		}
		if len(listed) == logstore.ListPage {
			next = t.Index
		}
	}
	return partials, max(next, from.Index+1), nil
}

// rowPartials returns a row's partials in a tree of some size, oldest first, from the
// tile with an index on.
func rowPartials(ctx context.Context, stored logstore.LogStore, level int, index, size int64) (partials []partial, err error) {
	for end := tiles.Last(level, size).Index + 1; index < end && err == nil; {
		var page []partial
		page, index, err = findPartials(ctx, stored, tiles.Tile{Level: level, Index: index, Width: tiles.Width}, end)
		partials = append(partials, page...)
	}
	slices.SortFunc(partials, func(a, b partial) int { return cmp.Compare(a.end(), b.end()) })
	return slices.Compact(partials), err
}

// heldPartials is what an Operation knows of the partials on a disk of limited size.
type heldPartials struct {
	// low means that the disk is low on room. Otherwise list holds only bundles.
	low  bool
	list []partial // oldest first in each row
	room int64
}

func (h *heldPartials) add(partials ...partial) {
	for _, p := range partials {
		if p.Partial() && (h.low || p.Level == tiles.Bundles) {
			h.list, h.room = append(h.list, p), h.room+p.room
		}
	}
}

// trimPartials keeps the superseded bundles within maxSuperseded, or deletes every
// superseded partial if the disk is low on room. Each round waits for it, so no rate
// of writing outruns it. What it fails to delete is left to the timed clean-up.
func (op *Operation) trimPartials(ctx context.Context, written plan) (err error) {
	if op.env.Store.LowOnRoom == nil {
		return nil
	}
	if low := op.env.Store.LowOnRoom(); op.partials == nil || op.partials.low != low {
		err = op.findHeldPartials(ctx, low)
	} else {
		for _, t := range written.tiles {
			op.partials.add(newPartial(t.Tile, int64(len(t.Data))))
		}
	}
	held, finished := op.partials, op.head.Before.Size
	if held.low {
		err = errors.Join(err, removeSuperseded(ctx, op.stored, held.list, finished))
		held.list = slices.DeleteFunc(held.list, func(p partial) bool { return p.SupersededAt(finished) })
		return err
	}
	bound := int64(maxSuperseded)
	if n := len(held.list); n > 0 && !held.list[n-1].SupersededAt(op.head.After.Size) {
		bound += held.list[n-1].room
	}
	oldest := 0
	for ; held.room > bound && held.list[oldest].SupersededAt(finished); oldest++ {
		held.room -= held.list[oldest].room
	}
	err = errors.Join(err, removeSuperseded(ctx, op.stored, held.list[:oldest], finished))
	held.list = held.list[oldest:]
	return err
}

func (op *Operation) findHeldPartials(ctx context.Context, low bool) error {
	op.partials = &heldPartials{low: low}
	size, rows := op.head.After.Size, 1
	if low {
		rows += tiles.Levels(size)
	}
	// The timed clean-up has left nothing before these tiles.
	cleaned := make([]int64, rows)
	copy(cleaned, op.status.Partials.Next)
	for row, index := range cleaned {
		level := tiles.Bundles + row
		found, err := rowPartials(ctx, op.stored, level, max(index, tiles.Last(level, size).Index-recentTiles, 0), size)
		if op.partials.add(found...); err != nil {
			return err
		}
	}
	return nil
}

// RemoveSupersededTiles deletes the superseded partial tiles of every log in a store. It goes by
// the files alone, since a database may be unable to open on a full disk, and is safe
// beside running sequencers.
func RemoveSupersededTiles(ctx context.Context, objects store.Objects) (err error) {
	for _, private := range []bool{false, true} {
		root := path.Clean(store.FileKey("", private, "")) + "/"
		for after := ""; ; {
			name, listErr := nextFolder(ctx, objects, root, after)
			if err = errors.Join(err, listErr); name == "" {
				break
			}
			err = errors.Join(err, removeSupersededIn(ctx, logstore.LogStore{Store: store.Store{Objects: objects}, Name: name, Private: private}))
			after = name + "0" // This sorts just after every key that starts with name and a slash.
		}
	}
	return err
}

// nextFolder returns the first name below a prefix whose keys sort after some text.
func nextFolder(ctx context.Context, objects store.Objects, prefix, after string) (string, error) {
	listed, err := objects.List(ctx, prefix, prefix+after, 1)
	if len(listed) == 0 {
		return "", err
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(listed[0].Key, prefix), "/")
	return name, err
}

func removeSupersededIn(ctx context.Context, stored logstore.LogStore) error {
	// Each kind names its own row of bundles. The others are numbers, which sort before ":".
	bundleDir, err := nextFolder(ctx, stored.Store.Objects, stored.FileKey("tile/"), ":")
	if bundleDir == "" {
		return err
	}
	stored.Layout.BundleDir = bundleDir
	published, err := stored.ReadCheckpoint(ctx)
	size := published.Tree.N
	if size == 0 {
		return err
	}
	// A checkpoint whose last bundle is missing may be wrong about the size.
	if _, err := stored.Fetch(ctx)(tiles.At(tiles.Bundles, (size-1)/tiles.Width, size)); err != nil {
		return err
	}
	var finished int64
	for level := tiles.Bundles; level < tiles.Levels(size) && err == nil; level++ {
		var partials []partial
		if partials, err = rowPartials(ctx, stored, level, 0, size); err != nil {
			break
		}
		// A round may be unfinished though its checkpoint is out. Each partial bundle ends
		// where a round did, so the last one before the checkpoint's is of a finished tree.
		for _, p := range partials {
			if level == tiles.Bundles && p.SupersededAt(size) {
				finished = p.end()
			}
		}
		// A partial whose wider tile is lost holds the last copy of its entries.
		hasWider := map[int64]bool{}
		partials = slices.DeleteFunc(partials, func(p partial) bool {
			if _, known := hasWider[p.Index]; !known {
				_, err := stored.Fetch(ctx)(tiles.At(level, p.Index, size))
				hasWider[p.Index] = err == nil
			}
			return !hasWider[p.Index]
		})
		err = removeSuperseded(ctx, stored, partials, finished)
	}
	return err
}
