package manager_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
	kindbytes "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A faulty is a running log whose storage, keys and metrics a test can reach.
type faulty struct {
	*logtest.Stack
	rig logtest.Rig
	spy logtest.Spy
	// trouble is the backend's, and lostKeys those that won't open, by number.
	trouble, lostKeys, gauges sync.Map
	// One signature of a result in failEvery fails.
	signatures, failEvery atomic.Int64
}

func (f *faulty) Record(m metrics.Metric, _, _ string, value float64) { f.gauges.Store(m.Name, value) }

func (f *faulty) Open(ctx context.Context, origin string, spec config.Key) (checkpoint.Key, error) {
	if _, lost := f.lostKeys.Load(spec.Derived); lost {
		return nil, errors.New("arn:secret is destroyed")
	}
	return logtest.Keys().Open(ctx, origin, spec)
}

func (*faulty) ForeignSeed(context.Context) (bool, error) { return false, nil }

type attesting struct {
	kind.Kind
	f *faulty
}

func (a attesting) Attest(context.Context, checkpoint.Key, []byte, int64, int64) ([]byte, error) {
	if n, every := a.f.signatures.Add(1), a.f.failEvery.Load(); every > 0 && n%every == 0 {
		return nil, errors.New("throttled")
	}
	return []byte("signed"), nil
}

type timestamped struct{ kind.Kind }

func (t timestamped) Traits() kind.Traits {
	traits := t.Kind.Traits()
	traits.Timestamped = true
	return traits
}

func (f *faulty) start(settings string) {
	if f.Stack != nil {
		f.Stop()
	}
	st := f.spy.On(f.rig.Store)
	st.Trouble = func() error {
		err, _ := f.trouble.Load("")
		trouble, _ := err.(error)
		return trouble
	}
	f.Stack = logtest.New(f.rig.T, logtest.Options{
		Config: logtest.Demo + settings, Store: st, Keys: f, Metrics: f, Logger: logtest.Quiet(),
		Page: func(kind.About) []byte { return []byte("the page") },
		Kinds: config.Kinds{"bytes": kindbytes.New, "attesting": func(l *config.Log, s *config.Section) kind.Kind {
			return attesting{kindbytes.New(l, s), f}
		}, "timestamped": func(l *config.Log, s *config.Section) kind.Kind { return timestamped{kindbytes.New(l, s)} }},
	})
	f.Resume()
	time.Sleep(3 * time.Second)
}

func withFaults(t *testing.T, settings string, test func(*faulty)) {
	synctest.Test(t, func(t *testing.T) {
		f := &faulty{rig: logtest.Rig{T: t, Store: memory.New(), LogName: "demo"}}
		f.start(settings)
		test(f)
	})
}

func (f *faulty) wantProblem(words string, gauge float64) {
	f.T.Helper()
	status := logtest.Decode[struct{ State, Problem string }](f.Get("demo/status"))
	reported, _ := f.gauges.Load("problem")
	if status.State != "active" || !strings.HasPrefix(status.Problem, words) || (words == "") != (status.Problem == "") {
		f.T.Errorf("the status is %+v, want the problem %q", status, words)
	}
	if strings.Contains(status.Problem, "secret") || reported != gauge {
		f.T.Errorf("the problem %q is shown to anyone, with the gauge at %v", status.Problem, reported)
	}
}

func TestALastingFailureShowsAsAProblemUntilItEnds(t *testing.T) {
	for _, c := range []struct {
		call, problem string
		err           error
	}{
		{"Records.Get demo i", "a database is damaged", store.ErrCorrupt},
		{"Objects.Put public/", "the disk is full", store.ErrFull},
		{"State.Swap demo head", "storage is overloaded", store.ErrBusy},
		{"Queue.Delete", "storage keeps failing", errors.New("denied")},
		{"State.Swap demo lock", "storage keeps failing", errors.New("table secret is gone")},
	} {
		withFaults(t, "", func(f *faulty) {
			f.spy.Fail(c.err, c.call)
			f.Post("demo/add", "a", logtest.Async).Is(http.StatusAccepted)
			time.Sleep(time.Minute)
			// It must not come and go as loads succeed.
			for range 20 {
				time.Sleep(1700 * time.Millisecond)
				f.wantProblem(c.problem, 1)
			}
			f.spy.Before(nil)
			time.Sleep(5 * time.Second)
			f.wantProblem("", 0)
		})
	}
}

func TestAnIdleLogWhoseEveryLoadFailsHasAProblem(t *testing.T) {
	withFaults(t, "", func(f *faulty) {
		f.lostKeys.Store(1, true)
		time.Sleep(10 * time.Minute)
		f.wantProblem("a signing key can't be used", 1)
		f.lostKeys.Clear()
		time.Sleep(5 * time.Second)
		f.wantProblem("", 0)
	})
}

func TestAnIdleLogWhoseHeartbeatsFailHasAProblem(t *testing.T) {
	withFaults(t, "    kind: timestamped\n", func(f *faulty) {
		f.spy.Fail(errors.New("denied"), "Objects.Put public/logs/demo/checkpoint")
		time.Sleep(2 * time.Minute)
		f.wantProblem("storage keeps failing", 1)
		f.spy.Before(nil)
		time.Sleep(5 * time.Second)
		f.wantProblem("", 0)
	})
}

func TestAFileThatCannotBeMendedKeepsNoEntryOut(t *testing.T) {
	withFaults(t, "", func(f *faulty) {
		f.spy.Fail(errors.New("denied"), "Objects.Get public/logs/demo/index.html")
		time.Sleep(20 * time.Minute)
		f.Post("demo/add", "a").Gives("0")
	})
}

func TestTheFrontendShowsWhatNoSequencerCanRecord(t *testing.T) {
	withFaults(t, "", func(f *faulty) {
		for _, call := range []string{"Queue.Put", "Records.Get demo r"} {
			time.Sleep(5 * time.Second)
			f.spy.Fail(errors.New("denied"), call)
			for range 3 {
				f.Post("demo/add", "a", "Idempotency-Key: "+call).Is(http.StatusServiceUnavailable)
			}
			f.wantProblem("storage keeps failing", 1)
			f.spy.Before(nil)
			f.Post("demo/add", "a").Is(http.StatusOK)
			f.Get("demo/status").Is(http.StatusOK, `"problem":""`)
		}

		f.trouble.Store("", store.ErrFull)
		f.Get("demo/status").Is(http.StatusOK, `"problem":"the disk is full`)
		f.trouble.Clear()

		f.Pause()
		f.Post("demo/add", "b", logtest.Async).Is(http.StatusAccepted)
		time.Sleep(time.Minute)
		f.Get("demo/status").Is(http.StatusOK, `"problem":"the queue is over a minute behind`)
	})
}

func TestAnIdleLogMendsItsOwnFilesWithinTenMinutesAndAtEachStart(t *testing.T) {
	for _, path := range []string{"checkpoint", "log.json", "index.html"} {
		for _, fault := range []string{"deleted", "old", "changed"} {
			for _, restart := range []bool{false, true} {
				withFaults(t, "", func(f *faulty) {
					key := store.PublicKey("demo", path)
					old := f.rig.Object(key)
					f.Post("demo/add", "a").Is(http.StatusOK)
					time.Sleep(5 * time.Second)
					good := f.rig.Object(key)
					switch fault {
					case "deleted":
						f.rig.Remove(key)
					case "old":
						f.rig.Overwrite(key, old)
					case "changed":
						f.rig.Flip(key, 7)
					}
					if restart {
						f.Stop()
						must.OK(f.T, manager.New(logtest.Setup(f.T, logtest.Options{
							Config: logtest.Demo, Store: f.rig.Store, Page: func(kind.About) []byte { return []byte("the page") },
						})).LoadAll(f.T.Context()))
					} else {
						time.Sleep(10 * time.Minute)
					}
					if got, _, _ := f.rig.Store.Objects.Get(f.T.Context(), key); !bytes.Equal(got, good) {
						t.Errorf("%s was %s, and with restart %t it is %q", path, fault, restart, got)
					}
				})
			}
		}
	}
}

func TestAnIdleLogWithARestoredStateTableHaltsAndLeavesItsCheckpoint(t *testing.T) {
	withFaults(t, "", func(f *faulty) {
		restore := f.rig.Store.State.(*memory.State).Backup()
		f.Post("demo/add", "a").Is(http.StatusOK)
		time.Sleep(5 * time.Second)
		restore()
		time.Sleep(10 * time.Minute)
		f.Get("demo/status").Is(http.StatusOK, `"state":"halted"`, `"size":1,`, `"problem":""`)
	})
}

func TestARetiredKeyMayBeDestroyedOnceTheHeadHasRetiredIt(t *testing.T) {
	const retired = "    keys: [{derived: 1, retired: true}, {derived: 2}]\n"
	withFaults(t, "    keys: [{derived: 1}, {derived: 2}]\n", func(f *faulty) {
		f.lostKeys.Store(1, true)
		f.start(retired)
		f.wantProblem("a signing key can't be used", 1)
		f.lostKeys.Clear()
		f.start(retired)
		f.lostKeys.Store(1, true)
		f.start(retired)
		f.Post("demo/add", "a").Gives("0")
	})
}

func TestSignaturesThatFailCostOnlyThemselves(t *testing.T) {
	for _, every := range []int64{1000, 2} {
		withFaults(t, "    kind: attesting\n", func(f *faulty) {
			f.Pause()
			var last logtest.Ticket
			for _, entry := range logtest.Numbered(0, 1500) {
				last = f.rig.Enqueue(entry)
			}
			f.failEvery.Store(every)
			// The Operation is lost midway too, and the next keeps what it signed.
			var puts atomic.Int32
			f.spy.Before(func(_ context.Context, call string) error {
				if strings.HasPrefix(call, "Records.Put") && puts.Add(1) == 2 {
					return errors.New("cut short")
				}
				return nil
			})
			f.Resume()
			time.Sleep(time.Minute)
			f.Post("demo/add", "entry 0").Is(http.StatusOK)
			n := f.signatures.Load()
			if succeeded := n - n/every; f.rig.Indexes(last) == nil || succeeded > 1550 {
				t.Errorf("with one in %d failing, %d signatures were made", every, succeeded)
			}
		})
	}
}

func TestATicketWhoseReceiptCouldNotBeStoredIsRefusedOrParked(t *testing.T) {
	withFaults(t, "    kind: attesting\n", func(f *faulty) {
		f.Post("demo/add-batch", logtest.Bundle(logtest.Numbered(0, 739)...), logtest.Binary).Is(http.StatusRequestEntityTooLarge, "1 to 738 entries")
		f.Post("demo/add-batch", logtest.Bundle(logtest.Numbered(0, 738)...), logtest.Binary).Is(http.StatusOK)
		f.rig.Enqueue(logtest.Numbered(1000, 5000)...)
		f.Post("demo/add", "next").Gives("738")
		time.Sleep(time.Second)
		f.Get("demo/status").Is(http.StatusOK, `"parked":1`)
	})
}

func TestLargeRoundsShareOneBudgetAndHoldUpNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, spy, text := stack{logtest.Rig{T: t, Store: memory.New()}}, &logtest.Spy{}, "logs:\n  small: {origin: small, writers: anyone}\n"
		for i := range 6 {
			text += fmt.Sprintf("  l%d: {origin: l%[1]d, writers: anyone, dedup: false}\n", i)
		}
		m := manager.New(s.Spied(spy, text))
		s.check(m.RunScheduled(t.Context()))
		entries := strings.SplitAfter(strings.Repeat(strings.Repeat("x", 65_000)+".", 64), ".")
		for i := range 6 * 5 {
			s.LogName = fmt.Sprint("l", i%6)
			s.Enqueue(entries...)
		}
		// Each large round stalls at its commit, with all that it has read.
		var failed atomic.Bool
		spy.Before(func(ctx context.Context, call string) error {
			if call == "Objects.Put public/logs/small/checkpoint" && !failed.Swap(true) {
				return errors.New("so the small round is replayed too")
			}
			if strings.HasPrefix(call, "State.Swap l") && strings.HasSuffix(call, "head") {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		ctx := t.Context()
		m.Start(ctx)
		synctest.Wait()
		wait := s.enqueue("small")
		s.check(m.Wake(ctx, "small"))
		if took, bodies := wait(), count(spy.Take(), "Objects.Get private/spills/"); took > time.Second || bodies == 0 || bodies > 15 {
			t.Errorf("the small log waited %v, with %d bodies of 4 MiB in memory", took, bodies)
		}
		m.Stop()
	})
}
