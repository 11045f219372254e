package aws_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kiln-log/kiln/internal/store"
	awsstore "github.com/kiln-log/kiln/internal/store/aws"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A script answers the SDK with no network, so it can run on virtual time.
type script func(r *http.Request, body []byte) (status int, reply string)

func (s script) Do(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	status, reply := s(r, body)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply))}, nil
}

func scripted(s script) store.Store {
	return awsstore.New(aws.Config{
		Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1"), HTTPClient: s,
		Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	}, awsstore.Names{Bucket: "bucket", QueueTable: "queue", StateTable: "state", RecordsTable: "records"})
}

// everyCall returns the error of each method but Await.
func everyCall(ctx context.Context, s store.Store) map[string]error {
	errs := map[string]error{
		"Objects.Delete": s.Objects.Delete(ctx, []string{"a"}),
		"Queue.Put":      s.Queue.Put(ctx, "demo", store.Item{Value: []byte{1}}),
		"Queue.Delete":   s.Queue.Delete(ctx, "demo", []store.QueueKey{{}}),
		"State.Swap":     s.State.Swap(ctx, "demo", store.Head, "", "1", nil),
		"Records.Put":    s.Records.Put(ctx, "demo", []store.Record{{Value: []byte{1}}}),
	}
	_, _, errs["Objects.Get"] = s.Objects.Get(ctx, "a")
	_, errs["Objects.Put"] = s.Objects.Put(ctx, "a", store.Object{}, "")
	_, errs["Objects.List"] = s.Objects.List(ctx, "a", "", 1)
	_, _, _, errs["Queue.Scan"] = s.Queue.Scan(ctx, "demo", store.QueueKey{}, 1)
	_, errs["Queue.Get"] = s.Queue.Get(ctx, "demo", []store.QueueKey{{}})
	_, _, errs["State.Get"] = s.State.Get(ctx, "demo", store.Head)
	_, errs["Records.Get"] = s.Records.Get(ctx, "demo", []store.RecordKey{{}})
	return errs
}

func TestThrottlingIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scripted(func(r *http.Request, _ []byte) (int, string) {
			if r.Header.Get("X-Amz-Target") == "" {
				return http.StatusServiceUnavailable, `<Error><Code>SlowDown</Code></Error>`
			}
			return http.StatusBadRequest, `{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`
		})
		for method, err := range everyCall(t.Context(), s) {
			if !errors.Is(err, store.ErrBusy) {
				t.Errorf("%s gave %v", method, err)
			}
		}
	})
}

func TestEveryCallTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scripted(func(r *http.Request, _ []byte) (int, string) {
			<-r.Context().Done()
			return 0, ""
		})
		for method, err := range everyCall(t.Context(), s) {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s gave %v", method, err)
			}
		}
	})
}

func TestKeysThatStayUnprocessedAreNoMiss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scripted(func(_ *http.Request, body []byte) (int, string) {
			return http.StatusOK, strings.Replace(string(body), "RequestItems", "UnprocessedKeys", 1)
		})
		if values, err := s.Records.Get(t.Context(), "demo", []store.RecordKey{{}}); !errors.Is(err, store.ErrBusy) {
			t.Errorf("got %v, %v", values, err)
		}
	})
}

func TestAnEmptyPageEndsNothing(t *testing.T) {
	last := store.QueueKey{Shard: 3, ID: [16]byte{9}}
	s := scripted(func(r *http.Request, _ []byte) (int, string) {
		switch {
		case r.Header.Get("X-Amz-Target") != "":
			return http.StatusOK, fmt.Sprintf(`{"Items":[],"LastEvaluatedKey":{"p":{"S":"demo_3"},"k":{"B":%q}}}`, base64.StdEncoding.EncodeToString(last.ID[:]))
		case r.URL.Query().Get("continuation-token") == "more":
			return http.StatusOK, `<ListBucketResult><Contents><Key>ab</Key></Contents></ListBucketResult>`
		}
		return http.StatusOK, `<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken></ListBucketResult>`
	})
	if _, next, done, err := s.Queue.Scan(t.Context(), "demo", store.QueueKey{Shard: 3}, 10); next != last || done || err != nil {
		t.Errorf("Scan gave %v, %v, %v", next, done, err)
	}
	if listed, err := s.Objects.List(t.Context(), "a", "", 10); len(listed) != 1 || err != nil {
		t.Errorf("List gave %v, %v", listed, err)
	}
}

func TestOnlyReceiptsExpire(t *testing.T) {
	var sent struct {
		RequestItems map[string][]struct {
			PutRequest struct{ Item map[string]struct{ N string } }
		}
	}
	s := scripted(func(_ *http.Request, body []byte) (int, string) {
		_ = json.Unmarshal(body, &sent)
		return http.StatusOK, `{}`
	})
	must.OK(t, s.Records.Put(t.Context(), "demo", []store.Record{
		{Key: store.RecordKey{Type: store.Receipt}, Value: []byte{1}, Expires: time.Unix(1e9, 5)},
		{Key: store.RecordKey{Type: store.DedupRecord}, Value: []byte{1}, Expires: time.Unix(1e9, 5)},
	}))
	puts := sent.RequestItems["records"]
	if receipt, index := puts[0].PutRequest.Item["t"].N, puts[1].PutRequest.Item["t"].N; receipt != "1000000001" || index != "" {
		t.Errorf("the receipt expires at %q, and the dedup record at %q", receipt, index)
	}
}

func TestAwaitIsCheapAndPrompt(t *testing.T) {
	for name, c := range map[string]struct{ least, spread time.Duration }{
		"idle log": {300 * time.Millisecond, 150 * time.Millisecond},
		"busy log": {350 * time.Millisecond, 500 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			const waits = 200
			var ready time.Time
			var polls int
			var late time.Duration
			s := scripted(func(_ *http.Request, body []byte) (int, string) {
				if polls++; strings.Contains(string(body), "ConsistentRead") {
					t.Error("a poll pays for a consistent read")
				}
				if time.Now().Before(ready) {
					return http.StatusOK, `{}`
				}
				return http.StatusOK, `{"Item":{"v":{"B":"AQ=="}}}`
			})
			random := rand.New(rand.NewPCG(1, 2))
			for range waits {
				ready = time.Now().Add(c.least + time.Duration(random.Int64N(int64(c.spread))))
				_, err := s.Records.Await(t.Context(), "demo", store.RecordKey{})
				must.OK(t, err)
				late += time.Since(ready)
			}
			t.Logf("%s: %.2f polls and %v late", name, float64(polls)/waits, late/waits)
			if polls > 3.3*waits || late/waits > 75*time.Millisecond {
				t.Errorf("%s: that is too many, or too late", name)
			}
		})
	}
}

func TestAwaitOutlastsFailedPollsAndNamesTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scripted(func(*http.Request, []byte) (int, string) {
			return http.StatusBadRequest, `{"__type":"AccessDeniedException"}`
		})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		_, err := s.Records.Await(ctx, "demo", store.RecordKey{})
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "AccessDenied") {
			t.Errorf("got %v", err)
		}
	})
}
