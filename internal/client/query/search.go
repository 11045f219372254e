package query

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// Search answers a question about the entries from an index on. show gets the matches, or
// else the undecided entries, each once and in order. With no statement, every entry is
// read. After an error, the answer gives only the statements that were used.
func (l *Searcher) Search(ctx context.Context, q Question, from int64, undecided bool, show Show) (*Answer, error) {
	a, shown := newAnswer(q, l.Checkpoint, l.Reader.Format), search.Match
	a.From = from
	if undecided {
		shown = search.Undecided
	}
	all, err := l.plan(ctx, a)
	if err != nil {
		return a, err
	}
	if l.Index != nil && a.After == nil {
		// The statement shows that the checkpoint is an old one.
		a.Uncovered = max(0, l.Index.Tree.N-a.Size)
	}
	left := all
	take := func(c choice) error {
		if a.Indexes != nil && c.End == a.index().Tree.N {
			c.End = all.End // The last segment and what follows it may share a bundle.
		}
		left.Start = c.End
		return l.read(ctx, c, a.judge, func(entries []entry) error {
			defer l.options.Progress(entries[len(entries)-1].index+1-all.Start, all.Len())
			return a.countAndShow(entries, shown, show)
		})
	}
	if a.Indexes != nil {
		err = retryLost(ctx, func() error {
			return l.lookup(ctx, a.index(), search.KeyOf(a.term), left, func(...kind.File) {}, take)
		}, func() error {
			// The checkpoint stays, so a larger statement answers only for the entries within that.
			x, err := l.fetchIndex(ctx)
			if err != nil || bytes.Equal(x.File, a.index().File) {
				return err
			}
			return l.useIndex(ctx, a, x)
		})
	}
	if err == nil {
		err = take(chooseAll(left))
	}
	return a, err
}

// countAndShow gives show each run of neighbouring entries with a verdict together, so
// that it can write them at once.
func (a *Answer) countAndShow(entries []entry, shown search.Verdict, show Show) error {
	var run []kind.Leaf
	for i, e := range entries {
		if err := a.count(e); err != nil {
			return err
		}
		if e.verdict != shown {
			continue
		}
		run = append(run, e.leaf)
		if i+1 == len(entries) || entries[i+1].index != e.index+1 || entries[i+1].verdict != shown {
			if err := show(a.format, e.index+1-int64(len(run)), run); err != nil {
				return err
			}
			run = run[:0]
		}
	}
	return nil
}

const (
	// maxRestarts is how often a reader that loses a segment fetches the statement again.
	maxRestarts = 3
	// restartPause lets a cached statement expire, or the log repair a file.
	restartPause = 500 * time.Millisecond
)

// retryLost calls try. Each time that loses a file of the index, it calls renew to go
// over to the log's present statement, and tries again.
func retryLost(ctx context.Context, try, renew func() error) error {
	lost := try()
	for i := 0; i < maxRestarts && errors.Is(lost, errLost); i++ {
		if err := cmp.Or(wait.For(ctx, restartPause), renew()); err != nil {
			return fmt.Errorf("%w, and now %w", lost, err)
		}
		lost = try()
	}
	return lost
}

// plan checks an answer's question, and the statement that will answer it. It returns the
// entries that the question leaves to look at.
func (l *Searcher) plan(ctx context.Context, a *Answer) (r search.Range, err error) {
	if a.Term != "" && l.Index != nil {
		err = l.useIndex(ctx, a, l.Index)
	} else if a.Term != "" {
		// A scan can look at any field that a log could list.
		rules, _, badTerm := search.RulesFor(a.format, a.Term)
		if badTerm != nil {
			return r, BadQuestion{badTerm}
		}
		a.otherKind, err = l.target.OtherKind, a.useRules(rules)
	}
	r = search.Range{Start: a.From, End: a.Size}
	if err != nil || !a.Timed() || r.Len() == 0 {
		return r, err
	}
	if !a.Ordered {
		return r, l.read(ctx, chooseOne(r.End-1), nil, func(last []entry) error {
			if last[0].leaf.Timestamp == 0 {
				return BadQuestion{fmt.Errorf("the log is read as kind %s, and its entries have no times", l.Kind())}
			}
			return nil
		})
	}
	if !a.Since.IsZero() {
		r.Start, a.Before, _, err = l.bisect(ctx, r, a.Since)
	}
	if !a.Until.IsZero() && err == nil {
		r.End, _, a.After, err = l.bisect(ctx, r, a.Until)
	}
	return r, err
}

func (l *Searcher) useIndex(ctx context.Context, a *Answer, x *Index) error {
	rules, err := l.admit(ctx, x)
	if err != nil {
		return err
	}
	a.Indexes = append(a.Indexes, x)
	return a.useRules(rules)
}

// bisect returns the first index of a range whose time is t or later, and the entries
// on either side of that cut, where the range has them.
func (l *Searcher) bisect(ctx context.Context, r search.Range, t time.Time) (cut int64, before, after *Neighbour, err error) {
	for r.Len() > 0 && err == nil {
		first := (r.Start + r.Len()/2) / tiles.Width * tiles.Width
		err = l.read(ctx, chooseAll(overlap(r, search.Range{Start: first, End: first + tiles.Width})), nil, func(entries []entry) error {
			for _, e := range entries {
				switch early := e.leaf.Timestamp < t.UnixMilli(); {
				case early && e.index > r.End:
					return errOutOfOrder(e)
				case early:
					before, r.Start = e.neighbour(), e.index+1
				case e.index < r.End:
					after, r.End = e.neighbour(), e.index
				}
			}
			return nil
		})
	}
	return r.Start, before, after, err
}
