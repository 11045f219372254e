package local

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// maxFolders is how many folders are remembered. To forget one costs a sync.
const maxFolders = 4096

// folders makes directory entries durable. A file survives a power cut only if
// its folder was synced, and each folder above it was too. A folder that exists
// proves nothing: a killed process may have made it and not synced its parent.
//
// Names are slash-separated and relative to the data folder, which is ".".
type folders struct {
	fs   vfs.FS
	root string

	// failed is the first sync that failed. The system may have dropped what it
	// couldn't write, and would report a second sync as a success.
	failed atomic.Pointer[error]

	mu    sync.Mutex
	known map[string]*folder
}

type folder struct {
	name  string
	users int // guarded by folders.mu

	createMu sync.Mutex
	durable  bool // guarded by createMu

	syncMu   sync.Mutex
	started  atomic.Uint64 // syncs begun; written under syncMu
	finished uint64        // guarded by syncMu
}

func newFolders(fsys vfs.FS, root string) *folders {
	return &folders{fs: fsys, root: root, known: map[string]*folder{}}
}

func (f *folders) path(name string) string { return f.fs.PathJoin(f.root, name) }

// create makes a folder exist, durably.
func (f *folders) create(name string) error {
	return f.use(name, func(*folder) error { return nil })
}

// change runs edit, which may add files to the folder, and then syncs the folder.
func (f *folders) change(name string, edit func() error) error {
	return f.use(name, func(d *folder) error {
		if err := edit(); err != nil {
			return err
		}
		return f.sync(d)
	})
}

// use runs do while the folder exists, durably, and can't be removed.
func (f *folders) use(name string, do func(*folder) error) error {
	f.mu.Lock()
	d := f.known[name]
	if d == nil {
		if len(f.known) >= maxFolders {
			maps.DeleteFunc(f.known, func(_ string, d *folder) bool { return d.users == 0 })
		}
		d = &folder{name: name}
		f.known[name] = d
	}
	d.users++
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		d.users--
	}()

	var err error
	d.createMu.Lock()
	if !d.durable {
		if name == "." {
			err = f.createRoot(f.root)
		} else {
			err = f.change(path.Dir(name), func() error { return f.mkdir(f.path(name), mode(name, 0o755)) })
		}
		d.durable = err == nil
	}
	d.createMu.Unlock()
	if err != nil {
		return err
	}
	if err = do(d); errors.Is(err, fs.ErrNotExist) {
		// Someone removed the folder. Make it again on the next try.
		d.createMu.Lock()
		defer d.createMu.Unlock()
		d.durable = false
	}
	return err
}

// createRoot makes the data folder and any missing folder above it.
func (f *folders) createRoot(dir string) error {
	parent := f.fs.PathDir(f.fs.PathJoin(dir))
	if _, err := f.fs.Stat(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := f.createRoot(parent); err != nil {
			return err
		}
		if err := f.mkdir(dir, 0o755); err != nil {
			return err
		}
		return f.syncPath(parent)
	}
	// The folder may be the work of a killed process. Its parent may also be
	// none of ours, and closed to us or unable to sync.
	if d, err := f.fs.OpenDir(parent); err == nil {
		_ = d.Sync()
		return d.Close()
	}
	return nil
}

// mkdir leaves an existing public folder with the mode that its owner gave it.
func (f *folders) mkdir(dir string, perm fs.FileMode) error {
	if info, err := f.fs.Stat(dir); err == nil && info.IsDir() && perm&0o007 != 0 {
		return nil
	}
	if err := f.fs.MkdirAll(dir, perm); err != nil {
		return err
	}
	d, err := f.fs.OpenDir(dir)
	if err != nil {
		return err
	}
	chmod(d, perm)
	return d.Close()
}

// sync returns once a sync that began after the call has ended, so callers that
// arrive together share one.
func (f *folders) sync(d *folder) error {
	before := d.started.Load()
	d.syncMu.Lock()
	defer d.syncMu.Unlock()
	if d.finished > before {
		return nil
	}
	n := d.started.Add(1)
	if err := f.syncPath(f.path(d.name)); err != nil {
		return err
	}
	d.finished = n
	return nil
}

func (f *folders) syncPath(dir string) error {
	if err := f.failed.Load(); err != nil {
		return *err
	}
	d, err := f.fs.OpenDir(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	if err = d.Sync(); err != nil {
		err = fmt.Errorf("no more files are written, because a sync failed: %w; check the disk, then restart", err)
		f.failed.CompareAndSwap(nil, &err)
	}
	return err
}

// removeIfEmpty removes a folder that nothing is in, or about to be.
func (f *folders) removeIfEmpty(name string) (removed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if d := f.known[name]; d != nil && d.users > 0 || f.fs.Remove(f.path(name)) != nil {
		return false
	}
	delete(f.known, name)
	return true
}

// mode returns public for a name outside private/, and else its owner's part.
func mode(name string, public fs.FileMode) fs.FileMode {
	if top, _, _ := strings.Cut(name, "/"); top == "private" {
		return public & 0o700
	}
	return public
}

// chmod sets a mode whatever the umask, on filesystems that have modes.
func chmod(f vfs.File, perm fs.FileMode) {
	if f, ok := f.(interface{ Chmod(fs.FileMode) error }); ok {
		_ = f.Chmod(perm)
	}
}
