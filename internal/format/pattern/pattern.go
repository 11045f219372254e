// Package pattern reads and matches text in which * stands for any bytes.
package pattern

import "strings"

// A Pattern is the literal parts around its stars. It has at least one.
type Pattern []string

// Parse reads a pattern. \* is a star, and \\ a backslash. Any other backslash stands for itself.
func Parse(text string) (p Pattern) {
	var part []byte
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case strings.HasPrefix(rest, `\*`), strings.HasPrefix(rest, `\\`):
			i++
			part = append(part, text[i])
		case text[i] == '*':
			p, part = append(p, string(part)), nil
		default:
			part = append(part, text[i])
		}
	}
	return append(p, string(part))
}

// Exact returns the one value that the pattern matches, if it has no star.
func (p Pattern) Exact() (value string, ok bool) { return p[0], len(p) == 1 }

// Match reports whether the pattern matches the whole of a value.
func (p Pattern) Match(value string) bool {
	value, ok := strings.CutPrefix(value, p[0])
	if len(p) == 1 {
		return ok && value == ""
	}
	for i := 1; ok && i < len(p)-1; i++ {
		_, value, ok = strings.Cut(value, p[i])
	}
	return ok && strings.HasSuffix(value, p[len(p)-1])
}

// Map returns the pattern with each part changed.
func (p Pattern) Map(change func(string) string) (changed Pattern) {
	for _, part := range p {
		changed = append(changed, change(part))
	}
	return changed
}

// String is the inverse of [Parse].
func (p Pattern) String() string {
	return strings.Join(p.Map(strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace), "*")
}
