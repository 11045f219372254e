package search

import (
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// Forgotten says what a segment leaves out, in a log whose bodies can be removed. It is part of
// the segment's path, so a segment that forgets more has other files.
type Forgotten struct {
	// After is the index of the last erasure or expiry that it reflects, or 0 if there is none.
	After int64 `json:",omitempty"`
	// Expired counts the entries at its start that have expired, and so have no pairs. Erased
	// counts those that have the key [Erased].
	Expired int64 `json:",omitempty"`
	Erased  int64 `json:",omitempty"`
}

// forgottenIsValid reports whether the segment's [Forgotten] is within bounds, and agrees with itself.
func (s Segment) forgottenIsValid() bool {
	inBounds := 0 <= s.Expired && s.Expired <= s.Len() && 0 <= s.Erased && s.Erased <= min(s.Len()-s.Expired, int64(s.Pairs))
	return inBounds && 0 <= s.After && s.After < tiles.MaxSize && (s.After == 0) == (s.Expired+s.Erased == 0)
}

// ErasedIn returns those of a range's entries that the segment has as erased, in order.
func (s Segment) ErasedIn(within Range, fetch Fetch) (erased []int64, _ error) {
	if s.Erased == 0 {
		return nil, nil
	}
	pages, err := s.Locate([]Key{Erased}, within, fetch)
	for i := 0; err == nil && i < len(pages); i++ {
		var found [][]int64
		found, err = pages[i].Indexes([]Key{Erased}, within, fetch)
		erased = append(erased, found[0]...)
	}
	return erased, err
}

// Gaps are some erasures and an expiry, all proved to be in the log.
type Gaps struct {
	erasures map[int64]*kind.Removal
	expiry   *kind.Gone
}

// Add takes in an erasure or an expiry, which may be nil.
func (g *Gaps) Add(gone *kind.Gone) {
	if g.expiry = bodies.LatestExpiry(g.expiry, gone); gone == nil || gone.Removes.IsExpiry() {
		return
	} else if g.erasures == nil {
		g.erasures = map[int64]*kind.Removal{}
	}
	g.erasures[gone.Index] = gone.Removes
}

// KeptFrom returns the first entry that hasn't expired.
func (g Gaps) KeptFrom() int64 { return bodies.KeptFrom(g.expiry) }

// A filter makes a segment of sorted pairs, less those of entries that are gone.
type filter struct {
	writer
	erased bodies.Set
	// unwritten are the erased entries whose own pairs are yet to come.
	unwritten []int64
}

// filter returns the filter for a segment. erased are the entries that it already has as erased.
func (g Gaps) filter(s Segment, erased []int64, put Put) *filter {
	f := &filter{writer: writer{Segment: Segment{Rules: s.Rules, Range: s.Range, Forgotten: s.Forgotten}, put: put}, erased: bodies.Set{}}
	if expired := min(g.KeptFrom(), s.End) - s.Start; expired > f.Expired {
		f.Expired, f.After = expired, max(f.After, g.expiry.Index)
	}
	kept := kind.Range{Start: s.Start + f.Expired, End: s.End}
	for _, r := range kind.RangesOf(erased) {
		f.erased.Add(r)
	}
	for index, erasure := range g.erasures {
		for _, r := range erasure.Within(kind.Range{Start: kept.Start, End: min(kept.End, index)}) {
			f.erased.Add(r)
			f.After = max(f.After, index)
		}
	}
	f.unwritten = f.erased.Within(kept)
	f.Erased = int64(len(f.unwritten))
	return f
}

func (f *filter) take(pairs []Pair) {
	for _, pair := range pairs {
		if pair.compareKey(Erased) > 0 {
			f.writeErased()
		}
		if pair.offset() >= f.Expired && !f.erased.Has(f.Start+pair.offset()) {
			f.add(pair)
		}
	}
}

func (f *filter) writeErased() {
	for ; len(f.unwritten) > 0; f.unwritten = f.unwritten[1:] {
		f.add(Erased.at(f.unwritten[0] - f.Start))
	}
}

// Build sorts some pairs in place, and makes their segment without the gaps. s gives its rules,
// its range, and what the pairs leave out already.
func (g Gaps) Build(s Segment, pairs []Pair, put Put) (Segment, error) {
	sortPairs(pairs)
	var erased []int64
	for i := 0; i < len(pairs) && pairs[i].compareKey(Erased) <= 0; i++ {
		if pairs[i].compareKey(Erased) == 0 {
			erased = append(erased, s.Start+pairs[i].offset())
		}
	}
	f := g.filter(s, erased, put)
	if err := f.checkBounds(len(pairs)); err != nil {
		return Segment{}, err
	}
	f.take(pairs)
	f.writeErased()
	return f.close()
}

// Forget returns a segment without the gaps, which may be the one given. It reads the old one's
// nodes by fetch, and then all its pages in order, by what open returns.
func (g Gaps) Forget(s Segment, fetch Fetch, open func([]File) Fetch, put Put) (Segment, error) {
	f := g.filter(s, nil, put)
	if f.Expired == s.Expired && f.Erased == 0 {
		return s, nil
	} else if f.Expired == s.Len() {
		return f.close()
	}
	erased, err := s.ErasedIn(s.Range, fetch)
	if f = g.filter(s, erased, put); err != nil || f.Expired == s.Expired && f.Erased == s.Erased {
		return s, err
	}
	pages, err := s.Pages(fetch)
	fetch = open(pages)
	for i := 0; err == nil && f.err == nil && i < len(pages); i++ {
		var pairs []Pair
		pairs, err = pages[i].Pairs(fetch)
		f.take(pairs)
	}
	if err != nil {
		return Segment{}, err
	} else if f.writeErased(); f.Pairs > MaxPairs {
		// An entry with no term gains a pair. The segment is built again, as several.
		return Segment{}, FileError{s, fmt.Errorf("%s has no room for its erased entries: %w", s.Dir(), ErrDamaged)}
	}
	return f.close()
}

// Reflects reports whether the statement's segments are from after a removal.
func (s Statement) Reflects(gone *kind.Gone) bool {
	if gone.Removes.IsExpiry() {
		return s.Expired() >= min(gone.Removes.End(), s.Tree.N)
	}
	return gone.Index < s.Tree.N || !slices.ContainsFunc(s.Cover, func(segment Segment) bool {
		return gone.Removes.Within(kind.Range{Start: segment.Start + segment.Expired, End: segment.End}) != nil && segment.After < gone.Index
	})
}
