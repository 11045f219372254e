package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

// objects keeps each object as a plain file, named by its key.
type objects struct {
	*folders
	disk        *disk
	rebuildable func(key string) bool // may be nil
	temps       atomic.Uint64
	// drafts maps a key to the *draft that its Put may use.
	drafts sync.Map
	// spilledAt has the time at which this process began to write each spilled body that it has.
	spilledAt sync.Map
	// A key's lock is held from the check of a condition until the write is
	// durable, so no reader here sees a file that a power cut could take back.
	// There are enough that a round seldom waits for the sync of another's file.
	locks [1 << 14]sync.RWMutex
}

func (o *objects) isDerived(key string) bool { return o.rebuildable != nil && o.rebuildable(key) }

func (o *objects) lock(key string) *sync.RWMutex {
	return &o.locks[xxhash.Sum64String(key)%uint64(len(o.locks))]
}

// isObject reports whether a name can be an object, or a folder of objects. It
// keeps keys inside the data folder on every system, and off the folder's own files.
func isObject(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return (top == "public" || top == "private") && fs.ValidPath(name) && !strings.ContainsAny(name, "\\:\x00") &&
		!strings.HasPrefix(name, SeedPath) && !strings.HasPrefix(name, DatabasesPath) && name != MarkerPath
}

// absent reports whether an error means that a path leads nowhere.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

// etagOf need only tell our own writes of one key apart, so a fast hash will do.
func etagOf(data []byte) string { return fmt.Sprintf(`"%x-%016x"`, len(data), xxhash.Sum64(data)) }

func (o *objects) Get(_ context.Context, key string) ([]byte, string, error) {
	if !isObject(key) {
		return nil, "", fmt.Errorf("%.200q: %w", key, store.ErrNotFound)
	}
	lock := o.lock(key)
	lock.RLock()
	data, err := o.read(key)
	lock.RUnlock()
	if err != nil {
		return nil, "", err
	}
	return data, etagOf(data), nil
}

// read returns [store.ErrNotFound] unless there is a file with that key.
func (o *objects) read(key string) ([]byte, error) {
	data, err := readFile(o.fs, o.path(key))
	if absent(err) {
		return nil, fmt.Errorf("%.200q: %w", key, store.ErrNotFound)
	}
	return data, err
}

// readFile takes a folder for a file that doesn't exist.
func readFile(fsys vfs.FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.IsDir() {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return data, nil
}

func (o *objects) Put(ctx context.Context, key string, object store.Object, etag string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	} else if !isObject(key) {
		return "", fmt.Errorf("%.200q is not the key of an object", key)
	}
	// A spilled body comes before its item, so its ticket is admitted here.
	if strings.HasPrefix(key, store.SpillsPrefix) {
		needs := roomFor(1, len(object.Data)).plus(room{int64(len(object.Data)), 1})
		if err := o.disk.admit(needs, 0); err != nil {
			return "", err
		}
		o.disk.count(needs)
		defer o.disk.count(needs.times(-1))
		o.spilledAt.Store(key, time.Now())
	}
	// Derived data stops growing well before new entries would be refused.
	if o.isDerived(key) && o.disk.low() {
		return "", fmt.Errorf("writing %s: %w: the room that is left is kept for entries", key, store.ErrFull)
	}
	if err := o.swap(key, object.Data, etag); IsFull(err) {
		return "", fmt.Errorf("writing %s: %w: %w", key, store.ErrFull, err)
	} else if err != nil {
		return "", fmt.Errorf("writing %s: %w", key, err)
	}
	return etagOf(object.Data), nil
}

// swap writes an object on the condition of Put.
func (o *objects) swap(key string, data []byte, etag string) error {
	lock := o.lock(key)
	lock.Lock()
	defer lock.Unlock()
	old, err := o.read(key)
	switch missing := errors.Is(err, store.ErrNotFound); {
	case missing && etag == "", err == nil && etag == etagOf(old):
		return o.write(key, data)
	case missing:
		return store.ErrConflict
	case err == nil:
		// The caller may go on to rely on this file. Its bytes were synced before
		// it got its name, but a killed process may have left the name unsynced.
		return cmp.Or(o.change(path.Dir(key), func() error { return nil }), store.ErrConflict)
	}
	return err
}

// write puts a file in place whole. A crash leaves the old file or the new one,
// and perhaps a temporary file, which the next Open removes.
func (o *objects) write(key string, data []byte) error {
	temp, err := o.takeDraft(key, data)
	if err != nil {
		return err
	}
	err = o.change(path.Dir(key), func() error { return o.fs.Rename(temp, o.path(key)) })
	if err != nil {
		_ = o.fs.Remove(temp)
	}
	return err
}

// writeTemp returns the path of a synced file that is ready to be given a key's name.
func (o *objects) writeTemp(key string, data []byte) (string, error) {
	temp := o.path(TempPath + "/" + strconv.FormatUint(o.temps.Add(1), 10))
	f, err := o.fs.Create(temp, vfs.WriteCategoryUnspecified)
	if err != nil {
		return "", err
	}
	chmod(f, mode(key, 0o644))
	// A vfs.File's Write may scribble on the slice, which is the caller's.
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = o.fs.Remove(temp)
	}
	return temp, err
}

func (o *objects) List(ctx context.Context, prefix, after string, limit int) (listed []store.Listed, err error) {
	dir, _ := path.Split(prefix)
	if dir != "" && !isObject(dir[:len(dir)-1]) {
		return nil, nil
	}
	names, err := o.fs.List(o.path(dir))
	if err != nil && !absent(err) {
		return nil, fmt.Errorf("listing %s: %w", dir, err)
	}
	// A name sorts as itself if it is a file, and with a slash if a folder.
	// Trying it in both places saves a Stat of the names that aren't reached.
	var keys []string
	for _, name := range names {
		if key := dir + name; strings.HasPrefix(key, prefix) && isObject(key) {
			keys = append(keys, key, key+"/")
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		asFolder := strings.HasSuffix(key, "/")
		if len(listed) >= limit || ctx.Err() != nil {
			break
		} else if key <= after && (!asFolder || !strings.HasPrefix(after, key)) {
			continue
		}
		switch info, err := o.fs.Stat(o.path(key)); {
		case absent(err):
		case err != nil:
			return nil, fmt.Errorf("listing %s: %w", dir, err)
		case info.IsDir() != asFolder:
		case asFolder:
			inside, err := o.List(ctx, key, after, limit-len(listed))
			if err != nil {
				return nil, err
			}
			listed = append(listed, inside...)
		default:
			listed = append(listed, store.Listed{Key: key, Modified: info.ModTime(), Size: info.Size()})
		}
	}
	return listed, ctx.Err()
}

func (o *objects) Delete(ctx context.Context, keys []string) error {
	for i, key := range keys {
		if err := ctx.Err(); err != nil {
			return err
		} else if !isObject(key) {
			continue
		}
		lock := o.lock(key)
		lock.Lock()
		err := o.fs.Remove(o.path(key))
		lock.Unlock()
		if o.spilledAt.Delete(key); err != nil && !absent(err) {
			return fmt.Errorf("deleting %s: %w", key, err)
		}
		// Partial tiles and derived data would otherwise leave empty folders behind.
		switch dir := path.Dir(key); {
		case i+1 < len(keys) && path.Dir(keys[i+1]) == dir:
		case path.Ext(dir) == ".p":
			o.removeIfEmpty(dir)
		case o.isDerived(key):
			for o.removeIfEmpty(dir) {
				dir = path.Dir(dir)
			}
		}
	}
	return nil
}

// A draft is a synced temporary file, which a Put of the same bytes need only rename.
type draft struct {
	temp string
	data []byte
}

// draft implements [store.Store.Draft]. Whatever fails here, the Put meets again.
func (o *objects) draft(key string, data []byte) (discard func()) {
	// On a disk that is low on room, only rounds that have committed may take any.
	if !isObject(key) || o.disk.low() {
		return func() {}
	}
	// A new folder takes a sync of its own. While it is empty, no reader can tell.
	var folder sync.WaitGroup
	defer folder.Wait()
	folder.Go(func() { _ = o.create(path.Dir(key)) })

	temp, err := o.writeTemp(key, data)
	if err != nil {
		return func() {}
	}
	d := &draft{temp, data}
	if _, taken := o.drafts.LoadOrStore(key, d); taken {
		_ = o.fs.Remove(temp)
	}
	return func() {
		if o.drafts.CompareAndDelete(key, d) {
			_ = o.fs.Remove(temp)
		}
	}
}

// takeDraft hands over the draft of a key. It writes one if none has those bytes.
func (o *objects) takeDraft(key string, data []byte) (temp string, err error) {
	found, _ := o.drafts.Load(key)
	if d, ok := found.(*draft); ok && bytes.Equal(d.data, data) && o.drafts.CompareAndDelete(key, d) {
		return d.temp, nil
	}
	return o.writeTemp(key, data)
}
