package model

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// witnessDelay is how long a witness takes to cosign.
const witnessDelay = 200 * time.Millisecond

// A variety is what sets a stack's logs apart from plain ones.
type variety struct {
	// settings are more YAML for each log, whose files are in dir.
	settings, dir string
	witnesses     panel
	timed         bool
}

// A panel is some witnesses, by their hosts.
type panel map[string]*witnesstest.Witness

func (p panel) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(witnessDelay)
	w := httptest.NewRecorder()
	p[r.URL.Host].ServeHTTP(w, r)
	return w.Result(), nil
}

// A rest is a log that takes one entry, and is then left to a schedule that fires
// anywhere within each minute.
type rest struct {
	variety
	shards       int
	route, entry string
	// filled is how many more entries the log takes first. Such a log has no dedup.
	filled int
	span   time.Duration
	// The schedule fails for outage in each half hour. With cold, every invocation
	// gets a new instance.
	outage time.Duration
	cold   bool
}

// rested is what came of a rest.
type rested struct {
	monthly bill
	secrets float64
	// oldest is the greatest age that a timestamped checkpoint reached in the bucket.
	oldest time.Duration
}

func (r rested) dollars() float64 { return r.monthly.dollars() + r.secrets*secretPrice }

// idle plays a rest. It must be on virtual time.
func (p platform) idle(ctx context.Context, r rest) (out rested, err error) {
	p.variety = r.variety
	s, err := p.deploy([]logSpec{{"demo", r.shards, r.filled == 0}}, warmth{})
	if err != nil {
		return out, err
	}
	log := s.config.Logs[0]
	verifierKeys, err := sequencer.VerifierKeys(ctx, log, keys.Source{Seed: seed})
	if err != nil {
		return out, err
	}
	for _, w := range r.witnesses {
		w.Trust(verifierKeys[0])
	}
	if r.cold {
		s.sequencers.life = 0
	}
	s.sequence(lambda.Event{})
	status, text, err := s.post("/logs/demo/"+r.route, []byte(r.entry), false)
	if err != nil || status != http.StatusOK && status != http.StatusCreated {
		return out, errors.Join(err, fmt.Errorf("the first entry got %d: %s", status, text))
	}
	if err := s.fill(r.filled); err != nil {
		return out, err
	}
	random := rand.New(rand.NewPCG(p.seed, 2))
	s.scheduleLoosely(random, 20*time.Minute, 0)
	s.cloud.meter.take()

	// A checkpoint is at its oldest as it is replaced, or as the span ends.
	key := store.FileKey(log.Name, log.Private(), logstore.CheckpointFile)
	noteAge := func(written string) {
		if written == key && log.Kind.Traits().Timestamped {
			signed := ct.SignedAt(checkpoint.SignatureBy(verifierKeys[0], s.cloud.bucket.objects[key].data))
			out.oldest = max(out.oldest, time.Since(time.UnixMilli(signed)))
		}
	}
	s.cloud.locked(func() { s.cloud.bucket.beforePut = noteAge })
	s.scheduleLoosely(random, r.span, r.outage)
	s.cloud.locked(func() { noteAge(key); s.cloud.bucket.beforePut = nil })
	if r.timed {
		s.cloud.meter.add(timerRequests, pollers*float64(r.span/longPoll))
	}
	out.monthly, out.secrets = s.cloud.meter.take(), 1
	for c := range out.monthly {
		out.monthly[c] *= float64(month) / float64(r.span)
	}
	if log.Private() {
		out.secrets++
	}
	s.invocations.Wait()
	return out, errors.Join(s.failures...)
}

// scheduleLoosely fires at a random time in each minute of a span. In each half
// hour it leaves out an outage, between runs that are as far apart as they can be.
func (s *stack) scheduleLoosely(random *rand.Rand, span, outage time.Duration) {
	const outageFrom = 10 * time.Minute
	start := time.Now()
	for minute := time.Duration(0); minute < span; minute += time.Minute {
		within := time.Duration(random.Int64N(int64(time.Minute)))
		switch at := minute%(30*time.Minute) - outageFrom; {
		case at == -time.Minute:
			within = 0
		case at == outage:
			within = time.Minute - time.Millisecond
		case 0 <= at && at < outage:
			continue
		}
		time.Sleep(time.Until(start.Add(minute + within)))
		s.invocations.Go(func() { s.sequence(lambda.Event{}) })
	}
	time.Sleep(time.Until(start.Add(span)))
}
