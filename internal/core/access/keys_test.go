package access_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

func TestAJWKSURIGivesTheKeysForItsOwnRuleAlone(t *testing.T) {
	issuer, elsewhere := oidctest.Start(t), oidctest.Start(t)
	elsewhere.Rotate()
	s := logtest.Start(t, logtest.Options{Config: fmt.Sprintf(`logs:
  a: {origin: a, writers: [{name: ci, oidc: {issuer: %q, audience: kiln, claims: {team: a}, jwks_uri: %q}}]}
  b: {origin: b, writers: [{name: ci, oidc: {issuer: %[1]q, audience: kiln, claims: {team: a}}}]}
`, issuer.URL, strings.TrimSuffix(elsewhere.URL, mockoidc.IssuerBase)+mockoidc.JWKSEndpoint)})
	own := bearer(issuer.Token("kiln", claims{"team": "a"}))
	other := bearer(elsewhere.Token("kiln", claims{"team": "a", "iss": issuer.URL}))

	s.Post("a/add", "x", other).Gives("0")
	s.Post("a/add", "x", own).Is(401, "doesn't publish")
	if issuer.Requests() != 0 {
		t.Error("the issuer was asked where its keys are, though the config says")
	}
	s.Post("b/add", "x", other).Is(401, "doesn't publish")
	s.Post("b/add", "x", own).Gives("0")
}

// publish has an issuer serve one document, both for discovery and as its keys.
func publish(issuer *oidctest.Issuer, members string) {
	issuer.Instead(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %[1]q, %s}`, issuer.URL, members)
	})
}

func TestAKeyThatCannotBeParsedIsLoggedAndNamedInThe401(t *testing.T) {
	issuer, output := oidctest.Start(t), must.Get(os.Create(t.TempDir()+"/output"))
	t.Cleanup(func() { output.Close() })
	s := logtest.Start(t, logtest.Options{Logger: slog.New(slog.NewTextHandler(output, nil)), Config: fmt.Sprintf(
		"logs: {a: {origin: %s, writers: [{name: ci, oidc: {issuer: %q, claims: {team: a}}}]}}", origin, issuer.URL)})
	publish(issuer, `"keys": [{"kid": "broken", "kty": "RSA", "n": "AQAB"}, {"kid": "for-encryption", "use": "enc", "kty": "new"}]`)
	add := func(header string) logtest.Answer {
		return s.Post("a/add", "x", bearer(signText(issuer, header, fmt.Sprintf(`{"iss": %q}`, issuer.URL))))
	}
	add(`{"alg": "RS256", "kid": "broken"}`).Is(401, "can't be parsed")
	add(`{"alg": "RS256"}`).Is(401, "can't be parsed")
	add(`{"alg": "RS256", "kid": "another"}`).Is(401, "doesn't publish")

	// The keys were fetched twice, and anyone can cause that.
	logged := string(must.Read(t, output.Name()))
	if strings.Count(logged, "can't be parsed") != 1 || !strings.Contains(logged, "kid=broken") || !strings.Contains(logged, "missing n/e") {
		t.Errorf("want one line with the key's ID and the cause, got:\n%s", logged)
	}
}

func TestANameInAnotherCaseChangesNothingInAnIssuersDocuments(t *testing.T) {
	issuer := oidctest.Start(t)
	key := issuer.Key()
	keys := strings.TrimSuffix(strings.TrimPrefix(string(must.Get(key.JWKS())), "{"), "}")
	publish(issuer, keys+`, "KEYS": [], "ISSUER": "other", "JWKS_URI": "other"`)
	withRule(t, issuer, "claims: {team: a}").Post("a/add", "x", bearer(issuer.Token(origin, claims{"team": "a"}))).Gives("0")
}

func TestAKeyThatIsPublishedForEncryptionVerifiesNoToken(t *testing.T) {
	for use, status := range map[string]int{"sig": 200, "enc": 401} {
		issuer := oidctest.Start(t)
		key := issuer.Key()
		set := must.Decode[struct{ Keys []map[string]any }](t, must.Get(key.JWKS()))
		set.Keys[0]["use"] = use
		publish(issuer, `"keys": `+string(must.Get(json.Marshal(set.Keys))))
		withRule(t, issuer, "claims: {team: a}").Post("a/add", "x", bearer(issuer.Token(origin, claims{"team": "a"}))).Is(status)
	}
}
