package logtest

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A Stack is a set of logs in the test's process, and a client of them.
type Stack struct {
	Client
	Store   store.Store
	Config  *config.Config
	Env     sequencer.Env
	Manager *manager.Manager
	// Options are those of the next Restart. They hold the stack's store.
	Options Options

	frontend frontend.Options
	server   *httptest.Server
	pause    func()
}

// New returns logs that are not loaded, and have no sequencer until Resume. Their
// client opens no socket, so they work under synctest.
func New(t testing.TB, o Options) *Stack {
	t.Helper()
	c, env := Setup(t, o)
	o.Store = env.Store
	s := &Stack{Store: env.Store, Config: c, Env: env, Manager: manager.New(c, env, indexer.New(env, indexer.Resident()), keeper.New(env, keeper.Resident())), Options: o, pause: func() {}}
	s.frontend = frontend.Options{
		PassKey: access.PassKey("the tests' key"), PrivatePage: explorer.PrivatePage, ShareTickets: true,
		Config: c, Store: env.Store, Waker: s.Manager, Metrics: env.Metrics, Logger: env.Logger, Now: env.Now, Rand: rand.Reader,
	}
	s.Client = Client{T: t, Below: "/logs/", Handler: frontend.New(s.frontend)}
	return s
}

// Start loads the logs and serves them on loopback. A log that halts doesn't fail
// the test.
func Start(t testing.TB, o Options) *Stack {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	url := "http://" + server.Listener.Addr().String()
	o.WriteURL, o.ReadURL = url, url
	s := New(t, o)
	s.server, s.URL, server.Config.Handler = server, url, s.Handler
	if err := s.Manager.LoadAll(context.Background()); err != nil {
		s.Env.Logger.Warn("not every log loaded", "error", err)
	}
	s.Resume()
	server.Start()
	t.Cleanup(s.Stop)
	return s
}

// Resume runs the sequencer until Pause, or the end of the test.
func (s *Stack) Resume() {
	s.Manager.Start(context.Background())
	s.pause = s.Manager.Stop
	s.T.Cleanup(s.pause)
}

// Pause stops the sequencer, and leaves the frontend running.
func (s *Stack) Pause() { s.pause() }

// Stop ends the stack, and leaves its store for another to start on.
func (s *Stack) Stop() {
	if s.server != nil {
		s.server.CloseClientConnections()
		s.server.Close()
	}
	s.Pause()
}

// Restart stops the stack, and returns another that is made as it was, with
// nothing in memory.
func (s *Stack) Restart() *Stack {
	s.T.Helper()
	if s.Stop(); s.server == nil {
		return New(s.T, s.Options)
	}
	return Start(s.T, s.Options)
}

// With returns a client of another frontend for the same logs.
func (s *Stack) With(change func(*frontend.Options)) Client {
	c, o := s.Client, s.frontend
	change(&o)
	c.URL, c.Handler = "", frontend.New(o)
	return c
}

// LogURL returns a log's URL.
func (s *Stack) LogURL(name string) string { return s.URL + "/logs/" + name }

// Log returns a log's config.
func (s *Stack) Log(name string) *config.Log { return must.Get(s.Config.Log(name)) }

// Keys returns a log's verifier keys, Ed25519 first.
func (s *Stack) Keys(name string) (verifierKeys []string) {
	s.T.Helper()
	verifierKeys, err := sequencer.VerifierKeys(context.Background(), s.Log(name), s.Env.Keys)
	must.OK(s.T, err)

	return verifierKeys
}

// Events returns the bodies of all that a public events log has published.
func (s *Stack) Events(name string) (bodies []string) {
	s.T.Helper()
	size := Decode[struct{ Size int64 }](s.Get(name + "/status")).Size
	for _, tile := range tlog.NewTiles(8, 0, size) {
		if tile.L > 0 {
			continue
		}
		for bundle := s.Get(name + "/" + strings.Replace(tile.Path(), "8/0", "entries", 1)).Want(http.StatusOK); len(bundle) > 0; {
			end := 2 + int(binary.BigEndian.Uint16(bundle))
			_, body, _ := strings.Cut(string(bundle[2:end]), "\n\n")
			bodies, bundle = append(bodies, body), bundle[end:]
		}
	}
	return bodies
}
