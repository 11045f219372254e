package config

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// An issuer, a subject and a writer's name must fit in an entry beside its body.
	maxURL         = 255
	maxTokenClaims = 32
)

// An OIDC rule says which of an issuer's tokens are a member's.
type OIDC struct {
	Issuer, Audience string
	// JWKSURI is where the issuer's keys are, or empty if the issuer is to be asked.
	// In one list of members, the rules of one issuer agree on it.
	JWKSURI string
	// Claims must all match. They are in the file's order.
	Claims []TokenClaim
}

// A TokenClaim is the name or dotted path of an OIDC claim, and a pattern in which * is any text.
type TokenClaim struct{ Name, Pattern string }

// Matches reports whether the whole of a value fits the pattern.
func (c TokenClaim) Matches(value string) bool {
	parts := strings.Split(c.Pattern, "*")
	if len(parts) == 1 {
		return value == c.Pattern
	}
	rest, ok := strings.CutPrefix(value, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

// A publicIssuer gives a token for any audience to anyone who signs up.
type publicIssuer struct {
	// owners are the token claims that tell its customers apart, best first.
	owners []string
	// subject matches a sub that does so too. Some issuers let a customer choose what
	// a subject is made of. It is nil if sub is among the owners.
	subject *regexp.Regexp
}

// publicIssuers has the known ones, by host and path.
var publicIssuers = map[string]publicIssuer{
	// job_workflow_ref and actor aren't here: a stranger's repository can show both.
	// A subject is key:value pairs, with any colon in a value escaped. The pair that
	// names the owner may follow the repository's visibility and custom properties.
	"token.actions.githubusercontent.com": {
		[]string{"repository_owner_id", "repository_id", "repository_owner", "repository", "workflow_ref"},
		regexp.MustCompile(`^(repo[^:]*:[^:]*:)*((repo|repository):[^:/]+/|(repository_owner_id|repository_id|repository_owner):)[^:]`),
	},
	"gitlab.com":               {[]string{"namespace_id", "project_id", "namespace_path", "project_path"}, regexp.MustCompile(`^project_(id|path):[^:]`)},
	"agent.buildkite.com":      {[]string{"organization_id", "pipeline_id", "organization_slug"}, organizationSubject},
	"app.terraform.io":         {[]string{"terraform_organization_id", "terraform_workspace_id", "terraform_organization_name"}, organizationSubject},
	"accounts.google.com":      {owners: []string{"sub", "email", "hd"}},
	"oauth2.sigstore.dev/auth": {owners: []string{"sub", "email"}},
}

var organizationSubject = regexp.MustCompile(`^organization:[^:]`)

// commonClaims say nothing of who holds a token.
var commonClaims = []string{"iss", "aud", "exp", "iat", "nbf", "typ", "acr", "amr", "email_verified"}

func readOIDC(member *Section, origin string) *OIDC {
	s := member.section("oidc")
	defer s.close()
	s.Require("issuer", "https://token.actions.githubusercontent.com")
	s.Require("claims", `{repository_owner_id: "1234"}`)
	rule := &OIDC{Issuer: s.String("issuer"), Audience: cmp.Or(s.String("audience"), origin), JWKSURI: s.String("jwks_uri")}
	place := checkURL(s, "issuer", rule.Issuer, "?#", "with no user, query or space; write it exactly as its tokens have it in iss, such as https://gitlab.com")
	checkURL(s, "jwks_uri", rule.JWKSURI, "#", "with no user, fragment or space; write where the issuer publishes its keys, such as https://keys.example.com/jwks.json")
	if !s.Has("claims") {
		return rule
	}
	claims := s.section("claims")
	if len(claims.pairs) > maxTokenClaims {
		s.Errorf("claims", "has %d OIDC claims; keep at most %d", len(claims.pairs), maxTokenClaims)
		return rule
	}
	for _, p := range claims.pairs {
		rule.Claims = append(rule.Claims, TokenClaim{p.key.Value, claims.String(p.key.Value)})
	}
	checkOwner(s, rule.Claims, publicIssuers[place])
	return rule
}

// checkURL checks a URL that keys are fetched by, and returns its host and path, in
// one spelling. It may hold none of the characters in banned, and form describes a
// good one. It never quotes the URL back, which may hold a password.
func checkURL(s *Section, key, address, banned, form string) (place string) {
	u, err := url.Parse(address)
	invisible := func(c rune) bool { return unicode.IsSpace(c) || !unicode.IsPrint(c) }
	switch {
	case address == "":
	case len(address) > maxURL:
		s.Errorf(key, "has %d bytes in its %s; the limit is %d", len(address), key, maxURL)
	case err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(address, banned) || strings.ContainsFunc(address, invisible):
		s.Errorf(key, "needs a URL as its %s, %s", key, form)
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())):
		s.Errorf(key, "would get keys from its %s that could be replaced on their way; use https, or http on loopback", key)
	default:
		return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".") + strings.TrimRight(u.Path, "/")
	}
	return ""
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// checkOwner refuses a rule that would let in strangers. issuer is zero for one that
// isn't known to serve the public.
func checkOwner(s *Section, claims []TokenClaim, issuer publicIssuer) {
	exact := slices.DeleteFunc(slices.Clone(claims), func(c TokenClaim) bool {
		return strings.Contains(c.Pattern, "*") || slices.Contains(commonClaims, c.Name)
	})
	switch {
	case issuer.owners != nil && !slices.ContainsFunc(exact, issuer.namesOwner):
		s.Errorf("claims", "names no owner, and anyone can get a token from this issuer; add one of these OIDC claims, with no *: %s. The first is best, as an ID never passes to another owner", strings.Join(issuer.owners, ", "))
	case len(exact) == 0:
		s.Errorf("claims", "names no owner; add an OIDC claim with no * that says whose the token is, such as sub")
	}
}

func (i publicIssuer) namesOwner(c TokenClaim) bool {
	return slices.Contains(i.owners, c.Name) || c.Name == "sub" && i.subject != nil && i.subject.MatchString(c.Pattern)
}
