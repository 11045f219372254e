package frontend_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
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

var shippersYAML = `logs:
  open: {origin: example.com/open, kind: events, writers: anyone, shards: 8}
  closed: {origin: example.com/closed, kind: events, writers: ` + privatetest.Members("ci-token", "ops-token") + `}
  frozen: {origin: example.com/frozen, kind: events, writers: anyone, frozen: true}
  capped: {origin: example.com/capped, kind: events, writers: anyone, daily_entries: 25000}
  few: {origin: example.com/few, kind: events, writers: anyone, max_batch_entries: 2}
`

func otlpJSON(body string) string {
	return fmt.Sprintf(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":%q}}]}]}]}`, body)
}

func withShippers(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSite(t, store.Store{}, shippersYAML)) })
}

func ticketsOf(a logtest.Answer) []string {
	a.T.Helper()
	return must.Decode[struct{ Tickets []string }](a.T, a.Want(http.StatusAccepted)).Tickets
}

// wantEvents checks the bodies of all of an events log's entries, once it has had time to log them.
func (s *site) wantEvents(log string, want []string) {
	s.T.Helper()
	time.Sleep(10 * time.Second)
	if got := s.Events(log); !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		s.T.Errorf("the log has %d events and should have %d; from index %d it has %.80q", len(got), len(want), same, got[same:min(same+3, len(got))])
	}
}

func TestAShipperIsAnsweredThoughNothingIsPublished(t *testing.T) {
	withShippers(t, func(t *testing.T, s *site) {
		s.Pause()
		began := time.Now()
		tickets := ticketsOf(s.Post("open/ingest", "a\nb\n"))
		s.Post("open/v1/logs", otlpJSON("c"), isJSON).Is(200, "{}")
		if waited := time.Since(began); waited > 0 {
			t.Errorf("the shipper waited %v", waited)
		}
		s.Get("open/tickets/" + tickets[0]).Is(202)
		s.Resume()
		s.wantEvents("open", []string{"a", "b", `{"body":"c"}`})
		s.Get("open/tickets/"+tickets[0]).Is(200, `"indexes":[0,1]`)
	})
}

func TestALargeBatchIsSplitAndEqualPartsAreAllLogged(t *testing.T) {
	withShippers(t, func(t *testing.T, s *site) {
		// The first is split by its count, and the second by its size.
		short, long := slices.Repeat([]string{"same"}, 20_001), slices.Repeat([]string{strings.Repeat("x", 63_000)}, 140)
		for _, events := range [][]string{short, long} {
			send := func() []string {
				return ticketsOf(s.Post("closed/ingest", strings.Join(events, "\n"), asCI, "Idempotency-Key: k"))
			}
			s.Pause()
			if tickets := send(); len(tickets) != 3 {
				t.Errorf("%d events made %d tickets", len(events), len(tickets))
			}
			// One retry finds the parts queued, and the other finds them logged.
			send()
			s.Resume()
			time.Sleep(10 * time.Second)
			for _, ticket := range send() {
				s.Get("closed/tickets/" + ticket).Is(200)
			}
		}
		s.Post("closed/ingest", "same", asCI, "Idempotency-Key: other").Is(202)
		s.wantEvents("closed", slices.Concat(short, long, []string{"same"}))
	})
}

func TestARetryOfABatchThatWasHalfStoredLosesAndDoublesNothing(t *testing.T) {
	withShippers(t, func(t *testing.T, s *site) {
		var spy logtest.Spy
		var puts atomic.Int64
		spy.Before(func(_ context.Context, call string) error {
			if strings.HasPrefix(call, "Queue.Put") && puts.Add(1) > 1 {
				return store.ErrBusy
			}
			return nil
		})
		events := logtest.Numbered(0, 20_001)
		body := strings.Join(events, "\n")
		s.With(func(o *frontend.Options) { o.Store = spy.On(o.Store) }).Post("open/ingest", body, "Idempotency-Key: k").Is(503)
		s.wantEvents("open", events[:10_000])
		s.Post("open/ingest", body, "Idempotency-Key: k").Is(202)
		s.wantEvents("open", events)
	})
}

func TestAShipperIsAnsweredOnlyOnceItsBatchIsSynced(t *testing.T) {
	withShippers(t, func(_ *testing.T, s *site) {
		unsynced := s.With(func(o *frontend.Options) {
			o.Store.Sync = func(context.Context, string, store.QueueKey) error { return store.ErrFull }
		})
		unsynced.Post("open/ingest", "a").Is(503)
		unsynced.Post("open/v1/logs", otlpJSON("a"), isJSON).Is(503)
	})
}

func TestBatchesKeepTheirOrderThroughABacklogOfSeveralRounds(t *testing.T) {
	withShippers(t, func(_ *testing.T, s *site) {
		s.Pause()
		// The clock stands still for one frontend, and steps back for it. The other is a little ahead.
		var behind time.Duration
		first := s.With(func(o *frontend.Options) { o.Now = func() time.Time { return time.Now().Add(-behind) } })
		second := s.With(func(o *frontend.Options) { o.Now = func() time.Time { return time.Now().Add(time.Millisecond) } })
		first.Seen, second.Seen = nil, nil
		events := logtest.Numbered(0, 8500)
		for i, event := range events {
			frontend := first
			switch {
			case i == 4000:
				behind = time.Second
			case i == 4100:
				time.Sleep(2 * time.Second)
				behind = 0
			case i > 8000:
				if time.Sleep(5 * time.Millisecond); i%2 == 0 {
					frontend = second
				}
			}
			frontend.Post("open/ingest", event).Want(202)
		}
		s.Resume()
		s.wantEvents("open", events)
	})
}

func TestABatchThatIsRefusedHasNoPartStored(t *testing.T) {
	withShippers(t, func(_ *testing.T, s *site) {
		s.Post("capped/ingest", strings.Repeat("a\n", 10_000)).Is(202)
		time.Sleep(10 * time.Second)
		// Its first part would fit. A wait until midnight would make an OTLP exporter drop it.
		s.Post("capped/ingest", strings.Repeat("b\n", 20_000)).Is(429, "daily_entries").Has("Retry-After: 60")
		s.Post("capped/ingest", strings.Repeat("b\n", 25_001)).Is(413, "25000", "daily cap")
		s.wantSize("capped", 10_000)

		s.Post("few/ingest", "a\nb\nc").Is(413, "more than 2 events", "max_batch_entries")
		s.Post("open/ingest", strings.Repeat("a\n", 100_001)).Is(413, "more than 100000 events")
		// This fits until each event has its writer's line.
		s.Post("closed/ingest", strings.Repeat(strings.Repeat("x", 334)+"\n", 100_000), asCI).Is(413, "to name its writer")
		for _, log := range []string{"few", "open", "closed"} {
			s.wantSize(log, 0)
		}
	})
}

func TestShippersBacklogIsSeenAmongManyShards(t *testing.T) {
	withShippers(t, func(_ *testing.T, s *site) {
		s.Pause()
		s.Post("open/ingest", "a").Is(202)
		time.Sleep(time.Minute)
		for range 8 {
			time.Sleep(6 * time.Second)
			s.Post("open/ingest", "b").Is(503, "behind")
		}
	})
}

func TestBatchesMayBeCompressed(t *testing.T) {
	withShippers(t, func(_ *testing.T, s *site) {
		s.Post("open/add-batch", logtest.Gzip("a\n"), isLines, isGzip).Is(200)
		s.Post("open/add-batch", logtest.Gzip(logtest.Batch("b")), isJSON, "Content-Encoding: GZIP").Is(200)
		// A stream may have several members, and a digest is of the bytes that were sent.
		joined := logtest.Gzip("c\n") + logtest.Gzip("d\n")
		s.Post("open/ingest", joined, isGzip, "Content-Digest: "+digest(joined)).Is(202, `"entries":2`)
		s.Post("open/ingest", "", isGzip).Is(202, `"entries":0`)

		s.Post("open/ingest", joined, isGzip, "Content-Digest: "+digest("c\nd\n")).Is(400, "Content-Digest")
		s.Post("open/ingest", joined[:len(joined)-1], isGzip).Is(400, "whole gzip")
		s.Post("open/ingest", joined).Is(415, "Content-Encoding: gzip")
		s.Post("open/ingest", strings.ToValidUTF8(joined, "\ufffd"), isGzip, isJSON).Is(400, "application/octet-stream")
		s.Post("open/add", logtest.Gzip("e"), isGzip).Is(415)
		s.wantEvents("open", []string{"a", "b", "c", "d"})
	})
}

func TestAGzipBombIsRefusedWithoutItsMemory(t *testing.T) {
	bomb := strings.Repeat(logtest.Gzip(strings.Repeat("\n", 1<<20)), 2000)
	withShippers(t, func(t *testing.T, s *site) {
		s.Pause()
		for _, route := range []string{"add-batch", "ingest", "v1/logs"} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			s.Post("open/"+route, bomb, isJSON, isGzip).Is(413, "decompressed")
			runtime.ReadMemStats(&after)
			if allocated := int(after.TotalAlloc - before.TotalAlloc); allocated > 3*len(bomb) {
				t.Errorf("%s allocated %d bytes for a body of %d", route, allocated, len(bomb))
			}
		}
	})
}

func TestDecodedBatchesStayWithinTheBudget(t *testing.T) {
	body := logtest.Gzip(strings.Repeat(strings.Repeat("x", 1023)+"\n", 20<<10))
	withShippers(t, func(t *testing.T, s *site) {
		s.Pause()
		release, answers := make(chan struct{}), make(chan logtest.Answer)
		stalled := s.hooked(func() { <-release })
		for range 3 {
			go func() { answers <- stalled.Post("open/ingest", body, isGzip) }()
			synctest.Wait()
		}
		(<-answers).Is(503, "overloaded")
		close(release)
		(<-answers).Is(202)
		(<-answers).Is(202)
		stalled.Post("open/ingest", body, isGzip).Is(202)
	})
}
