package sim

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/store"
)

// This is what a history does with a trail.

const day = 24 * time.Hour

// A trail is an events log in all else, so its plan has that set too.
type trailPlan struct {
	trail, private bool
	// bulky has the first writer nearly fill a tile.
	bulky bool
	// policy is the one that the log starts with.
	policy policy
}

type policy struct {
	retention time.Duration
	hold      bool
}

var retentions = []time.Duration{0, 0, 20 * time.Second, time.Hour, 2 * day, 10 * day}

// newTrailPlan has dice of its own, so that no other history depends on it.
func newTrailPlan(seed uint64, p plan) trailPlan {
	r := rand.New(rand.NewPCG(seed, 2))
	if !p.events || r.IntN(3) > 0 {
		return trailPlan{}
	}
	return trailPlan{true, r.IntN(2) == 0, r.IntN(2) == 0, policy{pick(r, retentions...), r.IntN(10) == 0}}
}

func (p trailPlan) settings() string {
	text := fmt.Sprintf("erasers: [{name: app, token_sha256: %x}]\n    hold: %t\n    readers: ", sha256.Sum256([]byte(token)), p.policy.hold)
	if p.private {
		text += fmt.Sprintf("[{name: auditor, token_sha256: %x}]", sha256.Sum256([]byte("the auditor's")))
	} else {
		text += "anyone"
	}
	if p.policy.retention > 0 {
		text += fmt.Sprintf("\n    retention: %.0fs", p.policy.retention.Seconds())
	}
	return text
}

// newKeeper gives some keepers a clock that is days out. The caller holds the lock.
func (p *process) newKeeper(env sequencer.Env, r *rand.Rand) manager.Follower {
	w, pace := p.w, keeper.OnSchedule()
	if w.oneMachine() {
		pace = keeper.Resident()
	}
	if w.plan.trail && w.faulty && r.IntN(16) == 0 {
		p.keeperSkew = pick(r, -3*day, 3*day, 3*day, 9*day, 400*day)
		w.counts["fault: keeper's clock is days out"]++
	}
	env.Now = func() time.Time { return p.now().Add(p.keeperSkew) }
	return keeper.New(env, pace)
}

// erasure returns a request to erase some entries.
func (wr *writer) erasure(indexes ...int64) *submission {
	reason := secret + "reason of " + wr.name
	body, err := json.Marshal(map[string]any{"indexes": indexes, "reason": reason})
	wr.w.must(err)
	wr.w.locked(func() { wr.w.trail.erasures[reason] = indexes })
	return &submission{route: "erase", body: body, entries: []string{reason}}
}

// stirTrail lets erasers loose, has the schedule fire, and meddles with the files.
func (w *world) stirTrail(burst int, writers *sync.WaitGroup) {
	if !w.plan.trail {
		return
	}
	for i := range pick(w.r, 0, 1, 1, 2) {
		wr := &writer{w: w, name: fmt.Sprintf("eraser%d.%d", burst, i), r: w.fork()}
		writers.Go(func() {
			time.Sleep(between(wr.r, 0, 3*time.Second))
			var size int64
			if w.locked(func() { size = w.published.N }); size == 0 {
				return
			}
			var indexes []int64
			for range pick(wr.r, 1, 1, 2, 5) {
				start := wr.r.Int64N(size)
				for index := range min(pick[int64](wr.r, 1, 1, 3, 40), size-start) {
					indexes = append(indexes, start+index)
				}
			}
			s := wr.erasure(indexes...)
			if s.async = wr.r.IntN(4) == 0; wr.r.IntN(2) == 0 {
				s.retryKey = wr.name
			}
			wr.submit(s)
			w.startSequencer(rand.New(rand.NewPCG(wr.r.Uint64(), 0)), between(wr.r, 0, 2*time.Second), true)
		})
	}
	r := w.fork()
	w.running.Go(func() {
		time.Sleep(between(r, 0, pick[time.Duration](r, 1, 10)*time.Second))
		w.locked(func() { w.meddle(r) })
	})
}

// age takes a trail through some weeks, in which its operator changes the policy.
func (w *world) age() {
	if !w.plan.trail {
		return
	}
	for step := range pick(w.r, 0, 2, 3, 5) {
		w.locked(w.changePolicy)
		if w.r.IntN(4) == 0 {
			w.burst(30 + step)
		} else {
			w.locked(func() { w.meddle(w.r) })
		}
		w.tick(between(w.r, 0, 10*time.Second))
		time.Sleep(pick(w.r, time.Minute, 2*time.Hour, 3*day, 5*day, 5*day, 8*day))
	}
	w.tick(0)
}

// changePolicy may deploy another. Programs with the last one run on until the next call.
func (w *world) changePolicy() {
	t := &w.trail
	t.lastPolicy = t.policy
	for _, p := range w.processes {
		if p.policy != t.policy {
			p.kill()
		}
	}
	switch n := w.r.IntN(6); {
	case n == 0, n < 4 && t.policy.hold:
		t.policy.hold = !t.policy.hold
	case n < 3:
		t.policy.retention = pick(w.r, retentions...)
	}
	w.logf("the policy is %+v", t.policy)
}

// overwrite changes a file behind the oracle's back.
func (w *world) overwrite(key string, data []byte) {
	_, etag, _ := w.raw.Objects.Get(context.Background(), key)
	_, err := w.raw.Objects.Put(context.Background(), key, store.Object{Data: data}, etag)
	w.must(err)
}

// putBack gives every file of bodies, deleted or not, the content that it first had.
func (w *world) putBack() {
	for key, data := range w.trail.firstVersions {
		if _, planted := w.trail.planted[key]; !planted {
			w.overwrite(key, data)
		}
	}
	clear(w.trail.toCarry)
}

// meddle does what a person or a crash might, short of destroying a body.
func (w *world) meddle(r *rand.Rand) {
	t, size := &w.trail, w.published.N
	if !w.faulty || size == 0 || t.bucketLost || w.head.Shards == 0 {
		return
	}
	n := r.Int64N(max(size/256, 1))
	runs := w.runs(n, size)
	run := pick(r, runs...)
	fault := pick(r, "bodies put back", "bodies put back", "stray file of bodies", "false copy of bodies", "false copy of bodies", "false copy of bodies", "false expiry", "keeper's record lost")
	switch fault {
	case "bodies put back":
		w.putBack()
	case "stray file of bodies":
		// As of a round that was lost with its head, within the tree or past it.
		stray := run
		stray.start, stray.time = pick(r, run.start, size+300), w.leaves[0].timestamp-1
		w.overwrite(w.smallKey(stray), w.fileOf(run.start, run.end, -1, nil))
	case "false copy of bodies":
		// Whichever form is absent appears, with one body changed, or a marker that nothing backs.
		key, start, end := w.mergedKey(n), n*256, n*256+256
		if _, planted := t.planted[key]; planted || len(runs) < 2 || end > size {
			return
		} else if t.firstVersions[key] != nil {
			key, start, end = w.smallKey(run), run.start, run.end
		}
		if w.file(key) != nil || key != w.mergedKey(n) && w.file(w.mergedKey(n)) == nil {
			return
		}
		record := markerFor(size - 1)
		if key == w.mergedKey(n) && r.IntN(2) == 0 {
			record = []byte("\x00\x00\x00\x00\x01?")
		}
		t.planted[key] = n
		w.overwrite(key, w.fileOf(start, end, run.start, record))
	case "false expiry":
		if len(t.removals) == 0 || t.removals[0].expires || w.file(w.root+"body/expired") != nil {
			return
		}
		w.overwrite(w.root+"body/expired", fmt.Appendln(nil, t.removals[0].index))
	case "keeper's record lost":
		_, version, _ := w.raw.State.Get(context.Background(), logName, keeperSlot)
		w.must(w.raw.State.Swap(context.Background(), logName, keeperSlot, version, "", nil))
		t.lifts++
	}
	w.counts["fault: "+fault]++
	w.logf("%s", fault)
}

// stallMerge comes just before a keeper creates a merged file. Another may get in first, which
// read the small files before any erasure.
func (w *world) stallMerge(key string) {
	if n, ok := w.bundleOf(key); ok && w.faulty && key == w.mergedKey(n) && w.file(key) == nil && mix(w.seed, key)%2 == 0 {
		w.counts["fault: stalled merge"]++
		w.overwrite(key, w.fileOf(n*256, n*256+256, -1, nil))
		w.sawBodies("a stalled keeper", key, nil, w.file(key))
	}
}

// overtake comes just after a file is read. Another keeper may then apply every erasure to it.
func (w *world) overtake(key string) {
	_, planted := w.trail.planted[key]
	if _, ok := w.bundleOf(key); !ok || planted || !w.faulty || mix(w.seed, fmt.Sprint(time.Now().UnixNano()))%4 > 0 {
		return
	}
	before, first := w.file(key), w.firstIn(key)
	records := recordsIn(before)
	for i, record := range records {
		for _, r := range w.trail.removals {
			if index := first + int64(i); !r.expires && r.index < w.published.N && r.names(index) && string(record) == w.leaves[index].record {
				records[i] = markerFor(r.index)
			}
		}
	}
	if after := slices.Concat(records...); len(after) != len(before) {
		w.counts["fault: keeper overtaken"]++
		w.overwrite(key, after)
		w.sawBodies("another keeper", key, before, after)
	}
}

// removeFalseCopies does what the keeper's error asks of the operator.
func (w *world) removeFalseCopies() {
	for key, n := range w.trail.planted {
		isFalse := key != w.mergedKey(n)
		for i, record := range recordsIn(w.file(key)) {
			isFalse = isFalse || !w.isSound(n*256+int64(i), record)
		}
		if isFalse {
			w.must(w.raw.Objects.Delete(context.Background(), []string{key}))
		}
	}
	clear(w.trail.planted)
}

// checkRedone holds a log that was just recovered to all its removals, well before their turn.
func (w *world) checkRedone() {
	w.faulty = false
	w.removeFalseCopies()
	w.putBack()
	w.awaitTrail("after a recovery", 3, time.Minute, w.lingeringBody)
	w.faulty = true
}

// awaitTrail gives the schedule some turns in which to put a fault right.
func (w *world) awaitTrail(when string, turns int, gap time.Duration, fault func() string) {
	for turn := 1; w.violation == ""; turn++ {
		w.tick(gap)
		if left := fault(); left == "" {
			return
		} else if turn == turns {
			w.violate("%s, and %v with no fault, %s", when, time.Duration(turns)*gap, left)
		}
	}
}

// checkTrailSettles is what a trail must do by itself once the faults have stopped.
func (w *world) checkTrailSettles() {
	w.removeFalseCopies()
	w.awaitTrail("in the end", 8, time.Hour+time.Minute, w.trailFault)
	w.counts["case: trail settled"]++
	switch t := &w.trail; {
	case t.policy.hold || w.violation != "":
	case w.r.IntN(3) > 0:
		w.checkPromptErasure()
	default:
		if t.policy.retention == 0 || t.policy.retention > time.Hour {
			t.policy.retention = time.Hour
			w.stopAll()
		}
		w.checkAllExpires()
		w.checkHoldBindsOldConfig()
	}
}

// checkHoldBindsOldConfig has a program without the hold run just after one with it, when an
// expiry is due.
func (w *world) checkHoldBindsOldConfig() {
	wr := &writer{w: w, name: "held", r: w.fork()}
	write := func() {
		wr.submit(&submission{route: "add", body: []byte(secret), entries: []string{secret}})
		w.stopAll()
	}
	write()
	time.Sleep(2 * w.trail.policy.retention)
	for _, w.trail.policy.hold = range []bool{true, false} {
		write() // It gives the keeper something to do.
		w.tick(time.Minute)
		w.stopAll()
	}
}

func (w *world) checkAllExpires() {
	size := w.published.N
	w.awaitTrail("with a retention", 6, 5*day, func() string {
		for index := w.keptFrom(); index < size; index++ {
			if removal := w.trail.removalAt(index); removal == nil || !removal.expires {
				return fmt.Sprintf("entry %d hasn't expired", index)
			}
		}
		return ""
	})
	w.awaitTrail("after an expiry", 3, time.Minute, w.lingering)
	w.awaitTrail("after an expiry", 2, 6*time.Minute, w.trailFault)
}

// checkPromptErasure allows an erasure minutes, and not the hours of the keeper's rotation.
func (w *world) checkPromptErasure() {
	var indexes []int64
	for index := w.keptFrom(); index < w.published.N; index += 100 {
		indexes = append(indexes, index)
	}
	if len(indexes) == 0 {
		return
	}
	// A builder that died has just left some pages, which no record names.
	for _, object := range w.list(w.indexRoot + "v") {
		w.overwrite(w.indexRoot+"v2-0123456789abcdef"+object.Key[len(w.indexRoot+"v2-")+16:], w.file(object.Key))
	}
	wr := &writer{w: w, name: "last eraser", r: w.fork()}
	if status := wr.submit(wr.erasure(indexes...)); status != http.StatusOK {
		w.violate("with no fault, an erasure got %d", status)
	}
	w.awaitTrail("after an erasure", 3, time.Minute, w.lingering)
	if w.oneMachine() {
		return
	}
	// A round or a merge that stalled may now write its file again. One that was lost with its head
	// has long been stopped, so only a person can put its file back, and the sweep finds that.
	maps.DeleteFunc(w.trail.firstVersions, func(key string, _ []byte) bool {
		n, ok := w.bundleOf(key)
		return ok && strings.Contains(key, ".") && !slices.ContainsFunc(w.runs(n, w.published.N), func(r run) bool { return w.smallKey(r) == key })
	})
	w.putBack()
	w.awaitTrail("after a stalled write", 1, 7*time.Minute, func() string {
		return w.findBody(func(index int64) bool { return index == indexes[0] })
	})
	w.counts["case: erased promptly"]++
}
