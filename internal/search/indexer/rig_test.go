package indexer_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/search/settings"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

const (
	root      = "public/logs/demo/"
	statement = root + search.StatementPath
	plain     = logtest.Demo + "    dedup: false\n    shards: 1\n"
	byUser    = plain + "    search: {fields: [user]}\n"
)

// A rig is a function that the schedule runs for one log, on virtual time.
type rig struct {
	logtest.Rig
	spy     logtest.Spy
	files   map[string][]byte
	stack   *logtest.Stack
	indexer *indexer.Indexer
	manager *manager.Manager
	size    int

	mu   sync.Mutex
	said strings.Builder
}

func scheduled(t *testing.T, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(&rig{Rig: logtest.Rig{T: t, Store: memory.New(), LogName: "demo"}}) })
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.said.Write(line)
}

// deploy starts a new program with a config, and has its sequencer take that up.
func (r *rig) deploy(config string) {
	r.stack = logtest.New(r.T, logtest.Options{Config: config, Files: r.files, Store: r.spy.On(r.Store), Logger: slog.New(slog.NewTextHandler(r, nil))})
	r.indexer = indexer.New(r.stack.Env, indexer.OnSchedule())
	r.manager = manager.New(r.stack.Config, r.stack.Env, r.indexer)
	must.OK(r, r.manager.RunWoken(r.Context(), "demo"))
}

// add logs some entries, and indexes none.
func (r *rig) add(count int) {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf(`{"user":%d,"n":%d}`, (r.size+i)%100, r.size+i)
	}
	r.log(entries...)
}

func (r *rig) log(entries ...string) {
	for batch := range slices.Chunk(entries, 5000) {
		r.Enqueue(batch...)
	}
	r.size += len(entries)
	must.OK(r, r.manager.RunWoken(r.Context(), "demo"))
}

// tick runs the schedule after each of some pauses.
func (r *rig) tick(pauses ...time.Duration) {
	for _, pause := range pauses {
		time.Sleep(pause)
		must.OK(r, r.manager.RunScheduled(r.Context()))
	}
}

// follow runs the indexer alone.
func (r *rig) follow() {
	r.indexer.Follow(r.Context(), r.stack.Log("demo"), func() bool { return false })
}

func (r *rig) fetch(path string) ([]byte, error) {
	data, _, err := r.Store.Objects.Get(r.Context(), store.PublicKey("demo", path))
	return data, err
}

func (r *rig) statement() search.Statement {
	r.Helper()
	s, err := search.Open(r.Object(statement), r.stack.Keys("demo")...)
	must.OK(r, err)
	return s
}

// wantTrue builds each of the statement's segments from the bundles, and holds its
// root and its stored files to that. It returns the cover, as ranges.
func (r *rig) wantTrue(size int) (cover string) {
	r.Helper()
	s, log := r.statement(), r.stack.Log("demo")
	if s.Tree.N != int64(size) {
		r.Fatalf("the index has size %d, want %d; the program said:\n%s", s.Tree.N, size, &r.said)
	}
	for _, segment := range s.Cover {
		var pairs []search.Pair
		for index := segment.Start; index < segment.End; index += tiles.Width {
			bundle := must.Get(r.fetch(tiles.At(tiles.Bundles, index/tiles.Width, int64(r.size)).Path(log.Kind.Layout().BundleDir)))
			for i, leaf := range must.Get(log.Kind.Split(bundle))[:min(tiles.Width, segment.End-index)] {
				pairs = settings.Rules(log).AppendPairs(pairs, leaf, index+int64(i)-segment.Start)
			}
		}
		built := must.Get(settings.Rules(log).Build(segment.Range, pairs, func(path string, want []byte) error {
			if got, err := r.fetch(path); string(got) != string(want) {
				r.Errorf("%s isn't what the entries give: %v", path, err)
			}
			return nil
		}))
		if built != segment {
			r.Errorf("the log signed for %+v, and the entries give %+v", segment, built)
		}
		cover += segment.Range.Dir()
	}
	return cover
}

// wantTidy checks that the index's folder holds what the statement names, and no more.
func (r *rig) wantTidy() {
	r.Helper()
	want := []string{"statement"}
	for _, segment := range r.statement().Cover {
		for _, path := range segment.Paths() {
			want = append(want, strings.TrimPrefix(path, search.Root))
		}
	}
	if slices.Sort(want); !slices.Equal(r.Keys(root+search.Root), want) {
		r.Errorf("the index's folder holds %q, want %q", r.Keys(root+search.Root), want)
	}
}

func (r *rig) wantSaid(texts ...string) {
	r.Helper()
	for _, text := range texts {
		if !strings.Contains(r.said.String(), text) {
			r.Errorf("the program didn't say %q:\n%s", text, &r.said)
		}
	}
}

func (r *rig) wantActive() {
	r.Helper()
	r.stack.Get("demo/status").Is(http.StatusOK, `"active"`, `"problem":""`)
}

// ownLock keeps a program's locks from all others.
type ownLock struct {
	store.State
	locks store.State
}

func (s ownLock) table(slot store.Slot) store.State {
	if slot == store.Lock {
		return s.locks
	}
	return s.State
}

func (s ownLock) Get(ctx context.Context, log string, slot store.Slot) ([]byte, string, error) {
	return s.table(slot).Get(ctx, log, slot)
}

func (s ownLock) Swap(ctx context.Context, log string, slot store.Slot, old, version string, value []byte) error {
	return s.table(slot).Swap(ctx, log, slot, old, version, value)
}
