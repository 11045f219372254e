// Package access says who a request is from: which of a log's writers or readers
// holds its token. It also signs the passes with which readers go straight to a
// private log's files.
package access

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
)

// ErrUnknownToken means that a token is none of the members'.
var ErrUnknownToken = errors.New("the token isn't one of this log's")

// ErrIssuerDown means that an OIDC token may well be good.
var ErrIssuerDown = errors.New("the token can't be checked, as its issuer's keys can't be fetched")

// Token returns a request's token, from Bearer or from the password of Basic. It
// is empty if there is none.
func Token(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// A Checker matches tokens to members, for all of a program's logs. It is safe for
// concurrent use.
type Checker struct {
	Now    func() time.Time
	Logger *slog.Logger
	// issuers maps each keySource of the config's that was needed to its *issuer.
	issuers sync.Map
}

// Match returns the first member who holds a token. If there is none, the error wraps
// [ErrUnknownToken], and if that can't be told, [ErrIssuerDown]. Both may be shown to anyone.
func (c *Checker) Match(ctx context.Context, members []config.Member, token string) (kind.Sender, error) {
	sum, anyOIDC := sha256.Sum256([]byte(token)), false
	for _, m := range members {
		if m.OIDC != nil {
			anyOIDC = true
		} else if subtle.ConstantTimeCompare(sum[:], m.TokenSHA256[:]) == 1 {
			return kind.Sender{Name: m.Name}, nil
		}
	}
	if threeParts := strings.Count(token, ".") == 2; threeParts && anyOIDC {
		return c.matchOIDC(ctx, members, token)
	}
	return kind.Sender{}, fmt.Errorf("%w; send the token itself, not its SHA-256", ErrUnknownToken)
}

// PassLifetime leaves a minute, of the five within which a removed reader must lose
// access, for the old config to go out of use and for clocks to disagree.
const PassLifetime = 4 * time.Minute

// A PassKey signs passes. A pass is "<expiry>.<mac>": Unix seconds, and the hex
// HMAC-SHA256 of "kiln-pass/v1 <log> <expiry>". The CDN's function in
// template.yaml checks the same.
type PassKey []byte

// Sign returns a pass to one log's files.
func (k PassKey) Sign(log string, now time.Time) string {
	return k.pass(log, now.Add(PassLifetime).Unix())
}

func (k PassKey) pass(log string, expiry int64) string {
	mac := hmac.New(sha256.New, k)
	fmt.Fprintf(mac, "kiln-pass/v1 %s %d", log, expiry)
	return fmt.Sprintf("%d.%x", expiry, mac.Sum(nil))
}

// Admits reports whether a pass is for a log, and hasn't expired.
func (k PassKey) Admits(log, pass string, now time.Time) bool {
	digits, _, _ := strings.Cut(pass, ".")
	expiry, err := strconv.ParseInt(digits, 10, 64)
	return len(k) > 0 && err == nil && now.Unix() < expiry && hmac.Equal([]byte(pass), []byte(k.pass(log, expiry)))
}
