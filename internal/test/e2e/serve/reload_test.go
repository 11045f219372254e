//go:build e2e && unix

package serve

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

func TestReload(t *testing.T) {
	binary := logtest.Build(t)
	for name, test := range map[string]func(*reloading){
		"LogsAndTokensComeAndGo":              logsAndTokensComeAndGo,
		"AConfigThatWouldDoHarmIsRefused":     aConfigThatWouldDoHarmIsRefused,
		"AHaltedLogHoldsUpNoReloadAndIsFixed": aHaltedLogHoldsUpNoReloadAndIsFixed,
		"ALogWithQueuedTicketsStays":          aLogWithQueuedTicketsStays,
		"AnUploadToARemovedLogIsNotAccepted":  anUploadToARemovedLogIsNotAccepted,
		"ReadersComeAndGoAndPrivacyStays":     readersComeAndGoAndPrivacyStays,
		"NoWriterNotices":                     noWriterNotices,
		"ASignalDuringStartUpIsKept":          aSignalDuringStartUpIsKept,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&reloading{t: t, binary: binary, dir: t.TempDir()})
		})
	}
}

// reloading is a kiln serve whose output can be read while it runs.
type reloading struct {
	logtest.Client
	t           *testing.T
	binary, dir string
	cmd         *exec.Cmd
	ended       atomic.Bool
	// wait returns how the process ended.
	wait func() error
}

const (
	logA     = "a: {origin: example.com/a, writers: anyone}"
	logB     = "b: {origin: example.com/b, writers: anyone}"
	reloaded = "the config was reloaded"
	refused  = "the config wasn't reloaded"
)

func logsYAML(logs ...string) string { return "logs: {" + strings.Join(logs, ", ") + "}" }

func (s *reloading) path() string   { return filepath.Join(s.dir, "logs.yaml") }
func (s *reloading) output() string { return string(must.Read(s.t, s.dir, "output")) }

func (s *reloading) launch() {
	output := must.Get(os.Create(filepath.Join(s.dir, "output")))
	defer output.Close()
	cmd := exec.Command(s.binary, "serve", "--listen", "127.0.0.1:0")
	cmd.Dir, cmd.Stdout, cmd.Stderr, s.cmd = s.dir, output, output, cmd
	must.OK(s.t, cmd.Start())
	s.ended.Store(false)
	wait := sync.OnceValue(func() error {
		defer s.ended.Store(true)
		return cmd.Wait()
	})
	s.wait = wait
	go wait() //nolint:errcheck // Later calls get the error.
	s.t.Cleanup(func() { _, _ = cmd.Process.Kill(), wait() })
}

// find waits for a pattern in the output after an offset, and returns its group.
func (s *reloading) find(from int, pattern string) string {
	s.t.Helper()
	var match []string
	must.Eventually(s.t, "output that matches "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(s.output()[from:])
		if match == nil && s.ended.Load() {
			s.t.Fatalf("it has ended with %v:\n%s", s.cmd.ProcessState, s.output())
		}
		return match != nil
	})
	return match[1]
}

func (s *reloading) connect() {
	s.Client = logtest.Client{T: s.t, URL: "http://" + s.find(0, `Listening on (\S+),`), Below: "/logs/"}
}

func (s *reloading) start(logs ...string) {
	must.Write(s.t, s.path(), logsYAML(logs...))
	s.launch()
	s.connect()
}

func (s *reloading) stop() {
	http.DefaultClient.CloseIdleConnections()
	must.OK(s.t, s.cmd.Process.Signal(syscall.SIGTERM))
	must.OK(s.t, s.wait())
}

// hangUp sends SIGHUP, and checks that the report has each of the texts.
func (s *reloading) hangUp(texts ...string) {
	s.t.Helper()
	from := len(s.output())
	must.OK(s.t, s.cmd.Process.Signal(syscall.SIGHUP))
	must.Fail(s.t, fmt.Errorf("%s", s.find(from, `(the config was(n't)? reloaded.*)\n`)), texts...)
}

func (s *reloading) reload(config string, texts ...string) {
	s.t.Helper()
	must.Write(s.t, s.path(), config)
	s.hangUp(texts...)
}

func (s *reloading) key(log string) string { return s.find(0, `key +(example.com/`+log+`\+\S+)\n`) }

func logsAndTokensComeAndGo(s *reloading) {
	guarded := func(token string) string {
		return fmt.Sprintf("a: {origin: example.com/a, writers: [{name: ci, token_sha256: %x}]}", sha256.Sum256([]byte(token)))
	}
	s.start(guarded("old"))
	s.Post("a/add", "first", "Authorization: Bearer old").Gives("0")
	s.reload(logsYAML(guarded("new"), logB), reloaded)
	s.Post("a/add", "second", "Authorization: Bearer old").Is(401)
	s.Post("a/add", "second", "Authorization: Bearer new").Gives("1")
	s.Get("/").Is(200, "logs/a/", "logs/b/")
	s.Get("/metrics").Is(200, `kiln_entries_total{log="a"} 2`, `kiln_parked_tickets_total{log="b"} 0`)
	s.Post("b/add", "first").Gives("0")
	s.Get("b/tile/entries/000.p/1").Gives(logtest.Bundle("first"))
	s.Get("b/log.json").Is(200, s.key("b"))

	s.reload(logsYAML(guarded("new")), reloaded)
	s.Post("b/add", "second").Is(404)
	if pages := string(s.Get("/").Body) + string(s.Get("/metrics").Body); strings.Contains(pages, "logs/b/") || strings.Contains(pages, `log="b"`) {
		s.t.Error("the removed log is still on the home page, or in the metrics")
	}
	s.reload(logsYAML("b: {origin: example.com/b, writers: anyone, keys: [{derived: 1}, {derived: 2}]}"), reloaded)
	s.Post("b/add", "second").Gives("1")
	if note := string(s.Get("b/checkpoint").Body); strings.Count(note, "— example.com/b ") != 2 {
		s.t.Errorf("the added key doesn't sign:\n%s", note)
	}
	s.stop()
}

func aConfigThatWouldDoHarmIsRefused(s *reloading) {
	s.start(logA)
	with := func(setting string) string { return strings.Replace(logA, "}", ", "+setting+"}", 1) }
	must.Write(s.t, filepath.Join(s.dir, "roots.pem"), string(testca.New("reload", time.Now()).RootPEM()))
	// Each config also adds a log, which must not appear.
	for log, cause := range map[string]string{
		"a: {origin: example.com/a}":                            "logs.yaml:1",
		"a: {origin: example.com/other, writers: anyone}":       "the origin changed",
		"renamed: {origin: example.com/a, writers: anyone}":     "can't be renamed",
		with("dedup: false"):                                    "dedup changed",
		with("kind: ct, ct: {roots: roots.pem}"):                "the kind changed",
		with("keys: [{derived: 2}]"):                            "the key changed",
		with("inception: 2020-01-01, keys: [{file: none.pem}]"): "none.pem",
	} {
		s.reload(logsYAML(log, logB), refused, cause)
	}
	s.reload("", refused)
	must.OK(s.t, os.Remove(s.path()))
	s.hangUp(refused, "no such file")
	must.Write(s.t, filepath.Join(s.dir, ".kiln/private/seed"), "kiln-seed-v1\n"+strings.Repeat("5a", 32))
	s.reload(logsYAML(logA, logB), refused, "the key changed")

	s.Get("/logs").Gives(`{"logs":["a"]}`)
	s.Post("a/add", "first").Gives("0")
	s.Get("/metrics").Is(200, "kiln_config_refused 1", `kiln_halted{log="a"} 0`)
	if logs := must.Get(os.ReadDir(filepath.Join(s.dir, ".kiln/public/logs"))); len(logs) != 1 {
		s.t.Errorf("refused configs left %v", logs)
	}
}

func aHaltedLogHoldsUpNoReloadAndIsFixed(s *reloading) {
	const wrong = "a: {origin: example.com/wrong, writers: anyone}"
	s.start(logA)
	s.stop()
	s.start(wrong)
	s.Post("a/add", "first").Is(503, "halted")
	s.reload("logs:", refused)
	s.reload(logsYAML(wrong, logB), reloaded)
	s.Post("b/add", "first").Gives("0")
	s.reload(logsYAML(logA, logB), reloaded)
	must.Eventually(s.t, "the log resumes", func() bool { return s.Post("a/add", "first").Status == 200 })
	s.Get("/metrics").Is(200, "kiln_config_refused 0")
}

func aLogWithQueuedTicketsStays(s *reloading) {
	s.start(logA, "b: {origin: example.com/b, writers: anyone, interval: 10s}")
	s.Post("b/add", "first").Gives("0")
	ticket := s.Post("b/add", "second", logtest.Async).Is(202).Location()
	s.reload(logsYAML(logA), refused, `log \"b\" can't be removed: it has queued tickets`)
	s.Post("b/add", "third", logtest.Async).Is(202)
	s.reload(logsYAML(logA, logB), reloaded)
	s.Post("b/add", "fourth").Is(200)
	s.Get(ticket).Is(200)
	s.reload(logsYAML(logA), reloaded)
}

func anUploadToARemovedLogIsNotAccepted(s *reloading) {
	s.start(logA, logB)
	body, sender := io.Pipe()
	r := s.Request(http.MethodPost, "b/add", body, logtest.Async, "Expect: 100-continue")
	// The server asks for the body only once it has found the log.
	asked, answer := make(chan struct{}), make(chan logtest.Answer)
	r = r.WithContext(httptrace.WithClientTrace(s.t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(asked) }}))
	go func() { answer <- s.Do(r) }()
	<-asked
	s.reload(logsYAML(logA), reloaded)
	must.Get(sender.Write([]byte("late")))
	must.OK(s.t, sender.Close())
	(<-answer).Is(404, "removed")
}

func noWriterNotices(s *reloading) {
	const plain = "a: {origin: example.com/a, writers: anyone, dedup: false, shards: %d}"
	s.start(fmt.Sprintf(plain, 1))
	ctx, enough := context.WithCancel(s.t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer enough()
	var told sync.Map
	for w := range 8 {
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				entry := fmt.Sprint(w, " ", i)
				indexes, err := s.Post("a/add", entry).Indexes()
				if err != nil {
					s.t.Error(err)
					return
				}
				if _, twice := told.Swap(indexes[0], entry); twice {
					s.t.Errorf("index %d was given twice", indexes[0])
				}
			}
		})
	}
	for i := range 12 {
		s.reload(logsYAML(fmt.Sprintf(plain, 1+i%4), fmt.Sprintf("new%d: {origin: example.com/new%[1]d, writers: anyone}", i)), reloaded)
	}
	enough()
	writers.Wait()
	reader := outside.Reader{URL: s.URL + "/logs/a", Key: s.key("a")}
	entries, err := reader.Entries(s.t.Context(), true)
	must.OK(s.t, err)
	for index, entry := range entries {
		if want, _ := told.LoadAndDelete(int64(index)); want != entry {
			s.t.Fatalf("index %d holds %q, and was given for %v", index, entry, want)
		}
	}
	for index := range told.Range {
		s.t.Fatalf("index %d was given, and isn't in the log", index)
	}
	if s.t.Logf("%d entries", len(entries)); len(entries) < 12 {
		s.t.Error("that is too few to show anything")
	}
	s.stop()
	// A first start warns that it has made a seed.
	if _, said, _ := strings.Cut(s.output(), "Listening on"); strings.Contains(said, "level=WARN") || strings.Contains(said, "level=ERROR") {
		s.t.Errorf("it said:\n%s", said)
	}
}

// The config is a pipe, so the server is held where it reads it.
func aSignalDuringStartUpIsKept(s *reloading) {
	must.OK(s.t, syscall.Mkfifo(s.path(), 0o600))
	s.launch()
	pipe := must.Get(os.OpenFile(s.path(), os.O_WRONLY, 0))
	must.OK(s.t, os.Remove(s.path()))
	must.Write(s.t, s.path(), logsYAML(logA, logB))
	must.OK(s.t, s.cmd.Process.Signal(syscall.SIGHUP))
	_, err := pipe.WriteString(logsYAML(logA))
	must.OK(s.t, errors.Join(err, pipe.Close()))
	s.connect()
	s.find(0, "("+reloaded+")")
	s.Post("b/add", "first").Gives("0")
}
