package server

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// routes adds the server's own two paths to the API. It is no ServeMux, which
// would answer an odd path with a redirect that a POST doesn't survive.
//
// Anyone may read those two, so they show only the logs that are known to be public.
func (s *server) routes(api *frontend.Frontend) http.Handler {
	counted := s.sink.Counting(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if log := withoutPage(api, r); log != nil {
			w.Header().Set("Cache-Control", "no-store")
			writePage(w, explorer.Page(kind.About{Origin: log.Origin, Kind: log.KindName}))
		} else {
			api.ServeHTTP(w, r)
		}
	}))
	private := map[string]http.Handler{}
	for _, log := range api.Config.Logs {
		if log.Private() {
			private[log.Name] = s.sink.CountingPrivate(log.Name, api)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/logs/"), "/")
		switch {
		case isRead(r) && r.URL.Path == "/":
			public, _ := api.PublicLogs(r.Context())
			writePage(w, explorer.Home(public))
		case isRead(r) && r.URL.Path == "/metrics" && s.MetricsListen == "":
			s.scrape(w, r, false)
		case private[log] != nil:
			private[log].ServeHTTP(w, r)
		default:
			counted.ServeHTTP(w, r)
		}
	})
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// withoutPage returns the log whose explorer a request asks for, if it has published none,
// as one that halted at its first load has not. A stand-in page knows no key, but it shows
// the log's status, where the API would send a visitor an error in JSON.
// It holds the origin, so it is only for a log that is known to be public.
func withoutPage(api *frontend.Frontend, r *http.Request) *config.Log {
	rest, ok := strings.CutPrefix(r.URL.Path, "/logs/")
	name, path, slash := strings.Cut(rest, "/")
	if !isRead(r) || !ok || !slash || path != "" && path != logstore.ExplorerFile {
		return nil
	}
	log, err := api.Config.Log(name)
	if err != nil {
		return nil
	}
	if _, _, err := api.Store.Objects.Get(r.Context(), store.PublicKey(log.Name, logstore.ExplorerFile)); !errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if public, _ := api.PublicLogs(r.Context()); !slices.Contains(public, name) {
		return nil
	}
	return log
}

func writePage(w http.ResponseWriter, page []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(page) // A client that has gone can't be told.
}
