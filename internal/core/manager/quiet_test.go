package manager_test

import (
	"context"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
)

func TestTheScheduleReadsOneShardOfAQuietLogAndStillFindsEachTicket(t *testing.T) {
	loseWake := func(s stack) {
		s.check(lock.NewWaker(s.Store.State, func(context.Context, string) error { return nil }, time.Now).Wake(s.Context(), "a"))
	}
	for name, c := range map[string]struct {
		shard uint8
		then  func(stack)
		runs  int
	}{
		"its wake is lost": {63, loseWake, 1},
		"the holder dies": {63, func(s stack) {
			ctx, die := context.WithCancel(s.Context())
			defer die()
			_, err := lock.Acquire(ctx, s.Store.State, "a", time.Now)
			s.check(err)
		}, 1},
		"an operator queues it":           {0, func(stack) {}, 1},
		"its writer dies before the wake": {63, func(stack) {}, 7},
	} {
		run(t, func(s stack) {
			spy := &logtest.Spy{}
			m := manager.New(s.Spied(spy, "logs: {a: {origin: a, writers: anyone, shards: 64}}"))
			tick := func() (scans int) {
				time.Sleep(time.Minute)
				s.check(m.RunScheduled(s.Context()))
				return count(spy.Take(), "Queue.Scan")
			}
			loseWake(s)
			if loading, quiet := tick(), tick(); loading != 4+64 || quiet != 1 {
				s.Errorf("a run that loads made %d scans, and the next %d", loading, quiet)
			}
			q, runs := s.EnqueueAt(c.shard, time.Now(), "entry"), 0
			c.then(s)
			for logged := []bool{false}; !logged[0] && runs < 20; runs++ {
				tick()
				var err error
				logged, err = s.Stored().HasRecords(s.Context(), []store.RecordKey{logstore.ReceiptKey(q.ID)})
				s.check(err)
			}
			if runs != c.runs {
				s.Errorf("when %s, the ticket took %d runs, want %d", name, runs, c.runs)
			}
		})
	}
}
