package frontend

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// maxHeldBytes bounds the request bodies in memory. One log may have half.
	maxHeldBytes = 192 << 20
	// smallBody is the most that a request may hold of the budget's last quarter.
	smallBody = 64 << 10
	// maxShare is the most that one request counts for: a shipper's batch as it is decoded and as
	// it is logged. Were the little that comes on top counted, the largest would never fit.
	maxShare = 2 * kind.MaxIngestBytes
	// A body is read in pieces of minPiece, or of an eighth of what has arrived.
	// That is all the memory which a client gets ahead of its bytes.
	minPiece = 2 << 10
)

// A budget counts the bytes that requests hold.
type budget struct {
	limit  int64
	parent *budget
	used   atomic.Int64
}

// add changes the count, and reports whether it is within every limit. The last
// quarter is kept for small bodies, so that a few slow batches can't shut them out.
func (b *budget) add(n int64, small bool) bool {
	limit := b.limit
	if !small {
		limit -= limit / 4
	}
	within := b.used.Add(n) <= limit
	return (b.parent == nil || b.parent.add(n, small)) && within
}

// A share is one request's part of a budget.
type share struct {
	of   *budget
	held int
}

// resize reports whether the budget has room for the new size.
func (s *share) resize(n int) bool {
	n = min(n, maxShare)
	delta := int64(n - s.held)
	s.held = n
	return delta == 0 || s.of.add(delta, n <= smallBody)
}

var errOverloaded = kind.Refuse(http.StatusServiceUnavailable, "the log is overloaded, with too many requests under way; try again shortly")

// Reserve implements [kind.Memory].
func (s *share) Reserve(bytes int) error {
	if !s.resize(s.held + bytes) {
		return errOverloaded
	}
	return nil
}

func tooLarge(route kind.Route, what string) error {
	fix := "send less at a time, or log a hash of it"
	if route.ForShippers {
		fix = "lower the shipper's batch size"
	}
	return kind.Refuse(http.StatusRequestEntityTooLarge, "%s is over this route's limit of %d bytes; %s%s", what, route.MaxBody, fix, route.TooLarge)
}

// readBody reads a body as it was sent. The budget is charged for the bytes that
// have arrived, so that a client can't use it up by promising them.
func readBody(r *http.Request, route kind.Route, memory *share) ([]byte, error) {
	limit := route.MaxBody
	if r.ContentLength > int64(limit) {
		return nil, tooLarge(route, "the body")
	}
	// One spare byte finds the end without growing.
	expected := limit + 1
	if r.ContentLength >= 0 {
		expected = int(r.ContentLength) + 1
	}
	// full holds the pieces that have been filled, and piece is the one being read into.
	var full [][]byte
	var piece []byte
	for arrived := 0; ; {
		if len(piece) == cap(piece) {
			if piece != nil {
				full = append(full, piece)
			}
			if arrived >= expected {
				expected = limit + 1
			}
			piece = make([]byte, 0, min(max(minPiece, arrived/8), expected-arrived))
		}
		n, err := r.Body.Read(piece[len(piece):cap(piece)])
		piece, arrived = piece[:len(piece)+n], arrived+n
		switch {
		case arrived > limit:
			return nil, tooLarge(route, "the body")
		case !memory.resize(arrived):
			return nil, errOverloaded
		case errors.Is(err, io.EOF) && full == nil:
			return piece, nil
		case errors.Is(err, io.EOF):
			return bytes.Join(append(full, piece), nil), nil
		case err != nil && route.ForShippers:
			// A shipper would take either of the statuses below to mean that it must not.
			return nil, kind.Refuse(http.StatusServiceUnavailable, "the body stopped arriving after %d bytes; send it again", arrived)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, kind.Refuse(http.StatusRequestTimeout, "the body took too long to arrive; send it again")
		case err != nil:
			return nil, kind.Refuse(http.StatusBadRequest, "the body broke off after %d bytes, short of its stated length; send it again", arrived)
		}
	}
}

// contentDigests are the algorithms of Content-Digest that are checked.
var contentDigests = map[string]func() hash.Hash{"sha-256": sha256.New, "sha-512": sha512.New}

// checkLength refuses a body that isn't as long as its sender said. API Gateway passes the types that
// it takes for text on with U+FFFD for each byte that isn't UTF-8.
func checkLength(header http.Header, body []byte) error {
	if stated := header.Get("Content-Length"); stated != "" {
		if n, err := strconv.Atoi(stated); err != nil || n != len(body) {
			return kind.Refuse(http.StatusBadRequest, "Content-Length is %.20q, and %d bytes arrived; send the body as application/octet-stream", stated, len(body))
		}
	}
	return nil
}

// checkDigest refuses a body that doesn't match its Content-Digest.
func checkDigest(header http.Header, body []byte) error {
	fields := header["Content-Digest"]
	if len(fields) == 0 {
		return nil
	}
	// RFC 9530: a list of algorithm=:base64: members. Each algorithm counts once.
	checked := map[string]bool{}
	for member := range strings.SplitSeq(strings.Join(fields, ","), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(member), "=")
		value, _, _ = strings.Cut(value, ";")
		name = strings.ToLower(name)
		newHash, known := contentDigests[name]
		if !known {
			continue
		}
		if checked[name] {
			return kind.Refuse(http.StatusBadRequest, "Content-Digest names %s twice; give it once", name)
		}
		h := newHash()
		h.Write(body)
		stated, err := base64.StdEncoding.DecodeString(strings.Trim(value, ":"))
		if err != nil || len(stated) != h.Size() {
			return kind.Refuse(http.StatusBadRequest, "Content-Digest is malformed; write %s=:<the digest in base64>:", name)
		}
		if !bytes.Equal(stated, h.Sum(nil)) {
			return kind.Refuse(http.StatusBadRequest, "the body doesn't match its Content-Digest, so it was altered on its way; send it again, as application/octet-stream")
		}
		checked[name] = true
	}
	if len(checked) == 0 {
		return kind.Refuse(http.StatusBadRequest, "Content-Digest has no digest that can be checked; write sha-256=:<the digest in base64>:, or use sha-512")
	}
	return nil
}
