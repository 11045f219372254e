package doctor

import (
	"context"
	"math/rand/v2"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

const (
	// briefly is the most that anything which can change may be cached.
	briefly = time.Second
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
	if _, longest, stated := checkpoint.lifetime(); !stated || longest > briefly {
		return failed(fixHeaders, "the checkpoint has Cache-Control %.80q, and must be cached for a second at most", checkpoint.header.Get("Cache-Control"))
	}
	// Age counts whole seconds, so it can be one over.
	if checkpoint.age() > briefly+time.Second {
		return failed("set the CDN's minimum TTL to 0", "a cache has held the checkpoint for %s, against its Cache-Control", checkpoint.age())
	}
	label := checkpoint.header.Get("Content-Type")
	if media, params, _ := mime.ParseMediaType(label); media != "text/plain" || !strings.EqualFold(params["charset"], "utf-8") {
		return failed(fixHeaders, "the checkpoint has Content-Type %.80q, not text/plain; charset=utf-8", label)
	}

	if e.status != nil {
		status := e.ask(ctx, "/status")
		if _, longest, _ := status.lifetime(); max(longest, status.age()-time.Second) > briefly {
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
	if shortest, _, _ := tile.lifetime(); shortest < minTileLifetime {
		return warning(fixHeaders, "tiles have Cache-Control %.80q; they never change, so that wastes requests", tile.header.Get("Cache-Control"))
	}
	return ok("the checkpoint is cached for a second at most, and tiles for long")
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
	if _, longest, _ := missing.lifetime(); longest > briefly {
		return failed(fix, "a missing tile's 404 may be cached for %s", longest)
	}
	// A CDN keeps errors by its own setting, which shows only in a later Age.
	if missing.header.Get("Via")+missing.header.Get("X-Cache")+missing.header.Get("Age") != "" {
		wait.Unless(ctx, 3*briefly, nil)
		missing = e.get(ctx, url)
		if missing.age() > briefly {
			return failed(fix, "a cache served a missing tile's 404 again after %s", missing.age())
		}
	}
	return ok("a missing tile answers 404, with no sign that it is kept")
}
