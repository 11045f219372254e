package sequencer

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// signers is how many results are signed at once. A pass over them ends early
	// once as many have failed, and the next starts after signPause.
	signers   = 16
	signPause = 100 * time.Millisecond
)

// writeRecords writes a round's dedup records, then its receipts, then its mark.
// A ticket's receipt is written as soon as its results are signed, so a key that
// fails now and then costs only the signatures that failed.
func (op *Operation) writeRecords(ctx context.Context, p plan) error {
	for dedup, left := p.dedup, p.outcomes; len(left) > 0; dedup = nil {
		signed, signErr := op.attest(ctx, left)
		if signErr != nil && signed == 0 {
			return signErr
		}
		var receipts, mark []store.Record
		var unsigned []outcome
		now := op.env.Now()
		for _, o := range left {
			if signErr != nil && slices.ContainsFunc(o.results, lacksAttestation) {
				unsigned = append(unsigned, o)
			} else {
				receipts = append(receipts, logstore.NewReceipt(o.ticket.item.Ticket, o.results, now))
			}
		}
		if left = unsigned; len(left) == 0 {
			mark = append(mark, logstore.NewMark(op.head.Epoch, op.head.After.Size))
		}
		if err := op.stored.PutRecords(ctx, dedup, receipts, mark); err != nil {
			return err
		}
		if len(left) > 0 {
			_ = wait.For(ctx, signPause) // The next pass meets an ended context.
		}
	}
	return nil
}

func lacksAttestation(r kind.Result) bool { return r.Attestation == nil }

// attest makes one pass at signing the results that aren't yet, for a kind that
// does, and returns how many it signed. The entries are published.
func (op *Operation) attest(ctx context.Context, outcomes []outcome) (int64, error) {
	attester, ok := op.log.Kind.(kind.Attester)
	if !ok {
		return 0, nil
	}
	key := op.keys.mainKey(op.head)
	var signed, failed atomic.Int64
	var g errgroup.Group
	g.SetLimit(signers)
	for _, o := range outcomes {
		for i, r := range o.results {
			if !lacksAttestation(r) || failed.Load() >= signers {
				continue
			}
			g.Go(func() error {
				attestation, err := attester.Attest(ctx, key, o.ticket.entries[i], r.Index, o.timestamps[i])
				if err != nil {
					failed.Add(1)
					return fmt.Errorf("signing the results of round %d: %w", op.head.Counter, err)
				}
				o.results[i].Attestation = attestation
				signed.Add(1)
				return nil
			})
		}
	}
	err := g.Wait()
	return signed.Load(), logstore.WithProblem(err, cannotSign)
}

// keepSigned reuses the results that an earlier try at a round signed and stored.
func (op *Operation) keepSigned(ctx context.Context, outcomes []outcome) error {
	if _, attests := op.log.Kind.(kind.Attester); !attests || len(outcomes) == 0 {
		return nil
	}
	keys := make([]store.RecordKey, len(outcomes))
	for i, o := range outcomes {
		keys[i] = logstore.ReceiptKey(o.ticket.item.Ticket)
	}
	receipts, err := op.stored.Records(ctx, keys)
	sameIndex := func(a, b kind.Result) bool { return a.Index == b.Index }
	for i, receipt := range receipts {
		// One that is absent or damaged has no results, and is made afresh.
		if earlier, _ := logstore.DecodeReceipt(receipt); slices.EqualFunc(earlier, outcomes[i].results, sameIndex) {
			copy(outcomes[i].results, earlier)
		}
	}
	return err
}
