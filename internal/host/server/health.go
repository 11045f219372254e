package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/kiln-log/kiln/internal/config"
)

// scrapeTimeout is how long a scrape waits for storage. A scraper's own limit is often 10 s.
const scrapeTimeout = 3 * time.Second

// serveProbe answers /healthz and /readyz, and reports whether a request was for either. Neither asks
// storage: an outage there would fail every replica's probe, and leave none to tell clients why.
func (s *server) serveProbe(w http.ResponseWriter, r *http.Request) bool {
	if !isRead(r) || r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
		return false
	}
	status, text := http.StatusOK, "ok"
	switch {
	case r.URL.Path == "/healthz":
	case s.stopping.Load():
		status, text = http.StatusServiceUnavailable, "stopping"
	case s.cluster != nil && s.cluster.ClockIsOff():
		status, text = http.StatusServiceUnavailable, "the clock is over a second from the database's"
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintln(w, text)
	return true
}

// scrape answers with the process's metrics, and those of all the logs, or of the ones that are known to be
// public. It still answers when storage fails, as that is when metrics matter.
func (s *server) scrape(w http.ResponseWriter, r *http.Request, all bool) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()
	current := s.current.Load()
	shown := current.config.Names()
	if !all {
		shown, _ = current.api.PublicLogs(ctx)
	}
	// A problem such as a full disk shows while no sequencer runs, and no writer comes.
	current.api.ReportHealth(ctx)
	s.reportWitnessProblem()
	s.sink.Scrape(w, r, append(shown, "")...)
}

// metricsHandler serves the separate metrics port.
func (s *server) metricsHandler(w http.ResponseWriter, r *http.Request) {
	switch {
	case s.serveProbe(w, r):
	case isRead(r) && r.URL.Path == "/metrics":
		s.scrape(w, r, true)
	default:
		http.Error(w, "this port has /metrics, /healthz and /readyz", http.StatusNotFound)
	}
}

// digestOf is the same for two replicas only if they would serve alike.
func (s *server) digestOf(c *config.Config) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q %q\n", s.URL, s.ReadURL)
	for _, log := range c.Logs {
		fmt.Fprintf(h, "%q %x\n", log.Name, log.Digest)
	}
	if c.Witness != nil {
		fmt.Fprintf(h, "%q %x\n", c.Witness.Name, c.Witness.Digest)
	}
	return fmt.Sprintf("%.8x", h.Sum(nil))
}
