package witness

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// maxWait is the longest that Cosign waits for a witness's rest to end.
	maxWait = 2 * time.Second
	// maxRest bounds a Retry-After, so that one wrong reply can't hold up a log for days.
	maxRest = time.Hour
)

// A Pace says how often witnesses may be asked.
type Pace struct {
	// Interval is the time that the log has declared for each request.
	Interval time.Duration
	// Rests are those of the log's last Group.
	Rests Rests
	Now   func() time.Time
}

// Rests holds the witnesses that aren't to be asked for a while, by a digest of
// their URLs. A log stores them, since a failure ends its Group.
type Rests map[string]Rest

// A Rest is a time in which a witness gets no request.
type Rest struct {
	// Since, from 1970, and Length are in milliseconds.
	Since  int64 `json:"since"`
	Length int64 `json:"length"`
	// Size is the best guess of the tree that the witness holds. A wrong guess
	// costs a second request.
	Size int64 `json:"size,omitempty"`
	// Missing means that the last request got no cosignature.
	Missing bool `json:"missing,omitempty"`
}

func (r Rest) end() time.Time { return time.UnixMilli(r.Since + r.Length) }

// left returns how long the rest lasts yet. One that starts as far ahead as it is
// long came from a wrong clock, and mustn't hold anything up.
func (r Rest) left(now time.Time) time.Duration {
	if now.Sub(time.UnixMilli(r.Since)).Abs() >= time.Duration(r.Length)*time.Millisecond {
		return 0
	}
	return r.end().Sub(now)
}

func (r Rest) problem() error {
	return fmt.Errorf("it isn't asked again before %s, to keep to its Retry-After and the log's interval", r.end().UTC().Format(time.RFC3339))
}

// newRest rounds up, so that it never ends early.
func newRest(since time.Time, length time.Duration) Rest {
	if length <= 0 {
		return Rest{}
	}
	return Rest{Since: since.UnixMilli(), Length: since.Add(length+time.Millisecond-1).UnixMilli() - since.UnixMilli()}
}

// Rests returns what the log must remember once the last checkpoint is published.
// It is empty while every witness answers, so there is then nothing to store.
func (g *Group) Rests() Rests {
	rests := Rests{}
	for _, e := range g.endpoints {
		if e.rest.left(g.pace.Now()) > 0 {
			rests[e.id] = e.rest
		}
	}
	return rests
}

// RestsBeforeRetry returns what the log must remember if the last checkpoint wasn't
// published. No round's interval comes before a retry, so every witness rests for
// an interval for each request that it got.
func (g *Group) RestsBeforeRetry() Rests {
	rests := Rests{}
	for _, e := range g.endpoints {
		rest := e.rest
		if paced := e.paced(g.pace.Interval); e.requests > 0 && paced.end().After(rest.end()) {
			rest = paced
		}
		if rest.Length > 0 {
			rests[e.id] = rest
		}
	}
	return rests
}

// paced returns the rest that pays for the endpoint's last requests.
func (e *endpoint) paced(interval time.Duration) Rest {
	rest := newRest(e.askedAt, time.Duration(e.requests)*interval)
	rest.Size, rest.Missing = e.size, e.missed > 0
	return rest
}

// retryAfter reads a Retry-After header, which is seconds or a date. It returns 0
// if there is none.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRest)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), maxRest)
	}
	return 0
}

// endpointID is the same for two spellings of a URL. It is a digest because a URL
// may be long, or hold a password.
func endpointID(prefix string) string {
	if u, err := url.Parse(prefix); err == nil {
		u.Host = strings.ToLower(u.Host)
		prefix = u.String()
	}
	sum := sha256.Sum256([]byte(prefix))
	return fmt.Sprintf("%x", sum[:12])
}
