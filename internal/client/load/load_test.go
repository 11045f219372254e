package load

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	kindbytes "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func startLog(t *testing.T) (url string, source *client.Source) {
	url = logtest.Start(t, logtest.Options{Config: "logs: {demo: {origin: example.com/demo, writers: anyone}}"}).LogURL("demo")
	return url, must.Get(client.Open(url, func(error) {}))
}

func mustRun(t *testing.T, load Load) *Result {
	t.Helper()
	load.Connect = ConnectHTTP
	r, err := Run(t.Context(), load)
	must.OK(t, err)
	return r
}

func TestRepeatsGetTheIndexOfTheirFirst(t *testing.T) {
	url, source := startLog(t)
	r := mustRun(t, Load{URL: url, Workload: kindbytes.Workload(100, 100), Clients: 1, Repeats: 1, Entries: 300})
	if v, err := r.Verify(t.Context(), source, client.Unsigned); err != nil || v != (Verified{Entries: 300, Indexes: 100}) {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestAWrongAnswerIsCaught(t *testing.T) {
	url, source := startLog(t)
	r := mustRun(t, Load{URL: url, Workload: kindbytes.Workload(100, 1), Clients: 4, Entries: 8})
	must.Get(r.Verify(t.Context(), source, client.Unsigned))
	for lie, want := range map[string]string{string(r.answers[0].body): "another entry", "-1": "the index -1", "8": "only 8 entries", "ok": "not an index"} {
		r.answers[5].body = []byte(lie)
		_, err := r.Verify(t.Context(), source, client.Unsigned)
		must.Fail(t, err, want)
	}
}

func TestFailuresAreCountedAndAnOpenLoopCountsTheWaitToSend(t *testing.T) {
	const delay = 20 * time.Millisecond
	var requests atomic.Int64
	serverURL := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch n := requests.Add(1); {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case n == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case n == 2:
			panic(http.ErrAbortHandler)
		default:
			time.Sleep(delay)
			fmt.Fprint(w, n)
		}
	})
	r := mustRun(t, Load{URL: serverURL, Token: "secret", Workload: kindbytes.Workload(8, 1), Clients: 1, Rate: 1e6, Entries: 12})
	if len(r.Errors) != 2 || r.Errors["503 Service Unavailable"] != 1 || len(r.answers) != 10 || r.Latency(1) < 10*delay {
		t.Errorf("%d answers, the slowest after %v, and the errors %v", len(r.answers), r.Latency(1), r.Errors)
	}
}

func TestAnUntrustedCertificateGetsNoRequest(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }))
	defer server.Close()
	if r := mustRun(t, Load{URL: server.URL, Workload: kindbytes.Workload(8, 1), Clients: 1, Entries: 1}); !strings.Contains(fmt.Sprint(r.Errors), "x509") {
		t.Errorf("the errors are %v", r.Errors)
	}
}

func TestFiguresLeaveOutTheWarmup(t *testing.T) {
	r := Result{load: Load{Workload: kindbytes.Workload(8, 10), Warmup: 2 * time.Second}, end: 10 * time.Second}
	for n := range time.Duration(12) {
		r.answers = append(r.answers, answer{at: (n + 1) * time.Second, latency: n + 1})
	}
	if got := fmt.Sprint(r.Rate(), r.AnsweredAt(5), r.Latency(0), r.Latency(0.5), r.Latency(0.99)); got != "10 6s 3ns 7ns 12ns" {
		t.Errorf("got %s", got)
	}
}
