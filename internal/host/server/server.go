// Package server is what kiln serve runs: the frontend and the manager in one
// process, on the local store, with both sides of the API on one port.
package server

import (
	"context"
	"crypto/rand"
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

	"golang.org/x/sync/semaphore"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/metrics/prom"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// drainTimeout is how long a shutdown waits for requests under way. It is more
// than a writer waits for a receipt.
const drainTimeout = 25 * time.Second

// minThreads is the fewest threads that kiln serve runs Go code on. A round is
// a chain of syncs, and with one thread for each of a few cores it would queue
// behind every ready request after each of them.
const minThreads = 8

// Options says what to serve, and where.
type Options struct {
	Config *config.Config
	// Demo means that it is the demo's, and came from no file.
	Demo bool
	// Data is the data folder, and Listen the host and port, which may be 0.
	Data, Listen string
	// URL is the base at which clients reach the server, with no final slash. If
	// it is empty, the address that the server listens on stands in.
	URL    string
	Logger *slog.Logger
	// Ready is called once, when every log has been loaded or has failed to.
	Ready func(Site)
	// Each signal on Reload has Load read the config again. If that one is put in
	// use, Reloaded is called.
	Reload   <-chan os.Signal
	Load     func() (*config.Config, error)
	Reloaded func(Site)

	home *home.Guard
}

// A Site describes a running server.
type Site struct {
	URL     string
	Address *net.TCPAddr
	Config  *config.Config
	// Keys holds each log's verifier keys, unless they couldn't be opened.
	Keys map[string][]string
	// WitnessKeys is empty if the config has no witness.
	WitnessKeys []string
}

// Run serves until ctx ends. It then answers the writers who are waiting, closes
// the data folder and returns nil. A log that halts or fails to load doesn't stop
// the others, and is tried again.
func Run(ctx context.Context, o Options) (err error) {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minThreads {
		runtime.GOMAXPROCS(minThreads)
	}
	config := home.AConfigFile
	if o.Demo {
		config = home.OnlyTheDemo
	}
	var db *local.DB
	opened := make(chan error, 1)
	go func() {
		var err error
		db, o.home, err = home.OpenFolder(context.WithoutCancel(ctx), o.Data, config, o.Logger)
		opened <- err
	}()
	// Opening waits for room on a full disk, and to end it there is no worse than a crash.
	select {
	case err := <-opened:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		go func() {
			if <-opened == nil {
				_ = db.Close() // Nobody is left to tell.
			}
		}()
		return nil
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	defer o.home.KeepRenewing(o.Logger)()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	site := Site{URL: o.URL, Address: listener.Addr().(*net.TCPAddr)}
	if site.URL == "" {
		site.URL = baseURL(site.Address)
	}

	s := newServer(o, site, db.Store())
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
	o.Ready(s.describe(ctx, first))

	ctx, cancel := context.WithCancel(ctx)
	var reloads sync.WaitGroup
	reloads.Go(func() { s.reloadWhenAsked(ctx) })
	defer reloads.Wait()
	defer cancel()
	return serveHTTP(ctx, listener, s, maxConnections(), o.Logger)
}

func newServer(o Options, site Site, storage store.Store) *server {
	gate := &gate{Queue: storage.Queue, storage: storage}
	gate.config.Store(o.Config)
	sink := prom.New(nil, slices.Concat(sequencer.Metrics(), manager.Metrics(), indexer.Metrics(), keeper.Metrics()))
	env := sequencer.Env{
		Store: storage, Halt: o.home.LogsHalt, Domain: domain(o.URL), SubmissionBase: site.URL, MonitoringBase: site.URL, Page: explorer.Page,
		HTTP: &http.Client{}, Metrics: sink, Logger: o.Logger, Now: time.Now,
	}
	return &server{Options: o, site: site, env: env, sink: sink, gate: gate, cutting: semaphore.NewWeighted(maxCuts), passKey: access.PassKey(rand.Text())}
}

// keys returns the source of a config's keys, which knows whether the seed is the folder's own.
func (s *server) keys(ctx context.Context, c *config.Config) (keys.Source, error) {
	source, err := home.FolderKeys(ctx, c, s.Data)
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
