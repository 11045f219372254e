package client

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"hash"
	"io"
	"path/filepath"
	"slices"

	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/kind"
)

// A HashedFile is a user's file that has been read to its end, to be logged, proved
// or verified.
type HashedFile struct {
	Path string
	Sum  [sha256.Size]byte

	// content is nil if the file is too large to be an entry.
	content []byte
	// nearMisses are the file with other final newlines. Editors, `echo` and adding by
	// lines put one on or take it off, and the data then looks tampered with. A near miss
	// is never accepted, but the error says how little differs.
	nearMisses []HashedFile
	// difference is set in a near miss, and completes "the log has it …".
	difference string
}

// otherEndings has, for each final newline, those of the near misses.
var otherEndings = map[string][]struct{ text, difference string }{
	"":     {{"\n", "with a final newline, which this file lacks"}, {"\r\n", "with a final newline (CRLF), which this file lacks"}},
	"\n":   {{"", "without this file's final newline"}, {"\r\n", "with CRLF as its final newline"}, {"\n\n", "with one more final newline"}},
	"\r\n": {{"", "without this file's final newline"}, {"\n", "with LF as its final newline"}, {"\r\n\r\n", "with one more final newline"}},
}

// HashFile reads the content of the file at a path from r, in constant memory.
func HashFile(path string, r io.Reader, progress func(bytes int64)) (HashedFile, error) {
	// The buffer is larger than any entry, so a file that could be one is all in the tail.
	in, head, hashed := bufio.NewReaderSize(r, 2*kind.MaxBody), sha256.New().(hash.Cloner), int64(0)
	tail, err := in.Peek(in.Size())
	for ; err == nil; tail, err = in.Peek(in.Size()) {
		// What may be the final newline is held back.
		n, _ := io.CopyN(head, in, int64(len(tail)-len("\r\n"))) // It is in the buffer already.
		hashed += n
		progress(hashed)
	}
	if err != io.EOF {
		return HashedFile{}, err
	}
	finish := func(h hash.Hash, tail []byte, difference string) HashedFile {
		h.Write(tail)
		f := HashedFile{Path: path, Sum: [sha256.Size]byte(h.Sum(nil)), difference: difference}
		if hashed == 0 && len(tail) <= kind.MaxBody {
			f.content = append([]byte{}, tail...)
		}
		return f
	}
	body, hasNewline := bytes.CutSuffix(tail, []byte("\n"))
	if hasNewline {
		body = bytes.TrimSuffix(body, []byte("\r"))
	}
	var nearMisses []HashedFile
	for _, ending := range otherEndings[string(tail[len(body):])] {
		h, err := head.Clone()
		if err != nil {
			return HashedFile{}, err
		}
		nearMisses = append(nearMisses, finish(h, slices.Concat(body, []byte(ending.text)), ending.difference))
	}
	f := finish(head, tail, "")
	f.nearMisses = nearMisses
	return f, nil
}

// Entry returns the entry that logs the file, whole or as a line with its digest. It is
// nil if the file is too large to be logged whole.
func (f HashedFile) Entry(asDigest bool) []byte {
	if asDigest {
		return digest.Entry(f.Sum, filepath.Base(f.Path))
	}
	return f.content
}
