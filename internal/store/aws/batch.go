package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// DynamoDB's limits on one BatchGetItem and one BatchWriteItem.
	maxGets, maxWrites = 100, 25
	// maxBatches is how many batches of one read or write are in flight at once.
	maxBatches = 64
	// maxStalls is how often in a row a batch may be turned away whole.
	maxStalls = 8
)

type item = map[string]types.AttributeValue

func text(s string) types.AttributeValue   { return &types.AttributeValueMemberS{Value: s} }
func binary(b []byte) types.AttributeValue { return &types.AttributeValueMemberB{Value: b} }

func textOf(it item, name string) string {
	if s, ok := it[name].(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func binaryOf(it item, name string) []byte {
	if b, ok := it[name].(*types.AttributeValueMemberB); ok {
		return b.Value
	}
	return nil
}

// valueOf returns the value of a queue item or a record, which is never empty.
func valueOf(it item) []byte {
	if v := binaryOf(it, "v"); len(v) > 0 {
		return v
	}
	return damaged()
}

// A table reads and writes any number of items, within DynamoDB's limits.
type table struct {
	client *dynamodb.Client
	name   string
}

func (t table) wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s table %s: %w", doing, t.name, err)
}

// get reads consistently, and returns the value for each key, or nil if absent.
// DynamoDB answers in any order, so keyOf must give back an item's key.
func get[K comparable](ctx context.Context, t table, keys []K, encode func(K) item, keyOf func(item) (K, error)) ([][]byte, error) {
	var mu sync.Mutex
	found := map[K][]byte{}
	err := inBatches(ctx, distinct(keys), maxGets, encode, func(ctx context.Context, batch []item) ([]item, error) {
		out, err := call(ctx, tableTimeout, t.client.BatchGetItem, &dynamodb.BatchGetItemInput{
			RequestItems: map[string]types.KeysAndAttributes{t.name: {Keys: batch, ConsistentRead: new(true)}},
		})
		if err != nil {
			return nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, it := range out.Responses[t.name] {
			key, err := keyOf(it)
			if err != nil {
				return nil, err
			}
			found[key] = valueOf(it)
		}
		return out.UnprocessedKeys[t.name].Keys, nil
	})
	if err != nil {
		return nil, t.wrap("reading", err)
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = found[key]
	}
	return values, nil
}

// write makes one put or delete for each of all, whose keys are distinct.
func write[T any](ctx context.Context, t table, all []T, encode func(T) types.WriteRequest) error {
	return t.wrap("writing", inBatches(ctx, all, maxWrites, encode, func(ctx context.Context, batch []types.WriteRequest) ([]types.WriteRequest, error) {
		out, err := call(ctx, tableTimeout, t.client.BatchWriteItem, &dynamodb.BatchWriteItemInput{
			RequestItems: map[string][]types.WriteRequest{t.name: batch},
		})
		if err != nil {
			return nil, err
		}
		return out.UnprocessedItems[t.name], nil
	}))
}

// inBatches sends everything, in parallel batches of the given size. send
// returns the part of its batch that DynamoDB left unprocessed.
func inBatches[T, R any](ctx context.Context, all []T, size int, encode func(T) R, send func(context.Context, []R) ([]R, error)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxBatches)
	for part := range slices.Chunk(all, size) {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			batch := make([]R, len(part))
			for i, v := range part {
				batch[i] = encode(v)
			}
			return drain(ctx, batch, send)
		})
	}
	return group.Wait()
}

// drain sends a batch until nothing is left of it. It is patient with
// throttling, because giving up ends a round whose replay costs more writes.
func drain[R any](ctx context.Context, batch []R, send func(context.Context, []R) ([]R, error)) error {
	for tries, stalls := 1, 0; ; tries++ {
		left, err := send(ctx, batch)
		switch {
		case errors.Is(err, store.ErrBusy):
			stalls++
		case err != nil || len(left) == 0:
			return err
		case len(left) < len(batch):
			batch, stalls = left, 0
		default:
			err = fmt.Errorf("%w: DynamoDB leaves %d items unprocessed", store.ErrBusy, len(left))
			stalls++
		}
		if stalls == maxStalls {
			return err
		}
		if err := store.Pause(ctx, backoff(min(tries, 3)+stalls)); err != nil {
			return err
		}
	}
}

// distinct drops repeats, which DynamoDB refuses within a batch.
func distinct[K comparable](keys []K) []K {
	seen := make(map[K]bool, len(keys))
	return slices.DeleteFunc(slices.Clone(keys), func(k K) bool {
		repeat := seen[k]
		seen[k] = true
		return repeat
	})
}
