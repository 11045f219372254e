package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/core/wait"
)

const (
	// A failing request is retried for this long. A write outlasts a restart or
	// a deploy. A server that has never answered is most likely a typing mistake.
	readPatience  = 20 * time.Second
	writePatience = 5 * time.Minute
	firstPatience = time.Second

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 3 * time.Second
	// warnEvery is both the wait before the first warning and the gap between two.
	warnEvery = 5 * time.Second
	// headerTimeout is above the 20 s for which a write waits for its receipt.
	headerTimeout = 35 * time.Second

	// memoryPatience is how long an open response may wait for memory.
	memoryPatience = 2 * time.Second

	maxExplanation = 64 << 10
)

// errNoMemory ends an attempt that has to wait for memory. Its open response might hold the
// very connection or worker that the server needs for an earlier bundle.
var errNoMemory = errors.New("there is no memory for the response yet")

// A caller makes HTTP requests, and repeats those that may succeed later.
type caller struct {
	client *http.Client
	warn   func(error)
	// answered is set once any server has answered.
	answered atomic.Bool
	// warned is the time of the last warning, in Unix nanoseconds.
	warned atomic.Int64
}

func newCaller(warn func(error)) *caller {
	return &caller{warn: warn, client: NewHTTPClient()}
}

// NewHTTPClient returns a client that is safe to give a token: see [ErrPlainHTTP]. It
// doesn't retry, or decompress.
func NewHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = MaxParallel
	transport.ResponseHeaderTimeout = headerTimeout
	transport.MaxResponseHeaderBytes = maxFileBytes
	// The transport's own gzip would cap nothing, and would make a damaged file
	// look like a dropped connection, which is retried.
	transport.DisableCompression = true
	return &http.Client{
		Transport: tokenGuard{transport},
		// A token or a pass goes only where it was sent, and a POST never turns into a GET.
		CheckRedirect: func(_ *http.Request, via []*http.Request) error {
			if len(via) > 5 || via[0].Method != http.MethodGet || slices.ContainsFunc(via, hasSecret) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// ErrUnavailable means that a request was given up after failures that may pass: no
// connection, a broken or slow response, or a status such as 429 or 503. It is
// never a server's refusal, or a fault in what it sent.
var ErrUnavailable = errors.New("the server is unavailable")

// A marked error keeps its own text and causes, and counts as its mark too.
type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.error, m.mark} }

// A call is a request that is safe to repeat. It is a GET if it has no body.
type call struct {
	url    string
	header http.Header
	body   []byte
	token  *Token
	// limit caps the reply's body, which is read into buf.
	limit int
	buf   []byte
	// patience is for how long to retry. statusPatience, if it is longer, applies
	// while the server answers.
	patience, statusPatience time.Duration
	// final, if set, can pick out a failure that is not to be retried.
	final func(*statusError) bool
}

// A reply is a 200 or a 202.
type reply struct {
	status int
	header http.Header
	body   []byte
	// url is where the reply came from, after any redirect.
	url string
}

// A statusError is any other answer.
type statusError struct {
	status int
	header http.Header
	// request is the method and the URL, and detail what the server said.
	request, detail string
	// retried means that an earlier attempt failed, perhaps after taking effect.
	retried bool
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %d %s: %s", e.request, e.status, http.StatusText(e.status), e.detail), ": ")
}

// Is takes a 403 for a missing file too: a bucket that can't be listed says so.
func (e *statusError) Is(target error) bool {
	return target == fs.ErrNotExist && (e.status == http.StatusNotFound || e.status == http.StatusGone || e.status == http.StatusForbidden)
}

func retriable(status int) bool {
	if status >= http.StatusInternalServerError {
		return status != http.StatusNotImplemented
	}
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func (c *caller) do(ctx context.Context, call call) (reply, error) {
	start, mayHaveTaken := time.Now(), false
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		r, err := c.attemptWithToken(ctx, call)
		pause, patience := backoff/2+rand.N(backoff/2), call.patience
		var refused *statusError
		var noToken *tokenError
		switch {
		case err == nil:
			return r, nil
		case ctx.Err() != nil:
			return reply{}, ctx.Err()
		case errors.Is(err, errNoMemory):
			if err := budget.Resume(ctx); err != nil {
				return reply{}, err
			}
			start = time.Now()
			continue
		case errors.As(err, &noToken):
			noToken.retried = mayHaveTaken
			return reply{}, err
		case errors.As(err, &refused):
			refused.retried, patience = mayHaveTaken, max(patience, call.statusPatience)
			if !retriable(refused.status) || (call.final != nil && call.final(refused)) {
				return reply{}, err
			}
			pause += retryAfter(refused.header)
		case errors.Is(err, errTooLarge), errors.Is(err, errBadGzip), errors.As(err, new(*tls.CertificateVerificationError)):
			return reply{}, err
		case !c.answered.Load():
			patience = min(patience, firstPatience)
			err = fmt.Errorf("%w; check the URL, and that the server is running", err)
		}
		if time.Since(start)+pause > patience {
			return reply{}, marked{err, ErrUnavailable}
		}
		mayHaveTaken = mayHaveTaken || !hasStatus(err, http.StatusTooManyRequests)
		c.warnIfSlow(time.Since(start)+pause, err)
		if err := wait.For(ctx, pause); err != nil {
			return reply{}, err
		}
	}
}

func (c *caller) warnIfSlow(waited time.Duration, err error) {
	last, now := c.warned.Load(), time.Now().UnixNano()
	if c.warn != nil && waited >= warnEvery && now-last > int64(warnEvery) && c.warned.CompareAndSwap(last, now) {
		c.warn(err)
	}
}

// attemptWithToken gives a token that can be replaced a second chance. A refusal
// of it comes before the request has any effect. A first attempt with no token, which
// is how a log comes to ask for one, doesn't use that chance up.
func (c *caller) attemptWithToken(ctx context.Context, call call) (r reply, err error) {
	for refused := ""; ; {
		secret, noToken := call.token.get(ctx)
		if noToken != nil {
			return reply{}, &tokenError{cause: noToken}
		}
		if err != nil && secret.value == "" {
			return reply{}, err
		}
		r, err = c.attempt(ctx, call, secret.value)
		if !call.token.refusedBy(err) || refused != "" || !call.token.replace(secret.value) {
			return r, err
		}
		refused = secret.value
	}
}

func (c *caller) attempt(ctx context.Context, call call, secret string) (reply, error) {
	method, content := http.MethodGet, io.Reader(nil)
	if call.body != nil {
		method, content = http.MethodPost, bytes.NewReader(call.body)
	}
	what := method + " " + call.url
	var body pacer
	var watching sync.WaitGroup
	paced, stop := context.WithCancelCause(ctx)
	watching.Go(func() { stop(body.watch(paced, c, what)) })
	// No warning is given once the attempt has returned.
	defer watching.Wait()
	defer stop(nil)
	request, err := http.NewRequestWithContext(paced, method, call.url, content)
	if err != nil {
		return reply{}, err
	}
	maps.Copy(request.Header, call.header)
	call.token.attach(request, secret)
	request.Header.Set("Accept-Encoding", "gzip, identity")
	request.Header.Set("User-Agent", "kiln (+https://github.com/kiln-log/kiln)")
	response, err := c.client.Do(request)
	if errors.Is(err, ErrPlainHTTP) {
		return reply{}, &tokenError{cause: errors.Unwrap(err)}
	} else if err != nil {
		return reply{}, fmt.Errorf("%s: %w", what, redacted{errors.Unwrap(err), secret}) // It is a *url.Error, which repeats the URL.
	}
	defer response.Body.Close()
	c.answered.Store(true)

	succeeded := response.StatusCode == http.StatusOK || response.StatusCode == http.StatusAccepted
	if !succeeded {
		call.limit = min(call.limit, maxExplanation)
	}
	body.Reader = response.Body
	body.answered.Store(true)
	briefly, cancel := context.WithTimeoutCause(paced, memoryPatience, errNoMemory)
	defer cancel()
	data, err := readCapped(briefly, &body, response.ContentLength, call.limit, call.buf)
	if err != nil {
		err = cmp.Or(context.Cause(paced), err)
	}
	stop(nil)
	if err == nil && strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		data, err = gunzip(ctx, data, call.limit)
	}
	if !succeeded {
		return reply{}, &statusError{status: response.StatusCode, header: response.Header, request: what, detail: explain(response, data, secret)}
	}
	if err != nil {
		return reply{}, fmt.Errorf("%s: %w", what, err)
	}
	return reply{response.StatusCode, response.Header, data, withoutQuery(response.Request.URL.String())}, nil
}

// withoutQuery returns a URL without the part that may hold a pass.
func withoutQuery(location string) string {
	location, _, _ = strings.Cut(location, "?")
	return location
}

// explain returns what an error response has to say, on one line.
func explain(response *http.Response, body []byte, secret string) string {
	var problem struct{ Detail, Message string }
	text := ""
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch location := response.Header.Get("Location"); {
	case response.StatusCode < http.StatusBadRequest && location != "":
		text = "it points to " + withoutQuery(location) + "; if that is the log, use its URL"
	case json.Unmarshal(body, &problem) == nil:
		text = cmp.Or(problem.Detail, problem.Message)
	case response.StatusCode != http.StatusNotFound && media == "text/plain":
		text = string(body)
	}
	return fmt.Sprintf("%.500s", strings.Join(strings.Fields(redact(text, secret)), " "))
}

// retryAfter is bounded, so that adding to it can't overflow.
func retryAfter(header http.Header) time.Duration {
	return min(wait.RetryAfter(header, time.Now()), 365*24*time.Hour)
}

// RetryAfter returns the pause that the log, or the server that gives its passes, asked
// for when it refused a request. It is 0 if there was none.
func RetryAfter(err error) time.Duration {
	if noToken, ok := errors.AsType[*tokenError](err); ok {
		return RetryAfter(noToken.cause)
	}
	if refused, ok := errors.AsType[*statusError](err); ok {
		return retryAfter(refused.header)
	}
	return 0
}
