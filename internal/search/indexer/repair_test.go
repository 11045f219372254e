package indexer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/search"
)

// wide returns entries of as many terms as the index holds for one.
func wide(count int) (entries []string) {
	values := make([]string, search.MaxTerms-1)
	for i := range values {
		values[i] = fmt.Sprint(i)
	}
	list := strings.Join(values, ",")
	for i := range count {
		entries = append(entries, fmt.Sprintf(`{"user":[%s,"n%d"]}`, list, i))
	}
	return entries
}

func TestAnIdleLogFindsAndRepairsAnyLostOrDamagedFile(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(4096)
		r.log(wide(136)...)
		r.tick(time.Minute)
		cover := r.statement().Cover
		first, last := cover[0].Paths(), cover[1].Paths()
		if len(last) < 68 {
			r.Fatalf("one check would read all %d files", len(last))
		}
		// So large a short segment isn't written again in each turn.
		r.add(1)
		r.tick(30 * time.Second)
		if r.statement().Tree.N == int64(r.size) {
			r.Error("one more entry had 68 pages written at once")
		}
		r.tick(time.Minute)
		last = r.statement().Cover[1].Paths()
		r.Flip(root+last[len(last)-2], 7)
		r.Remove(root + first[len(first)-1])
		r.tick(time.Hour, time.Hour)
		r.wantTrue(r.size)

		// A page is found wherever the reading stands, as after a late delete.
		r.Remove(root + first[1])
		r.tick(time.Hour, time.Hour)
		r.wantTrue(r.size)
		r.wantTidy()
	})
}

func TestARepairLeavesTheSegmentsBeforeTheDamageAlone(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(3*4096 + 5)
		r.tick(time.Minute)
		cover := r.statement().Cover
		r.Flip(root+cover[1].Paths()[0], 7)
		r.spy.Before(func(_ context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.Put "+root+cover[0].Dir()) || strings.HasPrefix(call, "Objects.Delete") {
				r.Errorf("the repair made the call %s", call)
			}
			return nil
		})
		r.tick(time.Hour, 10*time.Minute)
		r.wantTrue(r.size)
		r.wantTidy()
	})
}

func TestARepairOutlivesTheRunsThatMakeIt(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(4 * 4096)
		r.tick(time.Minute)
		for _, path := range r.statement().Cover[0].Paths() {
			r.Remove(root + path)
		}
		// So slow a bucket leaves a step one smallest segment, and a run two steps.
		r.spy.Before(func(_ context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.Get "+root+"tile/entries/") {
				time.Sleep(15 * time.Second)
			}
			return nil
		})
		time.Sleep(time.Hour)
		runs := 0
		for ; (runs == 0 || r.statement().Tree.N < int64(r.size)) && runs < 9; runs++ {
			r.follow()
			// Each statement on the way is true, and has all its files.
			r.wantTrue(int(r.statement().Tree.N))
		}
		if r.wantTrue(r.size); runs < 2 {
			r.Errorf("it took %d run", runs)
		}
		r.tick(time.Minute, 10*time.Minute)
		r.wantTidy()
	})
}
