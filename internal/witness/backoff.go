package witness

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"time"
)

const (
	// maxWait is the longest that Cosign waits for a witness's backoff to end.
	maxWait = 2 * time.Second
	// maxBackoff bounds a Retry-After, so that one wrong reply can't hold up a log for days.
	maxBackoff = time.Hour
)

// A Pace says how often witnesses may be asked.
type Pace struct {
	// Interval is the time that the log has declared for each request.
	Interval time.Duration
	// Backoffs are those of the log's last Group.
	Backoffs Backoffs
	Now      func() time.Time
}

// Backoffs holds the witnesses that aren't to be asked for a while, by a digest of
// their URLs. A log stores them, since a failure ends its Group.
type Backoffs map[string]Backoff

// A Backoff is a time in which a witness gets no request.
type Backoff struct {
	// Since, from 1970, and Length are in milliseconds.
	Since  int64 `json:"since"`
	Length int64 `json:"length"`
	// Size is the best guess of the tree that the witness holds. A wrong guess
	// costs a second request.
	Size int64 `json:"size,omitempty"`
	// Missing means that the last request got no cosignature.
	Missing bool `json:"missing,omitempty"`
}

func (b Backoff) end() time.Time { return time.UnixMilli(b.Since + b.Length) }

// left returns how long the backoff lasts yet. One that starts as far ahead as it is
// long came from a wrong clock, and mustn't hold anything up.
func (b Backoff) left(now time.Time) time.Duration {
	if now.Sub(time.UnixMilli(b.Since)).Abs() >= time.Duration(b.Length)*time.Millisecond {
		return 0
	}
	return b.end().Sub(now)
}

func (b Backoff) problem() error {
	return fmt.Errorf("it isn't asked again before %s, to keep to its Retry-After and the log's interval", b.end().UTC().Format(time.RFC3339))
}

// newBackoff rounds up, so that it never ends early.
func newBackoff(since time.Time, length time.Duration) Backoff {
	if length <= 0 {
		return Backoff{}
	}
	return Backoff{Since: since.UnixMilli(), Length: since.Add(length+time.Millisecond-1).UnixMilli() - since.UnixMilli()}
}

// Backoffs returns what the log must remember once the last checkpoint is published.
// It is empty while every witness answers, so there is then nothing to store.
func (g *Group) Backoffs() Backoffs {
	backoffs := Backoffs{}
	for _, e := range g.endpoints {
		if e.backoff.left(g.pace.Now()) > 0 {
			backoffs[e.id] = e.backoff
		}
	}
	return backoffs
}

// BackoffsBeforeRetry returns what the log must remember if the last checkpoint wasn't
// published. No round's interval comes before a retry, so every witness is left alone for
// an interval for each request that it got.
func (g *Group) BackoffsBeforeRetry() Backoffs {
	backoffs := Backoffs{}
	for _, e := range g.endpoints {
		backoff := e.backoff
		if paced := e.paced(g.pace.Interval); e.requests > 0 && paced.end().After(backoff.end()) {
			backoff = paced
		}
		if backoff.Length > 0 {
			backoffs[e.id] = backoff
		}
	}
	return backoffs
}

// paced returns a backoff of one interval for each request made for the last checkpoint.
func (e *endpoint) paced(interval time.Duration) Backoff {
	backoff := newBackoff(e.askedAt, time.Duration(e.requests)*interval)
	backoff.Size, backoff.Missing = e.size, e.missed > 0
	return backoff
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
