package postgres

import (
	"context"
	"errors"
	"fmt"
)

// schemaVersion is that of the tables below, which are a stored format.
const schemaVersion = 1

// A key is its log's name, a slash, and then a queue item's shard and ID, or a record's type and ID.
// With one column there is only one good plan for a statement, whatever the statistics say.
// Entries are seldom worth compressing for the moment that they are queued.
const schema = `
CREATE TABLE kiln_schema (version integer NOT NULL);
CREATE TABLE kiln_queue (key bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE kiln_state (log text, slot text, version text NOT NULL, stamp text NOT NULL, value bytea, PRIMARY KEY (log, slot));
CREATE TABLE kiln_records (key bytea PRIMARY KEY, value bytea NOT NULL, expires timestamptz);
CREATE INDEX ON kiln_records (expires) WHERE expires IS NOT NULL;
ALTER TABLE kiln_queue ALTER value SET STORAGE EXTERNAL;
ALTER TABLE kiln_state ALTER value SET STORAGE EXTERNAL;
`

// ErrNoTables means that the database has none of Kiln's.
var ErrNoTables = errors.New("it has no tables of Kiln's")

// Check fails unless the database has the tables that this version knows.
func (db *DB) Check(ctx context.Context) error {
	var version int
	err := db.query(ctx, "reading", "SELECT version FROM kiln_schema", nil, []any{&version}, nil)
	switch {
	case err != nil || version == schemaVersion:
		return err
	case version > schemaVersion:
		return fmt.Errorf("the database's tables have version %d, and this kiln knows versions up to %d; run a newer kiln", version, schemaVersion)
	}
	return errors.New("the database's table kiln_schema has lost its version; if it is being restored, wait for that to end")
}

// Create makes the tables, unless the database has them. They go in the first schema of its search path.
func (db *DB) Create(ctx context.Context) error {
	err := db.Check(ctx)
	if errors.Is(err, ErrNoTables) {
		// With no arguments, all of these make one transaction.
		_, err = db.exec(ctx, "making tables in", fmt.Sprintf("%sINSERT INTO kiln_schema SELECT %d WHERE %s", schema, schemaVersion, synchronous))
	}
	return err
}

// IsEmpty reports whether the database holds nothing of any log's or witness's.
func (db *DB) IsEmpty(ctx context.Context, exceptLog string) (empty bool, err error) {
	const sql = "SELECT NOT (EXISTS (SELECT FROM kiln_state WHERE log <> $1) OR EXISTS (SELECT FROM kiln_queue) OR EXISTS (SELECT FROM kiln_records))"
	if err = db.query(ctx, "reading", sql, []any{exceptLog}, []any{&empty}, nil); errors.Is(err, ErrNoTables) {
		return true, nil
	}
	return empty, err
}
