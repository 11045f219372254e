package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

const (
	// maxRestarts is how often a reader that loses a segment fetches the statement again.
	maxRestarts = 3
	// restartPause lets a cached statement expire, or the log mend a file.
	restartPause = 500 * time.Millisecond
)

// A Search is a question that is ready to run.
type Search struct {
	// Answer is complete once Run has succeeded.
	Answer
	// Show gets the entries with the verdict Shown, which starts as [search.Match].
	Show  client.Visit
	Shown search.Verdict

	log    *Log
	index  *Index
	bounds search.Range
	// next is the first entry that is yet to be answered for.
	next int64
}

// Search checks a question about the entries from an index on, and the statement that
// will answer it. With no statement, every entry will be read.
func (l *Log) Search(ctx context.Context, q Question, from int64) (*Search, error) {
	s := &Search{Answer: l.answer(q), Shown: search.Match, log: l}
	s.From = from
	switch {
	case q.Term == "":
		return s, nil
	case l.Index == nil:
		s.rival = l.target.OtherKind
		return s, s.useOwnRules()
	}
	return s, s.use(ctx, l.Index)
}

func (l *Log) answer(q Question) Answer {
	return Answer{Question: q, Checkpoint: l.Checkpoint, Kind: l.Kind(), Format: l.Reader.Format, Size: l.Checkpoint.Tree.N}
}

func (s *Search) use(ctx context.Context, x *Index) error {
	rules, err := s.log.admit(ctx, x)
	if err != nil {
		return err
	}
	s.index, s.Indexes = x, append(s.Indexes, x)
	return s.useRules(rules)
}

// Run shows the entries, each once and in order, up to the checkpoint.
func (s *Search) Run(ctx context.Context) error {
	b, err := s.log.bound(ctx, &s.Answer)
	if err != nil {
		return err
	}
	s.bounds, s.next = b.Range, b.Start
	for restarts := 0; s.index != nil; restarts++ {
		left := search.Range{Start: s.next, End: b.End}
		err := s.log.lookup(ctx, s.index, search.KeyOf(s.term), left, func(kind.File) {}, func(c choice) error {
			if c.End == s.index.Tree.N {
				c.End = b.End // The last segment and what follows it may share a bundle.
			}
			return s.take(ctx, c)
		})
		if err == nil {
			break
		}
		if !errors.Is(err, errLost) || restarts == maxRestarts {
			return err
		}
		if err := s.renew(ctx, err); err != nil {
			return err
		}
	}
	return s.take(ctx, chooseAll(search.Range{Start: s.next, End: b.End}))
}

// renew goes over to the log's present statement. The checkpoint stays, so a larger
// statement answers only for the entries within that.
func (s *Search) renew(ctx context.Context, lost error) error {
	x, err := s.log.fetchIndex(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%w, and now %w", lost, err)
	case bytes.Equal(x.File, s.index.File):
		return wait.For(ctx, restartPause)
	}
	return s.use(ctx, x)
}

// take answers for all the entries of a choice's range.
func (s *Search) take(ctx context.Context, c choice) error {
	err := s.log.read(ctx, c, s.log.judging(&s.Answer, s.index), func(entries []entry) error {
		// Show takes neighbouring entries together, as a run.
		var run []kind.Leaf
		for i, e := range entries {
			if err := s.checkTime(e.leaf); err != nil {
				return s.log.snapshot.Fault(e.index, err.Error())
			}
			s.count(e.index, e.verdict)
			if e.verdict != s.Shown || s.Show == nil {
				continue
			}
			run = append(run, e.leaf)
			runGoesOn := i+1 < len(entries) && entries[i+1].index == e.index+1 && entries[i+1].verdict == s.Shown
			if runGoesOn {
				continue
			}
			if err := s.Show(e.index+1-int64(len(run)), run); err != nil {
				return err
			}
			run = run[:0]
		}
		s.log.progress(entries[len(entries)-1].index+1, s.bounds)
		return nil
	})
	s.next = c.End
	return err
}
