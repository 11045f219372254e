package access_test

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

const origin = "example.com/a"

type claims = oidctest.Claims

// A site has logs that trust two issuers, and a clock that only the test moves.
type site struct {
	*logtest.Stack
	ci, people *oidctest.Issuer
	ahead      atomic.Int64
}

func newSite(t *testing.T) *site {
	s, start := &site{ci: oidctest.Start(t), people: oidctest.Start(t)}, time.Now()
	s.Stack = logtest.Start(t, logtest.Options{
		Logger: logtest.Quiet(), Now: func() time.Time { return start.Add(time.Duration(s.ahead.Load())) },
		Config: fmt.Sprintf(`logs:
  a:
    origin: example.com/a
    writers:
      - {name: app, token_sha256: "%x"}
      - {name: ci, oidc: &ci {issuer: %q, claims: {repository: acme/app, owner_id: 12345678901234567, ref: "refs/tags/*"}}}
      - {name: staff, oidc: &staff {issuer: %q, audience: kiln, claims: {email: a@example.com}}}
  private: {origin: example.com/private, writers: [{name: ci, oidc: *ci}], readers: [{name: staff, oidc: *staff}]}
  open: {origin: example.com/open, writers: anyone}
`, sha256.Sum256([]byte("app.own.token")), s.ci.URL, s.people.URL),
	})
	return s
}

func (s *site) pass(d time.Duration) { s.ahead.Add(int64(d)) }

// job returns the token claims that the writer ci needs, with changes.
func (s *site) job(changes claims) claims {
	all := claims{"repository": "acme/app", "owner_id": 12345678901234567, "ref": "refs/tags/v1/x", "exp": time.Now().Add(24 * time.Hour).Unix()}
	for name, value := range changes {
		all[name] = value
	}
	return all
}

func (s *site) ciToken() string { return s.ci.Token(origin, s.job(nil)) }

func (s *site) staffToken(verified any) string {
	return s.people.Token("kiln", claims{"email": "a@example.com", "email_verified": verified})
}

// signed returns the writer ci's token, with a key ID and a signature of any sort.
func (s *site) signed(method jwt.SigningMethod, keyID string, key any) string {
	token := jwt.NewWithClaims(method, s.ci.Claims(origin, s.job(nil)))
	if keyID != "" {
		token.Header["kid"] = keyID
	}
	return must.Get(token.SignedString(key))
}

func bearer(token string) string { return "Authorization: Bearer " + token }

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func (s *site) add(token string) logtest.Answer { return s.Post("a/add", "entry", bearer(token)) }

func (s *site) wantRequests(n int) {
	s.T.Helper()
	if got := s.ci.Requests(); got != n {
		s.T.Errorf("the issuer has had %d requests, want %d", got, n)
	}
}

func TestAnOutsideProvidersTokensAreAccepted(t *testing.T) {
	s := newSite(t)
	for i, token := range []string{
		"app.own.token", s.ciToken(), s.staffToken(true), s.staffToken("true"),
		s.ci.Token("", s.job(claims{"aud": []string{"other", origin}, "sub": strings.Repeat("é", 512)})),
		s.signed(jwt.SigningMethodRS256, "", s.ci.Key().PrivateKey),
	} {
		s.Post("a/add", fmt.Sprint("bearer ", i), bearer(token)).Gives(fmt.Sprint(2 * i))
		s.Post("a/add", fmt.Sprint("basic ", i), basic("anybody", token)).Gives(fmt.Sprint(2*i + 1))
	}
	s.Post("a/add", "x", basic("app.own.token", "")).Is(401)
	s.Post("open/add", "x", bearer(s.ci.Token("other", nil))).Gives("0")
	s.wantRequests(2)

	checker := access.Checker{Now: time.Now, Logger: logtest.Quiet()}
	who, err := checker.Match(t.Context(), s.Log("a").Writers, s.ciToken())
	if want := (kind.Sender{Name: "ci", Issuer: s.ci.URL, Subject: oidctest.Subject}); who != want {
		t.Errorf("got %+v (%v), want %+v", who, err, want)
	}
}

func TestAWrongTokenGets401AndLogsNothing(t *testing.T) {
	s, stranger := newSite(t), oidctest.Start(t)
	stranger.Rotate()
	key, other := s.ci.Key(), stranger.Key()
	with := func(name string, value any) string { return s.ci.Token(origin, s.job(claims{name: value})) }
	good, bad := strings.Split(s.ciToken(), "."), strings.Split(with("ref", "main"), ".")
	for i, c := range []struct{ token, cause string }{
		{with("repository", "acme/app2"), `\"repository\" doesn't match`},
		{with("repository", "x/acme/app"), `\"repository\" doesn't match`},
		{with("repository", "Acme/app"), `\"repository\" doesn't match`},
		{with("owner_id", 12345678901234568), `\"owner_id\" doesn't match`},
		{with("ref", "refs/heads/refs/tags/v1"), `\"ref\" doesn't match`},
		{with("repository", claims{"name": "acme/app"}), "neither a value nor a list"},
		{with("repository", nil), "missing"},
		{with("owner_id", nil), "missing"},
		{with("ref", nil), "missing"},
		{with("aud", "example.com/private"), "audience"},
		{with("aud", "kiln"), "audience"},
		{with("aud", nil), "audience"},
		{with("iss", s.ci.URL+"/"), "its issuer"},
		{with("iss", []string{s.ci.URL}), "its issuer"},
		{with("iss", nil), "its issuer"},
		{stranger.Token(origin, s.job(nil)), "its issuer"},
		{s.people.Token(origin, s.job(nil)), "audience"},
		{with("exp", time.Now().Add(-time.Minute).Unix()), "expired"},
		{with("exp", nil), "no expiry"},
		{with("nbf", time.Now().Add(time.Hour).Unix()), "isn't valid yet"},
		{with("sub", "a\nwriter app"), "subject"},
		{with("sub", "a\u0085"), "subject"},
		{with("sub", "a\u2028"), "subject"},
		{with("sub", strings.Repeat("a", 1025)), "subject"},
		{with("sub", nil), "subject"},
		{with("padding", strings.Repeat("a", 6<<10)), "8192 bytes"},
		{s.staffToken(false), "email_verified"},
		{s.staffToken(nil), "email_verified"},
		{s.signed(jwt.SigningMethodRS256, other.Kid, other.PrivateKey), "doesn't publish"},
		{s.signed(jwt.SigningMethodRS256, "", other.PrivateKey), "doesn't publish"},
		{s.signed(jwt.SigningMethodRS256, key.Kid, other.PrivateKey), "signature"},
		{s.signed(jwt.SigningMethodPS256, key.Kid, key.PrivateKey), "algorithm"},
		{s.signed(jwt.SigningMethodHS256, key.Kid, must.Get(x509.MarshalPKIXPublicKey(key.PublicKey))), "algorithm"},
		{s.signed(jwt.SigningMethodNone, key.Kid, jwt.UnsafeAllowNoneSignatureType), "algorithm"},
		{good[0] + "." + good[1] + "." + bad[2], "signature"},
		{"not.a.token", "malformed"},
		{"plain", "SHA-256"},
	} {
		for _, header := range []string{bearer(c.token), basic("ci", c.token)} {
			answer := s.Post("a/add", "refused", header)
			if err := answer.Check(401, c.cause); err != nil {
				t.Errorf("case %d: %v", i, err)
			}
			for _, secret := range []string{c.token, "acme", "example.com", "127.0.0.1"} {
				if strings.Contains(string(answer.Body), secret) {
					t.Errorf("case %d: %s quotes %.20q", i, answer.Body, secret)
				}
			}
		}
	}
	s.add(s.ciToken()).Gives("0")
	s.Get("a/status").Is(200, `"size":1,`)
	if stranger.Requests() != 0 {
		t.Error("an issuer that isn't in the config was contacted")
	}
}

func TestKeysFollowTheirRotationWithBoundedFetches(t *testing.T) {
	s := newSite(t)
	old := s.ciToken()
	s.add(old).Is(200)
	s.ci.Rotate()
	s.add(s.ciToken()).Is(200)
	s.add(old).Is(401)
	s.wantRequests(4)

	s.pass(10 * time.Second)
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() { s.add(s.signed(jwt.SigningMethodRS256, fmt.Sprint(i), s.ci.Key().PrivateKey)).Is(401) })
	}
	wg.Wait()
	s.wantRequests(6)

	// A key that is withdrawn stops working, though no token shows the new one.
	withdrawn := s.ciToken()
	s.ci.Rotate()
	s.add(withdrawn).Is(200)
	s.pass(5 * time.Minute)
	s.add(withdrawn).Is(401)
	s.wantRequests(8)
}

func TestAnIssuerThatIsDownGives503UntilItIsBack(t *testing.T) {
	s := newSite(t)
	down := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }
	s.ci.Instead(down)
	s.add(s.ciToken()).Is(503, "issuer's keys", "500").Has("Retry-After: 1", "WWW-Authenticate: ")
	s.Get("private/log.json", bearer(s.ci.Token("example.com/private", s.job(nil)))).Is(503)
	s.wantRequests(1)
	s.ci.Instead(nil)
	s.pass(10 * time.Second)
	s.add(s.ciToken()).Is(200)

	s.ci.Instead(down)
	s.pass(59 * time.Minute)
	s.add(s.ciToken()).Is(200)
	s.add(s.signed(jwt.SigningMethodRS256, "new", s.ci.Key().PrivateKey)).Is(503)
	s.pass(time.Minute)
	s.add(s.ciToken()).Is(503)
}

func TestAnIssuerThatHangsHoldsUpNoOtherWriter(t *testing.T) {
	s := newSite(t)
	asked, dropped := make(chan struct{}), make(chan struct{})
	s.ci.Instead(func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
		close(dropped)
	})
	checker, writers, staff := access.Checker{Now: time.Now, Logger: logtest.Quiet()}, s.Log("a").Writers, s.staffToken(true)
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			if _, err := checker.Match(t.Context(), writers, s.ciToken()); err == nil || !strings.Contains(err.Error(), "can't be fetched") {
				t.Errorf("got %v", err)
			}
		})
	}
	<-asked
	// One that had to wait its turn would fail, as its context has ended.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, token := range []string{"app.own.token", staff} {
		if _, err := checker.Match(ended, writers, token); err != nil {
			t.Error(err)
		}
	}
	wg.Wait()
	<-dropped
	s.wantRequests(1)
}

func TestAnIssuerCannotSendKilnElsewhere(t *testing.T) {
	s, elsewhere := newSite(t), oidctest.Start(t)
	says := func(issuer, keys, more string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q%s}`, issuer, keys+"/.well-known/jwks.json", more)
		}
	}
	for cause, handler := range map[string]http.HandlerFunc{
		"answers 302":     http.RedirectHandler(elsewhere.URL+"/.well-known/openid-configuration", http.StatusFound).ServeHTTP,
		"as jwks_uri":     says(s.ci.URL, elsewhere.URL, ""),
		"calls itself":    says(elsewhere.URL, s.ci.URL, ""),
		"no list of keys": says(s.ci.URL, s.ci.URL, ""),
		"limit of 100":    says(s.ci.URL, s.ci.URL, `, "keys": [`+strings.Repeat("{},", 100)+"{}]"),
		"262144 bytes":    says(s.ci.URL, s.ci.URL, strings.Repeat(" ", 256<<10)),
	} {
		s.ci.Instead(handler)
		s.add(s.ciToken()).Is(503, cause)
		s.pass(10 * time.Second)
	}
	if elsewhere.Requests() != 0 {
		t.Error("a host that isn't in the config was contacted")
	}

	key := s.ci.Key()
	s.ci.Instead(says(s.ci.URL, s.ci.URL, `, "keys": [{"kty": "unheard of"}, `+strings.TrimSuffix(strings.TrimPrefix(string(must.Get(key.JWKS())), `{"keys":[`), "}")))
	s.add(s.ciToken()).Is(200)
}

func TestAPrivateLogKeepsOIDCWritersAndReadersApart(t *testing.T) {
	s := newSite(t)
	writer, reader := bearer(s.ci.Token("example.com/private", s.job(nil))), bearer(s.staffToken(true))
	s.Post("private/add", "x", reader).Is(401)
	s.Post("private/add", "x", bearer(s.ciToken())).Is(401)
	s.Post("private/add", "x", writer).Gives("0")
	s.Get("private/log.json", writer).Is(200)
	s.Get("private/checkpoint", writer).Is(401)
	s.Get("private/checkpoint", bearer(s.staffToken(false))).Is(401)
	s.Get("private/checkpoint", reader).Is(200, "example.com/private\n1\n")
}

func TestAnEventNamesItsOIDCWriterAndNoSubjectAddsALine(t *testing.T) {
	issuer := oidctest.Start(t)
	s := logtest.Start(t, logtest.Options{Config: fmt.Sprintf(
		"logs: {a: {kind: events, origin: %s, writers: [{name: ci, oidc: {issuer: %q, claims: {team: a}}}]}}", origin, issuer.URL)})
	s.Post("a/add", "body", bearer(issuer.Token(origin, claims{"team": "a", "sub": "x\nwriter other"}))).Is(401)
	s.Post("a/add-batch", "body\n", bearer(issuer.Token(origin, claims{"team": "a"})), "Content-Type: application/x-ndjson").Is(200, `"indexes":[0]`)
	s.Get("a/tile/entries/000.p/1").Is(200, "Z\nwriter ci\nidentity "+issuer.URL+" "+oidctest.Subject+"\n\nbody")
}
