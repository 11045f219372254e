package compat

import (
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/keys"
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

// foreignSeed is one that the stored logs have met, and don't own.
const foreignSeed = "a seed from elsewhere"

func seedOf(dir string) []byte {
	return must.Get(keys.ReadSeed(filepath.Join(dir, "local", local.SeedPath)))
}

func fillSeeds(t *testing.T, dir string, seeds logstore.Seeds) {
	must.Get(seeds.Owns(t.Context(), seedOf(dir), true))
	must.Get(seeds.Owns(t.Context(), []byte(foreignSeed), false))
}

// Each question claims the opposite of the record, so one that isn't found gives the wrong answer.
func TestStoredSeedRecordsStillDecide(t *testing.T) {
	eachStore(t, "local/private/origins/seeds", func(t *testing.T, dir, backend string, st store.Store) {
		all := []logstore.Seeds{logstore.LogSeeds(st.Objects)}
		if backend == "aws" {
			all = append(all, logstore.WitnessSeeds(st.Objects))
		}
		for _, seeds := range all {
			if !must.Get(seeds.Owns(t.Context(), seedOf(dir), false)) || must.Get(seeds.Owns(t.Context(), []byte(foreignSeed), true)) {
				t.Error("a seed's record was misread")
			}
		}
	})
}

func TestAStoredHomeRecordShowsACopyUntilItIsAdopted(t *testing.T) {
	for _, dir := range having(t, "local/"+local.MarkerPath) {
		guard := must.Get(home.ReadFolderGuard(copyFolder(t, dir)))
		// A record that can't be parsed shows a copy too, but says nothing of a config.
		if guard.LogsHalt() == "" || guard.AllowsDemo(true) {
			t.Errorf("%s: the folder isn't known as a copy that has a config file", dir)
		}
		if must.OK(t, guard.Adopt(t.Context(), true)); guard.LogsHalt()+guard.WitnessHalt() != "" {
			t.Errorf("%s: the adopted folder is halted", dir)
		}
	}
}

func TestAFolderFromBeforeHomeRecordsIsNoCopy(t *testing.T) {
	eachVersion(t, func(t *testing.T, dir string) {
		if slices.Contains(having(t, "local/"+local.MarkerPath), dir) {
			t.Skip("it has a home record")
		}
		db, guard, err := home.OpenFolder(t.Context(), copyFolder(t, dir), home.Use{}, logtest.Quiet())
		must.OK(t, err)
		defer db.Close()
		if halt := guard.LogsHalt() + guard.WitnessHalt(); halt != "" {
			t.Error(halt)
		}
	})
}
