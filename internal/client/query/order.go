package query

import (
	"context"
	"iter"
	"sync"

	"github.com/kiln-log/kiln/internal/client/budget"
)

// window is how many jobs of one sort are running, or hold a result, at once.
const window = 16

// inOrder does work for several jobs at a time, and gives each result to finish in the
// jobs' order. It stops at the first error in that order. What work downloads in its
// context is paid for from one budget, until finish has returned.
func inOrder[Job, Result any](ctx context.Context, jobs iter.Seq[Job], work func(context.Context, Job) (Result, error), finish func(Result) error) error {
	type task struct {
		done    sync.WaitGroup
		result  Result
		err     error
		release func()
	}
	var queue []*task
	var memory budget.Budget
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for _, t := range queue {
			t.done.Wait()
		}
	}()
	finishDownTo := func(length int) error {
		for len(queue) > length {
			t := queue[0]
			queue[0], queue = nil, queue[1:]
			t.done.Wait()
			if t.err == nil {
				t.err = ctx.Err()
			}
			if t.err == nil {
				t.err = finish(t.result)
			}
			if t.err != nil {
				return t.err
			}
			t.result = *new(Result)
			t.release()
		}
		return nil
	}
	for job := range jobs {
		share, release := memory.Share(ctx)
		t := &task{release: release}
		t.done.Go(func() { t.result, t.err = work(share, job) })
		queue = append(queue, t)
		if err := finishDownTo(window - 1); err != nil {
			return err
		}
	}
	return finishDownTo(0)
}
