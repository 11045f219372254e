package indexer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/search"
)

// maxParts bounds the pages that a merge holds.
const maxParts = 16

// nextMerge returns the first neighbours of a cover that make one segment, and as
// many as can. Merging until there are none leaves one segment for each bit of the
// tree's size, below the largest that fit. Each pair is then written about five times
// in a busy log, and a reader asks two or three files of each segment.
func nextMerge(cover []search.Segment) (parts []search.Segment) {
	for i, first := range cover {
		pairs := first.Pairs
		for j := i + 1; j < min(len(cover), i+maxParts) && !cover[j].Short(); j++ {
			pairs += cover[j].Pairs
			if pairs <= search.MaxPairs && rangeOf(cover[i:j+1]).Valid() {
				parts = cover[i : j+1]
			}
		}
		if parts != nil {
			return parts
		}
	}
	return nil
}

func rangeOf(parts []search.Segment) search.Range {
	return search.Range{Start: parts[0].Start, End: parts[len(parts)-1].End}
}

func pairsIn(parts []search.Segment) (pairs int) {
	for _, part := range parts {
		pairs += part.Pairs
	}
	return pairs
}

// before returns how many of a cover's segments start before an entry.
func before(cover []search.Segment, entry int64) int {
	i, _ := slices.BinarySearchFunc(cover, entry, func(s search.Segment, entry int64) int { return cmp.Compare(s.Start, entry) })
	return i
}

// replace returns a cover with a segment in place of those within it.
func replace(cover []search.Segment, s search.Segment) []search.Segment {
	return slices.Concat(cover[:before(cover, s.Start)], []search.Segment{s}, cover[before(cover, s.End):])
}

// merge makes one segment of some of the statement's, from pages that are checked against
// their roots, and publishes it.
func (r *run) merge(ctx context.Context, segments []search.Segment) error {
	parts, total := make([]search.Part, len(segments)), max(pairsIn(segments), 1)
	for i, s := range segments {
		pages, err := s.Pages(r.fetch(ctx))
		if err != nil {
			return err
		}
		fetch, wait := r.prefetchPages(ctx, pages, 2+r.pace.parallel*s.Pairs/total)
		defer wait()
		parts[i] = search.Part{Segment: s, Pages: pages, Fetch: fetch}
	}
	merged, err := r.write(ctx, func(put search.Put) (search.Segment, error) {
		return search.Merge(parts, func(path string, data []byte) error {
			if err := r.keepUp(ctx, segments); err != nil {
				return err
			}
			return put(path, data)
		})
	})
	if err != nil {
		return err
	}
	next := r.statement
	next.Cover = replace(next.Cover, merged)
	return r.publish(ctx, next)
}

// keepUp indexes new entries in the course of a long merge, whenever a run of its own
// would have. That only adds segments or replaces a short one, which no merge takes. But a
// removal may change the parts, and deletes the merge's files, so it ends the merge.
func (r *run) keepUp(ctx context.Context, parts []search.Segment) (err error) {
	if r.lease.Lost() {
		return errOvertaken
	}
	if time.Since(r.loadedAt) < r.pace.every {
		return nil
	}
	r.await(ctx, func() { err = r.loadCheckpoint(ctx) })
	if err == nil {
		err = r.readGaps(ctx)
	}
	if err == nil && r.extensionDue() && !r.forgetDue() {
		err = r.extend(ctx, r.statement)
	}
	if err == nil && (r.forgetDue() || slices.ContainsFunc(parts, func(s search.Segment) bool { return !has(r.statement.Cover, s) })) {
		err = errPartsChanged
	}
	// However long that took, the merge gets its turn.
	r.loadedAt = time.Now()
	return err
}

// Merged reports whether a cover has no segments left to merge.
func Merged(cover []search.Segment) bool { return nextMerge(cover) == nil }
