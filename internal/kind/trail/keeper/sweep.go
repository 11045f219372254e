package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// lostRoundBundles is more than one round can reach past the tree's edge.
const lostRoundBundles = 130

// perFolder is how many bundles have their files in one folder.
const perFolder = 1000

// bundlesEnd returns one past the last bundle that may have a file.
func (r *run) bundlesEnd() int64 { return r.tree.Tree.N/tiles.Width + lostRoundBundles }

// settled returns how many bundles are full, and have no round that could be replayed.
func (r *run) settled() int64 { return min(r.tree.Tree.N, r.head.Before.Size) / tiles.Width }

// cleanUp deletes what has expired and merges new bundles, for as long as it has time. Now and then
// it also sweeps some old files, and applies some old removals again.
func (r *run) cleanUp(ctx context.Context) (failures error) {
	p := &r.progress
	advance := func(cursor *int64, end int64) (err error) {
		for first := true; err == nil && *cursor < end && (first || r.hasTime()); first = false {
			*cursor, err = r.sweep(ctx, *cursor, end)
		}
		return err
	}
	var err error
	for first := true; err == nil && p.Redo && (first || r.hasTime()); first = false {
		err = r.walk(ctx, scanBundles)
	}
	failures = errors.Join(err, advance(&p.Deleted, p.KeptFrom/tiles.Width))
	p.Merged = max(p.Merged, p.Deleted)
	failures = errors.Join(failures, advance(&p.Merged, r.settled()))
	if p.Redo || !r.elapsed(p.Checked, r.pace.check) {
		return failures
	}
	if p.Checked = r.now(); p.Swept >= r.bundlesEnd() {
		p.Swept = 0
	}
	p.Swept, err = r.sweep(ctx, p.Swept, r.bundlesEnd())
	return errors.Join(failures, err, r.walk(ctx, walkBundles))
}

// listed is what storage holds for one bundle.
type listed struct {
	n      int64
	merged bool
	// small has each small file's run, by its path, and size is those files' total size.
	small map[string]bodies.Run
	size  int64
}

// sweep lists one page of files, from those of a bundle up to those of another, and puts each
// bundle's in order. It returns the bundle to resume from.
func (r *run) sweep(ctx context.Context, from, to int64) (next int64, err error) {
	from = max(from, 0)
	next = min(to, (from/perFolder+1)*perFolder)
	root, after := r.stored.FileKey(""), ""
	if from%perFolder > 0 {
		after = root + bodies.MergedPath(from-1) + "~"
	}
	page, err := r.env.Store.Objects.List(ctx, root+path.Dir(bodies.MergedPath(from))+"/", after, logstore.ListPage)
	if err != nil {
		return from, fmt.Errorf("listing bodies: %w", err)
	}
	var found []*listed
	for i, object := range page {
		n, small, ok := bodies.ParsePath(strings.TrimPrefix(object.Key, root))
		if !ok || n < from || n >= next {
			continue
		} else if len(found) == 0 || found[len(found)-1].n != n {
			found = append(found, &listed{n: n, small: map[string]bodies.Run{}})
		}
		if l := found[len(found)-1]; small == nil {
			l.merged = true
		} else {
			l.small[small.Path()], l.size = *small, l.size+object.Size
		}
		// The page may have ended within this bundle's files.
		if i == logstore.ListPage-1 {
			next = max(n, from+1)
		}
	}
	var expired []string
	found = slices.DeleteFunc(found, func(l *listed) bool {
		isExpired := bodies.Span(l.n).End <= bodies.KeptFrom(r.expiry)
		if isExpired && l.merged {
			expired = append(expired, bodies.MergedPath(l.n))
		}
		if isExpired {
			expired = append(expired, slices.Sorted(maps.Keys(l.small))...)
		}
		inOneFile := bodies.Span(l.n).End <= r.tree.Tree.N && (len(l.small) == 0 || len(l.small) == 1 && !l.merged)
		return isExpired || inOneFile || l.n >= next
	})
	// A failed delete doesn't hold up the merges, which are of other bundles.
	err = cmp.Or(r.stored.RemoveFiles(ctx, expired), wait.Each(ctx, found, mergesAtOnce, func(ctx context.Context, _ int, l *listed) error {
		err := r.putInOrder(ctx, l)
		if errors.As(err, new(*bodies.Fault)) {
			// Nothing was deleted, and no retry would help.
			r.logger.ErrorContext(ctx, "a file of bodies is damaged, and is left as it is; restore it, or delete it if it is a merged one", "error", err)
			return nil
		}
		return err
	}))
	if err != nil {
		return from, err
	}
	return next, nil
}

// mergesAtOnce bounds a run's memory: a merge holds its files three times over.
const mergesAtOnce = 4

// putInOrder deletes a bundle's files that no leaf names, and merges the others.
func (r *run) putInOrder(ctx context.Context, l *listed) error {
	size := r.tree.Tree.N
	if size == 0 {
		return nil
	}
	leaves, err := r.tree.Bundle(ctx, min(l.n*tiles.Width, size-1))
	if err != nil {
		return err
	}
	var runs []bodies.Run
	if l.n*tiles.Width < size {
		runs = bodies.Runs(l.n, leaves)
	}
	var named, unneeded []string
	for _, run := range runs {
		if _, ok := l.small[run.Path()]; ok && run.End > bodies.KeptFrom(r.expiry) {
			named = append(named, run.Path())
		}
	}
	for path, run := range l.small {
		// A file past the tree's end may be of a round under way, which is dated after every leaf.
		if !slices.Contains(named, path) && (run.Start < size || run.Time <= leaves[len(leaves)-1].Timestamp) {
			unneeded = append(unneeded, path)
		}
	}
	slices.Sort(unneeded)
	if err := r.stored.RemoveFiles(ctx, unneeded); err != nil || l.n >= r.settled() || len(runs) < 2 || len(named) == 0 {
		return err
	}
	if !l.merged && (len(named) < len(runs) || l.size > bodies.MaxMerged) {
		return nil
	}
	runs = slices.DeleteFunc(runs, func(run bodies.Run) bool { return !slices.Contains(named, run.Path()) })
	if !l.merged {
		if merged, err := r.merge(ctx, l.n, leaves, runs); !merged {
			return err
		}
	}
	return r.replaceSmall(ctx, l.n, leaves, runs)
}

// readRuns returns the records of some small files, by index. It returns none if a file has gone.
func (r *run) readRuns(ctx context.Context, runs []bodies.Run) ([]bodies.Record, error) {
	records := make([]bodies.Record, tiles.Width)
	err := wait.Each(ctx, runs, r.pace.parallel/mergesAtOnce, func(ctx context.Context, _ int, run bodies.Run) error {
		file, _, err := r.stored.File(ctx, run.Path())
		own, ok := bodies.Decode(file, run.Len())
		if err == nil && !ok {
			return &bodies.Fault{Path: run.Path(), Index: run.Start, Problem: "the file of its body can't be parsed"}
		}
		copy(records[run.Start%tiles.Width:], own)
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return records, err
}

// check fails unless each of a full bundle's records is its leaf's body, or is accounted for.
func check(ctx context.Context, reader *bodies.Reader, n int64, leaves []kind.Leaf, records []bodies.Record) error {
	for i, leaf := range leaves {
		if err := reader.Settle(ctx, &leaf, n*tiles.Width+int64(i), records[i], bodies.MergedPath(n)); err != nil {
			return err
		}
	}
	return nil
}

// merge writes a bundle's merged file, and reports whether there is one now.
func (r *run) merge(ctx context.Context, n int64, leaves []kind.Leaf, runs []bodies.Run) (bool, error) {
	records, err := r.readRuns(ctx, runs)
	if err != nil || records == nil {
		return false, err
	} else if err := check(ctx, r.reader(), n, leaves, records); err != nil {
		return false, err
	}
	_, err = r.stored.PutFile(ctx, kind.File{Path: bodies.MergedPath(n), Data: bodies.Encode(records)}, "")
	if errors.Is(err, store.ErrConflict) {
		return true, nil
	}
	return err == nil, err
}

// replaceSmall deletes small files that a checked merged file covers. An erasure marks them before
// it looks for that file. So if it came too early to find that, it shows in them now, and is
// carried over.
func (r *run) replaceSmall(ctx context.Context, n int64, leaves []kind.Leaf, runs []bodies.Run) error {
	small, err := r.readRuns(ctx, runs)
	if err != nil || small == nil {
		return err
	}
	path, reader, covered := bodies.MergedPath(n), r.reader(), false
	err = folder{r}.Update(ctx, path, func(file []byte) ([]byte, error) {
		records, ok := bodies.Decode(file, tiles.Width)
		if covered = ok; file == nil {
			return nil, nil
		} else if !ok {
			return nil, &bodies.Fault{Path: path, Index: n * tiles.Width, Problem: "the file of its body can't be parsed"}
		} else if err := check(ctx, reader, n, leaves, records); err != nil {
			return nil, err
		}
		file = nil
		for i, record := range small {
			if record.RemovedBy == 0 || records[i].Data == nil {
				continue
			} else if record.RemovedBy >= r.tree.Tree.N {
				return nil, errOvertaken
			} else if gone, err := reader.Accounts(ctx, record, n*tiles.Width+int64(i)); err != nil {
				return nil, err
			} else if gone != nil {
				records[i], file = record, []byte{}
			}
		}
		if file == nil {
			return nil, nil
		}
		return bodies.Encode(records), nil
	})
	if err != nil || !covered {
		return err
	}
	paths := make([]string, len(runs))
	for i, run := range runs {
		paths[i] = run.Path()
	}
	return r.stored.RemoveFiles(ctx, paths)
}
