package cosigner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// Path is the witness's prefix on a site, for logs and for monitors.
const Path = "/witness"

// AboutFile is where, below [Path], the witness gives its [About].
const AboutFile = "witness.json"

var checkpointPath = regexp.MustCompile(`^/([0-9a-f]{64})/checkpoint$`)

func (c *Cosigner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	status := http.StatusOK
	answer, err := c.route(w, r)
	if err != nil {
		status, answer = c.refusal(r.Context(), err)
	}
	if c.Health != nil && r.URL.Path == Path+"/add-checkpoint" {
		c.Health.note(r.Context(), status)
	}
	h.Set("Content-Type", answer.ContentType)
	h.Set("Content-Length", strconv.Itoa(len(answer.Body)))
	w.WriteHeader(status)
	_, _ = w.Write(answer.Body) // A client that has gone can't be told.
}

func (c *Cosigner) route(w http.ResponseWriter, r *http.Request) (kind.Response, error) {
	path := strings.TrimPrefix(r.URL.Path, Path)
	hash := checkpointPath.FindStringSubmatch(path)
	isCall, isRead := path == "/add-checkpoint" || path == "/sign-subtree", r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case !isCall && hash == nil && path != "/"+AboutFile:
		return kind.Response{}, kind.Refuse(http.StatusNotFound, "below %s, a witness has add-checkpoint, sign-subtree, %s and <the origin's SHA-256, in lower-case hex>/checkpoint", Path, AboutFile)
	case isCall && r.Method != http.MethodPost:
		return kind.Response{}, notAllowed(w, r, "POST")
	case !isCall && !isRead:
		return kind.Response{}, notAllowed(w, r, "GET, HEAD")
	case hash != nil:
		return c.latest(w, r, hash[1])
	case !isCall:
		about, err := json.MarshalIndent(c.About(), "", "  ")
		return kind.Response{ContentType: "application/json", Body: append(about, '\n')}, err
	}

	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
	if err != nil {
		return kind.Response{}, badRequest("the request was cut short; send it again")
	} else if len(body) > maxRequestBytes {
		return kind.Response{}, kind.Refuse(http.StatusRequestEntityTooLarge, "the request is over the limit of %d bytes; leave out other witnesses' cosignatures", maxRequestBytes)
	}
	if path == "/sign-subtree" {
		body, err = c.signSubtree(r.Context(), body)
	} else if body, err = c.addCheckpoint(r.Context(), body); err == nil {
		c.count(cosignedMetric)
	}
	return kind.Response{ContentType: checkpointType, Body: body}, err
}

func notAllowed(w http.ResponseWriter, r *http.Request, methods string) error {
	w.Header().Set("Allow", methods)
	return kind.Refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20q", methods, r.Method)
}

// latest answers a monitor, even for a log that has left the list.
func (c *Cosigner) latest(w http.ResponseWriter, r *http.Request, hash string) (kind.Response, error) {
	if c.ReadsAt != "" {
		location := c.ReadsAt + Path + "/" + hash + "/checkpoint"
		w.Header().Set("Location", location)
		return kind.Response{}, kind.Refuse(http.StatusTemporaryRedirect, "%s", location)
	}
	note, _, err := c.Store.Objects.Get(r.Context(), store.WitnessKey(hash))
	if errors.Is(err, store.ErrNotFound) {
		return kind.Response{}, kind.Refuse(http.StatusNotFound, "this witness has no checkpoint of a log whose origin has that SHA-256")
	} else if err == nil {
		w.Header().Set("Cache-Control", checkpointCache)
	}
	return kind.Response{ContentType: checkpointType, Body: note}, err
}

// refusal returns the answer for an error. Storage's own words stay in the program's
// log: they name tables and buckets. There is no Retry-After, which would keep a log
// away after the cause has gone.
func (c *Cosigner) refusal(ctx context.Context, err error) (int, kind.Response) {
	if stale, ok := errors.AsType[staleError](err); ok {
		return http.StatusConflict, kind.Response{ContentType: "text/x.tlog.size", Body: fmt.Appendln(nil, stale.held)}
	}
	refusal, ok := errors.AsType[*kind.Refusal](err)
	if !ok {
		refusal = &kind.Refusal{Status: http.StatusServiceUnavailable, Detail: "the witness is overloaded or has failed; try again, and if that lasts, tell its operator"}
		if ctx.Err() == nil {
			c.Logger.ErrorContext(ctx, "a request to the witness failed", "error", err)
		}
	}
	return refusal.Status, kind.Response{ContentType: checkpointType, Body: []byte(refusal.Detail + "\n")}
}

// maxFailures is how many requests in a row must fail before that is a problem. One
// alone may have lost a race.
const maxFailures = 3

// Health tells from a witness's answers whether it can cosign. It is apart from the
// [Cosigner], so that it can outlast one. The zero value is a witness that is well.
type Health struct {
	// Alarm, unless it is nil, is called at each failure while the witness is [Health.Failing].
	Alarm    func()
	failures atomic.Int64
}

// Failing reports whether several requests have failed since the last cosignature.
func (h *Health) Failing() bool { return h.failures.Load() >= maxFailures }

// note takes in the status of an add-checkpoint. Only a cosignature shows that storage
// takes writes, so no other answer ends a run of failures.
func (h *Health) note(ctx context.Context, status int) {
	failed := status >= http.StatusInternalServerError && !errors.Is(ctx.Err(), context.Canceled)
	if status == http.StatusOK {
		h.failures.Store(0)
	} else if failed && h.failures.Add(1) >= maxFailures && h.Alarm != nil {
		h.Alarm()
	}
}
