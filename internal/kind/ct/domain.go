package ct

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/text/encoding/charmap"

	"github.com/kiln-log/kiln/internal/format/pattern"
	"github.com/kiln-log/kiln/internal/kind"
)

// This file says how a name is read, in a certificate and in a question.

// foldName puts ASCII letters in lower case, and drops a last dot.
func foldName(name string) string { return kind.LowerASCII(strings.TrimSuffix(name, ".")) }

// appendDomain adds the terms of a name and of its parents, which have two labels at least.
func appendDomain(terms []kind.Term, name string) []kind.Term {
	for more := name != ""; more; more = strings.Contains(name, ".") {
		terms = append(terms, kind.Term{Field: domainField, Value: name})
		_, name, _ = strings.Cut(name, ".")
	}
	return terms
}

func addressTerm(address netip.Addr) kind.Term {
	return kind.Term{Field: ipField, Value: address.Unmap().String()}
}

func parseAddress(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	return address, err == nil && address.Zone() == ""
}

// appendReadings adds each host that a browser or a careless CA might see in a name. It cuts
// the name at all that can't be in a host, which deals with spaces, NULs, lists and URLs alike.
func appendReadings(terms []kind.Term, raw []byte) []kind.Term {
	if !utf8.Valid(raw) {
		raw, _ = charmap.ISO8859_1.NewDecoder().Bytes(raw) // Every byte is valid.
	}
	words := strings.FieldsFunc(strings.Map(foldRune, string(raw)), endsHost)
	for _, word := range words {
		if address, ok := parseAddress(word); ok {
			terms = append(terms, addressTerm(address))
			continue
		}
		for host := range strings.SplitSeq(word, ":") {
			labels := strings.FieldsFunc(host, func(r rune) bool { return r == '.' })
			for i, label := range labels {
				labels[i] = punycode(label)
			}
			name := strings.Join(labels, ".")
			if address, ok := parseAddress(name); ok {
				terms = append(terms, addressTerm(address))
			} else if len(labels) > 1 || len(words) == 1 && host == word {
				terms = appendDomain(terms, name)
			}
		}
	}
	return terms
}

// foldRune does the part of a browser's mapping that no version of Unicode changes.
func foldRune(r rune) rune {
	switch {
	case r == '\u00ad':
		return -1
	case r == '\u3002', r == '\uff61':
		return '.'
	case '\uff01' <= r && r <= '\uff5e':
		return unicode.ToLower(r - '\uff01' + '!')
	case r < '\u0530': // Latin, Greek and Cyrillic.
		return unicode.ToLower(r)
	}
	return r
}

func endsHost(r rune) bool {
	return r <= ' ' || '\x7f' <= r && r <= '\u00a0' || '\u2000' <= r && r <= '\u200b' || strings.ContainsRune("\u3000\ufeff/\\?#@,;[]", r)
}

// punycode encodes a label that isn't ASCII, unless it claims to be encoded already.
func punycode(label string) string {
	if strings.HasPrefix(label, "xn--") {
		return label
	}
	encoded, _ := idna.Punycode.ToASCII(label) // It fails only for a label far longer than a name.
	return encoded
}

func interpretDomain(c *kind.Condition) error {
	last := len(c.Value) - 1
	c.Value = c.Value.Map(kind.LowerASCII)
	c.Value[last] = strings.TrimSuffix(c.Value[last], ".")
	name, exact := c.Value.Exact()
	whole := strings.Join(c.Value, "*")
	_, isAddress := parseAddress(name)
	switch _, parent, hasParent := strings.Cut(c.Value[last], "."); {
	case exact && isAddress:
		c.Short = "an address is looked for only as a whole DNS name or common name; search for ip=" + name
	case strings.ContainsFunc(whole, func(r rune) bool { return r > '~' }):
		return errors.New("certificates spell a name in ASCII; give its xn-- form")
	case slices.Contains(strings.Split(whole, "."), "") || strings.ContainsFunc(whole, endsHost) || strings.Contains(whole, ":"):
		return errors.New("give a bare name, such as example.com, which finds the names below it too")
	case exact && !hasParent:
		c.Short = "one label is looked for only as a whole name, as the index has no parent so short; for the names below it, search for domain=*." + name
	case hasParent:
		c.Also = []string{"*." + parent}
		if !exact && strings.Contains(parent, ".") {
			c.Implied = parent
		}
		if strings.Count(whole, ".") != strings.Count(c.Value[last], ".") {
			c.Also = nil // The star is not in the first label.
		}
	}
	return nil
}

func interpretAddress(c *kind.Condition) error {
	c.Value = c.Value.Map(kind.LowerASCII)
	if text, exact := c.Value.Exact(); exact {
		address, ok := parseAddress(text)
		if !ok {
			return errors.New("give an address, such as 192.0.2.7 or 2001:db8::7, or a pattern, such as 192.0.2.*")
		}
		c.Value = pattern.Pattern{addressTerm(address).Value}
	}
	return nil
}
