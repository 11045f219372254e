package postgres

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// A page of a scan ends once it has pageBytes, and so does a write at writeBytes.
	pageBytes  = 1 << 20
	writeBytes = 4 << 20
)

type queue struct {
	*DB
	puts chan put
	// deleted means that there are dead rows to vacuum.
	deleted atomic.Bool
}

// A put is an item that waits to be written.
type put struct {
	key   string
	value []byte
	done  chan error
}

func newQueue(db *DB) *queue { return &queue{DB: db, puts: make(chan put)} }

func queueKey(log string, key store.QueueKey) []byte { return key.Append([]byte(log + "/")) }

func queueKeys(log string, keys []store.QueueKey) [][]byte {
	all := make([][]byte, len(keys))
	for i, key := range keys {
		all[i] = queueKey(log, key)
	}
	return all
}

func (q *queue) Put(ctx context.Context, log string, item store.Item) error {
	p := put{string(queueKey(log, item.Key)), item.Value, make(chan error, 1)}
	select {
	case q.puts <- p:
	case <-ctx.Done():
		return q.explain("waiting to write to", ctx.Err())
	}
	select {
	case err := <-p.done:
		return err
	case <-ctx.Done():
		return q.explain("writing kiln_queue in", ctx.Err())
	}
}

// keepWriting stores all the items that are waiting in one statement, so that they share a commit.
func (q *queue) keepWriting(ctx context.Context) {
	const sql = "INSERT INTO kiln_queue SELECT * FROM unnest($1::bytea[], $2::bytea[]) WHERE " + synchronous + " ON CONFLICT (key) DO UPDATE SET value = excluded.value"
	for {
		var batch []put
		select {
		case p := <-q.puts:
			batch = q.gather(p)
		case <-ctx.Done():
			return
		}
		// A statement can't write one key twice, and two that lock keys in order can't deadlock.
		items := map[string][]byte{}
		for _, p := range batch {
			items[p.key] = p.value
		}
		var keys, values [][]byte
		for _, key := range slices.Sorted(maps.Keys(items)) {
			keys, values = append(keys, []byte(key)), append(values, items[key])
		}
		_, err := q.exec(ctx, "writing kiln_queue in", sql, keys, values)
		for _, p := range batch {
			p.done <- err
		}
	}
}

func (q *queue) gather(first put) []put {
	batch := []put{first}
	for size := len(first.value); size < writeBytes; {
		select {
		case p := <-q.puts:
			batch, size = append(batch, p), size+len(p.value)
		default:
			return batch
		}
	}
	return batch
}

func (q *queue) Scan(ctx context.Context, log string, after store.QueueKey, limit int) (items []store.Item, next store.QueueKey, done bool, err error) {
	// The rows past a page's bytes have no value, and show that there is more. A value's length is
	// known without reading it.
	const sql = `SELECT key, CASE WHEN before < $4 THEN value END FROM (
		SELECT key, value, coalesce(sum(size) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - size, 0) AS before FROM (
			SELECT key, value, octet_length(value) AS size FROM kiln_queue WHERE key > $1 AND key <= $2 ORDER BY key LIMIT $3) first
	) sized ORDER BY key`
	last := store.QueueKey{Shard: after.Shard, ID: [16]byte(slices.Repeat([]byte{0xff}, 16))}
	var key, value []byte
	rows := 0
	next = after
	err = q.query(ctx, "scanning kiln_queue in", sql, []any{queueKey(log, after), queueKey(log, last), limit, pageBytes}, []any{&key, &value}, func() {
		if rows++; value != nil && len(key) == len(log)+1+store.QueueKeySize {
			next = store.QueueKeyFrom([store.QueueKeySize]byte(key[len(log)+1:]))
			items = append(items, store.Item{Key: next, Value: value})
		}
	})
	if err != nil {
		return nil, after, false, err
	}
	return items, next, rows < limit && (rows == 0 || value != nil), nil
}

func (q *queue) Get(ctx context.Context, log string, keys []store.QueueKey) ([][]byte, error) {
	return q.lookUp(ctx, "kiln_queue", queueKeys(log, keys))
}

func (q *queue) Delete(ctx context.Context, log string, keys []store.QueueKey) error {
	defer q.deleted.Store(true)
	_, err := q.exec(ctx, "deleting from kiln_queue in", "DELETE FROM kiln_queue WHERE key = ANY($1) AND "+synchronous, queueKeys(log, keys))
	return err
}
