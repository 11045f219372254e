package cosigner

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
)

// maxFailures is how many requests in a row must fail before that is a problem. One
// alone may have lost a race.
const maxFailures = 3

// Health tells from a witness's answers whether it can cosign. It is apart from the
// [Cosigner], so that it can outlast one. The zero value is a witness that is well.
type Health struct{ failures atomic.Int64 }

// Serve has a site's handler answer a request, and reports whether that was one more
// failure of a witness that is [Health.Failing]. Only a cosignature shows that storage
// takes writes, so no other answer ends a run of failures.
func (h *Health) Serve(site http.Handler, w http.ResponseWriter, r *http.Request) (failing bool) {
	if r.URL.Path != Path+"/add-checkpoint" {
		site.ServeHTTP(w, r)
		return false
	}
	answer := &statusWriter{w, http.StatusOK}
	switch site.ServeHTTP(answer, r); {
	case answer.status == http.StatusOK:
		h.failures.Store(0)
	case answer.status >= http.StatusInternalServerError && !errors.Is(r.Context().Err(), context.Canceled):
		return h.failures.Add(1) >= maxFailures
	}
	return false
}

// Failing reports whether several requests have failed since the last cosignature.
func (h *Health) Failing() bool { return h.failures.Load() >= maxFailures }

// Watch returns a witness's handler that calls alarm at each failure while it is [Health.Failing].
func Watch(witness http.Handler, alarm func()) http.Handler {
	var health Health
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing := health.Serve(witness, w, r); failing {
			alarm()
		}
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}
