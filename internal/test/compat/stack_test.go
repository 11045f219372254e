package compat

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// The fixtures are written at one time, and opened an hour later, by a clock of
// their own. So no ticket is too old and no certificate has expired. The time is
// far ahead because the local store removes receipts by the machine's clock.
var (
	written = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	opened  = written.Add(time.Hour)
)

// A stack is a fixture's logs on some store.
type stack struct{ *logtest.Stack }

func newStack(t *testing.T, dir string, st store.Store, start time.Time) *stack {
	return newStackOf(t, dir, "logs.yaml", st, start)
}

func newStackOf(t *testing.T, dir, config string, st store.Store, start time.Time) *stack {
	return newStackWith(t, dir, string(must.Read(t, dir, config)), st, start)
}

// newStackWith takes a config's text.
func newStackWith(t *testing.T, dir, config string, st store.Store, start time.Time) *stack {
	seed, err := keys.ReadSeed(filepath.Join(dir, "local", local.SeedPath))
	must.OK(t, err)
	source := keys.Source{Seed: func(context.Context) ([]byte, error) { return seed, nil }}
	s := &stack{logtest.New(t, logtest.Options{
		Config: config, Dir: dir, Store: st, Keys: source,
		Now:      logtest.ClockFrom(start),
		WriteURL: "https://example.com", ReadURL: "https://read.example.com",
	})}
	if s.Config.Witness != nil {
		witness, err := cosigner.New(t.Context(), cosigner.Options{Config: s.Config.Witness, Keys: source, Store: s.Store, Logger: logtest.Quiet(), Now: s.Env.Now})
		must.OK(t, err)
		logs := s.Handler
		s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, cosigner.Path+"/") {
				witness.ServeHTTP(w, r)
			} else {
				logs.ServeHTTP(w, r)
			}
		})
	}
	return s
}

// read asks as the reader of the private logs. A public log ignores the token.
func (s *stack) read(path string) logtest.Answer {
	return s.Get(path, "Authorization: Bearer "+readToken)
}

type headers map[string]string

type request struct {
	Method  string  `json:"method"`
	Path    string  `json:"path"`
	Headers headers `json:"headers,omitempty"`
	Body    content `json:"body,omitzero"`
}

func (s *stack) do(r request) logtest.Answer {
	sent := s.Request(r.Method, r.Path, bytes.NewReader(r.Body.data()))
	for name, value := range r.Headers {
		sent.Header.Set(name, value)
	}
	return s.Do(sent)
}

func (s *stack) get(path string) []byte { return s.read(path).Want(http.StatusOK) }

func get(path string) request { return request{Method: http.MethodGet, Path: path} }

func post(path, body string, h headers) request {
	return request{http.MethodPost, path, h, contentOf([]byte(body))}
}

// content is bytes, kept as text where they are text.
type content struct {
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
}

func contentOf(data []byte) content {
	if bytes.ContainsAny(data, "\x00\ufffd") { // The second also matches whatever isn't UTF-8.
		return content{Base64: data}
	}
	return content{Text: string(data)}
}

func (c content) data() []byte { return append([]byte(c.Text), c.Base64...) }

// having returns the folders of fixtures that have a file.
func having(t *testing.T, file string) (dirs []string) {
	for _, path := range must.Get(filepath.Glob("testdata/v*/" + file)) {
		dirs = append(dirs, strings.TrimSuffix(filepath.ToSlash(path), "/"+file))
	}
	if len(dirs) == 0 {
		t.Fatal("no fixture has", file)
	}
	return dirs
}

// eachVersion runs a test for each folder of fixtures.
func eachVersion(t *testing.T, test func(t *testing.T, dir string)) {
	for _, dir := range having(t, "logs.yaml") {
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}

// eachStore runs a test on a copy of each stored form of each folder that has a file.
func eachStore(t *testing.T, file string, test func(t *testing.T, dir, backend string, st store.Store)) {
	stores := map[string]func(t *testing.T, dir string) store.Store{
		"local": func(t *testing.T, dir string) store.Store { return backends.Folder(t, copyFolder(t, dir)).Store() },
		"aws":   func(t *testing.T, dir string) store.Store { return restoreAWS(t, readDump(t, dir)).Store },
	}
	for _, dir := range having(t, file) {
		for backend, open := range stores {
			t.Run(filepath.Base(dir)+"/"+backend, func(t *testing.T) {
				t.Parallel()
				test(t, dir, backend, open(t, dir))
			})
		}
	}
}

// eachPart runs a test for each version's folder of one name.
func eachPart(t *testing.T, part string, test func(t *testing.T, dir string)) {
	for _, dir := range having(t, part) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			test(t, filepath.Join(dir, part))
		})
	}
}

// copyFolder returns a copy of a fixture's data folder, to be written to.
func copyFolder(t *testing.T, dir string) string {
	data := t.TempDir()
	must.OK(t, os.CopyFS(data, os.DirFS(filepath.Join(dir, "local"))))
	return data
}
