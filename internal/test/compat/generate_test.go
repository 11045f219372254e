package compat

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

var generate = flag.String("generate", "", "write the fixtures of a new `version`, such as v2")

const (
	octets    = "application/octet-stream"
	token     = "test-token"
	readToken = "test-read-token"
)

var logsYAML = fmt.Sprintf(`logs:
  dedup:
    origin: example.com/dedup
    writers: anyone
    interval: 5ms
    search: {fields: [user]}
  events:
    kind: events
    origin: example.com/events
    writers: [{name: ci, token_sha256: %[1]x}]
    interval: 5ms
    daily_entries: 100
    max_batch_entries: 10
    search: {fields: [user]}
  sigs:
    kind: rekor
    origin: sigs.example.com
    writers: anyone
    interval: 5ms
    search: {}
  private:
    origin: example.com/private
    writers: [{name: ci, token_sha256: %[1]x}]
    readers: [{name: auditor, token_sha256: %[2]x}]
    interval: 5ms
    search: {fields: [user]}
  certs:
    kind: ct
    origin: example.com/logs/certs
    writers: anyone
    interval: 5ms
    search: {}
    ct:
      roots: roots.pem
witness:
  name: example.com/witness
  logs: logs.list
`, sha256.Sum256([]byte(token)), sha256.Sum256([]byte(readToken)))

// newFolder makes a version's folder, or a part below that, and removes it if the test fails.
func newFolder(t *testing.T, part string) string {
	if *generate == "" {
		t.Skip("only -generate writes fixtures")
	}
	if !regexp.MustCompile(`^v[0-9]+$`).MatchString(*generate) {
		t.Fatalf("%q is no version; write one such as v2", *generate)
	}
	dir := filepath.Join("testdata", *generate, part)
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatalf("%v; a version's fixtures never change, so name a new one", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			must.OK(t, os.RemoveAll(dir))
		}
	})
	return dir
}

func TestGenerate(t *testing.T) {
	dir := newFolder(t, "")
	write := func(name string, data []byte) { must.Write(t, filepath.Join(dir, name), data) }
	writeJSON := func(name string, value any) {
		data, err := json.MarshalIndent(value, "", "\t")
		must.OK(t, err)
		write(name, append(data, '\n'))
	}
	write("logs.yaml", []byte(logsYAML))
	write("moves.yaml", []byte(movesYAML))
	write("trails.yaml", []byte(trailsYAML))
	write("logs.list", []byte(cosigntest.List(cosigned, halfCosigned)))
	write("roots.pem", issuer().RootPEM())
	db, _, err := home.OpenFolder(t.Context(), filepath.Join(dir, "local"), home.ForLogs, logtest.Quiet())
	must.OK(t, err)
	fillSeeds(t, dir, logstore.LogSeeds(db.Store().Objects))
	writeJSON("local-trail.json", fillTrail(t, dir, db.Store()))

	// Each opening moves the journals into tables, so the folder ends up with both.
	commands := newCommands(t, dir)
	writeJSON("local-promises.json", fill(t, dir, commands.keepFiles, func() store.Store {
		must.OK(t, db.Close())
		db = backends.Folder(t, filepath.Join(dir, "local"))
		return db.Store()
	}))
	must.OK(t, db.Close())
	commands.cutACopyShort()
	commands.keepAJournal()
	commands.keepTrailFiles()
	backend := startAWS(t)
	fillSeeds(t, dir, logstore.LogSeeds(backend.Store.Objects))
	fillSeeds(t, dir, logstore.WitnessSeeds(backend.StoreAs(awstest.Witness).Objects))
	writeJSON("aws-trail.json", fillTrail(t, dir, backend.Store))
	writeJSON("aws-promises.json", fill(t, dir, func(string) {}, func() store.Store { return backend.Store }))
	writeJSON("aws.json", dumpAWS(t, backend))

	_, cosignatures, _ := strings.Cut(string(must.Read(t, dir, "local", store.WitnessKey(cosigned.Hash()))), "\n\n")
	exchanges := script(cosignatures)
	for i, answer := range play(t, dir, exchanges) {
		exchanges[i].Answer = answer
	}
	writeJSON("exchanges.json", exchanges)
}

// These parts have folders of their own, so that each can be added to an unreleased
// version alone. They must follow TestGenerate, which makes the version's folder.
func TestGenerateParts(t *testing.T) {
	t.Run("retention", func(t *testing.T) { fillRetention(t, newFolder(t, "retention")) })
	t.Run("copied", func(t *testing.T) { fillCopied(t, newFolder(t, "copied")) })
	t.Run("homes", func(t *testing.T) { fillHomes(t, newFolder(t, "homes")) })
}

// fill leaves each log with tickets in every state, and returns what they were
// promised. It opens the store once for each log, and calls indexed while that has
// only its logged tickets.
func fill(t *testing.T, dir string, indexed func(log string), open func() store.Store) map[string]promises {
	st := open()
	fillMoves(t, dir, st)
	fillWitness(t, dir, st)
	fillTroubled(t, st)
	all := map[string]promises{}
	for _, log := range newStack(t, dir, st, written).Config.Logs {
		s := newStack(t, dir, open(), written)
		all[log.Name] = s.fillLog(s.Log(log.Name), indexed)
	}
	return all
}

func (s *stack) fillLog(log *config.Log, indexed func(log string)) (p promises) {
	t, ctx, url := s.T, s.T.Context(), "/logs/"+log.Name+"/"
	// The lock and the wake slot are stored too.
	s.Client = s.With(func(o *frontend.Options) {
		o.Waker = lock.NewWaker(s.Store.State, func(context.Context, string) error { return nil }, s.Env.Now)
	})
	lease, err := lock.Acquire(ctx, s.Store.State, log.Name, s.Env.Now)
	must.OK(t, err)
	must.OK(t, lease.Release(ctx))
	op, err := sequencer.Load(ctx, log, s.Env)
	must.OK(t, err)
	requests, size := requestsFor(log)
	enqueue := func(state string, requests ...request) {
		for _, r := range requests {
			r.Path, r.Headers = url+r.Path, maps.Clone(r.Headers)
			r.Headers["Idempotency-Key"] = fmt.Sprint("key-", len(p.Tickets))
			async := r
			async.Headers = maps.Clone(r.Headers)
			async.Headers["Prefer"] = "respond-async"
			p.Tickets = append(p.Tickets, ticket{State: state, Request: r, Location: s.do(async).Is(http.StatusAccepted).Location()})
		}
	}
	round := func() {
		_, err := op.Step(ctx, sequencer.Turn{Last: true})
		must.OK(t, err)
	}

	for _, r := range requests["logged"] {
		enqueue("logged", r)
		round()
	}
	for i, tk := range p.Tickets {
		p.Tickets[i].Answer = string(s.add(tk.Request))
	}
	s.index(log.Name)
	indexed(log.Name)
	// A data folder removes a superseded bundle so, once they take much room.
	stored := logstore.New(s.Store, log)
	first := stored.Path(tiles.Last(tiles.Bundles, 1))
	p.Trimmed = map[string]content{first: contentOf(s.get(url + first))}
	must.OK(t, s.Store.Objects.Delete(ctx, []string{store.FileKey(log.Name, log.Private(), first)}))

	enqueue("parked", requests["parked"]...)
	item := s.queued(log.Name)[0]
	must.OK(t, s.Store.Queue.Put(ctx, log.Name, store.Item{Key: item.Key, Value: item.Value[:len(item.Value)-1]}))
	round()

	// One log is cut off just after its commit, and the others after publishing.
	var spy logtest.Spy
	crashing, crash, writes := s.Env, errors.New("crashed"), []string{"Records.Put"}
	if crashing.Store = spy.On(s.Store); log.Name == "dedup" {
		writes = append(writes, "Objects.Put")
	}
	op, err = sequencer.Load(ctx, log, crashing)
	must.OK(t, err)
	enqueue("committed", requests["committed"]...)
	spy.Fail(crash, writes...)
	if _, err := op.Step(ctx, sequencer.Turn{}); !errors.Is(err, crash) {
		t.Fatalf("the round ended with %v, want a crash", err)
	}
	enqueue("queued", requests["queued"]...)

	head, err := stored.ReadHead(ctx)
	must.OK(t, err)
	newest := s.queued(log.Name)
	last, err := logstore.DecodeItem(newest[len(newest)-1].Value)
	if must.OK(t, err); head.Settled() || log.KindName == "events" && last.Size <= 6<<10 {
		t.Fatal("each log needs an unsettled round, and one a queued ticket that spills on AWS")
	}
	p.Counted = must.Get(stored.ReadUsage(ctx)).On(written)
	p.Keys, p.Checkpoint = must.Decode[kind.About](t, s.get(url+"log.json")).Keys, string(s.get(url+"checkpoint"))
	p.Committed, p.Size = head.After.Merkle(), size
	return p
}

// requestsFor returns the writes for each state of ticket, and how many entries
// they leave in the log. The first has one entry.
func requestsFor(log *config.Log) (map[string][]request, int64) {
	h := headers{"Content-Type": octets, "Authorization": "Bearer " + token}
	batch := func(entries ...string) request { return post("add-batch", logtest.Bundle(entries...), h) }
	const ann, bob = `{"user":"ann"}`, `{"user":"bob"}`
	switch log.KindName {
	case "ct":
		ca := issuer()
		add := func(c testca.Chain) request { return post(c.Route, string(c.Body()), headers{}) }
		return map[string][]request{
			"logged": {add(ca.Cert(0)), add(ca.Precert(1))}, "parked": {add(ca.Cert(2))}, "committed": {add(ca.Precert(3))}, "queued": {add(ca.Cert(4))},
		}, 4
	case "rekor":
		add := func(artifact string) request {
			return post(rekortest.Route, signer().Sign(artifact).Request(), headers{"Content-Type": "application/json"})
		}
		return map[string][]request{
			"logged": {add("first"), add("second")}, "parked": {add("parked")}, "committed": {add("committed")}, "queued": {add("queued")},
		}, 4
	case "events":
		return map[string][]request{
			"logged": {batch(ann), batch(bob, ann)}, "parked": {batch("parked")},
			"committed": {batch(`{"user":"ann","n":3}`, bob)}, "queued": {batch(bob), batch(strings.Repeat("large ", 1030))},
		}, 7
	}
	size := int64(7)
	if log.Dedup {
		size--
	}
	return map[string][]request{
		"logged": {post("add", ann, h), batch(bob, "", "\x00\xff")}, "parked": {post("add", "parked", h)},
		"committed": {batch("committed", ann)}, "queued": {post("add", "queued", h)},
	}, size
}
