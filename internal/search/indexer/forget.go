package indexer

import (
	"context"
	"errors"
	"slices"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// This file is for logs whose bodies can be removed. A statement reflects every erasure in its
// own tree, as extend meets each one. The record of the bodies' keeper tells of them sooner, when
// the index is behind, and says when the old files must go. An expiry counts once its file names
// it, so that a reader can always prove what an index leaves out.

// errPartsChanged ends a merge of segments that have forgotten something meanwhile.
var errPartsChanged = errors.New("the segments have changed")

func (r *run) hasBodies() bool { return r.rules != nil && r.log.Kind.Layout().Bodies }

// readKeeper returns the keeper's record, and notes whether it has removals for the index.
func (r *run) readKeeper(ctx context.Context) (kept bodies.Progress, err error) {
	if r.hasBodies() {
		kept, _, err = logstore.ReadProgress[bodies.Progress](ctx, r.stored, bodies.Slot)
	}
	r.removalListed = slices.ContainsFunc(kept.Pending, func(p bodies.Pending) bool { return p.Index >= r.progress.Forgotten })
	return kept, err
}

// readGaps proves the removals that the index may not reflect, or whose bodies may still be there.
func (r *run) readGaps(ctx context.Context) error {
	if !r.hasBodies() {
		return nil
	}
	kept, err := r.readKeeper(ctx)
	if err == nil && r.removalListed && kept.Scanned > r.tree.N {
		err = r.loadCheckpoint(ctx)
	}
	if err != nil {
		return err
	}
	r.bodies, r.gaps, r.forgetsTo = r.stored.ReadTree(r.log.Kind, r.tree).Bodies(), search.Gaps{}, min(kept.Scanned, r.tree.N)
	if kept.Redo {
		r.forgetsTo = 0 // The keeper has yet to list the older removals.
	}
	r.bodies.Fetch = func(ctx context.Context, path string) ([]byte, error) { return r.fetch(ctx)(path) }
	expiry, err := r.bodies.Expiry(ctx, false)
	r.gaps.Add(expiry)
	for _, p := range kept.Pending {
		if err == nil && (p.Index >= r.progress.Forgotten || p.Applied == 0) {
			var unnamed bool
			if unnamed, err = r.addErasure(ctx, p.Index); unnamed {
				r.forgetsTo = min(r.forgetsTo, p.Index)
			}
		}
	}
	r.purgeDue = slices.ContainsFunc(kept.Pending, func(p bodies.Pending) bool { return r.progress.Forgotten <= p.Index && p.Index < r.forgetsTo })
	return err
}

// addErasure takes in the erasure at an index. It reports whether that is instead an expiry which
// its file has yet to name.
func (r *run) addErasure(ctx context.Context, index int64) (unnamed bool, err error) {
	gone, err := r.bodies.Removal(ctx, index)
	if gone != nil && gone.Removes.IsExpiry() {
		return gone.Removes.End() > r.gaps.KeptFrom(), nil
	}
	r.gaps.Add(gone)
	return false, err
}

func (r *run) forgetDue() bool {
	return r.purgeDue || r.statement.Expired() < min(r.gaps.KeptFrom(), r.statement.Tree.N)
}

// forget publishes a statement without the gaps, and then deletes every other file of the index.
func (r *run) forget(ctx context.Context) error {
	next, err := r.withoutGaps(ctx, r.statement)
	if err == nil && (r.unsigned || !slices.Equal(next.Cover, r.statement.Cover)) {
		err = r.publish(ctx, next)
	}
	if err != nil {
		// The published statement may be another run's, and name segments that are noted as superseded.
		return err
	}
	if err := r.deleteSuperseded(ctx, 0); err != nil || !r.purgeDue {
		return err
	}
	r.progress.SweptTo = ""
	for more := true; more; more = r.progress.SweptTo != "" {
		if err := r.sweep(ctx, 0); err != nil {
			return err
		}
	}
	r.progress.Forgotten, r.purgeDue = r.forgetsTo, false
	return r.save(ctx)
}

// withoutGaps filters each segment that has a term of a body that is gone, at full speed.
func (r *run) withoutGaps(ctx context.Context, next search.Statement) (_ search.Statement, err error) {
	if !r.hasBodies() {
		return next, nil
	}
	r.urgent, next.Cover = true, slices.Clone(next.Cover)
	defer func() { r.urgent = false }()
	for i := 0; err == nil && i < len(next.Cover); i++ {
		wait := func() {}
		open := func(pages []search.File) (fetch search.Fetch) {
			fetch, wait = r.prefetchPages(ctx, pages, r.pace.parallel)
			return fetch
		}
		next.Cover[i], err = r.write(ctx, func(put search.Put) (search.Segment, error) {
			return r.gaps.Forget(next.Cover[i], r.fetch(ctx), open, put)
		})
		wait()
	}
	return next, err
}

// readBodies gives use each of a range's leaves in one bundle, with its body if that is kept
// apart. It notes the removals that it meets.
func (e *entries) readBodies(ctx context.Context, leaves []kind.Leaf, span search.Range, use func(index int64)) error {
	if !e.hasBodies() {
		for index := span.Start; index < span.End; index++ {
			use(index)
		}
		return nil
	}
	var last *kind.Gone
	err := e.bodies.Read(ctx, span.Start/tiles.Width, leaves, func(index int64) bool { return span.Start <= index && index < span.End }, func(index int64) {
		leaf := &leaves[index%tiles.Width]
		if use(index); leaf.Gone != nil && leaf.Gone != last {
			last = leaf.Gone
			e.gaps.Add(last)
			e.bytes += len(last.Raw)
		}
		e.bytes, leaf.Entry = e.bytes+len(leaf.Entry), nil
	})
	for index := span.Start; err == nil && index < span.End; index++ {
		if leaves[index%tiles.Width].Removes != nil {
			_, err = e.addErasure(ctx, index)
		}
	}
	return err
}
