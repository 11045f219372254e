package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kiln-log/kiln/internal/store"
)

type queue struct{ table }

func queueKey(log string, key store.QueueKey) item {
	return item{"p": text(log + "_" + strconv.Itoa(int(key.Shard))), "k": binary(key.ID[:])}
}

func queueKeyOf(it item) (store.QueueKey, error) {
	partition, id := textOf(it, "p"), binaryOf(it, "k")
	shard, err := strconv.ParseUint(partition[strings.LastIndexByte(partition, '_')+1:], 10, 8)
	key := store.QueueKey{Shard: uint8(shard)}
	if err != nil || len(id) != len(key.ID) {
		return key, fmt.Errorf("the item with p = %q and k = %x (in hex) is not one of Kiln's; delete it", partition, id)
	}
	copy(key.ID[:], id)
	return key, nil
}

func (q queue) Put(ctx context.Context, log string, queued store.Item) error {
	it := queueKey(log, queued.Key)
	it["v"] = binary(queued.Value)
	_, err := call(ctx, tableTimeout, q.client.PutItem, &dynamodb.PutItemInput{TableName: &q.name, Item: it})
	return q.wrap("writing", err)
}

func (q queue) Scan(ctx context.Context, log string, after store.QueueKey, limit int) (items []store.Item, next store.QueueKey, done bool, err error) {
	start := queueKey(log, after)
	out, err := call(ctx, tableTimeout, q.client.Query, &dynamodb.QueryInput{
		TableName:                 &q.name,
		KeyConditionExpression:    new("p = :p AND k > :k"),
		ExpressionAttributeValues: item{":p": start["p"], ":k": start["k"]},
		ConsistentRead:            new(true),
		Limit:                     new(int32(min(limit, math.MaxInt32))),
	})
	if err != nil {
		return nil, after, false, q.wrap("scanning", err)
	}
	next = after
	for _, it := range out.Items {
		if next, err = queueKeyOf(it); err != nil {
			return nil, after, false, q.wrap("scanning", err)
		}
		items = append(items, store.Item{Key: next, Value: valueOf(it)})
	}
	// Only a missing LastEvaluatedKey ends a shard. An empty page doesn't.
	if len(out.LastEvaluatedKey) == 0 {
		return items, next, true, nil
	}
	next, err = queueKeyOf(out.LastEvaluatedKey)
	return items, next, false, q.wrap("scanning", err)
}

func (q queue) Get(ctx context.Context, log string, keys []store.QueueKey) ([][]byte, error) {
	return get(ctx, q.table, keys, func(k store.QueueKey) item { return queueKey(log, k) }, queueKeyOf)
}

func (q queue) Delete(ctx context.Context, log string, keys []store.QueueKey) error {
	return write(ctx, q.table, distinct(keys), func(k store.QueueKey) types.WriteRequest {
		return types.WriteRequest{DeleteRequest: &types.DeleteRequest{Key: queueKey(log, k)}}
	})
}

type state struct{ table }

func stateKey(log string, slot store.Slot) item { return item{"k": text(string(slot) + "#" + log)} }

func (s state) Get(ctx context.Context, log string, slot store.Slot) ([]byte, string, error) {
	out, err := call(ctx, tableTimeout, s.client.GetItem, &dynamodb.GetItemInput{
		TableName: &s.name, Key: stateKey(log, slot), ConsistentRead: new(true),
	})
	if err != nil || len(out.Item) == 0 {
		return nil, "", s.wrap("reading", err)
	}
	version := textOf(out.Item, "n")
	if version == "" {
		// An empty version would tell the caller that the item is absent.
		return nil, "", s.wrap("reading", fmt.Errorf("item %s#%s has no version in its attribute n; restore or delete it", slot, log))
	}
	return binaryOf(out.Item, "v"), version, nil
}

func (s state) Swap(ctx context.Context, log string, slot store.Slot, old, version string, value []byte) error {
	it := stateKey(log, slot)
	it["n"] = text(version)
	if len(value) > 0 {
		it["v"] = binary(value)
	}
	// No other write has this version. If it is there already, an earlier
	// attempt of this call took effect and nothing has been written since, so
	// writing the same item again changes nothing.
	condition, versions := "attribute_not_exists(k) OR n = :new", item{":new": it["n"]}
	if old != "" {
		condition, versions[":old"] = "n = :old OR n = :new", text(old)
	}
	_, err := call(ctx, tableTimeout, s.client.PutItem, &dynamodb.PutItemInput{
		TableName: &s.name, Item: it, ConditionExpression: &condition, ExpressionAttributeValues: versions,
	})
	if errorCode(err) == "ConditionalCheckFailedException" {
		err = store.ErrConflict
	}
	return s.wrap("writing "+string(slot)+"#"+log+" to", err)
}

// A poll costs as much as 37 ms of a waiting add-entry. For waits that are
// spread over a round, the sum of the two is least with polls about 120 ms apart.
const (
	initialFirstPoll           = 400 * time.Millisecond
	minFirstPoll, maxFirstPoll = 10 * time.Millisecond, 2 * time.Second
	minPollGap, maxPollGap     = 100 * time.Millisecond, time.Second
)

// A writer that comes after a lull is likely to get a round to itself, at once. Its
// wait is then much the same each time, and polls cost little beside that round. So
// it polls closely, from when two writes to S3 could be over. A new instance
// doesn't, as it may be one of thousands that a flood has started.
const (
	lull                  = 5 * time.Second
	eagerFrom, eagerUntil = 200 * time.Millisecond, 600 * time.Millisecond
	eagerGap              = 5 * time.Millisecond
)

type records struct {
	table

	mu sync.Mutex
	// firstPoll is how long Await waits, for each log, before it first looks.
	firstPoll map[string]time.Duration
	// awaitedAt holds, by log, when Await was last called.
	awaitedAt sync.Map
}

func recordKey(log string, key store.RecordKey) item {
	return item{"k": binary(slices.Concat([]byte(log), []byte{'/', byte(key.Type)}, key.ID[:]))}
}

func recordKeyOf(it item) (key store.RecordKey, err error) {
	b := binaryOf(it, "k")
	id := len(b) - len(key.ID)
	if id < 1 {
		return key, fmt.Errorf("DynamoDB returned the key %x, which wasn't asked for", b)
	}
	return store.RecordKey{Type: store.RecordType(b[id-1]), ID: [32]byte(b[id:])}, nil
}

func (r *records) Get(ctx context.Context, log string, keys []store.RecordKey) ([][]byte, error) {
	return get(ctx, r.table, keys, func(k store.RecordKey) item { return recordKey(log, k) }, recordKeyOf)
}

func (r *records) Put(ctx context.Context, log string, stages ...[]store.Record) error {
	for _, stage := range stages {
		err := write(ctx, r.table, stage, func(record store.Record) types.WriteRequest {
			it := recordKey(log, record.Key)
			it["v"] = binary(record.Value)
			if record.Key.Type == store.Receipt && !record.Expires.IsZero() {
				// Rounded up, so that it never goes early.
				it["t"] = &types.AttributeValueMemberN{Value: strconv.FormatInt(record.Expires.Unix()+1, 10)}
			}
			return types.WriteRequest{PutRequest: &types.PutRequest{Item: it}}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Await polls with eventually consistent reads, at half price. A receipt never
// changes, so a stale read or a failed one only means another poll.
func (r *records) Await(ctx context.Context, log string, key store.RecordKey) ([]byte, error) {
	in := &dynamodb.GetItemInput{TableName: &r.name, Key: recordKey(log, key)}
	start, gap := time.Now(), r.scaleFirstPoll(log, 1)
	last, known := r.awaitedAt.Swap(log, start)
	eager := known && start.Sub(last.(time.Time)) > lull
	if eager {
		gap = min(gap, eagerFrom)
	}
	var failure error
	for first := true; store.Pause(ctx, gap) == nil; first = false {
		out, err := call(ctx, tableTimeout, r.client.GetItem, in)
		if err == nil && len(out.Item) > 0 {
			// These steps balance when one wait in four ends at its first poll.
			step := 1.05
			if first {
				step = 0.86
			}
			if !eager {
				r.scaleFirstPoll(log, step)
			}
			return valueOf(out.Item), nil
		}
		if ctx.Err() == nil {
			failure = r.wrap("polling", err)
		}
		gap = min(max(time.Since(start)/6, minPollGap), maxPollGap)
		if eager && time.Since(start) < eagerUntil {
			gap = eagerGap
		}
	}
	return nil, errors.Join(ctx.Err(), failure)
}

// scaleFirstPoll multiplies a log's wait before the first poll, and returns it.
func (r *records) scaleFirstPoll(log string, by float64) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	wait := cmp.Or(r.firstPoll[log], initialFirstPoll)
	r.firstPoll[log] = min(max(time.Duration(float64(wait)*by), minFirstPoll), maxFirstPoll)
	return r.firstPoll[log]
}
