package sequencer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

// maxLead is how far a public timestamp may run ahead of the clock.
const maxLead = time.Minute

// round takes a batch from its plan to its receipts. next is the head, with any
// change of keys or shards. resign asks for a checkpoint though nothing is added.
func (op *Operation) round(ctx context.Context, b *batch, next logstore.Head, resign bool) error {
	began := time.Now()
	timestamp, err := op.nextTimestamp()
	if err != nil {
		return err
	}
	if op.log.Kind.Traits().Dated {
		timestamp = op.date(ctx, b)
	}
	p := planRound(op.log.Kind, op.head.Dedup, op.tree, b, timestamp)

	// This one write decides the round. Nothing of it is shown or signed before:
	// a sequencer that loses here leaves no trace. One that crashes just after
	// leaves a manifest, which the next load replays.
	drafted, discard := op.draftTiles(p)
	defer discard()
	if err := op.commit(ctx, next, b, p, timestamp, resign); err != nil {
		return err
	}
	drafted()

	// Our own commit shows that no head lists the stale items, and that none ever
	// will: whoever builds on it sees their receipts.
	stale := op.stale
	op.stale = make(logstore.StaleItems, len(b.tickets))
	if err := wait.All(
		func() error { return op.finish(ctx, b, p, resign) },
		func() error { return op.stored.RemoveStale(ctx, stale) },
	); err != nil {
		return err
	}
	op.metrics.Record(roundsMetric, 1)
	op.metrics.Record(secondsMetric, time.Since(began).Seconds())
	op.logger.DebugContext(ctx, "finished a round", "round", op.head.Counter, "tickets", len(b.tickets), "size", op.head.After.Size)
	return nil
}

// finish does all that follows from a commit. A replay runs it too, so each step
// may already have been done, in part or whole, by anyone.
func (op *Operation) finish(ctx context.Context, b *batch, p plan, resign bool) error {
	// A writer who has a receipt must find its entries counted.
	if err := op.countUsage(ctx, b); err != nil {
		return err
	}
	// Tiles come first, so that a checkpoint never names one that is missing.
	if err := op.writeTiles(ctx, p); err != nil {
		// The bundle that the last round superseded may be all that takes this one's room.
		if errors.Is(err, store.ErrFull) && op.findHeldPartials(ctx, true) == nil {
			err = errors.Join(err, removeSuperseded(ctx, op.stored, op.partials.list, op.head.Before.Size))
		}
		return err
	}
	if resign || op.unsigned || op.published.Tree.N < op.head.After.Size {
		if err := op.publish(ctx, p); err != nil {
			return err
		}
	}
	if err := op.trimPartials(ctx, p); err != nil {
		op.logger.WarnContext(ctx, "superseded partial tiles could not be deleted early", "error", err)
	}
	// Records come last: whoever sees one may count on a published checkpoint.
	if err := op.writeRecords(ctx, p); err != nil {
		return err
	}
	if err := op.stored.Park(ctx, b.parked); err != nil {
		return err
	}
	op.tree = p.tree.kept()
	for _, t := range b.tickets {
		op.stale[t.key] = t.item.Spilled
	}
	return nil
}

// nextTimestamp is later than the head's, whatever the clock says.
func (op *Operation) nextTimestamp() (int64, error) {
	now := op.env.Now().UnixMilli()
	timestamp := max(now, op.head.Timestamp+1)
	if lead := time.Duration(timestamp-now) * time.Millisecond; op.log.Kind.Traits().Timestamped && lead > maxLead {
		return 0, logstore.WithProblem(fmt.Errorf("waiting for the clock, which is %v behind the log's last timestamp", lead), wrongClock)
	}
	return timestamp, nil
}

// date is the timestamp of a kind that dates its leaves. Those never go back, so a
// time far ahead would stand for all later entries. The frontends' clocks, which
// dated the tickets, must therefore agree that the time has come.
func (op *Operation) date(ctx context.Context, b *batch) int64 {
	now := op.env.Now()
	var agreed int64
	for _, t := range b.tickets {
		agreed = max(agreed, min(now.UnixMilli(), t.key.Time().Add(maxLead).UnixMilli()))
	}
	timestamp := max(agreed, op.head.Timestamp+1)
	// Waiting for the clock could stop the log for years.
	if lead := time.UnixMilli(timestamp).Sub(now); lead > maxLead && len(b.tickets) > 0 {
		op.logger.ErrorContext(ctx, "entries are dated ahead of the clock, as their times can't go back; check the clock", "ahead", lead.Round(time.Second).String())
	}
	return timestamp
}

func (op *Operation) commit(ctx context.Context, next logstore.Head, b *batch, p plan, timestamp int64, resign bool) error {
	next.Before, next.After, next.Timestamp = op.head.After, p.tree.Tree, timestamp
	next.Parked, next.Manifest = b.parked, make(logstore.QueueKeys, len(b.tickets))
	for i, t := range b.tickets {
		next.Manifest[i] = t.key
	}
	added := next.After.Size - next.Before.Size
	if resign || added > 0 {
		next.Signed = op.env.Now().UnixMilli()
	}
	if err := op.writeHead(ctx, next); err != nil {
		return err
	}
	op.metrics.Record(entriesMetric, float64(added))
	if len(b.parked) > 0 {
		op.metrics.Record(parkedMetric, float64(len(b.parked)))
	}
	return nil
}

// writeHead writes the head, on condition that nobody has since we saw it.
func (op *Operation) writeHead(ctx context.Context, next logstore.Head) error {
	head, err := op.stored.WriteHead(ctx, next)
	if err == nil {
		op.head = head
	}
	return err
}

// countUsage adds the head's round to the day's count, if the log has a cap. Repeats
// count too, since they cost money too.
func (op *Operation) countUsage(ctx context.Context, b *batch) error {
	if op.log.DailyEntries == 0 || len(b.tickets) == 0 {
		return nil
	}
	var entries int64
	for _, t := range b.tickets {
		entries += int64(len(t.entries))
	}
	return op.stored.CountRound(ctx, op.head, entries, op.env.Now)
}
