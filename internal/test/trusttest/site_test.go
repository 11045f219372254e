// Package trusttest has only tests. They run whole logs, to check what Kiln
// promises about witnesses, keys and the end of a log's life, and they verify
// signatures with other libraries than Kiln's.
package trusttest

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/transparency-dev/formats/log"
	formats "github.com/transparency-dev/formats/note"
	"github.com/transparency-dev/formats/proof"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

const origin = "example.com/log"

// A site is one log, named "log", across deployments. Nothing runs until the first.
type site struct {
	*logtest.Stack

	mu sync.Mutex
	// said holds every log line and every answer.
	said    bytes.Buffer
	metrics map[string]float64
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{metrics: map[string]float64{}}
	logger := slog.New(slog.NewJSONHandler(io.MultiWriter(s, t.Output()), &slog.HandlerOptions{Level: slog.LevelDebug}))
	s.Stack = logtest.New(t, logtest.Options{Config: logtest.Demo, Dir: t.TempDir(), Logger: logger, Metrics: s})
	return s
}

func (s *site) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.said.Write(p)
}

func (s *site) Record(m metrics.Metric, _, _ string, value float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.metrics[m.Name] += value
}

func (s *site) metric(name string) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.metrics[name]
}

func (s *site) file(name string, text []byte) {
	must.Write(s.T, filepath.Join(s.Options.Dir, name), text)
}

// configure sets the log's settings, which are the entries of a YAML flow map.
func (s *site) configure(settings ...string) {
	if !strings.Contains(strings.Join(settings, ""), "writers:") {
		settings = append(settings, "writers: anyone")
	}
	s.Options.Config = fmt.Sprintf("logs: {log: {origin: %s, %s}}", origin, strings.Join(settings, ", "))
}

// deploy replaces the running stack.
func (s *site) deploy(settings ...string) {
	s.T.Helper()
	s.Stop()
	s.configure(settings...)
	s.Stack = logtest.Start(s.T, s.Options)
	s.Below = "/logs/log/"
	s.Seen = func(_ *http.Request, a logtest.Answer) { fmt.Fprintf(s, "%v %s\n", a.Header, a.Body) }
}

func (s *site) get(path string) []byte { return s.Get(path).Want(http.StatusOK) }

func (s *site) status() kind.Status { return must.Decode[kind.Status](s.T, s.get("status")) }
func (s *site) about() kind.About   { return must.Decode[kind.About](s.T, s.get("log.json")) }

// add logs an entry, and returns the checkpoint that its proof leads to.
func (s *site) add(entry string, headers ...string) []byte {
	s.T.Helper()
	return s.checkProof(s.Post("add?proof=1", entry, headers...).Want(http.StatusOK), entry).Checkpoint
}

func (s *site) checkProof(text []byte, entry string) proof.TLogProof {
	s.T.Helper()
	reader := outside.Reader{Origin: origin, Key: s.about().Keys[0]}
	p, err := reader.Proof(text, entry)
	must.OK(s.T, err)
	return p
}

// enqueue has n entries accepted, and returns the entry of each ticket's path.
func (s *site) enqueue(n int) map[string]string {
	s.T.Helper()
	tickets := map[string]string{}
	for i := range n {
		entry := fmt.Sprint("queued ", i)
		answer := s.Post("add", entry, logtest.Async).Want(http.StatusAccepted)
		tickets["tickets/"+must.Decode[struct{ Ticket string }](s.T, answer).Ticket] = entry
	}
	return tickets
}

// wantLogged waits until each ticket's entry is in the tree, which then has that size.
func (s *site) wantLogged(tickets map[string]string, size int64) {
	s.T.Helper()
	for path, entry := range tickets {
		must.Eventually(s.T, path, func() bool { return s.Get(path).Status == http.StatusOK })
		index := must.Decode[struct{ Indexes []int64 }](s.T, s.get(path)).Indexes[0]
		proof := s.checkProof(s.get(fmt.Sprintf("lookup/%x?proof=1", [32]byte(tlog.RecordHash([]byte(entry))))), entry)
		if int64(proof.Index) != index {
			s.T.Errorf("%q is at %d, and its receipt says %d", entry, proof.Index, index)
		}
	}
	if got := s.status().Size; got != size {
		s.T.Errorf("the log has %d entries, want %d", got, size)
	}
}

func (s *site) wantHalted(reason string, headers ...string) {
	s.T.Helper()
	if status := s.status(); status.State != "halted" || !strings.Contains(status.Reason, reason) {
		s.T.Fatalf("got %+v, want a halt with %q", status, reason)
	}
	s.Post("add", "refused", headers...).Want(http.StatusServiceUnavailable)
}

func signedBy(signed []byte, verifierKey string) bool {
	_, _, _, err := log.ParseCheckpoint(signed, origin, must.Get(formats.NewVerifier(verifierKey)))
	return err == nil
}

// wantSigners checks that a checkpoint has a valid line for each key, and no other.
func wantSigners(t *testing.T, signed []byte, verifierKeys ...string) {
	t.Helper()
	var verifiers []note.Verifier
	for _, key := range verifierKeys {
		verifiers = append(verifiers, must.Get(formats.NewVerifier(key)))
	}
	n, err := note.Open(signed, note.VerifierList(verifiers...))
	if err != nil || len(n.Sigs) != len(verifierKeys) || len(n.UnverifiedSigs) > 0 {
		t.Errorf("want signatures by exactly %.50q; error %v; got\n%.600s", verifierKeys, err, signed)
	}
}
