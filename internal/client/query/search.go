package query

import (
	"bytes"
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
	return a, l.answer(ctx, a, func(entries []entry) error { return a.show(entries, shown, show) })
}

// answer gives use the entries that may match, judged and counted, a bundle at a time.
func (l *Searcher) answer(ctx context.Context, a *Answer, use func([]entry) error) error {
	all, err := l.plan(ctx, a)
	if err != nil {
		return err
	}
	all = a.kept(all)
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
			for _, e := range entries {
				if err := a.count(e); err != nil {
					return err
				}
			}
			return use(entries)
		})
	}
	if a.Indexes != nil {
		err = retryLost(ctx, func() error {
			return l.lookup(ctx, a, left, nil, take)
		}, func() error {
			// The checkpoint stays, so a larger statement answers only for the entries within that.
			x, err := l.fetchIndex(ctx)
			if err != nil || bytes.Equal(x.File, a.index().File) {
				return err
			}
			if err := l.useIndex(ctx, a, x); err != nil || a.index() == x {
				return err
			}
			return errors.New("its new index can't answer the question; ask again")
		})
	}
	if err == nil {
		err = take(chooseAll(left))
	}
	return err
}

// show gives show each run of neighbouring entries with a verdict together, so
// that it can write them at once.
func (a *Answer) show(entries []entry, shown search.Verdict, show Show) error {
	var run []kind.Leaf
	for i, e := range entries {
		if e.verdict != shown {
			continue
		}
		run = append(run, e.leaf)
		if i+1 == len(entries) || entries[i+1].index != e.index+1 || entries[i+1].verdict != shown {
			if err := show(a.Format, e.index+1-int64(len(run)), run); err != nil {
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

// retryLost calls try. Each time that loses a file of the index, it calls renew to
// switch to the log's current statement, and tries again.
func retryLost(ctx context.Context, try, renew func() error) error {
	lost := try()
	for i := 0; i < maxRestarts && errors.Is(lost, errLost); i++ {
		err := wait.For(ctx, restartPause)
		if err == nil {
			err = renew()
		}
		if err != nil {
			return fmt.Errorf("%w, and now %w", lost, err)
		}
		lost = try()
	}
	return lost
}

// plan checks an answer's question, and the statement that will answer it. It returns the
// entries that the question leaves to look at.
func (l *Searcher) plan(ctx context.Context, a *Answer) (r search.Range, err error) {
	if len(a.Terms) > 0 && l.Index != nil {
		err = l.useIndex(ctx, a, l.Index)
	} else if a.readsBodies() {
		if a.otherKind, err = l.target.OtherKind, a.understand(nil); err == nil && l.NoIndex != nil {
			l.noticeScan(l.NoIndex)
		}
	}
	if err == nil && a.Indexes == nil {
		a.Expiry, err = l.expiry(ctx, nil)
	}
	r = search.Range{Start: a.From, End: a.Size}
	if err != nil || !a.ByLoggedTime() || r.Len() == 0 {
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

// useIndex reads the question, and takes up a statement if that can narrow it.
func (l *Searcher) useIndex(ctx context.Context, a *Answer, x *Index) error {
	if _, err := l.admit(ctx, x); err != nil {
		return err
	}
	why, usable := errEarlierRules, (*Index)(nil)
	if x.Version == search.Version {
		why, usable = errors.New("the index can't answer a pattern; add an exact term to narrow it"), x
	}
	switch err := a.understand(usable); {
	case err != nil:
		return err
	case a.keys != nil:
		a.Indexes = append(a.Indexes, x)
		a.Expiry, err = l.expiry(ctx, x)
		return err
	case usable != nil && a.unindexed() != nil:
		return a.unindexed()
	default:
		l.noticeScan(why)
	}
	return nil
}

var errEarlierRules = errors.New("the index was built by earlier rules, which miss some matches; a running log builds it again")

func (l *Searcher) noticeScan(why error) {
	l.options.Notice(fmt.Sprintf("Reading every entry, as %v.", why))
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
