package logstore_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

var (
	head = logstore.Head{
		Counter: 7, Origin: "example.com/a", Kind: "bytes", Dedup: true, Keys: []string{"k"}, Shards: 4, Timestamp: 9,
		After:    logstore.Tree{Size: 3, Root: tlog.Hash{1}, Bundle: tlog.Hash{2}},
		Manifest: logstore.QueueKeys{{Shard: 1, ID: [16]byte{5}}, {Shard: 3}},
	}
	entries = [][]byte{{}, []byte("two"), bytes.Repeat([]byte{3}, 200)}
	item    = logstore.NewItem(logstore.TicketID{1}, entries, 1000)
	results = []kind.Result{{Index: 5}, {Index: 6, Attestation: []byte("sct")}, {Index: 2, Duplicate: true}, {Index: 1 << 40}}
	status  = logstore.Status{Shards: 2, Halt: &logstore.Halt{Version: "v", Reason: "why"}, Partials: logstore.Partials{Size: 9, Next: []int64{1}}}
)

type sample struct {
	stored []byte
	want   any
	decode func([]byte) (any, error)
}

func sampleOf[T any](stored []byte, want T, decode func([]byte) (T, error)) sample {
	return sample{stored, want, func(data []byte) (any, error) { return decode(data) }}
}

func samples() map[string]sample {
	position, lock := logstore.Position{Index: 70000, Timestamp: 1 << 41}, logstore.Lock{Owner: "me", Expiry: 5}
	return map[string]sample{
		"head":         sampleOf(head.Encode(), head, logstore.DecodeHead),
		"queue item":   sampleOf(item.Encode(), item, logstore.DecodeItem),
		"receipt":      sampleOf(logstore.NewReceipt(item.Ticket, results, time.Now()).Value, results, logstore.DecodeReceipt),
		"dedup record": sampleOf(logstore.NewDedupRecord(tlog.Hash{}, position).Value, position, logstore.DecodeDedupRecord),
		"status":       sampleOf(status.Encode(), status, logstore.DecodeStatus),
		"lock":         sampleOf(lock.Encode(), lock, logstore.DecodeLock),
		"claim":        sampleOf(logstore.Claim{Log: "demo"}.Encode(), logstore.Claim{Log: "demo"}, logstore.DecodeClaim),
	}
}

// envelope wraps any payload so that it passes the checksum.
func envelope(format byte, payload []byte) []byte {
	b := append([]byte{format}, payload...)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

func (s sample) payload() []byte { return s.stored[1 : len(s.stored)-4] }

func TestRecordsComeBackAsWritten(t *testing.T) {
	for name, s := range samples() {
		if got, err := s.decode(s.stored); err != nil || !reflect.DeepEqual(got, s.want) {
			t.Errorf("the %s came back as %+v, %v", name, got, err)
		}
	}
}

func TestEveryFlippedBitAndEveryCutIsDamage(t *testing.T) {
	for name, s := range samples() {
		for bit := range 8 * len(s.stored) {
			changed := slices.Clone(s.stored)
			changed[bit/8] ^= 1 << (bit % 8)
			for _, data := range [][]byte{changed, s.stored[:bit/8]} {
				if _, err := s.decode(data); !errors.Is(err, logstore.ErrDamaged) {
					t.Fatalf("the %s, changed at bit %d, gave %v", name, bit, err)
				}
			}
		}
	}
}

func TestOnlyAPrivateHeadHasAFormatThatTheFirstReleaseRefuses(t *testing.T) {
	private := head
	private.Private = true
	if got := must.Get(logstore.DecodeHead(private.Encode())); !got.Private || private.Encode()[0] != 2 || head.Encode()[0] != 1 {
		t.Errorf("a private head has format %d, and comes back as %+v", private.Encode()[0], got)
	}
}

func TestANewerFormatIsRefusedAndIsNotDamage(t *testing.T) {
	for name, s := range samples() {
		_, err := s.decode(envelope(255, s.payload()))
		if !errors.Is(err, logstore.ErrNewer) || errors.Is(err, logstore.ErrDamaged) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "upgrade Kiln") {
			t.Errorf("a newer %s gave %v", name, err)
		}
	}
}

func TestASpilledBodyIsCheckedAgainstItsItem(t *testing.T) {
	spilled := logstore.NewItem(item.Ticket, entries, 10)
	stored, err := logstore.DecodeItem(spilled.Encode())
	if err != nil || !stored.Spilled || stored.Body != nil {
		t.Fatalf("the item came back as %+v, %v", stored, err)
	}
	stored.Body = slices.Clone(spilled.Body)
	if got, err := stored.Entries(); err != nil || !reflect.DeepEqual(got, entries) {
		t.Errorf("its entries are %q, %v", got, err)
	}
	stored.Body[50] ^= 1
	if _, err := stored.Entries(); !errors.Is(err, logstore.ErrDamaged) {
		t.Errorf("a changed body gave %v", err)
	}
}

func TestTheLargestHeadFitsADynamoDBItem(t *testing.T) {
	h := head
	h.Manifest = make([]store.QueueKey, 8000)
	h.Keys = slices.Repeat([]string{strings.Repeat("k", 2100)}, 8)
	if size := len(h.Encode()); size > 250<<10 {
		t.Errorf("the head takes %d bytes", size)
	}
}

// fuzz gives a decoder payloads that pass the checksum. Whatever it accepts must
// come back the same after it is written again.
func fuzz[T any](f *testing.F, name string, decode func([]byte) (T, error), encode func(T) []byte) {
	f.Add(samples()[name].payload())
	f.Fuzz(func(t *testing.T, payload []byte) {
		v, err := decode(envelope(logstore.Format, payload))
		if err != nil {
			if !errors.Is(err, logstore.ErrDamaged) {
				t.Errorf("the error is %v", err)
			}
			return
		}
		if again, err := decode(encode(v)); err != nil || !bytes.Equal(encode(again), encode(v)) {
			t.Errorf("%+v came back as %+v, %v", v, again, err)
		}
	})
}

func FuzzHead(f *testing.F) { fuzz(f, "head", logstore.DecodeHead, logstore.Head.Encode) }

func FuzzStatus(f *testing.F) { fuzz(f, "status", logstore.DecodeStatus, logstore.Status.Encode) }

func FuzzItem(f *testing.F) {
	fuzz(f, "queue item", func(data []byte) (logstore.Item, error) {
		it, err := logstore.DecodeItem(data)
		if err == nil && !it.Spilled {
			_, err = it.Entries()
		}
		return it, err
	}, logstore.Item.Encode)
}

func FuzzReceipt(f *testing.F) {
	fuzz(f, "receipt", logstore.DecodeReceipt, func(r []kind.Result) []byte { return logstore.NewReceipt(item.Ticket, r, time.Time{}).Value })
}

func FuzzIndexRecord(f *testing.F) {
	fuzz(f, "dedup record", logstore.DecodeDedupRecord, func(p logstore.Position) []byte { return logstore.NewDedupRecord(tlog.Hash{}, p).Value })
}
