//go:build e2e

// Package move moves logs with the real binary, between data folders, clusters and stand-ins
// for a stack, and in from Tessera.
package move

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/host/cluster"
	hosthome "github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/kmstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// binary is the kiln that the tests run.
var binary string

func TestMain(m *testing.M) { logtest.WithBinary(m, &binary) }

// A result is what one command line did.
type result struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr string
}

func kiln(t *testing.T, args ...string) result { return kilnWith(t, "", args...) }

func kilnWith(t *testing.T, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	_ = cmd.Run() // The caller checks the status.
	return result{t, cmd, stdout.String(), stderr.String()}
}

func (r result) expect(status int, ok bool, want any) {
	r.t.Helper()
	if !ok || r.cmd.ProcessState.ExitCode() != status {
		r.t.Fatalf("%s: want status %d and %q, got %v\nstdout: %s\nstderr: %s", r.cmd, status, want, r.cmd.ProcessState, r.stdout, r.stderr)
	}
}

func hasAll(output string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) })
}

func (r result) prints(texts ...string) {
	r.t.Helper()
	r.expect(0, hasAll(r.stdout, texts), texts)
}

func (r result) printsExactly(stdout string) {
	r.t.Helper()
	r.expect(0, r.stdout == stdout, stdout)
}

func (r result) says(status int, texts ...string) {
	r.t.Helper()
	r.expect(status, hasAll(r.stderr, texts), texts)
}

// A home is a data folder, a cluster or a stack, and a config file for its log "a".
type home struct {
	t           *testing.T
	dir, config string
	// s3 and cluster are set for a cluster, and backend for a stack.
	s3      *clustertest.S3
	cluster cluster.Location
	backend *awstest.Backend
	seed    string
	secrets kmstest.Server
}

func newHome(t *testing.T, backend string) *home {
	h := &home{t: t, dir: t.TempDir()}
	if backend == "stack" {
		template := awstest.LoadTemplate(t, nil)
		h.seed = template.Output("SeedSecretArn")
		h.secrets.PutSecret(h.seed, []byte(rand.Text()+rand.Text()))
		h.backend = awstest.StartWith(t, template, map[string]http.Handler{"secretsmanager": &h.secrets, "cloudformation": awstest.DescribeStack(template, "")})
	}
	if backend == "cluster" {
		postgres := clustertest.StartPostgres(t)
		h.s3 = clustertest.StartS3(t, false)
		h.cluster = cluster.Location{Database: clustertest.URL(postgres.NewDatabase(), postgres.Address()), Bucket: "s3://" + h.s3.NewBucket(), Seed: h.dir + "/seed"}
		kiln(t, append([]string{"init"}, h.place()...)...).prints()
	}
	return h
}

// place points the AWS SDK at the home, and returns the flags that name it.
func (h *home) place() []string {
	switch {
	case h.backend != nil:
		h.t.Setenv("AWS_ENDPOINT_URL_S3", "")
		awstest.UseEndpoint(h.t, h.backend.URL)
		return []string{"--stack", "kiln"}
	case h.s3 != nil:
		h.s3.Setenv(h.t)
		return []string{"--database=" + h.cluster.Database, "--bucket=" + h.cluster.Bucket, "--seed=" + h.cluster.Seed}
	}
	return []string{"--data", h.data()}
}

// open opens a cluster until the end of the test.
func (h *home) open() *cluster.Cluster {
	h.place()
	c := must.Get(cluster.Open(h.t.Context(), h.cluster, logtest.Quiet()))
	h.t.Cleanup(c.Close)
	return c
}

func (h *home) data() string { return filepath.Join(h.dir, "data") }

func (h *home) configure(settings string) *home {
	h.config = "logs:\n  a: {origin: example.com/a, writers: anyone, shards: 1, " + settings + "}\n"
	must.Write(h.t, filepath.Join(h.dir, "logs.yaml"), h.config)
	return h
}

// keySource puts a private key where the home can reach it.
func (h *home) keySource(file string) string {
	if h.backend == nil {
		return "file: " + file
	}
	arn := "arn:aws:secretsmanager:" + awstest.Region + ":111122223333:secret:" + filepath.Base(file)
	h.secrets.PutSecret(arn, must.Read(h.t, file))
	return fmt.Sprintf("secret: %q", arn)
}

func (h *home) kiln(command string, args ...string) result {
	return kiln(h.t, append(append([]string{command, "a", "--config", filepath.Join(h.dir, "logs.yaml")}, h.place()...), args...)...)
}

// serve runs the log until stop is called.
func (h *home) serve() (s *logtest.Stack, stop func()) {
	o, closeStore := logtest.Options{Config: h.config, Dir: h.dir, Page: explorer.Page}, func() error { return nil }
	if h.backend != nil {
		o.Store, o.Keys = h.backend.Store, awskeys.Source(h.backend.Config(awstest.Operator), h.seed)
	} else if h.s3 != nil {
		o.Store, o.Keys = h.open().Store, hosthome.SeedKeys(h.cluster.Seed)
	} else {
		db := must.Get(hosthome.Find(h.t.Context(), hosthome.Location{Data: h.data()}, logtest.Quiet()))
		must.OK(h.t, db.Create(h.t.Context()))
		o.Store, o.Keys, closeStore = db.Store, hosthome.SeedKeys(filepath.Join(h.data(), local.SeedPath)), db.Close
	}
	s = logtest.Start(h.t, o)
	stop = func() {
		s.Stop()
		must.OK(h.t, closeStore())
	}
	h.t.Cleanup(stop)
	return s, stop
}

// contents returns all that a refusal must leave as it is.
func (h *home) contents() map[string]string {
	var st store.Store
	if h.backend != nil {
		st = h.backend.Store
	} else if h.s3 != nil {
		st = h.open().Store
	} else if _, err := os.Stat(h.data()); err != nil {
		return nil
	} else {
		db := must.Get(local.Open(h.data(), logtest.Quiet(), local.Hooks{}))
		defer db.Close()
		st = db.Store()
	}
	rig := logtest.Rig{T: h.t, Store: st, LogName: "a"}
	found := map[string]string{"head": must.Get(rig.Stored().HeadVersion(h.t.Context()))}
	for _, key := range rig.Keys("") {
		// A cluster has these from its start.
		if h.s3 == nil || key != "private/cluster.json" && !strings.HasPrefix(key, store.SeedsPrefix) {
			found[key] = string(rig.Object(key))
		}
	}
	return found
}

func (h *home) refusesImport(want string, args ...string) {
	h.t.Helper()
	before := h.contents()
	h.kiln("import", args...).says(1, want, "nothing was changed")
	h.kiln("import", append(args, "--yes")...).says(1, want, "nothing was changed")
	if !maps.Equal(before, h.contents()) {
		h.t.Errorf("the refusal %q changed something", want)
	}
}

func onEachBackend(t *testing.T, test func(*testing.T, *home)) {
	for _, backend := range []string{"folder", "cluster", "stack"} {
		t.Run(backend, func(t *testing.T) { test(t, newHome(t, backend)) })
	}
}
