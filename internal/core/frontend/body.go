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
	delta := int64(n - s.held)
	s.held = n
	return delta == 0 || s.of.add(delta, n <= smallBody)
}

// readBody reads a body of at most limit bytes. The budget is charged for the
// bytes that have arrived, so that a client can't use it up by promising them.
func readBody(r *http.Request, limit int, memory *share) ([]byte, error) {
	tooLarge := func() error {
		return kind.Refuse(http.StatusRequestEntityTooLarge, "the body is over this route's limit of %d bytes; send less at a time, or log a hash of it", limit)
	}
	if r.ContentLength > int64(limit) {
		return nil, tooLarge()
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return nil, kind.Refuse(http.StatusUnsupportedMediaType, "Content-Encoding %.20q isn't supported; send the bytes that are to be logged, without that header", coding)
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
			return nil, tooLarge()
		case !memory.resize(arrived):
			return nil, kind.Refuse(http.StatusServiceUnavailable, "the log is overloaded, with too many requests under way; try again shortly")
		case errors.Is(err, io.EOF) && full == nil:
			return piece, nil
		case errors.Is(err, io.EOF):
			return bytes.Join(append(full, piece), nil), nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, kind.Refuse(http.StatusRequestTimeout, "the body took too long to arrive; send it again")
		case err != nil:
			return nil, kind.Refuse(http.StatusBadRequest, "the body broke off after %d bytes, short of its stated length; send it again", arrived)
		}
	}
}

// contentDigests are the algorithms of Content-Digest that are checked.
var contentDigests = map[string]func() hash.Hash{"sha-256": sha256.New, "sha-512": sha512.New}

// checkIntact refuses a body that isn't what its headers say was sent.
func checkIntact(header http.Header, body []byte) error {
	if stated := header.Get("Content-Length"); stated != "" {
		if n, err := strconv.Atoi(stated); err != nil || n != len(body) {
			return kind.Refuse(http.StatusBadRequest, "Content-Length is %.20q, and %d bytes arrived; send the body as application/octet-stream", stated, len(body))
		}
	}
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
