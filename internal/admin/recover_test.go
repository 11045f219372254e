package admin_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A site is a log of 300 entries, whose tables a test can swap for others.
type site struct {
	logtest.Rig
	settings string
	spy      logtest.Spy
}

func newSite(t *testing.T, st store.Store, settings string) *site {
	s := &site{Rig: logtest.Rig{T: t, Store: st, LogName: "demo"}, settings: settings}
	s.enqueue(0, 0, 300)
	must.OK(s, s.sequence())
	return s
}

func (s *site) setup() (*config.Log, sequencer.Env) {
	c, env := s.Spied(&s.spy, logtest.Demo+s.settings)
	return c.Logs[0], env
}

func (s *site) log() admin.StoredLog {
	log, env := s.setup()
	return admin.StoredLog{Config: log, Store: env.Store, Keys: env.Keys, Now: time.Now}
}

func (s *site) enqueue(shard uint8, from, to int) logtest.Ticket {
	var entries []string
	for i := from; i < to; i++ {
		entries = append(entries, fmt.Sprintf("entry %30d", i))
	}
	return s.EnqueueAt(shard, time.Now(), entries...)
}

// sequence loads the log, runs a round and settles it.
func (s *site) sequence() error {
	log, env := s.setup()
	op, err := sequencer.Load(s.Context(), log, env)
	if err == nil {
		_, err = op.Step(s.Context(), sequencer.Turn{Last: true})
	}
	return err
}

// cutShort commits a round up to size 600, whose writes of the files at a path fail.
func (s *site) cutShort(path string) logtest.Ticket {
	id := s.enqueue(0, 300, 600)
	s.spy.Fail(errors.New("cut short"), "Objects.Put public/logs/demo/"+path)
	if s.sequence() == nil {
		s.Fatal("the round wasn't cut short")
	}
	s.spy.Before(nil)
	return id
}

// firstIndex returns -1 for a ticket with no receipt.
func (s *site) firstIndex(q logtest.Ticket) int64 { return append(s.Indexes(q), -1)[0] }

func writes(calls []string) []string {
	return slices.DeleteFunc(calls, func(call string) bool {
		return strings.Contains(call, ".Get ") || strings.Contains(call, ".List ") || strings.Contains(call, ".Scan ")
	})
}

func (s *site) examine(log admin.StoredLog) (*admin.Plan, error) {
	s.spy.Take()
	plan, err := admin.Examine(s.Context(), log)
	if calls := writes(s.spy.Take()); len(calls) > 0 {
		s.Errorf("looking made the writes %q", calls)
	}
	return plan, err
}

// recover sees that the log is halted, and recovers it.
func (s *site) recover() *admin.Plan {
	s.Helper()
	if _, halted := errors.AsType[*logstore.Halt](s.sequence()); !halted {
		s.Fatal("the log didn't halt")
	}
	plan, err := s.examine(s.log())
	must.OK(s, err)
	must.OK(s, plan.Apply(s.Context()))
	if calls := writes(s.spy.Take()); calls[len(calls)-1] != "State.Swap demo head" {
		s.Errorf("the head wasn't written last: %q", calls)
	}
	return plan
}

// wantWhole checks that the log has the first size entries, and dedups and grows.
func (s *site) wantWhole(size int) {
	s.Helper()
	old, next := s.enqueue(0, size-1, size), s.enqueue(0, 5000, 5001)
	first := s.enqueue(0, 0, 1)
	must.OK(s, s.sequence())
	if got := []int64{s.firstIndex(first), s.firstIndex(old), s.firstIndex(next)}; !slices.Equal(got, []int64{0, int64(size - 1), int64(size)}) {
		s.Errorf("two repeats and a new entry got %v at size %d", got, size)
	}
	if plan, err := s.examine(s.log()); err != nil || plan.Needed || plan.Published != int64(size)+1 {
		s.Errorf("a second look gave %+v, %v", plan, err)
	}
}

func TestLostTablesAreRebuiltOnEveryBackend(t *testing.T) {
	for name, open := range backends.All {
		t.Run(name, func(t *testing.T) {
			s, empty := newSite(t, open(t), ""), open(t)
			s.Store.State, s.Store.Records = empty.State, empty.Records
			waiting := s.enqueue(9, 300, 301)
			if plan := s.recover(); plan.Found != "missing" || plan.Size != 300 || plan.DedupRecords != 300 || plan.Park != nil {
				t.Errorf("the plan is %+v", plan)
			}
			if must.OK(s, s.sequence()); s.firstIndex(waiting) != 300 {
				t.Error("a ticket in a shard beyond the config's was lost")
			}
			s.wantWhole(301)
		})
	}
}

func TestARoundThatMayHaveBeenSignedIsKept(t *testing.T) {
	for unwritten, tiles := range map[string]int{"checkpoint": 0, "tile/1/": 1, "tile/0/": 2} {
		s := newSite(t, memory.New(), "")
		restore := s.Store.State.(*memory.State).Backup()
		id := s.cutShort(unwritten)
		restore()
		if plan := s.recover(); plan.Published != 300 || plan.Size != 600 || len(plan.Tiles) != tiles {
			t.Errorf("with no %s, the plan is %+v", unwritten, plan)
		}
		if s.wantWhole(600); s.firstIndex(id) != 300 {
			t.Errorf("the round's ticket got %d", s.firstIndex(id))
		}
	}
}

func TestAHeadThatIsAheadKeepsItsRoundWhenOnlyTheRecordsAreLost(t *testing.T) {
	for _, unwritten := range []string{"tile/", "tile/entries/001", "tile/entries/002", "checkpoint"} {
		s := newSite(t, memory.New(), "")
		id := s.cutShort(unwritten)
		s.Store.Records = &memory.Records{}
		s.recover()
		if s.wantWhole(600); s.firstIndex(id) != 300 {
			t.Errorf("with no %s, the round's ticket got %d", unwritten, s.firstIndex(id))
		}
	}
}

func (s *site) damageIndexRecord(n int) {
	key := logstore.DedupRecordKey(tiles.LeafHash(fmt.Appendf(nil, "entry %30d", n)))
	must.OK(s, s.Store.Records.Put(s.Context(), "demo", []store.Record{{Key: key, Value: []byte("damaged")}}))
}

func TestADamagedIndexRecordHaltsWithoutABreakUntilItIsRebuilt(t *testing.T) {
	s := newSite(t, memory.New(), "")
	s.damageIndexRecord(5)
	repeat := s.enqueue(0, 5, 6)
	if s.sequence() == nil {
		t.Fatal("the log went on")
	}
	log, env := s.setup()
	if _, err := sequencer.Load(t.Context(), log, env); err == nil {
		t.Error("a load cleared the halt while its cause stood")
	}
	s.recover()
	if s.wantWhole(300); s.firstIndex(repeat) != 5 {
		t.Errorf("the repeat got %d", s.firstIndex(repeat))
	}
}

func TestAReplayMendsADamagedIndexRecordOfItsOwnRound(t *testing.T) {
	s := newSite(t, memory.New(), "")
	s.cutShort("checkpoint")
	s.damageIndexRecord(599)
	s.wantWhole(600)
}

func TestRecoveryClaimsTheOriginAgainAndRespectsAnothersClaim(t *testing.T) {
	s := newSite(t, memory.New(), "")
	s.Remove(store.OriginKey(sha256.Sum256([]byte("example.com/demo"))))
	s.Store.State = &memory.State{}
	s.recover()
	renamed := s.log()
	renamed.Config.Name = "renamed"
	_, err := s.examine(renamed)
	must.Fail(t, err, `belongs to the log named "demo"`)
}

func TestWhatCouldForkTheLogIsRefused(t *testing.T) {
	remove := func(s *site, path string) { s.Remove(store.PublicKey("demo", path)) }
	flip := func(s *site, path string) { s.Flip(store.PublicKey("demo", path), 1) }
	loseHead := func(s *site) { s.Store.State = &memory.State{} }
	for want, cause := range map[string]func(*site){
		"tile/entries/002.p/88 lies beyond": func(s *site) { s.cutShort("tile/entries/001"); loseHead(s) },
		"tile/0/002.p/88 lies beyond":       func(s *site) { s.cutShort("checkpoint"); remove(s, "tile/entries/002.p/88"); loseHead(s) },
		"disagrees with the bundles":        func(s *site) { s.cutShort("checkpoint"); flip(s, "tile/entries/002.p/88"); loseHead(s) },
		"tile/entries/000":                  func(s *site) { flip(s, "tile/entries/000"); loseHead(s) },
		"has no checkpoint":                 func(s *site) { remove(s, "checkpoint"); loseHead(s) },
		"none of the config's keys":         func(s *site) { s.settings = "    keys: [{derived: 2}]\n"; loseHead(s) },
		"it had dedup on":                   func(s *site) { s.settings = "    dedup: false\n"; loseHead(s) },
		"the config differs":                func(s *site) { s.settings = "    dedup: false\n" },
		"neither its bundles nor its queue": func(s *site) { s.cutShort("tile/"); s.Store.Queue = &memory.Queue{} },
		"queue items are all there as they were": func(s *site) {
			q := s.cutShort("tile/")
			s.Remove(store.SpillKey("demo", q.Key))
			must.OK(s, s.Stored().Enqueue(s.Context(), q.Key, q.ID, [][]byte{[]byte("another entry")}))
		},
		"tile/0/001.p/44 is missing": func(s *site) {
			s.enqueue(0, 300, 600)
			s.spy.Fail(errors.New("cut short"), "Records.Put")
			must.Fail(s, s.sequence(), "cut short")
			remove(s, "tile/0/001.p/44")
		},
		"it is they that were rolled back": func(s *site) {
			defer s.Store.Objects.(*memory.Objects).Backup()()
			s.enqueue(0, 300, 301)
			must.OK(s, s.sequence())
		},
		"different histories": func(s *site) {
			other := &site{Rig: logtest.Rig{T: s.T, Store: memory.New(), LogName: "demo"}}
			other.enqueue(0, 7, 9)
			must.OK(other, other.sequence())
			s.Store.State = other.Store.State
		},
	} {
		s := newSite(t, memory.New(), "")
		cause(s)
		_, err := s.examine(s.log())
		must.Fail(t, err, want)
	}
}

func TestDedupCannotBeTurnedOnOverRepeats(t *testing.T) {
	s := newSite(t, memory.New(), "    dedup: false\n")
	s.enqueue(0, 300, 10_000)
	s.enqueue(0, 10_000, 20_000)
	s.enqueue(0, 0, 1)
	must.OK(s, s.sequence())
	s.Store.State, s.settings = &memory.State{}, ""
	_, err := s.examine(s.log())
	must.Fail(t, err, "entry 20000 repeats entry 0")
	// The receipts are whole, so a ticket with none was never logged.
	s.settings = "    dedup: false\n"
	waiting := s.enqueue(0, 0, 1)
	s.recover()
	if must.OK(s, s.sequence()); s.firstIndex(waiting) != 20_001 {
		t.Errorf("a waiting ticket got %d", s.firstIndex(waiting))
	}
}

func TestRecoveryWaitsOutASequencerOfTheLostHead(t *testing.T) {
	s := newSite(t, memory.New(), "")
	s.Store.State = &memory.State{}
	try := func(later time.Duration) error {
		log := s.log()
		log.Quiet, log.Now = 6*time.Minute, func() time.Time { return time.Now().Add(later) }
		plan, err := s.examine(log)
		must.OK(s, err)
		return plan.Apply(t.Context())
	}
	if try(time.Hour) == nil || s.sequence() == nil || try(time.Minute) == nil {
		t.Error("recovery went ahead before the log had been halted long enough")
	}
	must.OK(s, try(7*time.Minute))
}

func TestAHaltDatedByAWrongClockHoldsUpNoLocalRecovery(t *testing.T) {
	s := newSite(t, memory.New(), "")
	s.Store.State = &memory.State{}
	if !logstore.IsHalt(s.sequence()) {
		t.Fatal("the log didn't halt")
	}
	log := s.log()
	log.Now = func() time.Time { return time.Now().AddDate(-1, 0, 0) }
	plan, err := s.examine(log)
	must.OK(s, err)
	must.OK(s, plan.Apply(t.Context()))
	must.OK(s, s.sequence())
}

func TestARecoveryThatIsCutShortLeavesTheLogHalted(t *testing.T) {
	s := newSite(t, memory.New(), "    dedup: false\n")
	s.Store.Records = &memory.Records{}
	plan, err := s.examine(s.log())
	must.OK(s, err)
	s.spy.Fail(errors.New("cut short"), "State.Swap demo head")
	if plan.Apply(t.Context()) == nil {
		t.Fatal("it wasn't cut short")
	}
	s.spy.Before(nil)
	s.recover()
	must.OK(s, s.sequence())
}

func TestWithDedupOffUncertainTicketsAreParkedForTheOperator(t *testing.T) {
	s := newSite(t, memory.New(), "    dedup: false\n")
	restore := s.Store.State.(*memory.State).Backup()
	logged := s.cutShort("checkpoint")
	unlogged := s.enqueue(1, 1000, 1300)
	restore()
	s.recover()
	must.OK(s, s.sequence())
	parked, err := s.log().ListParked(t.Context())
	if must.OK(s, err); len(parked) != 2 || parked[0].Entries != 300 || parked[1].Damage != "" {
		t.Fatalf("the parked tickets are %+v", parked)
	}
	must.OK(s, parked[0].Drop(t.Context()))
	must.OK(s, parked[1].Requeue(t.Context()))
	must.OK(s, s.sequence())
	parked, err = s.log().ListParked(t.Context())
	must.OK(s, err)
	spills, err := s.Store.Objects.List(t.Context(), store.SpillPrefix("demo"), "", 10)
	if must.OK(s, err); s.firstIndex(logged) != -1 || s.firstIndex(unlogged) != 600 || len(parked)+len(spills) > 0 {
		t.Errorf("the tickets got %d and %d, leaving %v and %v", s.firstIndex(logged), s.firstIndex(unlogged), parked, spills)
	}
}
