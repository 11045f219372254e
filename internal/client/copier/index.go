package copier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// pagesAtOnce is how many of an index's pages are copied at once.
const pagesAtOnce = 16

// errIndexMoved means that the source's index has gone on since its statement was read.
var errIndexMoved = errors.New("the source's index and its checkpoint don't go together")

// readIndex comes before the checkpoint is read, which is then the later of the two. File
// is nil if there is no index to copy.
func (r *run) readIndex(ctx context.Context) (x query.Index, err error) {
	if x.File, err = r.Source.IndexStatement(ctx); x.File != nil {
		x.Statement, err = search.Open(x.File, r.Keys...)
	}
	switch {
	case errors.Is(err, search.ErrNoKey), errors.Is(err, search.ErrNewer):
		r.Warn("the search index is left out: " + err.Error())
		return query.Index{}, nil
	case err != nil:
		return query.Index{}, err
	}
	return x, nil
}

// copyIndex copies the files that a statement names, and then the statement. The copy
// must have its checkpoint by now, as a statement is checked against that.
func (r *run) copyIndex(ctx context.Context, x query.Index) error {
	if x.Reach() > r.last.Tree.N {
		return errIndexMoved
	}
	var stated client.Checkpoint
	stated.Checkpoint = x.Checkpoint
	if err := r.reader.CheckGrowth(ctx, stated, r.last); errors.As(err, new(*client.Conflict)) {
		return fmt.Errorf("the log signed a statement of size %d that isn't of its checkpoint's tree; `kiln audit` saves the evidence", x.Tree.N)
	} else if err != nil {
		return err
	}
	// If the copy's own statement doesn't open, nothing vouches for its files.
	file, _ := r.read(ctx, search.StatementPath)
	held, _ := search.Open(file, r.Keys...)
	for _, segment := range x.Cover {
		if slices.Contains(held.Cover, segment) {
			continue
		}
		if err := r.copySegment(ctx, segment); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %w", errIndexMoved, err)
		} else if err != nil {
			return err
		}
	}
	next := kind.File{Path: workDir() + "/statement", Data: x.File}
	if err := r.write(next, false); err != nil {
		return err
	}
	if err := errors.Join(r.mkdir(search.Root), r.publish(next.Path, search.StatementPath)); err != nil {
		return err
	}
	// The last statement's files stay for one more run, for readers who have that one.
	return r.removeSegments(slices.Concat(x.Cover, held.Cover))
}

func (r *run) copySegment(ctx context.Context, segment search.Segment) error {
	var nodes []kind.File
	pages, err := segment.Pages(func(path string) ([]byte, error) {
		data, err := r.Source.Fetch(ctx, path, nil)
		nodes = append(nodes, kind.File{Path: path, Data: data})
		return data, err
	})
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := r.keep(ctx, node); err != nil {
			return err
		}
	}
	return wait.Each(ctx, pages, pagesAtOnce, func(ctx context.Context, _ int, page search.File) error {
		data, err := page.Read(func(path string) ([]byte, error) { return r.read(ctx, path) })
		if err != nil {
			data, err = page.Read(func(path string) ([]byte, error) { return r.Source.Fetch(ctx, path, nil) })
		}
		if err != nil {
			return err
		}
		return r.keep(ctx, kind.File{Path: page.Path(), Data: data})
	})
}

// removeSegments removes every segment's folder, except those of kept.
func (r *run) removeSegments(kept []search.Segment) error {
	found, err := fs.Glob(os.DirFS(r.root), search.Root+"*/*")
	wanted := map[string]bool{}
	for _, segment := range kept {
		wanted[segment.Dir()] = true
	}
	for _, dir := range found {
		if !wanted[dir+"/"] && search.IsSegmentFile(dir+"/0-0") {
			err = errors.Join(err, r.remove(dir))
		}
	}
	return err
}
