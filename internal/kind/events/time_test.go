package events_test

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/kind/events"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

const (
	openLog = "logs: {log: {kind: events, origin: example.com/log, writers: anyone}}"
	week    = 7 * 24 * time.Hour
)

// A clock is wrong by as much as it is told to be.
type clock struct{ skew atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.skew.Load())) }
func (c *clock) set(by time.Duration) { c.skew.Store(int64(by)) }

// add logs an event, and returns its time.
func add(c logtest.Client) time.Time {
	c.T.Helper()
	a, _, _ := events.Format{}.CutHeader([]byte(logtest.Decode[answer](c.Post("log/add", "body", "Accept: application/json")).Header))
	return a.Time
}

func TestOneWrongClockCannotDateALogFarAhead(t *testing.T) {
	var sequencers, frontends clock
	s := logtest.Start(t, logtest.Options{Config: openLog, Now: sequencers.now})
	c := s.With(func(o *frontend.Options) { o.Now = frontends.now })
	last := add(c)
	for _, wrong := range []*clock{&frontends, &sequencers} {
		for _, by := range []time.Duration{week, -week, 0} {
			wrong.set(by)
			at := add(c)
			if !at.After(last) || time.Until(at) > 2*time.Minute {
				t.Errorf("with a clock %v out, %v follows %v", by, at, last)
			}
			last = at
		}
	}
}

func TestTimesGoOnAfterARecoveryWhateverItsClock(t *testing.T) {
	for _, operators := range []time.Duration{-week, 50 * week} {
		var c clock
		c.set(week)
		s := logtest.Start(t, logtest.Options{Config: openLog, Now: c.now})
		before := add(s.Client)
		s.Stop()

		wiped := memory.New()
		wiped.Objects = s.Store.Objects
		c.set(operators)
		plan := must.Get(admin.Examine(t.Context(), admin.StoredLog{Config: s.Log("log"), Store: wiped, Keys: s.Env.Keys, Now: c.now, Progress: func(int64, int64) {}}))
		must.OK(t, plan.Apply(t.Context()))
		c.set(0)
		s.Options.Store = wiped
		if after := add(s.Restart().Client); after.Before(before) || after.Sub(before) > time.Second {
			t.Errorf("after a recovery by a clock %v out, %v follows %v", operators, after, before)
		}
	}
}

func TestAnIdleLogSignsOnlyToMendItsKindLine(t *testing.T) {
	var c clock
	s := logtest.Start(t, logtest.Options{Config: openLog, Now: c.now})
	add(s.Client)
	s.Stop()
	const key = "public/logs/log/checkpoint"
	load := func() ([]byte, string) {
		op := must.Get(sequencer.Load(t.Context(), s.Log("log"), s.Env))
		must.Get(op.Step(t.Context(), sequencer.Turn{Last: true}))
		data, etag, err := s.Store.Objects.Get(t.Context(), key)
		must.OK(t, err)
		return data, etag
	}
	good, etag := load()
	c.set(5 * time.Minute)
	if must.Get(sequencer.Due(t.Context(), s.Log("log"), s.Env)) {
		t.Error("an idle log has work to do")
	}
	lines := strings.SplitAfter(string(good), "\n")
	stripped, kindLine := strings.Join(lines[:len(lines)-2], ""), lines[len(lines)-2]
	for _, bad := range []string{stripped, stripped + kindLine[:60] + "AAAAAAAA" + kindLine[68:]} {
		must.Get(s.Store.Objects.Put(t.Context(), key, store.Object{Data: []byte(bad)}, etag))
		var repaired []byte
		if repaired, etag = load(); !bytes.Equal(repaired, good) {
			t.Errorf("the checkpoint is %q, want %q", repaired, good)
		}
	}
}
