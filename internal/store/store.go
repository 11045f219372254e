// Package store is what Kiln needs from storage: four small interfaces over
// opaque bytes. Package logstore gives the bytes their meaning, the packages
// below this one implement the interfaces, and test/storetest holds each to them.
//
// Three rules hold for every method. A write that returns nil is durable. A
// write that returns any other error than [ErrConflict] may have taken effect,
// or may yet. A read sees every write that returned before it began, and a read
// that fails is an error, never a miss. [Store.Sync] has the exceptions that a
// backend on one machine may make, to save a writer some syncs.
//
// Callers don't change a slice after they pass it in, nor one that they get.
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"
)

var (
	// ErrNotFound means that there is no such object. It wraps [fs.ErrNotExist]
	// and is not the same: a backend may fail for want of a file of its own.
	ErrNotFound = fmt.Errorf("%w", fs.ErrNotExist)
	// ErrConflict means that a write's condition didn't hold. It doesn't prove
	// that someone else won: a retried write can lose to itself.
	ErrConflict = errors.New("the write's condition failed")
	// ErrBusy means that storage is throttled or has too much queued.
	ErrBusy = errors.New("storage is overloaded")
	// ErrFull means that there is no room on the disk.
	ErrFull = errors.New("the disk is full")
	// ErrDown means that storage doesn't answer.
	ErrDown = errors.New("storage doesn't answer")
	// ErrCorrupt means that the backend's own files are damaged.
	ErrCorrupt = errors.New("a database is damaged")
)

// A Store is one backend, shared by all logs and safe for concurrent use.
type Store struct {
	Objects Objects
	Queue   Queue
	State   State
	Records Records

	// SpillOver is the size of the largest body that a queue item holds itself.
	SpillOver int
	// Interval is the least time between rounds, for a log that names none.
	Interval time.Duration
	// MinInterval stands in for any shorter interval that a log names.
	MinInterval time.Duration
	// FailsOver means that Queue, State and Records can go back in time together while programs
	// run, as after a failover that lost commits. No version in State that was read or written
	// before that is ever seen again.
	FailsOver bool

	// Trouble, unless it is nil, returns what the backend knows to be wrong with
	// itself now, such as [ErrFull] or [ErrDown]. It doesn't block.
	Trouble func() error
	// LowOnRoom is nil unless the backend keeps objects on a disk of limited size, and
	// its readers can cut a partial tile from a wider one. The sequencer then deletes
	// superseded partial tiles early, and all of them while this reports true.
	LowOnRoom func() bool

	// Sync is nil unless the backend shows two things before they are durable: a
	// tentative item, and the records of a Put with receipts that hasn't returned.
	// A crash that takes them back must also end every reader, and every write
	// under way.
	//
	// It returns once an item is durable or, if the queue has none with that key,
	// once all the records that could be read are.
	Sync func(ctx context.Context, log string, key QueueKey) error
	// Draft, unless it is nil, does the slow part of an object's Put ahead of time,
	// where no reader can see it. It may do nothing, and promises nothing. The
	// caller calls discard once that Put has returned, or will never be made.
	Draft func(key string, data []byte) (discard func())
	// Purge is nil unless the backend's own files can hold a queue item after it is deleted. It
	// rids them of all such items, and deletes those of a log's spilled bodies that have no item
	// and can no longer get one.
	Purge func(ctx context.Context, log string) error
}

// Objects holds files under slash-separated keys: see [PublicKey] and [SpillKey].
type Objects interface {
	// Get returns an object's bytes, decompressed, and its ETag.
	Get(ctx context.Context, key string) (data []byte, etag string, err error)
	// Put writes an object whole, and returns its new ETag. It fails with
	// ErrConflict unless the object has the given ETag, or is absent and etag
	// is empty. After ErrConflict, the object that is there is durable.
	Put(ctx context.Context, key string, object Object, etag string) (string, error)
	// List returns the keys that start with prefix and sort after the key
	// after, in byte order. It returns fewer than limit only at the end.
	List(ctx context.Context, prefix, after string, limit int) ([]Listed, error)
	// Delete removes any number of objects. An absent one is no error. A crash
	// may undo a deletion.
	Delete(ctx context.Context, keys []string) error
}

// An Object is a file and the headers to serve it with. A backend that keeps
// plain files drops the headers.
type Object struct {
	Data         []byte
	ContentType  string
	CacheControl string
	// Gzip asks that the object be served compressed. Data is not compressed.
	Gzip bool
}

// Listed is one object of a listing.
type Listed struct {
	Key      string
	Modified time.Time
	// Size is the stored length.
	Size int64
}

// Queue holds each log's queue items, in shards.
type Queue interface {
	// Put stores an item, over any with the same key.
	Put(ctx context.Context, log string, item Item) error
	// Scan returns a page of at most limit items of after.Shard, whose keys
	// follow after, in order. A page may be short or empty: unless done is set,
	// call again with next. QueueKey{Shard: n} is the start of a shard.
	Scan(ctx context.Context, log string, after QueueKey, limit int) (items []Item, next QueueKey, done bool, err error)
	// Get returns the value for each of any number of keys, or nil if absent.
	Get(ctx context.Context, log string, keys []QueueKey) ([][]byte, error)
	// Delete removes any number of items. An absent one is no error. A crash
	// may undo a deletion, but not once a later write of a head has returned.
	Delete(ctx context.Context, log string, keys []QueueKey) error
}

// An Item is a stored queue item. Its value is never empty.
type Item struct {
	Key   QueueKey
	Value []byte
	// Tentative lets Put return before the item is durable. It is so at the latest
	// when a later write of a head, or its [Store.Sync], returns.
	Tentative bool
}

// State holds a few values for each log, which change only by compare-and-swap.
type State interface {
	// Get returns a value and its version, or an empty version if absent.
	Get(ctx context.Context, log string, slot Slot) (value []byte, version string, err error)
	// Swap writes a value under a version that was never used before. It fails
	// with ErrConflict unless the stored version is old, where "" means absent.
	Swap(ctx context.Context, log string, slot Slot, old, version string, value []byte) error
}

// A Slot names one of a log's values in [State].
type Slot string

// The slots. A backend that only one process can open may keep Lock and Wake
// in memory, so that a restart takes over at once.
const (
	Head   Slot = "head"
	Status Slot = "status"
	Born   Slot = "born"
	Usage  Slot = "usage"
	Lock   Slot = "lock"
	Wake   Slot = "wake"
)

// Records holds each log's dedup records, receipts and marks. Whoever writes a
// key writes an equivalent value, so writes need no condition.
type Records interface {
	// Get returns the value for each of any number of keys, which may repeat,
	// or nil if absent. It may still return a record that has expired.
	Get(ctx context.Context, log string, keys []RecordKey) ([][]byte, error)
	// Put writes any number of records, with distinct keys. No record is stored
	// or seen before all those of the earlier stages. A stage may be empty.
	Put(ctx context.Context, log string, stages ...[]Record) error
	// Await returns a receipt's value as soon as it exists, or ctx's error.
	Await(ctx context.Context, log string, key RecordKey) ([]byte, error)
}

// A Record is a stored record. Its value is never empty.
type Record struct {
	Key   RecordKey
	Value []byte
	// Expires is when the record may be removed, or zero for never.
	Expires time.Time
}

// Pause waits for d, as a backend does between two tries. If ctx ends first, it
// returns ctx's error.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// SyncDir makes the names in a folder of this machine durable.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It can't sync a folder, and journals names by itself.
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
