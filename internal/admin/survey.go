package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A storedTree is the tree of every bundle in storage.
type storedTree struct {
	edge tiles.Edge
	// bundle is its partial bundle.
	bundle []byte
	// hashes holds the newest form of each hash tile past the checkpoint, by its
	// full tile, and missing those of them that aren't stored.
	hashes  map[tiles.Tile]tiles.Content
	missing []kind.File
	// firstKey is the dedup key of entry 0, and timestamp the latest of any leaf or lost round.
	firstKey  tlog.Hash
	timestamp int64
}

func (s *storedTree) see(first int64, leaves []kind.Leaf) error {
	for i, leaf := range leaves {
		s.timestamp = max(s.timestamp, leaf.Timestamp)
		if first+int64(i) == 0 {
			s.firstKey = leaf.Key
		}
	}
	return nil
}

// survey checks the published tree, and then takes in all that lies beyond it.
func (l StoredLog) survey(ctx context.Context, published tlog.Tree) (*storedTree, error) {
	s := &storedTree{hashes: map[tiles.Tile]tiles.Content{}}
	if err := l.audit(ctx, published, s.see); err != nil {
		if _, ok := errors.AsType[*client.Fault](err); ok {
			return nil, refuse("%w; restore that file first", err)
		}
		return nil, err
	}
	var err error
	s.edge, err = tiles.ReadEdge(published, l.stored().FetchOrCut(ctx, l.Config.Kind))
	if err != nil {
		return nil, err
	}
	for full := true; full; {
		if full, err = l.extend(ctx, s); err != nil {
			return nil, err
		}
	}
	if err := l.seeLostBodies(ctx, s); err != nil {
		return nil, err
	}
	return s, l.checkHashes(ctx, s, published.N)
}

// seeLostBodies takes in the time of a lost round that wrote bodies and no bundle. Their files are
// named by it, and a round of the same backlog would get the same time, and halt on them.
func (l StoredLog) seeLostBodies(ctx context.Context, s *storedTree) error {
	if !l.Config.Kind.Layout().Bodies {
		return nil
	}
	size, root := s.edge.Tree().N, l.stored().FileKey("")
	last := root + bodies.MergedPath(size/tiles.Width)
	listed, err := l.Store.Objects.List(ctx, path.Dir(last)+"/", last, logstore.ListPage)
	if err != nil {
		return fmt.Errorf("listing bodies: %w", err)
	}
	for _, object := range listed {
		// Nothing signs a file's name, so it can't date the log ahead of the clock.
		if _, run, ok := bodies.ParsePath(strings.TrimPrefix(object.Key, root)); ok && run != nil && run.Start >= size && run.Time <= l.Now().UnixMilli() {
			s.timestamp = max(s.timestamp, run.Time)
		}
	}
	return nil
}

// checkPrefixes refuses unless each of some tiles is the start of data.
func (l StoredLog) checkPrefixes(ctx context.Context, forms []tiles.Tile, data []byte) error {
	for _, t := range forms {
		stored, err := l.stored().FetchOrCut(ctx, l.Config.Kind)(t)
		if err != nil {
			return err
		}
		if !bytes.HasPrefix(data, stored) {
			return obstructed("%s disagrees with the bundles, so one of them is damaged or from another history; restore it from a backup or an earlier version", l.stored().Path(t))
		}
	}
	return nil
}

// extend takes in the widest bundle at the tree's edge, and reports whether that
// was a full one.
func (l StoredLog) extend(ctx context.Context, s *storedTree) (full bool, err error) {
	last := tiles.Last(tiles.Bundles, s.edge.Size())
	forms, err := l.stored().Widths(ctx, last)
	s.bundle = nil
	if err != nil || len(forms) == 0 {
		return false, err
	}
	widest := forms[len(forms)-1]
	data, err := l.stored().Fetch(ctx)(widest)
	if err != nil {
		return false, err
	}
	leaves, err := l.Config.Kind.Split(data)
	if err != nil || len(leaves) != widest.Width || widest.Width < last.Width {
		return false, refuse("%s is damaged; restore it from a backup or an earlier version", l.stored().Path(widest))
	}
	// The audit has vouched for the bundle at the checkpoint's own width.
	forms = slices.DeleteFunc(forms, func(t tiles.Tile) bool { return t.Width < last.Width || t == widest })
	if err := l.checkPrefixes(ctx, forms, data); err != nil {
		return false, err
	}
	var hashes []tlog.Hash
	for i, leaf := range leaves[last.Width:] {
		_, err := l.Config.Kind.Check(leaf, s.edge.Size()+int64(i), func(path string) ([]byte, error) {
			data, _, err := l.stored().File(ctx, path)
			return data, err
		})
		if err != nil {
			return false, refuse("%s: %w; restore what is damaged first", l.stored().Path(widest), err)
		}
		if l.Config.Kind.Traits().Dated && leaf.Timestamp < s.timestamp {
			return false, obstructed("%s has entries that are dated before those that it follows, so it is from another history; restore it from a backup or an earlier version", l.stored().Path(widest))
		}
		hashes = append(hashes, leaf.Hash)
	}
	if err := s.see(last.Index*tiles.Width, leaves); err != nil {
		return false, err
	}
	var written []tiles.Content
	s.edge, written = s.edge.Append(hashes)
	for _, t := range written {
		s.hashes[t.Tile.Full()] = t
	}
	if widest.Partial() {
		s.bundle = data
	}
	return !widest.Partial(), nil
}

// checkHashes compares the hash tiles past the checkpoint with what the bundles
// give, and lists those that are missing.
func (l StoredLog) checkHashes(ctx context.Context, s *storedTree, published int64) error {
	order := func(a, b tiles.Content) int {
		return cmp.Or(cmp.Compare(a.Tile.Level, b.Tile.Level), cmp.Compare(a.Tile.Index, b.Tile.Index))
	}
	for _, want := range slices.SortedFunc(maps.Values(s.hashes), order) {
		forms, err := l.stored().Widths(ctx, want.Tile)
		if err != nil {
			return err
		}
		forms = slices.DeleteFunc(forms, func(t tiles.Tile) bool {
			return t.Width > want.Tile.Width || t.Width < tiles.At(t.Level, t.Index, published).Width
		})
		if err := l.checkPrefixes(ctx, forms, want.Data); err != nil {
			return err
		}
		if !slices.Contains(forms, want.Tile) {
			s.missing = append(s.missing, kind.File{Path: l.stored().Path(want.Tile), Data: want.Data})
		}
	}
	return nil
}

// checkNothingBeyond refuses if any row has a tile past the tree's end.
func (l StoredLog) checkNothingBeyond(ctx context.Context, size int64) error {
	beyond, err := l.findBeyond(ctx, size)
	if len(beyond) > 0 {
		return obstructed("%s lies beyond the %d entries that the bundles hold without a gap, and its round may have been signed; restore the missing bundle, or the newer head and queue", beyond[0], size)
	}
	return err
}

// An obstruction is a refusal that may be caused by tiles past the checkpoint.
type obstruction struct{ error }

func obstructed(format string, args ...any) error { return obstruction{refuse(format, args...)} }

// nameObstacles lists the tiles past the checkpoint in an obstruction's message. It returns any other error as it is.
func (l StoredLog) nameObstacles(ctx context.Context, published int64, refusal error) error {
	if !errors.As(refusal, new(obstruction)) {
		return refusal
	}
	paths, err := l.findBeyond(ctx, published)
	if len(paths) == 0 || err != nil {
		return errors.Join(refusal, err)
	}
	advice := "These files lie past the checkpoint"
	if l.Store.FailsOver {
		advice = "If a failover or a restore has taken the database back, a replica that stalled may have written a round that was lost. In that case stop every replica, " +
			"move these files out of the bucket, keeping copies, and run this again before any replica starts"
	}
	return fmt.Errorf("%w\n%s:\n  %s", refusal, advice, l.stored().FileKey(strings.Join(paths, "\n  "+l.stored().FileKey(""))))
}

// checkNoCopyUnfinished refuses a folder into which a `kiln copy` was cut short. Such a run
// leaves behind the checkpoint that it was working towards.
func (l StoredLog) checkNoCopyUnfinished(ctx context.Context, size int64) error {
	note, _, err := l.stored().File(ctx, client.NextCheckpointPath)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	switch next, err := client.Unsigned(note); {
	case err != nil:
		return refuse("%s is damaged (%w); delete it, and run the `kiln copy` that left it again", client.NextCheckpointPath, err)
	case next.Tree.N > size:
		return refuse("the log has signed size %d, and a `kiln copy` into its folder was cut short at %d; run that again", next.Tree.N, size)
	}
	return nil
}

// findBeyond returns the paths of the tiles past the tree's end. No round
// spans 1,000 tiles, so they would show in the edge's folder or the next.
func (l StoredLog) findBeyond(ctx context.Context, size int64) (paths []string, _ error) {
	for level := tiles.Bundles; level <= tiles.Levels(size)+1 && level < 7; level++ {
		last := tiles.Last(level, size).Full()
		for _, index := range []int64{last.Index, last.Index + 1000} {
			folder := path.Dir(l.stored().Path(tiles.Tile{Level: level, Index: index, Width: tiles.Width})) + "/"
			for after, more := "", true; more; more = after != "" {
				found, next, err := l.stored().ListTiles(ctx, folder, after)
				if err != nil {
					return nil, err
				}
				for _, t := range found {
					if t.Width > tiles.At(level, t.Index, size).Width && !slices.Contains(paths, l.stored().Path(t)) {
						paths = append(paths, l.stored().Path(t))
					}
				}
				after = next
			}
		}
	}
	return paths, nil
}

// rootAt returns the root that the stored tree had at a size.
func (l StoredLog) rootAt(ctx context.Context, s *storedTree, size int64) (tlog.Hash, error) {
	root, _, err := tiles.ProveConsistency(s.edge.Tree(), size, func(t tiles.Tile) ([]byte, error) {
		if held := s.hashes[t.Full()]; held.Tile == t {
			return held.Data, nil
		}
		return l.stored().Fetch(ctx)(t)
	})
	return root, err
}
