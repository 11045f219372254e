package sim

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/store"
)

// This is the oracle's watch on which erasures and expiries may be logged. Waits are measured on
// the keepers' own clocks, which are all that they have, and ages by the leaves' times.

const (
	keeperSlot store.Slot = "bodies"
	doubtWait             = 7 * day
	// slack is more than a run can stall, and its clock drift, between two steps.
	slack = time.Hour
)

type retentionOracle struct {
	// policy is the config's. While faults last, a program may have lastPolicy.
	policy, lastPolicy policy
	// states holds what each of the keeper's records must stand for, by its bytes. So a table that
	// is restored brings back its own.
	states map[string]keeperState
	// began is when the first entry was published.
	began time.Time
	// lifts counts the times that a stored hold may have ended.
	lifts int
	// asked holds the text of each item that queued an expiry, and erasures each request's indexes.
	asked    []byte
	erasures map[string][]int64
}

type keeperState struct {
	policy
	epoch         string
	seen, doubted time.Time
	doubt         string
}

// sawKeeperRecord works out whether a process that has saved the record may now queue an expiry.
// It takes from the record only whether a hold is stored, and when a run took up its config.
func (w *world) sawKeeperRecord(p *process, before, after []byte) {
	var was, is struct{ Seen, Held int64 }
	w.decode(before, &was)
	w.decode(after, &is)
	s, now := w.trail.states[string(before)], time.Now().Add(p.skew+p.keeperSkew)
	doubt := func(at time.Time, why string) { s.doubted, s.doubt = at, why }
	switch {
	case p.policy.hold && is.Held == 0:
		w.violate("%s didn't store its hold", p.name)
	case s.hold && is.Held == 0:
		if !w.oneMachine() && now.Sub(time.UnixMilli(was.Held)).Abs() < 2*time.Minute {
			w.violate("%s lifted a hold that a newer config may have just stored", p.name)
		}
		w.trail.lifts++
		doubt(now, "a hold was lifted")
	}
	s.hold = is.Held != 0
	if seen := time.UnixMilli(is.Seen); is.Seen != was.Seen {
		switch retention := p.policy.retention; {
		case s.epoch != w.head.Epoch:
			doubt(seen, "a recovery or an import")
		case was.Seen == 0:
			if w.published.N > 0 && time.Since(w.trail.began) > slack && seen.Sub(time.UnixMilli(w.leaves[0].timestamp)).Abs() > slack {
				doubt(seen, "the record was lost")
			}
		case seen.Sub(s.seen).Abs() > doubtWait:
			doubt(seen, "the clock jumped")
		case retention != 0 && s.retention == 0:
			doubt(seen, "a retention was set")
		case retention != 0 && retention < s.retention:
			doubt(seen, "the retention was shortened")
		}
		s.seen, s.epoch, s.retention = seen, w.head.Epoch, p.policy.retention
	}
	w.trail.states[string(after)] = s
	switch p.mayNotExpire = ""; {
	case s.hold:
		p.mayNotExpire = "under a hold"
	case s.retention != p.policy.retention || s.retention == 0:
		p.mayNotExpire = "with no retention on record"
	case s.doubt != "" && now.Sub(s.doubted) < doubtWait-slack:
		p.mayNotExpire = fmt.Sprintf("%v after %s", now.Sub(s.doubted), s.doubt)
	case s.doubt != "":
		w.counts["case: wait on a doubt ended"]++
	}
}

// sawExpiryQueued is for an item that has left a keeper, whether or not it ever lands.
func (w *world) sawExpiryQueued(p *process, item []byte) {
	if p.mayNotExpire != "" {
		w.violate("%s queued an expiry %s", p.name, p.mayNotExpire)
	}
	if !bytes.Contains(item, fmt.Appendf(nil, " after %.0fs\n", p.policy.retention.Seconds())) {
		w.violate("%s queued %q, with a retention of %v", p.name, item, p.policy.retention)
	}
	w.sent[""]++
	w.trail.asked = append(w.trail.asked, item...)
}

func (w *world) checkExpiry(index, below int64, written string) {
	if below == 0 {
		w.counts["path: expiry came too early"]++
		return
	}
	w.counts["case: expiry"]++
	retention, err := time.ParseDuration(written)
	w.must(err)
	if age := time.Duration(w.leaves[index].timestamp-w.leaves[below-1].timestamp) * time.Millisecond; below > index || age < retention {
		w.violate("entry %d expires entry %d at the age of %v, with a retention of %v", index, below-1, age, retention)
	}
	if !bytes.Contains(w.trail.asked, fmt.Appendf(nil, "expire %d after %s\n", below, written)) {
		w.violate("no keeper asked for the expiry at %d", index)
	}
}

// checkErasure holds an erasure to the indexes that its eraser sent.
func (w *world) checkErasure(r removal, reason string) {
	w.counts["case: erasure"]++
	for index := range max(r.index, r.ranges[len(r.ranges)-1][1]) {
		if r.names(index) != slices.Contains(w.trail.erasures[reason], index) || r.ranges[len(r.ranges)-1][1] > r.index {
			w.violate("the erasure at %d names %v, and its eraser named %v", r.index, r.ranges, w.trail.erasures[reason])
		}
	}
}

// watchHold returns what reports whether a hold has been stored all the while since.
func (w *world) watchHold() (held func() bool) {
	record, _, _ := w.raw.State.Get(context.Background(), logName, keeperSlot)
	stored, lifts := w.trail.states[string(record)].hold, w.trail.lifts
	return func() bool { return stored && lifts == w.trail.lifts }
}
