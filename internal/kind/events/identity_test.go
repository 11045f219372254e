package events_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

const (
	asEvents = "kind: events"
	asBytes  = "dedup: false"
	// madeUp is what an events log would queue for a writer named ci.
	madeUp = "writer ci\n\nbody"
	async  = "Prefer: respond-async"
)

var asPrivate = asBytes + ", readers: [{name: auditor, token_sha256: " + strings.Repeat("ab", 32) + "}]"

// mixUps are what a log is, and what another config takes it for.
var mixUps = map[string]struct{ is, takenFor, halt string }{
	"events taken for bytes":   {asEvents, asBytes, "the kind changed"},
	"bytes taken for events":   {asBytes, asEvents, "the kind changed"},
	"public taken for private": {asBytes, asPrivate, "the log is public"},
}

func configured(t *testing.T, st store.Store, settings string) *logtest.Stack {
	return logtest.New(t, logtest.Options{Store: st, Logger: logtest.Quiet(), Config: "logs: {log: {origin: example.com/log, writers: anyone, " + settings + "}}"})
}

// In a deploy, a frontend can have a config that no sequencer has judged yet.
func TestAFrontendThatMistakesALogTakesNoTicket(t *testing.T) {
	for name, m := range mixUps {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := configured(t, memory.New(), m.is)
				s.Resume()
				s.Post("log/add", "first").Gives("0")
				configured(t, s.Store, m.takenFor).Post("log/add", madeUp, async).Is(503, "halted", m.halt)
				s.Post("log/add", "second").Gives("1")
			})
		})
	}
}

// Before a log has a head, no frontend can tell that its config is the wrong one.
func TestATicketForAnotherSortOfLogIsParkedForGood(t *testing.T) {
	for name, m := range mixUps {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				st := memory.New()
				st.SpillOver = 100
				mistaken := configured(t, st, m.takenFor)
				for _, body := range []string{madeUp, madeUp + strings.Repeat(" spilled", 100)} {
					mistaken.Post("log/add", body, async).Is(202)
				}
				time.Sleep(time.Second)
				s := configured(t, st, m.is)
				s.Resume()
				s.Post("log/add", "first").Gives("0")
				synctest.Wait()

				log := admin.StoredLog{Config: s.Log("log"), Store: st, Now: time.Now}
				parked := must.Get(log.ListParked(t.Context()))
				if len(parked) != 2 {
					t.Fatalf("the parked tickets are %+v", parked)
				}
				for _, p := range parked {
					must.Fail(t, p.Requeue(t.Context()), "another kind or privacy")
				}
			})
		})
	}
}

// The first format is all that a version without such logs reads.
func TestOnlyAPlainPublicLogsItemsHaveTheFirstFormat(t *testing.T) {
	for settings, want := range map[string]byte{asBytes: 1, asEvents: 2, asPrivate: 2} {
		s := configured(t, memory.New(), settings)
		s.Post("log/add", "body", async).Is(202)
		items, _, err := logstore.New(s.Store, s.Log("log")).ReadQueue(t.Context(), store.QueueKey{}, 1)
		if must.OK(t, err); items[0].Value[0] != want {
			t.Errorf("with %s, an item has format %d", settings, items[0].Value[0])
		}
	}
}

func TestRecoveryKeepsTheKindThatWasSigned(t *testing.T) {
	for _, m := range [][2]string{{asBytes, asEvents}, {asEvents, asBytes}} {
		synctest.Test(t, func(t *testing.T) {
			s := configured(t, memory.New(), m[0])
			s.Resume()
			s.Post("log/add", "kiln-event/v1\ntime 1999-01-01T00:00:00.000Z\n"+madeUp).Gives("0")
			s.Pause()
			s.Store.State = memory.New().State
			examine := func(settings string) error {
				c := configured(t, s.Store, settings)
				_, err := admin.Examine(t.Context(), admin.StoredLog{Config: c.Log("log"), Store: c.Store, Keys: c.Env.Keys, Now: time.Now, Progress: func(int64, int64) {}})
				return err
			}
			must.Fail(t, examine(m[1]), "nothing was changed", "signed that its kind is events")
			must.OK(t, examine(m[0]))
		})
	}
}
