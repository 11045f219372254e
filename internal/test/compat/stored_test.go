package compat

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/search/settings"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// promises is what one stored log had told the world, or had decided.
type promises struct {
	Keys       []string `json:"keys"`
	Checkpoint string   `json:"checkpoint"`
	// Committed is the tree of the unsettled round.
	Committed tlog.Tree `json:"committed"`
	// Size is the log's size once its queue has drained.
	Size    int64    `json:"size"`
	Tickets []ticket `json:"tickets"`
	// Counted is the day's count, in a log with a cap.
	Counted int64 `json:"counted,omitempty"`
	// Trimmed holds partial files that were published and have been removed, by path.
	Trimmed map[string]content `json:"trimmed,omitempty"`
}

type ticket struct {
	// State is "logged", "committed", "queued" or "parked".
	State    string  `json:"state"`
	Request  request `json:"request"`
	Location string  `json:"location"`
	// Answer is the success that a logged ticket's writer got.
	Answer string `json:"answer,omitempty"`
}

// follow asks about a ticket as its writer.
func (s *stack) follow(tk ticket) logtest.Answer {
	return s.do(request{Method: http.MethodGet, Path: tk.Location, Headers: headers{"Authorization": tk.Request.Headers["Authorization"]}})
}

// add returns the answer to a write that must succeed.
func (s *stack) add(r request) []byte {
	if strings.HasSuffix(r.Path, rekortest.Route) {
		return s.do(r).Want(http.StatusCreated)
	}
	return s.do(r).Want(http.StatusOK)
}

func TestStoredLogsGoOn(t *testing.T) {
	eachStore(t, "logs.yaml", func(t *testing.T, dir, backend string, st store.Store) {
		s := newStack(t, dir, st, opened)
		logs := must.Decode[map[string]promises](t, must.Read(t, dir, backend+"-promises.json"))
		for _, log := range s.Config.Logs {
			s.checkAsStored(log.Name, logs[log.Name])
		}
		must.OK(t, s.Manager.LoadAll(t.Context()))
		for name, p := range logs {
			if tree, _ := s.audit(name, p); tree != p.Committed {
				t.Fatalf("%s: the replay published %v, want %v", name, tree, p.Committed)
			}
			s.checkIndexGrows(name, p)
		}
		s.Resume()
		for name, p := range logs {
			s.checkDrained(name, p)
			s.checkGrows(name, p)
		}
	})
}

// checkAsStored is what holds before any sequencer has run.
func (s *stack) checkAsStored(name string, p promises) {
	if derived := s.Keys(name); !slices.Equal(derived, p.Keys) {
		s.T.Fatalf("%s: the keys are %q, want %q", name, derived, p.Keys)
	}
	s.audit(name, p)
	for _, tk := range p.Tickets {
		s.follow(tk).Want(map[string]int{"logged": 200, "committed": 202, "queued": 202, "parked": 410}[tk.State])
	}
	for path, want := range p.Trimmed {
		s.read("/logs/" + name + "/" + path).Gives(string(want.data()))
	}
	if usage, err := logstore.New(s.Store, s.Log(name)).ReadUsage(s.T.Context()); err != nil || usage.On(opened) != p.Counted {
		s.T.Errorf("%s: the day's count is %+v, %v, want %d", name, usage, err, p.Counted)
	}
	if s.Log(name).Private() {
		s.Get("/logs/" + name + "/checkpoint").Is(http.StatusUnauthorized)
	}
}

// index brings a log's search index up to date. It fails the test at a warning,
// which the indexer gives for a statement or a page that it won't build on.
func (s *stack) index(name string) {
	var warnings bytes.Buffer
	env := s.Env
	env.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	follower := indexer.New(env, indexer.Resident())
	for more := true; more && warnings.Len() == 0; {
		more = follower.Follow(s.T.Context(), s.Log(name), func() bool { return false })
	}
	if warnings.Len() > 0 {
		s.T.Fatalf("%s: the indexer said %s", name, &warnings)
	}
}

// checkIndexGrows is for a log whose index is a round behind.
func (s *stack) checkIndexGrows(name string, p promises) {
	if settings.Rules(s.Log(name)) == nil {
		return
	}
	version := 0
	size := func() int64 {
		statement, err := search.Open(s.get("/logs/"+name+"/"+search.StatementPath), p.Keys...)
		must.OK(s.T, err)
		version = statement.Version
		return statement.Tree.N
	}
	progress := func() any {
		record, _, err := logstore.ReadProgress[any](s.T.Context(), logstore.New(s.Store, s.Log(name)), "search")
		must.OK(s.T, err)
		return record
	}
	before, kept := size(), progress()
	s.index(name)
	if before == 0 || before >= p.Committed.N || size() != p.Committed.N || version != search.Version {
		s.T.Errorf("%s: the index went from size %d to %d, want %d", name, before, size(), p.Committed.N)
	}
	if kept == nil || !alike(kept, progress(), []string{"rules", "done", "extended", "checked", "scrub_from", "scrub_page", "superseded"}) {
		s.T.Errorf("%s: the indexer's progress went from %v to %v", name, kept, progress())
	}
}

// checkDrained follows each old ticket, and then sends its request again.
func (s *stack) checkDrained(name string, p promises) {
	indexes := map[string][]int64{}
	for _, tk := range p.Tickets {
		if tk.State == "parked" {
			s.follow(tk).Want(http.StatusGone)
			continue
		}
		must.Eventually(s.T, tk.Location, func() bool { return s.follow(tk).Status != http.StatusAccepted })
		indexes[tk.Location] = must.Decode[struct{ Indexes []int64 }](s.T, s.follow(tk).Want(http.StatusOK)).Indexes
	}
	_, leaves := s.audit(name, p)
	for _, tk := range p.Tickets {
		if tk.State == "parked" {
			continue
		}
		answer := s.add(tk.Request)
		if tk.Answer != "" && !alike(must.Decode[any](s.T, []byte(tk.Answer)), must.Decode[any](s.T, answer), []string{"inclusionProof"}) {
			s.T.Errorf("%s: a retry got %.200s, want %.200s", name, answer, tk.Answer)
		}
		if got := s.checkAnswer(p, tk.Request, answer, leaves); !slices.Equal(got, indexes[tk.Location]) {
			s.T.Errorf("%s: a retry got %v, and its ticket %v", name, got, indexes[tk.Location])
		}
	}
	if tree, _ := s.audit(name, p); tree.N != p.Size {
		s.T.Errorf("%s has %d entries, want %d", name, tree.N, p.Size)
	}
}

// checkGrows sends the first request again as a new ticket, and then a new entry.
func (s *stack) checkGrows(name string, p promises) {
	log := s.Log(name)
	first := p.Tickets[0]
	repeat := first.Request
	repeat.Headers = maps.Clone(repeat.Headers)
	delete(repeat.Headers, "Idempotency-Key")
	fresh := post(repeat.Path, "a new entry", repeat.Headers)
	switch log.KindName {
	case "ct":
		chain := issuer().Cert(1000)
		fresh = post("/logs/"+name+"/"+chain.Route, string(chain.Body()), nil)
	case "events":
		fresh.Body = contentOf([]byte(logtest.Bundle("a new event")))
	case "rekor":
		fresh.Body = contentOf([]byte(signer().Sign("a new artifact").Request()))
	}
	repeated, added := s.add(repeat), s.add(fresh)

	want := []int64{p.Size, p.Size + 1}
	if log.Dedup {
		want = []int64{0, p.Size}
	}
	_, leaves := s.audit(name, p)
	if got := slices.Concat(s.checkAnswer(p, repeat, repeated, leaves), s.checkAnswer(p, fresh, added, leaves)); !slices.Equal(got, want) {
		s.T.Errorf("%s: a repeat and a new entry got %v, want %v", name, got, want)
	}
	if log.Dedup && !alike(must.Decode[any](s.T, []byte(first.Answer)), must.Decode[any](s.T, repeated), []string{"signature", "inclusionProof"}) {
		s.T.Errorf("%s: a repeat got %s, want %s", name, repeated, first.Answer)
	}
	if about := must.Decode[kind.About](s.T, s.get("/logs/"+name+"/log.json")); !slices.Equal(about.Keys, p.Keys) {
		s.T.Errorf("%s: log.json has the keys %q, want %q", name, about.Keys, p.Keys)
	}
	if status := string(s.get("/logs/" + name + "/status")); !strings.Contains(status, `"active"`) || !strings.Contains(status, `"parked":1`) {
		s.T.Errorf("%s: the status is %s", name, status)
	}
	if log.KindName != "ct" {
		if entries := s.readAsOutsider(name, p.Keys[0]); len(entries) != len(leaves) {
			s.T.Errorf("%s: an outside reader finds %d entries, want %d", name, len(entries), len(leaves))
		}
	}
}

// readAsOutsider returns a log's entries, verified with none of Kiln's code.
func (s *stack) readAsOutsider(name, key string) []string {
	url := must.Serve(s.T, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+readToken)
		s.Handler.ServeHTTP(w, r)
	})
	entries, err := (&outside.Reader{URL: url + "/logs/" + name, Key: key}).Entries(s.T.Context(), true)
	must.OK(s.T, err)
	return entries
}

func signer() rekortest.Signer { return rekortest.Ed25519("compat") }

func issuer() *testca.CA { return testca.New("compat", written).Intermediate("compat issuer") }

// checkAnswer returns the indexes in a write's answer, which must hold its entries.
func (s *stack) checkAnswer(p promises, r request, answer []byte, leaves []tlog.Hash) (indexes []int64) {
	var hashes []tlog.Hash
	switch body := r.Body.data(); {
	case strings.HasSuffix(r.Path, "/add"):
		index, err := strconv.ParseInt(string(answer), 10, 64)
		must.OK(s.T, err)
		indexes, hashes = []int64{index}, []tlog.Hash{tlog.RecordHash(body)}
	case strings.HasSuffix(r.Path, "/add-batch"):
		batch := must.Decode[struct {
			Indexes []int64
			Header  string // of an event
		}](s.T, answer)
		for indexes = batch.Indexes; len(body) > 0; {
			end := 2 + int(binary.BigEndian.Uint16(body))
			hashes, body = append(hashes, tlog.RecordHash(append([]byte(batch.Header), body[2:end]...))), body[end:]
		}
	case strings.HasSuffix(r.Path, rekortest.Route):
		sent := must.Decode[struct{ HashedRekordRequestV002 struct{ Digest []byte } }](s.T, body).HashedRekordRequestV002
		entry := must.Decode[struct {
			LogIndex          int64 `json:",string"`
			CanonicalizedBody []byte
		}](s.T, answer)
		if !bytes.Contains(entry.CanonicalizedBody, []byte(`"`+rekortest.Base64(sent.Digest)+`"`)) {
			s.T.Errorf("%s: the leaf %s is of another request", r.Path, entry.CanonicalizedBody)
		}
		indexes, hashes = []int64{entry.LogIndex}, []tlog.Hash{tlog.RecordHash(entry.CanonicalizedBody)}
	default:
		chain, err := ct.ReadChain(testca.Chain{Certs: must.Decode[struct{ Chain [][]byte }](s.T, body).Chain}.PEM())
		must.OK(s.T, err)
		sct, err := chain.VerifySCT(answer, p.Keys[slices.IndexFunc(p.Keys, ct.IsVerifierKey)], nil)
		must.OK(s.T, err)
		indexes, hashes = []int64{sct.Index}, []tlog.Hash{sct.LeafHash}
	}
	if !slices.EqualFunc(indexes, hashes, func(i int64, hash tlog.Hash) bool { return i < int64(len(leaves)) && leaves[i] == hash }) {
		s.T.Errorf("%s: the entries aren't at %v", r.Path, indexes)
	}
	return indexes
}

// audit reads a whole log, and returns its tree and its leaf hashes. The tree
// must be signed by the old keys, and have grown from the old checkpoint.
func (s *stack) audit(name string, p promises) (tlog.Tree, []tlog.Hash) {
	trust, err := policy.ForKeys(p.Keys...)
	must.OK(s.T, err)
	old, err := trust.Verify([]byte(p.Checkpoint), policy.Options{Now: opened})
	must.OK(s.T, err)
	current, err := trust.Verify(s.get("/logs/"+name+"/checkpoint"), policy.Options{Now: s.Env.Now()})
	must.OK(s.T, err)
	log := s.Log(name)
	reader := client.TileReader{Format: log.Kind, Fetch: func(_ context.Context, path string, _ []byte) ([]byte, error) {
		if w := s.read("/logs/" + name + "/" + path); w.Status == http.StatusOK {
			return w.Body, nil
		}
		return nil, store.ErrNotFound
	}}
	var leaves []tlog.Hash
	must.OK(s.T, reader.Audit(s.T.Context(), current.Tree, 0, func(_ int64, visited []kind.Leaf) error {
		for _, leaf := range visited {
			leaves = append(leaves, leaf.Hash)
		}
		return nil
	}))
	if old.Tree.N == 0 || old.Tree.N > current.Tree.N || root(leaves[:old.Tree.N]) != old.Tree.Hash {
		s.T.Fatalf("%s: the tree %v didn't grow from %v", name, current.Tree, old.Tree)
	}
	return current.Tree, leaves
}

// root is RFC 6962's definition, for one leaf or more.
func root(leaves []tlog.Hash) tlog.Hash {
	if len(leaves) == 1 {
		return leaves[0]
	}
	k := 1
	for 2*k < len(leaves) {
		k *= 2
	}
	return tlog.NodeHash(root(leaves[:k]), root(leaves[k:]))
}
