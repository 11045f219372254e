package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/postgres"
)

const (
	recordFormat = 1
	// The record is an object, and a slot under a name that no log can have.
	recordKey             = "private/cluster.json"
	recordLog             = "_cluster"
	recordSlot store.Slot = "home"
)

// A record says which parts make a cluster. The database and the bucket each have it.
type record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Seed is a hash of the seed.
	Seed     string `json:"seed"`
	Endpoint string `json:"endpoint"`
	Bucket   string `json:"bucket"`
	Prefix   string `json:"prefix"`
	// StaleWitness is set from an adoption until the operator has said that the copy is no older than the original.
	StaleWitness bool `json:"stale_witness,omitempty"`
}

func seedHash(seed []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte("kiln cluster seed v1\n"), seed...)))
}

// records are both copies. One that is absent or damaged is zero.
type records struct {
	inDatabase, inBucket record
	version, etag        string
}

func decodeRecord(data []byte) (r record, err error) {
	if json.Unmarshal(data, &r) != nil {
		return record{}, nil
	} else if r.Format > recordFormat {
		return r, fmt.Errorf("the cluster's record has format %d, and this kiln reads formats up to %d; run a newer kiln", r.Format, recordFormat)
	}
	return r, nil
}

// readRecords reads both copies into c.found. If a store can't be read, its last copy stays.
func (c *Cluster) readRecords(ctx context.Context) (databaseErr, bucketErr error) {
	found := *cmp.Or(c.found.Load(), new(records))
	readBucket := wait.Meanwhile(func() error {
		data, etag, err := c.Bucket.Get(ctx, recordKey)
		if err == nil || errors.Is(err, store.ErrNotFound) {
			found.etag = etag
			found.inBucket, err = decodeRecord(data)
		}
		return err
	})
	data, version, databaseErr := c.Store.State.Get(ctx, recordLog, recordSlot)
	if databaseErr == nil || errors.Is(databaseErr, postgres.ErrNoTables) {
		found.version = version
		found.inDatabase, databaseErr = decodeRecord(data)
	}
	bucketErr = readBucket()
	c.found.Store(&found)
	return databaseErr, bucketErr
}

// writeRecords replaces both copies with one of a new ID. Any other cluster that shares one of the stores then halts.
func (c *Cluster) writeRecords(ctx context.Context, staleWitness bool) error {
	r, found := c.here, c.found.Load()
	r.ID, r.StaleWitness = rand.Text(), staleWitness
	data, _ := json.Marshal(r) // Strings and numbers always encode.
	if _, err := c.Bucket.Put(ctx, recordKey, store.Object{Data: data, ContentType: "application/json"}, found.etag); err != nil {
		return err
	}
	if err := c.Store.State.Swap(ctx, recordLog, recordSlot, found.version, rand.Text(), data); err != nil {
		return err
	}
	return errors.Join(c.readRecords(ctx))
}

// mismatch says how the parts differ from those that the records name. The text is public.
func (c *Cluster) mismatch() string {
	switch found, here := c.found.Load(), c.here; {
	case found.inDatabase.ID == "":
		return "the database is empty, or isn't the one that belongs with the bucket"
	case found.inDatabase != found.inBucket:
		return "the database and the bucket don't belong together"
	case found.inBucket.Endpoint != here.Endpoint || found.inBucket.Bucket != here.Bucket || found.inBucket.Prefix != here.Prefix:
		return "the bucket has another endpoint, name or prefix than it had, so it may be a copy"
	case found.inBucket.Seed != here.Seed:
		return "the seed isn't the one that this storage was made with"
	}
	return ""
}

// LogsHalt returns why no log may sign or write here, or nothing if they may.
func (c *Cluster) LogsHalt() string {
	if why := c.mismatch(); why != "" {
		return why + ", and signing could fork its logs; correct that, or if this is to be their only home and is up to date, run `kiln adopt`"
	}
	return ""
}

// WitnessHalt returns why the witness may not cosign here, or nothing if it may.
func (c *Cluster) WitnessHalt() string {
	if c.mismatch() != "" || c.found.Load().inBucket.StaleWitness {
		return "its storage may be a copy, which may have missed later cosignatures; if the bucket is no older than the original, its operator can run `kiln adopt --moved`"
	}
	return ""
}

// Adopt makes these parts the only home of the logs, and with moved, of the witness.
func (c *Cluster) Adopt(ctx context.Context, moved bool) error {
	// A copy is no newer than its original, whose witness may have been stale itself.
	stale := !moved || c.mismatch() != "" && c.found.Load().inBucket.StaleWitness
	if err := c.DB.Create(ctx); err != nil {
		return err
	}
	return c.writeRecords(ctx, stale)
}

// Peek returns the store for a look at its objects and state. The database may have no tables, after a loss.
func (c *Cluster) Peek() store.Store {
	return store.Store{Objects: c.Bucket, State: absentIfLost{c.Store.State}}
}

type absentIfLost struct{ store.State }

func (s absentIfLost) Get(ctx context.Context, log string, slot store.Slot) ([]byte, string, error) {
	value, version, err := s.State.Get(ctx, log, slot)
	if errors.Is(err, postgres.ErrNoTables) {
		return nil, "", nil
	}
	return value, version, err
}
