//go:build !linux

package copier

import "github.com/kiln-log/kiln/internal/store"

// Each file is synced as it is written, which leaves the folders.
const syncsAtOnce = false

func (f *folder) syncAll() error {
	err := store.SyncDir(f.root)
	f.made.Range(func(name, _ any) bool {
		if err == nil {
			err = store.SyncDir(f.path(name.(string)))
		}
		return err == nil
	})
	return err
}
