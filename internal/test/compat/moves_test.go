package compat

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const movesYAML = `logs:
  sealed: {origin: example.com/sealed, writers: anyone, interval: 5ms, frozen: true}
  arriving: {origin: example.com/arriving, writers: anyone, interval: 5ms, imported: true}
`

// moved returns the entries of each log of movesYAML.
func moved() []string { return []string{"one", "two", "three"} }

// home returns a stack that has one of the logs, with other settings.
func (s *stack) home(name, settings string, st store.Store) *stack {
	o := s.Options
	o.Config, o.Store = "logs: {"+name+": {origin: example.com/"+name+", writers: anyone, interval: 5ms"+settings+"}}", st
	return &stack{logtest.New(s.T, o)}
}

// firstHome returns one that has logged the entries, and stopped.
func (s *stack) firstHome(name string, st store.Store) *stack {
	old := s.home(name, "", st)
	op, err := sequencer.Load(s.T.Context(), old.Log(name), old.Env)
	must.OK(s.T, err)
	old.Post(name+"/add-batch", logtest.Bundle(moved()...), logtest.Binary, logtest.Async).Want(http.StatusAccepted)
	must.Get(op.Step(s.T.Context(), sequencer.Turn{Last: true}))
	return old
}

func (s *stack) operator(name string) admin.StoredLog {
	return admin.StoredLog{Config: s.Log(name), Store: s.Store, Keys: s.Env.Keys, Now: s.Env.Now, Progress: func(_, _ int64) {}}
}

// importFrom plans the import of a log from another stack's files.
func (s *stack) importFrom(old *stack, name string) *admin.Import {
	plan, err := admin.ExamineImport(s.T.Context(), s.operator(name), admin.Source{
		// The log that arrives has a first home that nothing seals.
		Size: int64(len(moved())), OldHomeLost: name == "arriving",
		Fetch: func(ctx context.Context, path string, _ []byte) ([]byte, error) {
			data, _, err := logstore.New(old.Store, old.Log(name)).File(ctx, path)
			return slices.Clone(data), err
		},
		Status: func(context.Context, kind.About) (*kind.Status, error) { return nil, nil },
	})
	must.OK(s.T, err)
	return plan
}

func fillMoves(t *testing.T, dir string, st store.Store) {
	s := newStackOf(t, dir, "moves.yaml", st, written)
	s.firstHome("sealed", st)
	must.Get(sequencer.Load(t.Context(), s.Log("sealed"), s.Env))
	_, _, err := must.Get(admin.ExamineSeal(t.Context(), s.operator("sealed"))).Apply(t.Context())
	must.OK(t, err)

	var spy logtest.Spy
	spy.Fail(errors.New("crashed"), "State.Swap arriving head")
	must.Fail(t, s.importFrom(s.firstHome("arriving", store.Store{}), "arriving").Apply(t.Context(), spy.On(st)), "crashed")
}

// checkGoesOn is for a log that has just been imported.
func (s *stack) checkGoesOn(name string) {
	s.Resume()
	s.Post(name+"/add", "two").Gives("1")
	s.Post(name+"/add", "four").Gives("3")
	if got := s.readAsOutsider(name, s.Keys(name)[0]); !slices.Equal(got, append(moved(), "four")) {
		s.T.Errorf("%s holds %q", name, got)
	}
}

func TestAStoredSealHoldsAndItsLogCanMove(t *testing.T) {
	eachStore(t, "moves.yaml", func(t *testing.T, dir, _ string, st store.Store) {
		ctx, moves := t.Context(), newStackOf(t, dir, "moves.yaml", st, opened)
		thawed := moves.home("sealed", "", st)
		stored := logstore.New(st, thawed.Log("sealed"))
		head, claim := must.Get(stored.ReadHead(ctx)), must.Get(stored.ReadClaim(ctx, "example.com/sealed"))
		if !head.Sealed || claim.Sealed == nil || claim.Sealed.After != head.After || !must.Get(stored.ReadStatus(ctx)).Sealed {
			t.Fatalf("the seal is missing from the head %+v, the claim %+v or the status", head, claim)
		}
		thawed.Post("sealed/add", "four").Is(http.StatusForbidden, "sealed")

		// The claim alone brings the seal back to a restored table.
		head.Sealed = false
		must.OK(t, st.State.Swap(ctx, "sealed", store.Head, head.Version, rand.Text(), head.Encode()))
		if must.Get(sequencer.Load(ctx, thawed.Log("sealed"), thawed.Env)); !must.Get(stored.ReadHead(ctx)).Sealed {
			t.Error("a restored head has lost its seal")
		}

		next := moves.home("sealed", ", imported: true", store.Store{})
		must.OK(t, next.importFrom(thawed, "sealed").Apply(ctx, next.Store))
		next.checkGoesOn("sealed")
	})
}

func TestAStoredImportIsFencedAndThenFinished(t *testing.T) {
	eachStore(t, "moves.yaml", func(t *testing.T, dir, _ string, st store.Store) {
		s := newStackOf(t, dir, "moves.yaml", st, opened)
		_, err := sequencer.Load(t.Context(), s.Log("arriving"), s.Env)
		must.Fail(t, err, "import hasn't finished")
		plan := s.importFrom(s.firstHome("arriving", store.Store{}), "arriving")
		if !plan.Resumed {
			t.Error("the import wasn't resumed")
		}
		must.OK(t, plan.Apply(t.Context(), st))
		s.checkGoesOn("arriving")
	})
}
