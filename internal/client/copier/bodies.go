package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// This file is for logs whose bodies can be removed. A copy takes a body out only for an erasure
// or an expiry in its own tree, and does that whether or not the source has yet.

// removedPath holds the index below which every removal has been applied to the copy.
func removedPath() string { return workDir() + "/removed" }

func (r *run) hasBodies() bool { return r.reader.Format.Layout().Bodies }

// keepNew is keep, and leaves alone the bodies of earlier runs: the source may have a marker in
// their place that the copy's checkpoint can't account for.
func (r *run) keepNew(from int64) client.Keep {
	return func(ctx context.Context, file kind.File) error {
		if _, small, ok := bodies.ParsePath(file.Path); ok && small != nil && small.Start < from {
			return nil
		}
		return r.keep(ctx, file)
	}
}

func (r *run) noteExpiry(leaves []kind.Leaf) {
	for _, leaf := range leaves {
		r.expiry = bodies.LatestExpiry(r.expiry, leaf.Gone)
	}
}

// copyUntilProved copies the tree. If a body was removed by an entry past that tree, it goes on
// to a later one, so that the copy's own checkpoint proves every removal.
func (r *run) copyUntilProved(ctx context.Context, from int64) error {
	// Files are written again from the start of a bundle, so its removals are applied again.
	if applied := from / tiles.Width * tiles.Width; r.hasBodies() && applied < r.removedBelow(ctx) {
		if err := r.saveRemovedBelow(applied); err != nil {
			return err
		}
	}
	for {
		if err := r.write(kind.File{Path: client.NextCheckpointPath, Data: r.last.Note}, true); err != nil {
			return err
		} else if err := r.copyTree(ctx, from); err != nil {
			return err
		} else if r.reader.Latest().Tree == r.last.Tree {
			return r.writeExpired(ctx)
		}
		from, r.earlierSizes, r.last = r.last.Tree.N, append(r.earlierSizes, r.last.Tree.N), r.reader.Latest()
	}
}

// writeExpired lists in body/expired the expiry that the next checkpoint needs, and after it that
// of the present checkpoint, which readers still have.
func (r *run) writeExpired(ctx context.Context) error {
	if r.expiry == nil {
		return nil
	}
	present, err := r.ownBodies(ctx, r.old).Expiry(ctx, false)
	if file := bodies.ExpiredFile(r.expiry); bodies.KeptFrom(present) < bodies.KeptFrom(r.expiry) {
		if err == nil && present != nil {
			file.Data = append(file.Data, bodies.ExpiredFile(present).Data...)
		}
		return r.write(file, true)
	}
	return nil
}

// ownBodies returns a reader of the copy's bodies.
func (r *run) ownBodies(ctx context.Context, c client.Checkpoint) *bodies.Reader {
	reader := r.files.TileReader(r.reader.Format).Snapshot(ctx, c.Tree).Bodies
	reader.Reasons = false
	return reader
}

func (r *run) removedBelow(ctx context.Context) int64 {
	text, _ := r.read(ctx, removedPath())
	index, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 60)
	return int64(index)
}

func (r *run) saveRemovedBelow(index int64) error {
	return r.write(kind.File{Path: removedPath(), Data: fmt.Appendln(nil, index)}, true)
}

// applyRemovals takes out of a published copy the bodies that its tree says are gone, and their terms.
func (r *run) applyRemovals(ctx context.Context) error {
	if !r.hasBodies() {
		return nil
	}
	var index search.Statement
	file, unusable := r.read(ctx, search.StatementPath)
	if unusable == nil {
		index, unusable = search.Parse(file)
	}
	applied := r.removedBelow(ctx)
	from := applied
	if unusable == nil {
		from = min(from, index.Tree.N)
	}
	removals, err := r.files.TileReader(r.reader.Format).Removals(ctx, r.last.Tree, from)
	if err != nil {
		return err
	}
	if unusable == nil && slices.ContainsFunc(removals, func(gone *kind.Gone) bool { return !index.Reflects(gone) }) {
		unusable = errors.New("it still has the terms of bodies that are gone")
	}
	// A fault in the index must not keep the bodies here.
	if err := errors.Join(r.trimIndex(index, unusable), r.removeBodies(ctx, removals, applied)); err != nil {
		return err
	}
	return r.saveRemovedBelow(r.last.Tree.N)
}

// trimIndex leaves only the segments that the copy's statement names, or no index if that is unusable.
func (r *run) trimIndex(index search.Statement, unusable error) error {
	if unusable == nil {
		return r.removeSegments(index.Cover)
	} else if !errors.Is(unusable, fs.ErrNotExist) {
		r.Warn("the search index is left out: " + unusable.Error() + "; the next run copies it")
	}
	// The statement goes first, or a later run would take its segments to be there.
	if err := r.remove(search.StatementPath); err != nil {
		return err
	}
	return r.removeSegments(nil)
}

// removeBodies carries out some removals. The erasures below applied have been already.
func (r *run) removeBodies(ctx context.Context, removals []*kind.Gone, applied int64) error {
	reader := r.ownBodies(ctx, r.last)
	reader.Known = removals
	if err := r.removeExpired(ctx, reader, bodies.LatestExpiry(removals...)); err != nil {
		return err
	}
	for _, gone := range removals {
		if gone.Index < applied || gone.Removes.IsExpiry() {
			continue
		}
		err := wait.Each(ctx, bodies.Bundles(gone.Removes.Ranges), filesAtOnce, func(ctx context.Context, _ int, n int64) error {
			return reader.Remove(ctx, r.folder, n, gone)
		})
		if err != nil {
			return err
		}
	}
	return cmp.Or(r.removeMerged(), r.syncAll())
}

// filesAtOnce is how many files of bodies are changed at once.
const filesAtOnce = 4

// removeExpired carries out the log's latest expiry. It does nothing if found, the latest
// expiry among the new entries, is nil.
func (r *run) removeExpired(ctx context.Context, reader *bodies.Reader, found *kind.Gone) error {
	expiry, err := reader.Expiry(ctx, false)
	if err != nil || found == nil {
		return err
	}
	end := bodies.KeptFrom(expiry)
	if err := r.write(bodies.ExpiredFile(expiry), true); err != nil {
		return err
	} else if err := reader.Remove(ctx, r.folder, (end-1)/tiles.Width, expiry); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(r.root), path.Clean(bodies.Root), func(name string, _ fs.DirEntry, err error) error {
		if n, _, ok := bodies.ParsePath(name); ok && err == nil && bodies.Span(n).End <= end {
			return r.Remove(ctx, []string{name})
		}
		return err
	})
}

// removeMerged removes the small files of earlier runs whose merged files have come.
func (r *run) removeMerged() (err error) {
	for _, size := range r.earlierSizes {
		merged := bodies.MergedPath(size / tiles.Width)
		if _, missing := os.Stat(r.path(merged)); missing == nil && bodies.Span(size/tiles.Width).End <= r.last.Tree.N {
			small, _ := fs.Glob(os.DirFS(r.root), merged+".*") // The pattern is a valid one.
			err = errors.Join(err, r.Remove(context.Background(), small))
		}
	}
	return err
}

// Update implements [bodies.Folder]. The folder's lock keeps every other writer out.
func (f *folder) Update(ctx context.Context, name string, change func([]byte) ([]byte, error)) error {
	file, err := f.read(ctx, name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		file, err = change(file)
	}
	if err != nil || file == nil {
		return err
	}
	return f.write(kind.File{Path: name, Data: file}, true)
}

// Remove implements [bodies.Folder].
func (f *folder) Remove(_ context.Context, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, f.remove(name))
	}
	return err
}
