package query

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// An export is lines of words. docs/reference/search-format.md gives their order.
const (
	exportLabel  = "kiln search export v"
	exportHeader = exportLabel + "2"
	// maxLineBytes has room for the largest statement, in base64.
	maxLineBytes = 4 << 20
)

// A lineWriter keeps its first error for Flush.
type lineWriter struct{ *bufio.Writer }

// line writes a name and its values. Bytes and hashes go in base64.
func (w lineWriter) line(name string, values ...any) {
	b := append(w.AvailableBuffer(), name...)
	for _, value := range values {
		switch value := value.(type) {
		case []byte:
			b = base64.StdEncoding.AppendEncode(append(b, ' '), value)
		case []tlog.Hash:
			for _, hash := range value {
				b = base64.StdEncoding.AppendEncode(append(b, ' '), hash[:])
			}
		default:
			b = fmt.Appendf(b, " %v", value)
		}
	}
	_, _ = w.Write(append(b, '\n'))
}

func (w lineWriter) files(files ...kind.File) {
	for _, f := range files {
		w.line("file", f.Path, f.Data)
	}
}

// A lineReader holds one line at a time. After an error it reads nothing more, and its
// methods return zero values.
type lineReader struct {
	scanner *bufio.Scanner
	number  int
	// line is the next one to be taken, and words what is left of the last one.
	line  string
	words []string
	ended bool
	err   error
	// version is the export's.
	version int
}

// newLineReader reads an export's first line.
func newLineReader(file io.Reader) *lineReader {
	r := &lineReader{version: 2, scanner: bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))}
	r.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	switch r.advance(); {
	case r.err != nil, r.accept(exportHeader):
	case r.accept(exportLabel + "1"):
		r.version = 1
	case strings.HasPrefix(r.line, exportLabel):
		r.err = fmt.Errorf("it is of a newer format; upgrade Kiln: %w", errors.ErrUnsupported)
	default:
		r.err = fmt.Errorf("it doesn't start with %q; check that this is the file that `kiln export` wrote", exportHeader)
	}
	return r
}

func (r *lineReader) advance() {
	r.number++
	r.ended = r.err != nil || !r.scanner.Scan()
	r.line = r.scanner.Text()
	if err := r.scanner.Err(); r.err == nil && errors.Is(err, bufio.ErrTooLong) {
		r.err = fmt.Errorf("line %d is over the limit of %d MiB", r.number, maxLineBytes>>20)
	} else if r.err == nil {
		r.err = err
	}
}

// failf records what is wrong with the line that was last taken.
func (r *lineReader) failf(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf("line %d: %w", r.number-1, fmt.Errorf(format, args...)))
}

// accept takes the next line if it starts with some words.
func (r *lineReader) accept(start string) bool {
	if len(r.words) > 0 {
		r.failf("it has too many values")
	}
	if r.err != nil || r.line != start && !strings.HasPrefix(r.line, start+" ") {
		return false
	}
	// No proof has as many hashes.
	r.words = strings.SplitN(r.line[len(start):], " ", 128)[1:]
	r.advance()
	return true
}

// expect is accept for a line that must be there.
func (r *lineReader) expect(start string) {
	switch {
	case r.accept(start), r.err != nil:
	case r.ended:
		r.err = fmt.Errorf("it ends where %q should follow; it was cut short", start)
	default:
		r.err = fmt.Errorf("line %d should start with %q, and is %.40q; something was taken out, or put in", r.number, start, r.line)
	}
}

// close takes the last line. Only blank ones may follow it.
func (r *lineReader) close() error {
	const maxBlankLines = 100
	r.expect("end")
	for range maxBlankLines {
		if r.ended || !r.accept("") {
			break
		}
	}
	if len(r.words) > 0 || !r.ended {
		r.failf("something follows the export's end")
	}
	return r.err
}

func (r *lineReader) word() (word string) {
	if len(r.words) == 0 {
		r.failf("it has too few values")
		return ""
	}
	word, r.words = r.words[0], r.words[1:]
	return word
}

func (r *lineReader) bytes() []byte {
	data, err := base64.StdEncoding.Strict().DecodeString(r.word())
	if err != nil {
		r.failf("a value isn't base64; the file is damaged, or was cut short")
	}
	return data
}

func (r *lineReader) position() int64 {
	word := r.word()
	n, _ := strconv.ParseInt(word, 10, 64)
	if n < 0 || n > tiles.MaxSize || strconv.FormatInt(n, 10) != word {
		r.failf("%.40q isn't an index", word)
	}
	return n
}

func (r *lineReader) time() time.Time {
	word := r.word()
	t, _ := time.Parse(kind.TimeLayout, word)
	if t.Unix() < 0 || kind.FormatTime(t) != word {
		r.failf("%.40q isn't a time", word)
	}
	return t
}

// hashes takes the rest of a line.
func (r *lineReader) hashes() (hashes []tlog.Hash) {
	for len(r.words) > 0 {
		data := r.bytes()
		if len(data) != tlog.HashSize {
			r.failf("a hash has %d bytes; the file is damaged, or was cut short", len(data))
			return nil
		}
		hashes = append(hashes, tlog.Hash(data))
	}
	return hashes
}

// fetch takes the next line, which must hold the file with a path.
func (r *lineReader) fetch(path string) ([]byte, error) {
	r.expect("file " + path)
	data := r.bytes()
	return data, r.err
}
