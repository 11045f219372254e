//go:build unix

package main

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAFollowingTailWithACursorOutlastsAnOutageAtItsStart(t *testing.T) {
	t.Parallel()
	l, state := folderlog.New(t).Grow(1, folderlog.Numbered), t.TempDir()+"/state"
	kiln(t, "tail", l.Dir, "--key", l.Key, "--once", "--state", state).prints("entry 0")
	l.Grow(2, folderlog.Numbered)

	// With no cursor, nothing shows that the URL is right.
	busy := must.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	kiln(t, "tail", busy, "--key", l.Key, "--state", state+"2").says(1, "503")

	var up atomic.Bool
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
		http.ServeFile(w, r, l.Dir+r.URL.Path)
	})
	f := startTail(t, url, "--key", l.Key, "--state", state)
	f.await("tail keeps trying")
	up.Store(true)
	f.await("1\tentry 1\n")
	f.interrupt()
	f.ends(0)
}
