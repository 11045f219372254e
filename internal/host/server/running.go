package server

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/metrics/prom"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// A server is what outlasts a reload.
type server struct {
	Options
	storage
	site Site
	// env lacks only the keys, which depend on the config.
	env  sequencer.Env
	sink *prom.Sink
	gate *gate
	// cutting limits the bundles that are in memory at once to maxCuts.
	cutting *semaphore.Weighted
	// stopping is set once the server has been told to stop.
	stopping atomic.Bool
	// witnessHealth is that of whichever witness the config has.
	witnessHealth cosigner.Health
	// current takes new requests, and the wakes of all that are under way.
	current atomic.Pointer[running]
}

// running is all that is built from one config.
type running struct {
	config  *config.Config
	env     sequencer.Env
	manager *manager.Manager
	indexer *indexer.Indexer
	api     *frontend.Frontend
	handler http.Handler
	// witness is nil if the config has none.
	witness *cosigner.Cosigner
	// faults holds what [sequencer.CheckConfig] said of each log, if anything.
	faults map[string]string
}

// build makes the parts for a config. It writes nothing, and starts nothing.
func (s *server) build(ctx context.Context, c *config.Config, keys sequencer.KeySource) *running {
	r := &running{config: c, env: s.env, faults: map[string]string{}}
	r.env.Keys = keys
	for _, log := range c.Logs {
		if err := sequencer.CheckConfig(ctx, log, r.env); err != nil {
			r.faults[log.Name] = err.Error()
		}
	}
	pace, sendFile := keeper.Resident(), s.sendBundle
	if s.cluster != nil {
		pace, sendFile = keeper.Replicated(), nil
	}
	if old := s.current.Load(); old == nil {
		r.indexer = indexer.New(r.env, indexer.Resident())
		r.manager = manager.New(c, r.env, r.indexer, keeper.New(r.env, pace))
	} else {
		// A log that has or had a fault starts afresh: its cure may be outside the config, as a seed is.
		unchanged := func(was, is *config.Log) bool {
			return was.Digest == is.Digest && old.faults[is.Name] == "" && r.faults[is.Name] == ""
		}
		r.indexer = old.indexer.Successor(r.env)
		r.manager = old.manager.Successor(c, r.env, unchanged, r.indexer, keeper.New(r.env, pace))
	}
	gated := s.env.Store
	gated.Queue = s.gate
	r.api = frontend.New(frontend.Options{
		Config: c, Store: gated, Waker: s, PassKey: s.passKey, Metrics: s.sink, Logger: s.Logger, Now: time.Now, Rand: rand.Reader,
		PrivatePage: explorer.PrivatePage,
		Halt:        s.LogsHalt, ReadsAt: s.ReadURL, ServesPrivate: true, ShareTickets: true,
		SendFile: sendFile,
		Scrape:   func(w http.ResponseWriter, r *http.Request, log string) { s.sink.Scrape(w, r, log) },
	})
	r.handler = s.routes(r.api)
	return r
}

// start hands requests and sequencing to the first config. The manager outlives ctx, as
// the writers who are waiting need one more round.
func (s *server) start(ctx context.Context, r *running) {
	s.use(r)
	r.manager.Start(ctx)
}

func (s *server) use(r *running) {
	s.sink.SetLogs(r.config.Names())
	s.sink.SetConfig(s.digestOf(r.config))
	s.current.Store(r)
}

// reportWitnessProblem brings the witness's series of the problem metric up to date. A
// full disk shows there whether or not any log asks for a cosignature.
func (s *server) reportWitnessProblem() {
	value, trouble := 0.0, s.env.Store.Trouble
	if s.current.Load().witness != nil && (s.witnessHealth.Failing() || trouble != nil && trouble() != nil) {
		value = 1
	}
	s.sink.Record(logstore.ProblemMetric, "", "", value)
}

// describe returns the site as r serves it.
func (s *server) describe(ctx context.Context, r *running) Site {
	site := s.site
	site.Config, site.Keys = r.config, map[string][]string{}
	for _, log := range r.config.Logs {
		// A key that can't be opened has failed the log's load, which said why.
		site.Keys[log.Name], _ = sequencer.VerifierKeys(ctx, log, r.env.Keys)
	}
	if r.witness != nil {
		site.WitnessKeys = r.witness.About().Keys
	}
	return site
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.stopping.Load() {
		// A connection that is closed while idle can fail a request that is just being sent on it.
		w.Header().Set("Connection", "close")
	}
	if !s.serveProbe(w, r) {
		s.current.Load().handler.ServeHTTP(w, r)
	}
}

// Wake implements [frontend.Waker], for the frontends of earlier configs too.
func (s *server) Wake(ctx context.Context, log string) error {
	m := s.current.Load().manager
	if s.cluster != nil && !m.Holds(log) {
		s.cluster.DB.Wake(log)
	}
	return m.Wake(ctx, log)
}

// hear handles a wake from another replica. Only the lock's holder acts on it: if the lock
// is free, the sender takes it.
func (s *server) hear(log string) {
	if m := s.current.Load().manager; m.Holds(log) {
		_ = m.Wake(context.Background(), log) // It fails only for a log that it lacks.
	}
}
