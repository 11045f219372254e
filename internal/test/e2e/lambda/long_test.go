//go:build e2e && long

package lambda

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

func TestLongTheCollectorDeliversThroughTheGatewaysThrottle(t *testing.T) {
	s := startTrail(t)
	s.trail(t).CheckCollector(func() func() {
		var throttled atomic.Bool
		s.front.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/v1/logs") && !throttled.Swap(true) {
				http.Error(w, `{"message":"Too Many Requests"}`, http.StatusTooManyRequests)
			} else {
				next.ServeHTTP(w, r)
			}
		}))
		return func() { must.Eventually(t, "the collector is throttled", throttled.Load) }
	})
}
