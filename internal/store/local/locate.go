package local

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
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
	return slices.ContainsFunc([]string{formatFile, dbPath, SeedPath}, func(part string) bool {
		_, err := os.Stat(filepath.Join(dir, filepath.FromSlash(part)))
		return err == nil
	})
}

// Lock keeps other processes out of a data folder, without opening it.
func Lock(dir string) (io.Closer, error) {
	lock, err := vfs.Default.Lock(filepath.Join(dir, filepath.FromSlash(dbPath), "LOCK"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// The databases are lost, so the folder's logs halt if it is started.
		return closerFunc(func() error { return nil }), nil
	case errors.As(err, new(*fs.PathError)):
		return nil, cannotWrite(err, "run kiln as the folder's owner")
	case err != nil:
		return nil, errors.New("another process is using it")
	}
	return lock, nil
}
