package manager_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
)

func TestTheRoundsOfAScheduledRunShareOneBudget(t *testing.T) {
	const logs, tickets = 6, 5
	synctest.Test(t, func(t *testing.T) {
		s, spy, text := stack{logtest.Rig{T: t, Store: memory.New()}}, &logtest.Spy{}, "logs:\n"
		for i := range logs {
			text += fmt.Sprintf("  l%d: {origin: l%[1]d, writers: anyone, dedup: false}\n", i)
		}
		m := manager.New(s.Spied(spy, text))
		s.check(m.RunScheduled(t.Context()))
		entries := strings.SplitAfter(strings.Repeat(strings.Repeat("x", 65_000)+".", 64), ".")
		for i := range logs * tickets {
			s.LogName = fmt.Sprint("l", i%logs)
			s.Enqueue(entries...)
		}
		// Each round stalls at its commit, with all that it has read.
		spy.Before(func(ctx context.Context, call string) error {
			if strings.HasPrefix(call, "State.Swap") && strings.HasSuffix(call, "head") {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		ctx, stop := context.WithCancel(t.Context())
		var run sync.WaitGroup
		run.Go(func() { _ = m.RunScheduled(ctx) })
		time.Sleep(time.Second)
		if bodies := count(spy.Take(), "Objects.Get private/spills/"); bodies == 0 || bodies > logs*tickets/2 {
			t.Errorf("%d of the %d bodies of 4 MiB are in memory", bodies, logs*tickets)
		}
		stop()
		run.Wait()
	})
}

func TestAnIdleLogHaltsAtAStrangeCheckpointAndNeverMendsIt(t *testing.T) {
	key := store.PublicKey("demo", "checkpoint")
	for name, c := range map[string]struct {
		size int
		// late means that it comes just as a lost checkpoint is being put back.
		late bool
	}{
		"ahead":                {size: 2},
		"of another history":   {size: 1},
		"ahead, during repair": {size: 2, late: true},
	} {
		t.Run(name, func(t *testing.T) {
			withFaults(t, "", func(f *faulty) {
				f.Post("demo/add", "a").Gives("0")
				time.Sleep(5 * time.Second)
				strange := fmt.Sprintf("example.com/demo\n%d\n%s=\n\n", c.size, strings.Repeat("A", 43))
				place := sync.OnceFunc(func() { f.rig.Overwrite(key, []byte(strange)) })
				if c.late {
					f.rig.Remove(key)
					f.spy.Before(func(_ context.Context, call string) error {
						if call == "Objects.Put "+key {
							place()
						}
						return nil
					})
				} else {
					place()
				}
				time.Sleep(10 * time.Minute)
				f.Get("demo/status").Is(http.StatusOK, `"state":"halted"`)
				f.Get("demo/checkpoint").Gives(strange)
			})
		})
	}
}
