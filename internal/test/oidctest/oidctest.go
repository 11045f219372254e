// Package oidctest runs an OIDC provider on loopback. Its discovery document, its
// keys and its tokens all come from oauth2-proxy/mockoidc, and not from Kiln.
package oidctest

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/kiln-log/kiln/internal/test/must"
)

// Subject is that of a token that is given no other. It has the form that GitHub
// gives a new repository, with the IDs of the owner and of the repository.
const Subject = "repo:acme@1234/app@5678:ref:refs/tags/v1"

// Claims are a token's OIDC claims.
type Claims = map[string]any

// An Issuer is a running provider. It is safe for concurrent use.
type Issuer struct {
	// URL is what a config names as the issuer.
	URL string

	mu       sync.Mutex
	provider *mockoidc.MockOIDC
	instead  http.HandlerFunc
	requests int
}

// Start serves an issuer until the test ends. All start with the same key.
func Start(t testing.TB) *Issuer {
	i := &Issuer{provider: must.Get(mockoidc.NewServer(nil))}
	server := httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	// The provider takes its URLs from this address.
	i.provider.Server = &http.Server{Addr: server.Listener.Addr().String()}
	i.URL = i.provider.Issuer()
	server.Start()
	t.Cleanup(server.Close)
	return i
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	i.requests++
	if instead := i.instead; instead != nil {
		i.mu.Unlock()
		instead(w, r)
		return
	}
	defer i.mu.Unlock()
	switch r.URL.Path {
	case mockoidc.DiscoveryEndpoint:
		i.provider.Discovery(w, r)
	case mockoidc.JWKSEndpoint:
		i.provider.JWKS(w, r)
	default:
		http.NotFound(w, r)
	}
}

// Claims returns those of a token that is good for an hour of the real clock, with
// changes. A change to nil leaves that token claim out.
func (i *Issuer) Claims(audience string, changes Claims) jwt.MapClaims {
	now := time.Now()
	claims := jwt.MapClaims{"iss": i.URL, "aud": audience, "sub": Subject, "iat": now.Unix(), "exp": now.Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

// Token returns a signed token with the token claims that [Issuer.Claims] gives.
func (i *Issuer) Token(audience string, changes Claims) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return must.Get(i.provider.Keypair.SignJWT(i.Claims(audience, changes)))
}

// Key returns the key that signs now.
func (i *Issuer) Key() mockoidc.Keypair {
	i.mu.Lock()
	defer i.mu.Unlock()
	must.Get(i.provider.Keypair.KeyID())
	return *i.provider.Keypair
}

// Rotate replaces the key with a new one.
func (i *Issuer) Rotate() {
	key := must.Get(mockoidc.RandomKeypair(2048))
	i.mu.Lock()
	defer i.mu.Unlock()
	i.provider.Keypair = key
}

// Instead has a handler answer in the provider's place, until it is called with nil.
func (i *Issuer) Instead(handler http.HandlerFunc) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.instead = handler
}

// Requests returns how many the issuer has had.
func (i *Issuer) Requests() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.requests
}
