package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// wakeLasts is how long other writers rely on one writer's wake. It is shorter than
	// minPromise, so the sequencer that it wakes scans after it has ended.
	wakeLasts = 500 * time.Millisecond
	// skew allows for two machines' clocks to disagree.
	skew = 100 * time.Millisecond
	// patience is many times what a woken sequencer needs to take a free lock.
	patience = 3 * time.Second
	// wakesInARow is the longest gap between wakes that count as one call for a
	// sequencer. A writer that waits wakes more often than that.
	wakesInARow = 5 * time.Second
)

// ErrUnanswered means that a log's lock is free, and that seconds of wakes have
// brought no sequencer to it. Writers that wait may hold every instance that it
// could run on, so they must stop waiting.
var ErrUnanswered = errors.New("no sequencer has answered the last wakes")

// A Waker invokes a sequencer when none has promised to scan a log's queue. It
// is safe for concurrent use.
type Waker struct {
	state  store.State
	invoke func(ctx context.Context, log string) error
	now    func() time.Time
	// promises maps a log's name to the last AwakeUntil that was read.
	promises sync.Map
}

// NewWaker returns a Waker. invoke starts a sequencer, and doesn't wait for it.
func NewWaker(state store.State, invoke func(ctx context.Context, log string) error, now func() time.Time) *Waker {
	return &Waker{state: state, invoke: invoke, now: now}
}

// Wake sees to it that a scan starts after this call began. Call it after the
// enqueue has returned. It still wakes when it returns [ErrUnanswered].
func (w *Waker) Wake(ctx context.Context, log string) error {
	now := w.now()
	until, known := w.promises.Load(log)
	if known && ahead(until.(int64), now.Add(skew), maxPromise) {
		return nil
	}
	last := func() lastWake { return readWake(ctx, w.state, log) }
	if !known || now.Sub(time.UnixMilli(until.(int64))) > wakesInARow {
		// The log is likely to be idle, and then both reads are needed.
		last = wait.Meanwhile(last)
		defer last()
	}
	// If a read or a write fails, wake anyway: one too many costs little.
	held, version, err := read(ctx, w.state, log)
	if err == nil && ahead(held.AwakeUntil, now.Add(skew), maxPromise) {
		w.promises.Store(log, held.AwakeUntil)
		return nil
	}
	first, since := w.first(ctx, log, last(), version, now)
	var invokeErr error
	if first {
		if err := w.invoke(ctx, log); err != nil {
			invokeErr = fmt.Errorf("waking the sequencer: %w", err)
		}
	}
	// While a lock lasts, a sequencer that did start may be waiting for it.
	if err != nil || now.Sub(time.UnixMilli(max(since, held.Expiry))) < patience {
		return invokeErr
	}
	return errors.Join(invokeErr, ErrUnanswered)
}

// A lastWake is the stored wake with its version, or the error of reading it.
type lastWake struct {
	logstore.Wake
	version string
	err     error
}

// readWake returns a log's last wake. One that can't be decoded is none.
func readWake(ctx context.Context, state store.State, log string) lastWake {
	data, version, err := state.Get(ctx, log, store.Wake)
	wake, _ := logstore.DecodeWake(data)
	return lastWake{wake, version, err}
}

// first reports whether this writer is the one that must invoke the sequencer, and since
// when wakes have found the lock at this version.
func (w *Waker) first(ctx context.Context, log string, last lastWake, lockVersion string, now time.Time) (first bool, since int64) {
	next := logstore.Wake{Expiry: now.Add(wakeLasts).UnixMilli(), Since: now.UnixMilli(), LockVersion: lockVersion}
	if last.err != nil {
		return true, next.Since
	}
	recent := now.Sub(time.UnixMilli(last.Expiry)).Abs() < wakesInARow
	if recent && last.Since != 0 && last.LockVersion == lockVersion {
		next.Since = last.Since
	}
	if ahead(last.Expiry, now, wakeLasts) {
		return false, next.Since
	}
	err := w.state.Swap(ctx, log, store.Wake, last.version, rand.Text(), next.Encode())
	return !errors.Is(err, store.ErrConflict), next.Since
}

// promiseForWake returns the promise that a new holder must make to those who count on
// the last wake, or 0 if that is long past. A later wake brings its own sequencer.
func promiseForWake(ctx context.Context, state store.State, log string, now func() time.Time) time.Duration {
	if last := readWake(ctx, state, log); last.err == nil && now().Sub(time.UnixMilli(last.Expiry)) > wakesInARow {
		return 0
	}
	return minPromise
}

// ahead reports whether a time is still to come, and not so far off that only a
// wrong clock could have written it.
func ahead(milliseconds int64, now time.Time, most time.Duration) bool {
	left := time.UnixMilli(milliseconds).Sub(now)
	return left > 0 && left <= most+time.Second
}
