// Package searchtest reads a search index for tests.
package searchtest

import "github.com/kiln-log/kiln/internal/search"

// Lookup returns the indexes of all a segment's entries that have a key, and of those
// that have [search.Unread], both rising.
func Lookup(s search.Segment, key search.Key, fetch search.Fetch) (matches, unread []int64, err error) {
	return LookupWithin(s, key, s.Range, fetch)
}

// LookupWithin is [Lookup] for a range of the segment's entries.
func LookupWithin(s search.Segment, key search.Key, within search.Range, fetch search.Fetch) (matches, unread []int64, err error) {
	pages, err := s.Locate(key, within, fetch)
	if err != nil {
		return nil, nil, err
	}
	for _, page := range pages {
		moreMatches, moreUnread, err := page.Indexes(key, within, fetch)
		if err != nil {
			return nil, nil, err
		}
		matches, unread = append(matches, moreMatches...), append(unread, moreUnread...)
	}
	return matches, unread, nil
}
