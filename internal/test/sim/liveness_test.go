package sim

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
)

// This is what a log must do by itself once the faults have stopped.

// tick runs the schedule after a pause, and waits for every sequencer.
func (w *world) tick(after time.Duration) {
	time.Sleep(after)
	w.startSequencer(w.fork(), 0, true)
	w.running.Wait()
}

// drain stops the faults. The schedule alone must then empty the queue, and a
// wake alone must get a new entry logged.
func (w *world) drain() {
	w.locked(func() { w.faulty = false })
	w.stopAll()
	for minute := 0; minute == 0 || w.queued() > 0; minute++ {
		if minute == 10 {
			w.violate("%d items are still queued after 10 minutes with no fault", w.queued())
			return
		}
		w.tick(time.Minute)
	}
	// A clock that ran ahead may have left a CT log waiting.
	w.tick(2 * time.Minute)
	if h := w.head; w.published.N != h.After.Size || len(h.Manifest)+len(h.Parked) > 0 {
		w.violate("the schedule left the checkpoint at size %d, and the head at %+v", w.published.N, h)
	}
	if problem := w.status().Problem; problem != "" {
		w.violate("with no fault, the status still says that %s", problem)
	}
	if w.violation == "" && w.r.IntN(4) == 0 {
		w.damageIdleFiles()
	}
	wr := &writer{w: w, name: "last", r: w.fork()}
	for _, s := range slices.Clone(w.accepted) {
		wr.follow(s, true)
	}
	s := wr.compose(0)
	s.async, s.retryKey = false, ""
	status := wr.submit(s)
	if w.running.Wait(); status != http.StatusOK && status != http.StatusForbidden {
		w.violate("with no fault and no schedule, a write got %d", status)
	}
	if needsHeartbeats := w.plan.ct || w.plan.witnessed; needsHeartbeats && w.plan.dedup && status == http.StatusOK {
		w.repeatAcrossTicks(wr, s)
	}
	if w.plan.timed && status == http.StatusOK {
		w.checkTimer()
	}
	if w.published.N >= 256 {
		w.checkPartialsGo()
	}
	if w.plan.trail {
		w.checkTrailSettles()
	} else {
		w.checkIndexSettles()
	}
}

// repeatAcrossTicks has each scheduled run meet a live holder, whose rounds add
// nothing. The checkpoint must stay as young as the schedule would keep it.
func (w *world) repeatAcrossTicks(wr *writer, s *submission) {
	period := 11 * time.Minute
	if w.plan.ct {
		period = time.Minute
	}
	for range 2 {
		time.Sleep(period)
		w.startSequencer(w.fork(), time.Second, true)
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(300 * time.Millisecond) {
			wr.submit(s)
		}
		if w.running.Wait(); time.Since(w.publishedAt) > period {
			w.violate("under traffic of only repeats, the checkpoint is %v old", time.Since(w.publishedAt))
		}
		w.counts["case: repeats across a tick"]++
	}
}

// checkTimer has the timer alone keep the checkpoint under a minute old, though some
// of its messages come twice.
func (w *world) checkTimer() {
	log := w.plan.config(w.deploys).Logs[0]
	for range 3 {
		last := w.publishedAt
		for range 1 + w.r.IntN(2) {
			w.startRun(w.fork(), time.Until(sequencer.NextHeartbeat(log, time.Now())), (*manager.Manager).RunHeartbeats)
		}
		if w.running.Wait(); w.publishedAt.Sub(last) > time.Minute || time.Since(w.publishedAt) > time.Minute {
			w.violate("with a timer, a checkpoint of %v was followed by one of %v", last, w.publishedAt)
		}
	}
	if time.Since(w.publishedAt) > 10*time.Second {
		w.violate("the timer's last run signed nothing")
	}
	w.counts["case: heartbeats on a timer"]++
}

// checkPartialsGo leaves time for one clean-up that is under way, and one more.
func (w *world) checkPartialsGo() {
	for range 3 {
		w.tick(6 * time.Minute)
	}
	listed, err := w.raw.Objects.List(context.Background(), w.root+"tile/", "", 10_000)
	w.must(err)
	for _, object := range listed {
		if full, _, partial := strings.Cut(object.Key, ".p/"); partial && w.files[full] != nil && !w.late[object.Key] {
			w.violate("%s outlived its full tile by 18 minutes", object.Key)
		}
	}
}
