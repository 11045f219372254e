package client

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A bundle is one that has been read and split.
type bundle struct {
	// data is the bundle as a log stores it, and leaves share its memory.
	data   []byte
	leaves []kind.Leaf
}

const gzipMagic = "\x1f\x8b\x08"

// readBundle fetches the tree's nth bundle, into buf if that has room, and checks every
// leaf's hash. With a bad entry's error it returns the leaves before that one.
func (s *Snapshot) readBundle(ctx context.Context, n int64, buf []byte) (b bundle, err error) {
	hashes, err := s.hashes(tiles.At(0, n, s.tree.N))
	if err != nil {
		return b, err
	}
	l, t := s.log, tiles.At(tiles.Bundles, n, s.tree.N)
	data, got, err := l.read(ctx, t, buf)
	if err != nil {
		return b, err
	}
	path := l.path(got)
	leaves, err := l.Format.Split(data)
	// A folder has no Content-Encoding, and a plain bundle can start as gzip does.
	// It is plain if its first leaf is the right one, or if it doesn't decompress.
	startsRight := err == nil && len(leaves) > 0 && leaves[0].Hash == hashAt(hashes, 0)
	if bytes.HasPrefix(data, []byte(gzipMagic)) && !startsRight {
		if plain, gzipErr := gunzip(ctx, data, limitFor(path)); gzipErr == nil {
			data = plain
			leaves, err = l.Format.Split(data)
		} else if ctx.Err() != nil {
			return b, ctx.Err()
		} else if err != nil {
			return b, &Fault{path, -1, gzipErr.Error()}
		}
	}
	if err != nil {
		leaves = l.longestPrefix(data, hashes)
	}

	first, size := n*tiles.Width, 0
	for i := range min(len(leaves), t.Width) {
		if leaves[i].Hash != hashAt(hashes, i) {
			return b, &Fault{path, first + int64(i), "its hash is not the one that the log signed"}
		}
		size += len(leaves[i].Raw)
		b = bundle{data[:size], leaves[:i+1]}
	}
	switch {
	case err != nil && len(leaves) < t.Width:
		return b, &Fault{path, first + int64(len(leaves)), fmt.Sprintf("it can't be parsed (%v)", err)}
	case err != nil:
		return b, &Fault{path, -1, err.Error()}
	case len(leaves) < t.Width:
		return b, &Fault{path, first + int64(len(leaves)), "the bundle ends before it"}
	case len(leaves) != got.Width:
		return b, &Fault{path, -1, fmt.Sprintf("it has %d entries, and should have %d", len(leaves), got.Width)}
	}
	return b, nil
}

// maxLeafSearch bounds the search for one leaf's end.
const maxLeafSearch = 1 << 20

// longestPrefix returns the leaves at the start of a bundle that doesn't parse,
// up to the first wrong one. A damaged length shifts all that follows it, so the
// parser's own error may name a later entry than the damaged one. A format only
// splits whole bundles, so each leaf's end is found by trying every length.
func (l TileReader) longestPrefix(data, hashes []byte) (leaves []kind.Leaf) {
	for end := 1; end <= min(len(data), maxLeafSearch) && len(leaves) < len(hashes)/tlog.HashSize; end++ {
		found, err := l.Format.Split(data[:end])
		if err != nil || len(found) != 1 {
			continue
		}
		leaves = append(leaves, found[0])
		if found[0].Hash != hashAt(hashes, len(leaves)-1) {
			break
		}
		data, end = data[end:], 0
	}
	return leaves
}
