package keeper

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// maxPending keeps the record small. Scanning waits while so many have yet to be applied.
	maxPending = 1000
	// scanBundles is how many are read between two looks at the clock.
	scanBundles = 256
	// walkBundles is how many of the old ones each check reads.
	walkBundles = 64
	// filesAtOnce is how many are changed at once. Each may be of 32 MiB, and is held twice.
	filesAtOnce = 4
)

// removalsIn returns the erasures and expiries among some entries, in order.
func (r *run) removalsIn(ctx context.Context, span kind.Range) ([]*kind.Gone, error) {
	numbers := bodies.Bundles([]kind.Range{span})
	found := make([][]*kind.Gone, len(numbers))
	err := wait.Each(ctx, numbers, r.pace.parallel, func(ctx context.Context, i int, n int64) error {
		leaves, err := r.tree.Bundle(ctx, n*tiles.Width)
		for j, leaf := range leaves {
			if index := n*tiles.Width + int64(j); leaf.Removes != nil && span.Start <= index && index < span.End {
				found[i] = append(found[i], &kind.Gone{Index: index, Leaf: leaf})
			}
		}
		return err
	})
	return slices.Concat(found...), err
}

// scan lists the removals among the new entries.
func (r *run) scan(ctx context.Context) error {
	p := &r.progress
	for first := true; p.Scanned < r.tree.Tree.N && (first || r.hasTime()); first = false {
		end := min((p.Scanned/tiles.Width+scanBundles)*tiles.Width, r.tree.Tree.N)
		found, err := r.removalsIn(ctx, kind.Range{Start: p.Scanned, End: end})
		if err != nil {
			return err
		}
		for _, gone := range found {
			if len(p.Pending) >= maxPending {
				// One that was applied can give up its place. The walk applies it again in time.
				applied := slices.IndexFunc(p.Pending, func(p bodies.Pending) bool { return p.Applied != 0 })
				if applied < 0 {
					p.Scanned = gone.Index
					return nil
				}
				p.Pending = slices.Delete(p.Pending, applied, applied+1)
			}
			p.Pending = append(p.Pending, bodies.Pending{Index: gone.Index, Time: gone.Timestamp})
		}
		p.Scanned = end
	}
	return nil
}

// applyPending applies each new removal, and each one again once nothing that stalled before it
// can still be running. One that fails holds up no other.
func (r *run) applyPending(ctx context.Context) (failures error) {
	p := &r.progress
	due := func(removal bodies.Pending) bool {
		return removal.Applied == 0 || !removal.Rechecked && r.elapsed(removal.Applied, r.pace.stall)
	}
	// The indexer learns of new ones from the record, and needn't wait for their bodies.
	if slices.ContainsFunc(p.Pending, due) {
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	var done []*bodies.Pending
	for i, removal := range p.Pending {
		if !due(removal) || removal.Index >= r.tree.Tree.N || ctx.Err() != nil {
			continue
		}
		gone, err := r.reader().Removal(ctx, removal.Index)
		if gone != nil {
			err = r.apply(ctx, gone)
		}
		// A round or a merge that stalled may have written to one of the last bundles that expired.
		if gone != nil && gone.Removes.IsExpiry() && removal.Applied != 0 {
			p.Deleted = min(p.Deleted, max(p.KeptFrom/tiles.Width-perFolder, 0))
		}
		if failures = errors.Join(failures, err); err == nil {
			done = append(done, &p.Pending[i])
		}
	}
	if len(done) > 0 {
		if err := r.purge(ctx); err != nil {
			return errors.Join(failures, err)
		}
	}
	for _, removal := range done {
		removal.Rechecked, removal.Applied = removal.Applied != 0, r.now()
	}
	p.Pending = slices.DeleteFunc(p.Pending, func(removal bodies.Pending) bool {
		return removal.Rechecked && removal.Index < r.index.Forgotten && !p.Deleting()
	})
	return failures
}

// purge goes after the copies of a body that no leaf leads to: the files of a round that was lost,
// at the tree's edge, and whatever the store has left of queue items.
func (r *run) purge(ctx context.Context) (err error) {
	for n := r.tree.Tree.N / tiles.Width; err == nil && n < r.bundlesEnd(); {
		n, err = r.sweep(ctx, n, r.bundlesEnd())
	}
	if purge := r.env.Store.Purge; err == nil && purge != nil {
		err = purge(ctx, r.log.Name)
	}
	return err
}

// apply removes the bodies that a proved entry names. An expiry's whole bundles are left to cleanUp.
func (r *run) apply(ctx context.Context, gone *kind.Gone) error {
	ranges := gone.Removes.Within(kind.Range{Start: bodies.KeptFrom(r.expiry), End: gone.Index})
	if end := gone.Removes.End(); gone.Removes.IsExpiry() {
		if end > gone.Index || end < bodies.KeptFrom(r.expiry) || end == 0 {
			return nil
		} else if err := r.nameExpiry(ctx, gone); err != nil {
			return err
		}
		ranges = []kind.Range{{Start: end / tiles.Width * tiles.Width, End: end}}
	}
	numbers := bodies.Bundles(ranges)
	failures := make([]error, len(numbers))
	err := wait.Each(ctx, numbers, filesAtOnce, func(ctx context.Context, i int, n int64) error {
		failures[i] = r.reader().Remove(ctx, folder{r}, n, gone)
		return ctx.Err()
	})
	return cmp.Or(err, cmp.Or(failures...))
}

// nameExpiry tells readers of an expiry, which must come before any of its files is deleted.
func (r *run) nameExpiry(ctx context.Context, gone *kind.Gone) error {
	if gone.Removes.End() == bodies.KeptFrom(r.expiry) {
		return nil
	}
	etag, err := r.stored.PutFile(ctx, bodies.ExpiredFile(gone), r.expiredETag)
	if errors.Is(err, store.ErrConflict) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	r.expiry, r.expiredETag, r.progress.KeptFrom = gone, etag, gone.Removes.End()
	return nil
}

// walk applies the removals of some old bundles again, the newest first. It ends at the expiry,
// below which there is nothing left to erase.
func (r *run) walk(ctx context.Context, bundles int64) error {
	p := &r.progress
	if p.Walked <= p.KeptFrom || p.Walked > r.tree.Tree.N {
		p.Walked = min(p.Scanned, r.tree.Tree.N)
	}
	start := max((p.Walked-1)/tiles.Width-bundles+1, 0) * tiles.Width
	found, err := r.removalsIn(ctx, kind.Range{Start: start, End: p.Walked})
	for _, gone := range slices.Backward(found) {
		err = errors.Join(err, r.apply(ctx, gone))
		// The record that would have told the indexer of this one may be lost.
		at, listed := slices.BinarySearchFunc(p.Pending, gone.Index, func(p bodies.Pending, index int64) int { return cmp.Compare(p.Index, index) })
		if err == nil && p.Redo && !listed && len(p.Pending) < maxPending {
			p.Pending = slices.Insert(p.Pending, at, bodies.Pending{Index: gone.Index, Time: r.now(), Applied: r.now()})
		}
	}
	if err == nil && p.Redo && len(found) > 0 {
		err = r.purge(ctx)
	}
	// Damage in one place must not keep the periodic walk from the other bundles.
	if err == nil || !p.Redo {
		p.Walked, p.Redo = start, p.Redo && start > p.KeptFrom
	}
	return err
}

// folder is the log's files, as a [bodies.Folder].
type folder struct{ *run }

func (f folder) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) (err error) {
	for range 3 {
		if err = f.update(ctx, path, change); !errors.Is(err, store.ErrConflict) {
			break
		}
	}
	return err
}

func (f folder) update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	file, etag, err := f.stored.File(ctx, path)
	if errors.Is(err, store.ErrNotFound) {
		file, err = nil, nil
	} else if file == nil {
		file = []byte{}
	}
	if err == nil {
		file, err = change(file)
	}
	if err == nil && file != nil {
		_, err = f.stored.PutFile(ctx, kind.File{Path: path, Data: file}, etag)
	}
	return err
}

func (f folder) Remove(ctx context.Context, paths []string) error {
	return f.stored.RemoveFiles(ctx, paths)
}
