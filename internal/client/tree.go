package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sort"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A TileReader reads one log's tiles and bundles, and checks them against a tree that
// the caller trusts.
type TileReader struct {
	Fetch  Fetch
	Format kind.Format
	// TryWider looks for every wider form of a missing partial tile. It is for folders, where
	// a miss costs little, as a data folder keeps only some of the earlier widths.
	TryWider bool

	// These are for a format whose bodies are kept apart. Bare leaves them unread. Known are
	// removals that count whether or not the files show them yet.
	Bare  bool
	Known []*kind.Gone
	// growth is nil if no later tree can be had.
	growth *growth
}

// A Fault is a file that isn't what the tree's root says it is.
type Fault struct {
	// Path is the file's, below the log's URL. If any of a few files may be the bad one,
	// it has them all, joined by " or ".
	Path string
	// Entry is the index of the first bad entry, or -1 if the fault is the whole
	// file's.
	Entry   int64
	Problem string
}

func (f *Fault) Error() string {
	if f.Entry >= 0 {
		return fmt.Sprintf("bad entry %d in %s: %s", f.Entry, f.Path, f.Problem)
	}
	return fmt.Sprintf("bad tile %s: %s", f.Path, f.Problem)
}

// read fetches a tile or a bundle, or a wider one if a partial one is gone. It
// returns the tile that it got.
func (l TileReader) read(ctx context.Context, t tiles.Tile, buf []byte) ([]byte, tiles.Tile, error) {
	data, got, err := tiles.Find(t, l.TryWider, func(form tiles.Tile) ([]byte, error) { return l.Fetch(ctx, l.path(form), buf) })
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is missing: %w", l.path(t), err)
	}
	return data, got, err
}

func (l TileReader) path(t tiles.Tile) string { return t.Path(l.Format.Layout().BundleDir) }

// readHashes fetches a hash tile, and checks only its length. It returns the
// path that it read.
func (l TileReader) readHashes(ctx context.Context, t tiles.Tile) ([]byte, string, error) {
	data, got, err := l.read(ctx, t, nil)
	if err != nil {
		return nil, "", err
	}
	if want := got.Width * tlog.HashSize; len(data) != want {
		return nil, "", &Fault{l.path(got), -1, fmt.Sprintf("it has %d bytes, and should have %d", len(data), want)}
	}
	return data[:t.Width*tlog.HashSize], l.path(got), nil
}

func hashAt(tile []byte, i int) tlog.Hash { return tlog.Hash(tile[i*tlog.HashSize:]) }

// PrunedError is the error for a missing file among a log's first entries, which
// c2sp.org/tlog-tiles lets it stop serving. A loss looks the same.
type PrunedError struct {
	Err error
	// First is the first entry that the log still serves.
	First int64
}

func (p *PrunedError) Error() string {
	return fmt.Sprintf("%v; the log serves its entries from %d on, so it has pruned or lost those before", p.Err, p.First)
}

func (p *PrunedError) Unwrap() error { return p.Err }

// explainMissing returns the error of reading from an index on, as a [PrunedError] if
// that explains it. levels are the rows that the reader needs. A log doesn't
// publish where its pruning ends, so that is found by bisection.
func (l TileReader) explainMissing(ctx context.Context, tree tlog.Tree, index int64, err error, levels ...int) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var unreachable error
	served := func(n int) bool {
		for _, level := range levels {
			_, _, err := l.read(ctx, tiles.At(level, int64(n), tree.N), nil)
			if errors.Is(err, fs.ErrNotExist) {
				return false
			} else if err != nil {
				unreachable = err
			}
		}
		return true
	}
	// Only full tiles are pruned, and only from the start.
	full := int(tree.N / tiles.Width)
	if full == 0 || served(0) || served(int(index/tiles.Width)) {
		return err
	}
	n := sort.Search(full, served)
	partialLost := n == full && tree.N%tiles.Width > 0 && !served(n)
	if first := int64(n) * tiles.Width; unreachable == nil && !partialLost && index < first {
		return &PrunedError{err, first}
	}
	return err
}
