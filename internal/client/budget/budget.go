// Package budget runs downloads side by side, in bounded memory.
//
// Jobs finish in order, and each calls [Take] before it makes a buffer. How much a job may
// hold depends only on how many unfinished jobs are before it, so a job that needs more
// waits for those to finish. The oldest job never waits, so the work can't deadlock, and
// only the limit on one file bounds it.
package budget

import (
	"cmp"
	"context"
	"iter"
	"runtime/debug"
	"slices"
	"sync"
)

const (
	// Window is how many jobs are running, or hold a result, at once.
	Window = 16
	// The nearJobs jobs that follow the oldest may hold nearBytes each, which is room for
	// the largest bundle of plain entries. The later ones may hold farBytes each.
	nearJobs  = 3
	nearBytes = 17 << 20
	farBytes  = 3 << 20
	// large is more than any bundle of plain entries has.
	large = 24 << 20
	// maxHeap has room for the largest file, both compressed and not, and for the rest.
	maxHeap = 400 << 20
)

// InOrder does work for several jobs at a time, and gives each result to finish in the
// jobs' order. It stops at the first error in that order. What work takes in its context
// is counted until finish has returned.
func InOrder[Job, Result any](ctx context.Context, jobs iter.Seq[Job], work func(context.Context, Job) (Result, error), finish func(Result) error) error {
	type task struct {
		result           Result
		err              error
		worked, finished chan struct{}
	}
	var queue []*task
	var working sync.WaitGroup
	defer working.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finishDownTo := func(length int) error {
		for ; len(queue) > length; queue = slices.Delete(queue, 0, 1) {
			t := queue[0]
			<-t.worked
			if err := cmp.Or(t.err, ctx.Err()); err != nil {
				return err
			}
			if err := finish(t.result); err != nil {
				return err
			}
			t.result = *new(Result)
			close(t.finished)
		}
		return nil
	}
	// finished has the channels of the last few jobs, the newest first.
	var finished [nearJobs + 1]chan struct{}
	for job := range jobs {
		t := &task{worked: make(chan struct{}), finished: make(chan struct{})}
		ctx := context.WithValue(ctx, shareKey{}, &share{near: finished[nearJobs], oldest: finished[0]})
		copy(finished[1:], finished[:])
		finished[0], queue = t.finished, append(queue, t)
		working.Go(func() {
			t.result, t.err = work(ctx, job)
			close(t.worked)
		})
		if err := finishDownTo(Window - 1); err != nil {
			return err
		}
	}
	return finishDownTo(0)
}

// A share is what one job holds.
type share struct {
	mu   sync.Mutex
	held int
	// near and oldest are closed once the job is that far along, and are nil if it started
	// there. awaited is whichever the job last had to wait for.
	near, oldest, awaited chan struct{}
}

type shareKey struct{}

// Take waits until the context's job may hold n more bytes. Outside a job it doesn't wait.
// If the context ends the wait, the error is its cause.
func Take(ctx context.Context, n int) error {
	if s, ok := ctx.Value(shareKey{}).(*share); ok {
		held := s.add(n)
		if err := Resume(ctx); err != nil {
			s.add(-n)
			return err
		} else if held > large {
			debug.SetMemoryLimit(min(maxHeap, debug.SetMemoryLimit(-1)))
		}
	}
	// Left alone, the collector lets the heap reach twice what is in use, which is too much
	// once that includes a large buffer. So from then on the process has a soft limit.
	if n > large {
		debug.SetMemoryLimit(min(maxHeap, debug.SetMemoryLimit(-1)))
		debug.FreeOSMemory()
	}
	return nil
}

// add counts some bytes, and works out what the job must wait for to hold them.
func (s *share) add(n int) (held int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held += n; n > 0 && s.held > nearBytes {
		s.awaited = s.oldest
	} else if n > 0 && s.held > farBytes {
		s.awaited = s.near
	}
	return s.held
}

// Resume goes on with the wait of the job's last [Take], so that the same call then succeeds.
func Resume(ctx context.Context) error {
	s := ctx.Value(shareKey{}).(*share)
	s.mu.Lock()
	awaited := s.awaited
	if s.mu.Unlock(); awaited == nil {
		return nil
	}
	// A wait that is over succeeds even if the context has ended.
	select {
	case <-awaited:
		return nil
	default:
	}
	select {
	case <-awaited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Outside returns a context that is no job's, for a small download that other jobs wait for.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, shareKey{}, nil)
}
