package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

// records keeps records in Pebble, and tells those who await one as soon as it
// can be read, which is during its sync.
type records struct {
	kv     *kv
	filter *filter

	mu      sync.Mutex
	awaited map[awaitKey]*awaited
}

type awaitKey struct {
	log string
	key store.RecordKey
}

type awaited struct {
	waiters int           // guarded by records.mu
	written chan struct{} // closed once value is set
	value   []byte
}

func newRecords(k *kv) *records {
	r := &records{kv: k, filter: newFilter(), awaited: map[awaitKey]*awaited{}}
	k.running.Go(func() { r.filter.fill(k) })
	return r
}

func recordKey(b []byte, log string, key store.RecordKey) []byte {
	return append(append(appendPrefix(b, recordTable, log), byte(key.Type)), key.ID[:]...)
}

// splitRecord takes a stored value apart. expires is 0 for never.
func splitRecord(stored []byte) (expires uint64, value []byte, err error) {
	expires, n := binary.Uvarint(stored)
	if n <= 0 || n == len(stored) {
		return 0, nil, fmt.Errorf("a stored record is %w", errMalformed)
	}
	return expires, stored[n:], nil
}

// A place is where a key is in a caller's slice, and about where it is in key
// order. Pebble seeks and inserts much faster when each key is near the last.
type place struct {
	index int
	rank  uint64
}

func placeOf(index int, key store.RecordKey) place {
	return place{index, uint64(key.Type)<<56 | binary.BigEndian.Uint64(key.ID[:])>>8}
}

func inOrder(places []place) []place {
	slices.SortFunc(places, func(a, b place) int { return cmp.Compare(a.rank, b.rank) })
	return places
}

func (r *records) Get(_ context.Context, log string, keys []store.RecordKey) ([][]byte, error) {
	values := make([][]byte, len(keys))
	var places []place
	var scratch [maxKey]byte
	for i, key := range keys {
		if r.filter.mayHave(recordKey(scratch[:0], log, key)) {
			places = append(places, placeOf(i, key))
		}
	}
	if len(places) == 0 {
		return values, nil
	}
	err := r.kv.read(nil, nil, func(it *pebble.Iterator) error {
		var buf []byte
		for _, p := range inOrder(places) {
			buf = recordKey(buf[:0], log, keys[p.index])
			value, err := find(it, buf)
			if err == nil && value != nil {
				_, value, err = splitRecord(value)
			}
			if err != nil {
				return err
			}
			values[p.index] = bytes.Clone(value)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Put writes all its stages in one atomic batch.
func (r *records) Put(ctx context.Context, log string, stages ...[]store.Record) error {
	all := slices.Concat(stages...)
	if len(all) == 0 {
		return nil
	}
	places := make([]place, len(all))
	var scratch [maxKey]byte
	for i := range all {
		places[i] = placeOf(i, all[i].Key)
		r.filter.add(recordKey(scratch[:0], log, all[i].Key))
	}
	order := inOrder(places)
	// Only a round writes receipts, and only its records can be made again by a replay.
	var shown func()
	if slices.ContainsFunc(all, func(record store.Record) bool { return record.Key.Type == store.Receipt }) {
		shown = func() { r.notify(log, all) }
	}
	return r.kv.write(ctx, write{
		fill: func(b *pebble.Batch) error {
			var key, value []byte
			var list expiryList
			for _, p := range order {
				record := &all[p.index]
				key = recordKey(key[:0], log, record.Key)
				var expires uint64
				if !record.Expires.IsZero() {
					expires = uint64(max(record.Expires.Unix(), 0)) + 1
					if err := list.add(b, key, expires); err != nil {
						return err
					}
				}
				value = append(binary.AppendUvarint(value[:0], expires), record.Value...)
				if err := b.Set(key, value, nil); err != nil {
					return err
				}
			}
			return list.flush(b)
		},
		shown: shown,
	})
}

func (r *records) notify(log string, written []store.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range written {
		if record.Key.Type != store.Receipt {
			continue
		}
		key := awaitKey{log, record.Key}
		if a := r.awaited[key]; a != nil {
			a.value = record.Value
			close(a.written)
			delete(r.awaited, key)
		}
	}
}

// Await listens before it looks, so no receipt can land between the two.
func (r *records) Await(ctx context.Context, log string, key store.RecordKey) ([]byte, error) {
	k := awaitKey{log, key}
	r.mu.Lock()
	a := r.awaited[k]
	if a == nil {
		a = &awaited{written: make(chan struct{})}
		r.awaited[k] = a
	}
	a.waiters++
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if a.waiters--; a.waiters == 0 && r.awaited[k] == a {
			delete(r.awaited, k)
		}
	}()

	if values, err := r.Get(ctx, log, []store.RecordKey{key}); err != nil {
		return nil, err
	} else if values[0] != nil {
		return values[0], nil
	}
	select {
	case <-a.written:
		return a.value, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
