package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
)

// maxCuts is how many bundles are in memory at once, to find where to cut them.
const maxCuts = 2

func (s *server) filePath(log *config.Log, file string) string {
	return filepath.Join(s.Data, store.FileKey(log.Name, log.Private(), file))
}

// sendBundle streams a bundle straight from its file. One can be 16 MiB, which the API
// would hold in memory for as long as each reader takes. Whatever isn't such a
// file, or is to be compressed, is left to the API.
func (s *server) sendBundle(w http.ResponseWriter, r *http.Request, log *config.Log, path string) bool {
	layout := log.Kind.Layout()
	tile, err := tiles.ParsePath(path, layout.BundleDir)
	if err != nil || tile.Level != tiles.Bundles || layout.Gzip {
		return false
	}
	open := func(t tiles.Tile) (*os.File, error) { return os.Open(s.filePath(log, t.Path(layout.BundleDir))) }
	f, err := open(tile)
	form := tile
	if errors.Is(err, fs.ErrNotExist) && s.published(log, tile) {
		f, form, err = tiles.Find(tile, true, open)
	}
	if err != nil {
		return false
	}
	defer f.Close()
	// A whole file is passed as it is, so that the system can send it without a copy.
	var content io.ReadSeeker = f
	if form != tile {
		size, err := s.cutSize(r.Context(), log, f, form, tile.Width)
		if err != nil {
			return false
		}
		content = io.NewSectionReader(f, 0, size)
	}
	headers, _ := logstore.New(store.Store{}, log).Headers(path)
	w.Header().Set("Content-Type", headers.ContentType)
	w.Header().Set("Cache-Control", headers.CacheControl)
	http.ServeContent(w, r, "", time.Time{}, content)
	return true
}

// published reports whether the checkpoint has all of a bundle. No other is cut from a
// wider one, as the answer is cached for good.
func (s *server) published(log *config.Log, t tiles.Tile) bool {
	note, _ := os.ReadFile(s.filePath(log, logstore.CheckpointFile))
	c, err := checkpoint.Parse(note)
	return err == nil && logstore.Published{Checkpoint: c}.Covers(t)
}

// cutSize returns the size of a bundle's first entries.
func (s *server) cutSize(ctx context.Context, log *config.Log, f *os.File, form tiles.Tile, width int) (int64, error) {
	if err := s.cutting.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.cutting.Release(1)
	data, err := os.ReadFile(f.Name())
	if err != nil {
		return 0, err
	}
	data, err = logstore.Cut(log.Kind, data, form, width)
	return int64(len(data)), err
}
