package bodies

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// ErrBeyond means that the tree has no entry with some index.
var ErrBeyond = errors.New("the log has no such entry")

// A Fault is a body that is missing or changed, with no entry to account for that.
type Fault struct {
	Path    string
	Index   int64
	Problem string
	// RemovedBy is the entry that its marker names, if it has one.
	RemovedBy int64
}

func (f *Fault) Error() string {
	return fmt.Sprintf("bad entry %d in %s: %s", f.Index, f.Path, f.Problem)
}

// A Reader reads the bodies of one log. It is safe for concurrent use.
type Reader struct {
	// Fetch returns a file, or an error that wraps [fs.ErrNotExist].
	Fetch func(ctx context.Context, path string) ([]byte, error)
	// Bundle returns the leaves of the bundle that holds an index, checked against a tree that
	// the caller trusts, or else [ErrBeyond].
	Bundle func(ctx context.Context, index int64) ([]kind.Leaf, error)
	// Shared, if set, is the context of the reads that callers share.
	Shared context.Context
	// Parallel is how many of a bundle's files are read at once, if more than one.
	Parallel int
	// Patience is for how long a missing file is put down to a cache.
	Patience time.Duration
	// Reasons has the reason of each erasure read too.
	Reasons bool
	// Known are removals that count whether or not the files show them yet.
	Known []*kind.Gone

	removals sync.Map
	cached   atomic.Int64

	expiryMu   sync.Mutex
	expiry     *kind.Gone
	expiryRead bool
}

// maxCached bounds the removals that are remembered. One takes 20 KiB at most.
const maxCached = 1024

// Removal returns the erasure or expiry at an index, or nil if that entry is neither, or
// is not in the log.
func (r *Reader) Removal(ctx context.Context, index int64) (*kind.Gone, error) {
	if r.cached.Load() > maxCached {
		r.removals.Clear()
		r.cached.Store(0)
	}
	load, _ := r.removals.LoadOrStore(index, sync.OnceValues(func() (*kind.Gone, error) {
		r.cached.Add(1)
		return r.loadRemoval(cmp.Or(r.Shared, ctx), index)
	}))
	gone, err := load.(func() (*kind.Gone, error))()
	if err != nil {
		r.removals.Delete(index)
	}
	return gone, err
}

func (r *Reader) loadRemoval(ctx context.Context, index int64) (*kind.Gone, error) {
	leaves, err := r.Bundle(ctx, index)
	if errors.Is(err, ErrBeyond) || err == nil && leaves[index%tiles.Width].Removes == nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	gone := &kind.Gone{Index: index, Leaf: leaves[index%tiles.Width]}
	gone.Raw, gone.Header = bytes.Clone(gone.Raw), bytes.Clone(gone.Header)
	if !r.Reasons || gone.Removes.IsExpiry() {
		return gone, nil
	}
	// The reason may be gone too, and what removed it needs none.
	plain := &Reader{Fetch: r.Fetch, Bundle: r.Bundle, Patience: r.Patience, Known: r.Known}
	if err := plain.Read(ctx, index/tiles.Width, leaves, func(i int64) bool { return i == index }, nil); err != nil {
		return nil, err
	}
	read := leaves[index%tiles.Width]
	gone.Header, gone.Entry, gone.Gone = bytes.Clone(read.Header), bytes.Clone(read.Entry), read.Gone
	return gone, nil
}

// Expiry returns the latest expiry that is known, or nil. It reads the file that names it only
// the first time, unless fresh is set.
func (r *Reader) Expiry(ctx context.Context, fresh bool) (*kind.Gone, error) {
	r.expiryMu.Lock()
	defer r.expiryMu.Unlock()
	if r.expiryRead && !fresh {
		return r.expiry, nil
	}
	text, err := r.Fetch(cmp.Or(r.Shared, ctx), ExpiredPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	named, err := r.ExpiryIn(ctx, text)
	if err != nil {
		return nil, err
	}
	r.expiry, r.expiryRead = LatestExpiry(append([]*kind.Gone{r.expiry, named}, r.Known...)...), true
	return r.expiry, nil
}

// ExpiryIn returns the first expiry that the text of [ExpiredPath] names and the tree has, or
// nil. The file has a second index while a copy is between two checkpoints.
func (r *Reader) ExpiryIn(ctx context.Context, text []byte) (*kind.Gone, error) {
	words := bytes.Fields(text)
	for _, word := range words[:min(len(words), 2)] {
		if index, err := strconv.ParseUint(string(word), 10, 60); err == nil {
			if gone, err := r.Removal(ctx, int64(index)); err != nil || gone != nil && gone.Removes.IsExpiry() && gone.Removes.End() <= gone.Index {
				return gone, err
			}
		}
	}
	return nil, nil
}

// LatestExpiry returns the expiry that reaches furthest among some removals, or nil. Any may be nil.
func LatestExpiry(removals ...*kind.Gone) (latest *kind.Gone) {
	for _, gone := range removals {
		if gone != nil && gone.Removes.IsExpiry() && gone.Removes.End() > KeptFrom(latest) {
			latest = gone
		}
	}
	return latest
}

// ExpiredFile returns the file that names an expiry.
func ExpiredFile(expiry *kind.Gone) kind.File {
	return kind.File{Path: ExpiredPath, Data: fmt.Appendln(nil, expiry.Index)}
}

// KeptFrom returns the first entry that an expiry, which may be nil, leaves.
func KeptFrom(expiry *kind.Gone) int64 {
	if expiry == nil {
		return 0
	}
	return expiry.Removes.End()
}

// Accounts returns the entry that a marker names, if that accounts for the body at an index.
func (r *Reader) Accounts(ctx context.Context, marker Record, index int64) (*kind.Gone, error) {
	if marker.Data != nil || marker.RemovedBy <= index {
		return nil, nil
	}
	gone, err := r.Removal(ctx, marker.RemovedBy)
	if gone == nil || !gone.Removes.Covers(index) {
		return nil, err
	}
	return gone, nil
}

// Settle gives a leaf its body, or the entry that removed it, by its record in a file.
func (r *Reader) Settle(ctx context.Context, leaf *kind.Leaf, index int64, record Record, path string) (err error) {
	if record.Data != nil {
		if !Open(leaf, record.Data) {
			return &Fault{Path: path, Index: index, Problem: "its body is not the one that the log signed for"}
		}
		return nil
	}
	if leaf.Gone, err = r.Accounts(ctx, record, index); err == nil && leaf.Gone == nil {
		return &Fault{path, index, fmt.Sprintf("its body is said to be removed by entry %d, which is no erasure or expiry of it in the log", record.RemovedBy), record.RemovedBy}
	}
	return err
}

// Read settles the wanted leaves of the nth bundle, given all that the tree has of it. each,
// which may be nil, is called for each of them once it is settled, and may let its body go.
func (r *Reader) Read(ctx context.Context, n int64, leaves []kind.Leaf, wanted func(index int64) bool, each func(index int64)) error {
	t := r.bundleFiles(n, leaves)
	known := slices.DeleteFunc(slices.Clone(r.Known), func(gone *kind.Gone) bool { return gone.Removes.Within(Span(n)) == nil })
	return wait.Each(ctx, t.runs, max(r.Parallel, 1), func(ctx context.Context, _ int, run Run) error {
		var records []Record
		var path string
		expiry, err := r.Expiry(ctx, false)
		for index := run.Start; err == nil && index < run.End; index++ {
			if !wanted(index) {
				continue
			}
			leaf, erased := &leaves[index%tiles.Width], slices.IndexFunc(known, func(gone *kind.Gone) bool { return gone.Removes.Covers(index) })
			if records == nil && index >= KeptFrom(expiry) && erased < 0 {
				records, path, expiry, err = t.await(ctx, run, index)
			}
			switch {
			case err != nil:
			case index < KeptFrom(expiry):
				leaf.Gone = expiry
			case erased >= 0:
				leaf.Gone = known[erased]
			default:
				err = r.Settle(ctx, leaf, index, records[index-run.Start], path)
			}
			if err == nil && each != nil {
				each(index)
			}
		}
		return err
	})
}

// bundleFiles finds one bundle's records, in whichever form they are.
type bundleFiles struct {
	*Reader
	n    int64
	runs []Run
	full bool

	mu sync.Mutex
	// merged is nil until that file is found. missed means that it was looked for.
	merged []Record
	missed bool
}

func (r *Reader) bundleFiles(n int64, leaves []kind.Leaf) *bundleFiles {
	return &bundleFiles{Reader: r, n: n, runs: Runs(n, leaves), full: len(leaves) == tiles.Width}
}

// await returns a run's records, or else an expiry that covers one of its indexes.
func (t *bundleFiles) await(ctx context.Context, run Run, index int64) (records []Record, path string, expiry *kind.Gone, err error) {
	for start := time.Now(); ; {
		late := time.Since(start) >= t.Patience
		if records, path, err = t.read(ctx, run); err != nil {
			return nil, "", nil, err
		}
		// An expiry is named before its files are deleted, so this order misses none.
		if expiry, err = t.Expiry(ctx, records == nil); err != nil || records != nil || index < KeptFrom(expiry) {
			return records, path, expiry, err
		}
		if late {
			return nil, "", nil, &Fault{Path: run.Path(), Index: index, Problem: "its body is missing, and no erasure or expiry in the log accounts for that"}
		} else if err := wait.For(ctx, t.Patience/4); err != nil {
			return nil, "", nil, err
		}
	}
}

// read returns a run's records, or nil if neither form is there. A merged file is
// written before the small ones go, so it is looked for after them, and first if it is likely.
func (t *bundleFiles) read(ctx context.Context, run Run) (records []Record, path string, err error) {
	mayBeMerged := !t.full || len(t.runs) > 1
	if t.full && mayBeMerged {
		records, err = t.readMerged(ctx, run, false)
	}
	if path = MergedPath(t.n); records == nil && err == nil {
		if records, err = t.decode(ctx, run.Path(), run.Range); records != nil {
			path = run.Path()
		}
	}
	if records == nil && err == nil && mayBeMerged {
		records, err = t.readMerged(ctx, run, true)
	}
	return records, path, err
}

func (t *bundleFiles) readMerged(ctx context.Context, run Run, again bool) (_ []Record, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.merged == nil && (again || !t.missed) {
		t.merged, err = t.decode(ctx, MergedPath(t.n), Span(t.n))
		t.missed = true
	}
	if t.merged == nil {
		return nil, err
	}
	return t.merged[run.Start%tiles.Width:][:run.Len()], nil
}

// decode returns the records of a file, or nil if it is missing.
func (r *Reader) decode(ctx context.Context, path string, span kind.Range) ([]Record, error) {
	file, err := r.Fetch(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	records, ok := Decode(file, int(span.End-span.Start))
	if !ok {
		return nil, &Fault{Path: path, Index: span.Start, Problem: "the file of its body can't be parsed"}
	}
	return records, nil
}

// StillServed returns the file, in either form, that has the body of an entry of the nth bundle
// which a removal names, and that entry. The path is empty if there is none.
func (r *Reader) StillServed(ctx context.Context, n int64, removal *kind.Removal) (path string, index int64, err error) {
	leaves, err := r.Bundle(ctx, n*tiles.Width)
	if err != nil {
		return "", 0, err
	}
	for path, span := range forms(n, leaves, removal) {
		records, err := r.decode(ctx, path, span)
		if err != nil {
			return "", 0, err
		}
		for i, record := range records {
			if index := span.Start + int64(i); record.Data != nil && removal.Covers(index) {
				return path, index, nil
			}
		}
	}
	return "", 0, nil
}

// forms yields each file that may hold a body which a removal names, and the entries that it
// has. The merged one is last, as a merge may be under way.
func forms(n int64, leaves []kind.Leaf, removal *kind.Removal) iter.Seq2[string, kind.Range] {
	return func(yield func(string, kind.Range) bool) {
		runs := Runs(n, leaves)
		for _, run := range runs {
			if removal.Within(run.Range) != nil && !yield(run.Path(), run.Range) {
				return
			}
		}
		if len(runs) > 1 || len(leaves) < tiles.Width {
			yield(MergedPath(n), Span(n))
		}
	}
}

// Bundles returns the number of each bundle that has an entry of some ranges, once and in order.
func Bundles(ranges []kind.Range) (numbers []int64) {
	for _, r := range ranges {
		for n := r.Start / tiles.Width; r.Start < r.End && n*tiles.Width < r.End; n++ {
			numbers = append(numbers, n)
		}
	}
	return slices.Compact(numbers)
}
