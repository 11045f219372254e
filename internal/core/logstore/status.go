package logstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness"
)

// Status is what sequencers keep for the frontend and for one another. It is
// small, so it is cheap to read, and the log's safety never rests on it. Times
// are milliseconds since 1970.
type Status struct {
	// Shards is how many shards writers may use: the head records as many.
	Shards int `json:"shards,omitempty"`
	// Halt may be an earlier head's: see [Status.Halted].
	Halt *Halt `json:"halt,omitempty"`
	// Sealed is set once both the head and the bucket hold a seal.
	Sealed bool `json:"sealed,omitempty"`
	// FrozenSince is when the log first loaded with a frozen config, if it still has one.
	FrozenSince int64 `json:"frozen_since,omitempty"`
	// Problem is set while sequencing keeps failing. Anyone can read it.
	Problem string `json:"problem,omitempty"`
	// HeartbeatFailed is set from a failed heartbeat until a checkpoint is published.
	HeartbeatFailed bool `json:"heartbeat_failed,omitempty"`
	// MissingWitnesses is set while they keep a checkpoint from its quorum.
	MissingWitnesses []string `json:"missing_witnesses,omitempty"`
	// WitnessBackoffs says when each witness may next be asked. It outlives an Operation,
	// so that a retry asks none too soon.
	WitnessBackoffs witness.Backoffs `json:"witness_rests,omitempty"`
	// ConfigDigest is the digest of the config that the log last loaded with.
	ConfigDigest string `json:"loaded,omitempty"`
	// Checked is when a load last checked log.json and the log's other descriptive files.
	Checked int64 `json:"checked,omitempty"`

	Partials Partials `json:"tidy,omitzero"`
	// Every orphaned spill that was a day old at SpillsCleanedAt has been deleted.
	// SpillsCursor is the key from which the listing of the next ones resumes.
	SpillsCleanedAt int64  `json:"swept_at,omitempty"`
	SpillsCursor    string `json:"swept_to,omitempty"`

	CleanUpFailed Failures `json:"clean_up_failed,omitzero"`
}

// Failures counts failures in a row, and has the time of the last.
type Failures struct {
	At    int64 `json:"at"`
	Count int   `json:"count"`
}

// Partials is how far the clean-up of partial tiles has come.
type Partials struct {
	// Size is a size that was published by the time At. At is 0 once every tile
	// that is full at that size has lost its partials.
	Size int64 `json:"size,omitempty"`
	At   int64 `json:"at,omitempty"`
	// Next holds the first tile left to do in each row, bundles first.
	Next []int64 `json:"next,omitempty"`
}

// Halted reports whether the log is halted, given its head's version. A halt
// counts only for the head that it was judged against.
func (s Status) Halted(version string) bool { return s.Halt != nil && s.Halt.Version == version }

// Encode returns the status as it is stored.
func (s Status) Encode() []byte { return jsonRecord(Format, s) }

// DecodeStatus is the inverse of [Status.Encode].
func DecodeStatus(data []byte) (Status, error) { return openJSON[Status](Format, "status", data) }

// ReadStatus returns the log's status. One that is absent or damaged reads as
// empty, since the next load writes it again.
func (l LogStore) ReadStatus(ctx context.Context) (Status, error) {
	status, _, err := readSlot[Status](ctx, l, store.Status, "status")
	return status, err
}

// UpdateStatus changes the log's status, writes it if that makes a difference,
// and returns it.
func (l LogStore) UpdateStatus(ctx context.Context, change func(*Status)) (status Status, err error) {
	err = retryConflicts(func() (err error) {
		var version string
		if status, version, err = readSlot[Status](ctx, l, store.Status, "status"); err != nil {
			return err
		}
		before := status.Encode()
		change(&status)
		if after := status.Encode(); !bytes.Equal(before, after) {
			err = l.Store.State.Swap(ctx, l.Name, store.Status, version, rand.Text(), after)
		}
		return during("writing the status", err)
	})
	return status, err
}

// AwaitStandby returns once any synchronous standby has every earlier write. It finds that out by
// writing the status again, unchanged, as a standby acknowledges writes in order.
func (l LogStore) AwaitStandby(ctx context.Context) error {
	return retryConflicts(func() error {
		status, version, err := readSlot[Status](ctx, l, store.Status, "status")
		if err != nil {
			return err
		}
		return during("writing the status", l.Store.State.Swap(ctx, l.Name, store.Status, version, rand.Text(), status.Encode()))
	})
}

// A Lock is the stored form of a log's lock. Times are milliseconds since 1970.
type Lock struct {
	// Owner is empty if the lock is free.
	Owner  string `json:"owner,omitempty"`
	Expiry int64  `json:"expiry,omitempty"`
	// AwakeUntil promises a scan of the queue that starts after that time.
	AwakeUntil int64 `json:"awake_until,omitempty"`
}

// Encode returns the lock as it is stored.
func (l Lock) Encode() []byte { return jsonRecord(Format, l) }

// DecodeLock is the inverse of [Lock.Encode].
func DecodeLock(data []byte) (Lock, error) { return openJSON[Lock](Format, "lock", data) }

// A Wake records that a writer has invoked a log's sequencer, so that other writers
// needn't. Times are milliseconds since 1970.
type Wake struct {
	// Expiry is when other writers stop relying on it.
	Expiry int64 `json:"expiry,omitempty"`
	// Since is the time of the first wake in a row that found the lock at
	// LockVersion. A sequencer that starts changes that version.
	Since       int64  `json:"since,omitempty"`
	LockVersion string `json:"lock_version,omitempty"`
}

// Encode returns the wake as it is stored.
func (w Wake) Encode() []byte { return jsonRecord(Format, w) }

// DecodeWake is the inverse of [Wake.Encode].
func DecodeWake(data []byte) (Wake, error) { return openJSON[Wake](Format, "wake", data) }

// QuietSince reports whether the lock is free and the last wake ended before a time. No
// writer has then been answered since, as each one either leaves a wake or relies on a
// lock holder's promise. With no wake at all it reports false, as a backend may keep wakes
// in memory.
func (l LogStore) QuietSince(ctx context.Context, milliseconds int64) (bool, error) {
	var data [2][]byte
	err := wait.Each(ctx, []store.Slot{store.Wake, store.Lock}, len(data), func(ctx context.Context, i int, slot store.Slot) (err error) {
		data[i], _, err = l.Store.State.Get(ctx, l.Name, slot)
		return err
	})
	if err != nil {
		return false, during("reading the lock and the last wake", err)
	}
	wake, wakeErr := DecodeWake(data[0])
	lock, lockErr := DecodeLock(data[1])
	return wakeErr == nil && lockErr == nil && wake.Expiry < milliseconds && lock.Owner == "", nil
}

// Usage counts one day's entries, for a log with a daily cap. The log's safety never
// rests on it. It has a slot of its own, as a version that doesn't know it would
// drop it from the head or the status.
type Usage struct {
	// Day is a UTC date, as YYYY-MM-DD.
	Day     string `json:"day"`
	Entries int64  `json:"entries"`
	// Through is the timestamp of the last round that was counted, and Epoch its head's.
	Through int64  `json:"through"`
	Epoch   string `json:"epoch,omitempty"`
}

func day(now time.Time) string { return now.UTC().Format(time.DateOnly) }

// On returns the count for the day of a time.
func (u Usage) On(now time.Time) int64 {
	if u.Day != day(now) {
		return 0
	}
	return u.Entries
}

// ReadUsage returns the log's usage. One that is absent or damaged reads as none.
func (l LogStore) ReadUsage(ctx context.Context) (Usage, error) {
	usage, _, err := readSlot[Usage](ctx, l, store.Usage, "day's count")
	return usage, err
}

// CountRound adds the entries of a head's round to the day's, once however often it is replayed.
// The day is the clock's: a round's timestamp stays ahead after a clock that jumped.
func (l LogStore) CountRound(ctx context.Context, h Head, entries int64, now func() time.Time) error {
	return retryConflicts(func() error {
		usage, version, err := readSlot[Usage](ctx, l, store.Usage, "day's count")
		if err != nil {
			return err
		}
		// A recovery may take timestamps back, so they give an order only within an epoch.
		if h.Timestamp == usage.Through || h.Epoch == usage.Epoch && h.Timestamp < usage.Through {
			return nil
		}
		today := now()
		next := Usage{day(today), usage.On(today) + entries, h.Timestamp, h.Epoch}
		return during("writing the day's count", l.Store.State.Swap(ctx, l.Name, store.Usage, version, rand.Text(), jsonRecord(Format, next)))
	})
}
