//go:build e2e && unix

package replicas

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// contents returns all that the site's stores hold.
func (s *site) contents() string {
	const sql = "SELECT concat((SELECT string_agg(version, ' ' ORDER BY log, slot) FROM kiln_state), (SELECT count(*) FROM kiln_queue))"
	files := exec.Command("bash", "-c", "find . -type f -not -path './.*' -printf '%p %T@\n' | sort")
	files.Dir = s.file("")
	return s.postgres.Query(s.database, sql) + logtest.Output(s, files)
}

func (s *site) clone() *site {
	c := s.another()
	s.postgres.Dump(s.database)(c.database)
	logtest.Output(s, exec.Command("cp", "-a", filepath.Join(s.s3.Dir, s.bucket, "team"), filepath.Join(s.s3.Dir, c.bucket)))
	c.seed = s.seed
	return c
}

func TestACloneOrAMismatchWritesNothingUntilItIsAdopted(t *testing.T) {
	t.Parallel()
	s, cosigned := newSite(t, false), cosigntest.NewLog("example.com/cosigned")
	must.Write(t, s.dir+"/logs.list", cosigntest.List(cosigned))
	const config = logtest.Demo + "witness: {name: example.com/witness, logs: logs.list}\n"
	original := s.init(config).serve()
	original.Post("demo/add", "a").Gives("0")
	original.Post("/witness/add-checkpoint", cosigned.Add(0, 3)).Is(http.StatusOK)
	original.Kill()

	clone, mixed, reseeded := s.clone(), s.another().init(config), *s
	mixed.database, mixed.seed = s.database, s.seed
	reseeded.seed = t.TempDir() + "/seed"
	must.OK(t, keys.WriteSeed(reseeded.seed, keys.NewSeed()))
	for why, odd := range map[string]*site{"may be a copy": clone, "don't belong together": mixed, "the seed isn't the one": &reseeded} {
		before := odd.contents()
		r := odd.serve()
		r.Post("demo/add", "b").Is(http.StatusServiceUnavailable, "halted", why, "kiln adopt")
		r.Post("/witness/add-checkpoint", cosigned.Add(3, 5)).Is(http.StatusServiceUnavailable, "kiln adopt --moved")
		r.Get("demo/status").Is(http.StatusOK, `"halted"`, why)
		time.Sleep(time.Second) // This gives the replica time to write what it shouldn't.
		must.Eventually(t, why+": the halt has a metric", func() bool { return r.metric(`kiln_halted{log="demo"}`) == 1 })
		for _, command := range []string{"recover demo --yes", "seal demo --yes"} {
			odd.kiln(command, 1, why)
		}
		odd.kiln("adopt", 0, why, "Nothing was changed")
		if r.Kill(); odd.contents() != before {
			t.Errorf("%s: something was written", why)
		}
		odd.kiln("doctor", 1, why)
	}

	r := clone.serve()
	r.Get("demo/checkpoint").Is(http.StatusOK, "\n1\n")
	clone.kiln("adopt --yes", 0, "tree size  1", "Adopted", "The witness stays halted")
	await(t, func() logtest.Answer { return r.Post("demo/add", "b") }, http.StatusOK, "1")
	r.Post("/witness/add-checkpoint", cosigned.Add(3, 5)).Is(http.StatusServiceUnavailable)
	clone.kiln("adopt --moved --yes", 0, "Adopted")
	await(t, func() logtest.Answer { return r.Post("/witness/add-checkpoint", cosigned.Add(3, 5)) }, http.StatusOK)
}

func TestALostDatabaseIsRebuiltFromTheBucket(t *testing.T) {
	t.Parallel()
	s := newSite(t, false).init(logtest.Demo)
	r := s.serve()
	r.Post("demo/add-batch", logtest.Bundle(logtest.Numbered(0, 300)...), logtest.Binary).Want(http.StatusOK)
	r.Kill()
	s.database = s.postgres.NewDatabase()
	r = s.serve()
	r.Post("demo/add", "a").Is(http.StatusServiceUnavailable, "the database is empty")
	s.kiln("adopt", 0, "tree size  300", "the head is lost")
	s.kiln("adopt --yes", 0, "Adopted")
	r.awaitGet("demo/status", http.StatusOK, "has a checkpoint and no head")
	s.kiln("recover demo --yes", 1, "halted for 6m0s")
	s.ageHalt("demo")
	s.kiln("recover demo --yes", 0, "Recovered")
	await(t, func() logtest.Answer { return r.Post("demo/add", "entry 7") }, http.StatusOK, "7")
	r.Post("demo/add", "a").Gives("300")
}
