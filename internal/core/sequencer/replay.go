package sequencer

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
)

// A LookUp returns where the entries with some dedup keys were first logged.
type LookUp func(ctx context.Context, keys []tlog.Hash) (map[tlog.Hash]logstore.Position, error)

// replay finishes the head's round, which may have been cut short anywhere after
// its commit. With an empty manifest, that only brings the checkpoint up to date.
func (op *Operation) replay(ctx context.Context) error {
	b, err := op.reserve(ctx, op.readManifest)
	if err != nil {
		return err
	}
	defer b.release()
	p, err := op.replan(ctx, b, func(ctx context.Context, keys []tlog.Hash) (map[tlog.Hash]logstore.Position, error) {
		// A damaged record may be the round's own, which is written again below. If
		// it is an earlier round's, the tree comes out different.
		found, _, err := op.stored.LookUpDedupKeys(ctx, keys)
		return found, err
	})
	if err == nil {
		err = op.keepSigned(ctx, p.outcomes)
	}
	if err != nil {
		return err
	}
	return op.finish(ctx, b, p, false)
}

// Replayable reports whether a head's round has its queue items, and comes out
// the same when it is planned again. It writes nothing. A [logstore.Halt] is about
// the tree before that round.
func Replayable(ctx context.Context, log *config.Log, backend store.Store, head logstore.Head, lookUp LookUp) (bool, error) {
	op := &Operation{log: log, stored: logstore.New(backend, log), head: head, large: true}
	b, err := op.readManifest(ctx, largeRound)
	if err == nil && len(b.tickets) > 0 {
		if err := op.readTree(ctx); err != nil {
			return false, err
		}
		_, err = op.replan(ctx, b, lookUp)
	}
	if logstore.IsHalt(err) {
		return false, nil
	}
	return err == nil, err
}

// replan plans the head's round again, and halts unless it comes out the same.
func (op *Operation) replan(ctx context.Context, b *batch, lookUp LookUp) (_ plan, err error) {
	if len(b.tickets) > 0 {
		if err = op.readBundle(ctx); err == nil && op.head.Dedup {
			b.logged, err = lookUp(ctx, b.dedupKeys())
		}
		if err != nil {
			return plan{}, err
		}
	}
	p := planRound(op.log.Kind, op.head.Dedup, op.tree, b, op.head.Timestamp)
	if p.tree.Tree != op.head.After {
		return plan{}, logstore.Haltf("round %d gives another tree when it is replayed, so its queue items or the dedup records have changed; %s", op.head.Counter, runRecover)
	}
	return p, nil
}

// readManifest reads the batch of the head's round, within room bytes of memory.
func (op *Operation) readManifest(ctx context.Context, room int) (*batch, error) {
	var tickets []*ticket
	// An item's size shows only once it is read, so no read may be of too many.
	for keys := range slices.Chunk(op.head.Manifest, max(room/(op.stored.Store.SpillOver+1), 1)) {
		values, err := op.stored.Items(ctx, keys)
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			if values[i] == nil {
				return nil, op.unreadable(key, errors.New("it is missing"))
			}
			item, err := logstore.DecodeItem(values[i])
			if err != nil {
				return nil, op.unreadable(key, err)
			}
			tickets = append(tickets, &ticket{key: key, item: item})
		}
		if !op.large && op.cost(tickets) > room {
			return nil, errLarge
		}
	}
	if err := op.openAll(ctx, tickets); err != nil {
		return nil, err
	}
	for _, t := range tickets {
		if t.fault != nil {
			return nil, op.unreadable(t.key, t.fault)
		}
	}
	return &batch{tickets: tickets, parked: op.head.Parked}, nil
}

// unreadable is the error for an item of the manifest, which is never parked.
func (op *Operation) unreadable(key store.QueueKey, why error) error {
	if errors.Is(why, errors.ErrUnsupported) {
		return why
	}
	return logstore.Haltf("round %d needs the queue item %s, and %v; %s", op.head.Counter, key, why, runRecover)
}
