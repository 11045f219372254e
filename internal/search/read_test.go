package search_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/searchtest"
)

// signed stores pairs in the order given, as one segment of the smallest full size.
func (f files) signed(pairs []string) search.Segment {
	s := search.Segment{Rules: rules.Dir(), Range: search.Range{Start: search.MinEntries, End: 2 * search.MinEntries}, Pairs: len(pairs)}
	s.Root = byTheDoc(s.Dir(), pairs, f)
	return s
}

func between(start, end int64) (indexes []int64) {
	for index := start; index < end; index++ {
		indexes = append(indexes, index)
	}
	return indexes
}

func TestALookupGivesExactlyTheMatchesAndUnreadEntriesOfItsRange(t *testing.T) {
	// Every entry is unread and has the term, so each of the two keys fills two pages.
	var unreadPairs, termPairs []string
	for offset := range search.MinEntries {
		unreadPairs = append(unreadPairs, string(binary.BigEndian.AppendUint32(make([]byte, 12), uint32(offset))))
		termPairs = append(termPairs, pairOf("user=all", offset))
	}
	stored := files{}
	s := stored.signed(slices.Concat(unreadPairs, termPairs))
	edge := s.Start + search.PagePairs
	for _, within := range []search.Range{
		s.Range,
		{Start: s.Start + 5, End: s.Start + 9},
		{Start: edge - 1, End: edge},
		{Start: edge, End: edge + 1},
		{Start: edge - 1, End: edge + 1},
	} {
		want := between(within.Start, within.End)
		matches, unread, err := searchtest.LookupWithin(s, search.KeyOf(user("all")), within, stored.fetch)
		if err != nil || !slices.Equal(matches, want) || !slices.Equal(unread, want) {
			t.Errorf("%v gives %d matches and %d unread entries, want %d of each: %v", within, len(matches), len(unread), len(want), err)
		}
	}
}

func TestAPageThatReachesIntoTheNextIsRefused(t *testing.T) {
	// Each page is in order, and so is the node. The second page starts at or before the
	// first one's last pair, so a reader who went by the node would skip a match.
	for _, overlap := range []int{1, 100} {
		var pairs []string
		for offset := range search.PagePairs + 1 {
			pairs = append(pairs, pairOf("user=all", offset))
		}
		pairs[search.PagePairs] = pairs[search.PagePairs-overlap]
		stored := files{}
		if _, _, err := searchtest.Lookup(stored.signed(pairs), search.KeyOf(user("all")), stored.fetch); !errors.Is(err, search.ErrMalformed) {
			t.Errorf("an overlap of %d pairs gives %v", overlap, err)
		}
	}
}
