//go:build !linux

package copier

import "github.com/kiln-log/kiln/internal/store"

// Each file is synced as it is written, which leaves the folders.
const syncsAtOnce = false

func (f *folder) syncAll() error {
	for name := range f.used.Range {
		if err := store.SyncDir(f.path(name.(string))); err != nil {
			return err
		}
	}
	return store.SyncDir(f.root)
}
