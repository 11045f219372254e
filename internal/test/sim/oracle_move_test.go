package sim

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kiln-log/kiln/internal/store"
)

// This is the oracle's watch on a log with two homes. Both share its one tree, so a
// fork between them breaks the same invariants as a fork within one.

const operator = "operator."

// A home is the storage of one home, and what the oracle knows of it alone.
type home struct {
	raw store.Store
	oracle
	bodyFiles
}

// A move is the state of a history in which the log moves.
type move struct {
	// The world holds one home, the new one if inNew is set. other is the second.
	inNew bool
	other home
	// sealed means that the old home's head has been sealed, and fenced that the new
	// home has an import's claim.
	sealed, fenced bool
	// cutSeal ends the operator's process just after it seals the head.
	cutSeal bool
	// restore puts the old home's state table back. With lateBackup that is as it was just
	// before the seal, so warm sequencers find the head that they left.
	restore    func()
	lateBackup bool
	// waiting holds the queue items that were there before a run of seal began.
	waiting []*itemFacts
	dropped map[store.QueueKey]bool
}

func swap[T any](a, b *T) { *a, *b = *b, *a }

// changeHome makes the world hold the other home.
func (w *world) changeHome() {
	o := &w.move.other
	w.move.inNew = !w.move.inNew
	swap(&w.raw, &o.raw)
	swap(&w.files, &o.files)
	swap(&w.late, &o.late)
	swap(&w.head, &o.head)
	swap(&w.committer, &o.committer)
	swap(&w.recorded, &o.recorded)
	swap(&w.published, &o.published)
	swap(&w.hasSigned, &o.hasSigned)
	swap(&w.firstCheckpoint, &o.firstCheckpoint)
	swap(&w.isPublished, &o.isPublished)
	swap(&w.publishedTime, &o.publishedTime)
	swap(&w.publishedAt, &o.publishedAt)
	swap(&w.items, &o.items)
	swap(&w.receipts, &o.receipts)
	swap(&w.index.statement, &o.index.statement)
	swap(&w.trail.bodyFiles, &o.bodyFiles)
}

// place gives a new process its home and its config.
func (w *world) place(p *process, r *rand.Rand) {
	if w.move == nil || !w.move.inNew {
		return
	}
	switch isSequencer := strings.HasPrefix(p.name, "sequencer"); {
	case isSequencer && w.faulty && r.IntN(3) == 0:
		p.deploys = pick(r, unfrozen, frozen)
	case w.move.fenced && w.faulty && r.IntN(3) == 0:
		// With this config, nothing but the import's own fence keeps it from creating the log.
		p.inNew, p.deploys = true, unfrozen
	default:
		p.inNew, p.deploys = true, imported
	}
}

// enter makes the world hold a process's home for one call, and returns what ends that.
func (w *world) enter(p *process, c call) (leave func()) {
	if w.move == nil {
		return func() {}
	}
	label := c.label
	signs := strings.HasPrefix(label, "sign ")
	switch {
	case !w.move.sealed && w.move.lateBackup && strings.HasPrefix(p.name, operator) && label == "swap "+logName+" head":
		w.backUpState()
	case p.inNew || !w.move.sealed:
	case signs && c.afterSeal:
		w.violate("%s signed for a sealed log", p.name)
	case signs:
		// Nothing can stop one that stalled after its commit. Its tree is checked as any other.
		w.counts["path: stalled signer outlived a seal"]++
	case label == "get "+logName+" head":
		p.sawSeal = true
	}
	away := p.inNew != w.move.inNew
	if away {
		w.changeHome()
	}
	return func() {
		if w.move.sealed && !p.inNew {
			if w.move.cutSeal && strings.HasPrefix(p.name, operator) {
				w.move.cutSeal = false
				p.kill()
			}
			for _, facts := range w.items {
				w.counts["path: ticket too late for a seal"] += count(!facts.damaged && !facts.parked && w.receipts[facts.ticket] == nil)
				facts.damaged = true // That is, there is a reason to park it.
			}
		}
		if p.inNew && !w.move.fenced {
			claims, err := w.raw.Objects.List(context.Background(), "private/origins/", "", 1)
			w.must(err)
			w.move.fenced = len(claims) > 0
		}
		if away {
			w.changeHome()
		}
	}
}

func (w *world) noteWaiting() {
	if !w.move.sealed && w.move.waiting == nil {
		w.move.waiting = slices.Collect(maps.Values(w.items))
	}
}

// sawMove judges the writes of the state that only a move makes, and reports whether
// this was one.
func (w *world) sawMove(by string, slot store.Slot, stored []byte) bool {
	if w.move == nil || slot != store.Head && slot != store.Status {
		return false
	}
	var record struct {
		storedHead
		storedStatus
		Sealed bool
	}
	w.decode(stored, &record)
	m := w.move
	switch {
	case slot == store.Status:
		return record.Halt != nil && (m.inNew && strings.Contains(record.Halt.Reason, "kiln import") || !m.inNew && m.sealed && record.Sealed)
	case m.inNew && w.head.Shards == 0:
		if w.counts["case: imported"]++; !strings.HasPrefix(by, operator) {
			w.violate("1: %s created a log that was to be imported", by)
		}
		w.checkTiles()
	case m.inNew, !m.sealed && !record.Sealed:
		return false
	case !record.Sealed:
		w.violate("%s wrote a head for a sealed log", by)
	case m.sealed:
		w.counts["path: seal put back"]++
	default:
		m.sealed = true
		w.counts["case: sealed"]++
		w.checkErasuresApplied()
		if slices.ContainsFunc(m.waiting, func(f *itemFacts) bool { return !f.parked && w.receipts[f.ticket] == nil }) {
			w.violate("5: the log was sealed over a ticket that it had accepted before")
		}
	}
	if record.After.Size != w.size || w.published.N != w.size {
		// A seal may be put back after the new home has gone on.
		if m.inNew || record.After.Size != w.published.N {
			w.violate("%s wrote a head of size %d for a move, with %d entries published and %d stored", by, record.After.Size, w.published.N, w.size)
		}
	}
	w.sawHead("operator", stored)
	w.checkBodies(0, w.published.N)
	return true
}

// rawStore returns a process's storage, for a call that waits outside the lock.
func (p *process) rawStore() store.Store {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if m := p.w.move; m != nil && m.inNew != p.inNew {
		return m.other.raw
	}
	return p.w.raw
}

// TestMoves runs one move for each twenty of the other histories, and a few more of trails.
func TestMoves(t *testing.T) {
	all := seeds(*first, max(*histories/20, 1), 3)
	if *only != 0 {
		all = []uint64{*only}
	}
	totals, failures := map[string]int{}, 0
	for _, seed := range all {
		if failures == 3 {
			break
		}
		var w *world
		synctest.Test(t, func(t *testing.T) {
			w = newWorld(t, seed, *only != 0)
			w.runMove()
		})
		if w.violation != "" {
			failures++
			t.Errorf("seed %d (%s): %s\nreplay: go test ./internal/test/sim -run TestMoves -v -seed %[1]d", seed, w.plan, w.violation)
		}
		for name, count := range w.counts {
			totals[name] += count
		}
	}
	for _, name := range []string{
		"case: sealed", "case: imported", "fault: state restored after a seal", "path: seal put back", "path: seal cut short",
		"path: import cut short", "path: ticket too late for a seal", "path: grew in its new home",
	} {
		if t.Logf("%10d  %s", totals[name], name); totals[name] == 0 && len(all) >= 15 && !*trails && !t.Failed() {
			t.Errorf("no history met %q", name)
		}
	}
	t.Logf("%d histories; %d signatures by sequencers that stalled before the seal", len(all), totals["path: stalled signer outlived a seal"])
}
