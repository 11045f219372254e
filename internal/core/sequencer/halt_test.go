package sequencer_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind"
	kindbytes "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A scene is a log of 300 entries, and the deploy that is about to run on it.
type scene struct {
	*rig
	config, name string
	keys         sequencer.KeySource
	signatures   atomic.Int32
	// oldState and oldRecords restore the tables as they were at 10 entries.
	oldState, oldRecords func()
}

func (s *scene) state() *memory.State     { return s.Store.State.(*memory.State) }
func (s *scene) records() *memory.Records { return s.Store.Records.(*memory.Records) }

func (s *scene) Open(ctx context.Context, origin string, spec config.Key) (checkpoint.Key, error) {
	key, err := s.keys.Open(ctx, origin, spec)
	return countedKey{key, origin, s}, err
}

func (*scene) ForeignSeed(context.Context) (bool, error) { return false, nil }

type countedKey struct {
	checkpoint.Key
	origin string
	s      *scene
}

func (k countedKey) Sign(ctx context.Context, message []byte) ([]byte, error) {
	if k.origin != "example.com/other" {
		k.s.signatures.Add(1)
	}
	return k.Key.Sign(ctx, message)
}

// edit changes the config until it is undone.
func edit(old, replacement string) func(*scene) func() {
	return func(s *scene) func() {
		was := s.config
		s.config = strings.Replace(was, old, replacement, 1)
		return func() { s.config = was }
	}
}

func flip(path string) func(*scene) func() {
	return func(s *scene) func() { return s.Flip(store.PublicKey("demo", path), 1) }
}

// cutShort commits a round of one entry, which then fails at a call.
func (s *scene) cutShort(call string) logtest.Ticket {
	q := s.Enqueue("cut short")
	s.failAt(call, 0)
	if _, err := s.step(); !errors.Is(err, errInjected) {
		s.Fatal(err)
	}
	return q
}

var halts = map[string]struct {
	settings, reason string
	cause            func(*scene) (cure func())
}{
	"state restored": {reason: "the checkpoint has size 300, and the head only 10", cause: func(s *scene) func() {
		defer s.oldState()
		return s.state().Backup()
	}},
	"state restored past a round that was signed and never published": {reason: "tile/entries/001.p/45 lies beyond the head's tree", cause: func(s *scene) func() {
		defer s.state().Backup()()
		s.cutShort("Objects.Put public/logs/demo/checkpoint")
		return s.state().Backup()
	}},
	"records restored":                 {reason: "the records of the tree of size 300 are missing", cause: restoreRecords},
	"records restored, with dedup off": {settings: "    dedup: false\n", reason: "the records of the tree of size 300 are missing", cause: restoreRecords},
	"queue restored under a round": {reason: "needs the queue item", cause: func(s *scene) func() {
		q := s.cutShort("Objects.Put")
		values, err := s.Store.Queue.Get(s.Context(), "demo", []store.QueueKey{q.Key})
		must.OK(s, errors.Join(err, s.Store.Queue.Delete(s.Context(), "demo", []store.QueueKey{q.Key})))
		return func() { must.OK(s, s.Store.Queue.Put(s.Context(), "demo", store.Item{Key: q.Key, Value: values[0]})) }
	}},
	"head gone": {reason: "has a checkpoint and no head", cause: func(s *scene) func() {
		state := s.Store.State
		s.Store.State = &memory.State{}
		return func() { s.Store.State = state }
	}},
	"head damaged": {reason: "the head is damaged", cause: func(s *scene) func() {
		cure := s.state().Backup()
		data, version, err := s.Store.State.Get(s.Context(), "demo", store.Head)
		must.OK(s, errors.Join(err, s.Store.State.Swap(s.Context(), "demo", store.Head, version, "x", bytes.Replace(data, []byte("300"), []byte("301"), 1))))
		return cure
	}},
	"log renamed": {reason: `belongs to the log named "demo"`, cause: func(s *scene) func() {
		undo := edit("  demo:", "  renamed:")(s)
		s.name = "renamed"
		return func() { undo(); s.name = "demo" }
	}},
	"level-0 edge tile changed": {reason: "tile/0/001.p/44", cause: flip("tile/0/001.p/44")},
	"level-1 edge tile changed": {reason: "tile/1/000.p/1", cause: flip("tile/1/000.p/1")},
	"partial bundle changed":    {reason: "tile/entries/001.p/44 has changed", cause: flip("tile/entries/001.p/44")},
	"tile exists with other content": {reason: "tile/0/001.p/45 exists with other content", cause: func(s *scene) func() {
		key := store.PublicKey("demo", "tile/0/001.p/45")
		s.Overwrite(key, make([]byte, 45*32))
		return func() { s.Remove(key) }
	}},
	"checkpoint of another history": {reason: "is not part of the head's history", cause: func(s *scene) func() {
		key := store.PublicKey("demo", "checkpoint")
		s.Overwrite(key, []byte("example.com/demo\n7\n"+strings.Repeat("A", 43)+"=\n\n"))
		return func() { s.Remove(key) }
	}},
	"origin changed": {reason: "the origin changed", cause: edit("example.com/demo", "example.com/new")},
	"kind changed":   {reason: "the kind changed from bytes to twin", cause: edit("anyone\n", "anyone\n    kind: twin\n")},
	"dedup changed":  {reason: "dedup changed from true to false", cause: edit("anyone\n", "anyone\n    dedup: false\n")},
	"key changed":    {reason: "the key changed", cause: edit("anyone\n", "anyone\n    keys: [{derived: 2}]\n")},
	"seed changed": {reason: "the key changed", cause: func(s *scene) func() {
		s.keys = keys.Source{Seed: func(context.Context) ([]byte, error) { return make([]byte, 32), nil }}
		return func() { s.keys = logtest.Keys() }
	}},
}

func restoreRecords(s *scene) func() {
	defer s.oldRecords()
	return s.records().Backup()
}

// deploy runs the schedule once on fresh functions, and returns their API.
func (s *scene) deploy() logtest.Client {
	stack := logtest.New(s.T, logtest.Options{
		Config: s.config, Store: s.Store, Keys: s, Logger: s.env.Logger, Kinds: config.Kinds{"bytes": kindbytes.New, "twin": kindbytes.New},
	})
	must.OK(s, stack.Manager.RunScheduled(s.Context()))
	return stack.Client
}

func TestAHaltedLogSignsNothingKeepsItsQueueAndResumesOnceCured(t *testing.T) {
	for name, c := range halts {
		bubble(t, name, func(t *testing.T) {
			s := &scene{rig: newRig(t, c.settings), name: "demo", keys: logtest.Keys()}
			s.config = logtest.Demo + c.settings + "  other:\n    origin: example.com/other\n    writers: anyone\n"
			s.add(logtest.Numbered(0, 10)...)
			s.settle()
			s.oldState, s.oldRecords = s.state().Backup(), s.records().Backup()
			s.add(logtest.Numbered(10, 300)...)
			s.settle()

			cure := c.cause(s)
			waiting := s.Enqueue("waiting")
			must.OK(s, logstore.LogStore{Store: s.Store, Name: "other"}.Enqueue(t.Context(), waiting.Key, waiting.ID, [][]byte{nil}))
			api := s.deploy()
			status := func(log string) kind.Status { return logtest.Decode[kind.Status](api.Get(log + "/status")) }
			if st := status(s.name); st.State != "halted" || !strings.Contains(st.Reason, c.reason) {
				t.Errorf("the status is %+v, want halted for %q", st, c.reason)
			}
			api.Post(s.name+"/add", rand.Text(), logtest.Async).Is(http.StatusServiceUnavailable)
			if s.signatures.Load() != 0 || s.place(waiting) != logstore.Queued || s.Indexes(waiting) != nil {
				t.Errorf("the halted log made %d signatures, and its ticket is at %v", s.signatures.Load(), s.place(waiting))
			}
			if st := status("other"); st.State != "active" || st.Size != 1 {
				t.Errorf("the other log's status is %+v", st)
			}

			cure()
			api = s.deploy()
			if st, got := status("demo"), s.Indexes(waiting); st.State != "active" || len(got) != 1 || got[0] != st.Size-1 || st.Size <= 300 {
				t.Errorf("once cured, the status is %+v, and the ticket has %v", st, got)
			}
		})
	}
}

func TestAWarmOperationNoticesRecordsRestoredUnderIt(t *testing.T) {
	r := newRig(t, "")
	restore := r.Store.Records.(*memory.Records).Backup()
	r.add("a")
	restore()
	r.Enqueue("a")
	if _, err := r.step(); !logstore.IsHalt(err) || r.size() != 1 {
		t.Errorf("the round gave %v, and size %d", err, r.size())
	}
}

func TestAnIdleLogNoticesEitherTableRestored(t *testing.T) {
	r := newRig(t, "")
	restoreRecords := r.Store.Records.(*memory.Records).Backup()
	r.add("a")
	r.settle()
	restoreState, other := r.Store.State.(*memory.State).Backup(), *r
	resume := func() (reloaded bool, err error) {
		r.spy.Take()
		_, err = r.op.Step(t.Context(), sequencer.Turn{Resumed: true})
		return slices.Contains(r.spy.Take(), "Objects.Get public/logs/demo/checkpoint"), err
	}
	if reloaded, err := resume(); reloaded || err != nil || r.due() {
		t.Fatal("a log that nobody touched isn't current and idle")
	}
	other.load()
	other.add("b", "c")
	restoreState()
	if _, err := resume(); !logstore.IsHalt(err) {
		t.Error("an Operation whose head came back from a backup would sign a fork")
	}
	restoreState()
	if restoreRecords(); !r.due() {
		t.Error("lost records would go unnoticed until the next write")
	}
}

func TestALoaderThatStallsAtAnyCallNeverHalts(t *testing.T) {
	for n := int32(0); ; n++ {
		r := newRig(t, "")
		r.add(logtest.Numbered(0, 10)...)
		r.add(strings.Repeat("spilled", 1000))
		other := *r
		other.env.Store = r.Store
		other.load()
		var calls atomic.Int32
		r.spy.Before(func(context.Context, string) error {
			if calls.Add(1)-1 == n {
				other.add(logtest.Numbered(10, 600)...)
				other.settle()
				r.Remove(store.PublicKey("demo", "tile/0/000.p/10"))
			}
			return nil
		})
		if _, err := sequencer.Load(t.Context(), r.log, r.env); err != nil && !errors.Is(err, logstore.ErrMoved) && !errors.Is(err, store.ErrConflict) {
			t.Errorf("a stall at call %d gave %v", n, err)
		}
		if calls.Load() <= n {
			if n < 10 {
				t.Errorf("a load made only %d calls", n)
			}
			return
		}
		if r.size() != 601 {
			t.Errorf("a stall at call %d left size %d", n, r.size())
		}
	}
}

func TestAnOlderConfigRunsBesideANewerOne(t *testing.T) {
	old := newRig(t, "    shards: 1\n")
	newer := *old
	c, _ := logtest.Setup(t, logtest.Options{Config: logtest.Demo + "    shards: 8\n    keys: [{derived: 1}, {derived: 2}]\n"})
	newer.log = c.Logs[0]
	newer.load()
	newer.wantIndexes(newer.add("new"), 0)

	q := old.EnqueueAt(7, old.env.Now(), "in a shard that the old config lacks")
	old.load()
	old.round()
	old.wantIndexes(old.Indexes(q), 1)
}
