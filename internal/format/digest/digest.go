// Package digest writes and reads the entry that stands for a file: one line of
// sha256sum's output.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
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

// Parse reads such an entry. It undoes any escapes in the name.
func Parse(entry []byte) (sum [sha256.Size]byte, name string, ok bool) {
	match := line.FindSubmatch(entry)
	if match == nil {
		return sum, "", false
	}
	_, err := hex.Decode(sum[:], match[1])
	return sum, unescape(entry, string(match[2])), err == nil
}

// unescape undoes the escapes in an entry's name. Only a line that starts with a
// backslash has them.
func unescape(entry []byte, name string) string {
	if entry[0] != '\\' {
		return name
	}
	return strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r").Replace(name)
}

// Other tools spell the line in other ways than [Entry] does, and a file of checksums
// that is logged line by line loses its line ends.
var (
	gnuLine = regexp.MustCompile(`^\\?(?P<sum>[0-9a-fA-F]{64}) [ *]?(?P<name>[^\n]+?)\r?\n?$`)
	bsdLine = regexp.MustCompile(`^\\?SHA256 \((?P<name>[^\n]+)\) = (?P<sum>[0-9a-fA-F]{64})\r?\n?$`)
)

// A Line is a checksum line in any spelling.
type Line struct {
	Sum [sha256.Size]byte
	// Name is as the line has it, and FileName is that with any escapes undone.
	Name, FileName string
}

// Read reads a line in any of its [Spellings]. [Parse] takes fewer, as the terms of a
// search index rest on it.
func Read(entry []byte) (l Line, ok bool) {
	for _, form := range []*regexp.Regexp{gnuLine, bsdLine} {
		if match := form.FindSubmatch(entry); match != nil {
			l.Name = string(match[form.SubexpIndex("name")])
			l.FileName = unescape(entry, l.Name)
			_, err := hex.Decode(l.Sum[:], match[form.SubexpIndex("sum")])
			return l, err == nil
		}
	}
	return Line{}, false
}

// Spellings returns every line that gives a SHA-256 for one of some names. The most
// common come first, starting with the [Entry] of the first name.
func Spellings(sum [sha256.Size]byte, names ...string) (lines [][]byte) {
	lower := hex.EncodeToString(sum[:])
	for _, name := range names {
		mark, name := escape(name)
		for _, digits := range []string{lower, strings.ToUpper(lower)} {
			for _, form := range []string{"%s  %s", "%s *%s", "%s %s", "SHA256 (%[2]s) = %[1]s"} {
				for _, end := range []string{"\n", "", "\r\n"} {
					lines = append(lines, []byte(mark+fmt.Sprintf(form, digits, name)+end))
				}
			}
		}
	}
	return lines
}

// Names returns the names by which a line can mean the file at a path: its base name,
// which comes first, and its path from each folder above it, with and without "./".
// So a line for v1/app doesn't mean v2/app.
func Names(path string) (names []string) {
	// With no working directory, the path that was given is all that is known.
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	parts := strings.Split(filepath.ToSlash(path), "/")
	for i := len(parts) - 1; i >= 0; i-- {
		name := strings.Join(parts[i:], "/")
		names = append(names, name, "./"+name)
	}
	return names
}
