package trail

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/events"
	"github.com/kiln-log/kiln/internal/kind/ingest"
)

const (
	maxReason = 4096
	// maxEraseRequest has room for the most indexes, each on a line of its own.
	maxEraseRequest = 4 << 20
)

func (l log) Routes() []kind.Route {
	routes := ingest.Routes(l.settings, l.plain.Routes())
	for i, route := range routes {
		routes[i].Submit = func(r kind.Request) (kind.Submission, error) {
			submission, err := route.Submit(r)
			if err != nil {
				return submission, err
			}
			// The answer keeps nothing else of the request, so that a body can be freed once it is queued.
			answer, stored := submission.Answer, r.Stored
			submission.Answer = func(o kind.Outcome) (kind.Response, error) { return answer(provingFromFiles(o, stored)) }
			submission.Prefix = queuedHeader(r.Sender, "", 0)
			return submission, events.RefuseOddSender(r.Sender)
		}
	}
	return append(routes, kind.Route{Path: "erase", Submit: l.erase, MaxBody: maxEraseRequest, ForErasers: true})
}

// provingFromFiles gives a proof the leaf and its opening. Only the files have those, as the salt
// that was logged may be that of an earlier try at the ticket.
func provingFromFiles(o kind.Outcome, stored kind.Stored) kind.Outcome {
	prove := o.Prove
	o.Prove = func(index int64, _ []byte) (kind.Response, error) {
		reader := bodies.Reader{
			Fetch:  func(_ context.Context, path string) ([]byte, error) { return stored.File(path) },
			Bundle: func(_ context.Context, index int64) ([]kind.Leaf, error) { return stored.Bundle(index) },
		}
		leaves, err := stored.Bundle(index)
		if err == nil {
			err = reader.Read(context.Background(), index/tiles.Width, leaves, func(i int64) bool { return i == index }, nil)
		}
		if err != nil {
			return kind.Response{}, err
		} else if leaf := leaves[index%tiles.Width]; leaf.Gone == nil {
			return prove(index, kind.ProofExtra(leaf.Header, leaf.Entry))
		}
		return kind.Response{}, kind.Refuse(http.StatusGone, "the entry was logged at index %d, and its body has since been removed, so it has no proof", index)
	}
	return o
}

func (l log) erase(r kind.Request) (kind.Submission, error) {
	refuse := func(status int, format string, args ...any) (kind.Submission, error) {
		return kind.Submission{}, kind.Refuse(status, "nothing was erased: "+format, args...)
	}
	// A null would be read as index 0, and a repeated or misspelt key could hide what was meant.
	var request struct {
		Indexes []*int64 `json:"indexes"`
		Reason  string   `json:"reason"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(r.Body, []byte("\ufeff")), &request, json.RejectUnknownMembers(true))
	switch {
	case err != nil || slices.Contains(request.Indexes, nil):
		return refuse(http.StatusBadRequest, `the body must be JSON such as {"indexes": [17, 20], "reason": "…"}, with whole numbers and no other key`)
	case len(request.Indexes) == 0:
		return refuse(http.StatusBadRequest, "there are no indexes; give at least one")
	case strings.TrimSpace(request.Reason) == "":
		return refuse(http.StatusBadRequest, "the reason is empty; say why, for those who audit the log")
	case len(request.Reason) > maxReason:
		return refuse(http.StatusRequestEntityTooLarge, "the reason is over %d bytes; shorten it", maxReason)
	}
	size, err := r.Stored.Size()
	if err != nil {
		return kind.Submission{}, err
	}
	indexes := make([]int64, len(request.Indexes))
	for i, index := range request.Indexes {
		if indexes[i] = *index; *index < 0 || *index >= size {
			return refuse(http.StatusBadRequest, "the log has no entry %d, as its size is %d", *index, size)
		}
	}
	ranges := kind.RangesOf(indexes)
	if len(indexes) > kind.MaxErased || len(ranges) > kind.MaxErasedRanges {
		return refuse(http.StatusRequestEntityTooLarge, "one erasure names at most %d entries, in %d runs of neighbours; split it, as `kiln erase` does", kind.MaxErased, kind.MaxErasedRanges)
	}
	// The stored hold binds a program whose config is older than it.
	var p bodies.Progress
	if err := r.Stored.Progress(bodies.Slot, &p); err != nil {
		return kind.Submission{}, err
	} else if l.Hold || p.Held != 0 {
		return refuse(http.StatusConflict, "the log is under a legal hold; its operator lifts that by removing `hold: true` from its config")
	}
	return kind.Submission{
		Entries: [][]byte{[]byte(request.Reason)},
		Prefix:  queuedHeader(r.Sender, beforeErase+kind.FormatRanges(ranges)+"\n", 0),
		Answer: func(o kind.Outcome) (kind.Response, error) {
			return kind.JSON(map[string]int64{"index": o.Results[0].Index})
		},
	}, events.RefuseOddSender(r.Sender)
}
