// Package lock is the per-log lock, and the way that writers wake a sequencer.
//
// The lock only saves wasted work: a log stays correct with two holders or
// none. Its holder also promises one more scan of the queue after a stated
// time, so a writer that enqueued before then need wake nobody.
package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// term is how long a lock lasts without renewal.
	term = 10 * time.Second
	// A promise grows with the time that the holder has been busy. A short one
	// lets an idle sequencer exit soon, and a long one saves writers their reads.
	minPromise = time.Second
	maxPromise = 4 * time.Second
	// poll is how often a sequencer looks at a lock that it waits for.
	poll = 100 * time.Millisecond
)

// ErrHeld means that another sequencer holds the lock, and has shown that it is
// alive by promising a later scan.
var ErrHeld = errors.New("another sequencer holds the log's lock")

// read returns a log's lock. One that can't be decoded is free.
func read(ctx context.Context, state store.State, log string) (logstore.Lock, string, error) {
	data, version, err := state.Get(ctx, log, store.Lock)
	held, _ := logstore.DecodeLock(data)
	return held, version, err
}

// A Lease is a held lock. It renews itself until [Lease.Release].
type Lease struct {
	state      store.State
	log, owner string
	now        func() time.Time
	stop, done chan struct{}

	// version and stored belong to the renewing goroutine while it runs.
	version string
	stored  logstore.Lock

	lost atomic.Bool

	mu sync.Mutex // guards the rest
	// promised is the end of the promise, by the monotonic clock.
	promised time.Time
	// busySince is when a scan last found nothing, or the lock was taken.
	busySince time.Time
	// idle means that the last scan found nothing, and worked that one has
	// found something since the last renewal.
	idle, worked bool
	// closing means that the promise is extended no more.
	closing bool
}

// Acquire takes a log's lock. If it is held, Acquire waits until the holder
// lets go, dies, or renews its promise, which gives [ErrHeld].
//
// Writers count on a wake for a while, so after one the lease starts with a
// promise that outlasts it. Otherwise it makes none unless it is held for long, and
// a heartbeat or a check needn't wait one out.
func Acquire(ctx context.Context, state store.State, log string, now func() time.Time) (*Lease, error) {
	owed := wait.Meanwhile(func() time.Duration { return promiseForWake(ctx, state, log, now) })
	defer owed()
	return acquire(ctx, state, log, now, owed)
}

// AcquireWoken is [Acquire] for a sequencer that a writer woke. It always starts with
// a promise, as more writers are likely, and a wake within one program isn't stored.
func AcquireWoken(ctx context.Context, state store.State, log string, now func() time.Time) (*Lease, error) {
	return acquire(ctx, state, log, now, func() time.Duration { return minPromise })
}

func acquire(ctx context.Context, state store.State, log string, now func() time.Time, owed func() time.Duration) (*Lease, error) {
	l := &Lease{state: state, log: log, owner: rand.Text(), now: now, stop: make(chan struct{}), done: make(chan struct{})}
	var first *logstore.Lock
	var seenAt time.Time
	for failures := 0; ; {
		held, version, err := read(ctx, state, log)
		if err == nil {
			if first == nil || version != l.version {
				l.version, seenAt = version, time.Now()
			}
			// A dead holder's clock may have run ahead, so ours counts a term too.
			expired := held.Expiry <= now().UnixMilli() || time.Since(seenAt) > term
			switch {
			case held.Owner == "" || held.Owner == l.owner || expired:
				if l.busySince = time.Now(); owed() > 0 {
					l.promised = time.Now().Add(owed())
				}
				if err = l.write(ctx, owed()); err == nil {
					go l.renew(ctx)
					return l, nil
				}
			case first != nil && held.AwakeUntil != first.AwakeUntil && held.AwakeUntil != 0:
				return nil, ErrHeld
			}
			first = &held
		}
		if err != nil && !errors.Is(err, store.ErrConflict) {
			if failures++; failures == 5 {
				return nil, fmt.Errorf("taking the lock: %w", err)
			}
		}
		if err := wait.For(ctx, poll); err != nil {
			return nil, err
		}
	}
}

// write renews the lock, and the promise too unless that is 0.
func (l *Lease) write(ctx context.Context, promise time.Duration) error {
	now := l.now()
	l.stored.Owner, l.stored.Expiry = l.owner, now.Add(term).UnixMilli()
	if promise > 0 {
		l.stored.AwakeUntil = now.Add(promise).UnixMilli()
	}
	return l.swap(ctx, l.stored)
}

func (l *Lease) swap(ctx context.Context, value logstore.Lock) error {
	version := rand.Text()
	err := l.state.Swap(ctx, l.log, store.Lock, l.version, version, value.Encode())
	if err == nil {
		l.version = version
	}
	return err
}

// renew keeps the lock from a goroutine of its own, as a round may take longer than a term.
func (l *Lease) renew(ctx context.Context) {
	defer close(l.done)
	pause := minPromise * 2 / 5
	if l.stored.AwakeUntil == 0 {
		pause = minPromise
	}
	for renewed := time.Now(); ; {
		if stopped := wait.Unless(ctx, pause, l.stop); stopped || ctx.Err() != nil {
			return
		}
		promise := l.extend()
		pause = max(promise, minPromise) * 2 / 5
		if promise == 0 && time.Since(renewed) < term/2 {
			continue
		}
		if l.write(ctx, promise) == nil {
			renewed = time.Now()
			continue
		}
		// The write may have taken effect all the same.
		held, version, err := read(ctx, l.state, l.log)
		if err != nil {
			continue
		}
		if held.Owner != l.owner {
			l.lost.Store(true)
			return
		}
		l.version = version
	}
}

// extend returns the promise to make now, or 0 for none. The promise binds from
// here on, as a writer may see it before the write returns.
func (l *Lease) extend() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if resting := l.idle && !l.worked; resting || l.closing {
		return 0
	}
	// A writer may be counting on the last promise, so none ends before it.
	promise := max(min(time.Since(l.busySince)/4, maxPromise), minPromise, time.Until(l.promised))
	l.promised, l.worked = time.Now().Add(promise), false
	return promise
}

// PromiseEnded reports whether a scan that begins at the given time is the one
// that the holder has promised, and whether the lease is closing.
func (l *Lease) PromiseEnded(began time.Time) (ended, closing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return began.After(l.promised), l.closing
}

// Scanned records a scan that began at the given time, and reports whether
// the holder may stop: the scan began after the promise ended, and it found no
// work or the lease is closing.
func (l *Lease) Scanned(began time.Time, found bool) (mayStop bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle, l.worked = !found, l.worked || found; l.idle {
		l.busySince = began
	}
	if began.After(l.promised) && (l.closing || !found) {
		l.closing = true
		return true
	}
	return false
}

// Close makes no more promises, so that the holder can stop while still busy.
func (l *Lease) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
}

// Lost reports whether another sequencer has taken the lock.
func (l *Lease) Lost() bool { return l.lost.Load() }

// Release lets go of the lock, even if ctx has ended. If it fails, the lock
// expires by itself.
func (l *Lease) Release(ctx context.Context) error {
	close(l.stop)
	<-l.done
	if l.Lost() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return l.swap(ctx, logstore.Lock{})
}
