package query

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// ErrNoTimes means that a range of time was asked of a log whose entries have none.
var ErrNoTimes = errors.New("its entries have no times")

// An entry is a checked leaf, and what is known of it.
type entry struct {
	index       int64
	marks       marks
	leaf        kind.Leaf
	attachments []kind.File
	verdict     search.Verdict
	proof       tlog.RecordProof
}

// read gives finish the chosen entries, checked, a bundle at a time and in order. work
// sees each one first, in parallel, and may be nil.
func (l *Log) read(ctx context.Context, c choice, work func(*entry) error, finish func([]entry) error) error {
	return inOrder(ctx, c.bundles, func(ctx context.Context, n int64) ([]entry, error) {
		leaves, err := l.snapshot.Bundle(ctx, n)
		check := l.snapshot.Checker(n)
		entries, held := c.in(n), attachments{files: map[string][]byte{}}
		for i := 0; err == nil && i < len(entries); i++ {
			e := &entries[i]
			e.leaf = leaves[e.index%tiles.Width]
			if e.attachments, err = check(e.index, &e.leaf); err == nil {
				err = held.add(ctx, e)
			}
			if err == nil && work != nil {
				err = work(e)
			}
		}
		return entries, err
	}, finish)
}

// maxAttachments bounds the distinct files that the entries of one bundle name.
const maxAttachments = 32 << 20

// attachments holds one copy of each such file.
type attachments struct {
	files map[string][]byte
	size  int
}

// add has an entry use those copies, and pays for the new ones.
func (a *attachments) add(ctx context.Context, e *entry) error {
	for i, file := range e.attachments {
		if data, ok := a.files[file.Path]; ok {
			e.attachments[i].Data = data
			continue
		}
		a.files[file.Path] = file.Data
		if a.size += cap(file.Data); a.size > maxAttachments {
			return fmt.Errorf("the files that the bundle of entry %d names come to over %d MiB, which is the limit", e.index, maxAttachments>>20)
		}
		if err := budget.Take(ctx, cap(file.Data)); err != nil {
			return err
		}
	}
	return nil
}

// readAll returns the entries of a short range.
func (l *Log) readAll(ctx context.Context, r search.Range) (all []entry, err error) {
	err = l.read(ctx, chooseAll(r), nil, func(entries []entry) error {
		all = append(all, entries...)
		return nil
	})
	return all, err
}

// bounds are the entries that a question leaves to look at, and the two next to them.
type bounds struct {
	search.Range
	before, after *entry
}

// bound narrows an answer's entries to its range of time, where the log's times are in order.
func (l *Log) bound(ctx context.Context, a *Answer) (b bounds, err error) {
	b.Range = search.Range{Start: a.From, End: a.Size}
	if !a.Timed() || b.Len() == 0 {
		return b, nil
	}
	if !a.Ordered() {
		last, err := l.readAll(ctx, search.Range{Start: b.End - 1, End: b.End})
		if err == nil && last[0].leaf.Timestamp == 0 {
			err = fmt.Errorf("the log is read as kind %s, and %w", a.Kind, ErrNoTimes)
		}
		return b, err
	}
	if !a.Since.IsZero() {
		if b.Start, b.before, _, err = l.bisect(ctx, b.Range, a.Since); err != nil {
			return b, err
		}
	}
	if !a.Until.IsZero() {
		b.End, _, b.after, err = l.bisect(ctx, b.Range, a.Until)
	}
	a.Before, a.After = b.before.neighbour(), b.after.neighbour()
	return b, err
}

func (e *entry) neighbour() *Neighbour {
	if e == nil {
		return nil
	}
	return &Neighbour{e.index, time.UnixMilli(e.leaf.Timestamp)}
}

// bisect returns the first index of a range whose time is t or later, and the entries
// on either side of that cut, where the range has them.
func (l *Log) bisect(ctx context.Context, r search.Range, t time.Time) (cut int64, before, after *entry, err error) {
	for r.Len() > 0 {
		first := (r.Start + r.Len()/2) / tiles.Width * tiles.Width
		entries, err := l.readAll(ctx, overlap(r, search.Range{Start: first, End: first + tiles.Width}))
		if err != nil {
			return 0, nil, nil, err
		}
		previous := before
		for i := range entries {
			e := &entries[i]
			tooEarly := previous != nil && e.leaf.Timestamp < previous.leaf.Timestamp
			tooLate := after != nil && e.leaf.Timestamp > after.leaf.Timestamp
			if tooEarly || tooLate {
				return 0, nil, nil, l.snapshot.Fault(e.index, "the log's times go back around it, so no range of time can be bounded")
			}
			previous = e
		}
		i := sort.Search(len(entries), func(i int) bool { return entries[i].leaf.Timestamp >= t.UnixMilli() })
		if i > 0 {
			before, r.Start = &entries[i-1], entries[i-1].index+1
		}
		if i < len(entries) {
			after, r.End = &entries[i], entries[i].index
		}
	}
	return r.Start, before, after, nil
}

// judging returns the work that judges each entry. x is the index that marked them, if any.
func (l *Log) judging(a *Answer, x *Index) func(*entry) error {
	return func(e *entry) error {
		e.verdict = a.judge(e.leaf)
		if a.belies(*e) {
			return l.refute(x, "it gives entry %d a term that the entry doesn't have", e.index)
		}
		return nil
	}
}

func (l *Log) progress(next int64, r search.Range) {
	if l.options.Progress != nil {
		l.options.Progress(next-r.Start, r.Len())
	}
}
