package frontend_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
)

// FuzzRequest holds the answer to any request to its description. Storage is
// well, so none may be a 5xx.
func FuzzRequest(f *testing.F) {
	f.Add("POST", "demo/add", "proof=1", "Content-Type: text/plain\nContent-Digest: "+digest("a"), "a")
	f.Add("POST", "private/add-batch", "", isJSON+"\n"+asCI+"\n"+async+"\nIdempotency-Key: k", logtest.Batch("a", ""))
	f.Add("POST", "small/add-batch", "", isBinary+"\nContent-Length: 3", logtest.Bundle("a"))
	f.Add("POST", "certs/ct/v1/add-chain", "", isJSON, `{"chain":["MAA="]}`)
	f.Add("GET", "demo/lookup/"+leafHash("a"), "proof=1", "", "")
	f.Add("GET", "demo/tickets/AQ"+strings.Repeat("A", 65), "", "", "")
	f.Add("GET", "certs/tile/data/x001/000.p/3", "", "Accept-Encoding: gzip;q=0.5", "")
	f.Add("POST", "events/ingest", "", isGzip, logtest.Gzip(`[{"a":1},2]`))
	f.Add("POST", "events/v1/logs", "", isJSON, otlpJSON("a"))
	f.Add("OPTIONS", "demo/status", "", "", "")
	shared := newSite(f, store.Store{}, logsYAML+"  events: {origin: example.com/events, kind: events, writers: anyone}\n")
	f.Fuzz(func(t *testing.T, method, path, query, headers, body string) {
		s := shared.Client
		s.T = t
		r := s.Request("POST", "/", strings.NewReader(body), strings.Split(headers, "\n")...)
		r.Method, r.URL = method, &url.URL{Path: "/logs/" + path, RawQuery: query}
		if a := s.Do(r); a.Status >= 500 {
			t.Errorf("got %d %s", a.Status, a.Body)
		}
	})
}
