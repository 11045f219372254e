package kind

import (
	"bytes"
	"crypto/sha256"
	"fmt"
)

const (
	placeholderPrefix = "kiln-placeholder/v1 "
	// maxQuoted is how many of the event's first bytes a placeholder shows.
	maxQuoted = 256
)

// Placeholder returns the entry that is logged for an event that can't be, so that the others of its
// batch needn't be refused. It is one line of ASCII, with as much of the event's start as fits the
// limit. It is not JSON, so no version of the search rules takes it to lack a listed field.
func Placeholder(why string, event []byte, limit int) []byte {
	head := fmt.Appendf(nil, "%s%s length=%d sha256=%x start=", placeholderPrefix, why, len(event), sha256.Sum256(event))
	for n := min(len(event), maxQuoted); ; n /= 2 {
		if entry := fmt.Appendf(head, "%+q", event[:n]); len(entry) <= limit || n == 0 {
			return entry
		}
	}
}

// IsPlaceholder reports whether an entry says that it stands for another.
func IsPlaceholder(entry []byte) bool { return bytes.HasPrefix(entry, []byte(placeholderPrefix)) }
