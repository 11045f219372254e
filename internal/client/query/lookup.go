package query

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// ErrIndexFile means that a page or a node is missing or damaged. The entries may be sound.
var ErrIndexFile = errors.New("the index can't be read")

// errLost is the [ErrIndexFile] that a newer statement may cure.
var errLost = fmt.Errorf("%w", ErrIndexFile)

// marks are what the index says of one entry.
type marks uint8

const (
	markKey marks = 1 << iota
	markUnread
)

// A choice is the entries of a range that have to be read: those that the index has
// marked, and all from rest on. A segment's marks take 16 MiB at most.
type choice struct {
	search.Range
	rest   int64
	marked map[int64]*[tiles.Width]marks
}

func chooseAll(r search.Range) choice { return choice{Range: r, rest: r.Start} }

func chooseOne(index int64) choice { return chooseAll(search.Range{Start: index, End: index + 1}) }

func chooseNone(r search.Range) choice { return choice{r, r.End, map[int64]*[tiles.Width]marks{}} }

func (c choice) mark(matches, unread []int64) {
	for m, indexes := range map[marks][]int64{markKey: matches, markUnread: unread} {
		for _, index := range indexes {
			n := index / tiles.Width
			if c.marked[n] == nil {
				c.marked[n] = new([tiles.Width]marks)
			}
			c.marked[n][index%tiles.Width] |= m
		}
	}
}

// markPages reads pages of the index, one after another, and marks what they say of a key.
func (c choice) markPages(pages []search.File, key search.Key, fetch search.Fetch) error {
	for _, page := range pages {
		matches, unread, err := page.Indexes(key, c.Range, fetch)
		if err != nil {
			return err
		}
		c.mark(matches, unread)
	}
	return nil
}

// bundles yields the number of each bundle with a chosen entry, once and in order.
func (c choice) bundles(yield func(int64) bool) {
	next := c.rest / tiles.Width
	for _, n := range slices.Sorted(maps.Keys(c.marked)) {
		next = max(next, n+1)
		if !yield(n) {
			return
		}
	}
	for n := next; c.rest < c.End && n*tiles.Width < c.End; n++ {
		if !yield(n) {
			return
		}
	}
}

// in returns the chosen entries of a bundle, with no leaves yet.
func (c choice) in(n int64) (entries []entry) {
	marked := c.marked[n]
	for index := max(c.Start, n*tiles.Width); index < min(c.End, (n+1)*tiles.Width); index++ {
		if index >= c.rest {
			entries = append(entries, entry{index: index})
		} else if marked != nil && marked[index%tiles.Width] != 0 {
			entries = append(entries, entry{index: index, marks: marked[index%tiles.Width]})
		}
	}
	return entries
}

func overlap(a, b search.Range) search.Range {
	return search.Range{Start: max(a.Start, b.Start), End: min(a.End, b.End)}
}

// touching returns the segments that hold an entry of a range.
func (x *Index) touching(r search.Range) []search.Segment {
	return slices.DeleteFunc(slices.Clone(x.Cover), func(s search.Segment) bool { return overlap(s.Range, r).Len() <= 0 })
}

// fewPages is how many pages of a segment are read ahead of its turn. It is enough for
// all but a common term, whose pages are read in parallel when their turn comes.
const fewPages = 4

// lookup gives use a choice for each segment in a range, in order. Before each, keep gets
// the files that show it. They are checked, and come in the order of an export.
func (l *Searcher) lookup(ctx context.Context, x *Index, key search.Key, r search.Range, keep func(...kind.File), use func(choice) error) error {
	type part struct {
		choice
		files []kind.File
		left  []search.File
	}
	locate := func(ctx context.Context, s search.Segment) (p part, err error) {
		p.choice = chooseNone(overlap(s.Range, r))
		fetch := l.indexFetch(ctx, &p.files)
		p.left, err = s.Locate(key, p.Range, fetch)
		if err == nil && len(p.left) <= fewPages {
			p.left, err = nil, p.markPages(p.left, key, fetch)
		}
		return p, l.blame(x, err)
	}
	return budget.InOrder(ctx, slices.Values(x.touching(r)), locate, func(p part) error {
		keep(p.files...)
		type page struct {
			matches, unread []int64
			files           []kind.File
		}
		err := budget.InOrder(ctx, slices.Values(p.left), func(ctx context.Context, f search.File) (read page, err error) {
			read.matches, read.unread, err = f.Indexes(key, p.Range, l.indexFetch(ctx, &read.files))
			return read, l.blame(x, err)
		}, func(read page) error {
			keep(read.files...)
			p.mark(read.matches, read.unread)
			return nil
		})
		if err != nil {
			return err
		}
		return use(p.choice)
	})
}

// indexFetch returns a Fetch that adds what it gets to a list.
func (l *Searcher) indexFetch(ctx context.Context, got *[]kind.File) search.Fetch {
	return func(path string) ([]byte, error) {
		data, err := l.target.Fetch(ctx, path, nil)
		*got = append(*got, kind.File{Path: path, Data: data})
		return data, err
	}
}

// blame tells a file that the log signed for from one that its server spoiled.
func (l *Searcher) blame(x *Index, err error) error {
	switch {
	case errors.Is(err, search.ErrMalformed):
		return l.refute(x, "one of its files is wrong: %v", err)
	case errors.Is(err, search.ErrDamaged):
		return fmt.Errorf("%w: %w", ErrIndexFile, err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: a file is missing: %w", errLost, err)
	}
	return err
}

// read gives finish the chosen entries, checked, a bundle at a time and in order. work
// sees each one first, in parallel, and may be nil.
func (l *Searcher) read(ctx context.Context, c choice, work func(*entry) error, finish func([]entry) error) error {
	return budget.InOrder(ctx, c.bundles, func(ctx context.Context, n int64) ([]entry, error) {
		leaves, err := l.snapshot.Bundle(ctx, n)
		check, entries := l.snapshot.Checker(n), c.in(n)
		for i := 0; err == nil && i < len(entries); i++ {
			e := &entries[i]
			e.leaf = leaves[e.index%tiles.Width]
			var files []kind.File
			if files, err = check(e.index, &e.leaf); err == nil && work != nil {
				e.attached = len(files) > 0
				err = work(e)
			}
		}
		return entries, err
	}, finish)
}
