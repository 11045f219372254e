package logstore

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/kiln-log/kiln/internal/store"
)

// Format is the version of the records that this code writes, unless a type of
// record has a later one of its own.
//
// Every record has the same envelope, for all time: one byte of format version,
// the payload, and a big-endian CRC-32C of both. The checksum is read first, so
// a flipped bit is never taken for a newer format.
const Format = 1

var (
	// ErrDamaged means that a record isn't what was written.
	ErrDamaged = errors.New("damaged")
	// ErrNewer means that a later version of Kiln wrote a record. It wraps
	// [errors.ErrUnsupported].
	ErrNewer = fmt.Errorf("%w here; upgrade Kiln to the version that wrote it", errors.ErrUnsupported)
)

func checksum(data []byte) uint32 {
	return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
}

// begin starts a record with room for a payload of that size.
func begin(size int) []byte { return append(make([]byte, 0, 1+size+crc32.Size), Format) }

// finish ends a record with its checksum.
func finish(b []byte) []byte { return binary.BigEndian.AppendUint32(b, checksum(b)) }

func damaged(what string) error { return fmt.Errorf("the %s is %w", what, ErrDamaged) }

// openUpTo returns a record's payload, unless its format is later than newest.
func openUpTo(newest byte, what string, data []byte) ([]byte, error) {
	end := len(data) - crc32.Size
	if end < 1 || checksum(data[:end]) != binary.BigEndian.Uint32(data[end:]) || data[0] == 0 {
		return nil, damaged(what)
	}
	if data[0] > newest {
		return nil, fmt.Errorf("the %s has format %d, newer than %d: %w", what, data[0], newest, ErrNewer)
	}
	return data[1:end:end], nil
}

func jsonRecord(format byte, v any) []byte {
	payload, err := json.Marshal(v)
	if err != nil {
		panic(err) // The records are plain structs, which always encode.
	}
	return finish(append([]byte{format}, payload...))
}

func openJSON[T any](newest byte, what string, data []byte) (T, error) {
	var v, zero T
	payload, err := openUpTo(newest, what, data)
	if err != nil {
		return zero, err
	}
	if json.Unmarshal(payload, &v) != nil {
		return zero, damaged(what)
	}
	return v, nil
}

// readSlot returns the JSON record in one of a log's slots of the state table, and its
// version. A record that is absent or damaged reads as empty.
func readSlot[T any](ctx context.Context, l LogStore, slot store.Slot, what string) (record T, version string, err error) {
	data, version, err := l.Store.State.Get(ctx, l.Name, slot)
	if err != nil {
		return record, "", during("reading the "+what, err)
	}
	record, err = openJSON[T](Format, what, data)
	return record, version, unless(err, ErrDamaged)
}

// unless returns err, unless it is the expected one.
func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// maxConflicts is how many other writes an update outlasts. Clean-up writes the status
// about 460 times in a row when it catches up on a year, as it does after an import.
const maxConflicts = 1000

// retryConflicts runs an update, which reads and then writes conditionally, until no other
// write comes in between.
func retryConflicts(update func() error) error {
	for try := 1; ; try++ {
		if err := update(); !errors.Is(err, store.ErrConflict) || try > maxConflicts {
			return err
		}
	}
}

// A decoder reads a binary payload. After the first read that fails, it returns
// zeros and isn't done.
type decoder struct {
	rest   []byte
	failed bool
}

// number reads a varint of at most limit.
func (c *decoder) number(limit uint64) int64 {
	v, n := binary.Uvarint(c.rest)
	if n <= 0 || v > limit || c.failed {
		c.failed = true
		return 0
	}
	c.rest = c.rest[n:]
	return int64(v)
}

func (c *decoder) bytes(n int) []byte {
	if n > len(c.rest) || c.failed {
		c.failed = true
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

// counted reads what appendCounted wrote.
func (c *decoder) counted() []byte { return c.bytes(int(c.number(uint64(len(c.rest))))) }

func (c *decoder) done() bool { return !c.failed && len(c.rest) == 0 }

func appendNumber[T int | int64](b []byte, n T) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendCounted(b, data []byte) []byte { return append(appendNumber(b, len(data)), data...) }

// witnessBornFormat is the version of a [WitnessBorn] record.
const witnessBornFormat = 1

// A WitnessBorn records that a witness has cosigned for a log. Its format version also
// covers the witness's state for that log, which is a plain checkpoint and can't carry
// one.
type WitnessBorn struct {
	Origin string `json:"origin"`
	// First is the first cosigned checkpoint, until that is known to be published.
	First []byte `json:"first,omitempty"`
}

// Encode returns the record as it is stored.
func (b WitnessBorn) Encode() []byte { return jsonRecord(witnessBornFormat, b) }

// DecodeWitnessBorn fails with [ErrDamaged] or [ErrNewer].
func DecodeWitnessBorn(data []byte) (WitnessBorn, error) {
	return openJSON[WitnessBorn](witnessBornFormat, "witness's born record", data)
}
