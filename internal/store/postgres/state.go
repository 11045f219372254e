package postgres

import (
	"context"
	"fmt"

	"github.com/kiln-log/kiln/internal/store"
)

type state struct{ *DB }

// stampOf is SQL for a hash of this run of the server, of the database, and of a transaction's ID. A row
// keeps the stamp of the transaction that wrote it. After a restart, a failover or a restore of any sort,
// that differs from the one that the row now has.
func stampOf(transaction string) string {
	const database = "(SELECT oid FROM pg_database WHERE datname = current_database())"
	return fmt.Sprintf("left(md5(concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), %s, %s)), 16)", database, transaction)
}

var (
	// shownVersion then differs too, so no version that a program holds from before can match. That keeps
	// the promise of [store.Store.FailsOver].
	shownVersion = fmt.Sprintf("CASE WHEN stamp = %s THEN version ELSE version || '@' || %[1]s END", stampOf("xmin"))
	newStamp     = stampOf("pg_current_xact_id()::xid")

	readSlot = "SELECT pg_is_in_recovery(), value, coalesce(shown, '') FROM (SELECT) one LEFT JOIN (SELECT value, " + shownVersion + " AS shown FROM kiln_state WHERE log = $1 AND slot = $2) slot ON true"
	// With the columns named, this fails while a restore has yet to add the key, and doesn't add a second row.
	createSlot = "INSERT INTO kiln_state SELECT $1, $2, $3, " + newStamp + ", $4 WHERE " + synchronous + " ON CONFLICT (log, slot) DO NOTHING"
	swapSlot   = "UPDATE kiln_state SET version = $3, stamp = " + newStamp + ", value = $4 WHERE log = $1 AND slot = $2 AND " + shownVersion + " = $5 AND " + synchronous
)

func (s state) Get(ctx context.Context, log string, slot store.Slot) (value []byte, version string, err error) {
	var standby bool
	if err := s.query(ctx, "reading "+string(slot)+" in", readSlot, []any{log, string(slot)}, []any{&standby, &value, &version}, nil); err != nil {
		return nil, "", err
	} else if standby {
		// A pooler can change the server behind a connection.
		s.pool.Reset()
		return nil, "", fmt.Errorf("reading the database: %w", errStandby)
	}
	return value, version, nil
}

func (s state) Swap(ctx context.Context, log string, slot store.Slot, old, version string, value []byte) error {
	sql, args := createSlot, []any{log, string(slot), version, value}
	if old != "" {
		sql, args = swapSlot, append(args, old)
	}
	changed, err := s.exec(ctx, "writing "+string(slot)+" to", sql, args...)
	if err == nil && changed == 0 {
		return store.ErrConflict
	}
	return err
}
