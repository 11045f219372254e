package indexer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

const slot store.Slot = bodies.IndexSlot

// progress is what runs keep for one another. Times are milliseconds since 1970.
type progress struct {
	// Rules is the folder of the index. It is set before any file is written there.
	Rules string `json:"rules,omitempty"`
	// Done is the fingerprint of the last run that left nothing to build.
	Done   string            `json:"done,omitempty"`
	Failed logstore.Failures `json:"failed,omitzero"`
	// Extended is when new entries were last indexed.
	Extended int64 `json:"extended,omitempty"`

	bodies.IndexProgress

	// Checked is when files were last looked over. The next to be read is page
	// ScrubPage of the segment that starts at the entry ScrubFrom.
	Checked   int64 `json:"checked,omitempty"`
	ScrubFrom int64 `json:"scrub_from,omitempty"`
	ScrubPage int   `json:"scrub_page,omitempty"`

	// Superseded holds segments of Rules, oldest first.
	Superseded []superseded `json:"superseded,omitempty"`
	// SweptTo is the path at which the listing of the index's folder stands.
	// SweepSince, unless it is 0, is when a whole index was last left behind.
	SweptTo       string `json:"swept_to,omitempty"`
	SweepSince    int64  `json:"sweep_since,omitempty"`
	CleanUpFailed int64  `json:"tidy_failed,omitempty"`
}

type superseded struct {
	search.Range
	search.Forgotten
	Pairs int
	At    int64
}

func (p *progress) segment(s superseded) search.Segment {
	return search.Segment{Rules: p.Rules, Range: s.Range, Forgotten: s.Forgotten, Pairs: s.Pairs}
}

// fingerprint changes whenever a statement must: with the tree, the config or the keys.
func (r *run) fingerprint(head logstore.Head, size int64) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %s %q", r.log.Digest, r.rules.Dir(), head.Keys))
	return fmt.Sprintf("%d-%x", size, sum[:8])
}

func (r *run) readProgress(ctx context.Context) (err error) {
	r.progress, r.version, err = logstore.ReadProgress[progress](ctx, r.stored, slot)
	// The record isn't signed, so what no run could have written is dropped. A panic
	// or a vast list would take the program's rounds down too.
	r.progress.ScrubPage = max(r.progress.ScrubPage, 0)
	r.progress.Superseded = slices.DeleteFunc(r.progress.Superseded, func(s superseded) bool {
		return !s.Valid() || s.Pairs < 0 || s.Pairs > search.MaxPairs
	})
	return err
}

func (r *run) save(ctx context.Context) error {
	version, err := r.stored.WriteProgress(ctx, slot, r.version, r.progress)
	if errors.Is(err, store.ErrConflict) {
		return errOvertaken
	} else if err == nil {
		r.version = version
	}
	return err
}

func (r *run) now() int64 { return r.env.Now().UnixMilli() }

// elapsed reports whether d has passed since a time. One that far ahead came from a
// wrong clock, and mustn't hold anything up either.
func (r *run) elapsed(since int64, d time.Duration) bool {
	return r.env.Now().Sub(time.UnixMilli(since)).Abs() >= d
}
