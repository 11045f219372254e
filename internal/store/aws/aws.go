// Package aws keeps Kiln's logs in one S3 bucket and three DynamoDB tables.
//
//	table    partition key           sort key    other attributes
//	queue    p: <log>_<shard>        k: item ID  v: value
//	state    k: <slot>#<log>                     v: value, n: version
//	records  k: <log>/<type><ID>                 v: value, t: expiry (receipts)
//
// Attribute names count towards an item's size, so they are one letter long.
// A state key starts with its slot so that a policy can grant one slot of every
// log. This layout is a stored format, and template.yaml depends on it.
//
// The SDK repeats a call whose reply was lost, and every write here is safe to
// repeat: it is either idempotent or conditional.
package aws

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// A call, with its retries, ends after a timeout. One attempt waits a part
	// of that for its reply to begin, which leaves time to try another
	// connection: those of a thawed Lambda are often dead.
	tableTimeout, tableAttempt   = 10 * time.Second, 3 * time.Second
	bucketTimeout, bucketAttempt = 30 * time.Second, 5 * time.Second

	maxAttempts = 5
	// maxConnections is for each service. A Lambda has 1,024 file descriptors.
	maxConnections = 320
)

// Names are the resources that hold a stack's logs.
type Names struct {
	Bucket, QueueTable, StateTable, RecordsTable string
}

// New returns the store. It makes no call, and starts no goroutine. It keeps
// cfg's HTTP client, unless that is the SDK's own, which it tunes.
func New(cfg aws.Config, names Names) store.Store {
	db := dynamodb.NewFromConfig(cfg, func(o *dynamodb.Options) {
		o.HTTPClient = pooled(cfg.HTTPClient, tableAttempt)
		o.Retryer = retryer()
	})
	return store.Store{
		Objects: objects{client: s3Client(cfg), bucket: names.Bucket, tags: true},
		Queue:   queue{table{db, names.QueueTable}},
		State:   state{table{db, names.StateTable}},
		Records: &records{table: table{db, names.RecordsTable}, firstPoll: map[string]time.Duration{}},
		// An item is written and deleted at $0.625 a million for each KB, and
		// read once or twice. Near 6 KiB, that passes the price of an S3 write.
		SpillOver: 6 << 10,
		Interval:  500 * time.Millisecond,
		// Each round leaves a version of the checkpoint for up to two days, and S3
		// throttles a bucket with millions for one key. This allows 346,000.
		MinInterval: 500 * time.Millisecond,
	}
}

func s3Client(cfg aws.Config, options ...func(*s3.Options)) *s3.Client {
	return s3.NewFromConfig(cfg, append(options, func(o *s3.Options) {
		o.HTTPClient = pooled(cfg.HTTPClient, bucketAttempt)
		// S3 answers 409 to a conditional write that raced another. Nothing is
		// decided by it, and the next attempt gets a 200 or a 412.
		o.Retryer = retryer(retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusConflict: {}}})
		// Put sends its checksum in a header, which needs no aws-chunked encoding.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		// A function's hand-built config would otherwise check no download.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenSupported
		o.DisableLogOutputChecksumValidationSkipped = true
		o.ContinueHeaderThresholdBytes = -1
	})...)
}

func pooled(client aws.HTTPClient, attempt time.Duration) aws.HTTPClient {
	if client == nil {
		client = awshttp.NewBuildableClient()
	}
	sdk, ok := client.(*awshttp.BuildableClient)
	if !ok {
		return client
	}
	return sdk.WithDialerOptions(func(d *net.Dialer) { d.Timeout = attempt }).
		WithTransportOptions(func(t *http.Transport) {
			t.MaxConnsPerHost, t.MaxIdleConnsPerHost, t.MaxIdleConns = maxConnections, maxConnections, maxConnections
			t.TLSHandshakeTimeout, t.ResponseHeaderTimeout = attempt, attempt
		})
}

func retryer(also ...retry.IsErrorRetryable) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		o.Retryables = append(o.Retryables, also...)
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			return backoff(attempt), nil
		})
		// All logs share a client, so a quota of retries would let one throttled
		// log use up the others'.
		o.RateLimiter = ratelimit.None
	})
}

// backoff returns how long to wait after the nth failure in a row: up to 25 ms
// at first, doubling to 800 ms.
func backoff(n int) time.Duration {
	most := 25 * time.Millisecond << min(max(n-1, 0), 5)
	return most/2 + rand.N(most/2)
}

// call makes one SDK call within a timeout, and marks throttling as ErrBusy.
func call[In, Out, Option any](ctx context.Context, timeout time.Duration, method func(context.Context, In, ...Option) (Out, error), in In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	out, err := method(ctx, in)
	return out, markBusy(err)
}

func markBusy(err error) error {
	reply, replied := errors.AsType[*awshttp.ResponseError](err)
	if retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() ||
		replied && reply.HTTPStatusCode() == http.StatusServiceUnavailable {
		return fmt.Errorf("%w: %w", store.ErrBusy, err)
	}
	return err
}

// damaged stands for a stored value that can't be unwrapped. It is no valid
// tile, item or record, so the caller's own check finds the damage, and halts
// or parks. An error would be retried for ever, and a miss would be a lie.
func damaged() []byte { return []byte("\xff\xffdamaged in storage") }
