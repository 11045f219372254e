// Package wait waits for time to pass, and for work that runs concurrently.
package wait

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// For waits for d. If ctx ends first, it returns ctx's error.
func For(ctx context.Context, d time.Duration) error {
	Unless(ctx, d, nil)
	return ctx.Err()
}

// Unless waits for d or until ctx ends, and reports whether signal cut that short.
func Unless(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	if d <= 0 {
		return false
	}
	select {
	case <-signal:
		return true
	case <-ctx.Done():
	case <-time.After(d):
	}
	return false
}

// Meanwhile starts some work in the background, and returns a function that waits for its
// result. That function must be called, once or more.
func Meanwhile[T any](work func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return sync.OnceValue(func() T { return <-result })
}

// Each calls do for all the items, at most limit at once. The first error cancels the
// other calls, and is returned.
func Each[T any](ctx context.Context, items []T, limit int, do func(ctx context.Context, i int, item T) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	for i, item := range items {
		g.Go(func() error { return do(ctx, i, item) })
	}
	return g.Wait()
}
