package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	erasePoll = 250 * time.Millisecond
	// cacheLife is a little longer than a cache may keep a body.
	cacheLife = 70 * time.Second
)

// Erase logs the erasure of the entries in ranges. Many entries take several erasures, and
// logged is called with the index of each.
// The last entries go first, so that an index beyond the log is refused before anything is erased.
func (w *Writer) Erase(ctx context.Context, ranges []kind.Range, reason string, logged func(index int64)) error {
	for ranges = slices.Clone(ranges); len(ranges) > 0; {
		var indexes []int64
		for runs := 0; len(ranges) > 0 && runs < kind.MaxErasedRanges && len(indexes) < kind.MaxErased; runs++ {
			last := &ranges[len(ranges)-1]
			for ; last.Start < last.End && len(indexes) < kind.MaxErased; last.End-- {
				indexes = append(indexes, last.End-1)
			}
			if last.Start == last.End {
				ranges = ranges[:len(ranges)-1]
			}
		}
		body, err := json.Marshal(map[string]any{"indexes": indexes, "reason": reason})
		if err != nil {
			return err
		}
		c := w.post("erase", "application/json", body)
		r, _, err := w.submit(ctx, c, rand.Text())
		if err != nil {
			return err
		}
		// A ticket that had to be followed answers with a list.
		var answer struct {
			Index   *int64
			Indexes []int64
		}
		if err = json.Unmarshal(r.body, &answer); answer.Index != nil {
			answer.Indexes = []int64{*answer.Index}
		}
		if err != nil || len(answer.Indexes) != 1 || answer.Indexes[0] <= indexes[0] {
			return fmt.Errorf("%s did not answer with the erasure's index; check that it is a Kiln log", c.url)
		}
		logged(answer.Indexes[0])
	}
	return nil
}

// TrailStatus returns the status of a log whose bodies can be erased, as its eraser may read it.
func (w *Writer) TrailStatus(ctx context.Context) (status kind.Status, err error) {
	text, err := w.Get(ctx, "status")
	if err == nil && (json.Unmarshal(text, &status) != nil || status.Bodies == nil) {
		err = fmt.Errorf("%s/status says nothing of erasures; check that it is a Kiln trail", w.url)
	}
	return status, err
}

// AwaitRemovals waits until the log says that it has carried out every removal below an index.
func (w *Writer) AwaitRemovals(ctx context.Context, below int64) error {
	waiting := errors.New("the log is still removing the bodies and their terms")
	for start := time.Now(); time.Since(start) < kind.MaxUnfinished; {
		if status, err := w.TrailStatus(ctx); err != nil || status.Bodies.FinishedBelow >= below {
			return err
		} else if err := wait.For(ctx, max(erasePoll, min(time.Since(start)/20, maxBackoff))); err != nil {
			return err
		}
		w.source.caller.warnIfSlow(time.Since(start), waiting)
	}
	return fmt.Errorf("%w, after %v; its operator should read its log lines", waiting, kind.MaxUnfinished)
}

// AwaitUnserved waits until no file of the log, or of a cache, has a body of some entries.
func (s *Snapshot) AwaitUnserved(ctx context.Context, ranges []kind.Range) error {
	start, removal := time.Now(), &kind.Removal{Ranges: ranges}
	return wait.Each(ctx, bodies.Bundles(ranges), bodiesAtOnce, func(ctx context.Context, _ int, n int64) error {
		for {
			late := time.Since(start) > cacheLife
			if path, index, err := s.Bodies.StillServed(ctx, n, removal); path == "" {
				return err
			} else if late {
				return &Fault{path, index, "its body is still served, though the log says that it is erased; check any cache in front of the log"}
			} else if err := wait.For(ctx, time.Second); err != nil {
				return err
			}
		}
	})
}

// VisitRanges gives visit some entries of the tree, checked and in order. damaged is told of a
// bundle whose bodies can't all be read, and its entries are left out.
func (s *Snapshot) VisitRanges(ctx context.Context, ranges []kind.Range, visit Visit, damaged func(error)) error {
	named := &kind.Removal{Ranges: ranges}
	return budget.InOrder(ctx, slices.Values(bodies.Bundles(ranges)), func(ctx context.Context, n int64) (func() error, error) {
		leaves, err := s.Bundle(ctx, n)
		if err != nil {
			return nil, err
		}
		if err = s.ReadBodies(ctx, n, leaves, named.Covers); errors.As(err, new(*Fault)) {
			return func() error { damaged(err); return nil }, nil
		}
		return func() error {
			for _, r := range named.Within(bodies.Span(n)) {
				if err := visit(r.Start, leaves[r.Start%tiles.Width:][:r.End-r.Start]); err != nil {
					return err
				}
			}
			return nil
		}, err
	}, func(finish func() error) error { return finish() })
}
