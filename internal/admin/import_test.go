package admin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const imported = "    imported: true\n"

// A move is an old home of 300 entries, and an empty new one.
type move struct {
	*site
	old    *site
	source admin.Source
	// excused are the witnesses that needn't answer.
	excused []string
	status  *kind.Status
}

func newMove(t *testing.T, oldSettings string) *move {
	m := &move{site: &site{Rig: logtest.Rig{T: t, Store: memory.New(), LogName: "demo"}, settings: imported}, old: newSite(t, memory.New(), oldSettings)}
	old := logstore.New(m.old.Store, m.old.log().Config)
	m.source = admin.Source{
		Size: 300, OldHomeLost: true,
		Fetch: func(ctx context.Context, path string, _ []byte) ([]byte, error) {
			data, _, err := old.File(ctx, path)
			return slices.Clone(data), err
		},
		Status: func(context.Context, kind.About) (*kind.Status, error) { return m.status, nil },
	}
	return m
}

func (m *move) plan(log admin.StoredLog) (*admin.Import, error) {
	m.spy.Take()
	log.HTTP, log.Excused = &http.Client{}, m.excused
	plan, err := admin.ExamineImport(m.Context(), log, m.source)
	if calls := writes(m.spy.Take()); len(calls) > 0 {
		m.Errorf("looking made the writes %q", calls)
	}
	return plan, err
}

func (m *move) run() error {
	log := m.log()
	plan, err := m.plan(log)
	if err != nil {
		return err
	}
	return plan.Apply(m.Context(), log.Store)
}

func (m *move) growOld(from, to int) {
	m.old.enqueue(0, from, to)
	must.OK(m, m.old.sequence())
}

func TestNoSequencerCreatesAnImportedLog(t *testing.T) {
	m := newMove(t, "")
	early := m.enqueue(0, 300, 301)
	must.Fail(t, m.sequence(), "halted", "kiln import")
	must.OK(t, m.run())
	if calls := writes(m.spy.Take()); calls[0] != "Objects.Put "+claimKey || calls[len(calls)-1] != "State.Swap demo head" {
		t.Errorf("the claim isn't first, or the head isn't last: %q", calls)
	}
	if must.OK(t, m.sequence()); m.firstIndex(early) != 300 {
		t.Errorf("a ticket from before the import got %d", m.firstIndex(early))
	}
	m.wantWhole(301)
}

func TestAnImportThatIsCutShortAtAnyWriteSignsNothingAndRunsAgain(t *testing.T) {
	for n := int64(1); ; n++ {
		m := newMove(t, "")
		var made atomic.Int64
		m.spy.Before(func(_ context.Context, call string) error {
			if len(writes([]string{call})) > 0 && made.Add(1) > n {
				return errCut
			}
			return nil
		})
		if m.run() == nil {
			if n < 15 {
				t.Errorf("an import took only %d writes", n)
			}
			return
		}
		m.spy.Before(nil)
		m.wantSilent()
		_, err := m.examine(m.log())
		must.Fail(t, err, "import hasn't finished")
		m.Store.Queue = &memory.Queue{}
		must.OK(t, m.run())
		m.wantWhole(300)
	}
}

func TestASourceThatGrowsDuringItsImportIsCaught(t *testing.T) {
	m := newMove(t, "")
	log := m.log()
	plan := must.Get(m.plan(log))
	m.growOld(300, 600)
	must.Fail(t, plan.Apply(t.Context(), log.Store), "the source has size 600")
	m.wantSilent()
	m.Store.Queue, m.source.Size = &memory.Queue{}, 600
	must.OK(t, m.run())
	m.wantWhole(600)
}

func TestAnImportThatStalledCannotTakeTheLogBack(t *testing.T) {
	m := newMove(t, "")
	other := &move{site: &site{Rig: m.Rig, settings: imported}, source: m.source}
	m.spy.Before(func(_ context.Context, call string) error {
		if strings.HasSuffix(call, "Put public/logs/demo/checkpoint") {
			must.OK(t, other.run())
			other.wantWhole(300)
		}
		return nil
	})
	must.Fail(t, m.run(), "writing checkpoint")
	if size := must.Get(m.Stored().ReadCheckpoint(t.Context())).Tree.N; size != 301 {
		t.Errorf("the checkpoint has size %d", size)
	}
}

func TestOfRepeatsTheFirstIndexWinsAndRecoveryAgrees(t *testing.T) {
	m := newMove(t, "    dedup: false\n")
	m.growOld(299, 9000)
	m.growOld(9000, 17_000)
	m.growOld(0, 1)
	m.source.Size = 17_002
	must.OK(t, m.run())
	for _, lose := range []func(){func() { m.Store.State = &memory.State{} }, func() { m.Store.State, m.Store.Records = &memory.State{}, &memory.Records{} }, nil} {
		first, middle := m.enqueue(0, 0, 1), m.enqueue(0, 299, 301)
		must.OK(t, m.sequence())
		if got := append(m.Indexes(first), m.Indexes(middle)...); !slices.Equal(got, []int64{0, 299, 301}) {
			t.Fatalf("repeats got %v", got)
		}
		if lose != nil {
			lose()
			m.recover()
		}
	}
}

func TestRecoveryRefusesAnotherLogsRecordsInItsPlan(t *testing.T) {
	for _, index := range []int64{2, 200} {
		s := newSite(t, memory.New(), "")
		key := tiles.LeafHash(fmt.Appendf(nil, "entry %30d", 100))
		must.OK(t, s.Stored().PutRecords(t.Context(), []store.Record{logstore.NewDedupRecord(key, logstore.Position{Index: index})}))
		s.Store.State = &memory.State{}
		_, err := s.examine(s.log())
		must.Fail(t, err, "another log's")
	}
}

func TestWhatCouldForkAnImportedLogIsRefused(t *testing.T) {
	readers := "    readers: " + privatetest.Members("reader") + "\n"
	cutShort := func(m *move) {
		m.spy.Fail(errCut, "State.Swap demo head")
		must.Fail(m, m.run(), "cut short")
		m.spy.Before(nil)
	}
	for want, cause := range map[string]func(*move){
		"lacks `imported: true`":          func(m *move) { m.settings = "" },
		"so it is stale":                  func(m *move) { m.source.Size = 301 },
		"--size says only 299":            func(m *move) { m.source.Size = 299 },
		"status says active":              func(m *move) { m.status = &kind.Status{State: "active", Size: 300} },
		"status says frozen":              func(m *move) { m.status = &kind.Status{State: "frozen", Size: 300} },
		"old home has size 301":           func(m *move) { m.status = &kind.Status{State: "frozen", Sealed: true, Size: 301} },
		"tile/entries/001 lies beyond":    func(m *move) { m.old.cutShort("checkpoint") },
		"not one that the log signs with": func(m *move) { m.settings += "    keys: [{derived: 2}]\n" },
		"bad entry 255":                   func(m *move) { m.old.Flip(store.PublicKey("demo", "tile/entries/000"), 1) },
		"bad tile tile/1/000.p/1":         func(m *move) { m.old.Flip(store.PublicKey("demo", "tile/1/000.p/1"), 1) },
		"log.json is damaged":             func(m *move) { m.old.Flip(store.PublicKey("demo", "log.json"), 2) },
		"the log is public":               func(m *move) { m.settings += readers },
		"the log is private":              func(m *move) { m.source.Private = true },
		`kind is "bytes"`:                 func(m *move) { m.settings += "    kind: events\n" },
		"never signed that its kind":      func(m *move) { m.settings += "    kind: events\n"; m.old.Remove(store.PublicKey("demo", "log.json")) },
		"its head is at size 300":         func(m *move) { must.OK(m, m.run()) },
		"its head is at size 0":           func(m *move) { must.OK(m, (&site{Rig: m.Rig}).sequence()) },
		"its origin is claimed":           func(m *move) { must.OK(m, m.run()); must.OK(m, m.sequence()); m.Store.State = &memory.State{} },
		"has its born record":             func(m *move) { m.Store.Records = m.old.Store.Records },
		"tile/0/000 exists":               func(m *move) { m.Overwrite(store.PublicKey("demo", "tile/0/000"), []byte("x")) },
		"with other content":              func(m *move) { cutShort(m); m.Flip(store.PublicKey("demo", "tile/0/000"), 1) },
		"dedup changed":                   func(m *move) { cutShort(m); m.settings += "    dedup: false\n" },
		"doesn't go on from it": func(m *move) {
			restore := m.old.Store.Objects.(*memory.Objects).Backup()
			m.growOld(300, 301)
			m.source.Size++
			cutShort(m)
			restore()
			m.source.Size--
		},
		"the key changed": func(m *move) {
			m.old.settings = "    post_quantum: true\n"
			must.OK(m, m.old.sequence())
			m.settings += "    keys: [{algorithm: ml-dsa-44, derived: 2}]\n"
		},
	} {
		m := newMove(t, "")
		cause(m)
		_, err := m.plan(m.log())
		must.Fail(t, err, want, "nothing was changed")
	}
}

func TestPrivacyAndRetiredKeysMoveWithTheLog(t *testing.T) {
	readers := "    dedup: true\n    readers: " + privatetest.Members("reader") + "\n"
	m := newMove(t, readers)
	for _, keys := range []string{"[{derived: 1}, {derived: 2}]", "[{derived: 1, retired: true}, {derived: 2}]"} {
		m.old.settings = readers + "    keys: " + keys + "\n"
		must.OK(t, m.old.sequence())
	}
	// The new home's config knows nothing of the retirement.
	m.settings += "    keys: [{derived: 1}, {derived: 2}]\n"
	must.Fail(t, m.run(), "the log is private")
	m.settings += readers
	must.OK(t, m.run())
	if about := must.Decode[kind.About](t, m.Object(store.FileKey("demo", true, "log.json"))); !about.Private || len(about.RetiredKeys) != 1 {
		t.Errorf("before its first load, a copy of the log would say %+v", about)
	}
	m.wantWhole(300)
	was, is := must.Get(m.old.Stored().ReadHead(t.Context())), must.Get(m.Stored().ReadHead(t.Context()))
	if !is.Private || len(is.RetiredKeys) != 1 || !slices.Equal(is.RetiredKeys, was.RetiredKeys) || !slices.Equal(is.Keys, was.Keys) || m.Keys(store.PublicPrefix) != nil {
		t.Errorf("the head is %+v, and the public files are %q", is, m.Keys(store.PublicPrefix))
	}
}

func TestEveryWitnessIsAskedHowFarItHasSeenTheLog(t *testing.T) {
	m := newMove(t, "")
	var witnesses map[string]*witnesstest.Witness
	var down atomic.Bool
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		name := strings.Split(r.URL.Path, "/")[1]
		if name == "c" && down.Load() {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		witnesses[name].ServeHTTP(w, r)
	})
	witnesses, policy := witnesstest.Panel(url+"/%s", "two")
	m.settings += "    witnesses: " + must.Write(t, t.TempDir()+"/policy", policy) + "\n"
	const origin = "example.com/demo"
	for _, w := range witnesses {
		w.Trust(must.Get(m.old.Stored().ReadHead(t.Context())).Keys...)
	}
	tree := must.Get(m.old.Stored().ReadCheckpoint(t.Context())).Tree
	witnesses["b"].SetTree(origin, tree)
	examine := func() error {
		_, err := m.plan(m.log())
		return err
	}
	if must.OK(t, examine()); witnesses["c"].Tree(origin).N != 0 {
		t.Error("asking moved a witness")
	}
	down.Store(true)
	must.Fail(t, examine(), `--without-witness="c"`)
	m.excused = []string{"c"}
	must.OK(t, examine())
	down.Store(false)
	witnesses["c"].SetTree(origin, tlog.Tree{N: 301})
	must.Fail(t, examine(), "has seen the log at size 301")
	witnesses["c"].SetTree(origin, tlog.Tree{N: 300})
	must.Fail(t, examine(), "another tree")
	m.excused = []string{"w9"}
	must.Fail(t, examine(), "no witness named")
	m.source.Status = func(context.Context, kind.About) (*kind.Status, error) { return nil, errors.New("it gave 500") }
	must.Fail(t, examine(), "status can't be read")
}
