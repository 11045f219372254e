// Package budget bounds the memory of bundles that are downloaded side by side.
//
// Each job holds a share, and pays from it for every buffer before that is made. The
// jobs that read ahead have [Bytes] between them, and wait when that is spent. The oldest
// job never waits, so the work can't deadlock, and only the limit on one file bounds it.
package budget

import (
	"context"
	"runtime/debug"
	"slices"
	"sync"
)

const (
	// Bytes is what all jobs but the oldest may hold. It has room for three of the
	// largest bundles of plain entries.
	Bytes = 50 << 20
	// large is more than any bundle of plain entries has.
	large = 24 << 20
	// maxHeap has room for the largest file, both compressed and not, and for the rest.
	maxHeap = 400 << 20
)

// A Budget is ready for use as it is.
type Budget struct {
	mu sync.Mutex
	// shares has the oldest first.
	shares []*share
}

type share struct {
	budget *Budget
	// held and wanted are guarded by the budget's lock. granted ends a wait for wanted.
	held, wanted int
	granted      chan struct{}
	// credit is held, and not yet used. Only the job touches it.
	credit int
}

type shareKey struct{}

// Share returns the context of the next job, and what to call once nothing refers to its
// buffers. The context is for one goroutine at a time, and for nothing that another job
// may be waiting for.
func (b *Budget) Share(ctx context.Context) (_ context.Context, release func()) {
	s := &share{budget: b}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shares = append(b.shares, s)
	return context.WithValue(ctx, shareKey{}, s), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.shares = slices.DeleteFunc(b.shares, func(other *share) bool { return other == s })
		b.grant()
	}
}

// grant ends the waits that it can, in order, so that the job that is needed next isn't
// held up by later ones.
func (b *Budget) grant() {
	free := Bytes
	for _, s := range b.shares[min(1, len(b.shares)):] {
		free -= s.held
	}
	for i, s := range b.shares {
		if s.granted == nil {
			continue
		}
		if i > 0 {
			if free -= s.wanted; free < 0 {
				return
			}
		}
		close(s.granted)
		s.held, s.granted = s.held+s.wanted, nil
	}
}

// Take waits until the context's job may hold n more bytes. Outside a job it doesn't wait.
func Take(ctx context.Context, n int) error {
	if s, ok := ctx.Value(shareKey{}).(*share); ok {
		if err := s.reserve(ctx, n); err != nil {
			return err
		}
		s.credit -= n
	}
	MakeRoom(n)
	return nil
}

// TryTake is [Take] for a buffer that the job can do without, and never waits.
func TryTake(ctx context.Context, n int) bool {
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	return Take(cancelled, n) == nil
}

// Resume goes on with a wait in [Take] that was cancelled, and keeps the bytes for the next one.
func Resume(ctx context.Context) error {
	s := ctx.Value(shareKey{}).(*share)
	return s.reserve(ctx, s.credit+s.wanted)
}

// reserve waits until the credit is at least n.
func (s *share) reserve(ctx context.Context, n int) error {
	if n <= s.credit {
		return nil
	}
	b, granted := s.budget, make(chan struct{})
	b.mu.Lock()
	s.wanted, s.granted = n-s.credit, granted
	b.grant()
	b.mu.Unlock()
	select {
	case <-granted:
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.granted != nil {
		s.granted = nil
		return ctx.Err()
	}
	s.credit, s.wanted = n, 0
	return nil
}

// Waiting reports whether the context's job is waiting for memory.
func Waiting(ctx context.Context) bool {
	s, ok := ctx.Value(shareKey{}).(*share)
	if !ok {
		return false
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.granted != nil
}

// Outside returns a context that is no job's, for a small download that other jobs wait for.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, shareKey{}, nil)
}

// MakeRoom comes before making a buffer of n bytes. Left alone, the collector lets the
// heap reach twice what is in use, which is too much once that includes a large buffer. So
// from the first such buffer on, the process has a soft limit.
func MakeRoom(n int) {
	if n > large {
		debug.SetMemoryLimit(min(maxHeap, debug.SetMemoryLimit(-1)))
		debug.FreeOSMemory()
	}
}
