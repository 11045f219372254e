package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// A Member is one of a log's writers, readers or erasers.
type Member struct {
	// Name is one line of printable text, except that a writer with a token of its own may
	// have any text. A kind that puts writers' names in its entries must check those.
	Name string
	// A member has a token of its own, unless it has an OIDC rule.
	TokenSHA256 [32]byte
	OIDC        *OIDC
}

const maxMemberName = 128

// roles are what a member can be. A log lists each role's members under its plural.
var roles = []string{"writer", "reader", "eraser"}

// Erasers reads a log's list of erasers, for a kind that can erase.
func (s *Section) Erasers(origin string) []Member {
	if p, ok := s.find("erasers"); ok && p.value.Kind == yaml.ScalarNode {
		s.Errorf("erasers", "needs a list of tokens from `kiln token --eraser` under `erasers:`; leave it out if nobody may erase")
		return nil
	}
	return readMembers(s, "eraser", origin)
}

// readMembers reads the list of one role's members. It returns none for anyone.
func readMembers(s *Section, role, origin string) []Member {
	key := role + "s"
	p, ok := s.find(key)
	if !ok {
		return nil
	}
	if p.value.Kind == yaml.ScalarNode {
		if !strings.EqualFold(p.value.Value, "anyone") {
			s.Errorf(key, "has %s %.64q; write `anyone`, or a list of tokens from `kiln token`", key, p.value.Value)
		}
		return nil
	}
	// Otherwise a member could move from the end of one list to the start of the next, with no change to the digest.
	if role != "writer" {
		fmt.Fprintf(s.r.digest, "%q:\n", key)
	}
	var members []Member
	tokens, jwksURIs := map[[32]byte]bool{}, map[string]string{}
	for _, ms := range s.list(key, role) {
		ms.Require("name", "ci")
		m := Member{Name: ms.String("name")}
		checkRole(s, ms, role)
		if ms.Has("oidc") {
			m.OIDC = readOIDC(ms, origin)
			// A token is verified once, before it is known whose it is.
			if earlier, ok := jwksURIs[m.OIDC.Issuer]; ok && earlier != m.OIDC.JWKSURI {
				ms.Errorf("oidc", "has the issuer of an earlier %s, with its keys in another place; give both the same jwks_uri", role)
			}
			jwksURIs[m.OIDC.Issuer] = m.OIDC.JWKSURI
			if ms.Has("token_sha256") {
				ms.Errorf("token_sha256", "has both token_sha256 and oidc; list it twice, with one in each")
			}
		} else {
			m.TokenSHA256 = readTokenHash(ms)
		}
		if m.OIDC != nil || role != "writer" {
			checkMemberName(ms, m.Name)
		}
		if m.TokenSHA256 != [32]byte{} && tokens[m.TokenSHA256] {
			ms.Errorf("token_sha256", "has the token of an earlier %s; give each %[1]s its own", role)
		}
		tokens[m.TokenSHA256] = true
		ms.close()
		members = append(members, m)
	}
	return members
}

// checkRole refuses a member that states one role and is in the list of another, as
// lines that are appended to a file join whichever list is last.
func checkRole(log, member *Section, listed string) {
	stated := member.OneOf("role", listed, roles...)
	if stated == listed {
		return
	}
	fix := "move its lines under `" + stated + "s:`"
	if !log.Has(stated + "s") {
		fix = "add a `" + stated + "s:` line to the log, and move its lines under that"
	}
	member.Errorf("role", "has `role: %s`, but is listed under `%ss:`; %s", stated, listed, fix)
}

// checkMemberName refuses a name that couldn't be written on a line, and read back.
func checkMemberName(s *Section, name string) {
	switch {
	case len(name) > maxMemberName:
		s.Errorf("name", "has a name of %d bytes; shorten it to %d", len(name), maxMemberName)
	case name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsPrint(c) }):
		s.Errorf("name", "has a line break or an invisible character in its name %q, or a space at one end; remove it", name)
	}
}

// readTokenHash never quotes the value back: it may be a token, pasted by mistake.
func readTokenHash(s *Section) (hash [32]byte) {
	s.Require("token_sha256", "<64 hex digits from kiln token>")
	if digits := s.String("token_sha256"); digits != "" {
		if sum, err := hex.DecodeString(digits); err == nil && len(sum) == sha256.Size {
			hash = [32]byte(sum)
		} else {
			s.Errorf("token_sha256", "needs 64 hex digits as token_sha256: the token's SHA-256, which `kiln token` prints, and not the token")
		}
	}
	if hash == sha256.Sum256(nil) {
		s.Errorf("token_sha256", "has the SHA-256 of an empty token; make a token with `kiln token`")
	}
	return hash
}
