// Package postgres keeps the queue, the state and the records of Kiln's logs in PostgreSQL,
// for any number of programs at once. Their objects go in a bucket.
//
// Every call is one statement, in a transaction of its own. So a program that stalls holds no
// lock, and nothing rests on a session, which lets it work through PgBouncer. Notifications
// only save time: whatever waits for one also polls.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	connectTimeout = 5 * time.Second
	// callTimeout ends a call to a server that has gone without a word.
	callTimeout = 20 * time.Second
	// pingTimeout gives up an idle connection to such a server, so that the next host is tried.
	pingTimeout        = time.Second
	defaultConnections = 12
)

// synchronous is a condition that always holds. It makes its statement's commit wait for the disk,
// and for any synchronous standby, whatever the default is.
const synchronous = "(SELECT set_config('synchronous_commit', 'on', true)) IS NOT NULL"

var errStandby = errors.New("the server is a standby, or only allows reading; name the primary")

// A DB is a pool of connections to one database.
type DB struct {
	pool   *pgxpool.Pool
	logger *slog.Logger
	// self tells this program's notifications from those of others.
	self string

	queue   *queue
	records *records
	wakes   wakes

	stop    context.CancelFunc
	running sync.WaitGroup
}

// parse never quotes its input, which may hold a password anywhere if it is malformed.
func parse(location string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(location)
	// With a bare /, ?, # or @ in it, part of a password is read as a host, a port or a name, which errors do quote.
	u, _ := url.Parse(location)
	isURL := u != nil && (strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://"))
	if err != nil || !isURL || strings.Count(location, "@") > 1 || strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("the database's URL can't be used; write it as postgres://USER:PASSWORD@HOST:5432/NAME, percent-encode any / ? # @ or % in those, and check its parameters and the files that they name")
	}
	if !u.Query().Has("pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	config.PingTimeout = pingTimeout
	conn := config.ConnConfig
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "kiln"
	}
	// Statements have no names, as a pooler may run each in another session.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	// Of several hosts, this finds the primary.
	conn.ValidateConnect = func(ctx context.Context, c *pgconn.PgConn) error {
		results, err := c.Exec(ctx, "SHOW transaction_read_only").ReadAll()
		if err == nil && string(results[0].Rows[0][0]) != "off" {
			return errStandby
		}
		return err
	}
	return config, nil
}

// Open connects to the database at a URL. That needn't have Kiln's tables yet: see [DB.Check].
func Open(ctx context.Context, location string, logger *slog.Logger) (*DB, error) {
	config, err := parse(location)
	if err != nil {
		return nil, err
	}
	db := &DB{logger: logger, self: rand.Text()}
	db.queue, db.records = newQueue(db), newRecords(db)
	config.ConnConfig.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { db.heard(n.Payload) }
	if db.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	if _, err := db.Now(ctx); err != nil {
		db.pool.Close()
		return nil, err
	}
	ctx, db.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, job := range []func(context.Context){db.queue.keepWriting, db.queue.keepWriting, db.records.keepPolling} {
		db.running.Go(func() { job(ctx) })
	}
	return db, nil
}

// Close ends every connection.
func (db *DB) Close() {
	db.stop()
	db.running.Wait()
	db.pool.Close()
}

// Store returns the backend that has this database, and some objects.
func (db *DB) Store(objects store.Objects) store.Store {
	return store.Store{
		Objects: objects, Queue: db.queue, State: state{db}, Records: db.records,
		// A spill costs three calls to the bucket, and a row only its bytes in the write-ahead log.
		SpillOver: 256 << 10,
		Interval:  10 * time.Millisecond,
		FailsOver: true,
	}
}

// Now returns the time by the server's clock.
func (db *DB) Now(ctx context.Context) (now time.Time, err error) {
	return now, db.query(ctx, "reaching", "SELECT clock_timestamp()", nil, []any{&now}, nil)
}

// query runs a statement. It scans each row into some values, and then calls each, unless that is nil.
func (db *DB) query(ctx context.Context, doing, sql string, args, into []any, each func()) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	rows, _ := db.pool.Query(ctx, sql, args...) // The rows have any error.
	_, err := pgx.ForEachRow(rows, into, func() error {
		if each != nil {
			each()
		}
		return nil
	})
	return db.explain(doing, err)
}

// exec runs a statement, and returns how many rows it changed.
func (db *DB) exec(ctx context.Context, doing, sql string, args ...any) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	tag, err := db.pool.Exec(ctx, sql, args...)
	return tag.RowsAffected(), db.explain(doing, err)
}

// These are some of PostgreSQL's error codes.
const (
	readOnly           = "25006"
	undefinedTable     = "42P01"
	diskFull           = "53100"
	tooManyConnections = "53300"
)

func (db *DB) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	switch failure, _ := errors.AsType[*pgconn.PgError](err); {
	case failure == nil:
	case failure.Code == undefinedTable:
		err = ErrNoTables
	case failure.Code == diskFull:
		err = fmt.Errorf("%w: %w", store.ErrFull, err)
	case failure.Code == tooManyConnections:
		err = fmt.Errorf("%w: %w", store.ErrBusy, err)
	case failure.Code == readOnly:
		// The primary is another server now, which new connections find.
		db.pool.Reset()
	}
	return fmt.Errorf("%s the database: %w", doing, err)
}

// lookUp returns the value for each of some keys of a table, or nil if it is absent.
func (db *DB) lookUp(ctx context.Context, table string, keys [][]byte) ([][]byte, error) {
	var key, value []byte
	found := map[string][]byte{}
	err := db.query(ctx, "reading "+table+" in", "SELECT key, value FROM "+table+" WHERE key = ANY($1)", []any{keys}, []any{&key, &value}, func() { found[string(key)] = value })
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = found[string(key)]
	}
	return values, nil
}

// signal fills a channel that has room for one, unless it is full.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
