package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
)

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
