package postgres

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kiln-log/kiln/internal/store"
)

// A notification on channel is "SENDER LOG" for a wake, or "SENDER" alone when that program has
// written receipts.
const channel = "kiln"

const (
	// wakeGap is the least time between two sendings of wakes.
	wakeGap = 10 * time.Millisecond
	// relisten is the pause after the listener has lost its connection, and pingEvery how long
	// it stays silent before it checks that.
	relisten, pingEvery = time.Second, 30 * time.Second
)

// wakes are the logs whose wakes are still to be sent, and who hears those of others.
type wakes struct {
	mu      sync.Mutex
	unsent  map[string]bool
	hear    func(log string)
	pending chan struct{}
}

// Wake tells the other programs, soon and if it can, that a log's queue has something new. It
// does nothing unless [DB.Serve] is running.
func (db *DB) Wake(log string) {
	w := &db.wakes
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hear != nil {
		w.unsent[log] = true
		signal(w.pending)
	}
}

func (db *DB) heard(payload string) {
	sender, log, isWake := strings.Cut(payload, " ")
	db.wakes.mu.Lock()
	hear := db.wakes.hear
	db.wakes.mu.Unlock()
	switch {
	case sender == db.self:
	case !isWake:
		signal(db.records.written)
	case hear != nil:
		hear(log)
	}
}

// Serve does a long-lived program's part until ctx ends: it exchanges notifications, and keeps the tables
// small. hear is called for each wake of another program's.
func (db *DB) Serve(ctx context.Context, hear func(log string)) {
	db.wakes.mu.Lock()
	db.wakes.hear, db.wakes.unsent, db.wakes.pending = hear, map[string]bool{}, make(chan struct{}, 1)
	db.wakes.mu.Unlock()
	var jobs sync.WaitGroup
	for _, job := range []func(context.Context){db.keepListening, db.keepWaking, db.keepVacuuming, db.keepExpiring} {
		jobs.Go(func() { job(ctx) })
	}
	jobs.Wait()
}

func (db *DB) keepWaking(ctx context.Context) {
	for w := &db.wakes; ctx.Err() == nil; _ = store.Pause(ctx, wakeGap) {
		select {
		case <-w.pending:
		case <-ctx.Done():
			return
		}
		var payloads []string
		w.mu.Lock()
		for log := range w.unsent {
			payloads = append(payloads, db.self+" "+log)
		}
		clear(w.unsent)
		w.mu.Unlock()
		_, _ = db.exec(ctx, "notifying", "SELECT pg_notify('"+channel+"', payload) FROM unnest($1::text[]) payload", payloads)
	}
}

// keepListening reports no failure, as every other call meets the same.
func (db *DB) keepListening(ctx context.Context) {
	for ; ctx.Err() == nil; _ = store.Pause(ctx, relisten) {
		conn, err := pgconn.ConnectConfig(ctx, &db.pool.Config().ConnConfig.Config)
		if err != nil {
			continue
		}
		if isPooled(ctx, conn) {
			_ = conn.Close(ctx)
			return
		}
		// To listen again is harmless, and shows that the server is still there.
		for err == nil {
			limited, cancel := context.WithTimeout(ctx, pingEvery)
			if err = conn.Exec(limited, "LISTEN "+channel).Close(); err == nil {
				for err == nil {
					err = conn.WaitForNotification(limited)
				}
				if limited.Err() != nil {
					err = ctx.Err()
				}
			}
			cancel()
		}
		_ = conn.Close(ctx)
	}
}

// isPooled reports whether a connection ends at a pooler, which makes up a process ID. That would pass
// no notification on, and log a warning for each.
func isPooled(ctx context.Context, conn *pgconn.PgConn) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	results, err := conn.Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	return err == nil && string(results[0].Rows[0][0]) != strconv.Itoa(int(conn.PID()))
}
