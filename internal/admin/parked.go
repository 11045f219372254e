package admin

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
)

// A Parked describes a parked queue item.
type Parked struct {
	Key store.QueueKey
	// Entries is how many it holds, if that can be read.
	Entries int
	// Damage says why it can't be queued again, or is empty if it can.
	Damage string
	// Logged means that its ticket has a receipt, through another copy.
	Logged bool
}

// ListParked returns the log's parked items, oldest first.
func (l Log) ListParked(ctx context.Context) ([]Parked, error) {
	var all []Parked
	for items, err := range l.stored().Pages(ctx, store.Parked) {
		if err != nil {
			return nil, err
		}
		logged, err := l.stored().Logged(ctx, items)
		if err != nil {
			return nil, err
		}
		for i, stored := range items {
			item, _, err := l.openParked(ctx, stored)
			p := Parked{Key: stored.Key, Entries: item.Count, Logged: logged[i]}
			if errors.Is(err, logstore.ErrDamaged) {
				p.Damage = err.Error()
			} else if err != nil {
				return nil, err
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// enqueuedAs returns the key under which a parked item's body was spilled. With
// no such body, that is the parked key itself, under which there is none either.
func (l Log) enqueuedAs(ctx context.Context, key store.QueueKey) (store.QueueKey, error) {
	prefix := store.SpillPrefix(l.Config.Name)
	listed, err := l.Store.Objects.List(ctx, prefix+hex.EncodeToString(key.ID[:]), "", 1)
	if len(listed) == 0 {
		return key, err
	}
	return store.ParseQueueKey(strings.TrimPrefix(listed[0].Key, prefix))
}

func (l Log) openParked(ctx context.Context, stored store.Item) (logstore.Item, [][]byte, error) {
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

func (l Log) getParked(ctx context.Context, key store.QueueKey) (store.Item, error) {
	values, err := l.stored().Items(ctx, []store.QueueKey{key})
	if err != nil {
		return store.Item{}, err
	}
	if key.Shard != store.Parked || values[0] == nil {
		return store.Item{}, fmt.Errorf("no ticket is parked as %s; --parked lists them", key)
	}
	return store.Item{Key: key, Value: values[0]}, nil
}

// Requeue queues a parked ticket again, as a new copy of the same ticket.
func (l Log) Requeue(ctx context.Context, key store.QueueKey) error {
	if err := l.CheckUnsealed(ctx); err != nil {
		return err
	}
	stored, err := l.getParked(ctx, key)
	if err != nil {
		return err
	}
	item, entries, err := l.openParked(ctx, stored)
	if err != nil {
		return fmt.Errorf("%s can't be queued: %w", key, err)
	}
	var random [8]byte
	rand.Read(random[:])
	if err := l.stored().Enqueue(ctx, store.NewQueueKey(0, l.Now(), random), item.Ticket, entries); err != nil {
		return err
	}
	return l.Drop(ctx, key)
}

// Drop deletes a parked ticket for good.
func (l Log) Drop(ctx context.Context, key store.QueueKey) error {
	if _, err := l.getParked(ctx, key); err != nil {
		return err
	}
	body, err := l.enqueuedAs(ctx, key)
	if err != nil {
		return err
	}
	return l.stored().Remove(ctx, []store.QueueKey{key}, []store.QueueKey{body})
}
