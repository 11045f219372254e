package client

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
)

// A Writer sends requests to a Kiln log's write side. It is safe for concurrent
// use.
type Writer struct {
	source *Source
	about  kind.About
	url    string
	token  *Token
}

// Writer returns the source's write side. The token may be nil. It is sent to
// no other host than the one that the source was opened with: log.json is not
// signed, so it doesn't get to say where a secret goes.
func (s *Source) Writer(about kind.About, token *Token) (*Writer, error) {
	if s.URL == "" {
		return nil, errors.New("a folder can only be read; give the log's URL")
	}
	writes := s.writeSide(about)
	if token != nil && site(writes) != site(s.URL) {
		elsewhere := fmt.Errorf("%s is the log's read side, and a token is sent only to the host that you name; its log.json says to write to %s, so give that URL if you trust it", s.URL, writes)
		if token.issue == nil {
			return nil, elsewhere
		}
		// The log may be open, and never ask for it.
		token = tokenOnDemand(func() (string, error) { return "", elsewhere })
	}
	return &Writer{source: s, about: about, url: writes, token: token}, nil
}

// site returns the scheme and host of a URL that parseURL has passed.
func site(location string) string {
	u, _ := url.Parse(location)
	return u.Scheme + "://" + u.Host
}

// StatusIfKiln is [Source.Status] for any source. It returns nil for a folder, and for a
// log that has no such route.
func (s *Source) StatusIfKiln(ctx context.Context, about kind.About) (*kind.Status, error) {
	if s.URL == "" {
		return nil, nil
	}
	status, err := s.Status(ctx, about)
	switch {
	case err == nil:
		return &status, nil
	case about.SubmissionURL == "", errors.Is(err, fs.ErrNotExist):
		return nil, nil
	}
	return nil, err
}

// Status asks the log's write side how it is. The answer is not signed.
func (s *Source) Status(ctx context.Context, about kind.About) (status kind.Status, err error) {
	route := s.writeSide(about) + "/status"
	r, err := s.asReader(ctx, call{url: route, limit: maxFileBytes, patience: readPatience})
	if err == nil && (json.Unmarshal(r.body, &status) != nil || status.State == "") {
		err = fmt.Errorf("%s did not answer as a Kiln log does; check the URL", route)
	}
	return status, err
}

// post returns the call for a POST. Every attempt at it makes the same ticket.
func (w *Writer) post(route, contentType string, body []byte) call {
	digest := sha256.Sum256(body)
	header := http.Header{}
	header.Set("Content-Type", contentType)
	header.Set("Content-Digest", "sha-256=:"+base64.StdEncoding.EncodeToString(digest[:])+":")
	header.Set("Idempotency-Key", rand.Text())
	return call{url: w.url + "/" + route, header: header, token: w.token, body: body, limit: maxFileBytes, patience: writePatience,
		// A halted log needs its operator, and a full one another day, so waiting is of no use.
		final: func(e *statusError) bool {
			return e.fullForToday() || e.status == http.StatusServiceUnavailable && strings.Contains(e.detail, "halted")
		}}
}

func (e *statusError) fullForToday() bool {
	return e.status == http.StatusTooManyRequests && strings.Contains(e.detail, "daily_entries")
}

// DailyLimitWait reports whether an error says that the log has reached its daily_entries,
// and how long it is until it takes more.
func DailyLimitWait(err error) (time.Duration, bool) {
	refused, ok := errors.AsType[*statusError](err)
	if !ok || !refused.fullForToday() {
		return 0, false
	}
	return retryAfter(refused.header), true
}

// Post sends a body to one of a kind's routes, until it gets a 200 or a refusal.
func (w *Writer) Post(ctx context.Context, route, contentType string, body []byte) ([]byte, error) {
	r, err := w.source.caller.do(ctx, w.post(route, contentType, body))
	return r.body, err
}

// maxAnswerBytes has room for the roots of the most generous CT log.
const maxAnswerBytes = 32 << 20

// Get reads one of a kind's routes.
func (w *Writer) Get(ctx context.Context, route string) ([]byte, error) {
	c := call{url: w.url + "/" + route, limit: maxAnswerBytes, patience: readPatience}
	if w.about.Private {
		c.token = w.token
	}
	r, err := w.source.caller.do(ctx, c)
	return r.body, err
}

// IsUnauthorized reports whether an error is the log's refusal of a token, or of
// its absence.
func IsUnauthorized(err error) bool { return hasStatus(err, http.StatusUnauthorized) }

func hasStatus(err error, status int) bool {
	refused, ok := errors.AsType[*statusError](err)
	return ok && refused.status == status
}
