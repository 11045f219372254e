package copier

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A folder is a copy's files. Each appears whole or not at all. They become durable
// together, before a checkpoint names them.
type folder struct {
	root  string
	files *client.Source
	lock  io.Closer
	// private keeps the files from the machine's other users, a web server among them.
	private bool
	// used holds the names of the folders that this run has kept a file in or below.
	used sync.Map
}

// workDir holds the lock, the next checkpoint, and the files that are being written.
func workDir() string { return path.Dir(client.NextCheckpointPath) }

// wholeFlag is an empty file, which says that all below the folder's checkpoint was checked.
func wholeFlag() string { return workDir() + "/whole" }

func openFolder(root string, private bool) (*folder, error) {
	found, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(e fs.DirEntry) bool { return e.Name() == "lost+found" })
	f := &folder{root: root, private: private}
	if len(found) > 0 && !slices.ContainsFunc(found, func(e fs.DirEntry) bool { return e.Name() == logstore.CheckpointFile || e.Name() == workDir() }) {
		return nil, fmt.Errorf("%s holds other files, and no log; name a new folder, or that of an earlier copy", root)
	}
	if err := f.mkdir(workDir()); err != nil {
		return nil, err
	}
	if f.files, err = client.Open(root, nil); err != nil {
		return nil, err
	}
	// The lock goes with the process, however that ends.
	f.lock, err = vfs.Default.Lock(f.path(workDir() + "/lock"))
	if errors.As(err, new(*fs.PathError)) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("another run is copying into %s (%w); wait until it ends", root, err)
	}
	if err := f.remove(workDir() + "/tmp"); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

func (f *folder) mode(public fs.FileMode) fs.FileMode {
	if f.private {
		return public & 0o700
	}
	return public
}

func (f *folder) read(ctx context.Context, name string) ([]byte, error) {
	return f.files.Fetch(ctx, name, nil)
}

func (f *folder) remove(name string) error { return os.RemoveAll(f.path(name)) }

// keep is a [client.Keep].
func (f *folder) keep(ctx context.Context, file kind.File) error {
	held, err := f.read(ctx, file.Path)
	if err == nil && bytes.Equal(held, file.Data) {
		// The run that wrote it may not have synced its folder.
		return f.mkdir(path.Dir(file.Path))
	}
	// The published checkpoint may rest on a file that is replaced, so that is synced at once.
	return f.write(file, err == nil)
}

func (f *folder) mkdir(name string) error {
	for dir := name; dir != "."; dir = path.Dir(dir) {
		f.used.Store(dir, true)
	}
	return os.MkdirAll(f.path(name), f.mode(0o777))
}

// write puts a file in place. With durable set it is synced now, and otherwise by publish at the latest.
func (f *folder) write(file kind.File, durable bool) error {
	if !fs.ValidPath(file.Path) {
		return fmt.Errorf("%q is not a path inside a log", file.Path)
	}
	temp := workDir() + "/tmp/" + rand.Text()
	if err := errors.Join(f.mkdir(path.Dir(temp)), f.mkdir(path.Dir(file.Path))); err != nil {
		return err
	}
	w, err := os.OpenFile(f.path(temp), os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode(0o666))
	if err != nil {
		return err
	}
	if _, err = w.Write(file.Data); err == nil && (durable || !syncsAtOnce) {
		err = w.Sync()
	}
	if err = errors.Join(err, w.Close()); err == nil {
		err = os.Rename(f.path(temp), f.path(file.Path))
	}
	if err == nil && durable {
		err = store.SyncDir(f.path(path.Dir(file.Path)))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("writing %s: %w", f.path(file.Path), err), f.remove(temp))
	}
	return nil
}

// publish makes every file durable, and then renames one.
func (f *folder) publish(from, to string) error {
	if err := f.syncAll(); err != nil {
		return fmt.Errorf("syncing %s: %w", f.root, err)
	}
	if err := os.Rename(f.path(from), f.path(to)); err != nil {
		return err
	}
	return store.SyncDir(f.path(path.Dir(to)))
}
