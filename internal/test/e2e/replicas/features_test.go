//go:build e2e && unix

package replicas

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

func TestPrivateLogsStayPrivateWhicheverReplicaAnswers(t *testing.T) {
	s := newSite(t, false)
	files := privatetest.Files(privatetest.Members("reader"))
	for name, data := range maps.All(files) {
		must.Write(t, s.dir+"/"+name, data)
	}
	s.init(string(files["logs.yaml"])).url = ""
	// The balancer sends each request to the next replica, so passes and tickets must work at all.
	cdn := must.Serve(t, http.FileServer(http.Dir(s.file("public"))).ServeHTTP)
	b := s.balance(2, "--read-url", cdn)
	passKey := s.passKey()
	(&privatetest.Site{Client: logtest.At(t, b.url), Objects: s.open().Objects, PassKey: passKey}).Check(t)

	r := b.replicas()[0]
	r.Get("audit/checkpoint?pass=" + passKey.Sign("audit", time.Now())).Is(http.StatusOK)
	r.Get("audit/checkpoint?pass=" + s.clone().passKey().Sign("audit", time.Now())).Is(http.StatusUnauthorized)
	r.Get("/metrics").Is(http.StatusNotFound)
	r.metrics.Get("metrics").Is(http.StatusOK, `kiln_halted{log="audit"} 0`)
	r.Get("open/log.json").Is(http.StatusOK, `"monitoring_url": "`+cdn+`/logs/open"`)
	// Only a file server dates its answers.
	if r.Get("open/checkpoint").Header.Get("Last-Modified") == "" || r.Get("audit/checkpoint", privatetest.Reader).Header.Get("Last-Modified") != "" {
		t.Error("the CDN should have the public log's files, and not the private one's")
	}
}

func TestEveryKindAndTheWitnessRunOnReplicas(t *testing.T) {
	t.Parallel()
	s, ca, cosigned := newSite(t, true), testca.New("replicas", time.Now()), cosigntest.NewLog("example.com/cosigned")
	must.Write(t, s.dir+"/roots.pem", ca.RootPEM())
	must.Write(t, s.dir+"/logs.list", cosigntest.List(cosigned))
	b := s.init(logtest.Demo + `  events: {origin: example.com/events, kind: events, writers: anyone}
  certs: {origin: logs.example/logs/certs, kind: ct, writers: anyone, ct: {roots: roots.pem}}
  sigs: {origin: sigs.example.com, kind: rekor, writers: anyone}
  audit: {origin: example.com/audit, kind: trail, writers: anyone, readers: anyone, search: {fields: [user]}, erasers: ` + privatetest.Members("eraser") + `}
witness: {name: example.com/witness, logs: logs.list}
`).balance(2)
	c := logtest.Client{T: t, URL: b.url, Below: "/logs/"}
	c.Post("demo/add?proof=1", "a").Is(http.StatusOK, "c2sp.org/tlog-proof")
	c.Post("events/add-batch", strings.Repeat(strings.Repeat("spilled ", 100)+"\n", 1000), "Content-Type: application/x-ndjson").Is(http.StatusOK)
	c.Post("certs/ct/v1/add-chain", string(ca.Intermediate("issuer").Cert(1).Body()), logtest.JSON).Is(http.StatusOK, `"signature"`)
	c.Post("sigs/"+rekortest.Route, rekortest.Ed25519("").Sign("a").Request(), logtest.JSON).Is(http.StatusCreated)
	witness := logtest.Client{T: t, URL: b.url, Below: "/witness/"}
	cosigntest.RaceOnce(t, witness, witness, cosigned, 0)
	s.kiln("keys --witness", 0, "example.com/witness+")

	c.Post("audit/ingest", `[{"user":"ann","note":"a secret"},{"user":"bob"}]`).Is(http.StatusAccepted)
	await(t, func() logtest.Answer { return c.Get("audit/search/statement") }, http.StatusOK, "\nsize 2")
	client := func(log string, status int, line string, texts ...string) {
		t.Helper()
		words := strings.Fields(line)
		key := must.Write(t, t.TempDir()+"/key", s.kiln("keys "+log, 0))
		cmd := exec.Command(binary, append([]string{words[0], b.url + "/logs/" + log, "--key", key}, words[1:]...)...)
		cmd.Env = append(os.Environ(), "KILN_TOKEN=eraser")
		s.expect(cmd, status, texts...)
	}
	client("audit", 0, "search user=ann", "a secret")
	client("audit", 0, "erase user=ann --reason asked --yes", "Erased 1 entry")
	client("audit", 4, "get 0", "asked")
	s.expect(exec.Command("grep", "-rl", "a secret", s.file("")), 1)
	must.Eventually(t, "the queue has only its born records", func() bool {
		return s.postgres.Query(s.database, "SELECT count(*) FROM kiln_queue WHERE length(value) > 20") == "0"
	})
	for _, log := range []string{"demo", "events", "certs", "sigs", "audit"} {
		client(log, 0, "audit", "OK: checked")
	}
}

func TestAStoreThatIsDownIsAProblemUntilItIsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, false).init(logtest.Demo)
	r := s.serve()
	for name, part := range map[string]struct{ stop, start func() }{
		"database": {s.postgres.Crash, s.postgres.Start},
		"bucket":   {func() { s.s3.Stop() }, s.s3.Start},
	} {
		r.Post("demo/add", "before the "+name).Is(http.StatusOK)
		part.stop()
		r.awaitGet("demo/status", http.StatusServiceUnavailable, "has a problem", "doesn't answer")
		r.Post("demo/add", "refused").Is(http.StatusServiceUnavailable, "doesn't answer").Has("Retry-After: 1")
		if r.metric(`kiln_problem{log="demo"}`) != 1 {
			t.Errorf("with no %s, the log has no problem", name)
		}
		r.Get("/healthz").Gives("ok\n")
		r.Get("/readyz").Gives("ok\n")
		part.start()
		await(t, func() logtest.Answer { return r.Post("demo/add", "after the "+name) }, http.StatusOK)
		must.Eventually(t, "the problem has gone", func() bool { return r.metric(`kiln_problem{log="demo"}`) == 0 })
	}
	r.Get("demo/status").Is(http.StatusOK, `"size":4,`)
}

func TestAReplicaIsNotReadyWhileItsClockIsOff(t *testing.T) {
	t.Parallel()
	s := newSite(t, false).init(logtest.Demo)
	// The database's clock is replaced by a function of the same name.
	s.postgres.Query(s.database, "CREATE TABLE skew AS SELECT interval '0' AS by")
	s.postgres.Query(s.database, "CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_catalog.clock_timestamp() + by FROM skew'")
	s.postgres.Query(s.database, "ALTER DATABASE "+s.database+" SET search_path = public, pg_catalog")
	r := s.serve()
	for _, step := range []struct {
		skew   string
		status int
	}{{"3 s", 503}, {"0.5 s", 200}, {"-3 s", 503}, {"0", 200}} {
		s.postgres.Query(s.database, "UPDATE skew SET by = '"+step.skew+"'")
		r.awaitGet("/readyz", step.status)
		r.Get("/healthz").Is(http.StatusOK)
	}
}
