package access

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	// Unlike encoding/json, this tells aud from AUD, and refuses a name that repeats.
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	maxOIDCToken = 8 << 10
	maxSubject   = 1024
	// clockSkew is how far ahead of ours an issuer's clock may be.
	clockSkew = 5 * time.Minute
)

// algorithms are those with a public key. With any other, whoever can check a token
// can make one.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// refused gives the reason why an OIDC token is no member's. Anyone can get one, so
// it quotes neither the token, nor a library's error that may, nor a rule's values.
func refused(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnknownToken, fmt.Sprintf(format, args...))
}

func (c *Checker) matchOIDC(ctx context.Context, members []config.Member, token string) (kind.Sender, error) {
	if len(token) > maxOIDCToken {
		return kind.Sender{}, refused("it is over the limit of %d bytes for an OIDC token", maxOIDCToken)
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return kind.Sender{}, refused("it is malformed, or its algorithm is none of %v", algorithms)
	}
	// Until the signature is checked, these only choose among the config's issuers.
	var claims map[string]any
	decoder := json.NewDecoder(bytes.NewReader(signed.UnsafePayloadWithoutVerification()))
	if decoder.SetNumberType(json.UnmarshalJSONNumber); decoder.Decode(&claims) != nil {
		return kind.Sender{}, refused("its OIDC claims are malformed")
	}
	members = slices.DeleteFunc(slices.Clone(members), func(m config.Member) bool { return m.OIDC == nil || claims["iss"] != m.OIDC.Issuer })
	if len(members) == 0 {
		return kind.Sender{}, refused("the config doesn't name its issuer for this")
	}
	source := keySource{members[0].OIDC.Issuer, members[0].OIDC.JWKSURI}
	payload, err := c.issuer(source).verify(ctx, signed)
	if err != nil {
		return kind.Sender{}, err
	}
	audiences, err := checkTimes(payload, c.Now())
	if err != nil {
		return kind.Sender{}, err
	}
	subject, _ := claims["sub"].(string)
	if subject == "" || len(subject) > maxSubject || strings.ContainsFunc(subject, breaksLine) {
		return kind.Sender{}, refused("its subject is missing, has a control character, or is over %d bytes", maxSubject)
	}
	var mismatch error
	for _, m := range members {
		if !slices.Contains(audiences, m.OIDC.Audience) {
			continue
		}
		if mismatch = checkClaims(m.OIDC.Claims, claims); mismatch == nil {
			return kind.Sender{Name: m.Name, Issuer: source.url, Subject: subject}, nil
		}
	}
	if mismatch == nil {
		return kind.Sender{}, refused("it is for another audience; ask for the one in the log's config, which by default is the log's origin")
	}
	return kind.Sender{}, mismatch
}

func breaksLine(c rune) bool { return unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp) }

// verify checks a token's signature, and returns its payload.
func (i *issuer) verify(ctx context.Context, signed *jose.JSONWebSignature) ([]byte, error) {
	header := signed.Signatures[0].Header
	keys, err := i.find(ctx, func(key jose.JSONWebKey) bool {
		if header.KeyID != "" {
			return key.KeyID == header.KeyID
		}
		_, err := signed.Verify(key.Key)
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 && i.mayBeUnparsed(header.KeyID) {
		return nil, refused("its issuer publishes a key that can't be parsed, and no other key fits it; the server's log has the reason")
	}
	if len(keys) == 0 {
		return nil, refused("its issuer doesn't publish the key that signed it")
	}
	for _, key := range keys {
		if key.Algorithm == "" || key.Algorithm == header.Algorithm {
			if payload, err := signed.Verify(key.Key); err == nil {
				return payload, nil
			}
		}
	}
	return nil, refused("its signature or algorithm doesn't fit its issuer's key")
}

// checkTimes returns the audiences of a token that is valid now.
func checkTimes(payload []byte, now time.Time) ([]string, error) {
	// jwt.Claims would also hold the token claims that go unused to their types.
	var standard struct {
		Audience  jwt.Audience     `json:"aud"`
		Expiry    *jwt.NumericDate `json:"exp"`
		NotBefore *jwt.NumericDate `json:"nbf"`
	}
	switch {
	case json.Unmarshal(payload, &standard) != nil:
		return nil, refused("its OIDC claim aud, exp or nbf is malformed")
	case standard.Expiry.Time().Before(now):
		return nil, refused("it has expired, or has no expiry; get a new one")
	case standard.NotBefore.Time().After(now.Add(clockSkew)):
		return nil, refused("it isn't valid yet; check the server's clock")
	}
	return standard.Audience, nil
}
