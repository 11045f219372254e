package sequencer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

// The most that one round takes. They keep the head well under the 400 KB of a
// DynamoDB item, and bound a round's memory. Any one ticket fits.
const (
	maxRoundTickets = 8000
	maxRoundEntries = 32768
	maxRoundBytes   = 32 << 20
)

// scan gathers the next round's batch, of at most room bytes.
// It always starts at the front of each shard, as a slow write can land behind
// any cursor. The last round has finished, so its receipts are there to be seen.
func (op *Operation) scan(ctx context.Context, room int) (*batch, error) {
	front, err := op.readShards(ctx, min(room, maxRoundBytes))
	items, b := front.Items, &batch{more: front.More, held: front.Held}
	if err != nil || len(items) == 0 {
		return b, err
	}
	var tickets []*ticket
	park := func(key store.QueueKey, why error) {
		if errors.Is(why, errors.ErrUnsupported) {
			op.logger.WarnContext(ctx, "leaving a queue item for a newer version", "item", key.String(), "cause", why.Error())
			return
		}
		op.logger.ErrorContext(ctx, "a queue item can't be logged; `kiln recover` lists it once it is parked", "item", key.String(), "cause", why.Error())
		b.parked = append(b.parked, key)
	}
	entries, size := 0, 0
	for _, stored := range items {
		item, err := logstore.DecodeItem(stored.Value)
		if err != nil {
			park(stored.Key, err)
			continue
		}
		if entries, size = entries+item.Count, size+item.Size; entries > maxRoundEntries || size > maxRoundBytes {
			b.more = true
			break
		}
		tickets = append(tickets, &ticket{key: stored.Key, item: item})
	}
	if !op.large && op.cost(tickets) > room {
		return nil, errLarge
	}
	scanned := len(tickets)
	if tickets, err = op.dropStale(ctx, tickets); err != nil {
		return nil, err
	}
	b.foundStale = len(tickets) < scanned
	if err := op.openAll(ctx, tickets); err != nil {
		return nil, err
	}
	now := op.env.Now()
	for _, t := range tickets {
		switch {
		case t.fault != nil:
			park(t.key, t.fault)
		case !op.head.Dedup && now.Sub(t.key.Time()) > logstore.ReceiptLife:
			park(t.key, errors.New("it is older than receipts live, so it may have been logged already"))
		case t.item.Count > logstore.MaxEntries(op.log.Kind):
			park(t.key, errors.New("its receipt would be too large to store"))
		default:
			b.tickets = append(b.tickets, t)
		}
	}
	if len(b.tickets) == 0 {
		return b, nil
	}
	op.metrics.Record(logstore.AgeMetric, max(now.Sub(b.tickets[0].key.Time()), 0).Seconds())
	if err := op.readBundle(ctx); err != nil || !op.head.Dedup {
		return b, err
	}
	var damaged []tlog.Hash
	if b.logged, damaged, err = op.stored.LookUpDedupKeys(ctx, b.dedupKeys()); len(damaged) > 0 {
		err = logstore.Haltf("the dedup record for the key %x is damaged; run `kiln recover`", damaged[0][:])
	}
	return b, err
}

// readShards returns the oldest items that aren't known to be stale, oldest
// first. Each shard has an equal share of the round, so none starves.
func (op *Operation) readShards(ctx context.Context, bytes int) (all logstore.Front, err error) {
	shards := op.head.Shards
	fronts := make([]logstore.Front, shards)
	err = wait.Each(ctx, fronts, shards, func(ctx context.Context, shard int, _ logstore.Front) (err error) {
		fronts[shard], err = op.stored.ReadFront(ctx, uint8(shard), maxRoundTickets/shards, bytes/shards, op.stale, op.env.Now)
		return err
	})
	if err != nil {
		return all, err
	}
	for _, f := range fronts {
		all = logstore.Front{Items: append(all.Items, f.Items...), More: all.More || f.More, Held: all.Held || f.Held}
	}
	slices.SortFunc(all.Items, func(a, b store.Item) int { return a.Key.Compare(b.Key) })
	return all, nil
}

// dropStale leaves out the items whose tickets have receipts. The same read asks for
// the tree's mark: without it, a missing receipt proves nothing.
func (op *Operation) dropStale(ctx context.Context, tickets []*ticket) ([]*ticket, error) {
	keys := make([]store.RecordKey, len(tickets), len(tickets)+1)
	for i, t := range tickets {
		keys[i] = logstore.ReceiptKey(t.item.Ticket)
	}
	logged, err := op.requireMark(ctx, op.tree.edge.Size(), keys...)
	if err != nil {
		return nil, err
	}
	var fresh []*ticket
	for i, t := range tickets {
		if logged[i] {
			op.stale[t.key] = t.item.Spilled
		} else {
			fresh = append(fresh, t)
		}
	}
	return fresh, nil
}

// openAll opens tickets, and reads the bodies of those that spilled concurrently.
func (op *Operation) openAll(ctx context.Context, tickets []*ticket) error {
	var spilled []*ticket
	for _, t := range tickets {
		if t.item.Spilled {
			spilled = append(spilled, t)
		} else if err := op.open(ctx, t); err != nil {
			return err
		}
	}
	return wait.Each(ctx, spilled, parallel, func(ctx context.Context, _ int, t *ticket) error { return op.open(ctx, t) })
}

// open fills in a ticket's entries, or its fault if it is damaged. Only a read that
// fails is an error.
func (op *Operation) open(ctx context.Context, t *ticket) (err error) {
	if t.entries, err = op.stored.Entries(ctx, t.key, t.item); errors.Is(err, logstore.ErrDamaged) {
		t.fault = err
		return nil
	}
	t.dedupKeys = make([]tlog.Hash, len(t.entries))
	for i, entry := range t.entries {
		key, attachments, err := op.log.Kind.Inspect(entry)
		if err != nil {
			t.fault = fmt.Errorf("entry %d: %w", i, err)
			break
		}
		t.dedupKeys[i], t.attachments = key, append(t.attachments, attachments...)
	}
	return err
}
