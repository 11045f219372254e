// Package local is the store of kiln serve: one data folder, which one process
// holds at a time.
//
//	kiln-format           the folder's format version
//	public/logs/<log>/    tiles and checkpoints, as plain files for any web server
//	private/site/         the same files of private logs
//	private/              the other objects, and the seed
//	private/db/queue/     Pebble: queue items and heads
//	private/db/records/   Pebble: dedup records, receipts and marks
//	private/db/tmp/       objects that are still being written
//
// There are two databases because queue items are large and short-lived, while
// records are small and stay. In one, the items would force the records through
// many more compactions. Heads are with the queue so that a head's sync also
// makes earlier deletions of items durable.
//
// Nothing is seen before it is synced, but for what [store.Store.Sync] allows, and
// writers that arrive together share a sync. All I/O goes through a [vfs.FS].
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// format counts changes to the layout above and to the databases' keys.
	format     = 1
	formatFile = "kiln-format"

	// SeedPath is where a data folder keeps its seed. It is not an object.
	SeedPath = "private/seed"
	// MarkerPath is the file that shows whether the folder is a copy. It is not an object.
	MarkerPath = "private/home"
	// DatabasesPath holds both databases.
	DatabasesPath = "private/db"
	// QueuePath is the first database that a folder gets.
	QueuePath   = DatabasesPath + "/queue"
	recordsPath = DatabasesPath + "/records"
	// TempPath is a folder that each start empties.
	TempPath = DatabasesPath + "/tmp"

	// A larger body is written once as a file, where Pebble would write it to its
	// journal and again to a table. No single entry is that large.
	spillOver = 256 << 10
	// Few rounds are this short, so what arrives during one makes the next, and they
	// grow with the load. Any shorter, and timestamps would outrun the clock.
	interval = time.Millisecond
)

// A DB is an open data folder.
type DB struct {
	disk    *disk
	objects *objects
	queue   *queue
	state   *state
	records *records
	close   func() error
}

// Hooks tell a data folder what it can't learn from opaque bytes. Any may be nil.
type Hooks struct {
	// Measure returns how many entries a queue item stands for, and their length. That
	// is more than the item's own if its body has spilled.
	Measure func(item []byte) (entries, bytes int)
	// Rebuildable reports whether an object is derived data, which gives way to entries.
	Rebuildable func(key string) bool
	// MakeRoom deletes the objects that can be spared. It is called whenever the disk
	// runs low, which may be before the databases can open.
	MakeRoom func(context.Context, store.Objects) error
}

// Open opens the data folder, and creates it if need be. If the disk is too full for
// that, Open logs it and waits for room.
func Open(dir string, logger *slog.Logger, hooks Hooks) (*DB, error) {
	return open(system{vfs.Default}, dir, logger, hooks)
}

func open(fsys vfs.FS, dir string, logger *slog.Logger, hooks Hooks) (_ *DB, err error) {
	var closers []func() error
	closeAll := func() error {
		// Stop at an error: the lock must outlive a database that is still open.
		for _, closer := range slices.Backward(closers) {
			if err := closer(); err != nil {
				return err
			}
		}
		return nil
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("data folder %q: %w", dir, err), closeAll())
		}
	}()

	files := newFolders(fsys, dir)
	disk := newDisk(fsys, dir, logger)
	db := &DB{disk: disk, objects: &objects{folders: files, disk: disk, rebuildable: hooks.Rebuildable}, close: sync.OnceValue(closeAll)}
	lock, err := db.lockFolder()
	if err != nil {
		return nil, err
	}
	closers = append(closers, lock.Close)
	look := func(ctx context.Context) { disk.look(ctx, hooks.MakeRoom, db.objects) }
	look(context.Background())
	stopLooking := every(idlePoll, look)
	closers = append(closers, func() error { stopLooking(); return nil })
	items, err := openKV(disk, files, QueuePath, queueOptions())
	if err != nil {
		return nil, err
	}
	closers = append(closers, items.Close)
	records, err := openKV(disk, files, recordsPath, recordsOptions())
	if err != nil {
		return nil, err
	}
	closers = append(closers, records.Close)
	if db.queue, err = loadQueue(items, hooks.Measure); err != nil {
		return nil, err
	}
	if db.state, err = loadState(items); err != nil {
		return nil, err
	}
	db.records = newRecords(records)
	return db, nil
}

// lockFolder takes the folder's lock, which the system drops when the process ends,
// however it ends. A folder of another format is left untouched.
func (db *DB) lockFolder() (io.Closer, error) {
	files := db.objects.folders
	text, err := db.objects.read(formatFile)
	isNew := errors.Is(err, store.ErrNotFound)
	if err == nil {
		err = checkFormat(string(text))
	}
	if err != nil && !isNew {
		return nil, err
	}
	if err := files.create(TempPath); err != nil {
		return nil, cannotWrite(err, "choose a folder that this user can write to")
	}
	lock, err := lockFile(files.fs, files.root, "; stop that one, or choose another folder")
	if err != nil {
		return nil, err
	}
	leftovers, err := files.fs.List(files.path(TempPath))
	for _, name := range leftovers {
		err = errors.Join(err, files.fs.Remove(files.path(TempPath+"/"+name)))
	}
	if err == nil && isNew {
		err = db.objects.write(formatFile, fmt.Appendln(nil, format))
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// lockFile adds advice to its error if another process has the lock.
func lockFile(fsys vfs.FS, dir, advice string) (io.Closer, error) {
	lock, err := fsys.Lock(fsys.PathJoin(dir, DatabasesPath, "LOCK"))
	if errors.As(err, new(*fs.PathError)) {
		return nil, cannotWrite(err, "run kiln as the folder's owner")
	} else if err != nil {
		return nil, fmt.Errorf("another process is using it (%w)%s", err, advice)
	}
	return lock, nil
}

// cannotWrite adds advice to an error, unless no other user would fare better.
func cannotWrite(err error, advice string) error {
	switch {
	case errors.Is(err, syscall.EROFS):
		advice = "mount the filesystem for writing, or choose a folder on another"
	case errors.Is(err, syscall.ENOSPC):
		advice = "make room on the disk"
	}
	return fmt.Errorf("%w; %s", err, advice)
}

func checkFormat(text string) error {
	switch n, err := strconv.Atoi(strings.TrimSpace(text)); {
	case err != nil || n < 1:
		return fmt.Errorf("%s holds %.20q, which is no format version; restore the file from a backup", formatFile, text)
	case n > format:
		return fmt.Errorf("it has format %d, and this kiln reads formats up to %d; run a newer kiln", n, format)
	}
	return nil
}

// Store returns the folder as a backend.
func (db *DB) Store() store.Store {
	return store.Store{
		Objects: db.objects, Queue: db.queue, State: db.state, Records: db.records,
		SpillOver: spillOver, Interval: interval,
		Trouble: db.trouble, LowOnRoom: db.disk.low, Sync: db.sync, Draft: db.objects.draft, Purge: db.purge,
	}
}

// sync waits for no more than it must, as a ticket that is safe mustn't be refused
// for another's write that finds no room.
func (db *DB) sync(ctx context.Context, log string, key store.QueueKey) error {
	if queued, err := db.queue.sync(ctx, log, key); queued {
		return err
	}
	// An empty write ends once every earlier one has had its sync.
	return db.records.kv.write(ctx, write{lazy: true, fill: func(*pebble.Batch) error { return nil }})
}

// trouble puts first what needs more than room to put it right.
func (db *DB) trouble() error {
	if err := cmp.Or(db.disk.damage.Load(), db.objects.failed.Load()); err != nil {
		return *err
	}
	if db.disk.isStalled() {
		return fmt.Errorf("%w: writes wait until there is room", store.ErrFull)
	}
	return db.disk.refusal()
}

// Close finishes the writes under way and lets go of the folder. It gives up on those
// that are waiting for room on the disk, and the folder then stays locked until the
// process ends. That is no failure, as none of them was acknowledged.
func (db *DB) Close() error {
	err := db.close()
	if errors.Is(err, store.ErrFull) {
		db.disk.logger.Warn("the disk is full, so the last writes are dropped; nothing that was acknowledged is lost", "folder", db.disk.dir)
		return nil
	}
	return err
}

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
			// Any of the parts that only a data folder has will do, as some may be lost.
			if (name == "public" || name == "private") && Has(parent, formatFile, DatabasesPath, SeedPath) {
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

// Has reports whether a folder has any of some parts, given by their slash-separated names.
func Has(dir string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool {
		_, err := os.Stat(filepath.Join(dir, filepath.FromSlash(part)))
		return err == nil
	})
}

// Lock keeps other processes out of a data folder, without opening it.
func Lock(dir string) (io.Closer, error) {
	lock, err := lockFile(vfs.Default, dir, "")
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
	peeked := store.Store{Objects: &objects{folders: files, disk: disk}, State: new(state)}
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
