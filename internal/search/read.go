package search

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

var (
	// ErrDamaged means that a file isn't the one that a statement commits to.
	ErrDamaged = errors.New("it isn't the file that the index's statement vouches for")
	// ErrMalformed means that it is, and breaks the format: the log signed a false index.
	ErrMalformed = errors.New("the log signed for it, and it breaks the index's format")
)

// A Fetch returns a file, by its path below the log's URL. Its errors are passed on.
type Fetch func(path string) ([]byte, error)

// A File is a page or a node, as its parent describes it.
type File struct {
	segment      Segment
	level, index int
	hash         tlog.Hash
	// first is its first pair, and next that of the file after it. Either is nil if
	// nothing above it says.
	first, next *Pair
}

// A FileError is a failure to read one of a segment's files. It wraps the cause.
type FileError struct {
	Segment Segment
	error
}

func (e FileError) Unwrap() error { return e.error }

// Path returns the file's path below the log's URL.
func (f File) Path() string { return f.segment.path(f.level, f.index) }

// Read fetches the file, and checks it against its parent. Any error is a [FileError].
func (f File) Read(fetch Fetch) ([]byte, error) {
	data, err := fetch(f.Path())
	switch {
	case err != nil:
		return nil, FileError{f.segment, err}
	case hashFile(f.level, data) != f.hash:
		return nil, FileError{f.segment, fmt.Errorf("%s: %w", f.Path(), ErrDamaged)}
	case !f.wellFormed(data):
		return nil, FileError{f.segment, fmt.Errorf("%s: %w", f.Path(), ErrMalformed)}
	}
	return data, nil
}

// wellFormed checks a file's size, and that its pairs rise within its boundaries. A
// reader that skips a file relies on those.
func (f File) wellFormed(data []byte) bool {
	s := f.segment
	step, count := pairBytes, min(PagePairs, s.Pairs-f.index*PagePairs)
	if f.level > 0 {
		step, count = childBytes, min(fanOut, s.width(f.level-1)-f.index*fanOut)
	}
	if len(data) != count*step || f.first != nil && readPair(data) != *f.first {
		return false
	}
	var last Pair
	for at := 0; at < len(data); at += step {
		pair := readPair(data[at:])
		if pair.offset() >= s.Len() || at > 0 && last.compare(pair) >= 0 {
			return false
		}
		last = pair
	}
	return f.next == nil || last.compare(*f.next) < 0
}

// Pairs reads a page.
func (f File) Pairs(fetch Fetch) ([]Pair, error) {
	data, err := f.Read(fetch)
	pairs := make([]Pair, len(data)/pairBytes)
	for i := range pairs {
		pairs[i] = readPair(data[i*pairBytes:])
	}
	return pairs, err
}

func (f File) children(fetch Fetch) ([]File, error) {
	data, err := f.Read(fetch)
	children, next := make([]File, len(data)/childBytes), f.next
	for i := range slices.Backward(children) {
		child := data[i*childBytes:]
		first := readPair(child)
		children[i] = File{f.segment, f.level - 1, f.index*fanOut + i, tlog.Hash(child[pairBytes:childBytes]), &first, next}
		next = &first
	}
	return children, err
}

// Pages reads and checks all the segment's nodes, and returns its pages in order.
func (s Segment) Pages(fetch Fetch) ([]File, error) {
	return s.descend(fetch, func(File) bool { return true })
}

func (s Segment) descend(fetch Fetch, wanted func(File) bool) ([]File, error) {
	if s.Pairs == 0 {
		return nil, nil
	}
	files := []File{{segment: s, level: s.top(), hash: s.Root}}
	for range s.top() {
		var below []File
		for _, node := range files {
			children, err := node.children(fetch)
			if err != nil {
				return nil, err
			}
			below = append(below, slices.DeleteFunc(children, func(f File) bool { return !wanted(f) })...)
		}
		files = below
	}
	return files, nil
}

// Locate reads nodes, from the top level down, and returns the pages that may give one of
// some keys to an entry of a range within the segment. [File.Indexes] reads each page.
func (s Segment) Locate(keys []Key, within Range, fetch Fetch) ([]File, error) {
	return s.descend(fetch, func(f File) bool {
		return slices.ContainsFunc(keys, func(key Key) bool { return f.Span(key, within).Len() > 0 })
	})
}

// Span returns those of a range's entries to which the file may give a key.
func (f File) Span(key Key, within Range) Range {
	if f.first != nil && f.first.compareKey(key) > 0 || f.next != nil && f.next.compareKey(key) < 0 {
		return Range{}
	}
	if f.first != nil && f.first.compareKey(key) == 0 {
		within.Start = max(within.Start, f.segment.Start+f.first.offset())
	}
	if f.next != nil && f.next.compareKey(key) == 0 {
		within.End = min(within.End, f.segment.Start+f.next.offset())
	}
	return within
}

// Indexes reads a page, and returns for each key those of a range's entries that have it.
func (f File) Indexes(keys []Key, within Range, fetch Fetch) ([][]int64, error) {
	pairs, err := f.Pairs(fetch)
	indexes := make([][]int64, len(keys))
	for _, pair := range pairs {
		index := f.segment.Start + pair.offset()
		for i, key := range keys {
			if pair.compareKey(key) == 0 && within.Start <= index && index < within.End {
				indexes[i] = append(indexes[i], index)
			}
		}
	}
	return indexes, err
}
