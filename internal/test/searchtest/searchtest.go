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
	keys := []search.Key{key, search.Unread}
	pages, err := s.Locate(keys, within, fetch)
	if err != nil {
		return nil, nil, err
	}
	for _, page := range pages {
		more, err := page.Indexes(keys, within, fetch)
		if err != nil {
			return nil, nil, err
		}
		matches, unread = append(matches, more[0]...), append(unread, more[1]...)
	}
	return matches, unread, nil
}
