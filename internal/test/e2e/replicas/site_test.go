//go:build e2e && unix

// Package replicas runs kiln serve on a real PostgreSQL and a real S3 server.
package replicas

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/aws"
	"github.com/kiln-log/kiln/internal/store/postgres"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// binary is the kiln that the tests run.
var binary string

func TestMain(m *testing.M) { logtest.WithBinary(m, &binary) }

// A site is a database, a bucket, and a folder with a config and a seed.
type site struct {
	*testing.T
	dir string
	// url is the replicas' --url, if they have one.
	url      string
	postgres *clustertest.Postgres
	s3       *clustertest.S3
	// bouncer is nil unless the database is reached through one.
	bouncer *clustertest.Bouncer
	// addresses are those of the database's servers.
	addresses              []string
	database, bucket, seed string
}

const prefix = "team/kiln/"

// newSite has empty storage. If it is indirect, it uses PgBouncer, and names the bucket's server by a host name.
func newSite(t *testing.T, indirect bool) *site {
	// Kiln must not count on the default.
	s := &site{T: t, url: "http://logs.example", dir: t.TempDir(), postgres: clustertest.StartPostgres(t, "synchronous_commit = off"), s3: clustertest.StartS3(t, true)}
	s.addresses = []string{s.postgres.Address()}
	if indirect {
		s.bouncer = clustertest.StartBouncer(s.postgres)
		s.addresses, s.s3.Endpoint = []string{s.bouncer.Address()}, strings.Replace(s.s3.Endpoint, "127.0.0.1", "localhost", 1)
	}
	return s.another()
}

// another returns a site with empty storage on the same servers.
func (s site) another() *site {
	s.database, s.bucket, s.seed = s.postgres.NewDatabase(), s.s3.NewBucket(), s.TempDir()+"/seed"
	return &s
}

func bothWays(t *testing.T, test func(*site)) {
	for name, indirect := range map[string]bool{"directly": false, "through PgBouncer and a host name": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, indirect))
		})
	}
}

func (s *site) configure(text string) { must.Write(s, s.dir+"/logs.yaml", text) }

// command returns a kiln command for the site's storage.
func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, append(args, "--bucket", "s3://"+s.bucket+"/"+prefix, "--seed", s.seed)...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(os.Environ(), s.s3.Env(), []string{"KILN_DATABASE=" + clustertest.URL(s.database, s.addresses...)})
	return cmd
}

func wantNoSecret(t testing.TB, output string) {
	t.Helper()
	if strings.Contains(output, clustertest.Password) || strings.Contains(output, clustertest.SecretKey) {
		t.Errorf("a secret shows in:\n%s", output)
	}
}

// expect runs a command, and checks its status and its output, which it returns.
func (s *site) expect(cmd *exec.Cmd, status int, texts ...string) string {
	s.Helper()
	out, _ := cmd.CombinedOutput()
	wantNoSecret(s, string(out))
	if cmd.ProcessState.ExitCode() != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(string(out), text) }) {
		s.Fatalf("%s: want status %d and %q, got %v:\n%s", cmd, status, texts, cmd.ProcessState, out)
	}
	return string(out)
}

// kiln runs a command line that has no spaces within its arguments.
func (s *site) kiln(line string, status int, texts ...string) string {
	s.Helper()
	return s.expect(s.command(strings.Fields(line)...), status, texts...)
}

// init prepares the storage, for a config.
func (s *site) init(config string) *site {
	s.configure(config)
	s.kiln("init", 0, "ready for `kiln serve`")
	return s
}

// open returns the site's storage, for a look behind the replicas' backs.
func (s *site) open() store.Store {
	db := must.Get(postgres.Open(s.Context(), clustertest.URL(s.database, s.addresses...), logtest.Quiet()))
	s.Cleanup(db.Close)
	return db.Store(must.Get(aws.NewBucket(s.s3.Config(), s.bucket, prefix)))
}

func (s *site) passKey() access.PassKey {
	s.s3.Setenv(s)
	c := must.Get(cluster.Open(s.Context(), cluster.Location{Database: clustertest.URL(s.database, s.addresses...), Bucket: "s3://" + s.bucket + "/" + prefix, Seed: s.seed}, logtest.Quiet()))
	defer c.Close()
	return c.PassKey()
}

// file returns the path at which the S3 server keeps an object.
func (s *site) file(key string) string { return filepath.Join(s.s3.Dir, s.bucket, prefix, key) }

// ageHalt stands for the minutes that recovery waits.
func (s *site) ageHalt(log string) {
	must.Get(logstore.LogStore{Store: s.open(), Name: log}.UpdateStatus(s.Context(), func(status *logstore.Status) {
		status.Halt.Since -= (6 * time.Minute).Milliseconds()
	}))
}

// A replica is a running kiln serve, and a client of it.
type replica struct {
	*logtest.Process
	logtest.Client
	metrics logtest.Client
}

func (s *site) serve(flags ...string) *replica {
	s.Helper()
	if s.url != "" {
		flags = append(flags, "--url", s.url)
	}
	address, metrics := must.FreeAddress(s), must.FreeAddress(s)
	p, err := logtest.ServeWith(s.command(append([]string{"serve", "--listen", address, "--metrics-listen", metrics}, flags...)...))
	must.OK(s, err)
	s.Cleanup(func() {
		said := p.Kill()
		if wantNoSecret(s, said); s.Failed() {
			s.Logf("%s said:\n%s", address, said[max(0, len(said)-3000):])
		}
	})
	return &replica{p, logtest.Client{T: s, URL: "http://" + address, Below: "/logs/"}, logtest.At(s, "http://"+metrics)}
}

func (r *replica) signal(signal syscall.Signal) { must.OK(r.T, r.Signal(signal)) }

// metric returns the value of a series, which is given up to its space.
func (r *replica) metric(series string) (value float64) {
	r.T.Helper()
	_, rest, _ := strings.Cut(string(r.metrics.Get("metrics").Want(200, "\n"+series+" ")), "\n"+series+" ")
	must.Get(fmt.Sscan(rest, &value))
	return value
}

// await waits until a request gets an answer that has some status and texts.
func await(t testing.TB, ask func() logtest.Answer, status int, texts ...string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := ask().Check(status, texts...); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func (r *replica) awaitGet(path string, status int, texts ...string) {
	r.T.Helper()
	await(r.T, func() logtest.Answer { return r.Get(path) }, status, texts...)
}
