package frontend_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

var (
	writeRoutes = []string{"add", "add-batch", "ct/v1/add-chain", "ct/v1/add-pre-chain"}
	askRoutes   = []string{"status", "tickets/x", "lookup/" + leafHash(""), "ct/v1/get-roots"}
	readRoutes  = []string{"", "checkpoint", "log.json", "log.v3.json", "tile/0/000", "tile/entries/000.p/1", "tile/data/000", "issuer/" + leafHash("")}
)

func TestUnknownLogIs404BeforeAnyStorageCall(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		for _, readsAt := range []string{"", "https://read.example"} {
			// With no store and no waker, any call of them panics.
			bare := s.With(func(o *frontend.Options) { o.Store, o.Waker, o.ReadsAt = store.Store{}, nil, readsAt })
			for _, log := range []string{"other", "Demo", "demo_0", "..", "demo%00"} {
				for _, routes := range [][]string{writeRoutes, askRoutes, readRoutes} {
					for _, route := range routes {
						for _, method := range []string{"GET", "POST", "OPTIONS"} {
							bare.Send(method, log+"/"+route).Is(404, "no log named")
						}
					}
				}
			}
			for _, path := range []string{
				"/", "/logsdemo", "/private/seed", "demo/nothing", "demo/add/", "demo/ct/v1/get-roots", "demo/tile/data/000", "demo/tile/0/0",
				"demo/../plain/checkpoint", "demo/tile/../../../../private/seed", "certs/issuer/../../../x", "certs/add", "certs/add-batch",
			} {
				bare.Get(path).Is(404)
			}
			s.Get("/logs").Gives(`{"logs":["demo","plain","small","frozen","private","certs","sigs"]}`)
		}
	})
}

func TestWrongMethodNamesTheRightOne(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		for _, path := range []string{"demo/add", "demo/add-batch", "certs/ct/v1/add-chain", "certs/ct/v1/add-pre-chain"} {
			for _, method := range []string{"GET", "PUT", "DELETE"} {
				s.Send(method, path).Is(405, "POST").Has("Allow: POST, OPTIONS")
			}
		}
		for _, path := range []string{"/logs", "demo/status", "demo/tickets/x", "demo/lookup/x", "demo/checkpoint", "demo/tile/0/000", "certs/ct/v1/get-roots"} {
			s.Post(path, "a").Is(405, "GET").Has("Allow: GET, HEAD, OPTIONS")
		}
		s.Send("HEAD", "demo/checkpoint").Is(200)
		s.wantSize("demo", 0)
	})
}

// That each answer allows any origin is checked with its description.
func TestScriptsOfOtherOriginsCanWrite(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Send("OPTIONS", "private/add", "Origin: https://app.example", "Access-Control-Request-Method: POST").Is(204).Has(
			"Access-Control-Allow-Methods: POST, OPTIONS",
			"Access-Control-Allow-Headers: Authorization, Content-Digest, Content-Encoding, Content-Type, Idempotency-Key, Prefer")
		s.Send("OPTIONS", "demo/checkpoint").Is(204).Has("Access-Control-Allow-Methods: GET, HEAD, OPTIONS")
		s.Post("demo/add", "a", async).Is(202).Has("Access-Control-Expose-Headers: Location, Retry-After, Preference-Applied")
	})
}

func TestReadSideHasItsHeaders(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		const forever = "Cache-Control: public, max-age=31536000, immutable"
		s.Get("plain/tile/0/000").Is(404).Has("Cache-Control: no-store")
		s.Post("plain/add-batch", logtest.Bundle(make([]string, 257)...), isBinary).Is(200)
		s.Get("plain/checkpoint").Is(200, "example.com/plain\n257\n").Has("Content-Type: text/plain; charset=utf-8", "Cache-Control: public, max-age=1")
		for path, size := range map[string]int{"0/000": 8192, "0/001.p/1": 32, "1/000.p/1": 32, "entries/000": 512, "entries/001.p/1": 2} {
			s.Get("plain/tile/"+path, "Accept-Encoding: gzip").Is(200).Has(forever, isBinary, fmt.Sprint("Content-Length: ", size), "Content-Encoding: ")
		}
		about := logtest.Decode[kind.About](s.Get("plain/log.json").Is(200).Has(isJSON))
		if about.Origin != "example.com/plain" || about.Kind != "bytes" || len(about.Keys) != 1 || !strings.HasPrefix(about.Keys[0], about.Origin+"+") ||
			about.SubmissionURL != "https://write.example/logs/plain" || about.MonitoringURL != "https://read.example/logs/plain" {
			t.Errorf("log.json is %+v", about)
		}
		s.Get("plain").Is(307).Has("Location: /logs/plain/")
		s.Get("plain/").Gives("<!doctype html>").Has("Content-Type: text/html; charset=utf-8")

		s.Post("certs/ct/v1/add-chain", string(s.ca.Cert(1).Body())).Is(200)
		plain := s.Get("certs/tile/data/000.p/1", "Accept-Encoding: gzip;q=0").Is(200).Has(forever, "Content-Encoding: ", "Vary: Accept-Encoding")
		z, err := gzip.NewReader(bytes.NewReader(s.Get("certs/tile/data/000.p/1", "Accept-Encoding: br, GZIP").Has("Content-Encoding: gzip").Body))
		must.OK(t, err)
		unzipped, err := io.ReadAll(z)
		must.OK(t, err)
		plain.Gives(string(unzipped))
	})
}

func TestWriteSideRedirectsReads(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		gateway := s.With(func(o *frontend.Options) { o.ReadsAt, o.Store.Objects = "https://read.example", nil })
		for _, path := range []string{"demo/", "demo/checkpoint", "demo/log.json", "demo/tile/0/x001/234.p/5", "demo/tile/entries/000", "certs/tile/data/000", "certs/issuer/" + leafHash("")} {
			gateway.Get(path).Is(307).Has("Location: https://read.example/logs/" + path)
		}
		gateway.Get("demo").Is(307).Has("Location: https://read.example/logs/demo/")
		gateway.Post("demo/add", "a").Gives("0")
	})
}

func TestUsersTextStaysText(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		const text = "<script>\"\r\nSet-Cookie: x\x1b[2J\u202e%s\xff"
		inPath := url.PathEscape(text)
		gateway := s.With(func(o *frontend.Options) { o.ReadsAt = "https://read.example" })
		for _, a := range []logtest.Answer{
			s.Get(inPath + "/status").Is(404), s.Get("demo/" + inPath).Is(404), s.Get("demo/tickets/" + inPath).Is(404),
			s.Get("demo/lookup/" + inPath).Is(400), s.Post("demo/add?proof="+inPath, "a").Is(400),
			s.Post("demo/add", "a", "Content-Encoding: "+text).Is(415), s.Post("demo/add", "a", "Content-Length: "+text).Is(400),
			s.Post("demo/add", "a", "Content-Digest: "+text).Is(400), s.Post("certs/ct/v1/add-chain", text).Is(400),
			gateway.Get("demo/" + inPath + ".json").Is(404), gateway.Get("certs/issuer/" + inPath).Is(404),
			s.Get(strings.Repeat("a", 10_000)).Is(404), s.Get("demo/" + strings.Repeat("a", 10_000)).Is(404),
		} {
			detail := must.Decode[struct{ Detail string }](t, a.Has("Location: ").Body).Detail
			if len(detail) > 300 || strings.Contains(detail, "%!") || strings.ContainsFunc(detail, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%s: the detail is %q", a.To, detail)
			}
		}
		s.Post("demo/add", "<html><script>", "Content-Type: text/html").Gives("0")
		s.Get("demo/tile/entries/000.p/1").Has(isBinary, "X-Content-Type-Options: nosniff")
	})
}

func TestStorageErrorsGoToTheOperatorAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		for _, cause := range []error{errors.New("denied"), syscall.ENOTSUP} {
			var logged bytes.Buffer
			var spy logtest.Spy
			spy.Fail(fmt.Errorf("secret-bucket: %w", cause), "")
			broken := s.With(func(o *frontend.Options) {
				o.Store, o.Logger = spy.On(o.Store), slog.New(slog.NewTextHandler(&logged, nil))
			})
			r := s.Request(http.MethodPost, "private/add", strings.NewReader("a"), asCI)
			a := broken.Do(r.WithContext(frontend.WithRequestID(t.Context(), "request-7"))).Is(503, "request-7")
			line := logged.String()
			if strings.Contains(string(a.Body), "secret-bucket") || !strings.Contains(line, "secret-bucket") || !strings.Contains(line, "log=private request_id=request-7") || strings.Contains(line, "ci-token") {
				t.Errorf("the writer got %q, and the operator %q", a.Body, line)
			}
		}
	})
}
