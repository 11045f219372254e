package config_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	listed "github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/must"
)

func withRule(rule string) (*config.Config, error) {
	return config.Parse("logs.yaml", []byte("logs: {a: {origin: example.com/a, writers: [{name: ci, oidc: {"+rule+"}}]}}"), listed.All())
}

func TestAnOIDCRuleMustNameAnOwnerAndASafeIssuer(t *testing.T) {
	const github, own = "issuer: https://token.actions.githubusercontent.com, ", "issuer: https://id.example.com, "
	for rule, want := range map[string]string{
		github + `claims: {repository: acme/app, ref: "refs/tags/*"}`:                 "",
		github + `claims: {repository_owner_id: 1234}`:                                "",
		github + `claims: {sub: "repo:acme/app:ref:refs/heads/main"}`:                 "",
		github + `claims: {sub: "environment:prod"}`:                                  "names no owner",
		github + `claims: {ref: refs/heads/main}`:                                     "repository_owner_id",
		github + `claims: {repository: "acme/*", ref: refs/heads/main}`:               "names no owner",
		github + `claims: {job_workflow_ref: acme/app/x.yml@main, actor: someone}`:    "names no owner",
		`issuer: "https://Token.Actions.GitHubUserContent.com.:443/", claims: {a: b}`: "names no owner",
		`issuer: https://gitlab.com, claims: {ref: main}`:                             "namespace_id",
		`issuer: https://accounts.google.com, claims: {email: "*@example.com", a: b}`: "names no owner",
		own + `claims: {team: a}`:                                                     "",
		own + `claims: {sub: "*"}`:                                                    "names no owner",
		own + `claims: {iss: x, aud: y, email_verified: true}`:                        "names no owner",
		own + `claims: {amr: mfa, acr: 1, typ: Bearer}`:                               "names no owner",
		own + `claims: {}`:                                                             "names no owner",
		own + `claims: {sub: [a, b]}`:                                                  "needs one value",
		own + `claims: {sub: ""}`:                                                      "some text",
		own + `claim: {sub: a}`:                                                        `did you mean "claims"`,
		`claims: {sub: a}`:                                                             "has no issuer",
		`issuer: "http://127.0.0.1:1/x", claims: {sub: a}`:                             "",
		`issuer: "http://[::1]:1", claims: {sub: a}`:                                   "",
		`issuer: http://localhost, claims: {sub: a}`:                                   "",
		`issuer: http://localhost.example.com, claims: {sub: a}`:                       "use https",
		`issuer: id.example.com, claims: {sub: a}`:                                     "needs a URL",
		`issuer: "https://u:p@id.example.com", claims: {sub: a}`:                       "needs a URL",
		`issuer: "https://id.example.com/a b", claims: {sub: a}`:                       "needs a URL",
		`claims: {sub: a}, issuer: https://example.com/` + strings.Repeat("a", 236):    "the limit is 255",
		own + `claims: {sub: a}}, token_sha256: ` + strings.Repeat("a", 64) + `, x: {`: "both token_sha256 and oidc",
	} {
		t.Run(rule, func(t *testing.T) {
			if _, err := withRule(rule); want == "" {
				must.OK(t, err)
			} else {
				must.Fail(t, err, want)
			}
		})
	}
}

func TestASubjectCountsOnlyIfItNamesAnOwner(t *testing.T) {
	for issuer, subjects := range map[string]map[string]bool{
		"token.actions.githubusercontent.com": {
			"repo:acme/app":                                             true,
			"repo:acme@123/app@456:ref:refs/tags/v1":                    true,
			"repo:acme@123/app@456:pull_request":                        true,
			"repository_id:456":                                         true,
			"repository_owner_id:123:environment:prod":                  true,
			"repository_owner:acme:repository_visibility:private":       true,
			"repository_visibility:private:repository_owner:acme":       true,
			"repository_visibility:private":                             false,
			"repository_visibility:private:environment:repository_id":   false,
			"repository_visibility:private:job_workflow_ref:acme/x.yml": false,
			"repo_property_team:payments":                               false,
			"repo_property_team:repository_owner:ref:main":              false,
			"repository_owner:":                                         false,
			"repo:acme":                                                 false,
			"repo":                                                      false,
			"repo:acme@123/*":                                           false,
		},
		"gitlab.com":          {"project_path:acme/app:ref_type:tag:ref:v1": true, "project_id:456": true, "project_visibility:private": false},
		"agent.buildkite.com": {"organization:acme:pipeline:app": true, "organization:": false},
		"app.terraform.io":    {"organization:acme:project:p:workspace:w:run_phase:apply": true, "run_phase:apply": false},
	} {
		for subject, named := range subjects {
			_, err := withRule(fmt.Sprintf("issuer: https://%s, claims: {sub: %q}", issuer, subject))
			if named && err != nil || !named && (err == nil || !strings.Contains(err.Error(), "names no owner")) {
				t.Errorf("%s of %s gave %v", subject, issuer, err)
			}
		}
	}
}

func TestAJWKSURIIsCheckedAsAnIssuerIs(t *testing.T) {
	const rule = "issuer: https://id.example.com, claims: {sub: a}"
	for address, want := range map[string]string{
		"https://keys.example.com/jwks?p=signin":          "",
		"http://127.0.0.1:1/jwks":                         "",
		"http://keys.example.com/jwks":                    "use https",
		"file:///jwks.json":                               "needs a URL",
		"https://u:p@keys.example.com/jwks":               "needs a URL",
		"https://example.com/" + strings.Repeat("a", 236): "the limit is 255",
	} {
		if _, err := withRule(fmt.Sprintf("%s, jwks_uri: %q", rule, address)); want == "" {
			must.OK(t, err)
		} else {
			must.Fail(t, err, "jwks_uri", want)
		}
	}
	_, err := withRule(rule + "}}, {name: other, oidc: {jwks_uri: https://keys.example.com, " + rule)
	must.Fail(t, err, "the same jwks_uri")
}

func TestOnlyAKindThatNeverWritesNamesTakesAnyName(t *testing.T) {
	token, rule := "token_sha256: "+strings.Repeat("a", 64), "oidc: {issuer: https://id.example.com, claims: {sub: a}}"
	for name, fits := range map[string]bool{"build é 1": true, "a\nwriter b": false, "a\r": false, "a\u2028b": false, strings.Repeat("a", 129): false} {
		for members, anyName := range map[string]bool{
			"writers: [{name: %q, " + token + "}]":                  true,
			"writers: [{name: %q, " + rule + "}]":                   false,
			"kind: events, writers: [{name: %q, " + token + "}]":    false,
			"writers: anyone, readers: [{name: %q, " + token + "}]": false,
		} {
			text := fmt.Appendf(nil, "logs: {a: {origin: example.com/a, "+members+"}}", name)
			if _, err := config.Parse("logs.yaml", text, listed.All()); (err == nil) != (fits || anyName) {
				t.Errorf("%s gave %v", text, err)
			}
		}
	}
}

func TestAPatternMatchesAsARegularExpressionWould(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 4; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"/", texts[i]+"*")
	}
	for _, pattern := range texts {
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$")
		for _, value := range texts {
			if got := (config.TokenClaim{Pattern: pattern}).Matches(value); got != want.MatchString(value) {
				t.Errorf("%q against %q gave %t", value, pattern, got)
			}
		}
	}
}
