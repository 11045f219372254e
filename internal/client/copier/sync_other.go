//go:build !linux

package copier

import (
	"io/fs"
	"os"

	"github.com/kiln-log/kiln/internal/store"
)

// Each file is synced as it is written, which leaves the folders.
const syncsAtOnce = false

func (f *folder) syncAll() error {
	return fs.WalkDir(os.DirFS(f.root), ".", func(name string, e fs.DirEntry, err error) error {
		if name == "lost+found" {
			return fs.SkipDir
		} else if err != nil || !e.IsDir() {
			return err
		}
		return store.SyncDir(f.path(name))
	})
}
