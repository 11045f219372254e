package rekor_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// Sigstore-js shows the message of an error, and only if its type is application/json.
func TestEveryErrorOnTheRouteHasRekorsShape(t *testing.T) {
	request, writers := p256.Sign("a").Request(), "writers: "+privatetest.Members("writer")
	post := func(s *logtest.Stack) logtest.Answer { return s.Post(route, request) }
	for name, c := range map[string]struct {
		settings     string
		send         func(*logtest.Stack) logtest.Answer
		status, code int
		cause        string
	}{
		"malformed": {open, func(s *logtest.Stack) logtest.Answer { return s.Post(route, "a") }, http.StatusBadRequest, 3, "not JSON"},
		"too large": {open, func(s *logtest.Stack) logtest.Answer { return s.Post(route, strings.Repeat(" ", 5<<20)) }, http.StatusRequestEntityTooLarge, 3, "body"},
		"a GET":     {open, func(s *logtest.Stack) logtest.Answer { return s.Get(route) }, http.StatusMethodNotAllowed, 12, "takes POST"},
		"misspelt":  {open, func(s *logtest.Stack) logtest.Answer { return s.Post("sig/"+rekortest.Route, request) }, http.StatusNotFound, 5, "no log named"},
		"no token":  {writers, post, http.StatusUnauthorized, 16, "only from its writers"},
		"private":   {writers + ", readers: " + privatetest.Members("reader"), post, http.StatusUnauthorized, 16, "only from its writers"},
		"frozen":    {open + ", frozen: true", post, http.StatusForbidden, 7, "frozen"},
		"stalled":   {open, post, http.StatusGatewayTimeout, 4, "is queued"},
		"capped": {open + ", daily_entries: 1", func(s *logtest.Stack) logtest.Answer {
			s.Resume()
			add(s, p256.Sign("b").Request())
			s.Pause()
			return post(s.Restart())
		}, http.StatusTooManyRequests, 8, "midnight"},
		"halted": {open, func(s *logtest.Stack) logtest.Answer {
			s.Options.Config = replace(s.Options.Config, origin, "other.example.com")
			s = s.Restart()
			must.Fail(s.T, s.Manager.LoadAll(s.T.Context()), "origin")
			return post(s)
		}, http.StatusServiceUnavailable, 14, "halted"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := logtest.New(t, logtest.Options{Config: logsYAML(c.settings), Logger: logtest.Quiet()})
				must.OK(t, s.Manager.LoadAll(t.Context()))
				got := must.Decode[struct {
					Code    int
					Message string
					Details []any
				}](t, c.send(s).Has("Content-Type: application/json").Want(c.status))
				if got.Code != c.code || !strings.Contains(got.Message, c.cause) || got.Details == nil {
					t.Errorf("got %+v, want the code %d and %q", got, c.code, c.cause)
				}
			})
		})
	}
}
