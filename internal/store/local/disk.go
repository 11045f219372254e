package local

import (
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

// diskPoll is how often free space is read, and a stalled write is retried.
const diskPoll = 50 * time.Millisecond

// disk is the filesystem as Pebble sees it: one that is never full. Pebble ends
// the process if a write to its journal fails, so here such a write waits for
// room, and the callers behind it are told [store.ErrFull].
//
// Only calls that are harmless to repeat are retried. A sync is not among them:
// after one fails, the system may have dropped the data and forgotten the error.
type disk struct {
	vfs.FS
	dir    string
	guard  *guard
	logger *slog.Logger

	// damage is the first that a database has met.
	damage atomic.Pointer[error]

	mu      sync.Mutex
	waiting int           // calls that are waiting for room
	stalled chan struct{} // closed while there are any
}

func newDisk(fsys vfs.FS, dir string, logger *slog.Logger) *disk {
	return &disk{FS: fsys, dir: dir, guard: &guard{fs: fsys, dir: dir, logger: logger}, logger: logger, stalled: make(chan struct{})}
}

// IsFull reports whether an error means that the disk has no room.
func IsFull(err error) bool {
	return err != nil && (vfs.IsNoSpaceError(err) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, store.ErrFull))
}

// stall returns a channel that is closed once a write is waiting for room.
func (d *disk) stall() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stalled
}

func (d *disk) isStalled() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.waiting > 0
}

// retry repeats a call for as long as the disk is full.
func (d *disk) retry(call func() error) error {
	err := call()
	if !IsFull(err) {
		return err
	}
	d.mu.Lock()
	if d.waiting++; d.waiting == 1 {
		close(d.stalled)
		d.logger.Error("the disk is full; writes wait until there is room", "folder", d.dir)
	}
	d.mu.Unlock()
	for IsFull(err) {
		time.Sleep(diskPoll)
		err = call()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.waiting--; d.waiting == 0 {
		d.stalled = make(chan struct{})
		d.logger.Info("the disk has room again", "folder", d.dir)
	}
	return err
}

func (d *disk) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	var f vfs.File
	if err := d.retry(func() (err error) { f, err = d.FS.Create(name, c); return err }); err != nil {
		return nil, err
	}
	return patientFile{f, d}, nil
}

// ReuseForWrite gives a journal an empty file. In a used one, old entries would
// follow the last write, and after a crash Pebble would replay any that a writer
// had made to look like the next.
func (d *disk) ReuseForWrite(oldname, newname string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Remove(oldname); err != nil && !absent(err) {
		return nil, err
	}
	return d.Create(newname, c)
}

func (d *disk) Rename(oldname, newname string) error {
	return d.retry(func() error { return d.FS.Rename(oldname, newname) })
}

func (d *disk) MkdirAll(dir string, perm fs.FileMode) error {
	return d.retry(func() error { return d.FS.MkdirAll(dir, perm) })
}

func (d *disk) Unwrap() vfs.FS { return d.FS }

// A patientFile's writes wait for room.
type patientFile struct {
	vfs.File
	disk *disk
}

// Preallocate sets nothing aside on a disk that is low on room, as rounds need it.
func (f patientFile) Preallocate(offset, length int64) error {
	if f.disk.guard.low() {
		return nil
	}
	return f.File.Preallocate(offset, length)
}

func (f patientFile) Write(p []byte) (written int, err error) {
	err = f.disk.retry(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}
