package admin

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// ScanQueue shows each item in a log's queue, and whether its ticket has a receipt. It
// looks in every shard, as the log may once have had more, and stops at visit's error.
func ScanQueue(ctx context.Context, log logstore.LogStore, visit func(item store.Item, logged bool) error) error {
	for shard := range uint8(store.MaxShards) {
		if err := scanShard(ctx, log, shard, visit); err != nil {
			return err
		}
	}
	return nil
}

func scanShard(ctx context.Context, log logstore.LogStore, shard uint8, visit func(item store.Item, logged bool) error) error {
	return log.ScanShard(ctx, shard, func(items []store.Item, logged []bool) (err error) {
		for i := 0; i < len(items) && err == nil; i++ {
			err = visit(items[i], logged[i])
		}
		return err
	})
}

// A Parked describes a parked queue item.
type Parked struct {
	Key store.QueueKey
	// Entries is how many it holds, if that can be read.
	Entries int
	// Damage says why it can't be queued again, or is empty if it can.
	Damage string
	// Logged means that its ticket has a receipt, through another copy.
	Logged bool

	log    StoredLog
	stored store.Item
}

// ListParked returns the log's parked items, oldest first.
func (l StoredLog) ListParked(ctx context.Context) (all []Parked, err error) {
	err = scanShard(ctx, l.stored(), store.Parked, func(stored store.Item, logged bool) error {
		item, _, err := l.openParked(ctx, stored)
		p := Parked{Key: stored.Key, Entries: item.Count, Logged: logged, log: l, stored: stored}
		if errors.Is(err, logstore.ErrDamaged) {
			p.Damage, err = err.Error(), nil
		}
		all = append(all, p)
		return err
	})
	return all, err
}

// ChooseParked returns the parked tickets with the given keys, or all of them, oldest first.
// With requeue, it fails on a damaged ticket that keys names, and skips other damaged ones.
func (l StoredLog) ChooseParked(ctx context.Context, keys []store.QueueKey, all, requeue bool) ([]Parked, error) {
	parked, err := l.ListParked(ctx)
	if err == nil && requeue {
		if err = l.CheckUnsealed(ctx); err == nil {
			err = l.findInTree(ctx, parked)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		switch i := slices.IndexFunc(parked, func(p Parked) bool { return p.Key == key }); {
		case i < 0:
			return nil, fmt.Errorf("no ticket is parked as %s; `kiln recover --parked` lists them", key)
		case requeue && parked[i].Damage != "":
			return nil, fmt.Errorf("%s can't be queued: %s", key, parked[i].Damage)
		}
	}
	return slices.DeleteFunc(parked, func(p Parked) bool {
		return !all && !slices.Contains(keys, p.Key) || requeue && p.Damage != ""
	}), nil
}

// findInTree sets the Damage of each parked ticket that is in the tree already, as logging it
// again could bring back an erased body. Only salted entries identify their ticket, so it
// does nothing for other kinds.
func (l StoredLog) findInTree(ctx context.Context, parked []Parked) error {
	if l.Config.Kind.Traits().Salt == 0 || len(parked) == 0 {
		return nil
	}
	// A retry is the same ticket with other salts, so one copy in the tree counts for them all.
	copies, ticketOf := map[logstore.TicketID][]*Parked{}, map[tlog.Hash]logstore.TicketID{}
	for i, p := range parked {
		if p.Damage != "" {
			continue
		}
		item, entries, err := l.openParked(ctx, p.stored)
		if err != nil {
			return err
		} else if key, _, err := l.Config.Kind.Inspect(entries[0]); err == nil {
			copies[item.Ticket], ticketOf[key] = append(copies[item.Ticket], &parked[i]), item.Ticket
		}
	}
	head, err := l.stored().ReadHead(ctx)
	if err != nil {
		return err
	} else if head.Version == "" {
		return errors.New("the log has no head, so nothing shows which tickets it has logged; run `kiln recover` first")
	}
	return l.audit(ctx, head.After.Merkle(), func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			if ticket, ok := ticketOf[leaf.Key]; ok {
				for _, p := range copies[ticket] {
					p.Damage = fmt.Sprintf("it is logged already, from index %d on; drop it", first+int64(i))
				}
			}
		}
		return nil
	})
}

// enqueuedAs returns the key under which a parked item's body was spilled. With
// no such body, that is the parked key itself, under which there is none either.
func (l StoredLog) enqueuedAs(ctx context.Context, key store.QueueKey) (store.QueueKey, error) {
	prefix := store.SpillPrefix(l.Config.Name)
	listed, err := l.Store.Objects.List(ctx, prefix+hex.EncodeToString(key.ID[:]), "", 1)
	if len(listed) == 0 {
		return key, err
	}
	return store.ParseQueueKey(strings.TrimPrefix(listed[0].Key, prefix))
}

func (l StoredLog) openParked(ctx context.Context, stored store.Item) (logstore.Item, [][]byte, error) {
	item, err := logstore.DecodeItem(stored.Value)
	if err == nil && item.Spilled {
		stored.Key, err = l.enqueuedAs(ctx, stored.Key)
	}
	if err != nil {
		return item, nil, err
	}
	entries, err := l.stored().Entries(ctx, stored.Key, item)
	return item, entries, err
}

// Requeue queues a parked ticket again, as a new copy of the same ticket.
func (p Parked) Requeue(ctx context.Context) error {
	l := p.log
	if err := l.CheckUnsealed(ctx); err != nil {
		return err
	}
	item, entries, err := l.openParked(ctx, p.stored)
	if err != nil {
		return fmt.Errorf("%s can't be queued: %w", p.Key, err)
	}
	var random [8]byte
	rand.Read(random[:])
	if err := l.stored().Enqueue(ctx, store.NewQueueKey(0, l.Now(), random), item.Ticket, entries); err != nil {
		return err
	}
	return p.Drop(ctx)
}

// Drop deletes a parked ticket for good.
func (p Parked) Drop(ctx context.Context) error {
	body, err := p.log.enqueuedAs(ctx, p.Key)
	if err != nil {
		return err
	}
	return p.log.stored().RemoveItems(ctx, []store.QueueKey{p.Key}, []store.QueueKey{body})
}
