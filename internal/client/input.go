package client

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kiln-log/kiln/internal/format/lines"
)

// An Entry is something to log, and where it came from.
type Entry struct {
	Data []byte
	// Name is its file's. Line is 0 for a whole file.
	Name string
	Line int64
	// Bad, if set, is why the entry can't be logged.
	Bad error

	// A blank line is only counted. An unended one may be half written, and waits.
	blank, unended bool
	// afterHole means that NULs came before the line, as in a file that was truncated under its writer.
	afterHole bool
}

// Location returns where the entry came from, for messages.
func (e Entry) Location() string {
	if e.Line == 0 {
		return e.Name
	}
	return fmt.Sprintf("%s:%d", e.Name, e.Line)
}

func (e Entry) tooLong(limit int) error {
	return fmt.Errorf("%s is over the limit of %d bytes for an entry", e.Location(), limit)
}

// A BadEntry is the error for a file or a line that is too long, or a line that isn't text.
type BadEntry struct{ error }

// InputName returns what messages call a file. The name "-" is the standard input.
func InputName(name string) string {
	if name == "-" {
		return "stdin"
	}
	return name
}

// An Input makes entries of files.
type Input struct {
	Files []string
	Open  func(name string) (io.ReadCloser, error)
	// Lines makes an entry of each line, by the rules of package lines. Growing means
	// that the last file may still be being written.
	Lines, Growing bool
	// Digest, if set, returns the entry that stands for a file.
	Digest func(name string) ([]byte, error)
	// MaxFile bounds a line, or a file that is an entry as it is.
	MaxFile int
	// Document, if set, is told of a file that starts with a JSON document of several lines,
	// before any of them is an entry.
	Document func(name string)

	size int64
	read atomic.Int64
}

// Check finds what it can wrong with the files, before any of them is logged.
func (in *Input) Check() error {
	sizeKnown := true
	for _, name := range in.Files {
		info, err := os.Stat(name)
		switch {
		case name == "-":
			sizeKnown = false
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%s is a folder; name the files in it", name)
		case !in.Lines && in.Digest == nil && info.Size() > int64(in.MaxFile):
			return BadEntry{Entry{Name: name}.tooLong(in.MaxFile)}
		default:
			in.size, sizeKnown = in.size+info.Size(), sizeKnown && info.Mode().IsRegular()
		}
	}
	if !sizeKnown {
		in.size = 0
	}
	return nil
}

// Includes reports whether a file is one of the input's, under any name.
func (in *Input) Includes(path string) bool {
	file, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(in.Files, func(name string) bool {
		own, err := os.Stat(name)
		return err == nil && os.SameFile(own, file)
	})
}

// Progress returns how many bytes of lines have been read, and of how many. The total
// is 0 if it is unknown.
func (in *Input) Progress() (read, total int64) { return in.read.Load(), in.size }

// Entries is an iterator over the input. It ends at the first error.
func (in *Input) Entries(yield func(Entry, error) bool) {
	for i, name := range in.Files {
		e := Entry{Name: InputName(name)}
		if in.Digest != nil {
			var err error
			if e.Data, err = in.Digest(name); !yield(e, err) || err != nil {
				return
			}
			continue
		}
		r, err := in.Open(name)
		if err != nil {
			yield(e, err)
			return
		}
		var more bool
		if in.Lines {
			more = in.readLines(r, e, in.Growing && i == len(in.Files)-1, yield)
		} else {
			if e.Data, err = io.ReadAll(io.LimitReader(r, int64(in.MaxFile)+1)); len(e.Data) > in.MaxFile {
				err = BadEntry{e.tooLong(in.MaxFile)}
			}
			more = yield(e, err) && err == nil
		}
		if r.Close(); !more {
			return
		}
	}
}

// readLines yields a file's lines, and reports whether to go on to the next file.
func (in *Input) readLines(r io.Reader, file Entry, growing bool, yield func(Entry, error) bool) bool {
	buffer := bufio.NewReaderSize(r, 2*in.MaxFile)
	for overflowed, started := false, false; ; {
		hole, err := skipHole(buffer)
		var raw []byte
		if err == nil {
			raw, err = buffer.ReadSlice('\n')
		}
		in.read.Add(hole + int64(len(raw)))
		// A line that fills the buffer is bad whatever follows, so its rest is dropped.
		isRest, isLast := overflowed, errors.Is(err, io.EOF)
		if overflowed = errors.Is(err, bufio.ErrBufferFull); err != nil && !overflowed && !isLast {
			yield(file, err)
			return false
		}
		if len(raw) > 0 && !isRest {
			file.Line++
			file.afterHole = hole > 0
			e, err := in.lineEntry(file, raw, overflowed)
			if !started && e.Data != nil {
				if started = true; in.Document != nil && startsDocument(e.Data, buffer) {
					in.Document(file.Name)
				}
			}
			if e.unended = isLast && growing; !yield(e, err) || err != nil {
				return false
			}
		}
		if isLast {
			return true
		}
	}
}

// skipHole reads past any NULs, and returns how many. A hole is as long as the file was
// when it was truncated, so it may fit no buffer.
func skipHole(buffer *bufio.Reader) (size int64, err error) {
	for {
		if _, err := buffer.Peek(1); err != nil {
			return size, err
		}
		held, _ := buffer.Peek(buffer.Buffered())
		n, _ := buffer.Discard(len(held) - len(bytes.TrimLeft(held, "\x00")))
		if size += int64(n); n < len(held) {
			return size, nil
		}
	}
}

// startsDocument reports whether a line opens a JSON object or array that goes on below it. It judges by
// what has arrived, as a pipe's next line may be long in coming.
func startsDocument(line []byte, rest *bufio.Reader) bool {
	held, _ := rest.Peek(rest.Buffered())
	text := io.MultiReader(bytes.NewReader(line), strings.NewReader("\n"), bytes.NewReader(held))
	d := jsontext.NewDecoder(text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if kind := d.PeekKind(); kind != '{' && kind != '[' {
		return false
	}
	_, err := d.ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF) || err == nil && d.InputOffset() > int64(len(line))
}

func (in *Input) lineEntry(e Entry, raw []byte, overflowed bool) (Entry, error) {
	switch text, err := lines.Entry(raw, e.Line == 1); {
	case errors.Is(err, lines.ErrNUL), text == nil && e.afterHole:
		e.Bad = fmt.Errorf("%s %w", e.Location(), lines.ErrNUL)
	case err != nil:
		return e, fmt.Errorf("%s %w; save it as UTF-8, with LF or CRLF", e.Name, err)
	case overflowed:
		e.Bad = e.tooLong(in.MaxFile)
	default:
		e.Data, e.blank = bytes.Clone(text), text == nil
	}
	return e, nil
}
