package indexer_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
)

// A costlyKind takes virtual time to split a bundle, as computing would.
type costlyKind struct {
	kind.Kind
	spent *atomic.Int64
}

func (k costlyKind) Split(bundle []byte) ([]kind.Leaf, error) {
	const cost = 10 * time.Millisecond
	time.Sleep(cost)
	k.spent.Add(int64(cost))
	return k.Kind.Split(bundle)
}

func TestBesideRoundsIndexingTakesASixteenthOfTheCoresHoweverManyThreadsThereAre(t *testing.T) {
	cores := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4 * cores))
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Rig: logtest.Rig{T: t, Store: memory.New(), LogName: "demo"}}
		r.deploy(byUser)
		r.add(4096)
		var spent atomic.Int64
		log, began := *r.stack.Log("demo"), time.Now()
		log.Kind = costlyKind{log.Kind, &spent}
		r.indexer.Follow(t.Context(), &log, func() bool { return true })
		share := float64(spent.Load()) / float64(time.Since(began)) / float64(cores)
		// A step has one goroutine, so it can't take more than one core.
		want := 1 / float64(max(16, cores))
		if r.wantTrue(4096); share > 1.1*want || share < 0.9*want {
			t.Errorf("it took %.1f%% of %d cores, want %.1f%%", 100*share, cores, 100*want)
		}
	})
}
