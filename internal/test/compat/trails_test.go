package compat

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const asWriter, eraseToken = "Authorization: Bearer " + token, "test-erase-token"

const day = 24 * time.Hour

var trailsYAML = fmt.Sprintf(`logs:
  trail:
    kind: trail
    origin: example.com/trail
    writers: [{name: ci, token_sha256: %x}]
    readers: [{name: auditor, token_sha256: %x}]
    erasers: [{name: privacy, token_sha256: %x}]
    interval: 5ms
    retention: 30d
    search: {fields: [user]}
`, sha256.Sum256([]byte(token)), sha256.Sum256([]byte(readToken)), sha256.Sum256([]byte(eraseToken)))

// trailPromises is what the stored trail had told the world.
type trailPromises struct {
	promises
	// Entries are the published ones, as [stack.readTrail] gives them.
	Entries []string `json:"entries"`
	// Shared holds the body that each URL of a shared ticket stands for.
	Shared map[string]string `json:"shared"`
}

// readTrail proves each entry of the trail, and returns its body or what removed that.
func (s *stack) readTrail(keys []string) (entries []string) {
	current, err := must.Get(policy.ForKeys(keys...)).Verify(s.get("trail/checkpoint"), policy.Options{Now: s.Env.Now()})
	must.OK(s.T, err)
	reader := client.TileReader{Format: s.Log("trail").Kind, Fetch: func(_ context.Context, path string, _ []byte) ([]byte, error) {
		if w := s.read("trail/" + path); w.Status == http.StatusOK {
			return w.Body, nil
		}
		return nil, store.ErrNotFound
	}}
	must.OK(s.T, reader.Audit(s.T.Context(), current.Tree, 0, func(_ int64, leaves []kind.Leaf) error {
		for _, leaf := range leaves {
			if entries = append(entries, string(leaf.Entry)); leaf.Gone != nil {
				entries[len(entries)-1] = fmt.Sprint("removed by ", leaf.Gone.Index)
			}
		}
		return nil
	}))
	return entries
}

// round logs what is queued.
func (s *stack) round(name string) {
	op, err := sequencer.Load(s.T.Context(), s.Log(name), s.Env)
	must.OK(s.T, err)
	must.Get(op.Step(s.T.Context(), sequencer.Turn{Last: true}))
}

// keep runs a trail's keeper once.
func (s *stack) keep(name string, pace keeper.Pace) {
	keeper.New(s.Env, pace).Follow(s.T.Context(), s.Log(name), func() bool { return false })
}

// share queues three adds, of which two or more share a ticket, and notes their URLs.
func (s *stack) share(prefix string, urls map[string]string) {
	var spy logtest.Spy
	spy.Before(func(_ context.Context, call string) error {
		if strings.HasPrefix(call, "Queue.Put") {
			time.Sleep(50 * time.Millisecond)
		}
		return nil
	})
	slow := s.With(func(o *frontend.Options) { o.Store = spy.On(o.Store) })
	var sending sync.WaitGroup
	var locations [3]string
	for i := range locations {
		sending.Go(func() {
			locations[i] = slow.Post("trail/add", fmt.Sprint(prefix, i), asWriter, logtest.Async).Is(http.StatusAccepted).Location()
		})
	}
	sending.Wait()
	shared := false
	for i, location := range locations {
		urls[location] = fmt.Sprint(prefix, i)
		shared = shared || must.Get(base64.RawURLEncoding.DecodeString(path.Base(location)))[0] == 2
	}
	if !shared {
		s.T.Fatal("no adds shared a ticket; run the generator again")
	}
}

// fillTrail leaves entries 0 and 1 expired by 264, and 3 erased by 265. The first
// bundle's bodies are merged, and entries 2 and 4 are ann's.
func fillTrail(t *testing.T, dir string, st store.Store) trailPromises {
	const ann, bob = `{"user":"ann"}`, `{"user":"bob"}`
	p := trailPromises{Shared: map[string]string{}}
	var s *stack
	round := func() { s.round("trail") }
	keep := func() { s.keep("trail", keeper.Resident()) }
	add := func(entries ...string) {
		s.Post("trail/add-batch", logtest.Bundle(entries...), asWriter, logtest.Binary, logtest.Async).Want(http.StatusAccepted)
		round()
	}
	// The keeper runs every few days, as a long pause would put expiry off.
	for age := 32 * day; age > 0; age -= 4 * day {
		s = newStackOf(t, dir, "trails.yaml", st, written.Add(-age))
		if round(); age == 32*day {
			add(ann, bob)
		}
		keep()
	}
	add(append([]string{ann, bob, ann}, logtest.Numbered(5, 258)...)...)
	s.Post("trail/v1/logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"severityText":"INFO","body":{"stringValue":"from OTLP"}}]}]}]}`, asWriter, logtest.JSON).Want(http.StatusOK)
	round()
	s.Post("trail/ingest", "shipped\n"+strings.Repeat("x", 1<<20+1)+"\n", asWriter).Want(http.StatusAccepted)
	round()
	s.share("logged ", p.Shared)
	round()

	s = newStackOf(t, dir, "trails.yaml", st, written)
	keep()
	round()
	s.Post("trail/erase", `{"indexes":[3],"reason":"request 4711"}`, "Authorization: Bearer "+eraseToken, logtest.JSON, logtest.Async).Want(http.StatusAccepted)
	round()
	keep()
	s.index("trail")
	keep()

	s.share("queued ", p.Shared)
	s.Post("trail/ingest", "queued by a shipper\n", asWriter).Want(http.StatusAccepted)
	p.Keys, p.Checkpoint = s.Keys("trail"), string(s.get("trail/checkpoint"))
	p.Entries = s.readTrail(p.Keys)
	s.checkTrailAsStored(p)
	return p
}

func (s *stack) checkTrailAsStored(p trailPromises) {
	entries := s.readTrail(p.Keys)
	if !slices.Equal(entries, p.Entries) || len(entries) != 266 {
		s.T.Fatalf("the trail holds %d entries: %.40q", len(entries), entries)
	}
	for i, want := range map[int]string{1: "removed by 264", 3: "removed by 265", 258: `"body":"from OTLP"`, 260: "kiln-placeholder/v1 too-long", 265: "request 4711"} {
		if !strings.Contains(entries[i], want) {
			s.T.Errorf("entry %d is %q, want %q", i, entries[i], want)
		}
	}
	s.get("trail/body/000")
	s.Get("trail/body/000").Is(http.StatusUnauthorized)

	statement, err := search.Open(s.get("trail/"+search.StatementPath), p.Keys...)
	must.OK(s.T, err)
	if statement.Expired() != 2 || !slices.ContainsFunc(statement.Cover, func(s search.Segment) bool { return s.Erased == 1 }) {
		s.T.Errorf("the index's gaps are missing from %+v", statement.Cover)
	}

	stored := logstore.New(s.Store, s.Log("trail"))
	raw, _, err := logstore.ReadProgress[any](s.T.Context(), stored, bodies.Slot)
	must.OK(s.T, err)
	progress, _, err := logstore.ReadProgress[bodies.Progress](s.T.Context(), stored, bodies.Slot)
	must.OK(s.T, err)
	if progress.KeptFrom != 2 || len(progress.Pending) == 0 || !alike(raw, must.Decode[any](s.T, must.Get(json.Marshal(progress))), nil) {
		s.T.Errorf("the keeper's record %v was read as %+v", raw, progress)
	}
}

// keepTrailFiles saves a proof and an export, from the trail's folder.
func (c commands) keepTrailFiles() {
	c.log = filepath.Join(c.dir, "../local/private/site/restricted/trail")
	must.Write(c, filepath.Join(c.dir, "trail.proof"), logtest.Output(c, c.on(c.log, "prove", "--index", "2")))
	export := c.on(c.log, "export", "user=ann", "--reveal-others", "--with-unread")
	out, err := export.Output()
	if export.ProcessState.ExitCode() != 3 {
		c.Fatalf("the export ended with %v, want status 3 for the undecided placeholder", err)
	}
	must.Write(c, filepath.Join(c.dir, "trail.export"), out)
}

func TestAStoredTrailGoesOn(t *testing.T) {
	eachStore(t, "trails.yaml", func(t *testing.T, dir, backend string, st store.Store) {
		s := newStackOf(t, dir, "trails.yaml", st, opened)
		p := must.Decode[trailPromises](t, must.Read(t, dir, backend+"-trail.json"))
		s.checkTrailAsStored(p)
		s.index("trail")

		s.Resume()
		must.Eventually(t, "the queue to drain", func() bool { return len(s.queued("trail")) == 0 })
		s.Post("trail/add", "new", asWriter).Gives("270")
		s.audit("trail", p.promises)
		entries := s.readTrail(p.Keys)
		if !slices.Equal(entries[:len(p.Entries)], p.Entries) || !slices.Contains(entries, "queued by a shipper") {
			t.Errorf("the trail holds %.40q", entries)
		}
		for url, body := range p.Shared {
			s.Get(url, asWriter).Is(http.StatusOK, fmt.Sprintf(`"indexes":[%d]`, slices.Index(entries, body)))
		}
	})
}
