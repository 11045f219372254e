package server

import (
	"errors"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAWitnessWhoseStorageIsFullOrFailingHasAProblem(t *testing.T) {
	const well, troubled = `kiln_problem{log=""} 0`, `kiln_problem{log=""} 1`
	log, data := cosigntest.NewLog("example.com/log"), t.TempDir()
	dir := must.Dir(t, map[string][]byte{
		"logs.yaml": []byte("witness: {name: example.com/witness, logs: logs.list}"), "logs.list": []byte(cosigntest.List(log)),
	})
	var spy logtest.Spy
	var trouble error
	storage, c := spy.On(memory.New()), must.Get(config.Load(filepath.Join(dir, "logs.yaml"), kinds.All()))
	storage.Trouble = func() error { return trouble }
	must.OK(t, keys.WriteSeed(filepath.Join(data, local.SeedPath), keys.NewSeed()))
	s := newServer(Options{Config: c, Data: data, Logger: logtest.Quiet()}, Site{}, inFolder(data, storage))
	r := s.build(t.Context(), c, home.SeedKeys(filepath.Join(data, local.SeedPath)))
	must.OK(t, s.addWitness(t.Context(), r, home.SeedKeys(filepath.Join(data, local.SeedPath))))
	s.start(t.Context(), r)
	defer r.manager.Stop()
	site := logtest.Client{T: t, Handler: s, Below: "/witness/"}

	// A full disk shows before any log asks.
	trouble = store.ErrFull
	site.Get("/metrics").Is(http.StatusOK, troubled)
	trouble = nil
	site.Post("add-checkpoint", log.Add(0, 5)).Is(http.StatusOK)

	spy.Fail(errors.New("input/output error"), "Objects.Put")
	for range 3 {
		site.Get("/metrics").Is(http.StatusOK, well)
		site.Post("add-checkpoint", log.Add(5, 6)).Is(http.StatusServiceUnavailable)
	}
	// An answer that needs no write doesn't show that writes work.
	site.Post("add-checkpoint", log.Add(0, 6)).Is(http.StatusConflict)
	site.Get("/metrics").Is(http.StatusOK, troubled)

	spy.Before(nil)
	site.Post("add-checkpoint", log.Add(5, 6)).Is(http.StatusOK)
	site.Get("/metrics").Is(http.StatusOK, well)
}
