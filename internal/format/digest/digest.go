// Package digest writes and reads the entry that stands for a file: one line of
// sha256sum's output.
package digest

import (
	"bytes"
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
	if !mayBeLine(entry) {
		return sum, "", false
	}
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
// that is logged line by line loses its line ends. Logs sign the terms that follow from
// these expressions, so a change needs a new version of the search rules.
var (
	gnuLine = regexp.MustCompile(`^\\?(?P<sum>[0-9a-fA-F]{64})(?:[ \t][ *]?(?P<name>.+)|[ \t]?)$`)
	bsdLine = regexp.MustCompile(`^\\?SHA(?:2-)?256 ?\((?P<name>.+)\)[ \t]*=[ \t]*(?P<sum>[0-9a-fA-F]{64})[ \t]*$`)
)

// A Line is a checksum line in any spelling.
type Line struct {
	Sum [sha256.Size]byte
	// Name is as the line has it, and FileName is that with any escapes undone.
	Name, FileName string
}

// Read reads an entry that is one line with a name, in any spelling that sha256sum takes.
// [Parse] takes fewer, as version 1 of the search rules rests on it.
func Read(entry []byte) (l Line, ok bool) {
	lines, only := ReadAll(entry)
	if !only || len(lines) != 1 || lines[0].Name == "" {
		return Line{}, false
	}
	return lines[0], true
}

// ReadAll returns the checksum lines of a text, and whether all its other lines are blank.
// A line that is a bare digest has no name.
func ReadAll(text []byte) (lines []Line, only bool) {
	only = true
	for line := range bytes.SplitSeq(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\n")) {
		line = bytes.TrimLeft(bytes.TrimSuffix(line, []byte("\r")), " \t")
		if l, ok := readLine(line); ok {
			lines = append(lines, l)
		} else if len(line) > 0 {
			only = false
		}
	}
	return lines, only
}

func readLine(line []byte) (l Line, ok bool) {
	if !mayBeLine(line) {
		return l, false
	}
	for _, form := range []*regexp.Regexp{gnuLine, bsdLine} {
		if match := form.FindSubmatch(line); match != nil {
			l.Name = string(match[form.SubexpIndex("name")])
			l.FileName = unescape(line, l.Name)
			_, err := hex.Decode(l.Sum[:], match[form.SubexpIndex("sum")])
			return l, err == nil
		}
	}
	return l, false
}

// mayBeLine spares JSON the regexps, as every entry of an indexed log is tried.
func mayBeLine(line []byte) bool { return len(line) >= 2*sha256.Size && line[0] != '{' }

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
