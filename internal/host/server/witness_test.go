package server

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAReloadChangesTheWitnessesListAndNeverItsName(t *testing.T) {
	const withWitness = "witness: {name: example.com/witness, logs: logs.list}"
	dir, data, log := t.TempDir(), t.TempDir(), cosigntest.NewLog("example.com/log")
	load := func() (*config.Config, error) { return config.Load(filepath.Join(dir, "logs.yaml"), kinds.All()) }
	save := func(text, list string) {
		must.Write(t, filepath.Join(dir, "logs.yaml"), text)
		must.Write(t, filepath.Join(dir, "logs.list"), list)
	}
	save("logs: {demo: {origin: example.com/demo, writers: anyone}}", "")
	db, _, err := home.OpenFolder(t.Context(), data, home.ForLogs, logtest.Quiet())
	must.OK(t, err)
	c := must.Get(load())
	defer db.Close()
	s := newServer(Options{Config: c, Data: data, Logger: logtest.Quiet(), Load: load}, Site{}, inFolder(data, db.Store()))
	s.start(t.Context(), s.build(t.Context(), c, home.SeedKeys(filepath.Join(data, local.SeedPath))))
	defer func() { s.current.Load().manager.Stop() }()
	reload := func(text, list string) error {
		save(text, list)
		_, err := s.reload(context.Background())
		return err
	}
	site := logtest.Client{T: t, Handler: s, Below: "/witness/"}

	site.Post("add-checkpoint", log.Add(0, 5)).Is(http.StatusNotFound)
	must.OK(t, reload(withWitness, cosigntest.List(log)))
	site.Get("/metrics").Is(http.StatusOK, `kiln_witness_conflicts_total{log=""} 0`)
	site.Get("/").Is(http.StatusOK)
	site.Post("add-checkpoint", log.Add(0, 5)).Is(http.StatusOK)

	must.Fail(t, reload(withWitness, "logs/v0\nvkey"), "logs.list:2:")
	must.Fail(t, reload("witness: {name: example.com/other, logs: logs.list}", "logs/v0"), "put the name back")
	site.Post("add-checkpoint", log.Add(5, 6)).Is(http.StatusOK)

	must.OK(t, reload(withWitness, "logs/v0"))
	site.Post("add-checkpoint", log.Add(6, 7)).Is(http.StatusNotFound)
	must.OK(t, reload(withWitness, cosigntest.List(log)))
	site.Post("add-checkpoint", log.Fork(2, "b").Add(0, 6)).Is(http.StatusConflict, "6\n")
	site.Get("/metrics").Is(http.StatusOK, `kiln_witness_conflicts_total{log=""} 1`, `kiln_witness_cosigned_total{log=""} 2`)

	must.OK(t, os.Remove(filepath.Join(data, "private/seed")))
	must.Fail(t, reload(withWitness, "logs/v0"), "seed is missing")
}
