package query

import (
	"context"
	"errors"
	"slices"

	"github.com/kiln-log/kiln/internal/client/budget"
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

	log   *Searcher
	rules search.Rules
	// due are the segments to build. The first built of them are done, and pairs has
	// those of the next one so far.
	due   []search.Segment
	built int
	pairs []search.Pair
}

// Audit checks that a statement is of this log, and plans to build its segments from an
// index on. passed, which may be nil, is a statement that an earlier audit found true:
// the segments that the two share are not built again.
func (l *Searcher) Audit(ctx context.Context, x, passed *Index, from int64) (*Audit, error) {
	rules, err := l.admit(ctx, x)
	if err != nil {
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
		default:
			a.due, a.Start = append(a.due, s), min(a.Start, s.Start)
		}
	}
	return a, nil
}

// Add must be given every entry in order, from Start or sooner to the checkpoint's
// end. If the statement is false, the error is a [FalseIndex].
func (a *Audit) Add(index int64, leaf kind.Leaf) error {
	if a.built == len(a.due) || index < a.due[a.built].Start {
		return nil
	}
	s := a.due[a.built]
	a.pairs = slices.Grow(a.pairs, s.Pairs+search.MaxTerms+1-len(a.pairs))
	a.pairs = a.rules.AppendPairs(a.pairs, leaf, index-s.Start)
	if len(a.pairs) > s.Pairs {
		return a.log.refute(a.Index, "its segment for entries %d to %d leaves terms out: they have more than its %d", s.Start, s.End-1, s.Pairs)
	}
	if index+1 < s.End {
		return nil
	}
	built, err := a.rules.Build(s.Range, a.pairs, func(string, []byte) error { return nil })
	if err == nil && built != s {
		return a.log.refute(a.Index, "its segment for entries %d to %d has %d terms and the root %s, where the entries give %d and %s", s.Start, s.End-1, s.Pairs, s.Root, built.Pairs, built.Root)
	}
	a.built, a.pairs = a.built+1, a.pairs[:0]
	return err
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
