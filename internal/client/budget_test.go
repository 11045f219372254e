package client_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// largeEntry gives bundles of which the budget has room for only a few.
func largeEntry(index int64) []byte {
	return append(folderlog.Numbered(index), make([]byte, 60_000)...)
}

func TestReadsThatWaitForMemoryHoldUpNoOther(t *testing.T) {
	t.Parallel()
	const size = 7 * 256
	l := folderlog.New(t).Grow(size, largeEntry)
	files := http.FileServer(http.Dir(l.Dir))
	// The first bundle is refused until the others have had time to spend the budget.
	lateFirst := func(status int, next http.HandlerFunc) http.HandlerFunc {
		var once sync.Once
		return func(w http.ResponseWriter, r *http.Request) {
			first := false
			if r.URL.Path == "/tile/entries/000" {
				once.Do(func() { first = true })
			}
			if !first {
				next(w, r)
				return
			}
			time.Sleep(time.Second)
			w.WriteHeader(status)
		}
	}
	var worker sync.Mutex
	for name, handler := range map[string]http.HandlerFunc{
		"a server with one worker": lateFirst(http.StatusServiceUnavailable, func(w http.ResponseWriter, r *http.Request) {
			worker.Lock()
			defer worker.Unlock()
			files.ServeHTTP(w, r)
		}),
		"passes that need renewing": lateFirst(http.StatusForbidden, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/pass":
				fmt.Fprintf(w, `{"url":"http://%s","pass":"p","expires_in":0.001}`, r.Host)
			case !r.URL.Query().Has("pass"):
				w.WriteHeader(http.StatusUnauthorized)
			default:
				if strings.HasPrefix(r.URL.Path, "/tile/0/006") {
					time.Sleep(500 * time.Millisecond)
				}
				files.ServeHTTP(w, r)
			}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			source, reader := open(t, must.Serve(t, handler))
			source.UseTokens(client.FixedToken("reader"), nil)
			if end, err := audit(t, reader, l, 0, largeEntry); err != nil || end != size {
				t.Fatalf("stopped at %d: %v", end, err)
			}
		})
	}
}
