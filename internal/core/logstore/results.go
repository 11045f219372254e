package logstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// ReceiptLife is how long a ticket's receipt can be counted on.
	ReceiptLife = 30 * 24 * time.Hour
	// receiptSlack keeps a receipt past that, for clocks that disagree.
	receiptSlack = 24 * time.Hour
)

// ReceiptKey returns the key of a ticket's receipt: the record of each entry's index,
// which is written once a published checkpoint covers them.
func ReceiptKey(ticket TicketID) store.RecordKey {
	return store.RecordKey{Type: store.Receipt, ID: ticket}
}

// maxReceipt leaves room for the key in an item of 400 KB.
const maxReceipt = 390_000

// MaxEntries returns the most entries of a kind that one ticket can hold, and still
// have a receipt that can be stored.
func MaxEntries(k kind.Kind) int {
	each := 1 + binary.MaxVarintLen64
	if _, attests := k.(kind.Attester); attests {
		each += binary.MaxVarintLen32 + cmp.Or(k.Traits().AttestationSize, kind.DefaultAttestationSize)
	}
	return min(kind.MaxTicketEntries, maxReceipt/each)
}

// Flags in the low bits of each result of a receipt.
const (
	flagDuplicate = 1 << iota
	flagAttested
	flagJump   // the index follows, as it isn't the last one plus 1
	flagHeader // a header follows, which holds for the later results too
)

// NewReceipt returns a ticket's receipt. A run of new entries takes one byte each.
func NewReceipt(ticket TicketID, results []kind.Result, now time.Time) store.Record {
	b := appendNumber(begin(2*binary.MaxVarintLen64+len(results)), len(results))
	next := int64(0)
	for i, r := range results {
		flags := len(b)
		b = append(b, 0)
		if r.Duplicate {
			b[flags] |= flagDuplicate
		}
		if r.Index != next {
			b[flags] |= flagJump
			b = appendNumber(b, r.Index)
		}
		if r.Attestation != nil {
			b[flags] |= flagAttested
			b = appendCounted(b, r.Attestation)
		}
		if i == 0 && r.Header != nil {
			b[flags] |= flagHeader
			b = appendCounted(b, r.Header)
		}
		next = r.Index + 1
	}
	return store.Record{Key: ReceiptKey(ticket), Value: finish(b), Expires: now.Add(ReceiptLife + receiptSlack)}
}

// DecodeReceipt returns the result for each of a ticket's entries.
func DecodeReceipt(data []byte) ([]kind.Result, error) {
	payload, err := openUpTo(Format, "receipt", data)
	if err != nil {
		return nil, err
	}
	c := decoder{rest: payload}
	results := make([]kind.Result, c.number(kind.MaxTicketEntries))
	next := int64(0)
	var header []byte
	for i := range results {
		flags := c.number(flagHeader<<1 - 1)
		if flags&flagJump != 0 {
			next = c.number(tiles.MaxSize)
		}
		results[i] = kind.Result{Index: next, Duplicate: flags&flagDuplicate != 0}
		if flags&flagAttested != 0 {
			results[i].Attestation = c.counted()
		}
		if flags&flagHeader != 0 {
			header = c.counted()
		}
		results[i].Header = header
		next++
	}
	if !c.done() || len(results) == 0 {
		return nil, damaged("receipt")
	}
	return results, nil
}

// A Position is where and when an entry was first logged.
type Position struct{ Index, Timestamp int64 }

// DedupRecordKey returns the key of the dedup record for a dedup key.
func DedupRecordKey(key tlog.Hash) store.RecordKey {
	return store.RecordKey{Type: store.DedupRecord, ID: key}
}

// NewDedupRecord returns the dedup record for a dedup key.
func NewDedupRecord(key tlog.Hash, p Position) store.Record {
	b := appendNumber(appendNumber(begin(12), p.Index), p.Timestamp)
	return store.Record{Key: DedupRecordKey(key), Value: finish(b)}
}

// DecodeDedupRecord returns the position that a dedup record holds.
func DecodeDedupRecord(data []byte) (Position, error) {
	payload, err := openUpTo(Format, "dedup record", data)
	if err != nil {
		return Position{}, err
	}
	c := decoder{rest: payload}
	p := Position{c.number(tiles.MaxSize), c.number(math.MaxInt64)}
	if !c.done() {
		return Position{}, damaged("dedup record")
	}
	return p, nil
}

// NewMark returns the mark of a tree: the record that a round writes after all its others.
// A table that has the mark has every record up to that tree, so a missing mark shows a
// restored table, even in a log that keeps no dedup records.
func NewMark(epoch string, size int64) store.Record {
	id := sha256.Sum256(fmt.Appendf(nil, "%s/%d", epoch, size))
	return store.Record{Key: store.RecordKey{Type: store.Mark, ID: id}, Value: finish(begin(0))}
}

// Records returns each record as it is stored, or nil if it is absent.
func (l LogStore) Records(ctx context.Context, keys []store.RecordKey) ([][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	values, err := l.Store.Records.Get(ctx, l.Name, keys)
	return values, during("reading records", err)
}

// Receipt returns a ticket's receipt as it is stored, or nil if it has none.
func (l LogStore) Receipt(ctx context.Context, ticket TicketID) ([]byte, error) {
	values, err := l.Records(ctx, []store.RecordKey{ReceiptKey(ticket)})
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// HasRecords reports, for each key, whether its record exists.
func (l LogStore) HasRecords(ctx context.Context, keys []store.RecordKey) ([]bool, error) {
	values, err := l.Records(ctx, keys)
	have := make([]bool, len(values))
	for i, value := range values {
		have[i] = value != nil
	}
	return have, err
}

// HasMark reports whether the tree of some size has its mark, and which of some other
// records exist. Without the mark, a missing record proves nothing.
func (l LogStore) HasMark(ctx context.Context, epoch string, size int64, others ...store.RecordKey) (marked bool, have []bool, err error) {
	if size == 0 {
		have, err = l.HasRecords(ctx, others)
		return true, have, err
	}
	if have, err = l.HasRecords(ctx, append(others, NewMark(epoch, size).Key)); err != nil {
		return false, nil, err
	}
	return have[len(others)], have[:len(others)], nil
}

// LookUpDedupKeys returns the dedup records that exist for some dedup keys, and the
// keys of any that are damaged.
func (l LogStore) LookUpDedupKeys(ctx context.Context, dedupKeys []tlog.Hash) (found map[tlog.Hash]Position, damaged []tlog.Hash, err error) {
	keys := make([]store.RecordKey, len(dedupKeys))
	for i, key := range dedupKeys {
		keys[i] = DedupRecordKey(key)
	}
	values, err := l.Store.Records.Get(ctx, l.Name, keys)
	if err != nil {
		return nil, nil, during("reading dedup records", err)
	}
	found = map[tlog.Hash]Position{}
	for i, value := range values {
		if value == nil {
			continue
		}
		switch position, err := DecodeDedupRecord(value); {
		case errors.Is(err, ErrDamaged):
			damaged = append(damaged, dedupKeys[i])
		case err != nil:
			return nil, nil, err
		default:
			found[dedupKeys[i]] = position
		}
	}
	return found, damaged, nil
}

// PutRecords writes lists of records. No record is written before all those of the earlier
// lists.
func (l LogStore) PutRecords(ctx context.Context, stages ...[]store.Record) error {
	return during("writing records", l.Store.Records.Put(ctx, l.Name, stages...))
}
