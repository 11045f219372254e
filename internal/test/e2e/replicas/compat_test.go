//go:build e2e && unix

package replicas

import (
	"encoding/json"
	"flag"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

var generate = flag.String("generate", "", "add a cluster to the fixtures of a new `version`, such as v3")

// See package compat for the rules that these keep to.
const fixtures = "../../compat/testdata"

// clusterPromises is what a stored cluster had told the world.
type clusterPromises struct {
	Key string `json:"key"`
	// Logged and Queued are the URLs of two tickets.
	Logged string `json:"logged"`
	Queued string `json:"queued"`
}

func TestGenerate(t *testing.T) {
	if *generate == "" {
		t.Skip("only -generate writes fixtures")
	}
	dir := filepath.Join(fixtures, *generate, "cluster")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatalf("%v; name a new version, whose other fixtures are written", err)
	}
	defer func() {
		if t.Failed() {
			must.OK(t, os.RemoveAll(dir))
		}
	}()
	// The log dedups, so its queued ticket is never too old to be logged.
	s := newSite(t, false).init(logtest.Demo)
	r := s.serve()
	r.Post("demo/add", "a").Gives("0")
	p := clusterPromises{Key: r.Keys["demo"], Logged: r.Post("demo/add", "b", logtest.Async).Is(http.StatusAccepted).Location()}
	r.awaitGet(p.Logged, http.StatusOK)
	r.awaitGet("demo/checkpoint", http.StatusOK, "\n2\n")
	must.OK(t, r.Stop(os.Interrupt))
	frontend := logtest.New(t, logtest.Options{Config: logtest.Demo, Store: s.open()})
	p.Queued = frontend.Post("demo/add-batch", logtest.Bundle("queued", "a"), logtest.Binary, logtest.Async).Is(http.StatusAccepted).Location()

	// Receipts expire by the real clock.
	s.postgres.Query(s.database, "UPDATE kiln_records SET expires = '2200-01-31Z' WHERE expires IS NOT NULL")
	must.Write(t, dir+"/database.sql", s.postgres.DumpSQL(s.database))
	must.Write(t, dir+"/logs.yaml", logtest.Demo)
	must.Write(t, dir+"/seed", must.Read(t, s.seed))
	must.Write(t, dir+"/promises.json", append(must.Get(json.MarshalIndent(p, "", "\t")), '\n'))
	must.OK(t, os.CopyFS(dir+"/bucket", os.DirFS(s.file(""))))
}

func TestAStoredClusterGoesOnOnceItIsAdopted(t *testing.T) {
	t.Parallel()
	dirs := must.Get(filepath.Glob(fixtures + "/v*/cluster"))
	if len(dirs) == 0 {
		t.Fatal("there are no fixtures")
	}
	servers := newSite(t, false)
	for _, dir := range dirs {
		s, p := servers.another(), must.Decode[clusterPromises](t, must.Read(t, dir, "promises.json"))
		s.configure(string(must.Read(t, dir, "logs.yaml")))
		must.OK(t, os.WriteFile(s.seed, must.Read(t, dir, "seed"), 0o600))
		s.postgres.Query(s.database, string(must.Read(t, dir, "database.sql")))
		objects, bucket := s.open().Objects, os.DirFS(dir+"/bucket")
		must.OK(t, fs.WalkDir(bucket, ".", func(key string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				_, err = objects.Put(t.Context(), key, store.Object{Data: must.Get(fs.ReadFile(bucket, key)), ContentType: "application/octet-stream"}, "")
			}
			return err
		}))

		// Any other reason would mean that a cluster's record was misread.
		s.kiln("adopt", 0, "may be a copy", "tree size  2")
		s.kiln("adopt --yes", 0, "Adopted")
		r := s.serve()
		if r.Keys["demo"] != p.Key {
			t.Errorf("the key is %s, want %s", r.Keys["demo"], p.Key)
		}
		r.Get(p.Logged).Gives(`{"indexes":[1]}`)
		r.awaitGet(p.Queued, http.StatusOK, `{"indexes":[2,0]}`)
		await(t, func() logtest.Answer { return r.Post("demo/add", "new") }, http.StatusOK, "3")
		r.Post("demo/add", "b").Gives("1")
		entries, err := (&outside.Reader{URL: r.URL + "/logs/demo", Key: p.Key}).Entries(t.Context(), true)
		if err != nil || !slices.Equal(entries, []string{"a", "b", "queued", "new"}) {
			t.Errorf("the log holds %q, %v", entries, err)
		}
	}
}
