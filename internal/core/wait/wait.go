// Package wait waits for time to pass, and for work that runs concurrently.
package wait

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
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

// All runs steps concurrently, and waits for all of them. If several fail, it returns the error
// of the one that is listed first.
func All(steps ...func() error) error {
	errs := make([]error, len(steps))
	var wg sync.WaitGroup
	for i, step := range steps[1:] {
		wg.Go(func() { errs[i+1] = step() })
	}
	errs[0] = steps[0]()
	wg.Wait()
	return cmp.Or(errs...)
}

// Every calls do in the background, with a pause before each call. stop has it called
// once more, and waits for that.
func Every(pause time.Duration, do func()) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for stopped := false; !stopped; do() {
			stopped = Unless(context.Background(), pause, stopping)
		}
	})
	return func() {
		close(stopping)
		running.Wait()
	}
}

// RetryAfter returns the pause that a response asks for, in seconds or as a date, or 0
// if it asks for none.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	date, _ := http.ParseTime(value) // Anything else gives the zero time, which is past.
	return max(date.Sub(now), 0)
}
