package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kiln-log/kiln/internal/store"
)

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
	wait, ok := r.firstPoll[log]
	if !ok {
		wait = initialFirstPoll
	}
	r.firstPoll[log] = min(max(time.Duration(float64(wait)*by), minFirstPoll), maxFirstPoll)
	return r.firstPoll[log]
}
