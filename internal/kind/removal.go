package kind

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

// A Range is the entries from Start up to, and without, End.
type Range struct{ Start, End int64 }

// The most ranges, and the most entries, that one erasure may name.
const (
	MaxErasedRanges = 1000
	MaxErased       = 100_000
)

// RangesOf returns the fewest ranges that hold some indexes, which may be in any order and repeat.
func RangesOf(indexes []int64) (ranges []Range) {
	for _, index := range slices.Compact(slices.Sorted(slices.Values(indexes))) {
		if last := len(ranges) - 1; last >= 0 && ranges[last].End == index {
			ranges[last].End++
		} else {
			ranges = append(ranges, Range{index, index + 1})
		}
	}
	return ranges
}

// FormatRanges writes ranges by their first and last indexes, such as 17 20-24.
func FormatRanges(ranges []Range) string {
	words := make([]string, len(ranges))
	for i, r := range ranges {
		if words[i] = strconv.FormatInt(r.Start, 10); r.End > r.Start+1 {
			words[i] += "-" + strconv.FormatInt(r.End-1, 10)
		}
	}
	return strings.Join(words, " ")
}

// ParseRange reads one word of [FormatRanges].
func ParseRange(word string) (Range, bool) {
	first, last, isRange := strings.Cut(word, "-")
	if !isRange {
		last = first
	}
	start, startErr := strconv.ParseUint(first, 10, 60)
	end, endErr := strconv.ParseUint(last, 10, 60)
	return Range{int64(start), int64(end) + 1}, startErr == nil && endErr == nil && start <= end
}

// A Removal is what an erasure or an expiry says: that some bodies are gone.
type Removal struct {
	// Ranges are in order, and apart. An expiry has one, which starts at 0 and may be empty.
	Ranges []Range
	// Retention is set only in an expiry, whose entries were all at least that old. Written
	// is how the entry states it, such as 400d.
	Retention time.Duration
	Written   string
}

// IsExpiry reports whether the log itself removed the bodies, for their age.
func (r *Removal) IsExpiry() bool { return r.Retention > 0 }

// End returns the index after the last that is named.
func (r *Removal) End() int64 { return r.Ranges[len(r.Ranges)-1].End }

// Within returns the parts of the removal's ranges that lie in another.
func (r *Removal) Within(outer Range) (parts []Range) {
	first := sort.Search(len(r.Ranges), func(i int) bool { return r.Ranges[i].End > outer.Start })
	for _, part := range r.Ranges[first:] {
		if part = (Range{max(part.Start, outer.Start), min(part.End, outer.End)}); part.Start >= part.End {
			break
		}
		parts = append(parts, part)
	}
	return parts
}

// Covers reports whether the removal names an index.
func (r *Removal) Covers(index int64) bool { return r.Within(Range{index, index + 1}) != nil }

// A Gone is an erasure or an expiry that is proved to be in the tree. Its leaf's Entry is the
// reason, if that was asked for and is still there.
type Gone struct {
	Index int64
	Leaf
}

// BodiesStatus is what a log says of its erasures and its retention.
type BodiesStatus struct {
	// Every erasure and expiry below the index FinishedBelow has been carried out, in the search
	// index too. UnfinishedSeconds is the age of the oldest that is known not to be.
	FinishedBelow     int64   `json:"finished_below"`
	UnfinishedSeconds float64 `json:"unfinished_seconds"`
	// KeptFrom is the first entry that hasn't expired.
	KeptFrom  int64  `json:"kept_from"`
	Hold      bool   `json:"hold"`
	Retention string `json:"retention,omitempty"`
	// The bodies below ExpiresBelow go at ExpiresAt, unless something changes. Waiting, if
	// set, says why none goes before WaitingUntil.
	ExpiresBelow int64     `json:"expires_below,omitempty"`
	ExpiresAt    time.Time `json:"expires_at,omitzero"`
	Waiting      string    `json:"waiting,omitempty"`
	WaitingUntil time.Time `json:"waiting_until,omitzero"`
}

// MaxUnfinished is how long an erasure may take before that is a fault.
const MaxUnfinished = 10 * time.Minute

// Overdue returns an error if a removal has taken too long. s may be nil.
func (s *BodiesStatus) Overdue() error {
	if s == nil || s.UnfinishedSeconds <= MaxUnfinished.Seconds() {
		return nil
	}
	return fmt.Errorf("an erasure or an expiry has been unfinished for %v", time.Duration(s.UnfinishedSeconds)*time.Second)
}
