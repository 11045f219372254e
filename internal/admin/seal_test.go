package admin_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

const frozen = "    frozen: true\n"

var (
	errCut   = errors.New("cut short")
	claimKey = store.OriginKey(sha256.Sum256([]byte("example.com/demo")))
)

func (s *site) seal() (parked int, err error) {
	log := s.log()
	log.Config.Frozen = true
	plan, err := admin.ExamineSeal(s.Context(), log)
	if err == nil {
		_, parked, err = plan.Apply(s.Context())
	}
	return parked, err
}

// countedKeys counts what is signed with the tests' keys.
type countedKeys struct{ signed atomic.Int64 }

type countedKey struct {
	checkpoint.Key
	*countedKeys
}

func (c *countedKeys) Open(ctx context.Context, origin string, spec config.Key) (checkpoint.Key, error) {
	key, err := logtest.Keys().Open(ctx, origin, spec)
	return countedKey{key, c}, err
}

func (k countedKey) Sign(ctx context.Context, message []byte) ([]byte, error) {
	k.signed.Add(1)
	return k.Key.Sign(ctx, message)
}

// wantSilent gives a sequencer every reason to sign, under each of several configs.
func (s *site) wantSilent() {
	s.Helper()
	var keys countedKeys
	for _, settings := range []string{"", frozen, "    imported: true\n", "    keys: [{derived: 1}, {derived: 2}]\n", "    dedup: false\n"} {
		s.enqueue(0, 9000, 9001)
		c, env := s.Spied(&s.spy, logtest.Demo+settings)
		env.Keys = &keys
		if op, err := sequencer.LoadAndRepair(s.Context(), c.Logs[0], env); err == nil {
			must.Get(op.Step(s.Context(), sequencer.Turn{Last: true}))
		} else if !logstore.IsHalt(err) {
			s.Fatal(err)
		}
	}
	if n := keys.signed.Load(); n > 0 {
		s.Fatalf("the log made %d signatures", n)
	}
}

func TestASealedLogSignsNothingOnEveryBackend(t *testing.T) {
	for name, open := range backends.All {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, open(t), "")
			must.Get(s.seal())
			s.wantSilent()
			s.Remove(store.PublicKey("demo", "checkpoint"))
			s.wantSilent()
			// The first release refuses any format but 1.
			head, _, err := s.Store.State.Get(t.Context(), "demo", store.Head)
			if must.OK(t, err); head[0] < 3 || s.Object(claimKey)[0] < 2 {
				t.Errorf("the head has format %d, and the claim %d", head[0], s.Object(claimKey)[0])
			}
		})
	}
}

func TestNoLossAndNoRecoveryUnsealsALog(t *testing.T) {
	for name, harm := range map[string]func(s *site, restore func()){
		"state restored": func(_ *site, restore func()) { restore() },
		"tables lost":    func(s *site, _ func()) { s.Store.State, s.Store.Records = &memory.State{}, &memory.Records{} },
		"claim lost":     func(s *site, _ func()) { s.Remove(claimKey) },
		"head damaged": func(s *site, _ func()) {
			must.OK(s, s.Store.State.Swap(s.Context(), "demo", store.Head, must.Get(s.Stored().HeadVersion(s.Context())), "x", []byte("damaged")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, memory.New(), "")
			restore := s.Store.State.(*memory.State).Backup()
			must.Get(s.seal())
			harm(s, restore)
			if _, err := s.examine(s.log()); !errors.Is(err, admin.ErrSealed) {
				t.Errorf("recovery gave %v", err)
			}
			s.wantSilent()
			head, claim := must.Get(s.Stored().ReadHead(t.Context())), must.Get(s.Stored().ReadClaim(t.Context(), "example.com/demo"))
			if !head.Sealed || claim.Sealed == nil || head.After.Size != 300 {
				t.Errorf("the seal wasn't repaired: %+v, %+v", head, claim)
			}
			parked := must.Get(s.log().ListParked(t.Context()))
			if err := parked[0].Requeue(t.Context()); !errors.Is(err, admin.ErrSealed) {
				t.Errorf("queueing a parked ticket gave %v", err)
			}
		})
	}
}

func TestAWarmSequencerSignsNothingAfterASeal(t *testing.T) {
	for _, restored := range []bool{false, true} {
		s := newSite(t, memory.New(), "")
		var keys countedKeys
		log, env := s.setup()
		env.Keys = &keys
		op := must.Get(sequencer.Load(t.Context(), log, env))
		restore := s.Store.State.(*memory.State).Backup()
		must.Get(s.seal())
		if restored {
			restore()
		}
		s.enqueue(0, 300, 301)
		// Without a restore, it needn't even know that it was away.
		_, err := op.Step(t.Context(), sequencer.Turn{Resumed: restored})
		if restored && err != nil || !restored && !errors.Is(err, logstore.ErrMoved) || keys.signed.Load() > 0 {
			t.Errorf("with the state restored %t, it made %d signatures, and gave %v", restored, keys.signed.Load(), err)
		}
	}
}

func TestASealThatIsCutShortIsFinishedByAnyone(t *testing.T) {
	for _, cut := range []string{"State.Swap demo head", "Objects.Put private/origins/", "Objects.Put public/logs/demo/log.json", "State.Swap demo status"} {
		for _, bySequencer := range []bool{false, true} {
			s := newSite(t, memory.New(), "")
			s.spy.Fail(errCut, cut)
			_, err := s.seal()
			must.Fail(t, err, "run this again")
			if must.Get(s.Stored().ReadStatus(t.Context())).Sealed {
				t.Errorf("cut at %s, the status says sealed", cut)
			}
			if s.spy.Before(nil); bySequencer && cut != "State.Swap demo head" {
				log, env := s.setup()
				if !must.Get(sequencer.Due(t.Context(), log, env)) {
					t.Errorf("cut at %s, no load is due", cut)
				}
				must.OK(t, s.sequence())
			} else {
				must.Get(s.seal())
			}
			if log, env := s.setup(); must.Get(sequencer.Due(t.Context(), log, env)) || !s.about().SealedAt(300) {
				t.Errorf("cut at %s, the seal isn't finished", cut)
			}
			s.Store.State = &memory.State{}
			s.wantSilent()
		}
	}
}

func TestSealRefusesALogThatOwesAnything(t *testing.T) {
	for want, cause := range map[string]func(*site){
		"isn't frozen":          func(s *site) { s.settings = "" },
		"aren't logged yet":     func(s *site) { s.enqueue(40, 300, 301) },
		"queue holds":           func(s *site) { s.cutShort("checkpoint") },
		"parked tickets":        func(s *site) { s.enqueue(store.Parked, 300, 301) },
		"no signed checkpoint":  func(s *site) { s.Flip(store.PublicKey("demo", "checkpoint"), 10) },
		"log.json":              func(s *site) { s.Remove(store.PublicKey("demo", "log.json")) },
		"no head":               func(s *site) { s.Store.State = &memory.State{} },
		"differs from the head": func(s *site) { s.settings += "    dedup: false\n" },
		"go further than its head": func(s *site) {
			defer s.Store.State.(*memory.State).Backup()()
			s.enqueue(0, 300, 301)
			must.OK(s, s.sequence())
		},
	} {
		s := newSite(t, memory.New(), frozen)
		cause(s)
		s.spy.Take()
		_, err := admin.ExamineSeal(t.Context(), s.log())
		if must.Fail(t, err, want, "nothing was changed"); len(writes(s.spy.Take())) > 0 {
			t.Errorf("the refusal %q wrote something", want)
		}
	}
}

func TestSealTakesARoundThatIsFinishedAndNotSettled(t *testing.T) {
	s := newSite(t, memory.New(), "")
	q := s.enqueue(0, 300, 600)
	log, env := s.setup()
	must.Get(must.Get(sequencer.Load(t.Context(), log, env)).Step(t.Context(), sequencer.Turn{}))
	if parked := must.Get(s.seal()); parked != 0 || s.firstIndex(q) != 300 || s.Keys(store.SpillsPrefix) != nil {
		t.Errorf("it parked %d, and left %q", parked, s.Keys(store.SpillsPrefix))
	}
}

func TestOnAStackSealWaitsOutTheWritesThatBeganBeforeTheFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), "")
		s.settings = frozen
		log := s.log()
		log.Quiet = time.Hour
		_, err := admin.ExamineSeal(t.Context(), log)
		must.Fail(t, err, "it still takes entries")
		must.OK(t, s.sequence())
		plan := must.Get(admin.ExamineSeal(t.Context(), log))
		var slow logtest.Ticket
		time.AfterFunc(25*time.Second, func() {
			slow = s.enqueue(0, 300, 301)
			must.OK(t, s.sequence())
		})
		last, parked, err := plan.Apply(t.Context())
		if synctest.Wait(); err != nil || last.Size != 301 || parked != 0 || s.firstIndex(slow) != 300 {
			t.Errorf("it sealed at %d with %d parked: %v", last.Size, parked, err)
		}
	})
}

func TestATicketThatSlipsPastTheSealIsParkedAndItsWriterTold(t *testing.T) {
	s := newSite(t, memory.New(), "")
	// This frontend still has the config from before the freeze.
	old := logtest.New(t, logtest.Options{Config: logtest.Demo, Store: s.Store})
	var ticket string
	s.spy.Before(func(_ context.Context, call string) error {
		if strings.HasPrefix(call, "State.Swap demo head") {
			ticket = old.Post("demo/add", "late", logtest.Async).Is(http.StatusAccepted).Location()
		}
		return nil
	})
	if parked := must.Get(s.seal()); parked != 1 {
		t.Errorf("it parked %d tickets", parked)
	}
	old.Get(ticket).Is(http.StatusGone, "new home")
	old.Get("demo/status").Is(http.StatusOK, `"state":"frozen"`, `"sealed":true`, `"size":300`, `"parked":1`)
	old.Post("demo/add", "later").Is(http.StatusForbidden, "sealed")
	old.Get("demo/tile/entries/000").Is(http.StatusOK)
}
