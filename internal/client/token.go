package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/config"
)

// maxTokenBytes has room for an OIDC token.
const maxTokenBytes = 16 << 10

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

// ErrTokenAsPath means that a token was given where its file's name belongs.
var ErrTokenAsPath = errors.New("that is a token, and not a file's name")

// ReadToken returns the token in a file or, with no path, the one in an environment
// variable, which may be empty.
func ReadToken(path, variable string) (string, error) {
	where, token := "$"+variable, os.Getenv(variable)
	if path != "" {
		text, err := config.ReadText(path, maxTokenBytes)
		// Kiln's tokens and OIDC tokens start so, and the error would quote them.
		looksLikeToken := len(path) > 64 && (strings.HasPrefix(path, "kiln_") || strings.HasPrefix(path, "eyJ"))
		if err != nil && looksLikeToken {
			return "", ErrTokenAsPath
		} else if err != nil {
			return "", err
		}
		where, token = path, string(text)
	}
	token = strings.TrimPrefix(strings.TrimSpace(token), variable+"=")
	emptyFile := path != "" && token == ""
	if emptyFile || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold the token alone: one word of ASCII, as `kiln token` makes it", where)
	}
	return token, nil
}

// RereadToken returns a token that is sent only once a log asks for one. It starts with
// a value from [ReadToken], and reads the file again whenever the log refuses it: a
// platform replaces the file of an OIDC token before that expires. It is nil if the
// value is empty.
func RereadToken(value, path, variable string) *Token {
	if value == "" {
		return nil
	}
	sent := false
	return tokenOnDemand(func() (string, error) {
		if info, err := os.Stat(path); sent && err == nil && info.Mode().IsRegular() {
			return ReadToken(path, variable)
		}
		sent = true
		return value, nil
	})
}

func tokenOnDemand(read func() (string, error)) *Token {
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

// replace notes that a log wants the token, drops the value that it refused, if any, and
// reports whether there may be another.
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
	return IsUnauthorized(err) || t != nil && t.isPass && hasStatus(err, http.StatusForbidden)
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

// ErrPlainHTTP means that a request wasn't sent, as the network could have read its token.
var ErrPlainHTTP = errors.New("a token is not sent over plain http")

// PlainHTTP says whether a token may leave this machine unencrypted. By default it may not.
type PlainHTTP struct {
	Allowed bool
	// Advice ends a refusal, and tells the user how to allow it.
	Advice string
}

type plainHTTPKey struct{}

// WithPlainHTTP returns a context whose requests follow the user's choice, whichever
// host they go to: the log's, its read side, or a token's issuer.
func WithPlainHTTP(ctx context.Context, choice PlainHTTP) context.Context {
	return context.WithValue(ctx, plainHTTPKey{}, choice)
}

// CheckTokenURL fails with [ErrPlainHTTP] if no token may be sent to a URL. The hosts
// that it takes for this machine are those for which net/http uses no proxy.
func CheckTokenURL(ctx context.Context, u *url.URL) error {
	choice, _ := ctx.Value(plainHTTPKey{}).(PlainHTTP)
	address, _ := netip.ParseAddr(u.Hostname()) // A name gives the zero address.
	if u.Scheme != "http" || u.Hostname() == "localhost" || address.IsLoopback() || choice.Allowed {
		return nil
	}
	return fmt.Errorf("%w to %s, as others could read it on the way; use an https URL%s", ErrPlainHTTP, u.Host, choice.Advice)
}

// A tokenGuard is the transport of every request that may carry a secret. It sees each
// hop of a redirect, and refuses before any name is looked up.
type tokenGuard struct{ *http.Transport }

func (g tokenGuard) RoundTrip(r *http.Request) (*http.Response, error) {
	if hasSecret(r) {
		if err := CheckTokenURL(r.Context(), r.URL); err != nil {
			if r.Body != nil {
				r.Body.Close()
			}
			return nil, err
		}
	}
	return g.Transport.RoundTrip(r)
}

func hasSecret(r *http.Request) bool {
	return r.Header.Get("Authorization") != "" || r.URL.User != nil || r.URL.Query().Has("pass")
}

// ActionsToken returns the OIDC token of a job in GitHub Actions, given the URL and
// the secret with which the job may ask for one. It is asked for once a log wants a
// token, and again halfway through its life. audience must not come from the log,
// which could then get a token that is good at another.
func ActionsToken(requestURL, requestSecret string, audience func() (string, error), warn func(error)) *Token {
	caller := newCaller(warn)
	return &Token{issue: func(ctx context.Context) (issued, error) {
		name, err := audience()
		if err != nil {
			return issued{}, err
		}
		token, err := askActions(ctx, caller, requestURL, requestSecret, name)
		if err != nil {
			return issued{}, fmt.Errorf("getting this job's token from GitHub Actions: %w", err)
		}
		return token, nil
	}}
}

func askActions(ctx context.Context, caller *caller, requestURL, requestSecret, audience string) (issued, error) {
	u, err := url.Parse(requestURL)
	if err != nil || u.Host == "" {
		return issued{}, errors.New("the job's URL for that is not a URL")
	}
	query := u.Query()
	query.Set("audience", audience)
	u.RawQuery = query.Encode()
	asked := time.Now()
	r, err := caller.do(ctx, call{url: u.String(), token: FixedToken(requestSecret), limit: maxFileBytes, patience: readPatience})
	if err != nil {
		return issued{}, err
	}
	var answer struct{ Value string }
	var claims jwt.MapClaims
	if err = json.Unmarshal(r.body, &answer); err == nil {
		claims = jwt.MapClaims{}
		// The log checks the signature.
		_, _, err = jwt.NewParser().ParseUnverified(answer.Value, claims)
	}
	if err != nil {
		return issued{}, errors.New("the answer holds no OIDC token")
	}
	token := issued{value: answer.Value}
	from, _ := claims.GetIssuedAt()
	if until, _ := claims.GetExpirationTime(); from != nil && until != nil {
		token.renewAt = halfway(asked, until.Sub(from.Time))
	}
	// Any token claim may decide which writer this is, but for those that differ
	// between one run of a job and the next.
	for _, name := range []string{"iat", "nbf", "exp", "jti", "run_id", "run_number", "run_attempt", "check_run_id"} {
		delete(claims, name)
	}
	holder, err := json.Marshal(claims)
	token.holder = string(holder)
	return token, err
}
