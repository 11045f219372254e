package admin_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

const capped = "    daily_entries: 1000\n"

func (s *site) countedToday() int64 {
	return must.Get(s.Stored().ReadUsage(s.Context())).On(time.Now())
}

func TestASequencerThatStallsPastMidnightCountsNothingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), capped)
		other := &site{Rig: s.Rig, settings: capped}
		var stalled atomic.Bool
		s.spy.Before(func(_ context.Context, call string) error {
			if call == "State.Get demo usage" && !stalled.Swap(true) {
				time.Sleep(time.Until(time.Now().Truncate(24 * time.Hour).Add(24*time.Hour - time.Second)))
				other.enqueue(0, 310, 320)
				must.OK(t, other.sequence())
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		s.enqueue(0, 300, 310)
		_ = s.sequence() // It has lost the head by the time that it goes on.
		if got := s.countedToday(); got != 0 || !stalled.Load() {
			t.Errorf("a day with no entries counts %d", got)
		}
	})
}

func TestTheCountGoesOnWhenARecoveryTakesTimestampsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), capped)
		s.enqueue(0, 300, 310)
		log, env := s.setup()
		env.Now = func() time.Time { return time.Now().Add(time.Hour) }
		must.Get(must.Get(sequencer.Load(t.Context(), log, env)).Step(t.Context(), sequencer.Turn{Last: true}))
		version := must.Get(s.Stored().HeadVersion(t.Context()))
		must.OK(t, s.Store.State.Swap(t.Context(), "demo", store.Head, version, "damaged", []byte("damaged")))
		s.recover()
		s.enqueue(0, 310, 320)
		if must.OK(t, s.sequence()); s.countedToday() != 320 {
			t.Errorf("320 entries count as %d", s.countedToday())
		}
	})
}
