package server

import (
	"net/http"
	"strings"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/metrics/prom"
)

// routes adds the server's own two paths to the API. It is no ServeMux, which
// would answer an odd path with a redirect that a POST doesn't survive.
//
// Anyone may read those two, so they show only the logs that are known to be
// public. They still answer when storage fails, as that is when metrics matter.
func routes(api *frontend.Frontend, sink *prom.Sink, data string, reportWitnessProblem func()) http.Handler {
	counted, private := sink.Counting(standInPages(api, data)), map[string]http.Handler{}
	for _, log := range api.Config.Logs {
		if log.Private() {
			private[log.Name] = sink.CountingPrivate(log.Name, api)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/logs/"), "/")
		switch {
		case isRead(r) && r.URL.Path == "/":
			public, _ := api.PublicLogs(r.Context())
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			_, _ = w.Write(explorer.Home(public)) // A client that has gone can't be told.
		case isRead(r) && r.URL.Path == "/metrics":
			// A problem such as a full disk shows while no sequencer runs, and no writer comes.
			api.ReportProblems(r.Context())
			reportWitnessProblem()
			public, _ := api.PublicLogs(r.Context())
			sink.Scrape(w, r, append(public, "")...)
		case private[log] != nil:
			private[log].ServeHTTP(w, r)
		default:
			counted.ServeHTTP(w, r)
		}
	})
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }
