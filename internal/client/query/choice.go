package query

import (
	"maps"
	"slices"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/search"
)

// marks are what the index says of one entry: whether it is unread, and for each condition
// whether it has one of its keys.
type marks uint16

const markUnread marks = 1 << MaxTerms

func markOf(condition int) marks { return 1 << condition }

// A choice is the entries of a range that have to be read: those that are unread, those with
// all the wanted marks, and all from rest on. A segment's marks take 32 MiB at most.
type choice struct {
	search.Range
	rest   int64
	marked map[int64]*[tiles.Width]marks
	wanted marks
}

func chooseAll(r search.Range) choice { return choice{Range: r, rest: r.Start} }

func chooseOne(index int64) choice { return chooseAll(search.Range{Start: index, End: index + 1}) }

func (c choice) hasAll(m marks) bool { return m&c.wanted == c.wanted }

// bundles yields the number of each bundle with a chosen entry, once and in order.
func (c choice) bundles(yield func(int64) bool) {
	next := c.rest / tiles.Width
	for _, n := range slices.Sorted(maps.Keys(c.marked)) {
		if !slices.ContainsFunc(c.marked[n][:], c.takes) {
			continue
		}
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

func (c choice) takes(m marks) bool { return m&markUnread != 0 || c.hasAll(m) }

// in returns the chosen entries of a bundle, with no leaves yet.
func (c choice) in(n int64) (entries []entry) {
	marked := c.marked[n]
	for index := max(c.Start, n*tiles.Width); index < min(c.End, (n+1)*tiles.Width); index++ {
		if index >= c.rest {
			entries = append(entries, entry{index: index})
		} else if marked != nil && c.takes(marked[index%tiles.Width]) {
			entries = append(entries, entry{index: index, marks: marked[index%tiles.Width]})
		}
	}
	return entries
}

func overlap(a, b search.Range) search.Range {
	return search.Range{Start: max(a.Start, b.Start), End: min(a.End, b.End)}
}

// A sieve makes a segment's choice from as few pages as it can. It takes the conditions in
// turn, the rarest first, and of each later one only the pages for entries that are still in.
// An export holds those pages, so their order is part of its format.
type sieve struct {
	choice
	// keys are all that are looked for, and marks what each says of an entry.
	keys  []search.Key
	marks []marks
	// left has the pages that are yet to be read. turns has the mark of each condition that is yet to be applied.
	left  []search.File
	turns []marks
	// maySkip lets it skip a turn that needs about a page for each entry, as reading those entries
	// is cheaper. An export can't skip, since it would then hold entries that don't match.
	maySkip bool
}

// cheapPages is the most pages that a turn can need and never be skipped.
const cheapPages = 24

// newSieve reads a segment's nodes. conditions has the keys of each.
func newSieve(s search.Segment, within search.Range, conditions [][]search.Key, fetch search.Fetch) (_ *sieve, err error) {
	within = overlap(s.Range, within)
	v := &sieve{choice: choice{Range: within, rest: within.End, marked: map[int64]*[tiles.Width]marks{}}, keys: []search.Key{search.Unread}, marks: []marks{markUnread}}
	for i, keys := range conditions {
		v.keys, v.marks = append(v.keys, keys...), append(v.marks, slices.Repeat([]marks{markOf(i)}, len(keys))...)
		v.turns = append(v.turns, markOf(i))
	}
	v.left, err = s.Locate(v.keys, within, fetch)
	pages := map[marks]int{}
	for _, turn := range v.turns {
		for _, page := range v.left {
			if v.needs(page, turn) {
				pages[turn]++
			}
		}
	}
	slices.SortStableFunc(v.turns, func(a, b marks) int { return pages[a] - pages[b] })
	return v, err
}

// needs reports whether a page may give one of some marks to an entry that is still in.
func (v *sieve) needs(page search.File, m marks) bool {
	for i, key := range v.keys {
		if v.marks[i]&m == 0 {
			continue
		}
		span := page.Span(key, v.Range)
		for index := span.Start; index < span.End; index++ {
			if marked := v.marked[index/tiles.Width]; v.wanted == 0 || marked != nil && v.hasAll(marked[index%tiles.Width]) {
				return true
			} else if marked == nil {
				index |= tiles.Width - 1
			}
		}
	}
	return false
}

// next returns the pages of the next turn, which must be added before it is called again.
// The choice is made once no turn is left.
func (v *sieve) next() []search.File {
	turn := v.turns[0]
	v.turns = v.turns[1:]
	var pages, left []search.File
	for _, page := range v.left {
		if v.needs(page, turn|markUnread) {
			pages = append(pages, page)
		} else {
			left = append(left, page)
		}
	}
	if v.maySkip && v.wanted != 0 && len(pages) > cheapPages && 2*len(pages) > len(slices.Collect(v.bundles)) {
		return nil
	}
	v.left, v.wanted = left, v.wanted|turn
	return pages
}

// add takes what a page says of each key.
func (v *sieve) add(indexes [][]int64) {
	for i, list := range indexes {
		for _, index := range list {
			n := index / tiles.Width
			if v.marked[n] == nil {
				v.marked[n] = new([tiles.Width]marks)
			}
			v.marked[n][index%tiles.Width] |= v.marks[i]
		}
	}
}

// run takes turns, and reads their pages one after another. It stops at a turn of more than
// most pages, and returns those.
func (v *sieve) run(most int, fetch search.Fetch) ([]search.File, error) {
	for len(v.turns) > 0 {
		pages := v.next()
		if len(pages) > most {
			return pages, nil
		}
		for _, page := range pages {
			indexes, err := page.Indexes(v.keys, v.Range, fetch)
			if err != nil {
				return nil, err
			}
			v.add(indexes)
		}
	}
	return nil, nil
}
