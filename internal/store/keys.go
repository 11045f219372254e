package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"
)

const (
	// MaxShards is the most shards that a log's queue can have.
	MaxShards = 64
	// Parked is the shard that holds a log's parked items. No round scans it.
	Parked = 255
	// BornShard holds a log's born record. No round scans it either.
	BornShard = 254
)

// A QueueKey names one queue item of a log.
type QueueKey struct {
	Shard uint8
	// ID is the time of the attempt, in big-endian microseconds since 1970, and
	// then eight random bytes. So a shard's order is oldest first.
	ID [16]byte
}

// QueueKeySize is the length of [QueueKey.Append]'s encoding.
const QueueKeySize = 17

// NewQueueKey returns the key for an attempt made at the given time.
func NewQueueKey(shard uint8, at time.Time, random [8]byte) QueueKey {
	k := QueueKey{Shard: shard}
	binary.BigEndian.PutUint64(k.ID[:], uint64(max(at.UnixMicro(), 1)))
	copy(k.ID[8:], random[:])
	return k
}

// QueueKeyFrom is the inverse of [QueueKey.Append].
func QueueKeyFrom(b [QueueKeySize]byte) QueueKey {
	return QueueKey{b[0], [16]byte(b[1:])}
}

// Append adds the shard and the ID to b.
func (k QueueKey) Append(b []byte) []byte { return append(append(b, k.Shard), k.ID[:]...) }

// String returns the ID and then the shard, in hex, so that it sorts by age.
func (k QueueKey) String() string { return hex.EncodeToString(append(k.ID[:], k.Shard)) }

// ParseQueueKey is the inverse of [QueueKey.String].
func ParseQueueKey(s string) (QueueKey, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != QueueKeySize {
		return QueueKey{}, fmt.Errorf("%.80q is not a queue key, which has %d hex digits", s, 2*QueueKeySize)
	}
	return QueueKey{b[16], [16]byte(b)}, nil
}

// Time returns when the item was enqueued, by its writer's clock.
func (k QueueKey) Time() time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(k.ID[:])))
}

// In returns the key that the item has in another shard.
func (k QueueKey) In(shard uint8) QueueKey { return QueueKey{shard, k.ID} }

// Compare orders keys oldest first, across shards.
func (k QueueKey) Compare(other QueueKey) int {
	return cmp.Or(bytes.Compare(k.ID[:], other.ID[:]), cmp.Compare(k.Shard, other.Shard))
}

// A RecordKey names one record of a log.
type RecordKey struct {
	Type RecordType
	ID   [32]byte
}

// A RecordType keeps the sorts of record apart.
type RecordType byte

// The sorts of record. Only receipts expire.
const (
	DedupRecord RecordType = 'i' // by an entry's dedup key
	Receipt     RecordType = 'r' // by a ticket's ID
	Mark        RecordType = 'm' // by a tree: its round's records were all written
	BornRecord  RecordType = 'b' // one for each log
)

// PublicPrefix starts the key of every object that readers may fetch. The rest
// of the key is the path of its URL.
const PublicPrefix = "public/"

// PublicKey returns the key of the object at a path below a log's URL.
func PublicKey(log, path string) string { return PublicPrefix + "logs/" + log + "/" + path }

// SpillsPrefix starts the key of every spilled body.
const SpillsPrefix = "private/spills/"

// SpillPrefix starts the key of each of a log's spilled bodies.
func SpillPrefix(log string) string { return SpillsPrefix + log + "/" }

// SpillKey returns the key of a queue item's spilled body. It names the shard
// that the item was enqueued in, and stays the same if the item is parked.
func SpillKey(log string, item QueueKey) string { return SpillPrefix(log) + item.String() }

// These start the keys of claims on origins, of born records, and of the records of
// the logs' seeds. The last are beside the claims, under the same rights.
const (
	OriginsPrefix = "private/origins/"
	BornPrefix    = "private/born/"
	SeedsPrefix   = OriginsPrefix + "seeds/"
)

// OriginKey returns the key of the claim on an origin, given its SHA-256.
func OriginKey(sum [32]byte) string { return OriginsPrefix + hex.EncodeToString(sum[:]) }

// BornKey returns the key of a log's born record.
func BornKey(log string) string { return BornPrefix + log }

// RestrictedPrefix is to private logs what [PublicPrefix] is to the others. The
// rest of a key is the path of its URL on the CDN, which no public file can have,
// so the two never meet in a cache.
const RestrictedPrefix = "private/site/"

// RestrictedPath returns the path of a private log's files on the CDN.
func RestrictedPath(log string) string { return "restricted/" + log }

// FileKey returns the key of the object at a path below the URL of a log of either
// privacy.
func FileKey(log string, private bool, path string) string {
	if private {
		return RestrictedPrefix + RestrictedPath(log) + "/" + path
	}
	return PublicKey(log, path)
}

// WitnessBorn is the slot of a witness's born record for a log. In place of a
// log's name it goes by the origin's SHA-256 in hex, as the keys below do.
const WitnessBorn Slot = "witness"

// These start the keys of a witness's state, and of the records of its own seeds.
const (
	WitnessPrefix      = PublicPrefix + "witness/"
	WitnessSeedsPrefix = "private/witness/seeds/"
)

// WitnessKey returns the key of the latest checkpoint that the witness cosigned for a log.
func WitnessKey(originHash string) string { return WitnessPrefix + originHash + "/checkpoint" }

// EvidenceKey returns the key of a file of evidence against a log.
func EvidenceKey(originHash, name string) string {
	return "private/witness/" + originHash + "/" + name
}
