package search

import (
	"fmt"
	"slices"
)

// A Put stores one file of a segment, by its path below the log's URL. It may keep
// data. An auditor, who wants only the root, drops it.
type Put func(path string, data []byte) error

// Build sorts a range's pairs in place, and makes its segment.
func (r Rules) Build(span Range, pairs []Pair, put Put) (Segment, error) {
	return Gaps{}.Build(Segment{Rules: r.Dir(), Range: span}, pairs, put)
}

// A Part is a segment to merge.
type Part struct {
	Segment
	// Pages are all of its pages, which Fetch is asked for in order.
	Pages []File
	Fetch Fetch
}

// Merge makes the one segment for some neighbours, given in order. It holds one page
// of each at a time. The result is that of [Rules.Build] on the whole range.
func Merge(parts []Part, put Put) (Segment, error) {
	w := writer{Segment: Segment{Rules: parts[0].Rules, Range: Range{parts[0].Start, parts[0].Start}}, put: put}
	var cursors []*cursor
	var pairs int
	for _, part := range parts {
		if part.Start != w.End || part.Rules != w.Rules {
			return Segment{}, fmt.Errorf("%s doesn't follow %s", part.Dir(), w.Dir())
		}
		w.End, pairs = part.End, pairs+part.Pairs
		w.Forgotten = Forgotten{max(w.After, part.After), w.Expired + part.Expired, w.Erased + part.Erased}
		cursors = append(cursors, &cursor{Part: part})
	}
	if err := w.checkBounds(pairs); err != nil {
		return Segment{}, err
	}
	for w.err == nil {
		var least *cursor
		for _, c := range cursors {
			if len(c.pairs) == 0 && len(c.Pages) > 0 {
				if err := c.fill(w.Start); err != nil {
					return Segment{}, err
				}
			}
			if len(c.pairs) > 0 && (least == nil || c.pairs[0].compare(least.pairs[0]) < 0) {
				least = c
			}
		}
		if least == nil {
			break
		}
		w.add(least.pairs[0])
		least.pairs = least.pairs[1:]
	}
	return w.close()
}

// A cursor holds what is left of a part's page, with the merged segment's offsets.
type cursor struct {
	Part
	pairs []Pair
}

// fill reads the next page, for a merged segment that begins at the entry start.
func (c *cursor) fill(start int64) (err error) {
	c.pairs, err = c.Pages[0].Pairs(c.Fetch)
	c.Pages = c.Pages[1:]
	for i := range c.pairs {
		c.pairs[i].low += uint64(c.Start - start)
	}
	return err
}

// A writer cuts sorted pairs into pages. After an error it stores nothing more.
type writer struct {
	Segment
	put Put
	err error
	// page is being filled, and children has the entry for each that is stored.
	page, children []byte
}

func (w *writer) checkBounds(pairs int) error {
	if !w.Valid() || pairs > MaxPairs {
		return fmt.Errorf("no segment can hold the %d pairs of entries %d to %d", pairs, w.Start, w.End)
	}
	return nil
}

func (w *writer) add(pair Pair) {
	if w.page == nil {
		w.page = make([]byte, 0, pageBytes)
	}
	w.page, w.Pairs = pair.append(w.page), w.Pairs+1
	if len(w.page) == pageBytes {
		w.store(0, w.page)
		w.page = nil
	}
}

// store writes a level's next file. A page and a node both start with their first pair.
func (w *writer) store(level int, data []byte) {
	path := w.path(level, len(w.children)/childBytes)
	w.Root = hashFile(level, data)
	w.children = append(append(w.children, data[:pairBytes]...), w.Root[:]...)
	if w.err == nil {
		w.err = w.put(path, data)
	}
}

func (w *writer) close() (Segment, error) {
	if w.Pairs == 0 {
		w.Root = hashFile(0, nil)
	}
	if len(w.page) > 0 {
		w.store(0, w.page)
	}
	for level := 1; level <= w.top(); level++ {
		below := w.children
		w.children = nil
		for node := range slices.Chunk(below, fanOut*childBytes) {
			w.store(level, node)
		}
	}
	return w.Segment, w.err
}
