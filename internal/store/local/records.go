package local

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

// records keeps records in Pebble, and tells those who await one as soon as it
// can be read, which is during its sync.
type records struct {
	kv     *kv
	filter *filter

	mu      sync.Mutex
	awaited map[awaitKey][]chan []byte // a channel for each waiter
}

type awaitKey struct {
	log string
	key store.RecordKey
}

func newRecords(k *kv) *records {
	r := &records{kv: k, filter: &filter{seed: maphash.MakeSeed()}, awaited: map[awaitKey][]chan []byte{}}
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

// rank is about where a key is in key order. Pebble seeks and inserts much faster
// when each key is near the last.
func rank(key *store.RecordKey) uint64 {
	return uint64(key.Type)<<56 | binary.BigEndian.Uint64(key.ID[:])>>8
}

func (r *records) Get(_ context.Context, log string, keys []store.RecordKey) ([][]byte, error) {
	values := make([][]byte, len(keys))
	var wanted []int
	var scratch [maxKey]byte
	for i, key := range keys {
		if r.filter.mayHave(recordKey(scratch[:0], log, key)) {
			wanted = append(wanted, i)
		}
	}
	slices.SortFunc(wanted, func(a, b int) int { return cmp.Compare(rank(&keys[a]), rank(&keys[b])) })
	err := r.kv.get(values, wanted, func(b []byte, i int) []byte { return recordKey(b, log, keys[i]) })
	for _, i := range wanted {
		if err == nil && values[i] != nil {
			_, values[i], err = splitRecord(values[i])
			err = r.kv.disk.classify(r.kv.name, err)
		}
	}
	return values, err
}

// Put writes all its stages in one atomic batch.
func (r *records) Put(ctx context.Context, log string, stages ...[]store.Record) error {
	all := slices.Concat(stages...)
	if len(all) == 0 {
		return nil
	}
	order := make([]int, len(all))
	var scratch [maxKey]byte
	for i := range all {
		order[i] = i
		r.filter.add(recordKey(scratch[:0], log, all[i].Key))
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(rank(&all[a].Key), rank(&all[b].Key)) })
	// Only a round writes receipts, and only its records can be made again by a replay.
	var shown func()
	if slices.ContainsFunc(all, func(record store.Record) bool { return record.Key.Type == store.Receipt }) {
		shown = func() { r.notify(log, all) }
	}
	return r.kv.write(ctx, write{
		fill: func(b *pebble.Batch) error {
			var key, value []byte
			for _, i := range order {
				key = recordKey(key[:0], log, all[i].Key)
				value = append(binary.AppendUvarint(value[:0], expiryOf(&all[i])), all[i].Value...)
				if err := b.Set(key, value, nil); err != nil {
					return err
				}
			}
			return listExpiring(b, log, all)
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
		for _, waiter := range r.awaited[key] {
			waiter <- record.Value
		}
		delete(r.awaited, key)
	}
}

// Await listens before it looks, so no receipt can land between the two.
func (r *records) Await(ctx context.Context, log string, key store.RecordKey) ([]byte, error) {
	k, written := awaitKey{log, key}, make(chan []byte, 1)
	r.mu.Lock()
	r.awaited[k] = append(r.awaited[k], written)
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.awaited[k] = slices.DeleteFunc(r.awaited[k], func(waiter chan []byte) bool { return waiter == written })
		if len(r.awaited[k]) == 0 {
			delete(r.awaited, k)
		}
	}()

	if values, err := r.Get(ctx, log, []store.RecordKey{key}); err != nil {
		return nil, err
	} else if values[0] != nil {
		return values[0], nil
	}
	select {
	case value := <-written:
		return value, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// cleanUpStep is the most keys in one expiry list, and about how many records one
// step of clean-up looks at.
const cleanUpStep = 1000

// expiryOf is 0 for a record that never expires.
func expiryOf(record *store.Record) uint64 {
	if record.Expires.IsZero() {
		return 0
	}
	return uint64(max(record.Expires.Unix(), 0)) + 1
}

func expiryKey(seconds uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{expiryTable}, seconds)
}

// listExpiring stores lists of the keys of records that expire, each key after its
// length. A list is kept under the time when the last of its records expires, so a
// round's receipts cost one key more.
func listExpiring(b *pebble.Batch, log string, records []store.Record) (err error) {
	for some := range slices.Chunk(records, cleanUpStep) {
		var list, key []byte
		var latest uint64
		for i := range some {
			if expires := expiryOf(&some[i]); expires != 0 {
				key = recordKey(key[:0], log, some[i].Key)
				list, latest = append(append(list, byte(len(key))), key...), max(latest, expires)
			}
		}
		if list != nil {
			err = errors.Join(err, b.Set(binary.BigEndian.AppendUint64(expiryKey(latest), xxhash.Sum64(list)), list, nil))
		}
	}
	return err
}

// cleanUpExpired adds one bounded step of removing expired records to a batch.
func cleanUpExpired(db *pebble.DB, b *pebble.Batch, now time.Time) (more bool, err error) {
	cutoff := uint64(max(now.Unix(), 0))
	lists, err := db.NewIter(&pebble.IterOptions{LowerBound: expiryKey(0), UpperBound: expiryKey(cutoff + 1)})
	if err != nil {
		return false, err
	}
	defer lists.Close()
	records, err := db.NewIter(nil)
	if err != nil {
		return false, err
	}
	defer records.Close()

	seen := 0
	for lists.First(); lists.Valid() && seen < cleanUpStep; lists.Next() {
		keys, err := lists.ValueAndErr()
		for ; err == nil && len(keys) > 0; seen++ {
			end := 1 + int(keys[0])
			if end > len(keys) {
				return false, fmt.Errorf("a list of expiring records is %w", errMalformed)
			}
			err = removeIfExpired(records, b, keys[1:end], cutoff)
			keys = keys[end:]
		}
		if err := errors.Join(err, b.Delete(lists.Key(), nil)); err != nil {
			return false, err
		}
	}
	return lists.Valid(), lists.Error()
}

// removeIfExpired spares a record that was written again with a later time.
func removeIfExpired(records *pebble.Iterator, b *pebble.Batch, key []byte, cutoff uint64) error {
	stored, err := find(records, key)
	if err != nil || stored == nil {
		return err
	}
	if expires, _, err := splitRecord(stored); err != nil || expires == 0 || expires > cutoff {
		return err
	}
	return b.Delete(key, nil)
}

const (
	// filterWords makes a filter of 32 MiB. It passes about 1 absent key in 500
	// when it holds 10 million, and 1 in 3 at filterKeys.
	filterWords = 4 << 20
	filterKeys  = 100_000_000
)

// A filter is a Bloom filter of the keys of all records. Nearly every look-up is
// for a new entry or a new ticket, and misses. In Pebble a miss costs more with
// each level that the database grows; here it is one read of memory.
//
// It is built afresh at each start and never stored, so no crash can make it
// wrong. Until it is complete, every look-up goes to Pebble.
type filter struct {
	seed     maphash.Seed
	words    [filterWords]atomic.Uint64
	complete atomic.Bool
}

// bitsOf gives a key four bits of one word.
func (f *filter) bitsOf(key []byte) (word *atomic.Uint64, bits uint64) {
	h := maphash.Bytes(f.seed, key)
	return &f.words[h>>24%filterWords], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

// add must come before the key's write.
func (f *filter) add(key []byte) {
	word, bits := f.bitsOf(key)
	word.Or(bits)
}

// mayHave is false only for a key that has never been written.
func (f *filter) mayHave(key []byte) bool {
	if !f.complete.Load() {
		return true
	}
	word, bits := f.bitsOf(key)
	return word.Load()&bits == bits
}

// fill adds the keys that are stored. It leaves the filter incomplete if there
// are too many to be of use, if one can't be read, or if the database closes.
func (f *filter) fill(k *kv) {
	n := 0
	err := k.each(recordTable, func(key, _ []byte) error {
		if n++; n > filterKeys || k.closed.Load() {
			return errors.New("stopped early")
		}
		f.add(key)
		return nil
	})
	f.complete.Store(err == nil)
}
