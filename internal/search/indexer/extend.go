package indexer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/search"
)

// A step reads entries until it has met one of these bounds, and always those of one
// smallest segment: at worst 4 million pairs, or 64 MiB.
const (
	stepEntries = 1 << 18
	stepPairs   = 1 << 20
	stepBytes   = 128 << 20
	stepTime    = 20 * time.Second
	// bundlesAhead is low, as a bundle can be 16 MiB.
	bundlesAhead = 4
	// A short segment is written again for new entries, at up to so many pairs a turn.
	shortPairs = 64 * search.PagePairs
)

// extensionDue reports whether to index new entries now. A trickle of entries with
// very many terms would otherwise cost thousands of writes in each turn.
func (r *run) extensionDue() bool {
	s := r.statement
	behind := s.Tree.N < r.tree.N
	if !behind || len(s.Cover) == 0 {
		return behind
	}
	last := s.Cover[len(s.Cover)-1]
	if staysShort := last.Short() && r.tree.N-last.Start < search.MinEntries; !staysShort {
		return true
	}
	turns := time.Duration(last.Pairs / shortPairs)
	return r.elapsed(r.progress.Extended, turns*r.pace.every)
}

// extend publishes next, with segments added for one step's worth of the entries that
// follow it. next is the published statement, or the start of it.
func (r *run) extend(ctx context.Context, next search.Statement) error {
	next.Cover = slices.Clone(next.Cover)
	e := &entries{run: r, hashes: r.hashes(ctx, r.tree), began: time.Now()}
	for next.Tree.N < r.tree.N && !e.full() {
		span := search.Range{Start: next.Tree.N, End: r.tree.N}
		var pairs []search.Pair
		built := search.Segment{Rules: r.rules.Dir()}
		if last := len(next.Cover) - 1; last >= 0 && next.Cover[last].Short() {
			// A short segment is replaced. Its pages spare reading its entries again.
			pages, err := next.Cover[last].Pages(r.fetch(ctx))
			if err != nil {
				return err
			}
			if pairs, err = r.readPairs(ctx, pages); err != nil {
				return err
			}
			span.Start, built.Forgotten, next.Cover = next.Cover[last].Start, next.Cover[last].Forgotten, next.Cover[:last]
		}
		pairs, tree, err := e.collect(ctx, largest(span), next.Tree.N, pairs)
		if err != nil {
			return err
		}
		built.Range = search.Range{Start: span.Start, End: tree.N}
		segment, err := r.write(ctx, func(put search.Put) (search.Segment, error) { return r.gaps.Build(built, pairs, put) })
		if err != nil {
			return err
		}
		next.Cover, next.Tree = append(next.Cover, segment), tree
	}
	next, err := r.withoutGaps(ctx, next)
	if err != nil {
		return err
	}
	r.progress.Extended = r.now()
	return r.publish(ctx, next)
}

// entries reads the log for one step.
type entries struct {
	*run
	hashes *hashes

	began              time.Time
	read, pairs, bytes int
}

func (e *entries) full() bool {
	outOfTime := e.read > 0 && time.Since(e.began) >= stepTime
	return e.read >= stepEntries || e.pairs >= stepPairs || e.bytes >= stepBytes || outOfTime
}

// largest returns the longest range within a step's bound that starts span.
func largest(span search.Range) search.Range {
	for size := int64(stepEntries); size >= search.MinEntries; size /= 2 {
		if r := (search.Range{Start: span.Start, End: span.Start + size}); size <= span.Len() && r.Valid() {
			return r
		}
	}
	return span
}

// collect adds the pairs of a span's entries, or of as many as fit the step and make
// a segment, to those of its entries before from. It returns the tree that they end.
// The entries' hashes must lead to the checkpoint's root.
func (e *entries) collect(ctx context.Context, span search.Range, from int64, pairs []search.Pair) (_ []search.Pair, tree tlog.Tree, err error) {
	var edge tiles.Edge
	e.await(ctx, func() { edge, err = e.hashes.edge(from) })
	if err != nil {
		return nil, tree, err
	}
	first, fetch := from/tiles.Width, e.stored.FetchOrCut(ctx, e.log.Kind)
	bundle := func(i int) tiles.Tile { return tiles.At(tiles.Bundles, first+int64(i), e.hashes.tree.N) }
	bundles := int((span.End-1)/tiles.Width-first) + 1
	next, wait := e.prefetch(ctx, bundles, bundlesAhead, func(i int) ([]byte, error) { return fetch(bundle(i)) })
	defer wait()
	kept := 0
	for i := 0; i < bundles && (tree.N == 0 || !e.full()); i++ {
		data, err := next()
		if err != nil || ctx.Err() != nil {
			// A disk reads on regardless, and at a reload all rounds wait for this step.
			return nil, tree, cmp.Or(err, ctx.Err())
		}
		if pairs, edge, err = e.add(ctx, span, bundle(i), data, pairs, edge); err != nil {
			return nil, tree, fmt.Errorf("indexing %s: %w", e.stored.Path(bundle(i)), err)
		}
		// The step may end at any bundle, so note each point at which a segment can.
		if done := (search.Range{Start: span.Start, End: edge.Size()}); done == span || !done.Short() && done.Valid() {
			kept, tree = len(pairs), edge.Tree()
		}
	}
	var within bool
	e.await(ctx, func() { within, err = e.hashes.holds(tree) })
	if err == nil && !within {
		err = fmt.Errorf("entries %d to %d aren't those of the checkpoint; `kiln audit` names the damaged bundle", from, tree.N)
	}
	return pairs[:kept], tree, err
}

// add takes in those of a bundle's entries that follow the edge, and are in the span.
func (e *entries) add(ctx context.Context, span search.Range, t tiles.Tile, bundle []byte, pairs []search.Pair, edge tiles.Edge) ([]search.Pair, tiles.Edge, error) {
	leaves, err := e.log.Kind.Split(bundle)
	if err != nil || len(leaves) != t.Width {
		return nil, edge, cmp.Or(err, fmt.Errorf("it holds %d entries", len(leaves)))
	}
	before, added := len(pairs), make([]tlog.Hash, 0, len(leaves))
	err = e.readBodies(ctx, leaves, search.Range{Start: edge.Size(), End: min(span.End, t.Index*tiles.Width+int64(t.Width))}, func(index int64) {
		leaf := leaves[index%tiles.Width]
		pairs, added = e.rules.AppendPairs(pairs, leaf, index-span.Start), append(added, leaf.Hash)
	})
	e.read, e.pairs, e.bytes = e.read+len(added), e.pairs+len(pairs)-before, e.bytes+len(bundle)
	edge, _ = edge.Append(added)
	return pairs, edge, err
}
