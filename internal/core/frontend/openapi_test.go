package frontend_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// A described operation has a pattern for its paths. kin-openapi's routers won't
// do, as a tile's index holds slashes, and lookup takes all that follows it.
type described struct {
	*routers.Route
	pattern *regexp.Regexp
}

var description = sync.OnceValue(func() (all []described) {
	doc, err := openapi3.NewLoader().LoadFromFile("../../../docs/openapi.yaml")
	if err == nil {
		err = doc.Validate(context.Background())
	}
	if err != nil {
		panic(fmt.Sprint("docs/openapi.yaml: ", err))
	}
	for _, path := range doc.Paths.InMatchingOrder() {
		// Package cosigner answers these, and is held to them.
		if strings.HasPrefix(path, "/witness/") {
			continue
		}
		pattern := regexp.MustCompile(`{\w+}`).ReplaceAllString(strings.NewReplacer("{n}", ".+", "/{hash}", "(?s:/.*)?", ".", `\.`).Replace(path), `[^/]+`)
		item := doc.Paths.Value(path)
		for method, operation := range item.Operations() {
			route := &routers.Route{Spec: doc, Path: path, PathItem: item, Method: method, Operation: operation}
			all = append(all, described{route, regexp.MustCompile("^" + pattern + "$")})
		}
	}
	return all
})

func (s *site) checkDescribed(r *http.Request, a logtest.Answer) {
	a.Has("Access-Control-Allow-Origin: *", "X-Content-Type-Options: nosniff")
	if isOTLP := strings.HasSuffix(r.URL.Path, "/v1/logs"); isOTLP && a.Header.Get("Content-Type") == "application/x-protobuf" {
		a.Has("Content-Type: " + r.Header.Get("Content-Type"))
	} else if a.Status >= 400 && (isOTLP || strings.HasSuffix(r.URL.Path, "/"+rekortest.Route)) {
		a.Has("Content-Type: application/json").Is(a.Status, `"message":"`)
	} else if a.Status >= 400 {
		a.Has("Content-Type: application/problem+json").Is(a.Status, fmt.Sprintf(`"status":%d,"detail":"`, a.Status))
	}
	// The description's introduction covers these spellings, and all that is below.
	path := strings.TrimSuffix(r.URL.Path, "index.html")
	if path == "/logs/" {
		path = "/logs"
	} else if strings.Count(path, "/") == 2 {
		path += "/"
	}
	for _, d := range description() {
		if d.Method != r.Method || !d.pattern.MatchString(path) {
			continue
		}
		s.seen.Store(fmt.Sprint(d.Operation.OperationID, " ", a.Status), true)
		err := openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, Route: d.Route},
			Status:                 a.Status, Header: a.Header, Body: io.NopCloser(bytes.NewReader(a.Body)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		})
		if err != nil {
			a.T.Errorf("%s: the %d isn't as described: %.500v", a.To, a.Status, err)
		}
		return
	}
	if a.Status != 404 && a.Status != 405 && r.Method != http.MethodOptions && r.Method != http.MethodHead {
		a.T.Errorf("%s: got %d from a route that isn't described", a.To, a.Status)
	}
}

const asEraser = "Authorization: Bearer eraser"

// newTrailSite has the public trail "audit", with some more settings, and the private one "hidden".
func (s *site) newTrailSite(st store.Store, settings string) *site {
	p := newSite(s.T, st, fmt.Sprintf(`logs:
  audit: {origin: example.com/audit, kind: trail, writers: anyone, readers: anyone, erasers: %[1]s, search: {fields: [user]}, %[3]s}
  hidden: {origin: example.com/hidden, kind: trail, writers: anyone, readers: %[2]s, erasers: %[1]s}
`, privatetest.Members("eraser"), privatetest.Members("reader"), settings))
	p.Seen = s.checkDescribed
	return p
}

func (s *site) seeTrailAnswers() {
	const erasure = `{"indexes": [0], "reason": "a test"}`
	p := s.newTrailSite(store.Store{}, "retention: 1h")
	erase := func(body string, headers ...string) logtest.Answer {
		return p.Post("audit/erase", body, append(headers, isJSON, asEraser)...)
	}
	erase(erasure).Is(400, "no entry 0")
	p.Post("audit/add?proof=1", `{"user":"ann"}`, "Idempotency-Key: 1").Is(200)
	if added := p.Post("audit/add", "b", wantJSON).Want(200); bytes.Contains(added, []byte("leaf_hash")) {
		s.T.Errorf("a trail's answer is %s", added)
	}
	s.Post("demo/add", "a", wantJSON).Is(200, `"leaf_hash":"`+leafHash("a"))

	p.Post("audit/erase", erasure, isJSON).Is(401)
	p.Post("hidden/erase", erasure, isJSON, privatetest.Reader).Is(401)
	s.Post("demo/erase", erasure, isJSON, asEraser).Is(404)
	erase(`{"indexes": [0], "reason": " "}`).Is(400)
	erase(strings.Replace(erasure, "a test", strings.Repeat("a", 4097), 1)).Is(413)
	erase(erasure, "Content-Encoding: br").Is(415)
	p.Do(p.Request(http.MethodPost, "audit/erase", iotest.ErrReader(os.ErrDeadlineExceeded), isJSON, asEraser)).Is(408)
	p.failing(store.ErrBusy, "").Post("audit/erase", erasure, isJSON, asEraser).Is(503)
	erase(erasure).Is(200, `{"index":2}`)
	p.Pause()
	erase(erasure, async).Is(202)
	erase(erasure).Is(504)
	p.Resume()
	time.Sleep(10 * time.Second)
	p.Post("audit/add?proof=1", `{"user":"ann"}`, "Idempotency-Key: 1").Is(410)
	p.wantDescribedBodies(`"finished_below":5,`, `"expires_at":`)

	file := strings.TrimPrefix(must.Get(p.Store.Objects.List(s.T.Context(), store.PublicKey("audit", bodies.Root), "", 1))[0].Key, store.PublicKey("audit", ""))
	p.Get("audit/" + file).Is(200)
	p.Get("audit/" + must.Get(search.Parse(p.Get("audit/" + search.StatementPath).Want(200))).Cover[0].Paths()[0]).Is(200).Has("Cache-Control: " + bodies.CacheControl)
	time.Sleep(62 * time.Minute)
	p.Get("audit/" + bodies.ExpiredPath).Is(200)
	for _, path := range []string{file, bodies.ExpiredPath} {
		p.Get("hidden/" + path).Is(401)
		p.Get("hidden/"+path, privatetest.Reader).Is(404)
		p.failing(store.ErrBusy, "").Get("audit/" + path).Is(503)
		p.With(func(o *frontend.Options) { o.ReadsAt = "https://read.example" }).Get("audit/" + path).Is(307)
	}

	p.Pause()
	p = s.newTrailSite(p.Store, "retention: 60s, hold: true")
	time.Sleep(10 * time.Second)
	erase(erasure).Is(409)
	p.wantDescribedBodies(`"hold":true`, `"waiting_until":`)

	p.Pause()
	p = s.newTrailSite(store.Store{}, "")
	p.Pause()
	must.Get(logstore.New(p.Store, p.Log("audit")).UpdateStatus(s.T.Context(), func(status *logstore.Status) { status.Sealed = true }))
	erase(erasure).Is(403)
}

func (s *site) seeShippersAnswers() {
	p := newSite(s.T, store.Store{}, shippersYAML)
	p.Seen = s.checkDescribed
	for _, w := range []struct {
		route, media, body string
		status             int
	}{{"ingest", isLines, "a\n", 202}, {"v1/logs", isJSON, otlpJSON("a"), 200}, {"v1/logs", isProtobuf, "", 200}} {
		path := "open/" + w.route
		p.Post(path, w.body, w.media).Is(w.status)
		p.Post(path, "not gzip", w.media, isGzip).Is(400)
		p.Post("closed/"+w.route, w.body, w.media).Is(401)
		s.Post("demo/"+w.route, w.body, w.media).Is(404)
		p.Do(p.Request(http.MethodPost, path, &source{n: 33 << 20}, w.media)).Is(413)
		p.Post(path, w.body, w.media, "Content-Encoding: br").Is(415)
		// A shipper would drop its batch at the 408 or the 403 that others get.
		p.Do(p.Request(http.MethodPost, path, iotest.ErrReader(os.ErrDeadlineExceeded), w.media)).Is(503)
		p.Post("frozen/"+w.route, w.body, w.media).Is(503, "frozen").Has("Retry-After: 60")
	}
}

// wantDescribedBodies checks the trail's status. The description allows fields that it doesn't
// name, for later versions.
func (s *site) wantDescribedBodies(parts ...string) {
	s.T.Helper()
	named := description()[0].Spec.Components.Schemas["Bodies"].Value.Properties
	for field := range logtest.Decode[struct{ Bodies map[string]any }](s.Get("audit/status").Is(200, parts...)).Bodies {
		if named[field] == nil {
			s.T.Errorf("the status's bodies.%s isn't described", field)
		}
	}
}

// The other direction, that each answer is described, is checked in every test.
func TestEveryDescribedAnswerIsGiven(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		broken := s.failing(store.ErrBusy, "")
		gateway := s.With(func(o *frontend.Options) { o.ReadsAt = "https://read.example" })
		writes := []struct{ log, route, media, body string }{
			{"demo", "add", isBinary, "a"},
			{"demo", "add-batch", isJSON, logtest.Batch("a")},
			{"certs", "ct/v1/add-chain", isJSON, string(s.ca.Cert(1).Body())},
			{"certs", "ct/v1/add-pre-chain", isJSON, string(s.ca.Precert(1).Body())},
			{"sigs", rekortest.Route, isJSON, rekortest.Ed25519("").Sign("a").Request()},
		}
		for _, w := range writes {
			path := w.log + "/" + w.route
			s.Post(path, w.body, w.media).Is(cmp.Or(map[string]int{"sigs": 201}[w.log], 200))
			s.Post(path, w.body, w.media, "Content-Length: 0").Is(400)
			s.Post("other/"+w.route, w.body, w.media).Is(404)
			s.Do(s.Request(http.MethodPost, path, iotest.ErrReader(os.ErrDeadlineExceeded), w.media)).Is(408)
			s.Do(s.Request(http.MethodPost, path, &source{n: 5 << 20}, w.media)).Is(413)
			s.Post(path, w.body, w.media, "Content-Encoding: br").Is(415)
			broken.Post(path, w.body, w.media).Is(503)

			s.Pause()
			log := s.Log(w.log)
			private := s.Log("private")
			log.Writers, log.Frozen = private.Writers, true
			s.Post(path, w.body, w.media).Is(401)
			s.Post(path, w.body, w.media, asCI).Is(403)
			log.Writers, log.Frozen = nil, false
			s.Post(path, w.body, w.media, async).Is(202)
			url := s.Post(path, w.body, w.media).Is(504).Location()
			s.Get(url).Is(202)
			broken.Get(url).Is(503)
			s.Resume()
			time.Sleep(10 * time.Second)
			s.Get(url).Is(200)
			s.Get(url+"?duplicates=1").Is(200, `"duplicates":[`)
			s.Get(url + "?duplicates=yes").Is(400)
		}
		s.Pause()
		parked := s.Post("demo/add", "b", async).Location()
		s.damageQueue("demo")
		s.Resume()
		s.wantSize("demo", 1)
		s.Get(parked).Is(410)
		s.Get("demo/tickets/x").Is(404)
		s.Get("demo/lookup/x").Is(400)
		s.Get("/logs").Is(200)
		s.Get("certs/ct/v1/get-roots").Is(200)
		s.Get("demo/ct/v1/get-roots").Is(404)
		for i, path := range []string{
			"demo/status", "demo/lookup/" + leafHash("a"),
			"demo/", "demo/checkpoint", "demo/log.json", "demo/tile/0/000.p/1", "demo/tile/entries/000.p/1",
			"sigs/trusted_root.json", "sigs/signing_config.json",
			"certs/log.v3.json", "certs/tile/data/000.p/2", fmt.Sprintf("certs/issuer/%x", sha256.Sum256(s.ca.Path()[0])),
		} {
			s.Get(path).Is(200)
			s.Get("no-" + path).Is(404)
			broken.Get(path).Is(503)
			if i >= 2 {
				gateway.Get(path).Is(307)
			}
		}
		s.seePrivateAnswers()
		s.seeIndexAnswers()
		s.seeTrailAnswers()
		s.seeShippersAnswers()

		for _, d := range description() {
			for status := range d.Operation.Responses.Map() {
				// API Gateway gives the 429, before the handler is called.
				if _, seen := s.seen.Load(d.Operation.OperationID + " " + status); !seen && status != "429" {
					t.Errorf("%s %s never gave the described %s", d.Method, d.Path, status)
				}
			}
		}
	})
}
