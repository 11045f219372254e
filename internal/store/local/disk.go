package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// reserve and reserveInodes are kept free, beyond what the queue needs, for the
	// databases and the open bundles. A small disk keeps an eighth instead.
	reserve       = 256 << 20
	reserveInodes = 4096
	// entryRoom covers an entry's hash, its dedup record and its share of a receipt.
	entryRoom = 128
	// entriesPerInode allows for one tile and one bundle to every 256 entries.
	entriesPerInode = 128
	// logInodes covers the partial files, their folders and the checkpoint that the
	// rounds of one log have under way.
	logInodes = 16
	// diskPoll is how often free space is read, and a stalled write is retried.
	diskPoll = 50 * time.Millisecond
	// idlePoll is how often the disk is looked at while nothing is written.
	idlePoll = 250 * time.Millisecond
)

// disk is the filesystem as Pebble sees it: one that is never full. Pebble ends
// the process if a write to its journal fails, so here such a write waits for
// room, and the callers behind it are told [store.ErrFull].
//
// Only calls that are harmless to repeat are retried. A sync is not among them:
// after one fails, the system may have dropped the data and forgotten the error.
//
// So that it seldom comes to that, new entries are refused once the free room is
// less than a reserve and what the queue needs.
type disk struct {
	vfs.FS
	dir    string
	logger *slog.Logger

	// damage is the first that a database has met.
	damage atomic.Pointer[error]
	wasLow bool // at the last look, of which only one runs at a time

	mu      sync.Mutex
	waiting int           // calls that are waiting for room
	stalled chan struct{} // closed while there are any
	queued  room          // what publishing the queue takes
	refused room          // what the last refused write needed, until that is free again
	// total is zero for what the filesystem can't say.
	total, free      room
	readAt, warnedAt time.Time
}

func newDisk(fsys vfs.FS, dir string, logger *slog.Logger) *disk {
	return &disk{FS: fsys, dir: dir, logger: logger, stalled: make(chan struct{})}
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
	if f.disk.low() {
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

// room is an amount of the two things that a disk runs out of.
type room struct{ bytes, inodes int64 }

func (r room) plus(o room) room   { return room{r.bytes + o.bytes, r.inodes + o.inodes} }
func (r room) times(n int64) room { return room{n * r.bytes, n * r.inodes} }

// roomFor is what publishing some entries takes. Their bytes count twice, since they
// may be in a partial bundle as well as in the full one.
func roomFor(entries, bytes int) room {
	return room{int64(2*bytes + entries*entryRoom), int64(entries / entriesPerInode)}
}

// check returns ErrFull unless there is room for the queue, some reserves, and more.
// It reads the disk unless the last reading is younger than maxAge. It needs d.mu.
func (d *disk) check(reserves int64, more room, maxAge time.Duration) error {
	if time.Since(d.readAt) >= maxAge {
		usage, _ := d.GetDiskUsage(d.dir)
		d.total.bytes, d.free.bytes, d.readAt = int64(usage.TotalBytes), int64(usage.AvailBytes), time.Now()
		if v, ok := d.FS.(volume); ok {
			d.total.inodes, d.free.inodes = v.inodes(d.dir)
		}
	}
	reserved := room{min(reserve, d.total.bytes/8), min(reserveInodes, d.total.inodes/8)}
	switch want := reserved.times(reserves).plus(d.queued).plus(more); {
	case d.total.bytes > 0 && d.free.bytes < want.bytes:
		return fmt.Errorf("%w: new entries need %d MiB free", store.ErrFull, want.bytes>>20+1)
	case d.total.inodes > 0 && d.free.inodes < want.inodes:
		return fmt.Errorf("%w: new entries need %d free inodes", store.ErrFull, want.inodes)
	}
	return nil
}

// admit returns ErrFull unless there is room for a write that brings new entries.
func (d *disk) admit(needs room, maxAge time.Duration) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.check(1, needs, maxAge)
	if err != nil {
		d.refused = needs
	}
	return err
}

// refusal returns and logs the reason why new entries are refused, if they are.
func (d *disk) refusal() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.check(1, d.refused, 0)
	if err == nil {
		d.refused = room{}
	} else if time.Since(d.warnedAt) >= time.Minute {
		d.warnedAt = time.Now()
		d.logger.Error("the disk is nearly full; new entries are refused until there is room", "folder", d.dir, "error", err)
	}
	return err
}

// count adds to what the queue needs.
func (d *disk) count(needs room) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queued = d.queued.plus(needs)
}

// low reports whether the disk is within a second reserve of refusing entries.
func (d *disk) low() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.check(2, room{}, 0) != nil
}

// look calls makeRoom if the disk has run low since the last look, as other programs
// fill it too.
func (d *disk) look(ctx context.Context, makeRoom func(context.Context, store.Objects) error, objects store.Objects) {
	low := d.low()
	if low && !d.wasLow && makeRoom != nil {
		if err := makeRoom(ctx, objects); err != nil && ctx.Err() == nil {
			d.logger.Warn("the disk is low on room, and clean-up failed", "folder", d.dir, "error", err)
		}
	}
	d.wasLow = low
	_ = d.refusal() // It logs the reason.
}

// every calls f with pauses in between, until stop is called, which waits for it.
func every(pause time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for store.Pause(ctx, pause) == nil {
			f(ctx)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// A volume is a filesystem that can do two things which a [vfs.FS] has no calls for.
type volume interface {
	// inodes returns zeros if the filesystem has no limit on them.
	inodes(dir string) (total, free int64)
	// shrink gives back the room that was set aside past a file's end.
	shrink(name string) error
}

// system is the machine's own filesystem.
type system struct{ vfs.FS }

func (system) shrink(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	return os.Truncate(name, info.Size())
}
