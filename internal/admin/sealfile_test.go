package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

var aboutKey = store.PublicKey("demo", "log.json")

func (s *site) about() kind.About { return must.Decode[kind.About](s, s.Object(aboutKey)) }

// saySealed changes log.json, and nothing else.
func (s *site) saySealed(size int64) {
	about := s.about()
	about.SealedSize = &size
	s.Overwrite(aboutKey, must.Get(json.Marshal(about)))
}

func TestASealAddsTheFinalSizeToLogJSONAndChangesNothingElseThere(t *testing.T) {
	empty := &site{Rig: logtest.Rig{T: t, Store: memory.New(), LogName: "demo"}}
	must.OK(t, empty.sequence())
	for size, s := range map[int64]*site{0: empty, 300: newSite(t, memory.New(), "")} {
		want := s.about()
		want.SealedSize = &size
		if must.Get(s.seal()); !reflect.DeepEqual(s.about(), want) {
			t.Errorf("sealed at %d, log.json is %s", size, s.Object(aboutKey))
		}
	}
}

func TestASealedLogsLogJSONGetsItsSealBack(t *testing.T) {
	for name, harm := range map[string]func(s *site, unsealed []byte){
		"without a seal": func(s *site, unsealed []byte) { s.Overwrite(aboutKey, unsealed) },
		"lost":           func(s *site, _ []byte) { s.Remove(aboutKey) },
		"damaged":        func(s *site, _ []byte) { s.Overwrite(aboutKey, []byte("{")) },
	} {
		for by, repair := range map[string]func(*site){"seal": func(s *site) { must.Get(s.seal()) }, "a load": func(s *site) { must.OK(s, s.sequence()) }} {
			m := newMove(t, "")
			unsealed := m.old.Object(aboutKey)
			must.Get(m.old.seal())
			harm(m.old, unsealed)
			repair(m.old)
			if m.source.OldHomeLost = false; !must.Get(m.plan(m.log())).Sealed {
				t.Errorf("a log.json that was %s has no seal after %s", name, by)
			}
		}
	}
}

func TestASealedPrivateLogPublishesNothingUnderAConfigWithNoReaders(t *testing.T) {
	s := newSite(t, memory.New(), "    readers: "+privatetest.Members("reader")+"\n")
	must.Get(s.seal())
	key := store.FileKey("demo", true, "log.json")
	s.Remove(key)
	s.settings = ""
	must.OK(t, s.sequence())
	if about := must.Decode[kind.About](t, s.Object(key)); !about.Private || !about.SealedAt(300) || s.Keys(store.PublicPrefix) != nil {
		t.Errorf("log.json is %s, and the public files are %q", s.Object(key), s.Keys(store.PublicPrefix))
	}
}

func TestAStacksSequencerHasTheRightsToFinishASeal(t *testing.T) {
	backend := awstest.Start(t)
	s := newSite(t, backend.Store, "")
	s.spy.Fail(errCut, "Objects.Put private/origins/")
	_, err := s.seal()
	must.Fail(t, err, "run this again")
	s.spy.Before(nil)
	s.Store = backend.StoreAs(awstest.Sequencer)
	if must.OK(t, s.sequence()); !s.about().SealedAt(300) {
		t.Errorf("log.json is %s", s.Object(aboutKey))
	}
}

func TestASequencerThatStalledLeavesTheSealInLogJSON(t *testing.T) {
	s := newSite(t, memory.New(), "")
	operator := &site{Rig: s.Rig}
	seal := sync.OnceFunc(func() { must.Get(operator.seal()) })
	s.spy.Before(func(_ context.Context, call string) error {
		if strings.HasSuffix(call, "Get "+aboutKey) {
			seal()
		}
		return nil
	})
	log, env := s.setup()
	_, _ = sequencer.LoadAndRepair(t.Context(), log, env) // It may fail or not.
	if !operator.about().SealedAt(300) {
		t.Errorf("log.json is %s", operator.Object(aboutKey))
	}
}

func TestOnlyASealAtTheSourcesSizeLetsAKilnLogIn(t *testing.T) {
	status := func(state string, size int64) func(*move) {
		return func(m *move) { m.status = &kind.Status{State: state, Sealed: state == "frozen", Size: size} }
	}
	const noSeal = "no seal at size 300"
	// Each case has the refusal by default, and then when the old home is said to be lost.
	for name, c := range map[string]struct {
		cause func(*move)
		want  [2]string
	}{
		"no seal":                     {func(*move) {}, [2]string{noSeal, ""}},
		"a seal":                      {func(m *move) { must.Get(m.old.seal()) }, [2]string{}},
		"a seal in the status alone":  {status("frozen", 300), [2]string{}},
		"an earlier home's seal":      {func(m *move) { m.old.saySealed(299) }, [2]string{noSeal, ""}},
		"an earlier home's status":    {status("frozen", 299), [2]string{noSeal, ""}},
		"a seal beyond the source":    {func(m *move) { m.old.saySealed(301) }, [2]string{"sealed at size 301", "sealed at size 301"}},
		"a halted home":               {status("halted", 300), [2]string{"only halted", "only halted"}},
		"a halted home with no files": {status("halted", 0), [2]string{noSeal, ""}},
		"a seal, and a later home":    {func(m *move) { must.Get(m.old.seal()); status("active", 300)(m) }, [2]string{"says active", "says active"}},
		"a status, and no log.json":   {func(m *move) { m.old.Remove(aboutKey); status("halted", 0)(m) }, [2]string{"no log.json", ""}},
		"a seal that ended at its head": {func(m *move) {
			m.old.spy.Fail(errCut, "Objects.Put private/origins/")
			_, err := m.old.seal()
			must.Fail(m, err, "run this again")
		}, [2]string{noSeal, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMove(t, "")
			c.cause(m)
			for i, want := range c.want {
				m.source.OldHomeLost = i == 1
				if _, err := m.plan(m.log()); want == "" {
					must.OK(t, err)
				} else {
					must.Fail(t, err, want, "nothing was changed")
				}
			}
		})
	}
}

func TestRecoveryRefusesASnapshotThatWasGivenASealedLogsFiles(t *testing.T) {
	s := newSite(t, memory.New(), "")
	s.saySealed(299)
	must.Get(s.examine(s.log()))
	s.saySealed(300)
	if _, err := s.examine(s.log()); !errors.Is(err, admin.ErrSealed) {
		t.Errorf("recovery gave %v", err)
	}
}
