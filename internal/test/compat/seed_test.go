package compat

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestReleasedStorageOwnsItsSeed(t *testing.T) {
	eachStore(t, "logs.yaml", func(t *testing.T, dir, _ string, st store.Store) {
		source := home.SeedKeys(filepath.Join(filepath.Join(dir, "local"), local.SeedPath)).KeptIn(logstore.LogSeeds(st.Objects), false)
		s := logtest.Start(t, logtest.Options{Config: "logs: {added: {origin: example.com/added, writers: anyone}}", Store: st, Keys: source})
		s.Post("added/add", "one").Is(http.StatusOK)
	})
}

func TestAReleasedFolderIsNoCopy(t *testing.T) {
	eachVersion(t, func(t *testing.T, dir string) {
		db, guard, err := home.OpenFolder(t.Context(), copyFolder(t, dir), home.Use{}, logtest.Quiet())
		must.OK(t, err)
		defer db.Close()
		if halt := guard.LogsHalt() + guard.WitnessHalt(); halt != "" {
			t.Error(halt)
		}
	})
}
