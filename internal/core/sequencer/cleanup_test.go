package sequencer_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// bubble runs a subtest on virtual time.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// cleanUp returns how many steps it took, and fails if one was too large.
func (r *rig) cleanUp() (steps int) {
	r.Helper()
	for more := true; more; steps++ {
		r.spy.Take()
		more = r.round().More
		calls := slices.DeleteFunc(r.spy.Take(), func(call string) bool {
			return strings.HasPrefix(call, "Queue.Scan") || call == "State.Get demo status" || call == "Records.Get demo m 1"
		})
		if len(calls) > 1 && !slices.Contains(calls, "State.Swap demo head") {
			r.Errorf("one step held up rounds for the calls %q", calls)
		}
		for _, call := range calls {
			var n int
			if _, err := fmt.Sscanf(call, "Objects.Delete %d", &n); err == nil && n > 1000 {
				r.Errorf("one step deleted %d objects", n)
			}
		}
	}
	return steps
}

func (r *rig) partials() []string {
	return slices.DeleteFunc(r.Keys(store.PublicKey("demo", "tile/")), func(key string) bool { return !strings.Contains(key, ".p/") })
}

func (r *rig) due() bool {
	due, err := sequencer.Due(r.Context(), r.log, r.env)
	must.OK(r, err)
	return due
}

func TestPartialTilesGoSomeMinutesAfterTheirFullTile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		for _, size := range [][2]int{{0, 100}, {100, 300}, {300, 310}, {310, 600}} {
			r.add(logtest.Numbered(size[0], size[1])...)
		}
		all := r.partials()
		if r.cleanUp(); !slices.Equal(r.partials(), all) {
			t.Fatalf("partial tiles went at once: %v", r.partials())
		}
		// The last round is unsettled, and its replay starts from size 310.
		time.Sleep(6 * time.Minute)
		r.cleanUp()
		if got, want := strings.Join(r.partials(), " "), "0/001.p/44 0/001.p/54 0/002.p/88 1/000.p/1 1/000.p/2 entries/001.p/44 entries/001.p/54 entries/002.p/88"; got != want {
			t.Errorf("the partial tiles are %s", got)
		}
		r.load()
		r.settle()
		r.cleanUp()
		if r.due() {
			t.Error("the log is due while it only waits")
		}
		if time.Sleep(6 * time.Minute); !r.due() {
			t.Error("the log isn't due for its clean-up")
		}
		r.load()
		r.cleanUp()
		if got, want := strings.Join(r.partials(), " "), "0/002.p/88 1/000.p/1 1/000.p/2 entries/002.p/88"; got != want || r.due() {
			t.Errorf("the partial tiles are %s, and due is %t", got, r.due())
		}
		r.load()
		r.wantIndexes(r.add("next"), 600)
	})
}

func TestCleanUpCrossesFoldersInBoundedSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "    dedup: false\n")
		for range 26 {
			r.add(make([]string, 10_000)...)
		}
		r.settle()
		// As if these tiles had been filled one entry at a time.
		for _, index := range []int64{0, 1, 2, 3, 4, 5, 999, 1000, 1014} {
			for width := 1; width < 256; width++ {
				r.Overwrite(store.PublicKey("demo", tiles.Tile{Index: index, Width: width}.Path("")), nil)
			}
		}
		// The first wait is for the size of the first rounds.
		time.Sleep(6 * time.Minute)
		r.cleanUp()
		time.Sleep(6 * time.Minute)
		steps := r.cleanUp()
		got := slices.DeleteFunc(r.partials(), func(key string) bool { return strings.HasPrefix(key, "1/003.p/") || strings.HasPrefix(key, "2/000.p/") })
		if want := "0/x001/015.p/160 entries/x001/015.p/160"; strings.Join(got, " ") != want || steps < 3 {
			t.Errorf("%d steps left %v", steps, got)
		}
		if full := len(r.Keys(store.PublicKey("demo", "tile/"))) - len(r.partials()); full != 1015+1015+3 {
			t.Errorf("%d full tiles are left", full)
		}
	})
}

func TestOnlySpillsWithNoItemGoAndOnlyAfterAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		large := strings.Repeat("x", 10_000)
		parked := r.Enqueue(large)
		r.Flip(store.SpillKey("demo", parked.Key), 1)
		r.round()
		// An item of a newer format stays queued.
		queued := r.Enqueue(large)
		newer := []byte{logstore.Format + 1}
		newer = binary.BigEndian.AppendUint32(newer, crc32.Checksum(newer, crc32.MakeTable(crc32.Castagnoli)))
		must.OK(t, r.Store.Queue.Put(t.Context(), "demo", store.Item{Key: queued.Key, Value: newer}))
		orphan := func(n int) store.QueueKey {
			key := store.NewQueueKey(0, time.Now(), [8]byte{byte(n), byte(n >> 8)})
			r.Overwrite(store.SpillKey("demo", key), nil)
			return key
		}
		for n := range 1500 {
			orphan(n)
		}
		time.Sleep(2 * 24 * time.Hour)
		young := orphan(0)
		time.Sleep(6 * 24 * time.Hour)
		steps := r.cleanUp()
		want := []string{parked.Key.String(), queued.Key.String(), young.String()}
		slices.Sort(want)
		if got := r.Keys(store.SpillPrefix("demo")); !slices.Equal(got, want) || steps < 10 {
			t.Errorf("%d steps left %d spills, want %v", steps, len(got), want)
		}
	})
}

func TestACleanUpThatHangsOrFailsHoldsUpOneStepBrieflyAndBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, tries := newRig(t, ""), 0
		r.spy.Before(func(ctx context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.List private/spills/") {
				tries++
				<-ctx.Done()
			}
			return ctx.Err()
		})
		time.Sleep(9 * 24 * time.Hour)
		for minute := range int64(120) {
			time.Sleep(time.Minute)
			r.load()
			start := time.Now()
			r.wantIndexes(r.add(fmt.Sprint(minute)), minute)
			if r.round(); time.Since(start) > 5*time.Second {
				t.Errorf("two steps took %v", time.Since(start))
			}
		}
		if tries < 5 || tries > 8 {
			t.Errorf("the listing was tried %d times in two hours", tries)
		}
	})
}

func TestASlowWriterOfTheStatusOutlastsACleanUpThatIsCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		r.add("entry")
		// As after an import, nothing says how far clean-up has come.
		must.Get(r.Stored().UpdateStatus(t.Context(), func(s *logstore.Status) { s.SpillsCleanedAt = 0 }))
		r.load()
		tries := 0
		status, err := r.Stored().UpdateStatus(t.Context(), func(s *logstore.Status) {
			tries++
			r.round()
			r.round()
			s.HeartbeatFailed = true
		})
		if err != nil || !status.HeartbeatFailed || tries < 400 {
			t.Errorf("after %d tries: %+v, %v", tries, status, err)
		}
	})
}

func TestACleanUpThatIsCutShortByAStopIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		time.Sleep(9 * 24 * time.Hour)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		r.spy.Before(func(ctx context.Context, call string) error {
			if strings.HasPrefix(call, "Objects.List private/spills/") {
				stop()
			}
			return ctx.Err()
		})
		_, _ = r.op.Step(ctx, sequencer.Turn{})
		if r.round(); ctx.Err() == nil || must.Get(r.Stored().ReadStatus(t.Context())).CleanUpFailed.Count > 0 {
			t.Error("no listing was cut short, or that was counted as a failure")
		}
	})
}

func TestALargePartialBundleIsReadAgainAndChecked(t *testing.T) {
	r := newRig(t, "    dedup: false\n")
	r.add(slices.Repeat([]string{strings.Repeat("x", 60_000)}, 40)...)
	r.settle()
	r.wantIndexes(r.add("next"), 40)
	r.load()
	r.Flip(store.PublicKey("demo", "tile/entries/000.p/41"), 1)
	r.Enqueue("last")
	if _, err := r.step(); !logstore.IsHalt(err) || r.size() != 41 {
		t.Errorf("a round on a damaged bundle gave %v, and size %d", err, r.size())
	}
}
