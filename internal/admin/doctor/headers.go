package doctor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

const (
	// maxMutableAge is the longest that a file which can change may be cached.
	maxMutableAge = time.Second
	// minTileLifetime is far below the year that Kiln asks for.
	minTileLifetime = 24 * time.Hour
)

const (
	fixReach   = "check that the server is up, and that nothing in front of it blocks the request"
	fixHeaders = "pass on the headers that Kiln sets, or set the same in the server or CDN in front"
)

// someTile returns the URL of a tile that exists and is never deleted, or of
// the partial one if there is no full tile yet. It is "" if there is neither.
func (e *exam) someTile() string {
	if e.checkpoint == nil || e.checkpoint.Tree.N == 0 {
		return ""
	}
	return e.reads + "/" + tiles.At(0, 0, e.checkpoint.Tree.N).Path("")
}

// absentTile returns the URL of a tile that no log will reach, so that a cached
// 404 for it does no harm, and that no earlier run has asked for.
func (e *exam) absentTile() string {
	return e.reads + "/" + tiles.Tile{Index: 1<<48 + rand.Int64N(1<<48), Width: tiles.Width}.Path("")
}

func (e *exam) checkCaching(ctx context.Context) Finding {
	checkpoint := e.get(ctx, e.reads+"/checkpoint")
	if checkpoint.status != http.StatusOK {
		return skipped(noCheckpoint)
	}
	if _, longest, stated := checkpoint.lifetime(); !stated || longest > maxMutableAge {
		return failed(fixHeaders, "the checkpoint has Cache-Control %.80q, and must be cached for a second at most", checkpoint.header.Get("Cache-Control"))
	}
	// Age counts whole seconds, so it can be one over.
	if checkpoint.age() > maxMutableAge+time.Second {
		return failed("set the CDN's minimum TTL to 0", "a cache has held the checkpoint for %s, against its Cache-Control", checkpoint.age())
	}
	label := checkpoint.header.Get("Content-Type")
	if media, params, _ := mime.ParseMediaType(label); media != "text/plain" || !strings.EqualFold(params["charset"], "utf-8") {
		return failed(fixHeaders, "the checkpoint has Content-Type %.80q, not text/plain; charset=utf-8", label)
	}

	if e.status != nil {
		status := e.ask(ctx, "/status")
		if _, longest, _ := status.lifetime(); max(longest, status.age()-time.Second) > maxMutableAge {
			return failed("turn off caching in front of the write side", "the write side's status is cached for %s or more, so its tickets and lookups may be too", max(longest, status.age()))
		}
	}

	if e.someTile() == "" {
		return ok("the checkpoint is cached for a second at most, and there is no tile to try")
	}
	tile := e.get(ctx, e.someTile())
	if tile.status != http.StatusOK {
		return failed("run `kiln audit` to find what else is missing", "%s answers %d", tile.url, tile.status)
	}
	if body := e.someBody(ctx); body.status == http.StatusOK {
		if _, longest, stated := body.lifetime(); !stated || max(longest, body.age()-time.Second) > time.Minute {
			return failed(fixHeaders, "bodies have Cache-Control %.80q, and must be cached for a minute at most, or an erased one lingers", body.header.Get("Cache-Control"))
		}
	}
	// The warning comes last, so that it hides no failure.
	if shortest, _, _ := tile.lifetime(); shortest < minTileLifetime {
		return warning(fixHeaders, "tiles have Cache-Control %.80q; they never change, so that wastes requests", tile.header.Get("Cache-Control"))
	}
	return ok("the checkpoint is cached for a second at most, and tiles for long")
}

// someBody asks for the file of the last entry's body, if that is kept apart.
func (e *exam) someBody(ctx context.Context) (found answer) {
	if !e.kind.Format.Layout().Bodies {
		return found
	}
	n := (e.checkpoint.Tree.N - 1) / tiles.Width
	if leaves, err := e.reader().Snapshot(ctx, e.checkpoint.Tree).Bundle(ctx, n); err == nil {
		runs := bodies.Runs(n, leaves)
		if found = e.get(ctx, e.reads+"/"+runs[len(runs)-1].Path()); found.status == http.StatusNotFound {
			found = e.get(ctx, e.reads+"/"+bodies.MergedPath(n))
		}
	}
	return found
}

// checkMissing matters because a reader may ask for a tile just before it exists.
func (e *exam) checkMissing(ctx context.Context) Finding {
	const fix = "cache errors for a second at most; in CloudFront, set ErrorCachingMinTTL to 0 for 403 and 404"
	url := e.absentTile()
	missing := e.get(ctx, url)
	switch {
	case missing.status == http.StatusForbidden:
		return failed("let the CDN list the bucket (s3:ListBucket), or S3 hides every 404", "a missing tile answers 403, not 404")
	case missing.status != http.StatusNotFound:
		return failed("serve no fallback page below the log's URL", "a missing tile answers %d, not 404", missing.status)
	}
	if _, longest, _ := missing.lifetime(); longest > maxMutableAge {
		return failed(fix, "a missing tile's 404 may be cached for %s", longest)
	}
	// A CDN keeps errors by its own setting, which shows only in a later Age.
	if missing.header.Get("Via")+missing.header.Get("X-Cache")+missing.header.Get("Age") != "" {
		wait.Unless(ctx, 3*maxMutableAge, nil)
		missing = e.get(ctx, url)
		if missing.age() > maxMutableAge {
			return failed(fix, "a cache served a missing tile's 404 again after %s", missing.age())
		}
	}
	return ok("a missing tile answers 404, with no sign that it is kept")
}

const fixCORS = "send Access-Control-Allow-Origin: * once on every answer, errors too; Kiln does, so look at what stands in front of it"

func (e *exam) checkReadCORS(ctx context.Context) Finding {
	// A page must see a 404 as one, to fall back from a partial tile to the full.
	for _, url := range []string{e.reads + "/checkpoint", e.reads + "/log.json", e.someTile(), e.absentTile()} {
		if url == "" {
			continue
		}
		a := e.get(ctx, url)
		if !a.allowsAnyOrigin() {
			return failed(fixCORS, "a page on another origin can't read the %d of %s", a.status, url)
		}
	}
	return ok("a page on any origin can read the log")
}

func (e *exam) checkWriteCORS(ctx context.Context) Finding {
	const fix = "pass OPTIONS requests on to Kiln, and its Access-Control headers back"
	if e.status == nil {
		return skipped("the write side gave no status to go by")
	}
	route := "/" + e.kind.AddRoute
	sent := []string{"authorization", "content-digest", "content-type", "idempotency-key", "prefer"}
	preflight := e.probe(ctx, http.DefaultClient.Do, http.MethodOptions, e.writes+route, http.Header{
		"Access-Control-Request-Method":  {http.MethodPost},
		"Access-Control-Request-Headers": {strings.Join(sent, ",")},
	})
	if preflight.status/100 != 2 || !preflight.allowsAnyOrigin() {
		return failed(fix, "the preflight for %s answers %d, and doesn't allow another origin", preflight.url, preflight.status)
	}
	if lacking := preflight.lacks("Access-Control-Allow-Headers", sent...); len(lacking) > 0 {
		return failed(fix, "a page on another origin may not send %s", strings.Join(lacking, ", "))
	}

	// A GET of the route is refused, so it adds nothing, and shows an error's headers.
	refusal := e.ask(ctx, route)
	if !refusal.allowsAnyOrigin() {
		return failed(fixCORS, "a page on another origin can't read the %d of %s", refusal.status, refusal.url)
	}
	if lacking := refusal.lacks("Access-Control-Expose-Headers", "location", "retry-after"); len(lacking) > 0 {
		return failed(fix, "a page on another origin can't see %s, so it can't follow a ticket or back off", strings.Join(lacking, " or "))
	}
	return ok("a page on any origin can write to the log")
}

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
