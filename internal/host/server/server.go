// Package server is what kiln serve runs: the frontend and the manager in one
// process, on a data folder or as one of a cluster's replicas, with both sides of the API on one port.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/metrics/prom"
	"github.com/kiln-log/kiln/internal/search/indexer"
)

// drainTimeout is how long a shutdown waits for requests under way. It is more
// than a writer waits for a receipt.
const drainTimeout = 25 * time.Second

// leaveNotice is how long a replica goes on serving after /readyz has begun to fail, for a load balancer to see that.
const leaveNotice = 5 * time.Second

// minThreads is the fewest threads that kiln serve runs Go code on. A round is
// a chain of syncs, and with one thread for each of a few cores it would queue
// behind every ready request after each of them.
const minThreads = 8

// Options says what to serve, and where.
type Options struct {
	Config *config.Config
	// Demo means that it is the demo's, and came from no file.
	Demo bool
	// Data is the data folder, unless there is a Cluster. NoNewSeed means that it must have been made already.
	Data      string
	NoNewSeed bool
	Cluster   cluster.Location
	// Listen is the host and port, which may be 0. MetricsListen, if it is set, is another for /metrics.
	Listen, MetricsListen string
	// URL is the base at which clients reach the server, with no final slash. If
	// it is empty, the address that the server listens on stands in.
	URL string
	// ReadURL, if it is set, is the base of a CDN that has the public logs' files.
	ReadURL string
	Logger  *slog.Logger
	// Ready is called once, when every log has been loaded or has failed to.
	Ready func(Site)
	// Each signal on Reload has Load read the config again. If that one is put in
	// use, Reloaded is called.
	Reload   <-chan os.Signal
	Load     func() (*config.Config, error)
	Reloaded func(Site)
}

// A Site describes a running server.
type Site struct {
	URL string
	// MetricsAddress is nil unless metrics have a port of their own.
	Address, MetricsAddress *net.TCPAddr
	Config                  *config.Config
	// Keys holds each log's verifier keys, unless they couldn't be opened.
	Keys map[string][]string
	// WitnessKeys is empty if the config has no witness.
	WitnessKeys []string
}

// Run serves until ctx ends. It then answers the writers who are waiting, closes
// its storage and returns nil. A log that halts or fails to load doesn't stop
// the others, and is tried again.
func Run(ctx context.Context, o Options) (err error) {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minThreads {
		runtime.GOMAXPROCS(minThreads)
	}
	storage, err := openStorage(ctx, o)
	if err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, storage.close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	site := Site{URL: o.URL, Address: listener.Addr().(*net.TCPAddr)}
	if site.URL == "" {
		site.URL = baseURL(site.Address)
	}

	var forMetrics net.Listener
	if o.MetricsListen != "" {
		if forMetrics, err = new(net.ListenConfig).Listen(ctx, "tcp", o.MetricsListen); err != nil {
			return fmt.Errorf("%w; choose another address with --metrics-listen", err)
		}
		defer forMetrics.Close()
		site.MetricsAddress = forMetrics.Addr().(*net.TCPAddr)
	}
	s := newServer(o, site, storage)
	keys, err := s.keys(ctx, o.Config)
	if err != nil {
		return err
	}
	first := s.build(ctx, o.Config, keys)
	if err := s.addWitness(ctx, first, keys); err != nil {
		return err
	}
	if err := first.manager.LoadAll(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		o.Logger.Error("not every log was loaded; each is tried again until it is", "error", err)
	}
	s.start(ctx, first)
	defer func() { s.current.Load().manager.Stop() }()
	if s.cluster != nil {
		defer s.cluster.Serve(ctx, s.hear)()
	}
	o.Ready(s.describe(ctx, first))

	ctx, cancel := context.WithCancel(ctx)
	var reloads sync.WaitGroup
	reloads.Go(func() { s.reloadWhenAsked(ctx) })
	defer reloads.Wait()
	defer cancel()
	return s.serve(ctx, listener, forMetrics)
}

// serve answers on both ports, of which the second may be nil, until ctx has ended and any notice has run out.
func (s *server) serve(ctx context.Context, api, metrics net.Listener) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		if s.stopping.Store(true); s.cluster != nil {
			s.Logger.Info("no longer ready, and stopping soon", "after", leaveNotice.String())
			_ = wait.For(serving, leaveNotice)
		}
		stop()
	})()
	ports, open := errgroup.WithContext(serving)
	ports.Go(func() error { return serveHTTP(open, api, s, maxConnections(), s.Logger) })
	if metrics != nil {
		ports.Go(func() error {
			return serveHTTP(open, metrics, http.HandlerFunc(s.metricsHandler), metricsConnections, slog.New(slog.DiscardHandler))
		})
	}
	return ports.Wait()
}

func newServer(o Options, site Site, st storage) *server {
	gate := &gate{Queue: st.Queue, storage: st}
	gate.config.Store(o.Config)
	sink := prom.New(slices.Concat(sequencer.Metrics(), manager.Metrics(), indexer.Metrics(), keeper.Metrics()))
	env := sequencer.Env{
		Store: st.Store, Halt: st.LogsHalt, Domain: domain(o.URL), SubmissionBase: site.URL, MonitoringBase: cmp.Or(o.ReadURL, site.URL), Page: explorer.Page,
		HTTP: &http.Client{}, Metrics: sink, Logger: o.Logger, Now: time.Now,
	}
	return &server{Options: o, storage: st, site: site, env: env, sink: sink, gate: gate, cutting: semaphore.NewWeighted(maxCuts)}
}

// keys returns the source of a config's keys, which knows whether the seed is the storage's own.
func (s *server) keys(ctx context.Context, c *config.Config) (keys.Source, error) {
	source, err := home.FileKeys(ctx, c, s.seed)
	return source.KeptIn(logstore.LogSeeds(s.env.Store.Objects), false), err
}

// domain returns a base URL as an origin would start with it.
func domain(base string) string {
	scheme, host, _ := strings.Cut(strings.ToLower(base), "://")
	return strings.TrimSuffix(host, map[string]string{"http": ":80", "https": ":443"}[scheme])
}

// baseURL names a listener. One that takes every address is reached on loopback.
func baseURL(address *net.TCPAddr) string {
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}
