package doctor

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// checkPrivacy asks as a stranger, each time just after a reader, whose answer a
// cache may have kept.
func (e *exam) checkPrivacy(ctx context.Context) Finding {
	if !e.about.Private {
		return notApplicable
	}
	const fix = "let nothing but Kiln serve or cache this log's files, and deploy the template unchanged; take what it holds as seen"
	// A redirect may itself hold a pass, so it isn't followed.
	stranger := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	given := func(url string) bool {
		a := e.probe(ctx, stranger.Do, http.MethodGet, url, http.Header{})
		return a.status/100 == 2 || strings.Contains(a.header.Get("Location"), "pass=")
	}

	files := []string{"/checkpoint"}
	if tile := e.someTile(); tile != "" {
		files = append(files, strings.TrimPrefix(tile, e.reads))
	}
	madeUpPass := fmt.Sprintf("?pass=%d.%064d", e.Now().Add(time.Minute).Unix(), 0)
	reads, _ := url.Parse(e.reads)
	asPublic := reads.Scheme + "://" + reads.Host + "/logs/" + path.Base(reads.Path)
	for _, file := range files {
		a := e.get(ctx, e.reads+file)
		directives := a.list("Cache-Control")
		if a.status == http.StatusOK && !slices.Contains(directives, "private") && !slices.Contains(directives, "no-store") {
			return failed(fixHeaders, "%s has Cache-Control %.80q, which lets a shared cache keep it", a.url, a.header.Get("Cache-Control"))
		}
		places := []string{e.reads + file, e.reads + file + madeUpPass}
		if e.reads != e.writes {
			places = append(places, e.writes+file, asPublic+file)
		}
		if i := slices.IndexFunc(places, given); i >= 0 {
			return failed(fix, "a request with no token gets %s", places[i])
		}
	}
	for _, route := range []string{"/status", "/pass"} {
		e.ask(ctx, route)
		if given(e.writes + route) {
			return failed(fix, "a request with no token gets %s", e.writes+route)
		}
	}
	if given(e.writes + "/log.json") {
		return warning("list the log's writers", "a request with no token gets log.json, as it does where anyone may write")
	}
	return ok("a request with no token gets nothing, and no shared cache may keep a reader's files")
}
