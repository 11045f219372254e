package admin

import (
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// recordChunk is how many dedup records are read or written at once.
	recordChunk = 16384
	// maxRepeatSearch is how many of a log's first entries are searched for a repeat.
	maxRepeatSearch = 1 << 22
	// maxRepeatLookups is how many of an imported log's repeats are looked up. It may
	// hold too many to look up each, and another log's records show in the first few.
	maxRepeatLookups = 100
)

// An entry is what a dedup record holds.
type entry struct {
	key tlog.Hash
	logstore.Position
}

// A recordPass is shown a tree's leaves in order, and hands on their entries in chunks,
// with the dedup records that are stored for them.
type recordPass struct {
	stored logstore.Log
	use    func(ctx context.Context, chunk []entry, found map[tlog.Hash]logstore.Position) error
	chunk  []entry
}

func (x *recordPass) see(ctx context.Context, first int64, leaves []kind.Leaf) error {
	for i, leaf := range leaves {
		x.chunk = append(x.chunk, entry{leaf.Key, logstore.Position{Index: first + int64(i), Timestamp: leaf.Timestamp}})
	}
	if len(x.chunk) < recordChunk {
		return nil
	}
	return x.flush(ctx)
}

func (x *recordPass) flush(ctx context.Context) error {
	if len(x.chunk) == 0 {
		return nil
	}
	keys := make([]tlog.Hash, len(x.chunk))
	for i, e := range x.chunk {
		keys[i] = e.key
	}
	found, _, err := x.stored.Positions(ctx, keys)
	if err == nil {
		err = x.use(ctx, x.chunk, found)
	}
	x.chunk = x.chunk[:0]
	return err
}

// over makes the pass over a tree that is stored.
func (x *recordPass) over(ctx context.Context, l Log, tree tlog.Tree) error {
	if err := l.audit(ctx, tree, func(first int64, leaves []kind.Leaf) error { return x.see(ctx, first, leaves) }); err != nil {
		return err
	}
	return x.flush(ctx)
}

// dedupWriter writes each dedup record that is missing or damaged. Of two equal
// entries, the first keeps the record.
func (l Log) dedupWriter() *recordPass {
	return &recordPass{stored: l.stored(), use: func(ctx context.Context, chunk []entry, found map[tlog.Hash]logstore.Position) error {
		var missing []store.Record
		for _, e := range chunk {
			if _, ok := found[e.key]; !ok {
				missing, found[e.key] = append(missing, logstore.NewIndexRecord(e.key, e.Position)), e.Position
			}
		}
		return l.stored().PutRecords(ctx, missing)
	}}
}

// checkDedupRecords refuses dedup records that the tree contradicts. With dedup unknown, as
// its head is lost, it also takes a repeat to mean that the log had dedup off. An
// imported log may hold repeats either way.
func (l Log) checkDedupRecords(ctx context.Context, tree tlog.Tree, dedupUnknown bool) error {
	var seen map[[16]byte]int32
	var repeats int
	if dedupUnknown && !l.Config.Imported {
		seen = map[[16]byte]int32{}
	}
	x := &recordPass{stored: l.stored(), use: func(ctx context.Context, chunk []entry, found map[tlog.Hash]logstore.Position) error {
		for _, e := range chunk {
			have, recorded := found[e.key]
			if e.Index == 0 && recorded {
				seen = nil // Only a log with dedup on has that record.
			}
			if seen != nil && e.Index < maxRepeatSearch {
				if first, repeat := seen[[16]byte(e.key[:])]; repeat {
					return refuse("entry %d repeats entry %d; if the log had dedup off, or `imported: true`, put that back in the config", e.Index, first)
				}
				seen[[16]byte(e.key[:])] = int32(e.Index)
			}
			if recorded && have.Index != e.Index {
				repeats++
				if l.Config.Imported && have.Index < e.Index && repeats > maxRepeatLookups {
					continue
				}
				if err := l.checkRepeat(ctx, tree, e, have.Index); err != nil {
					return err
				}
			}
		}
		return nil
	}}
	return x.over(ctx, l, tree)
}

// checkRepeat refuses unless an entry repeats the one that its record names.
func (l Log) checkRepeat(ctx context.Context, tree tlog.Tree, e entry, recorded int64) error {
	if recorded < e.Index {
		first, err := l.reader().Leaf(ctx, tree, recorded)
		if err != nil {
			return fmt.Errorf("checking the dedup record of entry %d: %w", e.Index, err)
		}
		if first.Key == e.key {
			return nil
		}
	}
	return refuse("entry %d is recorded at index %d, so the records are another log's; put this log's table back, or an empty one", e.Index, recorded)
}
