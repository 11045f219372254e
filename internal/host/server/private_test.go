package server

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// servePrivate puts a new server behind a site, as a restart would. It goes round
// Run, whose key for passes can't be had.
func servePrivate(t *testing.T, site *privatetest.Site, data string, storage store.Store, readers string) (stop func()) {
	c := must.Get(config.Load(filepath.Join(must.Dir(t, privatetest.Files(readers)), "logs.yaml"), kinds.All()))
	web := httptest.NewUnstartedServer(nil)
	url := "http://" + web.Listener.Addr().String()
	s := newServer(Options{Config: c, Data: data, Logger: logtest.Quiet()}, Site{URL: url}, inFolder(data, storage))
	r := s.build(t.Context(), c, logtest.Keys())
	t.Log(r.manager.LoadAll(t.Context()))
	s.start(t.Context(), r)
	web.Config.Handler = s
	web.Start()
	site.Client, site.Objects, site.PassKey = logtest.At(t, url), storage.Objects, s.passKey
	stop = func() { web.Close(); r.manager.Stop() }
	t.Cleanup(stop)
	return stop
}

func TestOnlyItsReadersGetAnythingOfAPrivateLog(t *testing.T) {
	data, site := t.TempDir(), &privatetest.Site{}
	storage := backends.Folder(t, data).Store()
	publicPages := func(public string) {
		t.Helper()
		for _, page := range []string{"/", "/metrics"} {
			if found := regexp.MustCompile(`audit|certs|kiln_ct_|kiln_private_`).Find(site.Get(page).Want(http.StatusOK, public)); found != nil {
				t.Errorf("%s shows %q", page, found)
			}
		}
	}
	stop := servePrivate(t, site, data, storage, privatetest.Members("reader"))
	site.Check(t)
	publicPages("open")
	if scrape := site.Get("/metrics").Body; regexp.MustCompile(`code="401"`).Match(scrape) {
		t.Error("/metrics counts the answers of private logs")
	}
	own := site.Get("/logs/audit/metrics", privatetest.Reader).Has("Cache-Control: private, no-store").
		Want(http.StatusOK, `kiln_entries_total{log="audit"} 301`, `kiln_halted{log="audit"} 0`, `kiln_private_http_responses_total{code="401",log="audit"}`)
	if found := regexp.MustCompile(`"audit-2"|"certs"|"open"|go_`).Find(own); found != nil {
		t.Errorf("a private log's metrics show %q", found)
	}
	// Only a file that is streamed can be had in part.
	site.Get("/logs/audit/tile/entries/000", privatetest.Reader, "Range: bytes=2-9").Is(http.StatusPartialContent, privatetest.Secret)
	// A width that no round wrote is cut from a wider one, for readers alone.
	site.Get("/logs/audit/tile/entries/001.p/1", privatetest.Reader).Gives(logtest.Bundle(privatetest.Secret + " 256")).Has("Accept-Ranges: bytes")
	site.Get("/logs/audit/tile/entries/001.p/1").Is(http.StatusUnauthorized)

	stop()
	stop = servePrivate(t, site, data, storage, "anyone")
	site.CheckShut(t)
	publicPages("open")

	stop()
	var spy logtest.Spy
	spy.Fail(store.ErrBusy, "State.Get")
	stop = servePrivate(t, site, data, spy.On(storage), "anyone")
	publicPages("open")

	stop()
	spy.Fail(store.ErrBusy, "")
	servePrivate(t, site, data, spy.On(storage), "anyone")
	publicPages("")
}
