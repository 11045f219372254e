package storetest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

// record gives the same ID to each type, for one n.
func record(kind store.RecordType, n int) store.Record {
	r := store.Record{
		Key:   store.RecordKey{Type: kind, ID: sha256.Sum256(fmt.Append(nil, n))},
		Value: fmt.Appendf(nil, "%c %d\x00\xff", kind, n),
	}
	if kind == store.Receipt {
		r.Expires = time.Now().Add(30 * 24 * time.Hour)
	}
	return r
}

func records(kind store.RecordType, n int) (rs []store.Record) {
	for i := range n {
		rs = append(rs, record(kind, i))
	}
	return rs
}

func getRecords(t *testing.T, s store.Store, log string, keys ...store.RecordKey) [][]byte {
	t.Helper()
	got, err := s.Records.Get(t.Context(), log, keys)
	must.OK(t, err)
	return got
}

// DynamoDB reads 100 keys a call and writes 25, and refuses a repeated key.
func manyRecordsComeBackInOrder(t *testing.T, s store.Store) {
	index, receipts := records(store.DedupRecord, 260), records(store.Receipt, 30)
	must.OK(t, s.Records.Put(t.Context(), log))
	must.OK(t, s.Records.Put(t.Context(), log, nil, index, nil, receipts))
	// A replay writes its records again.
	must.OK(t, s.Records.Put(t.Context(), log, index[:40], receipts))
	var keys []store.RecordKey
	var values [][]byte
	for i, r := range append(receipts, index...) {
		keys = append(keys, r.Key, record(store.DedupRecord, 1000+i).Key, index[0].Key)
		values = append(values, r.Value, nil, index[0].Value)
	}
	wantValues(t, getRecords(t, s, log, keys...), values...)
	wantValues(t, getRecords(t, s, log))
}

func largeRecordsComeBackUnchanged(t *testing.T, s store.Store) {
	receipts := records(store.Receipt, 4)
	var keys []store.RecordKey
	var values [][]byte
	for i := range receipts {
		receipts[i].Value = noise(byte(i), large)
		keys, values = append(keys, receipts[i].Key), append(values, receipts[i].Value)
	}
	must.OK(t, s.Records.Put(t.Context(), log, receipts))
	wantValues(t, getRecords(t, s, log, keys...), values...)
}

func recordsAreApart(t *testing.T, s store.Store) {
	index, receipt, mark := record(store.DedupRecord, 1), record(store.Receipt, 1), record(store.Mark, 1)
	must.OK(t, s.Records.Put(t.Context(), log, []store.Record{index, mark}))
	must.OK(t, s.Records.Put(t.Context(), sibling, []store.Record{receipt}))
	wantValues(t, getRecords(t, s, log, index.Key, receipt.Key, mark.Key), index.Value, nil, mark.Value)
	wantValues(t, getRecords(t, s, sibling, index.Key, receipt.Key, mark.Key), nil, receipt.Value, nil)
}

func stagesAreSeenInOrder(t *testing.T, s store.Store) {
	index, receipt := records(store.DedupRecord, 200), record(store.Receipt, 0)
	var keys []store.RecordKey
	var values, got [][]byte
	for _, r := range index {
		keys, values = append(keys, r.Key), append(values, r.Value)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	each(t, 2, func(role int) (err error) {
		if role == 0 {
			return s.Records.Put(ctx, log, index, []store.Record{receipt})
		}
		if _, err = s.Records.Await(ctx, log, receipt.Key); err == nil {
			got, err = s.Records.Get(ctx, log, keys)
		}
		return err
	})
	wantValues(t, got, values...)
}

func awaitReturnsTheReceipt(t *testing.T, s store.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	receipts := records(store.Receipt, 4)
	must.OK(t, s.Records.Put(ctx, log, receipts[:1]))
	// Several wait for each receipt: before, while and after it is written.
	each(t, racers, func(i int) error {
		if i == 0 {
			for j := 1; j < len(receipts); j++ {
				if err := s.Records.Put(ctx, log, receipts[j:j+1]); err != nil {
					return err
				}
				time.Sleep(5 * time.Millisecond)
			}
			return nil
		}
		want := receipts[i%len(receipts)]
		got, err := s.Records.Await(ctx, log, want.Key)
		if err == nil && !bytes.Equal(got, want.Value) {
			err = fmt.Errorf("the awaited value is %q, want %q", got, want.Value)
		}
		return err
	})
}

func awaitEndsWithItsContext(t *testing.T, s store.Store) {
	receipt := record(store.Receipt, 1)
	patient, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	each(t, 2, func(role int) error {
		if role == 0 {
			_, err := s.Records.Await(patient, log, receipt.Key)
			return err
		}
		// Neither another log's receipt nor another type of record is the one.
		time.Sleep(5 * time.Millisecond)
		err := errors.Join(
			s.Records.Put(patient, sibling, []store.Record{receipt}),
			s.Records.Put(patient, log, []store.Record{record(store.DedupRecord, 1)}))
		hasty, cancel := context.WithTimeout(patient, 50*time.Millisecond)
		defer cancel()
		if got, ended := s.Records.Await(hasty, log, receipt.Key); !errors.Is(ended, context.DeadlineExceeded) {
			err = errors.Join(err, fmt.Errorf("awaited %q, want the context's error", got), ended)
		}
		// The caller that gave up must not have taken the patient one with it.
		return errors.Join(err, s.Records.Put(patient, log, []store.Record{receipt}))
	})
}
