package frontend_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

var sharingYAML = fmt.Sprintf(`logs:
  demo: {origin: example.com/demo, writers: anyone, max_entry_bytes: 100}
  capped: {origin: example.com/capped, writers: anyone, daily_entries: 1}
  dropbox: {origin: example.com/dropbox, writers: anyone, readers: %[2]s}
  audit: {origin: example.com/audit, kind: trail, writers: %[1]s, readers: %[2]s}
`, privatetest.Members("writer", "second-writer"), privatetest.Members("reader"))

// A crowd writes to one frontend, whose queue takes a millisecond for each item.
type crowd struct {
	logtest.Client
	site    *site
	tickets atomic.Int64
	// fails is the error that the queue gives, if any.
	fails atomic.Pointer[error]
}

func inCrowd(t *testing.T, test func(*testing.T, *crowd)) {
	synctest.Test(t, func(t *testing.T) {
		c, spy := &crowd{site: newSite(t, store.Store{}, sharingYAML)}, new(logtest.Spy)
		spy.Before(func(_ context.Context, call string) error {
			if strings.HasPrefix(call, "Queue.Put") {
				c.tickets.Add(1)
				if time.Sleep(time.Millisecond); c.fails.Load() != nil {
					return *c.fails.Load()
				}
			}
			return nil
		})
		c.Client = c.site.With(func(o *frontend.Options) { o.Store = spy.On(o.Store) })
		test(t, c)
	})
}

// atOnce sends requests a microsecond apart, and checks how many tickets they make.
func (c *crowd) atOnce(requests int, tickets int64, send func(i int) logtest.Answer) []logtest.Answer {
	c.T.Helper()
	answers, before := make([]logtest.Answer, requests), c.tickets.Load()
	var sending sync.WaitGroup
	for i := range answers {
		sending.Go(func() { answers[i] = send(i) })
		time.Sleep(time.Microsecond)
	}
	if sending.Wait(); c.tickets.Load()-before != tickets {
		c.T.Errorf("%d requests made %d tickets, want %d", requests, c.tickets.Load()-before, tickets)
	}
	return answers
}

func TestEachWriterInASharedTicketGetsItsOwnAnswer(t *testing.T) {
	inCrowd(t, func(_ *testing.T, c *crowd) {
		entries := []string{"a", "b", strings.Repeat("x", 101), "b", "a", "c"}
		got := c.atOnce(7, 2, func(i int) logtest.Answer {
			if i == 6 {
				return c.Post("demo/add?proof=1", "d")
			}
			return c.Post("demo/add", entries[i], wantJSON)
		})
		got[1].Is(200, `"index":1,`, leafHash("b"), `"duplicate":false`)
		got[2].Is(413)
		got[3].Is(200, `"index":1,`, `"duplicate":true`)
		got[4].Is(200, `"index":0,`, `"duplicate":true`)
		got[5].Is(200, `"index":2,`, leafHash("c"), `"duplicate":false`)
		got[6].Is(200, "index 3\n")
	})
}

func TestALoneWriterWaitsForNobody(t *testing.T) {
	inCrowd(t, func(t *testing.T, c *crowd) {
		began := time.Now()
		for i := range 10 {
			c.Post("demo/add", fmt.Sprint(i), async).Is(202)
		}
		if took := time.Since(began); took != 10*time.Millisecond {
			t.Errorf("ten adds took %v, and the queue 10ms of that", took)
		}
	})
}

func TestACrowdThatComesBackSharesOneTicket(t *testing.T) {
	inCrowd(t, func(t *testing.T, c *crowd) {
		c.atOnce(101, 2, func(i int) logtest.Answer { return c.Post("demo/add", fmt.Sprint("first ", i)).Is(200) })
		c.atOnce(90, 1, func(i int) logtest.Answer { return c.Post("demo/add", fmt.Sprint("second ", i)).Is(200) })
		// One who comes back alone waits only so long, and only once.
		for _, want := range []time.Duration{9 * time.Millisecond, time.Millisecond} {
			began := time.Now()
			if c.Post("demo/add", "alone", async).Is(202); time.Since(began) != want {
				t.Errorf("the add took %v, want %v", time.Since(began), want)
			}
		}
	})
}

func TestASharedTicketsURLGivesOnlyItsOwnResult(t *testing.T) {
	inCrowd(t, func(_ *testing.T, c *crowd) {
		c.site.Pause()
		got := c.atOnce(5, 2, func(i int) logtest.Answer {
			if i%2 == 0 {
				return c.Post("demo/add", fmt.Sprint(i), async).Is(202)
			}
			return c.Post("demo/add", fmt.Sprint(i)).Is(504)
		})
		for _, answer := range got {
			c.Get(answer.Location()).Is(202).Has("Location: " + answer.Location())
		}
		c.site.Resume()
		c.site.wantSize("demo", 5)
		for i, answer := range got {
			index := logtest.Decode[map[string]int](c.Get("demo/lookup/" + leafHash(fmt.Sprint(i))))["index"]
			c.Get(answer.Location()).Gives(fmt.Sprintf(`{"indexes":[%d]}`, index))
		}
		beyond := must.Get(base64.RawURLEncoding.DecodeString(path.Base(got[4].Location())))
		beyond[len(beyond)-1]++
		c.Get("demo/tickets/" + base64.RawURLEncoding.EncodeToString(beyond)).Is(404)
	})
}

func TestTwoWritersOfAPrivateTrailNeverShareATicket(t *testing.T) {
	inCrowd(t, func(t *testing.T, c *crowd) {
		tokens, names := []string{privatetest.Writer, privatetest.SecondWriter}, []string{"writer", "second-writer"}
		for i, answer := range c.atOnce(10, 4, func(i int) logtest.Answer { return c.Post("audit/add", "event", tokens[i%2], wantJSON) }) {
			answer.Is(200, `\nwriter `+names[i%2]+`\n`)
		}
		queued := c.atOnce(10, 4, func(i int) logtest.Answer { return c.Post("audit/add", "event", tokens[i%2], async) })
		time.Sleep(3 * time.Second)
		seen := map[int]bool{}
		for i, answer := range queued {
			c.Get(answer.Location(), tokens[1-i%2]).Is(404)
			own := c.Get(answer.Location(), tokens[i%2]).Is(200, `\nwriter `+names[i%2]+`\n`)
			for _, index := range logtest.Decode[struct {
				Indexes []int
				Header  string
			}](own).Indexes {
				if seen[index] {
					t.Errorf("two tickets give index %d", index)
				}
				seen[index] = true
			}
		}
	})
}

func TestSomeAddsKeepATicketOfTheirOwn(t *testing.T) {
	inCrowd(t, func(_ *testing.T, c *crowd) {
		c.atOnce(4, 4, func(i int) logtest.Answer {
			return c.Post("demo/add", "a", fmt.Sprint("Idempotency-Key: ", i), async).Is(202)
		})
		// Nothing tells this log's writers apart, and they mustn't see each other's results.
		c.atOnce(4, 4, func(i int) logtest.Answer { return c.Post("dropbox/add", fmt.Sprint(i)).Is(200) })
		c.Post("capped/add", "a").Is(200)
		c.atOnce(4, 0, func(int) logtest.Answer { return c.Post("capped/add", "b").Is(429) })
	})
}

func TestAHangUpTouchesNoOtherRequest(t *testing.T) {
	inCrowd(t, func(t *testing.T, c *crowd) {
		hangUp := func(entry string, after time.Duration) {
			ctx, cancel := context.WithTimeout(t.Context(), after)
			defer cancel()
			c.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/logs/demo/add", strings.NewReader(entry)))
		}
		c.site.Pause()
		var resuming sync.WaitGroup
		resuming.Go(func() { time.Sleep(2 * time.Second); c.site.Resume() })
		c.atOnce(4, 2, func(i int) (answer logtest.Answer) {
			if i == 3 {
				return c.Post("demo/add", "patient").Is(200)
			}
			hangUp(fmt.Sprint(i), []time.Duration{time.Second, time.Millisecond, time.Second}[i])
			return answer
		})
		resuming.Wait()
		c.site.wantSize("demo", 4)

		c.site.Pause()
		began := time.Now()
		if hangUp("last", time.Second); time.Since(began) != time.Second {
			t.Errorf("a ticket was awaited for %v, though nobody was left to tell", time.Since(began))
		}
	})
}

func TestATicketThatCannotBeQueuedFailsEachOfItsRequests(t *testing.T) {
	inCrowd(t, func(_ *testing.T, c *crowd) {
		c.fails.Store(&store.ErrBusy)
		c.atOnce(4, 2, func(i int) logtest.Answer {
			return c.Post("demo/add", fmt.Sprint(i), []string{async, wantJSON}[i%2]).Is(503)
		})
		c.fails.Store(nil)
		c.Post("demo/add", "a").Gives("0")
	})
}
