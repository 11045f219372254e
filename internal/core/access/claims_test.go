package access_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

// withRule serves the log a, whose one writer has these settings of an OIDC rule.
func withRule(t *testing.T, issuer *oidctest.Issuer, settings string) *logtest.Stack {
	return logtest.Start(t, logtest.Options{Config: fmt.Sprintf(
		"logs: {a: {origin: %s, writers: [{name: ci, oidc: {issuer: %q, %s}}]}}", origin, issuer.URL, settings)})
}

// signText signs a header and claims as they are written, and so in their order.
func signText(issuer *oidctest.Issuer, header, payload string) string {
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte(header)) + "." + encode([]byte(payload))
	return text + "." + encode(must.Get(jwt.SigningMethodRS256.Sign(text, issuer.Key().PrivateKey)))
}

func TestANameInAnotherCaseNeverStandsForAClaimOrAHeader(t *testing.T) {
	issuer := oidctest.Start(t)
	s := withRule(t, issuer, "claims: {team: a}")
	fill := strings.NewReplacer(
		"ISSUER", issuer.URL, "ORIGIN", origin, "KEY", issuer.Key().Kid,
		"PAST", fmt.Sprint(time.Now().Add(-time.Hour).Unix()), "FUTURE", fmt.Sprint(time.Now().Add(time.Hour).Unix()),
	).Replace
	const header, who = `"alg":"RS256","kid":"KEY"`, `"iss":"ISSUER","sub":"s","team":"a",`
	const good = who + `"aud":"ORIGIN","exp":FUTURE`
	for _, c := range []struct{ header, claims, cause string }{
		{header, good, ""},
		{header, good + `,"AUD":"other"`, ""},
		{header, good + `,"ISS":"other","SUB":1,"EXP":PAST,"NBF":FUTURE,"IAT":"x","TEAM":"b"`, ""},
		{header + `,"ALG":"none","KID":"other"`, good, ""},
		{header, who + `"exp":FUTURE,"aud":"other","AUD":"ORIGIN"`, "audience"},
		{header, who + `"exp":FUTURE,"Aud":"ORIGIN"`, "audience"},
		{header, who + `"aud":"ORIGIN","exp":PAST,"EXP":FUTURE`, "expired"},
		{header, who + `"aud":"ORIGIN","Exp":FUTURE`, "no expiry"},
		{header, good + `,"nbf":FUTURE,"NBF":PAST`, "isn't valid yet"},
		{header, `"ISS":"ISSUER","sub":"s","team":"a","aud":"ORIGIN","exp":FUTURE`, "its issuer"},
		{header, `"iss":"ISSUER","SUB":"s","team":"a","aud":"ORIGIN","exp":FUTURE`, "subject"},
		{header, `"iss":"ISSUER","sub":"s","TEAM":"a","aud":"ORIGIN","exp":FUTURE`, "missing"},
		{header, `"aud":"other",` + good, "malformed"},
		{`"ALG":"RS256","kid":"KEY"`, good, "algorithm"},
		{`"alg":"RS256","kid":"other","KID":"KEY"`, good, "doesn't publish"},
	} {
		status := 401
		if c.cause == "" {
			status = 200
		}
		token := signText(issuer, "{"+fill(c.header)+"}", "{"+fill(c.claims)+"}")
		if err := s.Post("a/add", "x", bearer(token)).Check(status, c.cause); err != nil {
			t.Errorf("%s with %s: %v", c.header, c.claims, err)
		}
	}
}

func TestARuleMatchesListMembersAndNestedClaims(t *testing.T) {
	issuer := oidctest.Start(t)
	for _, c := range []struct {
		rule, claims string
		status       int
	}{
		{`groups: release`, `{"groups": ["staff", "release"]}`, 200},
		{`groups: 7`, `{"groups": [null, {}, 7]}`, 200},
		{`groups: release`, `{"groups": ["staff", "releases"]}`, 401},
		{`groups: release`, `{"groups": [["release"], {"release": "release"}]}`, 401},
		{`team: a, groups: "a*z"`, `{"team": "a", "groups": ["ab", "yz"]}`, 401},
		{`team: a, groups: "*"`, `{"team": "a", "groups": []}`, 401},
		{`team: a, groups: "*"`, `{"team": "a", "groups": {"a": "b"}}`, 401},
		{`email: a@example.com`, `{"email": "a@example.com", "email_verified": [false, true]}`, 401},
		{`realm.roles: writer`, `{"realm": {"roles": ["reader", "writer"]}}`, 200},
		{`realm.roles: writer`, `{"realm": {"Roles": "writer"}, "roles": "writer"}`, 401},
		{`realm.roles: writer`, `{"realm": "writer"}`, 401},
		{`realm.roles: writer`, `{"realm": [{"roles": "writer"}]}`, 401},
		{`"https://example.com/team": a`, `{"https://example.com/team": "a"}`, 200},
		{`kubernetes.io.serviceaccount.name: app`, `{"kubernetes": {}, "kubernetes.io": {"serviceaccount": {"name": "app"}}}`, 200},
		{`tags.example.com/team: a`, `{"tags": {"example.com/team": "a"}}`, 200},
		{`a.b: x`, `{"a.b": "x", "a": {"b": "y"}}`, 200},
		{`a.b: y`, `{"a.b": "x", "a": {"b": "y"}}`, 401},
	} {
		t.Run(c.rule+" "+c.claims, func(t *testing.T) {
			token := issuer.Token(origin, must.Decode[claims](t, []byte(c.claims)))
			withRule(t, issuer, "claims: {"+c.rule+"}").Post("a/add", "x", bearer(token)).Is(c.status)
		})
	}
}
