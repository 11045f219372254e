// Package logtest is the harness of the tests that need whole logs. It runs the
// real frontend, manager and sequencer on any store, or the real binary. It sends
// them requests, and spies on their storage or makes it fail.
package logtest

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// Options says what to run. Only Config is required.
type Options struct {
	// Config is the text of a config file. The files that it names are those in
	// the folder Dir, or else Files.
	Config, Dir string
	Files       map[string][]byte
	// WriteURL and ReadURL are what log.json gives. [Start] sets both.
	WriteURL, ReadURL string
	// Store defaults to a new one in memory, Kinds to all, and Keys to [Keys].
	Store store.Store
	Kinds config.Kinds
	Keys  sequencer.KeySource
	Page  func(kind.About) []byte
	// Logger defaults to the test's output, and Now to the real clock.
	Logger  *slog.Logger
	Metrics metrics.Sink
	Now     func() time.Time
}

// Keys returns a source of keys derived from a fixed seed.
func Keys() keys.Source {
	return keys.Source{Seed: func(context.Context) ([]byte, error) { return bytes.Repeat([]byte{7}, 32), nil }}
}

// ClockFrom returns a clock that runs on from a time.
func ClockFrom(start time.Time) func() time.Time {
	began := time.Now()
	return func() time.Time { return start.Add(time.Since(began)) }
}

// Quiet returns a logger that writes nothing.
func Quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// Setup returns the config and the environment that [Start] would run.
func Setup(t testing.TB, o Options) (*config.Config, sequencer.Env) {
	t.Helper()
	if o.Kinds == nil {
		o.Kinds = kinds.All()
	}
	if o.Files != nil {
		o.Dir = must.Dir(t, o.Files)
	}
	c, err := config.Parse(filepath.Join(o.Dir, "logs.yaml"), []byte(o.Config), o.Kinds)
	must.OK(t, err)
	env := sequencer.Env{
		Budget: sequencer.NewBudget(),
		Store:  o.Store, Keys: o.Keys, Page: o.Page, Metrics: o.Metrics, Now: o.Now, HTTP: &http.Client{},
		SubmissionBase: o.WriteURL, MonitoringBase: o.ReadURL,
		Logger: cmp.Or(o.Logger, slog.New(slog.NewTextHandler(t.Output(), nil))),
	}
	if env.Store.Objects == nil {
		env.Store = memory.New()
	}
	if env.Keys == nil {
		env.Keys = Keys()
	}
	if env.Now == nil {
		env.Now = time.Now
	}
	return c, env
}
