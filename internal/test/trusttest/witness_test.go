package trusttest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	formats "github.com/transparency-dev/formats/witness"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const witnessed = "witnesses: policy"

// A panel is the witnesses a, b and c, of which two must cosign. b uses ML-DSA.
type panel struct {
	t         testing.TB
	policy    []byte
	witnesses map[string]*witnesstest.Witness
	// faults holds what answers in a witness's place, by name.
	faults sync.Map
}

// newPanel writes the site's policy. The witnesses know no log yet.
func newPanel(s *site) *panel {
	p := &panel{t: s.T}
	serverURL := must.Serve(s.T, func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Path[1:2]
		if fault, ok := p.faults.Load(name); ok {
			fault.(http.HandlerFunc)(w, r)
		} else {
			p.witnesses[name].ServeHTTP(w, r)
		}
	})
	p.witnesses, p.policy = witnesstest.Panel(serverURL+"/%s", "two")
	s.file("policy", p.policy)
	return p
}

func (p *panel) trust(verifierKeys ...string) {
	for _, w := range p.witnesses {
		w.Trust(verifierKeys...)
	}
}

func (p *panel) set(name string, fault http.HandlerFunc) { p.faults.Store(name, fault) }

func (p *panel) wantQuorum(signed []byte) {
	p.t.Helper()
	if !must.Get(formats.ParsePolicy(p.policy)).Satisfied(signed) {
		p.t.Fatalf("no quorum for\n%.600s", signed)
	}
}

func witnessedSite(t *testing.T) (*site, *panel) {
	s := newSite(t)
	p := newPanel(s)
	s.deploy()
	p.trust(s.about().Keys...)
	s.deploy(witnessed)
	return s, p
}

func down(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func conflict(size string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, size, http.StatusConflict) }
}

func TestOneBadWitnessOfThreeDoesNotStopTheLog(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]http.HandlerFunc{
		"down":       down,
		"stuck at 0": conflict("0"),
		"ahead":      conflict("1000000"),
		"slow": func(_ http.ResponseWriter, r *http.Request) {
			must.Get(io.ReadAll(r.Body))
			<-r.Context().Done()
		},
		"bad signature": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "%s", witnesstest.New("c.example", checkpoint.Ed25519).Cosign([]byte("another\n1\ntree\n")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, p := witnessedSite(t)
			p.wantQuorum(s.add("first"))
			p.set("c", fault)
			for i := range 3 {
				wantSigners(t, s.add(fmt.Sprint(i)), s.about().Keys[0], p.witnesses["a"].VerifierKey(), p.witnesses["b"].VerifierKey())
			}
			if status := s.status(); status.State != "active" || status.Size != 4 {
				t.Errorf("status %+v", status)
			}
			if name == "ahead" {
				// On a loaded machine, its answer can miss a round's grace.
				must.Eventually(s.T, "a rollback alarm", func() bool { s.add(rand.Text()); return s.metric("witness_ahead") > 0 })
			} else if s.metric("witness_ahead") > 0 {
				t.Error("a false rollback alarm")
			}
			// Once repaired, it counts again.
			p.faults.Delete("c")
			p.set("a", down)
			p.wantQuorum(s.add("last"))
		})
	}
}

func TestWitnessFarBehindCatchesUp(t *testing.T) {
	s, p := witnessedSite(t)
	p.set("a", down)
	s.add("first")
	p.faults.Delete("a")
	p.set("c", down)
	for batch := range 3 {
		s.Post("add-batch", logtest.Batch(logtest.Numbered(300*batch, 300*batch+300)...), logtest.JSON).Want(http.StatusOK)
	}
	s.deploy(witnessed)
	// The partial tile that the witness last saw has been cleaned up.
	must.OK(t, s.Options.Store.Objects.Delete(t.Context(), []string{store.PublicKey("log", "tile/0/000.p/1")}))
	if size := p.witnesses["c"].Tree(origin).N; size != 1 {
		t.Fatalf("the witness is at %d", size)
	}
	p.faults.Delete("c")
	p.set("a", down)
	if signed := s.add("last"); !signedBy(signed, p.witnesses["c"].VerifierKey()) || p.witnesses["c"].Tree(origin).N != 902 {
		t.Errorf("it didn't catch up:\n%.600s", signed)
	}
}

func TestTwoWitnessesDownStopPublicationAndLoseNothing(t *testing.T) {
	s, p := witnessedSite(t)
	old := s.add("first")
	p.set("a", down)
	p.set("c", down)
	tickets := s.enqueue(5)
	must.Eventually(s.T, "a missed quorum", func() bool { return slices.Equal(s.status().MissingWitnesses, []string{"a", "c"}) })
	s.deploy(witnessed)
	for path := range tickets {
		s.Get(path).Want(http.StatusAccepted)
	}
	if !bytes.Equal(s.get("checkpoint"), old) || s.status().State != "active" || s.metric("quorum_missed") == 0 {
		t.Errorf("with no quorum: %+v\n%.600s", s.status(), s.get("checkpoint"))
	}

	p.faults.Delete("c")
	s.wantLogged(tickets, 6)
	p.wantQuorum(s.get("checkpoint"))
	if missing := s.status().MissingWitnesses; len(missing) > 0 {
		t.Errorf("still missing: %v", missing)
	}
}

func TestNewLogPublishesItsKeysBeforeWitnessesKnowIt(t *testing.T) {
	s := newSite(t)
	p := newPanel(s)
	s.deploy(witnessed)
	s.Get("checkpoint").Want(http.StatusNotFound)
	tickets := s.enqueue(1)
	p.trust(s.about().Keys...)
	s.wantLogged(tickets, 1)
	p.wantQuorum(s.get("checkpoint"))
}

func TestIdleCTLogPublishesTheKeyThatNewWitnessesNeed(t *testing.T) {
	s := newSite(t)
	p := newPanel(s)
	s.file("roots.pem", testca.New("trust", time.Now()).RootPEM())
	const settings = "kind: ct, ct: {roots: roots.pem}"
	s.deploy(settings)
	s.deploy(settings, witnessed)
	keys := s.about().Keys
	if len(keys) != 2 {
		t.Fatalf("log.json lists %q", keys)
	}
	p.trust(keys[0])
	must.Eventually(s.T, "a quorum", func() bool { return must.Get(formats.ParsePolicy(p.policy)).Satisfied(s.get("checkpoint")) })
}

func TestIdleLogIsCosignedAsSoonAsItHasWitnesses(t *testing.T) {
	s, p := witnessedSite(t)
	must.Eventually(s.T, "a quorum", func() bool { return must.Get(formats.ParsePolicy(p.policy)).Satisfied(s.get("checkpoint")) })
}

func TestLogWhoseWitnessesDroppedItsKeyHasAWayOut(t *testing.T) {
	s := newSite(t)
	p := newPanel(s)
	s.deploy(witnessed)
	tickets := s.enqueue(2)
	s.deploy(bothKeys)
	s.wantLogged(tickets, 2)
	p.trust(s.about().Keys[1])
	s.deploy(witnessed, firstRetire)
	p.wantQuorum(s.add("cosigned"))
}

func TestWitnessThatSawAnotherHistoryRefuses(t *testing.T) {
	s, p := witnessedSite(t)
	old := s.add("first")
	p.set("a", down)
	p.witnesses["c"].SetTree(origin, tlog.Tree{N: 1, Hash: tlog.RecordHash([]byte("fork"))})
	s.enqueue(1)
	must.Eventually(s.T, "a missed quorum", func() bool { return slices.Equal(s.status().MissingWitnesses, []string{"a", "c"}) })
	if !bytes.Equal(s.get("checkpoint"), old) {
		t.Error("the log published with no quorum")
	}
}

func TestIdleLogIsCosignedAgainUntilItIsFrozen(t *testing.T) {
	s, p := witnessedSite(t)
	s.add("first")
	s.Stop()
	var ahead time.Duration
	s.Options.Now = func() time.Time { return time.Now().Add(ahead) }
	p.set("a", down) // The quorum needs c, so c is awaited.
	for _, step := range []struct {
		idle     time.Duration
		settings []string
		want     bool
	}{
		// A load that finds new settings signs afresh, and idle time counts from there.
		{0, nil, false}, {5 * time.Minute, nil, false}, {6 * time.Minute, nil, true},
		{0, []string{"frozen: true"}, false}, {time.Hour, []string{"frozen: true"}, false},
	} {
		ahead += step.idle
		s.configure(append(step.settings, witnessed)...)
		c, env := logtest.Setup(t, s.Options)
		op, before := must.Get(sequencer.Load(t.Context(), c.Logs[0], env)), len(p.witnesses["c"].Shown())
		must.Get(op.Step(t.Context(), sequencer.Turn{}))
		if asked := len(p.witnesses["c"].Shown()) > before; asked != step.want {
			t.Errorf("%+v: the witness was asked: %v", step, asked)
		}
	}
}
