// Package load is a load generator that believes nothing it is told. [Run]
// writes to a log and keeps each answer, and [Result.Verify] then checks every
// one against the log's tiles, when that no longer disturbs the measurement.
package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// MaxEntries ends a run, as each entry takes memory until it is verified.
	MaxEntries = 20_000_000
	// backoff is how long a client waits after a failure.
	backoff = 50 * time.Millisecond
)

// A Load says what to send, and how hard.
type Load struct {
	// URL is the log's, and Token may be empty.
	URL, Token string
	Workload   kind.Workload
	// Clients is how many connections there are, each with one request at a time.
	Clients int
	// Rate is the requests a second of an open loop. Latency then runs from when
	// a request was due, so a slow log can't hide by holding up its clients. At 0
	// the loop is closed: each client sends again as soon as it has its answer.
	Rate float64
	// Repeats is the share of requests, from 0 to 1, that repeat an earlier one.
	Repeats float64
	// The run ends after Warmup and Duration, or once it has sent Entries,
	// whichever is first. A zero Duration or Entries is no limit.
	Warmup, Duration time.Duration
	Entries          int64
	// Connect is how each client reaches the log, such as [ConnectHTTP].
	Connect Connect
}

// A Result is what a run saw.
type Result struct {
	// Errors counts the requests that got no 200, by cause.
	Errors map[string]int64

	load Load
	// answers are the 200s, the warm-up's too, in the order that they came.
	answers []answer
	// end is when the measurement ended, from the start of the warm-up.
	end time.Duration
}

type answer struct {
	request     uint64
	at, latency time.Duration
	body        []byte
}

// A run is the state that the clients share.
type run struct {
	Load
	start    time.Time
	stopAt   time.Duration
	requests uint64
	next     atomic.Uint64
	// stop ends the run, when going on is pointless.
	stop context.CancelCauseFunc

	mu     sync.Mutex
	result Result
}

// Run sends the load. It fails if the log refuses a request as wrong, since it
// would refuse them all. Other failures are counted.
func Run(ctx context.Context, load Load) (*Result, error) {
	target, err := url.Parse(load.URL + "/" + load.Workload.Route)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{Load: load, start: time.Now(), stopAt: math.MaxInt64, stop: stop, result: Result{Errors: map[string]int64{}, load: load}}
	r.requests = uint64((min(cmp.Or(load.Entries, MaxEntries), MaxEntries)-1)/int64(load.Workload.Entries) + 1)
	if load.Duration > 0 {
		r.stopAt = load.Warmup + load.Duration
	}
	header := http.Header{"Content-Type": {load.Workload.ContentType}}
	if load.Token != "" {
		header.Set("Authorization", "Bearer "+load.Token)
	}
	var clients sync.WaitGroup
	for range load.Clients {
		clients.Go(func() { r.client(ctx, r.Connect(ctx, target, header)) })
	}
	clients.Wait()
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	r.result.end = r.stopAt
	if r.next.Load() > r.requests {
		r.result.end = min(r.stopAt, time.Since(r.start))
	}
	slices.SortFunc(r.result.answers, func(a, b answer) int { return cmp.Compare(a.at, b.at) })
	return &r.result, nil
}

func (r *run) client(ctx context.Context, post Post) {
	var answers []answer
	var body []byte
	for ctx.Err() == nil {
		n := r.next.Add(1) - 1
		var due time.Duration
		if r.Rate > 0 {
			due = time.Duration(float64(n) / r.Rate * float64(time.Second))
		}
		if n >= r.requests || max(due, time.Since(r.start)) >= r.stopAt {
			break
		}
		if len(answers) > 0 && rand.Float64() < r.Repeats {
			n = answers[rand.IntN(len(answers))].request
		}
		body = r.Workload.AppendBody(body[:0], n)
		if r.Rate > 0 {
			wait.Unless(ctx, due-time.Since(r.start), nil)
		} else {
			due = time.Since(r.start)
		}
		status, text, err := post(body)
		if at := time.Since(r.start); err == nil && status == http.StatusOK {
			answers = append(answers, answer{n, at, at - due, bytes.Clone(text)})
		} else {
			r.fail(status, text, err)
			wait.Unless(ctx, backoff, nil)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.answers = append(r.result.answers, answers...)
}

func (r *run) fail(status int, text []byte, err error) {
	cause := fmt.Sprintf("%d %s", status, http.StatusText(status))
	if err != nil {
		// Without its addresses, which differ for each connection.
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			err = failed.Err
		}
		cause = err.Error()
	} else if status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
		problem := struct{ Detail string }{string(text)}
		_ = json.Unmarshal(text, &problem) // Another server's text stays as it is.
		r.stop(fmt.Errorf("%s/%s answered %s: %.300s", r.URL, r.Workload.Route, cause, problem.Detail))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Errors[cause]++
}

const (
	// Patience is how long a request may take, which is more than a log takes to answer 504.
	Patience = 35 * time.Second
	// MaxAnswer holds the indexes of the largest batch many times over.
	MaxAnswer = 1 << 20
)

// A Post sends one request at a time. It returns the answer's status and body, which
// is valid until the next call.
type Post func(body []byte) (status int, answer []byte, err error)

// A Connect returns a Post to a URL with some headers. It dials when it must, and
// closes its connection when ctx ends.
type Connect func(ctx context.Context, target *url.URL, header http.Header) Post

// ConnectHTTP is the [Connect] that uses net/http.
func ConnectHTTP(ctx context.Context, target *url.URL, header http.Header) Post {
	c := client.NewHTTPClient()
	c.Timeout = Patience
	context.AfterFunc(ctx, c.CloseIdleConnections)
	return func(body []byte) (int, []byte, error) {
		// The transport may still be reading a body after the answer has come.
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(bytes.Clone(body)))
		if err != nil {
			return 0, nil, err
		}
		request.Header = header
		response, err := c.Do(request)
		if err != nil {
			return 0, nil, errors.Unwrap(err) // It is a *url.Error, which repeats the URL.
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(io.LimitReader(response.Body, MaxAnswer+1))
		if len(answer) > MaxAnswer {
			err = errors.New("the answer is over 1 MiB")
		}
		return response.StatusCode, answer, err
	}
}
