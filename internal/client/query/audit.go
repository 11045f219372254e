package query

import (
	"context"
	"errors"
	"slices"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// An Audit builds a statement's segments again from the entries, and compares them. It
// holds one segment's pairs at a time, which come to 256 MiB at most.
type Audit struct {
	Index *Index
	// Start is the first entry that the audit needs, or the log's size if it needs none.
	Start int64
	// Unchecked counts the entries of the segments that are left out: those that start
	// before the first entry asked for, or end beyond the checkpoint.
	Unchecked int64
	// Outdated counts those of them whose segments are from before a removal within them, or
	// from after the checkpoint.
	Outdated int64

	log   *Searcher
	rules search.Rules
	// due are the segments to build. The first built of them are done, and pairs has
	// those of the next one so far.
	due   []search.Segment
	built int
	pairs []search.Pair
	// next is the segment that is being built. mismatched are those that came out unlike the
	// statement's, which a later erasure may yet explain.
	next       rebuilt
	mismatched []rebuilt
}

// A rebuilt is what the audit learned from building one segment again.
type rebuilt struct {
	search.Range
	// gone has its entries whose bodies had been removed when they were read.
	gone bodies.Set
	// excused means that the segment and the bodies may be of different times.
	excused bool
	// refuted says how it differs from the statement's, or is nil.
	refuted error
}

// see excuses the segment if an erasure names a body that was still served, as the index may
// have dropped that body's terms already.
func (b *rebuilt) see(erasure *kind.Removal) {
	for _, r := range erasure.Within(kind.Range(b.Range)) {
		for index := r.Start; index < r.End && !b.excused; index++ {
			b.excused = !b.gone.Has(index)
		}
	}
}

// Audit checks that a statement is of this log, and plans to build its segments from an
// index on. passed, which may be nil, is a statement that an earlier audit found true:
// the segments that the two share are not built again.
func (l *Searcher) Audit(ctx context.Context, x, passed *Index, from int64) (*Audit, error) {
	rules, err := l.admit(ctx, x)
	if err != nil {
		return nil, err
	}
	if _, err := l.expiry(ctx, x); err != nil {
		return nil, err
	}
	var known []search.Segment
	if passed != nil {
		if _, err := l.admit(ctx, passed); errors.As(err, new(*FalseIndex)) {
			return nil, err
		} else if err == nil {
			known = passed.Cover
		}
	}
	a := &Audit{Index: x, Start: l.Checkpoint.Tree.N, log: l, rules: rules}
	for _, s := range x.Cover {
		switch {
		case slices.Contains(known, s):
		case s.Start < from || s.End > l.Checkpoint.Tree.N:
			a.Unchecked += s.Len()
		case s.After >= l.Checkpoint.Tree.N:
			a.Unchecked, a.Outdated = a.Unchecked+s.Len(), a.Outdated+s.Len()
		default:
			a.due, a.Start = append(a.due, s), min(a.Start, s.Start)
		}
	}
	return a, nil
}

// Add must be given every entry in order, from Start or sooner to the checkpoint's end, and
// Finish must follow. If the statement is false, the error of either is a [FalseIndex].
func (a *Audit) Add(index int64, leaf kind.Leaf) error {
	if leaf.Removes != nil && !leaf.Removes.IsExpiry() {
		a.next.see(leaf.Removes)
		for i := range a.mismatched {
			a.mismatched[i].see(leaf.Removes)
		}
	}
	if a.built == len(a.due) || index < a.due[a.built].Start {
		return nil
	}
	s, b := a.due[a.built], &a.next
	if index == s.Start {
		*b, a.pairs = rebuilt{Range: s.Range, gone: bodies.Set{}}, slices.Grow(a.pairs[:0], s.Pairs+search.MaxTerms+1)
	}
	if gone := leaf.Gone; gone != nil {
		b.gone.Add(kind.Range{Start: index, End: index + 1})
		later := gone.Index > s.After || gone.Index >= a.Index.Tree.N || gone.Removes.IsExpiry()
		b.excused = b.excused || later && index >= s.Start+s.Expired
	}
	if b.refuted == nil && index >= s.Start+s.Expired {
		if a.pairs = a.rules.AppendPairs(a.pairs, leaf, index-s.Start); len(a.pairs) > s.Pairs {
			b.refuted = a.log.refute(a.Index, "its segment for entries %d to %d leaves terms out: they have more than its %d", s.Start, s.End-1, s.Pairs)
		}
	}
	if b.refuted == nil && index+1 == s.End {
		built, err := search.Gaps{}.Build(s, a.pairs, func(string, []byte) error { return nil })
		if err != nil {
			return err
		} else if built != s {
			b.refuted = a.log.refute(a.Index, "its segment for entries %d to %d has %d terms and the root %s, where the entries give %d and %s", s.Start, s.End-1, s.Pairs, s.Root, built.Pairs, built.Root)
		}
	}
	if a.log.snapshot.Bodies == nil && b.refuted != nil {
		return b.refuted
	} else if index+1 == s.End {
		if a.built++; b.refuted != nil {
			a.mismatched = append(a.mismatched, *b)
		}
	}
	return nil
}

// Finish judges the segments that a later erasure could have explained.
func (a *Audit) Finish() error {
	for _, b := range a.mismatched {
		if !b.excused {
			return b.refuted
		}
		a.Unchecked, a.Outdated = a.Unchecked+b.Len(), a.Outdated+b.Len()
	}
	return nil
}

// CheckFiles checks that the log serves the files of the segments that were built. One
// that a newer statement has dropped since may be gone.
func (a *Audit) CheckFiles(ctx context.Context) error {
	for _, s := range a.due {
		err := a.log.blame(a.Index, a.log.readSegment(ctx, s))
		if errors.Is(err, errLost) {
			if x, _ := a.log.fetchIndex(ctx); x != nil && !slices.Contains(x.Cover, s) {
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Searcher) readSegment(ctx context.Context, s search.Segment) error {
	pages, err := s.Pages(l.indexFetch(ctx, new([]kind.File)))
	if err != nil {
		return err
	}
	return budget.InOrder(ctx, slices.Values(pages), func(ctx context.Context, page search.File) ([]byte, error) {
		return page.Read(l.indexFetch(ctx, new([]kind.File)))
	}, func([]byte) error { return nil })
}
