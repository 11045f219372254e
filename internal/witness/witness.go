// Package witness gathers cosignatures for a log's checkpoints
// (c2sp.org/tlog-witness).
//
// A witness cosigns a checkpoint only with a proof that it extends the last one
// that the witness saw. Nothing that a witness says is trusted but its verified
// cosignature: no reply can stop the log, or do more than leave that witness out.
package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/policy"
)

const (
	// timeout is how long a witness has to cosign, from its first request.
	timeout = 5 * time.Second
	// Once there is a quorum, the other witnesses get grace. One that missed the
	// last checkpoint gets shortGrace, so that it slows the log less.
	grace, shortGrace = 500 * time.Millisecond, 100 * time.Millisecond
	// retryEvery is how many checkpoints pass before such a witness gets the
	// whole grace again.
	retryEvery = 8
	// maxReplyBytes is room for 16 ML-DSA-44 cosignatures.
	maxReplyBytes = 64 << 10
	// maxRequests allows for a wrong first guess of a witness's size, and for
	// earlier requests that land in between.
	maxRequests = 4
)

// A Prover returns the proof that the checkpoint's tree extends the tree of
// size old. It must be safe for concurrent use, and return when ctx ends.
type Prover func(ctx context.Context, old int64) (tlog.TreeProof, error)

// A Result is what the witnesses made of one checkpoint. Its names are the
// policy's, in the policy's order.
type Result struct {
	// Lines are the verified cosignatures, to append to the note.
	Lines []byte
	// Quorum reports whether they satisfy the policy.
	Quorum bool
	// Missing gave no cosignature. Those of them in Ahead report, with no proof,
	// to have seen a larger tree. If backoffs leave too few for a quorum, nobody is asked,
	// and Missing are those that gave none the last time.
	Missing, Ahead []string
	// Problems has the cause for each of Missing, as printable text.
	Problems map[string]string
}

// A Group is the witnesses of one log. It takes one caller at a time.
type Group struct {
	policy    *policy.Policy
	client    *http.Client
	pace      Pace
	endpoints []*endpoint
	// byName gives each witness's endpoint.
	byName map[string]*endpoint
}

// An endpoint is a URL, which answers for all its keys at once. It belongs to the
// goroutine that asks it, while Cosign runs.
type endpoint struct {
	id, url   string
	witnesses []policy.Witness
	// size is the best guess of the tree that it holds.
	size int64
	// missed counts the checkpoints in a row that it didn't cosign.
	missed  int
	backoff Backoff
	// requests is how many it got for the last checkpoint, the last of them at askedAt.
	requests int
	askedAt  time.Time
}

// New returns the group that a policy names. size is the first guess of the
// tree that its witnesses hold.
func New(p *policy.Policy, client *http.Client, size int64, pace Pace) *Group {
	// A redirect would let a witness aim the log's requests elsewhere.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	g := &Group{policy: p, client: &direct, pace: pace, byName: map[string]*endpoint{}}
	for _, w := range p.Witnesses {
		id := endpointID(w.URL)
		i := slices.IndexFunc(g.endpoints, func(e *endpoint) bool { return e.id == id })
		if i < 0 {
			e := &endpoint{id: id, url: w.URL, size: size}
			if backoff, ok := pace.Backoffs[id]; ok {
				e.backoff, e.size = backoff, backoff.Size
			}
			i, g.endpoints = len(g.endpoints), append(g.endpoints, e)
		}
		g.endpoints[i].witnesses = append(g.endpoints[i].witnesses, w)
		g.byName[w.Name] = g.endpoints[i]
	}
	return g
}

// An answer is one witness's verified cosignature line, or why there is none.
type answer struct {
	line []byte
	err  error
}

// Cosign asks every witness at once to cosign a signed checkpoint of that size,
// which must have been committed. It leaves no goroutine running.
func (g *Group) Cosign(ctx context.Context, signed []byte, size int64, prove Prover) Result {
	for _, e := range g.endpoints {
		e.requests = 0
	}
	now := g.pace.Now()
	if !g.policy.Quorum(func(name string) bool { return g.byName[name].backoff.left(now) <= maxWait }) {
		// Asking the others would only use up their patience too.
		answers := map[string]answer{}
		for name, e := range g.byName {
			if e.backoff.Missing {
				answers[name] = answer{err: e.backoff.problem()}
			}
		}
		return g.result(answers, false)
	}

	stops := make([]context.CancelCauseFunc, len(g.endpoints))
	graces := make([]time.Duration, len(g.endpoints))
	done := make(chan map[string]answer)
	for i, e := range g.endpoints {
		ctx, stop := context.WithCancelCause(ctx)
		stops[i], graces[i] = stop, e.grace()
		go func() {
			defer stop(nil)
			done <- g.gather(ctx, e, signed, size, prove)
		}()
	}
	answers, quorum := map[string]answer{}, false
	for waiting := len(g.endpoints); ; waiting-- {
		if !quorum && g.policy.Quorum(func(name string) bool { return answers[name].line != nil }) {
			quorum = true
			for i, stop := range stops {
				late := time.AfterFunc(graces[i], func() { stop(errors.New("it was slower than the quorum")) })
				defer late.Stop()
			}
		}
		if waiting == 0 {
			return g.result(answers, quorum)
		}
		maps.Copy(answers, <-done)
	}
}

func (g *Group) result(answers map[string]answer, quorum bool) Result {
	r := Result{Quorum: quorum, Problems: map[string]string{}}
	for _, w := range g.policy.Witnesses {
		a := answers[w.Name]
		r.Lines = append(r.Lines, a.line...)
		if a.err == nil {
			continue
		}
		r.Missing, r.Problems[w.Name] = append(r.Missing, w.Name), printable(a.err.Error(), 300)
		if _, ahead := errors.AsType[aheadError](a.err); ahead {
			r.Ahead = append(r.Ahead, w.Name)
		}
	}
	return r
}

func (e *endpoint) grace() time.Duration {
	if e.missed%retryEvery == 0 {
		return grace
	}
	return shortGrace
}

// gather returns the answer of each witness at an endpoint, by name.
func (g *Group) gather(ctx context.Context, e *endpoint, signed []byte, size int64, prove Prover) map[string]answer {
	reply, err := g.askAfterBackoff(ctx, e, signed, size, prove)
	answers := map[string]answer{}
	e.missed++
	for _, w := range e.witnesses {
		a := answer{err: err}
		if err == nil {
			a.line, a.err = w.Cosignature(noteText(signed), reply)
		}
		answers[w.Name] = a
		if a.err == nil {
			e.missed = 0
		}
	}
	// The interval before the next round allows for one request. If several got no
	// cosignature, back off for all of them, or every round would exceed the declared rate.
	if paced := e.paced(g.pace.Interval); e.missed > 0 && e.requests > 1 && paced.end().After(e.backoff.end()) {
		e.backoff = paced
	}
	return answers
}

// noteText returns a signed note without its signatures.
func noteText(signed []byte) []byte { return signed[:bytes.LastIndex(signed, []byte("\n\n"))+1] }

func (g *Group) askAfterBackoff(ctx context.Context, e *endpoint, signed []byte, size int64, prove Prover) ([]byte, error) {
	if left := e.backoff.left(g.pace.Now()); left > maxWait || left > 0 && wait.For(ctx, left) != nil {
		return nil, e.backoff.problem()
	}
	e.backoff = Backoff{}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it didn't answer within %s", timeout))
	defer cancel()
	reply, err := g.ask(ctx, e, signed, size, prove)
	if err != nil && ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		err = context.Cause(ctx)
	}
	return reply, err
}

// printable makes text that a witness may have chosen safe for a log line.
func printable(text string, limit int) string {
	return fmt.Sprintf("%.*s", limit, strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return '?'
		}
		return r
	}, text))
}
