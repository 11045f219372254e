package doctor

import (
	"context"
	"net/http"
	"strings"
)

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
