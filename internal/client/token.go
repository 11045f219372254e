package client

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/client/budget"
)

// A Token is a secret that requests carry. A nil Token is none. It is safe for
// concurrent use.
type Token struct {
	// issue returns a new value. It is nil for a token that never changes.
	issue func(context.Context) (issued, error)
	// isPass puts the value in the query, where a CDN looks for it.
	isPass bool

	mu sync.Mutex
	// wanted is set once a log has asked for a token. Till then none is sent, so a
	// log that needs none never sees it.
	wanted  bool
	current issued
}

type issued struct {
	value string
	// holder is the same for two values only if a log takes them for one writer's.
	holder string
	// renewAt is zero for a value that is used until it is refused.
	renewAt time.Time
}

// FixedToken returns a token that is sent from the first request on, or nil if the
// value is empty.
func FixedToken(value string) *Token {
	if value == "" {
		return nil
	}
	return &Token{wanted: true, current: issued{value: value, holder: value}}
}

// TokenOnDemand returns a token that is read once a log asks for one, and again
// whenever the log refuses it.
func TokenOnDemand(read func() (string, error)) *Token {
	return &Token{issue: func(context.Context) (issued, error) {
		value, err := read()
		return issued{value: value, holder: value}, err
	}}
}

// halfway returns when to renew what has just been asked for. It goes by the
// lifetime, since this machine's clock may not agree with the issuer's.
func halfway(asked time.Time, life time.Duration) time.Time { return asked.Add(life / 2) }

// get returns what to send now, which is empty if no log has asked for it.
func (t *Token) get(ctx context.Context) (issued, error) {
	if t == nil {
		return issued{}, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.wanted {
		return issued{}, nil
	}
	due := !t.current.renewAt.IsZero() && !time.Now().Before(t.current.renewAt)
	if t.current.value == "" || due {
		fresh, err := t.issue(budget.Outside(ctx))
		if err != nil {
			return issued{}, err
		}
		t.current = fresh
	}
	return t.current, nil
}

// demand is get for a log that is known to want the token.
func (t *Token) demand(ctx context.Context) (issued, error) {
	t.replace("")
	return t.get(ctx)
}

// replace drops a value that was refused, and reports whether there may be another.
func (t *Token) replace(refused string) bool {
	if t == nil || t.issue == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wanted = true
	if t.current.value == refused {
		t.current.value = ""
	}
	return true
}

// holder says whose the token is, and doesn't make it wanted. It is empty if no
// token is to be had, which only a log that wants one makes an error.
func (t *Token) holder(ctx context.Context) string {
	if t == nil {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current.value == "" {
		t.current, _ = t.issue(ctx)
	}
	return t.current.holder
}

// refusedBy reports whether an error is a refusal of the token, or of its absence.
func (t *Token) refusedBy(err error) bool {
	return Unauthorized(err) || t != nil && t.isPass && hasStatus(err, http.StatusForbidden)
}

func (t *Token) attach(r *http.Request, value string) {
	switch {
	case value == "":
	case t.isPass:
		query := r.URL.Query()
		query.Set("pass", value)
		r.URL.RawQuery = query.Encode()
	default:
		r.Header.Set("Authorization", "Bearer "+value)
	}
}

// A tokenError is a failure to get a token, or to send it safely. It hides the status of
// whoever issues them, which must not pass for the log's: a 404 there is no missing tile.
type tokenError struct {
	cause error
	// retried is as in a [statusError].
	retried bool
}

func (e *tokenError) Error() string { return e.cause.Error() }

func (e *tokenError) Is(target error) bool {
	return (target == ErrNotReader || target == ErrPlainHTTP || target == ErrUnavailable) && errors.Is(e.cause, target)
}

// redact takes a secret out of what a server said.
func redact(text, secret string) string {
	if secret == "" {
		return text
	}
	return strings.ReplaceAll(text, secret, "[secret]")
}

// A redacted error keeps its cause for errors.Is, but not its text.
type redacted struct {
	error
	secret string
}

func (r redacted) Error() string { return redact(r.error.Error(), r.secret) }
func (r redacted) Unwrap() error { return r.error }
