package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

// This file asks what a copy or an import must know of its source: whether it is a Kiln
// log, whether that log still runs, and whether it has entries past its checkpoint.

// KilnMarkerPath is an empty file in the copy of a Kiln log, which says that it is one.
const KilnMarkerPath = ".kiln-copy/kiln"

// TraceOfKiln is for a source with no log.json. Other products have none, but a Kiln log
// that has lost its own has lost the record of its privacy and its seal. It returns a
// clause that says why the source may be such a log, or "" if nothing suggests that.
func (s *Source) TraceOfKiln(ctx context.Context) string {
	if s.AskedForToken() {
		return "it asks for a reader's token"
	}
	// Other software may answer anything at all for a path that it doesn't know.
	statement, _ := s.Fetch(ctx, search.StatementPath, nil)
	if _, err := search.Parse(statement); err == nil {
		return "it has Kiln's search index"
	}
	if page, _ := s.Fetch(ctx, "index.html", nil); bytes.Contains(page, []byte(`id="about">{"origin":`)) {
		return "it has Kiln's explorer"
	}
	if s.URL != "" {
		return ""
	}
	if _, err := s.Fetch(ctx, KilnMarkerPath, nil); err == nil {
		return "it was copied from one"
	}
	if dir, err := filepath.Abs(s.dir); err == nil && filepath.Base(filepath.Dir(dir)) == path.Clean(store.RestrictedPath("")) {
		return "it lies where Kiln keeps private logs"
	}
	if info, err := os.Stat(filepath.Join(s.dir, "checkpoint")); err == nil && info.Mode()&0o004 == 0 {
		return "its checkpoint is closed to other users, as a private log's is (`chmod o+r` opens it)"
	}
	return ""
}

// MayBePrivate reports whether a log is private, or may be one that has lost its log.json.
func (t *Target) MayBePrivate(ctx context.Context) bool {
	return t.About.Private || t.AskedForToken() || t.About.Origin == "" && t.TraceOfKiln(ctx) != ""
}

// homePatience is how long a home that a copy names has to answer.
const homePatience = 5 * time.Second

// AskedForToken reports whether the source has turned out to be for readers only.
func (s *Source) AskedForToken() bool { return s.passURL.Load() != nil }

// HomeStatus returns what the place that runs a log says of it, or nil if no Kiln
// does. For a copy, that is where its log.json points: a place that may be long
// gone, and that is sent no token. A home that is there and won't say is an error.
func (s *Source) HomeStatus(ctx context.Context, about kind.About) (*kind.Status, error) {
	if status, err := s.StatusIfKiln(ctx, about); err != nil {
		return nil, fmt.Errorf("%w; if its write side is gone for good, import from a copy", err)
	} else if status != nil {
		return status, nil
	}
	if CanonicalURL(about.SubmissionURL) == "" {
		return nil, ctx.Err()
	}
	home, err := Open(about.SubmissionURL, func(error) {})
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, homePatience)
	defer cancel()
	there, err := home.About(limited)
	// Another log may be at that address by now.
	served := err == nil && there.Origin == about.Origin
	if served {
		var status kind.Status
		if status, err = home.Status(limited, kind.About{}); err == nil {
			return &status, nil
		}
	}
	const override = "if you are sure that the log never signs there again, remove submission_url from the copy's log.json"
	switch {
	case errors.Is(err, ErrNotReader):
		return nil, fmt.Errorf("a private log answers at %s, which is sent no token unless you name it; import from that URL, or %s: %w", home.URL, override, ErrNotReader)
	case served && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the log is still served at %s (%w); try again, or %s", home.URL, err, override)
	}
	return nil, ctx.Err()
}

// NextCheckpointPath is where a copy that is under way keeps the checkpoint that it is
// working towards.
const NextCheckpointPath = ".kiln-copy/checkpoint"

// bundlesAlongside is how many full bundles past a tree's last are looked for.
const bundlesAlongside = 16

// FindBundleBeyond returns the path of a bundle with entries past a size, or nothing. A log
// can't be listed, so it tries each place where the next round would have begun, and
// the full bundles that may have been written alongside.
func (l TileReader) FindBundleBeyond(ctx context.Context, size int64) (string, error) {
	last := tiles.Last(tiles.Bundles, size)
	var paths []string
	for width := last.Width + 1; width <= tiles.Width; width++ {
		paths = append(paths, l.path(tiles.Tile{Level: tiles.Bundles, Index: last.Index, Width: width}))
	}
	for i := range int64(bundlesAlongside) {
		paths = append(paths, l.path(tiles.Tile{Level: tiles.Bundles, Index: last.Index + 1 + i, Width: tiles.Width}))
	}
	var found string
	err := budget.InOrder(ctx, slices.Values(paths), func(ctx context.Context, path string) (string, error) {
		_, err := l.Fetch(ctx, path, nil)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		}
		return path, err
	}, func(path string) error {
		found = cmp.Or(found, path)
		return nil
	})
	if found != "" {
		return found, nil
	}
	return "", err
}
