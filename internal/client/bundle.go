package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A bundle is one that has been read and split.
type bundle struct {
	path string
	// data is the memory that was read into, if the next read may use it.
	data   []byte
	leaves []kind.Leaf
}

const (
	gzipMagic = "\x1f\x8b\x08"
	// maxReusedBytes bounds a buffer that is kept for the next read.
	maxReusedBytes = 4 << 20
)

// readBundle fetches a bundle. Given its level-0 tile, it checks every leaf, and
// with a bad entry's error it returns the leaves before that one.
func (l Log) readBundle(ctx context.Context, t tiles.Tile, hashes, buf []byte) (bundle, error) {
	data, got, err := l.read(ctx, t, buf)
	if err != nil {
		return bundle{}, err
	}
	b := bundle{path: l.path(got)}
	if cap(data) <= maxReusedBytes {
		b.data = data
	}
	leaves, err := l.Format.Split(data)
	// A folder has no Content-Encoding, and a plain bundle can start as gzip does.
	// It is plain if its first leaf is the right one, or if it doesn't decompress.
	startsRight := err == nil && hashes != nil && len(leaves) > 0 && leaves[0].Hash == hashAt(hashes, 0)
	if bytes.HasPrefix(data, []byte(gzipMagic)) && !startsRight {
		if plain, gzipErr := gunzip(ctx, data, limitFor(b.path)); gzipErr == nil {
			data = plain
			leaves, err = l.Format.Split(data)
		} else if ctx.Err() != nil {
			return b, ctx.Err()
		} else if err != nil {
			return b, &Fault{b.path, -1, gzipErr.Error()}
		}
	}
	if err != nil {
		leaves = l.longestPrefix(data, hashes)
	}

	first := t.Index * tiles.Width
	b.leaves = leaves[:min(len(leaves), t.Width)]
	for i := 0; i < len(b.leaves) && hashes != nil; i++ {
		if b.leaves[i].Hash != hashAt(hashes, i) {
			b.leaves = b.leaves[:i]
			return b, &Fault{b.path, first + int64(i), "its hash is not the one that the log signed"}
		}
	}
	switch {
	case err != nil && len(leaves) < t.Width:
		return b, &Fault{b.path, first + int64(len(leaves)), fmt.Sprintf("it can't be parsed (%v)", err)}
	case err != nil:
		return b, &Fault{b.path, -1, err.Error()}
	case len(leaves) < t.Width:
		return b, &Fault{b.path, first + int64(len(leaves)), "the bundle ends before it"}
	case len(leaves) != got.Width:
		return b, &Fault{b.path, -1, fmt.Sprintf("it has %d entries, and should have %d", len(leaves), got.Width)}
	}
	return b, nil
}

// maxLeafSearch bounds the search for one leaf's end.
const maxLeafSearch = 1 << 20

// longestPrefix returns the leaves at the start of a bundle that doesn't parse,
// up to the first wrong one. A damaged length shifts all that follows it, so the
// parser's own error may name a later entry than the damaged one. A format only
// splits whole bundles, so each leaf's end is found by trying every length.
func (l Log) longestPrefix(data, hashes []byte) (leaves []kind.Leaf) {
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

// maxLeafAttachments is more than any chain that a log takes.
const maxLeafAttachments = 2 << 20

// A check is the format's Check, and also returns the attachments that it took, in order.
type check func(index int64, leaf *kind.Leaf) ([]kind.File, error)

// checker returns the check for a bundle's leaves, which takes one at a time.
func (l Log) checker(ctx context.Context, bundlePath string, attachment Fetch) check {
	var taken []kind.File
	var total int
	// An attachment that can't be read here says nothing against its entry.
	var unread error
	fetch := func(path string) ([]byte, error) {
		data, err := attachment(ctx, path, nil)
		if total += len(data); total > maxLeafAttachments {
			data, err = nil, fmt.Errorf("the files that an entry of %s names come to over %d MiB, which is the limit", bundlePath, maxLeafAttachments>>20)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread = err
		}
		taken = append(taken, kind.File{Path: path, Data: data})
		return data, err
	}
	return func(index int64, leaf *kind.Leaf) (_ []kind.File, err error) {
		taken, total, unread = nil, 0, nil
		if leaf.Remarks, err = l.Format.Check(*leaf, index, fetch); err != nil {
			return nil, cmp.Or[error](unread, &Fault{bundlePath, index, err.Error()})
		}
		return taken, nil
	}
}

// maxCachedBytes is far above what the issuers of a real CT log come to.
const maxCachedBytes = 16 << 20

// fetchingOnce returns a Fetch that gets each file that leaves name once, in
// bounded memory. Its callers share the bytes, so it ignores their buffers.
func fetchingOnce(fetch Fetch) Fetch {
	var mu sync.Mutex
	var held atomic.Int64
	files := map[string]func() ([]byte, error){}
	return func(ctx context.Context, path string, _ []byte) ([]byte, error) {
		mu.Lock()
		if held.Load() > maxCachedBytes {
			clear(files)
			held.Store(0)
		}
		if files[path] == nil {
			files[path] = sync.OnceValues(func() ([]byte, error) {
				data, err := fetch(ctx, path, nil)
				held.Add(int64(cap(data)))
				return data, err
			})
		}
		file := files[path]
		mu.Unlock()
		return file()
	}
}
