package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kiln-log/kiln/internal/store"
)

// Awaited receipts are polled for at gaps that grow with the time since the last writer came.
const minPollGap, maxPollGap = 25 * time.Millisecond, 500 * time.Millisecond

type records struct {
	*DB
	// arrived tells the poller of a new waiter, and written that another program has written receipts.
	arrived, written chan struct{}

	mu sync.Mutex
	// waiting has a channel for each call of Await, by its key.
	waiting map[string][]chan []byte
}

func newRecords(db *DB) *records {
	return &records{DB: db, arrived: make(chan struct{}, 1), written: make(chan struct{}, 1), waiting: map[string][]chan []byte{}}
}

func recordKey(log string, key store.RecordKey) []byte {
	return slices.Concat([]byte(log), []byte{'/', byte(key.Type)}, key.ID[:])
}

func (r *records) Get(ctx context.Context, log string, keys []store.RecordKey) ([][]byte, error) {
	all := make([][]byte, len(keys))
	for i, key := range keys {
		all[i] = recordKey(log, key)
	}
	return r.lookUp(ctx, "kiln_records", all)
}

// Put makes one transaction of all the stages. If it has receipts, it notifies the other programs.
func (r *records) Put(ctx context.Context, log string, stages ...[]store.Record) error {
	const sql = `WITH written AS (
		INSERT INTO kiln_records SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::timestamptz[]) WHERE ` + synchronous + ` ORDER BY 1
		ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires
	) SELECT pg_notify('` + channel + `', $4) WHERE $5`
	all, hasReceipts := slices.Concat(stages...), false
	keys, values, expiries := make([][]byte, len(all)), make([][]byte, len(all)), make([]pgtype.Timestamptz, len(all))
	for i, record := range all {
		keys[i], values[i] = recordKey(log, record.Key), record.Value
		if record.Key.Type == store.Receipt {
			expiries[i], hasReceipts = pgtype.Timestamptz{Time: record.Expires, Valid: !record.Expires.IsZero()}, true
		}
	}
	_, err := r.exec(ctx, "writing kiln_records in", sql, keys, values, expiries, r.self, hasReceipts)
	if err == nil && hasReceipts {
		r.deliver(keys, values)
	}
	return err
}

func (r *records) Await(ctx context.Context, log string, key store.RecordKey) ([]byte, error) {
	name, found := string(recordKey(log, key)), make(chan []byte, 1)
	r.mu.Lock()
	r.waiting[name] = append(r.waiting[name], found)
	r.mu.Unlock()
	signal(r.arrived)
	select {
	case value := <-found:
		return value, nil
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting[name] = slices.DeleteFunc(r.waiting[name], func(c chan []byte) bool { return c == found }); len(r.waiting[name]) == 0 {
		delete(r.waiting, name)
	}
	return nil, ctx.Err()
}

// deliver ends the waits for those keys that have values.
func (r *records) deliver(keys, values [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, key := range keys {
		if waiters := r.waiting[string(key)]; waiters != nil && values[i] != nil {
			for _, found := range waiters {
				found <- values[i]
			}
			delete(r.waiting, string(key))
		}
	}
}

func (r *records) awaited() (keys [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range maps.Keys(r.waiting) {
		keys = append(keys, []byte(key))
	}
	return keys
}

// keepPolling looks for all the awaited receipts in one statement: at once when it hears that some were
// written, and otherwise for a small share of its time.
func (r *records) keepPolling(ctx context.Context) {
	for gap, took := minPollGap, time.Duration(0); ; {
		select {
		case <-r.written:
		case <-time.After(max(gap, 10*took)):
		case <-ctx.Done():
			return
		}
		select {
		case <-r.arrived:
			gap = minPollGap
		default:
			gap = min(gap+gap/4, maxPollGap)
		}
		keys, began := r.awaited(), time.Now()
		if len(keys) == 0 {
			select {
			case <-r.arrived:
			case <-ctx.Done():
			}
			gap, took = minPollGap, 0
			continue
		}
		// A failed read only means another poll.
		if values, err := r.lookUp(ctx, "kiln_records", keys); err == nil {
			r.deliver(keys, values)
		}
		took = min(time.Since(began), maxPollGap/10)
	}
}
