package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

// Locate returns the data folder whose public/ or private/ holds a path, and the path's
// key in it. The path needn't exist yet. dir is empty if no data folder holds it.
func Locate(path string) (dir, key string, err error) {
	path = filepath.Clean(path)
	if !filepath.IsAbs(path) {
		// The system takes ".." from the real working folder, whatever link led there.
		wd, err := os.Getwd()
		if err != nil {
			return "", "", err
		}
		path = filepath.Join(followLinks(wd), path)
	}
	// A link may lead into a data folder, and a data folder's own parts may be links.
	for _, path := range []string{followLinks(path), path} {
		for part := path; part != filepath.Dir(part); part = filepath.Dir(part) {
			parent, name := filepath.Dir(part), strings.ToLower(filepath.Base(part))
			if (name == "public" || name == "private") && isDataFolder(parent) {
				return parent, name + filepath.ToSlash(path[len(part):]), nil
			}
		}
	}
	return "", "", nil
}

// followLinks resolves as much of an absolute path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}

// isDataFolder goes by any of the parts that only a data folder has, as some may be lost.
func isDataFolder(dir string) bool {
	return slices.ContainsFunc([]string{formatFile, DatabasesPath, SeedPath}, func(part string) bool {
		_, err := os.Stat(filepath.Join(dir, filepath.FromSlash(part)))
		return err == nil
	})
}

// Lock keeps other processes out of a data folder, without opening it.
func Lock(dir string) (io.Closer, error) {
	lock, err := lockFile(vfs.Default, dir)
	if errors.Is(err, fs.ErrNotExist) {
		// The databases are lost, so the folder's logs halt if it is started.
		return io.NopCloser(nil), nil
	}
	return lock, err
}

// Peek returns a data folder's Objects and State, for reading only. It takes no lock,
// so it works beside a server, and the State is as it was at the call.
func Peek(dir string, logger *slog.Logger) (store.Store, error) {
	files := newFolders(unlocked{vfs.Default}, dir)
	disk := newDisk(files.fs, dir, logger)
	peeked := store.Store{Objects: &objects{folders: files, guard: disk.guard}, State: new(state)}
	options := &pebble.Options{ReadOnly: true}
	setCommonOptions(options, disk, QueuePath)
	db, err := pebble.Open(files.path(QueuePath), options)
	if _, statErr := os.Stat(files.path(QueuePath)); err != nil && absent(statErr) || errors.Is(err, pebble.ErrDBDoesNotExist) {
		return peeked, nil
	} else if err != nil {
		return peeked, fmt.Errorf("reading %s: %w; try again, and if it is damaged, see kiln recover --help", files.path(QueuePath), err)
	}
	view := db.NewSnapshot()
	peeked.State, err = loadState(&kv{name: QueuePath, disk: disk, view: view})
	return peeked, errors.Join(err, view.Close(), db.Close())
}

type unlocked struct{ vfs.FS }

func (unlocked) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
