package manager_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
)

// busy runs a woken sequencer for a while, with work for each of its steps.
func (s stack) busy(d time.Duration, run func(context.Context, string) error) (took time.Duration) {
	ctx, cancel := context.WithTimeout(s.Context(), d)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			s.enqueue("a")
		}
	})
	start := time.Now()
	s.check(run(ctx, "a"))
	return time.Since(start)
}

func TestABusyHolderCleansUpWithNoHelpFromTheSchedule(t *testing.T) {
	run(t, func(s stack) {
		m, spy := s.function()
		var deletedAt time.Time
		spy.Before(func(_ context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.Delete") && deletedAt.IsZero() {
				deletedAt = time.Now()
			}
			return nil
		})
		start := time.Now()
		s.busy(8*time.Minute, m.RunWoken)
		if took := deletedAt.Sub(start); took < 5*time.Minute || took > 6*time.Minute {
			s.Errorf("the first partial tiles went after %v", took)
		}
	})
}

func TestAHolderThatLostTheLockStops(t *testing.T) {
	run(t, func(s stack) {
		time.AfterFunc(5*time.Second, func() {
			ctx, die := context.WithCancel(s.Context())
			defer die()
			_, err := lock.Acquire(ctx, s.Store.State, "a", func() time.Time { return time.Now().Add(time.Minute) })
			s.check(err)
		})
		m, _ := s.function()
		if took := s.busy(5*time.Minute, m.RunWoken); took > 8*time.Second {
			s.Errorf("it went on for %v", took)
		}
	})
}

func TestTheScheduleAloneResumesAnIdleLogOnceItsHaltIsCured(t *testing.T) {
	run(t, func(s stack) {
		stored := s.Stored()
		version, err := stored.HeadVersion(s.Context())
		s.check(err)
		_, err = stored.UpdateStatus(s.Context(), func(status *logstore.Status) { status.Halt = &logstore.Halt{Version: version} })
		s.check(err)
		m, _ := s.function()
		s.check(m.RunScheduled(s.Context()))
		if status, err := stored.ReadStatus(s.Context()); err != nil || status.Halt != nil {
			s.Errorf("the status is %+v, %v", status, err)
		}
	})
}

// With the queue lost, only the head shows that a round is unfinished.
func TestTheScheduleAloneFindsARoundThatWasCutShort(t *testing.T) {
	run(t, func(s stack) {
		m, spy := s.function()
		ctx, crash := context.WithCancel(s.Context())
		spy.Before(func(_ context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.Put") {
				crash()
			}
			return ctx.Err()
		})
		s.enqueue("a")
		_ = m.RunWoken(ctx, "a")
		stored := s.Stored()
		head, err := stored.ReadHead(s.Context())
		s.check(err)
		s.check(stored.RemoveItems(s.Context(), []store.QueueKey(head.Manifest), nil))
		m, _ = s.function()
		s.check(m.RunScheduled(s.Context()))
		if status, err := stored.ReadStatus(s.Context()); err != nil || !status.Halted(head.Version) {
			s.Errorf("the status is %+v, %v", status, err)
		}
	})
}
