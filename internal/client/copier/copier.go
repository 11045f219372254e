// Package copier keeps a verified copy of any tiled log in a folder, which a static
// server can serve.
//
// A file is checked before it is kept, and the checkpoint after all that it names. So however
// a run ends, the folder holds a whole log of the size that its checkpoint gives.
package copier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Job says what to copy, and where to.
type Job struct {
	Source *client.Target
	Trust  client.Trust
	// Keys are the log's verifier keys, for its index.
	Keys []string
	Dir  string
	// Reserve may refuse Dir before anything is written there. A lock that it
	// returns means that a log is being restored, and is held until the run ends.
	Reserve func(dir string, private bool) (io.Closer, error)
	// Progress is told how many new entries have been checked, and of how many.
	Progress func(done, total int64)
	// Warn is told of a file that is left out, and of doubts about the source.
	Warn func(string)
}

// A Result describes the copy after a run.
type Result struct {
	client.Checkpoint
	// From is the size that it had before.
	From    int64
	Private bool
}

type run struct {
	Job
	*folder
	reader client.TileReader
	// old is the copy's checkpoint, and pending one that a run didn't get to. Either
	// may be zero. last is the source's.
	old, pending, last client.Checkpoint
	// trace says why the source may be a Kiln log that has lost its log.json.
	trace string
	// earlierSizes are those that the copy has had, or worked towards.
	earlierSizes []int64
	// kindSigned means that the source's signed index says that the log is of plain bytes.
	kindSigned bool
	// expiry is the latest that was found to account for a body.
	expiry *kind.Gone
}

// Run brings a copy up to the source's checkpoint. If that doesn't follow from the
// copy's, the error is a [client.Conflict], and nothing was changed.
func Run(ctx context.Context, job Job) (Result, error) {
	// Otherwise a ".." after a link would name one folder here, and another in a file's path.
	job.Dir = filepath.Clean(job.Dir)
	result, err := (&run{Job: job}).copy(ctx)
	// A busy log may replace its index during a long run. A second run has little to copy, so it keeps up.
	for try := 1; errors.Is(err, errIndexMoved) && try < 3; try++ {
		from := result.From
		result, err = (&run{Job: job}).copy(ctx)
		result.From = from
	}
	return result, err
}

func (r *run) copy(ctx context.Context) (_ Result, err error) {
	// No fault of the index, which is derived data, keeps the log from being copied.
	x, indexErr := r.readIndex(ctx)
	if r.last, err = r.Source.Checkpoint(ctx, r.Trust, x.Reach()); err != nil {
		return Result{}, err
	}
	private := r.mayBePrivate(ctx)
	lock, err := r.Reserve(r.Dir, private)
	restoring := lock != nil
	if err != nil {
		return Result{}, err
	} else if restoring {
		defer lock.Close()
	}
	if r.folder, err = openFolder(r.Dir, private); err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, r.lock.Close()) }()
	if err := r.checkHistory(ctx); err != nil {
		return Result{}, err
	}
	metadata, err := r.readMetadata(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := r.checkFinished(ctx); err != nil && restoring {
		return Result{}, fmt.Errorf("%w; finish that copy first", err)
	} else if err != nil {
		r.Warn(err.Error()) // Its own run may still be going.
	}
	from, err := r.wholeUpTo(ctx)
	if err != nil {
		return Result{}, err
	}
	// These come first, so that no entry is here without the record of its privacy, and
	// of the signed tree that it is from.
	if r.Source.About.Origin != "" || r.trace != "" {
		if err := r.keep(ctx, kind.File{Path: client.KilnMarkerPath}); err != nil {
			return Result{}, err
		}
	}
	if _, missing := r.read(ctx, logstore.AboutFile); len(metadata) > 0 && missing != nil {
		if err := r.write(metadata[0], true); err != nil {
			return Result{}, err
		}
	}
	r.earlierSizes, r.kindSigned = []int64{r.old.Tree.N, r.pending.Tree.N}, x.Kind == kind.Default && x.Origin == r.last.Origin
	if err := r.copyUntilProved(ctx, from); err != nil {
		return Result{}, err
	}
	for _, file := range metadata {
		if err := r.keep(ctx, file); err != nil {
			return Result{}, err
		}
	}
	if err := r.publish(client.NextCheckpointPath, logstore.CheckpointFile); err != nil {
		return Result{}, err
	}
	if err := r.keep(ctx, kind.File{Path: wholeFlag()}); err != nil {
		return Result{}, err
	}
	if x.File != nil {
		indexErr = r.copyIndex(ctx, x)
	}
	if indexErr != nil {
		indexErr = fmt.Errorf("the log is copied up to size %d, and its search index isn't: %w", r.last.Tree.N, indexErr)
	}
	return Result{r.last, r.old.Tree.N, r.private}, errors.Join(indexErr, r.applyRemovals(ctx), r.removeSuperseded())
}

// mayBePrivate reports whether the copy is for its owner alone. Only log.json records a
// folder's privacy, so a Kiln log's folder that has lost it counts as private.
func (r *run) mayBePrivate(ctx context.Context) bool {
	if r.Source.About.Origin == "" {
		if r.trace = r.Source.TraceOfKiln(ctx); r.trace == "" && r.last.Kind != "" {
			r.trace = "its key has signed its kind"
		}
	}
	return r.Source.About.Private || r.Source.AskedForToken() || r.privacyUnknown()
}

func (r *run) privacyUnknown() bool { return r.trace != "" && r.Source.URL == "" }

// checkHistory checks the source against the checkpoints and the privacy that the copy has recorded.
func (r *run) checkHistory(ctx context.Context) (err error) {
	if r.old, err = r.readCheckpoint(ctx, logstore.CheckpointFile); err != nil {
		return err
	}
	if r.pending, err = r.readCheckpoint(ctx, client.NextCheckpointPath); err != nil {
		return err
	}
	if seen := max(r.old.Tree.N, r.pending.Tree.N); r.last.Tree.N < seen {
		if r.last, err = r.Source.Checkpoint(ctx, r.Trust, seen); err != nil {
			return err
		}
	}
	r.reader = r.Source.Reader(ctx, r.last)
	for _, earlier := range []client.Checkpoint{r.old, r.pending} {
		if earlier.Note != nil {
			if err := r.reader.CheckGrowth(ctx, earlier, r.last); err != nil {
				return err
			}
		}
	}
	about, err := r.files.About(ctx)
	switch {
	case err != nil:
		return err
	case about.Private && !r.private:
		return fmt.Errorf("the copy in %s is of a private log, and the source doesn't say that it is one; that can never change, so check the source", r.Dir)
	case about.Origin != "" && !about.Private && r.privacyUnknown():
		return fmt.Errorf("the copy in %s is of a public log, and the source's log.json, which records its privacy, is missing or damaged; restore it", r.Dir)
	case about.Origin != "" && !about.Private && r.private:
		return fmt.Errorf("the copy in %s is of a public log, and the source is private; copy it into a new folder", r.Dir)
	}
	return nil
}

// readCheckpoint returns one that an earlier run kept, or a zero one if there is none.
func (r *run) readCheckpoint(ctx context.Context, path string) (client.Checkpoint, error) {
	note, err := r.read(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return client.Checkpoint{}, nil
	} else if err != nil {
		return client.Checkpoint{}, err
	}
	c, err := r.Trust.VerifyStored(note)
	if err != nil {
		return c, fmt.Errorf("%s can't be used: %w\nIf the log has changed its key, give the old key too. If that is another log's, name another folder", r.path(path), err)
	}
	return c, nil
}

// readMetadata returns the source's JSON files, log.json first. Nothing signs them.
func (r *run) readMetadata(ctx context.Context) (files []kind.File, err error) {
	for _, path := range append([]string{logstore.AboutFile}, r.Source.Kind.Metadata...) {
		switch data, err := r.Source.Fetch(ctx, path, nil); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case json.Valid(data):
			files = append(files, kind.File{Path: path, Data: data})
		case path == logstore.AboutFile && r.Source.URL == "":
			return nil, errors.New("the source's log.json is damaged, and it records the log's privacy; restore it")
		default:
			r.Warn(path + " isn't JSON, and is left out")
		}
	}
	var about kind.About
	if len(files) > 0 {
		_ = json.Unmarshal(files[0].Data, &about) // Another product's may have other types.
	}
	if about.Private && !r.Source.About.Private {
		return nil, errors.New("the source's log.json is damaged, and says that the log is private; restore it")
	}
	if r.privacyUnknown() {
		r.Warn("the source has no log.json, so it is taken to be private. It looks like a Kiln log, as " + r.trace)
	} else if r.private && !about.Private {
		return nil, errors.New("the source is for readers only, and has no log.json that says so, which a copy needs to stay private")
	}
	return files, nil
}

// checkFinished fails for a source that is itself a copy, and has seen a larger tree
// signed than it holds.
func (r *run) checkFinished(ctx context.Context) error {
	if r.Source.URL != "" {
		return nil
	}
	note, err := r.Source.Fetch(ctx, client.NextCheckpointPath, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("the source may be an unfinished copy: %w", err)
	}
	if next, err := client.Unsigned(note); err != nil {
		return fmt.Errorf("the source may be an unfinished copy, as its %s is damaged (%w), and that copy can go on only once the file is deleted", client.NextCheckpointPath, err)
	} else if next.Tree.N > r.last.Tree.N {
		return fmt.Errorf("the log has signed size %d, and the source is an unfinished copy of only %d; a log that is restored from it would fork", next.Tree.N, r.last.Tree.N)
	}
	return nil
}

// wholeUpTo returns the size below which the folder's files needn't be looked at. Its
// checkpoint alone doesn't show that, as another program may have put it there.
func (r *run) wholeUpTo(ctx context.Context) (int64, error) {
	_, err := r.read(ctx, wholeFlag())
	if err == nil && r.old.Tree.N > 0 {
		_, err = r.files.TileReader(r.reader.Format).Leaf(ctx, r.old.Tree, r.old.Tree.N-1)
	}
	if err == nil || ctx.Err() != nil {
		return r.old.Tree.N, ctx.Err()
	}
	return 0, r.remove(wholeFlag())
}

// copyTree prefers the files that the folder holds already, and checks them as it would the
// source's. A power cut may have torn one, so after a fault it tries again from the source alone.
func (r *run) copyTree(ctx context.Context, from int64) error {
	var reused atomic.Bool
	localFirst := r.reader
	localFirst.Fetch = func(ctx context.Context, path string, buf []byte) ([]byte, error) {
		if data, err := r.files.Fetch(ctx, path, buf); err == nil && path != bodies.ExpiredPath {
			reused.Store(true)
			return data, nil
		}
		return r.reader.Fetch(ctx, path, buf)
	}
	err := r.copyFrom(ctx, localFirst, from)
	if errors.As(err, new(*client.Fault)) && reused.Load() {
		return r.copyFrom(ctx, r.reader, from)
	}
	return err
}

func (r *run) copyFrom(ctx context.Context, reader client.TileReader, from int64) error {
	tree := r.last.Tree
	visit, err := reader.InOrderOfTime(ctx, tree, from/tiles.Width*tiles.Width, func(first int64, leaves []kind.Leaf) error {
		r.noteExpiry(leaves)
		r.Progress(first+int64(len(leaves))-from, tree.N-from)
		return nil
	})
	if err != nil {
		return err
	} else if !r.Source.KindAuthenticated && !r.kindSigned {
		visit = r.Source.RefuseHiddenBodies(visit)
	}
	return reader.Files(ctx, tree, from, r.keepNew(from), visit)
}

// removeSuperseded removes the partial tiles of earlier runs whose full tiles have come.
func (r *run) removeSuperseded() (err error) {
	for _, size := range r.earlierSizes {
		for level := tiles.Bundles; level < tiles.Levels(size); level++ {
			// A static server can't cut a tile down, so the widths go only once the widest may.
			widest := tiles.Tile{Level: level, Index: tiles.Last(level, size).Index, Width: tiles.Width - 1}
			if widest.SupersededAt(r.last.Tree.N) {
				err = errors.Join(err, r.remove(widest.Full().Path(r.reader.Format.Layout().BundleDir)+".p"))
			}
		}
	}
	return err
}
