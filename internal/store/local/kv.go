package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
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
	next   *group      // the writes that wait for the next commit, or nil
	closed atomic.Bool // set under mu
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
	k := &kv{db: db, name: name, options: o, disk: d, arrived: make(chan struct{}, 1), view: db.NewSnapshot()}
	k.running.Go(k.commitAll)
	return k, nil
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

// use runs f while the database stays open.
func (k *kv) use(f func() error) error {
	k.viewMu.RLock()
	open := k.view != nil
	if open {
		k.readers.Add(1)
		defer k.readers.Done()
	}
	if k.viewMu.RUnlock(); !open {
		return errClosed
	}
	return f()
}

// get fills in the values at some indexes, given a function that appends the key for
// an index. An absent one stays nil.
func (k *kv) get(values [][]byte, wanted []int, key func(b []byte, i int) []byte) error {
	if len(wanted) == 0 {
		return nil
	}
	return k.read(nil, nil, func(it *pebble.Iterator) error {
		buf := make([]byte, 0, maxKey)
		for _, i := range wanted {
			value, err := find(it, key(buf, i))
			if err != nil {
				return err
			}
			values[i] = bytes.Clone(value)
		}
		return nil
	})
}

// find returns a key's value, or nil. It is valid until the iterator moves.
func find(it *pebble.Iterator, key []byte) ([]byte, error) {
	if !it.SeekPrefixGE(key) {
		return nil, it.Error()
	}
	return it.ValueAndErr()
}

// each calls f for the keys that start with the table's byte, in order. Both
// slices are valid only during the call.
func (k *kv) each(table byte, f func(key, value []byte) error) error {
	return k.read([]byte{table}, []byte{table + 1}, func(it *pebble.Iterator) error {
		for it.First(); it.Valid(); it.Next() {
			value, err := it.ValueAndErr()
			if err == nil {
				err = f(it.Key(), value)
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
	k.closed.Store(true)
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
		// Damage to a journal's last write passes for a torn one, so an empty write goes last.
		done <- errors.Join(view.Close(), k.db.LogData(nil, pebble.Sync), k.db.Close())
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(10 * diskPoll): // A stalled write is tried again several times first.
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

// A write is one caller's part of a commit. Its functions run in the committer,
// in the order of arrival, whether or not the caller is still waiting.
type write struct {
	fill func(*pebble.Batch) error
	// finish, unless it is nil, runs once, with the outcome, even if the write was never accepted.
	finish func(error)
	// lazy means that the write needs no sync of its own.
	lazy bool
	// shown, unless it is nil, lets reads see the write during its sync, and runs
	// as soon as they do.
	shown func()
	// held, unless it is 0, is the size of a write that nobody waits for. It starts
	// no commit, and goes with the next that another write does.
	held int
}

func (w write) end(err error) {
	if w.finish != nil {
		w.finish(err)
	}
}

// maxHeld is how many bytes of held writes do start a commit.
const maxHeld = 1 << 20

type group struct {
	writes []write
	held   int
	done   chan struct{}
	err    error // set before done is closed
}

// commitAll makes all the database's writes, until it closes. Between them it removes
// expired records, which is safe only while nothing else writes.
func (k *kv) commitAll() {
	due := time.NewTimer(0)
	defer due.Stop()
	for closed := false; !closed; {
		select {
		case <-k.arrived:
			k.mu.Lock()
			g := k.next
			k.next, closed = nil, k.closed.Load()
			k.mu.Unlock()
			if g != nil {
				g.err, g.writes = k.commit(g.writes...), nil
				close(g.done)
			}
		case <-due.C:
			if k.name == recordsPath {
				due.Reset(k.expire())
			}
		}
	}
}

// expire removes some expired records, and returns the time until it is due again.
func (k *kv) expire() time.Duration {
	var more bool
	err := k.commit(write{lazy: true, fill: func(b *pebble.Batch) (err error) {
		more, err = cleanUpExpired(k.db, b, time.Now())
		return k.disk.classify(k.name, err)
	}})
	if err != nil {
		k.disk.logger.Error("removing expired records failed", "error", err)
	} else if more {
		return 20 * time.Millisecond
	}
	return time.Minute
}

func (k *kv) commit(writes ...write) error {
	err := k.failed
	if err == nil {
		err = k.apply(writes)
	}
	for _, w := range writes {
		if w.end(err); err != nil && w.held > 0 {
			k.failed = err
		}
	}
	return err
}

func (k *kv) apply(writes []write) error {
	// By default a commit of maxHeld bytes would grow a new buffer each time.
	b := k.db.NewBatch(pebble.WithMaxRetainedSizeBytes(4 * maxHeld))
	defer b.Close()
	synced, early := false, true
	for _, w := range writes {
		if err := w.fill(b); err != nil {
			return err
		}
		synced, early = synced || !w.lazy, early && (w.lazy || w.shown != nil)
	}
	if !synced || !early {
		err := b.Commit(&pebble.WriteOptions{Sync: synced})
		if err == nil {
			k.show(writes)
		}
		return err
	}
	if err := k.db.ApplyNoSyncWait(b, pebble.Sync); err != nil {
		return err
	}
	k.show(writes)
	if err := b.SyncWait(); err != nil {
		// Readers have seen the write, so they must end with it. Commit does the same.
		k.options.Logger.Fatalf("syncing the journal: %v", err)
	}
	return nil
}

// show lets reads see all that has been applied.
func (k *kv) show(writes []write) {
	view := k.db.NewSnapshot()
	k.viewMu.Lock()
	view, k.view = k.view, view
	k.viewMu.Unlock()
	_ = view.Close() // it fails only if closed twice
	for _, w := range writes {
		if w.shown != nil {
			w.shown()
		}
	}
}

// write joins the next commit and waits for it. A caller that stops waiting
// leaves its write in the group, which goes on without it.
func (k *kv) write(ctx context.Context, w write) error {
	g, err := k.join(ctx, w)
	if err != nil {
		w.end(err)
		return err
	}
	return k.await(ctx, g)
}

// await waits for a commit. It starts the commit if that has only held writes.
func (k *kv) await(ctx context.Context, g *group) error {
	select {
	case <-g.done:
		return g.err
	default:
		k.nudge()
	}
	select {
	case <-g.done:
		return g.err
	case <-k.disk.stall():
		return store.ErrFull
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *kv) join(ctx context.Context, w write) (*group, error) {
	if k.disk.isStalled() {
		return nil, store.ErrFull
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed.Load() {
		return nil, errClosed
	}
	if k.next == nil {
		k.next = &group{done: make(chan struct{})}
	}
	k.next.writes, k.next.held = append(k.next.writes, w), k.next.held+w.held
	if k.next.held > maxHeld {
		k.nudge()
	}
	return k.next, nil
}

func (k *kv) nudge() {
	select {
	case k.arrived <- struct{}{}:
	default:
	}
}
