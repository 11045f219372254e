package sim

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var (
	histories = flag.Int("histories", 300, "how many histories to run")
	first     = flag.Uint64("first", 1, "the seed of the first history")
	trails    = flag.Bool("trails", false, "skip the histories that aren't of trails")
	only      = flag.Uint64("seed", 0, "run this one history, and print its every step")
)

// shortHistories are enough for the race detector, which makes each several times as slow.
const shortHistories = 60

// expected is everything that a run must meet at least once, or it shows less
// than it seems to.
var expected = []string{
	"fault: error", "fault: error after the write took effect", "fault: write lands much later",
	"fault: write is sent twice", "fault: crash", "fault: freeze past the lock's expiry", "fault: throttling",
	"fault: partial batch", "fault: short page", "fault: clock jumps forward", "fault: clock jumps back",
	"fault: lost wake", "fault: flipped bit in a queue item", "fault: lost spill", "fault: witness down",
	"fault: ticket older than receipts", "fault: state restored", "fault: records restored",
	"fault: bucket lost", "fault: state lost", "fault: queue lost", "fault: records lost", "fault: retired key destroyed",
	"fault: checkpoint deleted", "fault: old checkpoint", "fault: damaged signature", "fault: log.json deleted",
	"fault: clock jumps in an events log", "case: event's header checked", "case: rekor answer checked",
	"fault: power cut takes back an item", "fault: power cut takes back records",
	"fault: page planted", "fault: page deleted", "fault: statement forged", "fault: statement deleted",
	"case: statement checked", "case: segment of several subtrees", "case: fields changed", "case: statement signed by other keys",
	"case: index settled", "path: page found already written", "path: index file removed", "path: segment repaired",
	"case: problem shown", "case: heartbeats on a timer", "path: creation refused",
	"case: sequencer with no lock", "case: creation race", "case: spill", "case: full tile", "case: heartbeat",
	"case: shards added", "case: key added", "case: key retired", "case: frozen", "case: SCT checked",
	"case: cosigned checkpoint", "case: repeat entry", "case: 504", "case: shared ticket", "case: shipper's batch", "case: overload refused", "case: repeats across a tick",
	"path: round finished by another", "path: tile found already written", "path: commit lost",
	"path: checkpoint write lost", "path: lock taken over", "path: halt averted by a second look",
	"path: ticket stored twice", "path: item parked", "path: partial tile removed", "path: orphaned spill removed",
	"path: waited for the clock", "path: no quorum", "path: witness corrected its size", "path: halted and recovered",
	"case: erasure", "case: expiry", "case: erasure refused under a hold", "case: wait on a doubt ended", "case: bodies merged",
	"case: segment with gaps", "case: trail settled", "case: erased promptly", "fault: bodies put back", "fault: false expiry",
	"fault: stray file of bodies", "fault: keeper overtaken", "fault: keeper's clock is days out", "fault: keeper's record lost",
	"path: file of bodies deleted",
}

// seeds returns some in a row, less those that -trails skips, and then the next few of trails.
func seeds(from uint64, n, moreTrails int) (all []uint64) {
	for seed := from; n > 0 || moreTrails > 0; seed, n = seed+1, n-1 {
		if p, _ := planFor(seed); p.trail || n > 0 && !*trails {
			all = append(all, seed)
			moreTrails -= count(n <= 0)
		}
	}
	return all
}

func play(t *testing.T, seed uint64, verbose bool) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, verbose)
		w.run()
	})
	return w
}

func TestHistories(t *testing.T) {
	if *only != 0 {
		*first, *histories = *only, 1
	}
	var (
		mu       sync.Mutex
		totals   = map[string]int{}
		next     atomic.Uint64
		failures atomic.Int32
		calls    int
		wg       sync.WaitGroup
	)
	all := seeds(*first, *histories, 0)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for n := next.Add(1) - 1; n < uint64(len(all)) && failures.Load() < 3; n = next.Add(1) - 1 {
				w := play(t, all[n], *only != 0)
				if w.violation != "" {
					failures.Add(1)
					t.Errorf("seed %d (%s): %s\nreplay: go test ./internal/test/sim -run TestHistories -v -seed %[1]d", w.seed, w.plan, w.violation)
				}
				mu.Lock()
				calls += w.calls
				for name, count := range w.counts {
					totals[name] += count
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	var report strings.Builder
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(&report, "%10d  %s\n", totals[name], name)
	}
	t.Logf("%d histories, %d calls, %d violations\n%s", len(all), calls, failures.Load(), &report)
	for _, name := range expected {
		if totals[name] == 0 && *histories >= 300 && !*trails && !t.Failed() {
			t.Errorf("no history met %q", name)
		}
	}
}

func TestASeedGivesTheSameHistory(t *testing.T) {
	traces, all := map[uint64]bool{}, seeds(1, 9, 3)
	for _, seed := range all {
		a, b := play(t, seed, false), play(t, seed, false)
		if a.trace != b.trace || a.calls != b.calls {
			t.Errorf("seed %d gave %d calls with trace %x, and then %d with %x", seed, a.calls, a.trace, b.calls, b.trace)
		}
		traces[a.trace] = true
	}
	if len(traces) != len(all) {
		t.Errorf("%d seeds gave only %d histories", len(all), len(traces))
	}
}
