// Package memory is a store that keeps everything in maps. It is for tests, and
// no program uses it. Its tables can be copied and put back, as backups are.
package memory

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/store"
)

// New returns an empty store.
func New() store.Store {
	return store.Store{
		Objects: &Objects{}, Queue: &Queue{}, State: &State{}, Records: &Records{},
		SpillOver: 6 << 10, Interval: 2 * time.Millisecond,
	}
}

// A table is a map with its lock.
type table[K comparable, V any] struct {
	mu   sync.Mutex
	rows map[K]V
}

func (t *table[K, V]) lock() (unlock func()) {
	t.mu.Lock()
	if t.rows == nil {
		t.rows = map[K]V{}
	}
	return t.mu.Unlock
}

// Backup copies the table, and returns what puts the copy back.
func (t *table[K, V]) Backup() (restore func()) {
	defer t.lock()()
	saved := maps.Clone(t.rows)
	return func() {
		defer t.lock()()
		t.rows = maps.Clone(saved)
	}
}

type logKey[K comparable] struct {
	log string
	key K
}

// Objects implements [store.Objects]. As on S3, an ETag follows from the content.
type Objects struct{ table[string, object] }

type object struct {
	data     []byte
	etag     string
	modified time.Time
}

// Get implements [store.Objects].
func (o *Objects) Get(_ context.Context, key string) ([]byte, string, error) {
	defer o.lock()()
	found, ok := o.rows[key]
	if !ok {
		return nil, "", store.ErrNotFound
	}
	return found.data, found.etag, nil
}

// Put implements [store.Objects].
func (o *Objects) Put(_ context.Context, key string, content store.Object, etag string) (string, error) {
	defer o.lock()()
	if o.rows[key].etag != etag {
		return "", store.ErrConflict
	}
	sum := sha256.Sum256(content.Data)
	o.rows[key] = object{slices.Clone(content.Data), hex.EncodeToString(sum[:16]), time.Now()}
	return o.rows[key].etag, nil
}

// List implements [store.Objects].
func (o *Objects) List(_ context.Context, prefix, after string, limit int) ([]store.Listed, error) {
	defer o.lock()()
	var listed []store.Listed
	for key, found := range o.rows {
		if strings.HasPrefix(key, prefix) && key > after {
			listed = append(listed, store.Listed{Key: key, Modified: found.modified, Size: int64(len(found.data))})
		}
	}
	slices.SortFunc(listed, func(a, b store.Listed) int { return strings.Compare(a.Key, b.Key) })
	return listed[:min(len(listed), limit)], nil
}

// Delete implements [store.Objects].
func (o *Objects) Delete(_ context.Context, keys []string) error {
	defer o.lock()()
	for _, key := range keys {
		delete(o.rows, key)
	}
	return nil
}

// Queue implements [store.Queue].
type Queue struct {
	table[logKey[store.QueueKey], []byte]
}

// Put implements [store.Queue].
func (q *Queue) Put(_ context.Context, log string, item store.Item) error {
	defer q.lock()()
	q.rows[logKey[store.QueueKey]{log, item.Key}] = item.Value
	return nil
}

// Scan implements [store.Queue].
func (q *Queue) Scan(_ context.Context, log string, after store.QueueKey, limit int) ([]store.Item, store.QueueKey, bool, error) {
	defer q.lock()()
	var items []store.Item
	for k, value := range q.rows {
		if k.key.Shard == after.Shard && k.log == log && k.key.Compare(after) > 0 {
			items = append(items, store.Item{Key: k.key, Value: value})
		}
	}
	slices.SortFunc(items, func(a, b store.Item) int { return a.Key.Compare(b.Key) })
	done := len(items) <= limit
	if items = items[:min(len(items), limit)]; len(items) > 0 {
		after = items[len(items)-1].Key
	}
	return items, after, done, nil
}

// Get implements [store.Queue].
func (q *Queue) Get(_ context.Context, log string, keys []store.QueueKey) ([][]byte, error) {
	defer q.lock()()
	return getAll(q.rows, log, keys), nil
}

func getAll[K comparable](rows map[logKey[K]][]byte, log string, keys []K) [][]byte {
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = rows[logKey[K]{log, key}]
	}
	return values
}

// Delete implements [store.Queue].
func (q *Queue) Delete(_ context.Context, log string, keys []store.QueueKey) error {
	defer q.lock()()
	for _, key := range keys {
		delete(q.rows, logKey[store.QueueKey]{log, key})
	}
	return nil
}

// State implements [store.State].
type State struct {
	table[logKey[store.Slot], versioned]
}

type versioned struct {
	value   []byte
	version string
}

// Get implements [store.State].
func (s *State) Get(_ context.Context, log string, slot store.Slot) ([]byte, string, error) {
	defer s.lock()()
	found := s.rows[logKey[store.Slot]{log, slot}]
	return found.value, found.version, nil
}

// Swap implements [store.State].
func (s *State) Swap(_ context.Context, log string, slot store.Slot, old, version string, value []byte) error {
	defer s.lock()()
	key := logKey[store.Slot]{log, slot}
	if s.rows[key].version != old {
		return store.ErrConflict
	}
	s.rows[key] = versioned{value, version}
	return nil
}

// Records implements [store.Records]. Nothing expires.
type Records struct {
	table[logKey[store.RecordKey], []byte]
	// written is closed, and replaced, by each Put. The table's lock guards it.
	written chan struct{}
}

// Get implements [store.Records].
func (r *Records) Get(_ context.Context, log string, keys []store.RecordKey) ([][]byte, error) {
	defer r.lock()()
	return getAll(r.rows, log, keys), nil
}

// Put implements [store.Records].
func (r *Records) Put(_ context.Context, log string, stages ...[]store.Record) error {
	defer r.lock()()
	for _, stage := range stages {
		for _, record := range stage {
			r.rows[logKey[store.RecordKey]{log, record.Key}] = record.Value
		}
	}
	if r.written != nil {
		close(r.written)
		r.written = nil
	}
	return nil
}

// Forget removes records, as a power cut may.
func (r *Records) Forget(log string, keys []store.RecordKey) {
	defer r.lock()()
	for _, key := range keys {
		delete(r.rows, logKey[store.RecordKey]{log, key})
	}
}

// Await implements [store.Records].
func (r *Records) Await(ctx context.Context, log string, key store.RecordKey) ([]byte, error) {
	for {
		unlock := r.lock()
		if r.written == nil {
			r.written = make(chan struct{})
		}
		value, written := r.rows[logKey[store.RecordKey]{log, key}], r.written
		unlock()
		if value != nil {
			return value, nil
		}
		select {
		case <-written:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
