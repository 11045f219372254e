package indexer_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/searchtest"
)

var errDown = errors.New("the bucket is down")

func TestTheIndexFollowsTheLogAcrossSegmentEdges(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		for _, step := range []struct {
			add   int
			cover string
		}{{0, ""}, {1, "0-1/"}, {300, "0-301/"}, {3795, "0-4096/"}, {3, "0-4096/4096-4099/"}, {8200, "0-8192/8192-12288/12288-12299/"}} {
			r.add(step.add)
			if r.tick(time.Minute); r.wantTrue(r.size) != step.cover {
				r.Errorf("the cover is %s, want %s", r.wantTrue(r.size), step.cover)
			}
		}
		first := r.statement().Cover[0]
		matches, _, err := searchtest.Lookup(first, search.KeyOf(kind.Term{Field: "user", Value: "7"}), r.fetch)
		if err != nil || len(matches) != 82 || matches[81] != 8107 {
			r.Errorf("user=7 gives %v, %v", matches, err)
		}

		// A reader of the last statement but one has five minutes.
		old := root + first.Rules + "4096-4099/0-0"
		r.tick(4 * time.Minute)
		r.Object(old)
		r.tick(time.Minute)
		r.wantTidy()
	})
}

func TestAResidentProgramServesItsIndexWithinSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := logtest.New(t, logtest.Options{Config: byUser})
		s.Resume()
		for size := 1; size < 4; size++ {
			time.Sleep(17 * time.Second)
			s.Post("demo/add", `{"user":"ada"}`).Want(http.StatusOK)
			time.Sleep(3 * time.Second)
			file := s.Get("demo/search/statement").Is(http.StatusOK, fmt.Sprintln("size", size)).Has("Cache-Control: public, max-age=1").Body
			page := must.Get(search.Open(file, s.Keys("demo")...)).Cover[0].Paths()[0]
			s.Get("demo/" + page).Is(http.StatusOK).Has("Cache-Control: public, max-age=3600")
		}
		s.Get("demo/search/other").Is(http.StatusNotFound)
	})
}

func TestAnIdleIndexCostsTwoReadsAndAWakeNone(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(1)
		if calls := r.spy.Take(); slices.ContainsFunc(calls, func(call string) bool { return strings.Contains(call, "search") }) {
			r.Errorf("woken sequencers made the calls %q", calls)
		}
		r.tick(time.Minute, 10*time.Minute)
		r.spy.Take()
		if r.follow(); !slices.Equal(r.spy.Take(), []string{"State.Get demo search", "State.Get demo head"}) {
			r.Error("an idle index made other calls")
		}

		r.deploy(plain)
		r.tick(time.Minute, 10*time.Minute, time.Minute)
		r.spy.Take()
		if r.follow(); len(r.spy.Take()) > 0 {
			r.Error("a log with no search made calls for it")
		}
	})
}

func TestSearchIsTurnedOnChangedAndTurnedOff(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(plain)
		r.add(500)
		r.deploy(byUser + "    frozen: true\n")
		r.tick(time.Minute)
		r.wantTrue(500)
		old := root + r.statement().Cover[0].Paths()[0]

		r.deploy(plain + "    search: {fields: [n, user]}\n")
		r.tick(time.Minute, 5*time.Minute)
		if r.wantTrue(500); r.statement().Cover[0].Pairs != 1000 {
			r.Errorf("the index is %+v", r.statement())
		}
		r.Object(old)
		r.tick(5 * time.Minute)
		r.wantTidy()

		r.deploy(plain)
		if r.tick(time.Minute); len(r.Keys(statement)) > 0 || len(r.Keys(root+search.Root)) == 0 {
			r.Errorf("readers are left with %q", r.Keys(root+search.Root))
		}
		if r.tick(10 * time.Minute); len(r.Keys(root+search.Root)) > 0 {
			r.Errorf("%q outlived search", r.Keys(root+search.Root))
		}
	})
}

func TestAFailingIndexTellsTheOperatorAndNoWriter(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.spy.Fail(errDown, "Objects.Put "+root+search.Root)
		for range 30 {
			r.add(1)
			r.tick(time.Minute)
		}
		r.wantActive()
		r.wantSaid(`level=ERROR msg="keeping the search index failed`, errDown.Error())
		if tries := strings.Count(r.said.String(), "index failed"); tries > 8 {
			r.Errorf("it tried %d times in half an hour", tries)
		}
		// Nor does a role that may not delete keep the index from growing.
		r.spy.Before(nil)
		r.tick(16 * time.Minute)
		for range 7 {
			r.add(1)
			r.spy.Fail(errDown, "Objects.Delete")
			r.tick(time.Minute)
			r.spy.Before(nil)
			r.wantTrue(r.size)
		}
		r.wantSaid("removing the search index's old files failed")
		r.tick(time.Hour)
		r.wantTidy()
	})
}

func TestAStalledIndexDelaysNoRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var spy logtest.Spy
		stalled := make(chan struct{}, 100)
		spy.Before(func(ctx context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.Put "+root+"search/v") {
				stalled <- struct{}{}
				<-ctx.Done()
			}
			return ctx.Err()
		})
		_, env := logtest.Setup(t, logtest.Options{Config: byUser})
		s := logtest.New(t, logtest.Options{Config: byUser, Store: spy.On(env.Store)})
		s.Resume()
		s.Post("demo/add", `{"user":1}`).Want(http.StatusOK)
		<-stalled
		began := time.Now()
		if s.Post("demo/add", `{"user":2}`).Want(http.StatusOK); time.Since(began) > time.Second {
			t.Errorf("a write took %v", time.Since(began))
		}
	})
}

func TestALongMergeHoldsUpNoNewEntry(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(4096)
		r.tick(time.Minute)
		r.add(4096)
		rules, stalled, merged := root+r.statement().Cover[0].Rules, false, false
		r.spy.Before(func(_ context.Context, call string) error {
			switch call {
			case "Objects.Get " + rules + "0-4096/0-1":
				stalled = true
				r.add(5)
				time.Sleep(time.Minute)
			case "Objects.Put " + rules + "0-8192/1-0":
				merged = r.statement().Tree.N == 8197
			}
			return nil
		})
		if r.follow(); !stalled || !merged || r.wantTrue(8197) != "0-8192/8192-8197/" {
			r.Errorf("stalled: %t; indexed before the merge ended: %t", stalled, merged)
		}
	})
}

func TestARunThatDiesAtAnyCallLeavesATrueIndexAndNoLitter(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(4000)
		r.tick(time.Minute)
		r.add(200)
		// Each run gets one call further than the last.
		for most, died := 1, true; died; most++ {
			calls := make(chan struct{}, most)
			r.spy.Before(func(context.Context, string) error {
				select {
				case calls <- struct{}{}:
					return nil
				default:
					return errDown
				}
			})
			r.follow()
			died = len(calls) == most
			if size := r.statement().Tree.N; size != 4000 && size != 4200 {
				r.Fatalf("the index has size %d", size)
			}
			time.Sleep(11 * time.Second)
		}
		r.spy.Before(nil)
		r.Overwrite(root+r.statement().Cover[0].Rules+"4096-4100/0-0", []byte("a crash left this"))
		r.tick(time.Hour)
		r.wantTrue(4200)
		r.wantTidy()
	})
}
