package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// touching returns the segments that hold an entry of a range.
func (x *Index) touching(r search.Range) []search.Segment {
	return slices.DeleteFunc(slices.Clone(x.Cover), func(s search.Segment) bool { return overlap(s.Range, r).Len() <= 0 })
}

// fewPages is how many pages of a segment are read ahead of its turn. It is enough for
// all but a common term, whose pages are read in parallel when their turn comes.
const fewPages = 4

// lookup gives use a choice for each segment in a range, in order. Before each, keep gets
// the files that show it. They are checked, and come in the order of an export. If keep is
// nil, a choice may have entries that lack a key, where reading them is cheaper.
func (l *Searcher) lookup(ctx context.Context, a *Answer, r search.Range, keep func(...kind.File), use func(choice) error) error {
	type part struct {
		*sieve
		files  []kind.File
		due    []search.File
		erased int64
	}
	x, maySkip := a.index(), keep == nil
	if maySkip {
		keep = func(...kind.File) {}
	}
	start := func(ctx context.Context, s search.Segment) (p part, err error) {
		fetch := l.indexFetch(ctx, &p.files)
		if p.erased, err = erasedIn(s, r, fetch); err != nil {
			return p, l.blame(x, err)
		}
		if p.sieve, err = newSieve(s, r, a.keys, fetch); err == nil {
			p.maySkip = maySkip
			p.due, err = p.run(fewPages, fetch)
		}
		return p, l.blame(x, err)
	}
	return budget.InOrder(ctx, slices.Values(x.touching(r)), start, func(p part) error {
		keep(p.files...)
		type page struct {
			indexes [][]int64
			files   []kind.File
		}
		for ; ; p.due = p.next() {
			err := budget.InOrder(ctx, slices.Values(p.due), func(ctx context.Context, f search.File) (read page, err error) {
				read.indexes, err = f.Indexes(p.keys, p.Range, l.indexFetch(ctx, &read.files))
				return read, l.blame(x, err)
			}, func(read page) error {
				keep(read.files...)
				p.add(read.indexes)
				return nil
			})
			if err != nil {
				return err
			} else if len(p.turns) == 0 {
				a.Erased += p.erased
				return use(p.choice)
			}
		}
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

// blame classifies the error of reading an index file. A malformed file that the log signed for is a
// [FalseIndex]. A damaged or missing one may be only its server's fault.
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
// sees each one first, in parallel. If it is nil, bodies that are kept apart are left unread.
func (l *Searcher) read(ctx context.Context, c choice, work func(*entry) error, finish func([]entry) error) error {
	return budget.InOrder(ctx, c.bundles, func(ctx context.Context, n int64) ([]entry, error) {
		leaves, err := l.snapshot.Bundle(ctx, n)
		check, entries := l.snapshot.Checker(n), c.in(n)
		if err == nil && work != nil {
			err = l.snapshot.ReadBodies(ctx, n, leaves, func(index int64) bool {
				_, chosen := slices.BinarySearchFunc(entries, index, func(e entry, index int64) int { return cmp.Compare(e.index, index) })
				return chosen
			})
		}
		for i := 0; err == nil && i < len(entries); i++ {
			e := &entries[i]
			e.leaf = leaves[e.index%tiles.Width]
			var files []kind.File
			files, err = check(e.index, &e.leaf)
			if e.attached = len(files) > 0; err == nil && work != nil {
				err = work(e)
			}
		}
		return entries, err
	}, finish)
}
