package local

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

var errClosed = errors.New("the data folder is closed")

// A kv is one Pebble database with group commit. One goroutine makes all its
// writes: what arrives during a sync goes into the next, as one atomic batch.
//
// Pebble shows a write before its sync has ended. So reads use a snapshot that
// is taken between commits, unless the write is one that may be shown early.
type kv struct {
	db      *pebble.DB
	name    string
	options *pebble.Options
	disk    *disk

	arrived chan struct{} // nudges the committer
	running sync.WaitGroup

	mu     sync.Mutex
	next   *group // the writes that wait for the next commit, or nil
	closed bool
	// failed is why a commit dropped a write that nobody waited for. A later one may
	// count on that write, so none is made. Only the committer uses it.
	failed error

	viewMu  sync.RWMutex
	view    *pebble.Snapshot // nil once closed
	readers sync.WaitGroup
}

func openKV(d *disk, files *folders, name string, o *pebble.Options) (*kv, error) {
	if err := files.create(name); err != nil {
		return nil, err
	}
	setCommonOptions(o, d, name)
	isNew, err := prepare(d, files, name)
	if err != nil {
		return nil, d.classify(name, err)
	}
	scheduler := new(compactions)
	o.Experimental.CompactionScheduler = scheduler
	db, err := pebble.Open(files.path(name), o)
	if err == nil && isNew {
		// Pebble starts its first journal before it raises its format, so that one
		// doesn't say what was synced. The second does.
		if err = db.Close(); err == nil {
			db, err = pebble.Open(files.path(name), o)
		}
	}
	if err != nil {
		if err = d.classify(name, err); !errors.Is(err, store.ErrCorrupt) {
			err = fmt.Errorf("opening %s: %w; if it is damaged, see kiln recover --help", name, err)
		}
		return nil, err
	}
	scheduler.opened.Store(true)
	return &kv{db: db, name: name, options: o, disk: d, arrived: make(chan struct{}, 1), view: db.NewSnapshot()}, nil
}

func (k *kv) isClosed() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.closed
}

// read calls f with an iterator over what has been committed, in the range from
// lower up to upper. A nil bound is open.
func (k *kv) read(lower, upper []byte, f func(*pebble.Iterator) error) error {
	k.viewMu.RLock()
	if k.view == nil {
		k.viewMu.RUnlock()
		return errClosed
	}
	k.readers.Add(1)
	defer k.readers.Done()
	// Most look-ups miss, which the last level's filters can tell too. The
	// iterator outlives its snapshot, so a long read doesn't hold up commits.
	it, err := k.view.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper, UseL6Filters: true})
	k.viewMu.RUnlock()
	if err == nil {
		err = cmp.Or(f(it), it.Close())
	}
	return k.disk.classify(k.name, err)
}

// find returns a key's value, or nil. It is valid until the iterator moves.
func find(it *pebble.Iterator, key []byte) ([]byte, error) {
	if !it.SeekPrefixGE(key) {
		return nil, it.Error()
	}
	return it.ValueAndErr()
}

// each calls f for the keys that start with the table's byte, in order, without
// that byte. Both slices are valid only during the call.
func (k *kv) each(table byte, f func(key, value []byte) error) error {
	return k.read([]byte{table}, []byte{table + 1}, func(it *pebble.Iterator) error {
		for it.First(); it.Valid(); it.Next() {
			value, err := it.ValueAndErr()
			if err == nil {
				err = f(it.Key()[1:], value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (k *kv) Close() error {
	k.mu.Lock()
	k.closed = true
	k.nudge()
	k.mu.Unlock()
	done := make(chan error, 1)
	go func() {
		k.running.Wait()
		k.viewMu.Lock()
		view := k.view
		k.view = nil
		k.viewMu.Unlock()
		k.readers.Wait()
		done <- errors.Join(view.Close(), k.db.Close())
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-k.disk.stall():
		}
		// Room may have come back since the stalled write was last tried.
		select {
		case err := <-done:
			return err
		case <-time.After(10 * diskPoll):
		}
		if k.disk.isStalled() {
			return fmt.Errorf("closing the data folder: %w", store.ErrFull)
		}
	}
}

// The tables. A key is the table's byte, then a log's name and a zero byte, and
// then what the table's comment says. Numbers are big-endian.
const (
	queueTable  = 'q' // shard, ID → the item's value
	stateTable  = 's' // slot → the version's length (uvarint), the version, the value
	recordTable = 'r' // type, ID → when it expires (uvarint Unix seconds, or 0), the value
	expiryTable = 'x' // with no log's name: Unix seconds (8 bytes), a hash → records' keys
)

// maxKey is room for any key of a valid log.
const maxKey = 128

func appendPrefix(b []byte, table byte, log string) []byte {
	return append(append(append(b, table), log...), 0)
}
