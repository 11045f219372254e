package admin

import (
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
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

// A pass reads a whole tree, and shows its leaves in order.
type pass func(client.Visit) error

// passOver returns the pass over a tree that is stored.
func (l StoredLog) passOver(ctx context.Context, tree tlog.Tree) pass {
	return func(visit client.Visit) error { return l.audit(ctx, tree, visit) }
}

// inChunks makes a pass, and hands on its entries in chunks, with the dedup records that
// are stored for them.
func (l StoredLog) inChunks(ctx context.Context, read pass, use func(chunk []entry, found map[tlog.Hash]logstore.Position) error) error {
	var chunk []entry
	var keys []tlog.Hash
	flush := func() error {
		found, _, err := l.stored().LookUpDedupKeys(ctx, keys)
		if err == nil {
			err = use(chunk, found)
		}
		chunk, keys = chunk[:0], keys[:0]
		return err
	}
	err := read(func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			chunk = append(chunk, entry{leaf.Key, logstore.Position{Index: first + int64(i), Timestamp: leaf.Timestamp}})
			keys = append(keys, leaf.Key)
		}
		if len(chunk) < recordChunk {
			return nil
		}
		return flush()
	})
	if err != nil || len(chunk) == 0 {
		return err
	}
	return flush()
}

// writeDedupRecords writes each dedup record that is missing or damaged. Of two equal
// entries, the first keeps the record.
func (l StoredLog) writeDedupRecords(ctx context.Context, read pass) error {
	return l.inChunks(ctx, read, func(chunk []entry, found map[tlog.Hash]logstore.Position) error {
		var missing []store.Record
		for _, e := range chunk {
			if _, ok := found[e.key]; !ok {
				missing, found[e.key] = append(missing, logstore.NewDedupRecord(e.key, e.Position)), e.Position
			}
		}
		return l.stored().PutRecords(ctx, missing)
	})
}

// checkDedupRecords refuses dedup records that the tree contradicts. With dedup unknown, as
// its head is lost, it also takes a repeat to mean that the log had dedup off. An
// imported log may hold repeats either way.
func (l StoredLog) checkDedupRecords(ctx context.Context, tree tlog.Tree, dedupUnknown bool) error {
	var seen map[[16]byte]int32
	var repeats int
	if dedupUnknown && !l.Config.Imported {
		seen = map[[16]byte]int32{}
	}
	return l.inChunks(ctx, l.passOver(ctx, tree), func(chunk []entry, found map[tlog.Hash]logstore.Position) error {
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
	})
}

// checkRepeat refuses unless an entry repeats the one that its record names.
func (l StoredLog) checkRepeat(ctx context.Context, tree tlog.Tree, e entry, recorded int64) error {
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
