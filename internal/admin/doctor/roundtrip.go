package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/kiln-log/kiln/internal/client"
)

func (e *exam) checkRoundTrip(ctx context.Context) Finding {
	switch {
	case !e.RoundTrip:
		return skipped("--round-trip adds one entry, for good, and reads it back")
	case !e.kind.Verbatim:
		return skipped("this log takes no made-up entry; try `kiln add` with a real one")
	case e.checkpoint == nil:
		return skipped(noCheckpoint)
	}
	writer, err := e.Source.Writer(e.about, e.Token)
	if err != nil {
		return failed("give the URL of the write side", "%v", err)
	}

	start := time.Now()
	entry := fmt.Appendf(nil, "kiln doctor %s", rand.Text())
	answer, err := writer.Post(ctx, e.kind.AddRoute, "application/octet-stream", entry)
	if client.Unauthorized(err) {
		return failed("put a writer's token in KILN_TOKEN, or give --token-file", "%v", err)
	} else if errors.Is(err, client.ErrPlainHTTP) {
		return failed("give the log's https URL", "%v", err)
	} else if err != nil {
		return failed("if the log is active, "+fixSequencer, "the entry was not acknowledged: %v", err)
	}
	acknowledged := time.Since(start)

	const fixProxy = "check that both sides belong to one log, and that nothing in front of them alters or caches what passes"
	index, err := strconv.ParseUint(string(answer), 10, 62)
	if err != nil {
		return failed(fixProxy, "add answered %.80q, which is not an index", answer)
	}
	served, err := e.covering(ctx, int64(index)+1)
	if err != nil {
		return failed(fixProxy, "%v", err)
	}
	leaf, err := e.reader().Leaf(ctx, served.Tree, int64(index))
	if err != nil {
		return failed(fixProxy, "add answered index %d, which can't be read back: %v", index, err)
	}
	if !bytes.Equal(leaf.Entry, entry) {
		return failed(fixProxy, "add answered index %d, but another entry is there", index)
	}
	return ok("entry %d was acknowledged in %s, and read back verified in %s", index, acknowledged.Round(time.Millisecond), time.Since(start).Round(time.Millisecond))
}
