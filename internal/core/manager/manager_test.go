package manager_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
)

// A stack is two logs, a and b, on virtual time, already created.
type stack struct{ logtest.Rig }

func run(t *testing.T, f func(s stack)) {
	synctest.Test(t, func(t *testing.T) {
		s := stack{logtest.Rig{T: t, Store: memory.New(), LogName: "a"}}
		s.Store.Interval = 500 * time.Millisecond
		m, _ := s.function()
		s.check(m.RunScheduled(t.Context()))
		f(s)
	})
}

func (s stack) check(err error) {
	s.Helper()
	if err != nil {
		s.Error(err)
	}
}

// function returns a cold sequencer, and a spy on its storage.
func (s stack) function() (*manager.Manager, *logtest.Spy) {
	spy := &logtest.Spy{}
	return manager.New(s.Spied(spy, "logs:\n  a: {origin: a, writers: anyone}\n  b: {origin: b, writers: anyone}\n")), spy
}

// enqueue returns what waits for the receipt, and says how long that took.
func (s stack) enqueue(log string) (wait func() time.Duration) {
	s.LogName = log
	start, q := time.Now(), s.Enqueue(rand.Text())
	return func() time.Duration {
		ctx, cancel := context.WithTimeout(s.Context(), time.Hour)
		defer cancel()
		_, err := s.Store.Records.Await(ctx, log, logstore.ReceiptKey(q.ID))
		s.check(err)
		return time.Since(start)
	}
}

func count(calls []string, prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(calls), func(call string) bool { return !strings.HasPrefix(call, prefix) }))
}

func TestAnUnknownLogIsRefusedBeforeAnyStorageCall(t *testing.T) {
	run(t, func(s stack) {
		m, spy := s.function()
		for _, err := range []error{m.RunWoken(s.Context(), "c"), m.Wake(s.Context(), "c")} {
			if calls := spy.Take(); !errors.Is(err, config.ErrUnknownLog) || calls != nil {
				s.Errorf("got %v after %v", err, calls)
			}
		}
	})
}

func TestAnIdleScheduledRunLoadsNothingAndWritesNothing(t *testing.T) {
	run(t, func(s stack) {
		m, spy := s.function()
		s.check(m.RunScheduled(s.Context()))
		if calls := spy.Take(); len(calls) != 12 || count(calls, "State.Get") != 4 || count(calls, "Queue.Scan") != 8 {
			s.Errorf("the calls are %q", calls)
		}
	})
}

func TestALoneWriterWaitsForNothingButItsOwnRound(t *testing.T) {
	run(t, func(s stack) {
		s.Store.Interval = time.Millisecond
		m, spy := s.function()
		ctx := s.Context()
		m.Start(ctx)
		defer m.Stop()
		for range 10 {
			time.Sleep(time.Millisecond)
			wait := s.enqueue("a")
			s.check(m.Wake(ctx, "a"))
			if took := wait(); took != 0 {
				s.Errorf("the entry waited %v", took)
			}
		}
		if rounds := count(spy.Take(), "State.Swap a head"); rounds != 10 {
			s.Errorf("10 entries took %d rounds", rounds)
		}
	})
}

func TestTheFirstEntryGoesAtOnceAndTheSequencerExitsWhenIdle(t *testing.T) {
	run(t, func(s stack) {
		m, spy := s.function()
		for _, warm := range []bool{false, true} {
			start, wait := time.Now(), s.enqueue("a")
			var wg sync.WaitGroup
			wg.Go(func() { s.check(m.RunWoken(s.Context(), "a")) })
			if took := wait(); took != 0 {
				s.Errorf("the entry waited %v", took)
			}
			if wg.Wait(); time.Since(start) > 2*time.Second {
				s.Errorf("the sequencer ran for %v", time.Since(start))
			}
			if loaded := count(spy.Take(), "Objects.Get public/") > 0; loaded == warm {
				s.Errorf("with warm %t, loaded is %t", warm, loaded)
			}
		}
		items, _, err := s.Stored().ReadQueue(s.Context(), store.QueueKey{}, 10)
		if s.check(err); len(items) != 0 {
			s.Errorf("%d items were left unsettled", len(items))
		}
	})
}

func TestABusySequencerKeepsItsIntervalAndStopsBeforeItsDeadline(t *testing.T) {
	run(t, func(s stack) {
		m, spy := s.function()
		took := s.busy(2*time.Minute, m.RunWoken)
		rounds := count(spy.Take(), "Objects.Put public/logs/a/checkpoint")
		if took < 90*time.Second || took > 100*time.Second || rounds > int(2*took.Seconds())+1 || rounds < 170 {
			s.Errorf("it ran %d rounds in %v", rounds, took)
		}
		// It has let go of the lock.
		var wg sync.WaitGroup
		next, _ := s.function()
		wait := s.enqueue("a")
		wg.Go(func() { s.check(next.RunWoken(s.Context(), "a")) })
		if took := wait(); took != 0 {
			s.Errorf("the next sequencer took %v", took)
		}
		wg.Wait()
	})
}

func TestOneLogsFailureOrStallHoldsUpNoOther(t *testing.T) {
	for _, stall := range []time.Duration{0, 10 * time.Second} {
		run(t, func(s stack) {
			m, spy := s.function()
			spy.Before(func(_ context.Context, call string) error {
				if !strings.HasPrefix(call, "Objects.Put public/logs/a/") {
					return nil
				}
				time.Sleep(stall)
				return errors.New("broken")
			})
			waitA, waitB := s.enqueue("a"), s.enqueue("b")
			done := make(chan error)
			go func() { done <- m.RunScheduled(s.Context()) }()
			if took := waitB(); took != 0 {
				s.Errorf("b waited %v", took)
			}
			if err := <-done; !strings.HasPrefix(fmt.Sprint(err), `log "a": `) {
				s.Errorf("the run gave %v", err)
			}
			if loads := count(spy.Take(), "Objects.Get public/logs/a/checkpoint"); loads != 5 {
				s.Errorf("a was loaded %d times, want afresh after each of 5 failures", loads)
			}
			spy.Before(nil)
			s.check(m.RunScheduled(s.Context()))
			waitA()
		})
	}
}

func TestADeadHolderDelaysALogByUnderFifteenSeconds(t *testing.T) {
	for _, itsClock := range []time.Duration{0, 24 * time.Hour} {
		run(t, func(s stack) {
			ctx, die := context.WithCancel(s.Context())
			_, err := lock.Acquire(ctx, s.Store.State, "a", func() time.Time { return time.Now().Add(itsClock) })
			s.check(err)
			die()
			time.Sleep(time.Second)
			m, _ := s.function()
			var wg sync.WaitGroup
			defer wg.Wait()
			wait := s.enqueue("a")
			s.check(lock.NewWaker(s.Store.State, func(context.Context, string) error {
				wg.Go(func() { s.check(m.RunWoken(s.Context(), "a")) })
				return nil
			}, time.Now).Wake(s.Context(), "a"))
			if took := wait(); took < 5*time.Second || took > 15*time.Second {
				s.Errorf("the entry waited %v", took)
			}
		})
	}
}

// Arrivals fall at every offset from the end of a promise. With no schedule, one
// that fell between the last scan and the release would wait for ever.
func TestEveryEnqueueIsScannedAndAHerdWakesOnce(t *testing.T) {
	run(t, func(s stack) {
		var wakes atomic.Int32
		var wg sync.WaitGroup
		defer wg.Wait()
		write := func() {
			wait := s.enqueue("a")
			s.check(lock.NewWaker(s.Store.State, func(context.Context, string) error {
				wakes.Add(1)
				wg.Go(func() {
					time.Sleep(50 * time.Millisecond)
					m, spy := s.function()
					spy.Before(func(context.Context, string) error {
						time.Sleep(8 * time.Millisecond)
						return nil
					})
					s.check(m.RunWoken(s.Context(), "a"))
				})
				return nil
			}, time.Now).Wake(s.Context(), "a"))
			if took := wait(); took > time.Second {
				s.Errorf("an entry waited %v", took)
			}
		}
		var herd sync.WaitGroup
		for range 100 {
			herd.Go(write)
		}
		if herd.Wait(); wakes.Load() != 1 {
			s.Errorf("the herd woke %d sequencers", wakes.Load())
		}
		for gap := time.Duration(0); gap < 2500*time.Millisecond; gap += 23 * time.Millisecond {
			time.Sleep(gap)
			write()
		}
		if n := wakes.Load(); n < 20 || n > 90 {
			s.Errorf("%d of 110 writers woke a sequencer, and only those after a pause should", n)
		}
	})
}
