package access

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/kiln-log/kiln/internal/config"
)

// checkClaims says why a token's OIDC claims don't fit a rule's, if they don't.
func checkClaims(rule []config.TokenClaim, claims map[string]any) error {
	for _, want := range rule {
		claim, _ := lookUp(claims, want.Name)
		if values := texts(claim); len(values) == 0 {
			return refused("its OIDC claim %q is missing, or is neither a value nor a list of values", want.Name)
		} else if !slices.ContainsFunc(values, want.Matches) {
			return refused("its OIDC claim %q doesn't match the config", want.Name)
		}
		if verified, _ := text(claims["email_verified"]); want.Name == "email" && verified != "true" {
			return refused("its email counts only with email_verified")
		}
	}
	return nil
}

// lookUp returns the token claim at a dotted path. A name may itself hold dots, as
// kubernetes.io does, so at each level the longest name is tried first.
func lookUp(object map[string]any, path string) (any, bool) {
	if value, ok := object[path]; ok {
		return value, true
	}
	for dot := strings.LastIndex(path, "."); dot >= 0; dot = strings.LastIndex(path[:dot], ".") {
		if inner, ok := object[path[:dot]].(map[string]any); ok {
			if value, ok := lookUp(inner, path[dot+1:]); ok {
				return value, true
			}
		}
	}
	return nil, false
}

// texts returns what a pattern may match in a token claim: its value, or each value
// in its list.
func texts(claim any) (values []string) {
	list, isList := claim.([]any)
	if !isList {
		list = []any{claim}
	}
	for _, member := range list {
		if value, ok := text(member); ok {
			values = append(values, value)
		}
	}
	return values
}

// text returns a single value as a config would write it.
func text(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case json.Number:
		return v.String(), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}
