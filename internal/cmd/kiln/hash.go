package main

import (
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

// A hashedFile is a file that has been read to its end.
type hashedFile struct {
	name string
	sum  [sha256.Size]byte
	// content is nil if the file is too large to be an entry.
	content []byte
	twins   []twin
}

// entry returns what the file is logged as, which is nil if it can't be.
func (f hashedFile) entry(asDigest bool) []byte {
	if asDigest {
		return digest.Entry(f.sum, filepath.Base(f.name))
	}
	return f.content
}

// spellings returns each entry that would stand for the file, the usual one first.
func (f hashedFile) spellings(asDigest bool) [][]byte {
	if asDigest {
		return digest.Spellings(f.sum, digest.Names(f.name)...)
	}
	return [][]byte{f.content}
}

// hashFile reads a file of any size in constant memory.
func hashFile(cmd *cobra.Command, name string) (hashedFile, error) {
	r, err := openInput(cmd, name)
	if err != nil {
		return hashedFile{}, err
	}
	defer r.Close()
	var size int64
	if info, err := os.Stat(name); err == nil {
		size = info.Size()
	}
	bar := newProgress(cmd.ErrOrStderr(), "MiB hashed")
	defer bar.clear()

	// The last bytes are held back from the hash, for the twins to end otherwise.
	const held = len("\r\n")
	h, start, tail := sha256.New().(hash.Cloner), []byte{}, make([]byte, 0, 256<<10)
	for read := int64(0); err == nil; {
		var n int
		n, err = r.Read(tail[len(tail):cap(tail)])
		read, tail = read+int64(n), tail[:len(tail)+n]
		passed := tail[:max(len(tail)-held, 0)]
		h.Write(passed)
		if read <= int64(tiles.MaxEntry+held) {
			start = append(start, passed...)
		} else {
			start = nil
		}
		tail = append(tail[:0], tail[len(passed):]...)
		bar.show(read>>20, float64(read), float64(size))
	}
	if !errors.Is(err, io.EOF) {
		return hashedFile{}, err
	}
	others, err := twins(name, h, start, tail)
	f := finishHash(name, h, start, tail)
	f.twins = others
	return f, err
}

// finishHash returns the file that ends with tail. h has taken all before that,
// which is start unless there was too much to keep.
func finishHash(name string, h hash.Hash, start, tail []byte) hashedFile {
	f := hashedFile{name: name}
	h.Write(tail)
	h.Sum(f.sum[:0])
	if start != nil && len(start)+len(tail) <= tiles.MaxEntry {
		f.content = append(slices.Clip(start), tail...)
	}
	return f
}
