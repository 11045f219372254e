// Package lines holds the rules by which text becomes one entry a line, for
// `kiln add --lines` and for a batch that a log shipper sends.
//
// An entry can't be taken back, so text is never converted, or split by a guess.
package lines

import (
	"bytes"
	"errors"
	"slices"
)

// These follow the name of the text, or for ErrNUL that of the line.
var (
	ErrUTF16 = errors.New("is UTF-16")
	ErrCR    = errors.New("ends its lines with CR alone")
	ErrNUL   = errors.New("has a NUL byte, so it is UTF-16 or not text")
)

// Entry returns the entry of one line, in the line's own memory, or nil if it is
// blank. The line comes with its LF, if it has one. A BOM and the line's end are
// no part of an entry. Nor are NULs before a line of text: they are the hole that
// a program leaves when it writes on in a file that was truncated under it.
//
// With an error it returns the line as it is, less its end.
func Entry(line []byte, first bool) ([]byte, error) {
	whole := slices.Clip(bytes.TrimRight(line, "\r\n"))
	text := bytes.TrimPrefix(bytes.TrimLeft(whole, "\x00"), []byte("\ufeff"))
	switch {
	case first && (bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff"))):
		return whole, ErrUTF16
	case bytes.IndexByte(text, 0) >= 0:
		return whole, ErrNUL
	case first && !bytes.HasSuffix(line, []byte("\n")) && bytes.IndexByte(text, '\r') >= 0:
		return text, ErrCR
	case len(bytes.Trim(text, " \t")) == 0:
		return nil, nil
	}
	return text, nil
}
