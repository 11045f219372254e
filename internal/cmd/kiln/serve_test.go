package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/kmstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// served is a kiln serve that runs in the test's process.
type served struct {
	logtest.Client
	stdout string
	// stop is the signal. It fails the test unless the exit status is 0.
	stop func()
}

func startServe(t *testing.T, args ...string) served {
	t.Helper()
	ctx, signal := context.WithCancel(context.Background())
	stdout, pipe := io.Pipe()
	var stderr lockedBuffer
	status := make(chan int, 1)
	go func() {
		defer pipe.Close()
		status <- run(ctx, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...), nil, pipe, &stderr)
	}()
	s := served{stop: sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		if signal(); <-status != 0 {
			t.Errorf("kiln serve failed: %s", &stderr)
		}
	})}
	t.Cleanup(s.stop)
	for lines := bufio.NewScanner(stdout); s.URL == ""; s.stdout += lines.Text() + "\n" {
		if !lines.Scan() {
			t.FailNow()
		}
		if m := regexp.MustCompile(`^Listening on (\S+),`).FindStringSubmatch(lines.Text()); m != nil {
			s.Client = logtest.At(t, "http://"+m[1])
		}
	}
	return s
}

func (s served) field(name string) string {
	return regexp.MustCompile(`(?m)^  ` + name + ` +(.*)$`).FindStringSubmatch(s.stdout)[1]
}

func TestServeRunsTheDemoInAnEmptyFolderAndResumesIt(t *testing.T) {
	t.Chdir(t.TempDir())
	s := startServe(t)
	if want := "curl --data-binary hello " + s.URL + "/logs/demo/add"; s.field("try") != want || s.field("url") != s.URL+"/logs/demo" {
		t.Errorf("it printed:\n%s", s.stdout)
	}
	s.Post("/logs/demo/add", "hello").Is(200, "0")
	s.Get("/").Is(200, "logs/demo/")
	s.Get("/logs/demo/").Is(200, "example.com/demo")
	s.Get("/metrics").Is(200, `kiln_entries_total{log="demo"} 1`)
	s.Get("/private/seed").Is(404, "nothing at this path")
	s.Get("/logs/demo/tile/entries/000").Is(404, "the log has no")
	s.Get("/logs/other/tile/entries/000.p/1").Is(404, "no log named")
	tile, bundle := s.Get("/logs/demo/tile/0/000.p/1").Is(200).Header, s.Get("/logs/demo/tile/entries/000.p/1").Is(200, "\x00\x05hello").Header
	for name := range tile {
		if name != "Date" && name != "Content-Length" && bundle.Get(name) != tile.Get(name) {
			t.Errorf("a tile has %s: %s, and a bundle %q", name, tile.Get(name), bundle.Get(name))
		}
	}
	kiln(t, "serve", "--listen", "127.0.0.1:0").says(1, "another process is using it")
	kiln(t, "serve", "--data", "other", "--listen", strings.TrimPrefix(s.URL, "http://")).says(1, "choose another address")
	s.stop()

	again := startServe(t, "--url", "https://logs.example.com/")
	again.Post("/logs/demo/add", "second").Is(200, "1")
	again.Post("/logs/demo/add", "hello").Is(200, "0")
	again.Get("/logs/demo/log.json").Is(200, `"https://logs.example.com/logs/demo"`)
	kiln(t, "audit", filepath.Join(".kiln", "public", "logs", "demo"), "--key", s.field("key")).prints("2 entries")
}

func TestServeAnswersWaitingWritersBeforeItStops(t *testing.T) {
	config := scratchFile(t, "logs.yaml", "logs: {demo: {origin: example.com/demo, writers: anyone, interval: 1s}}")
	s := startServe(t, "--config", config, "--data", t.TempDir())
	s.Post("/logs/demo/add", "first").Is(200, "0")
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		s.Post("/logs/demo/add", "second").Is(200, "1")
	}()
	// The second entry shows in the status while it waits out the interval.
	for waiting := false; !waiting; time.Sleep(10 * time.Millisecond) {
		var status struct {
			Size   int
			Behind float64 `json:"behind_seconds"`
		}
		kiln(t, "status", s.field("url"), "--json").decode(&status)
		waiting = status.Behind > 0 || status.Size == 2
	}
	s.stop()
	<-answered
}

func TestServeNeverReplacesALostSeed(t *testing.T) {
	t.Chdir(t.TempDir())
	startServe(t).stop()
	seed := filepath.Join(".kiln", "private", "seed")
	must.OK(t, os.Remove(seed))
	kiln(t, "serve", "--listen", "127.0.0.1:0").says(1, seed+" is missing", "restore it from a backup")
	if _, err := os.Stat(seed); err == nil {
		t.Error("there is a new seed")
	}
}

func TestServeGoesOnBesideAHaltedLog(t *testing.T) {
	t.Chdir(t.TempDir())
	startServe(t).stop()
	must.Write(t, "logs.yaml", "logs: {demo: {origin: example.com/changed, writers: anyone}, b: {origin: example.com/b, writers: anyone}}")
	s := startServe(t)
	s.Post("/logs/demo/add", "hello").Is(503, "halted")
	s.Post("/logs/b/add", "hello").Is(200, "0")
	s.Get("/metrics").Is(200, `kiln_halted{log="demo"} 1`)
}

func TestServeReadsAWSSettingsOnlyForAKeyThatIsThere(t *testing.T) {
	t.Chdir(t.TempDir())
	var kms kmstest.Server
	awstest.UseEndpoint(t, must.Serve(t, kms.ServeHTTP))
	t.Setenv("AWS_MAX_ATTEMPTS", "not a number")
	startServe(t).stop()

	arn, _ := kms.CreateKey("us-east-1", checkpoint.Ed25519)
	must.Write(t, "logs.yaml", "logs: {b: {origin: example.com/b, writers: anyone, inception: 2020-01-01, keys: [{kms: '"+arn+"'}]}}")
	kiln(t, "serve", "--listen", "127.0.0.1:0").says(1, "a log's key is kept in AWS")
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	if key := startServe(t).field("key"); !strings.HasPrefix(key, "example.com/b+") || kms.Calls("GetPublicKey") == 0 {
		t.Errorf("the key is %q, after %d calls to KMS", key, kms.Calls("GetPublicKey"))
	}
}

func TestServeRefusesBadSettingsBeforeItWritesAnything(t *testing.T) {
	t.Chdir(t.TempDir())
	serve := func(args ...string) result {
		return kiln(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	}
	serve("--config", "logs.yaml").says(1, "logs.yaml", "kiln init")
	for _, listen := range []string{"8080", "127.0.0.1:65536", "http://127.0.0.1:0"} {
		serve("--listen", listen).says(2, "--listen takes a host and a port")
	}
	for _, url := range []string{"logs.example.com", "https://example.com/kiln", "https://a:b@example.com", "https://example.com?a"} {
		serve("--url", url).says(2, "--url takes a scheme and a host")
	}
	if names, _ := os.ReadDir("."); len(names) > 0 {
		t.Errorf("the folder now holds %v", names)
	}
	serve("--data", scratchFile(t, "file", "")).says(1, "data folder", "choose a folder")
}

// A lockedBuffer takes the writes of a server's goroutines.
type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
