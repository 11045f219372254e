package sequencer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

var errInjected = errors.New("injected fault")

// A rig drives one log's Operation by hand, and sees its storage calls.
type rig struct {
	logtest.Rig
	spy *logtest.Spy
	log *config.Log
	env sequencer.Env
	op  *sequencer.Operation
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{Rig: logtest.Rig{T: t, Store: memory.New(), LogName: "demo"}, spy: &logtest.Spy{}}
	c, env := r.Spied(r.spy, logtest.Demo+settings)
	r.log, r.env = c.Logs[0], env
	r.load()
	return r
}

func (r *rig) load() {
	r.Helper()
	var err error
	r.op, err = sequencer.Load(r.Context(), r.log, r.env)
	must.OK(r, err)
}

func (r *rig) step() (sequencer.Next, error) { return r.op.Step(r.Context(), sequencer.Turn{}) }

func (r *rig) round() sequencer.Next {
	r.Helper()
	next, err := r.step()
	must.OK(r, err)
	return next
}

func (r *rig) settle() {
	r.Helper()
	_, err := r.op.Step(r.Context(), sequencer.Turn{Last: true})
	must.OK(r, err)
}

// add logs entries as one ticket in a round of its own.
func (r *rig) add(entries ...string) []int64 {
	r.Helper()
	q := r.Enqueue(entries...)
	r.round()
	return r.Indexes(q)
}

func (r *rig) wantIndexes(got []int64, want ...int64) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("the indexes are %v, want %v", got, want)
	}
}

func (r *rig) size() int64 {
	return must.Get(checkpoint.Parse(r.Object(store.PublicKey("demo", "checkpoint")))).Tree.N
}

func (r *rig) place(q logtest.Ticket) logstore.ItemState {
	place, _, err := r.Stored().FindItem(r.Context(), q.Key)
	must.OK(r, err)
	return place
}

// failAt makes the nth call that starts with a prefix fail, counting from 0.
func (r *rig) failAt(prefix string, n int) {
	var mu sync.Mutex
	r.spy.Before(func(_ context.Context, call string) error {
		mu.Lock()
		defer mu.Unlock()
		if strings.HasPrefix(call, prefix) {
			if n--; n == -1 {
				return errInjected
			}
		}
		return nil
	})
}
