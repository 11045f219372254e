package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

type indexedLog struct {
	*indexedlog.Log
	t *testing.T
}

func newIndexedLog(t *testing.T, kindName string, entry func(int64) []byte, sizes ...int64) *indexedLog {
	return &indexedLog{indexedlog.New(t, kindName, entry, sizes...), t}
}

func (l *indexedLog) run(command string, args ...string) result {
	return kiln(l.t, append([]string{command, l.Dir, "--key", l.Key}, args...)...)
}

func (l *indexedLog) verify(export string, args ...string) result {
	return kilnWith(l.t.Context(), l.t, export, append([]string{"verify", "--export", "-", "--key", l.Key}, args...)...)
}

// serve returns a URL for the folder, and what counts the requests for paths with a
// prefix. before, if set, is called ahead of each.
func (l *indexedLog) serve(before func(path string)) (url string, requests func(prefix string) int) {
	var mu sync.Mutex
	var paths []string
	url = must.Serve(l.t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if paths = append(paths, r.URL.Path); before != nil {
			before(r.URL.Path[1:])
		}
		mu.Unlock()
		http.FileServer(http.Dir(l.Dir)).ServeHTTP(w, r)
	})
	return url, func(prefix string) int {
		mu.Lock()
		defer mu.Unlock()
		return strings.Count(" "+strings.Join(paths, " "), " /"+prefix)
	}
}

func timeOf(i int64) string { return kind.FormatTime(indexedlog.TimeOf(i)) }

// shows checks the status, and the indexes of the entries that were printed.
func (r result) shows(status int, indexes ...int64) result {
	r.t.Helper()
	var got []string
	for line := range strings.Lines(r.says(status).stdout) {
		index, _, _ := strings.Cut(line, "\t")
		got = append(got, index)
	}
	if fmt.Sprint(got) != fmt.Sprint(indexes) {
		r.t.Fatalf("kiln %q shows the entries %.400s, want %.400s\n%s", r.args, fmt.Sprint(got), fmt.Sprint(indexes), r.stderr)
	}
	return r
}
