package compat

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// fillHomes keeps the home record of a copy of the version's data folder: once it has
// been opened, and once it has been adopted without --moved.
func fillHomes(t *testing.T, dir string) {
	data := copyFolder(t, filepath.Dir(dir))
	db, guard, err := home.OpenFolder(t.Context(), data, home.ForLogs, logtest.Quiet())
	must.OK(t, err)
	must.OK(t, db.Close())
	must.Write(t, filepath.Join(dir, "copy"), must.Read(t, data, local.MarkerPath))
	must.OK(t, guard.Adopt(t.Context(), false))
	must.Write(t, filepath.Join(dir, "stale-witness"), must.Read(t, data, local.MarkerPath))
}

// inPlace returns a copy of a data folder, with a home record that passes for its own. The
// inodes in a stored record would show a copy whatever its flags said, so they are left
// out, as on a filesystem that reports none.
func inPlace(t *testing.T, dir string, record []byte) string {
	data, fields := copyFolder(t, dir), must.Decode[map[string]json.RawMessage](t, record)
	fields["file"], fields["folder"] = []byte("{}"), []byte("{}")
	must.Write(t, filepath.Join(data, local.MarkerPath), must.Get(json.Marshal(fields)))
	must.OK(t, os.Remove(filepath.Join(data, local.DatabasesPath, "home")))
	return data
}

// signers reports whether a log, and the witness, sign under a guard. The log has a round to publish.
func (s *stack) signers(guard home.Guard) (log, witness bool) {
	env, before := s.Env, s.get("dedup/checkpoint")
	env.Halt = guard.LogsHalt
	if err := manager.New(s.Config, env).LoadAll(s.T.Context()); err != nil {
		must.Fail(s.T, err, "the data folder is a copy")
	}
	handler, err := cosigner.New(s.T.Context(), cosigner.Options{
		Config: s.Config.Witness, Keys: env.Keys.(cosigner.KeySource), Store: s.Store, Halt: guard.WitnessHalt, Logger: logtest.Quiet(), Now: env.Now,
	})
	must.OK(s.T, err)
	answer := logtest.Client{T: s.T, Handler: handler}.Post("/witness/add-checkpoint", cosigned.Add(5, 9))
	if answer.Status != http.StatusOK {
		answer.Is(http.StatusServiceUnavailable, "kiln adopt --moved")
	}
	return !bytes.Equal(before, s.get("dedup/checkpoint")), answer.Status == http.StatusOK
}

func TestAStoredHomeRecordsFlagsStillStopSigning(t *testing.T) {
	eachPart(t, "homes", func(t *testing.T, homes string) {
		dir := filepath.Dir(homes)
		for name, want := range map[string]struct {
			record       string
			log, witness bool
		}{
			"no flag":       {"local/" + local.MarkerPath, true, true},
			"copy":          {"homes/copy", false, false},
			"stale witness": {"homes/stale-witness", true, false},
		} {
			t.Run(name, func(t *testing.T) {
				db, guard, err := home.OpenFolder(t.Context(), inPlace(t, dir, must.Read(t, dir, want.record)), home.ForLogs, logtest.Quiet())
				must.OK(t, err)
				defer db.Close()
				if log, witness := newStack(t, dir, db.Store(), opened).signers(guard); log != want.log || witness != want.witness {
					t.Errorf("the log signs: %v, and the witness: %v; want %v and %v", log, witness, want.log, want.witness)
				}
				if must.OK(t, guard.Adopt(t.Context(), true)); guard.LogsHalt()+guard.WitnessHalt() != "" {
					t.Error("the adopted folder is halted")
				}
			})
		}
	})
}

// Only PostgreSQL can open a cluster, so this goes no further than the record's type,
// which isn't exported.
func TestAStoredClusterRecordKeepsItsStaleWitness(t *testing.T) {
	eachPart(t, "stale-cluster", func(t *testing.T, dir string) {
		field, ok := reflect.TypeFor[cluster.Cluster]().FieldByName("here")
		if !ok {
			t.Fatal("a Cluster has no field named here; name the one that has its record's type")
		}
		stored, record := must.Read(t, dir, "cluster.json"), reflect.New(field.Type)
		must.OK(t, json.Unmarshal(stored, record.Interface()))
		again := must.Get(json.Marshal(record.Interface()))
		if !record.Elem().FieldByName("StaleWitness").Bool() || !alike(must.Decode[any](t, stored), must.Decode[any](t, again), nil) {
			t.Errorf("the record %s was read as %s", stored, again)
		}
	})
}
