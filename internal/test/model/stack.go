package model

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/host/timer"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/metrics/emf"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/search/settings"
)

const (
	// wakeDelay runs from an asynchronous invocation to its start. The caller
	// has its answer after half of that.
	wakeDelay = 50 * time.Millisecond
	// gatewayDelay is what API Gateway adds to each request.
	gatewayDelay = 10 * time.Millisecond
	// secretDelay is how long an instance takes to read the seed, which it keeps.
	secretDelay = 50 * time.Millisecond
)

// A platform is what every stack of the model has in common.
type platform struct {
	addEntry, sequencer size
	costs               costs
	seed                uint64
	quota               quota
	// interval, unless it is 0, is set on every log.
	interval time.Duration
	// indexed gives every log search.
	indexed    bool
	indexCosts indexCosts
	variety    variety
}

// A logSpec is one log of a stack's config.
type logSpec struct {
	name   string
	shards int
	dedup  bool
}

func parseConfig(logs []logSpec, v variety) (*config.Config, error) {
	var text strings.Builder
	text.WriteString("logs:\n")
	for _, l := range logs {
		fmt.Fprintf(&text, "  %s: {origin: %[1]s.example.com, writers: anyone, shards: %d, dedup: %t, %s}\n", l.name, l.shards, l.dedup, v.settings)
	}
	return config.Parse(filepath.Join(v.dir, "logs.yaml"), []byte(text.String()), kinds.All())
}

// A stack is a deployed Kiln. Its two programs are wired as in functions/.
type stack struct {
	config     *config.Config
	variety    variety
	indexCosts indexCosts
	cloud      *cloud
	addEntries *pool[addEntryProgram]
	sequencers *pool[sequencerProgram]
	account    account
	// invocations counts the sequencer's, from when they are asked for.
	invocations sync.WaitGroup
	// overrun means that some writer was refused, or was slow to be answered.
	overrun atomic.Bool

	mu sync.Mutex
	// scheduled holds how long each scheduled run took.
	scheduled []time.Duration
	failures  []error
}

type addEntryProgram struct {
	handler http.Handler
	metrics *emf.Sink
}

type sequencerProgram struct {
	manager *timer.Manager
	metrics *emf.Sink
}

func (p platform) deploy(logs []logSpec, warm warmth) (*stack, error) {
	c, err := parseConfig(logs, p.variety)
	if err != nil {
		return nil, err
	}
	for _, log := range c.Logs {
		if log.Interval = p.interval; p.indexed {
			rules, err := search.NewRules(log.Kind, jsonFields())
			if err != nil {
				return nil, err
			}
			follower := log.Followers[settings.Key]
			follower.Settings = &rules
			log.Followers[settings.Key] = follower
		}
	}
	s := &stack{config: c, variety: p.variety, indexCosts: p.indexCosts, cloud: newCloud(p.seed, warm, logs[0]), account: account{quota: p.quota}}
	s.cloud.deliver = s.deliver
	s.addEntries = &pool[addEntryProgram]{size: p.addEntry, cloud: s.cloud, costs: p.costs, charge: addEntrySeconds, start: s.startAddEntry, life: instanceLife}
	s.sequencers = &pool[sequencerProgram]{size: p.sequencer, cloud: s.cloud, costs: p.costs, charge: sequencerSeconds, start: s.startSequencer, life: instanceLife}
	return s, nil
}

func (s *stack) startAddEntry(m *machine) addEntryProgram {
	storage, sink := newStore(m), emf.New(&s.cloud.meter, "kiln")
	wake := func(ctx context.Context, log string) error {
		err := m.compute(ctx, work{perCall: 1})
		s.invocations.Go(func() {
			time.Sleep(wakeDelay)
			s.sequence(lambda.Event{Log: &log})
		})
		return errors.Join(err, wait.For(ctx, wakeDelay/2))
	}
	return addEntryProgram{metrics: sink, handler: frontend.New(frontend.Options{
		Config: s.config, Store: storage, Waker: lock.NewWaker(storage.State, wake, time.Now), ReadsAt: "https://read.invalid",
		Metrics: sink, Logger: lambda.NewLogger(&s.cloud.meter), Now: time.Now, Rand: rand.Reader, PassKey: []byte("a key"),
	})}
}

func seed(context.Context) ([]byte, error) { return []byte("the seed of a stack that isn't real"), nil }

func (s *stack) startSequencer(m *machine) sequencerProgram {
	sink := emf.New(&s.cloud.meter, "kiln")
	readAt := sync.OnceValue(func() time.Time { return time.Now().Add(secretDelay) })
	readSeed := func(ctx context.Context) ([]byte, error) {
		time.Sleep(time.Until(readAt()))
		return seed(ctx)
	}
	env := sequencer.Env{
		Store: newStore(m), Keys: keys.Source{Seed: readSeed}, Page: explorer.Page,
		SubmissionBase: "https://write.invalid", MonitoringBase: "https://read.invalid",
		HTTP: &http.Client{Transport: s.variety.witnesses}, Timed: s.variety.timed,
		Metrics: sink, Logger: lambda.NewLogger(&s.cloud.meter), Now: time.Now,
	}
	charged := env
	charged.Store.Objects = indexersObjects{env.Store.Objects, m, s.indexCosts}
	var queueURL string
	if env.Timed {
		queueURL = timerURL
	}
	untimed := manager.New(s.config, env, indexer.New(charged, indexer.OnSchedule()), keeper.New(env, keeper.OnSchedule()))
	return sequencerProgram{metrics: sink, manager: timer.Wrap(untimed, awsConfig(m), queueURL)}
}

// sequence is one invocation of the sequencer. The template has none retried that
// has begun.
func (s *stack) sequence(event lambda.Event) {
	if !s.account.enterAsync() {
		return
	}
	defer s.account.leave()
	took, err := s.sequencers.invoke(context.Background(), func(ctx context.Context, _ *machine, p sequencerProgram) error {
		defer wait.Every(time.Minute, p.metrics.Flush)()
		return event.Run(ctx, p.manager)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.failures = append(s.failures, err)
	}
	if event.Log == nil {
		s.scheduled = append(s.scheduled, took)
	}
}

// schedule fires at first, and then each minute until end.
func (s *stack) schedule(first, end time.Time) {
	for at := first; at.Before(end); at = at.Add(time.Minute) {
		time.Sleep(time.Until(at))
		s.invocations.Go(func() { s.sequence(lambda.Event{}) })
	}
}

// drain waits for the sequencers, and for the schedule if they left any items
// besides the born records.
func (s *stack) drain() error {
	for range 10 {
		if s.invocations.Wait(); s.cloud.tables["queue"].count() == 2*len(s.config.Logs) {
			return nil
		}
		time.Sleep(time.Minute)
		s.sequence(lambda.Event{})
	}
	return errors.Join(errors.New("the queue never emptied"), errors.Join(s.failures...))
}

// post sends a request through API Gateway, and returns the answer.
func (s *stack) post(path string, body []byte, async bool) (status int, answer []byte, err error) {
	event := newEvent(path, body)
	if async {
		event.Headers["prefer"] = "respond-async"
	}
	return s.send(event, len(body))
}

// send is post for an event, whose body has some size.
func (s *stack) send(event lambda.Request, size int) (status int, answer []byte, err error) {
	s.cloud.meter.add(gatewayRequests, steps(size, gatewayStep))
	time.Sleep(gatewayDelay)
	if !s.account.admit() {
		return http.StatusTooManyRequests, nil, nil
	}
	if !s.account.enter() {
		return http.StatusServiceUnavailable, nil, nil
	}
	defer s.account.leave()
	var response lambda.Response
	_, err = s.addEntries.invoke(context.Background(), func(ctx context.Context, m *machine, p addEntryProgram) (err error) {
		defer p.metrics.FlushAfter(time.Minute)
		// Fetching an event from Lambda and answering it cost about a call.
		if err := m.compute(ctx, work{perCall: 1, perEventByte: float64(size)}); err != nil {
			return err
		}
		response, err = lambda.Serve(ctx, p.handler, &event)
		return err
	})
	if err != nil {
		return 0, nil, err
	}
	answer, err = base64.StdEncoding.DecodeString(response.Body)
	return response.StatusCode, answer, err
}

func newEvent(path string, body []byte) lambda.Request {
	event := lambda.Request{
		Version: "2.0", RawPath: path, Headers: map[string]string{"content-type": "application/octet-stream"},
		Body: base64.StdEncoding.EncodeToString(body), IsBase64Encoded: true,
	}
	event.RequestContext.HTTP.Method = http.MethodPost
	return event
}
