// Package digest writes and reads the entry that stands for a file: one line of
// sha256sum's output.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

// Entry returns the line for a file's SHA-256 and name, newline and all.
func Entry(sum [sha256.Size]byte, name string) []byte {
	mark, name := escape(name)
	return fmt.Appendf(nil, "%s%x  %s\n", mark, sum, name)
}

// escape returns a name as a line has it, and what that line must then start with.
func escape(name string) (mark, escaped string) {
	if escaped = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(name); escaped != name {
		mark = `\`
	}
	return mark, escaped
}

var line = regexp.MustCompile(`^\\?([0-9a-f]{64}) [ *]([^\n]+)\n?$`)

// Parse reads such an entry. The name keeps its escapes.
func Parse(entry []byte) (sum [sha256.Size]byte, name string, ok bool) {
	match := line.FindSubmatch(entry)
	if match == nil {
		return sum, "", false
	}
	_, err := hex.Decode(sum[:], match[1])
	return sum, string(match[2]), err == nil
}

// FileName returns the name in an entry that parses, with any escapes undone.
func FileName(entry []byte) string {
	_, name, _ := Parse(entry)
	return unescape(entry, name)
}

// unescape undoes the escapes in an entry's name. Only a line that starts with a
// backslash has them.
func unescape(entry []byte, name string) string {
	if entry[0] != '\\' {
		return name
	}
	return strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r").Replace(name)
}
