package postgres

import (
	"context"
	"time"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// vacuumGap is the least time between two vacuums of the queue.
	vacuumGap = time.Second
	// Expired receipts are deleted expireBatch at a time, and looked for once in expireGap.
	expireBatch = 10_000
	expireGap   = time.Minute
)

// keepVacuuming frees the rows that rounds leave dead. Autovacuum comes once a minute at most, by when
// each scan would step over a minute's tickets. It is left to shrink the files, which locks them.
func (db *DB) keepVacuuming(ctx context.Context) {
	for gap := vacuumGap; store.Pause(ctx, gap) == nil; {
		if !db.queue.deleted.Swap(false) {
			continue
		}
		began := time.Now()
		db.upkeep(ctx, "VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP true) kiln_queue, kiln_state")
		gap = max(vacuumGap, 10*time.Since(began))
	}
}

// keepExpiring deletes a receipt only once both clocks have passed its time.
func (db *DB) keepExpiring(ctx context.Context) {
	const sql = `DELETE FROM kiln_records WHERE key = ANY(ARRAY(
		SELECT key FROM kiln_records WHERE expires < least(now(), $1) ORDER BY expires LIMIT $2 FOR UPDATE SKIP LOCKED))`
	for ctx.Err() == nil {
		if db.upkeep(ctx, sql, time.Now(), expireBatch) < expireBatch {
			_ = store.Pause(ctx, expireGap)
		}
	}
}

// upkeep runs a statement on which nothing rests, and returns how many rows it changed.
func (db *DB) upkeep(ctx context.Context, sql string, args ...any) int64 {
	changed, err := db.exec(ctx, "cleaning up", sql, args...)
	if err != nil && ctx.Err() == nil {
		db.logger.WarnContext(ctx, "clean-up failed, and will be tried again", "error", err)
	}
	return changed
}
