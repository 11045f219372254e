package sim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/lock"
)

// A submission is one thing that a writer wants logged.
type submission struct {
	route, retryKey string
	body            []byte
	entries         []string
	async           bool
	// locations holds one for each time that it was accepted with no index.
	locations []string
}

// A writer has an instance of add-entry to itself, as a request does on Lambda, unless it uses that of its host.
type writer struct {
	w       *world
	name    string
	r       *rand.Rand
	p       *process
	ctx     context.Context
	handler http.Handler
	host    *writer
	// lag differs for each of a host's writers. Its body and its hang-up come that late, so that
	// requests which the host lets go at one instant don't race for their places in a ticket.
	lag time.Duration
}

type laggingBody struct {
	io.Reader
	lag time.Duration
}

func (b laggingBody) Read(p []byte) (int, error) {
	time.Sleep(b.lag)
	return b.Reader.Read(p)
}

func (wr *writer) Read(b []byte) (int, error) {
	wr.w.mu.Lock()
	defer wr.w.mu.Unlock()
	for i := range b {
		b[i] = byte(wr.r.Uint32())
	}
	return len(b), nil
}

func (wr *writer) request(method, path string, body []byte, header http.Header) *httptest.ResponseRecorder {
	w, lag := wr.w, wr.lag
	wr = cmp.Or(wr.host, wr)
	w.mu.Lock()
	if wr.p == nil || wr.p.dead {
		wr.p, wr.ctx = w.newProcess(fmt.Sprintf("%s.%x", wr.name, wr.r.Uint32()), wr.r)
		if w.faulty && wr.r.IntN(60) == 0 {
			// Its tickets look as if they had lain in the queue for over a month.
			wr.p.skew = -32 * 24 * time.Hour
			w.counts["fault: ticket older than receipts"]++
		}
		p, st := wr.p, wr.p.store(false)
		wr.handler = frontend.New(frontend.Options{
			Config: p.config(), PassKey: []byte("a key for passes"), Store: st, Logger: slog.New(p), Now: p.now, Rand: wr, ShareTickets: wr.name == "crowd",
			Waker: lock.NewWaker(st.State, func(ctx context.Context, _ string) error { return w.invoke(ctx, p) }, p.now),
		})
	}
	ctx, handler := wr.ctx, wr.handler
	w.mu.Unlock()
	r, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	w.must(err)
	if lag > 0 {
		late, hangUp := context.WithCancel(context.WithoutCancel(ctx))
		defer hangUp()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(lag, hangUp) })()
		r = r.WithContext(late)
		r.Body = io.NopCloser(laggingBody{r.Body, lag})
	}
	r.Header = header
	r.Header.Set("Authorization", "Bearer "+token)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, r)
	return answer
}

// crowd sends single adds to one server within a few milliseconds, so that some share a ticket.
func (w *world) crowd(burst int, writers *sync.WaitGroup) {
	if w.plan.ct || w.plan.rekor || w.r.IntN(3) > 0 {
		return
	}
	host := &writer{w: w, name: "crowd", r: w.fork()}
	for i := range 3 + w.r.IntN(6) {
		wr := &writer{w: w, name: fmt.Sprintf("crowd%d.%d", burst, i), r: w.fork(), host: host, lag: time.Duration(i + 1)}
		writers.Go(func() {
			entry := pick(wr.r, wr.name, wr.name, wr.name, "common 0")
			if w.plan.trail {
				entry = secret + entry
			}
			entry = w.plan.asJSON(entry)
			s := &submission{route: "add", body: []byte(entry), entries: []string{entry}, async: wr.r.IntN(3) == 0}
			time.Sleep(between(wr.r, 0, 10*time.Millisecond))
			wr.submit(s)
			time.Sleep(between(wr.r, time.Millisecond, time.Second))
			wr.follow(s, false)
		})
	}
}

func (wr *writer) compose(n int) *submission {
	r := wr.r
	s := &submission{route: "add", async: r.IntN(3) == 0}
	if r.IntN(3) > 0 {
		s.retryKey = fmt.Sprint(wr.name, "/", n)
	}
	if wr.w.plan.ct {
		chain := pick(r, fixtures.chains...)
		s.route, s.body, s.entries = chain.Route, chain.Body(), []string{string(chain.Certs[0])}
		return s
	}
	if wr.w.plan.rekor {
		signed := pick(r, signatures()...)
		s.route, s.body, s.entries = signed.route, signed.body, signed.entries
		return s
	}
	count := pick(r, 1, 1, 1, 1, 2, 5, 1+r.IntN(300))
	if wr.w.plan.large && n == 0 && wr.name != "last" {
		count = 3000 + r.IntN(2500)
	}
	if wr.w.plan.bulky && n == 0 && wr.name == "writer00" {
		count = max(count, 248+r.IntN(8))
	}
	for i := range count {
		entry := fmt.Sprint(wr.name, "/", n, "/", i)
		if r.IntN(3+count) == 0 {
			entry = fmt.Sprint("common ", r.IntN(3))
		} else if count < 5 && r.IntN(5) == 0 {
			entry += strings.Repeat(".", 1000)
		}
		if wr.w.plan.trail {
			entry = secret + entry
		}
		entry = wr.w.plan.asJSON(entry)
		s.entries = append(s.entries, entry)
		s.body = append(binary.BigEndian.AppendUint16(s.body, uint16(len(entry))), entry...)
	}
	if s.route = "add-batch"; count == 1 {
		s.route, s.body = "add", []byte(s.entries[0])
	}
	if wr.w.plan.events && n%3 == 1 {
		s.route, s.body = "ingest", []byte(strings.Join(s.entries, "\n"))
	}
	return s
}

// submit sends a submission until it is accepted, or the writer gives up.
func (wr *writer) submit(s *submission) (status int) {
	w := wr.w
	header := http.Header{"Content-Type": {"application/octet-stream"}}
	if s.retryKey != "" {
		header.Set("Idempotency-Key", s.retryKey)
	}
	if s.async {
		header.Set("Prefer", "respond-async")
	}
	for try := range 4 {
		w.mu.Lock()
		if try == 0 || s.retryKey == "" {
			for _, entry := range s.entries {
				w.sent[entry]++
			}
		}
		held := w.watchHold()
		w.mu.Unlock()
		answer := wr.request(http.MethodPost, "/logs/"+logName+"/"+s.route, s.body, header)
		if status = answer.Code; status == http.StatusCreated {
			status = http.StatusOK
		}
		w.mu.Lock()
		if s.route == "erase" && held() && (status < 300 || status == http.StatusGatewayTimeout) {
			w.violate("an erasure got %d under a stored hold", status)
		}
		wr.judge(s, answer)
		w.mu.Unlock()
		// Some writers repeat themselves even after a 202 or a 504.
		if status == http.StatusOK || status == http.StatusForbidden || status == http.StatusConflict || len(s.locations) > 0 && (s.retryKey == "" || wr.r.IntN(2) == 0) {
			break
		}
		time.Sleep(between(wr.r, time.Millisecond, 2*time.Second))
	}
	return status
}

func (wr *writer) judge(s *submission, answer *httptest.ResponseRecorder) {
	w := wr.w
	w.logf("%s: %s gave %d %.200s", wr.name, s.route, answer.Code, answer.Body)
	if s.route == "ingest" && answer.Code == http.StatusAccepted {
		var queued struct{ Tickets [1]string }
		w.must(json.Unmarshal(answer.Body.Bytes(), &queued))
		answer.Header().Set("Location", "/logs/"+logName+"/tickets/"+queued.Tickets[0])
		w.counts["case: shipper's batch"]++
	} else if s.route == "ingest" && answer.Code != http.StatusServiceUnavailable {
		w.violate("4: a shipper got %d: %s", answer.Code, answer.Body)
	}
	switch answer.Code {
	case http.StatusOK:
		w.checkAnswer(s, answer.Body.Bytes())
	case http.StatusCreated:
		w.checkLogged(s, answer.Body.Bytes())
	case http.StatusAccepted, http.StatusGatewayTimeout:
		if s.locations = append(s.locations, answer.Header().Get("Location")); len(s.locations) == 1 {
			// Those that share a ticket are answered at one instant, in any order.
			w.accepted = append(w.accepted, s)
			slices.SortFunc(w.accepted, func(a, b *submission) int { return strings.Compare(a.locations[0], b.locations[0]) })
		}
		// A ticket of format 2 starts so.
		w.counts["case: shared ticket"] += count(regexp.MustCompile("/tickets/A[g-v]").MatchString(answer.Header().Get("Location")))
		if answer.Code == http.StatusGatewayTimeout {
			w.counts["case: 504"]++
		}
	case http.StatusForbidden:
		if w.counts["case: frozen"]++; w.plan.change != "freeze" {
			w.violate("a log that isn't frozen gave 403")
		}
	case http.StatusConflict:
		if w.counts["case: erasure refused under a hold"]++; s.route != "erase" {
			w.violate("a writer got 409: %s", answer.Body)
		}
	case http.StatusServiceUnavailable:
		if strings.Contains(answer.Body.String(), "behind") {
			w.counts["case: overload refused"]++
		}
	default:
		// With the bucket lost, the log knows no entry to erase.
		if answer.Code != http.StatusBadRequest || s.route != "erase" || !w.trail.bucketLost {
			w.violate("a writer got %d: %s", answer.Code, answer.Body)
		}
	}
}

func (w *world) checkAnswer(s *submission, body []byte) {
	var answer struct {
		Index      *int64
		Indexes    []int64
		Timestamp  int64
		Extensions []byte
		Header     string
	}
	isJSON := body[0] == '{'
	if !isJSON {
		body = fmt.Appendf(nil, `{"indexes":[%s]}`, body)
	}
	w.must(json.Unmarshal(body, &answer))
	if s.route == "erase" && answer.Index != nil {
		answer.Indexes = []int64{*answer.Index}
	}
	if answer.Extensions != nil {
		index := int64(binary.BigEndian.Uint32(answer.Extensions[4:]))
		if answer.Indexes = []int64{index}; answer.Timestamp != w.leaves[index].timestamp {
			w.violate("the SCT for index %d has another timestamp than its leaf", index)
		}
		w.counts["case: SCT checked"]++
	}
	if len(answer.Indexes) != len(s.entries) {
		w.violate("4: %d entries got %d indexes", len(s.entries), len(answer.Indexes))
		return
	}
	for i, index := range answer.Indexes {
		w.sawAnswer(s.entries[i], index)
		if isJSON && w.plan.events && !w.plan.trail {
			if w.counts["case: event's header checked"]++; tlog.RecordHash([]byte(answer.Header+s.entries[i])) != w.leaves[index].hash {
				w.violate("the header %q isn't that of the leaf at %d", answer.Header, index)
			}
		}
		holder, taken := w.holders[index]
		if taken && holder != s {
			if w.counts["case: repeat entry"]++; !w.plan.dedup {
				w.violate("5: two tickets were given index %d", index)
			}
		}
		if !w.plan.dedup && index != answer.Indexes[0]+int64(i) {
			w.violate("a ticket's entries aren't consecutive: %v", answer.Indexes)
		}
		w.holders[index] = s
	}
}

// follow asks for an accepted submission's indexes. Once the queue has drained
// it must have them, unless every copy that was accepted is parked.
func (wr *writer) follow(s *submission, drained bool) {
	w := wr.w
	for _, location := range s.locations {
		answer := wr.request(http.MethodGet, location, nil, http.Header{})
		w.mu.Lock()
		switch code := answer.Code; {
		case code == http.StatusOK:
			w.checkAnswer(s, answer.Body.Bytes())
		case code == http.StatusGone:
			// The oracle has checked why it was parked.
		case code == http.StatusNotFound && w.restored:
			for _, entry := range s.entries {
				if w.logged[entry] == 0 {
					w.violate("5: an accepted entry was lost with its receipt")
				}
			}
		case drained || code == http.StatusNotFound:
			w.violate("5: an accepted ticket gives %d: %s", code, answer.Body)
		}
		w.mu.Unlock()
	}
}
