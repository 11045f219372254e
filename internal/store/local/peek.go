package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

// Peek returns a data folder's Objects and State, for reading only. It takes no lock,
// so it works beside a server, and the State is as it was at the call.
func Peek(dir string, logger *slog.Logger) (store.Store, error) {
	files := newFolders(unlocked{vfs.Default}, dir)
	disk := newDisk(files, logger)
	peeked := store.Store{Objects: newObjects(files, disk.guard), State: new(state)}
	options := &pebble.Options{ReadOnly: true}
	setCommonOptions(options, disk, queuePath)
	db, err := pebble.Open(files.path(queuePath), options)
	if errors.Is(err, pebble.ErrDBDoesNotExist) || errors.Is(err, fs.ErrNotExist) && !files.has(queuePath) {
		return peeked, nil
	} else if err != nil {
		return peeked, fmt.Errorf("reading %s: %w; try again, and if it is damaged, see kiln recover --help", files.path(queuePath), err)
	}
	view := db.NewSnapshot()
	peeked.State, err = loadState(&kv{name: queuePath, disk: disk, view: view})
	return peeked, errors.Join(err, view.Close(), db.Close())
}

func (f *folders) has(name string) bool {
	_, err := f.fs.Stat(f.path(name))
	return !absent(err)
}

type unlocked struct{ vfs.FS }

func (unlocked) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
