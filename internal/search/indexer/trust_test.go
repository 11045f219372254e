package indexer_test

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/settings"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

func (r *rig) key(origin string, derived int) checkpoint.Key {
	return must.Get(logtest.Keys().Open(r.Context(), origin, config.Key{Algorithm: checkpoint.Ed25519, Derived: derived}))
}

// plant stores a well-formed segment for the statement's first, which leaves out all
// its pairs but those of one entry, and returns a statement that names it.
func (r *rig) plant() search.Statement {
	s, log := r.statement(), r.stack.Log("demo")
	leaves := must.Get(log.Kind.Split([]byte(logtest.Bundle(`{"user":"planted"}`))))
	s.Cover[0] = must.Get(settings.Rules(log).Build(s.Cover[0].Range, settings.Rules(log).AppendPairs(nil, leaves[0], 0), func(path string, data []byte) error {
		r.Overwrite(root+path, data)
		return nil
	}))
	return s
}

func TestAPlantedPageIsNeverSignedFor(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(10)
		r.tick(time.Minute)
		rules := root + r.statement().Cover[0].Rules

		// In a short segment that grows, and where the next will go.
		r.plant()
		r.Overwrite(rules+"0-4096/0-1", r.Object(rules+"0-10/0-0"))
		r.add(4086)
		r.tick(time.Minute)
		r.wantTrue(4096)

		// In one that is merged.
		r.plant()
		r.add(4096)
		if r.tick(time.Minute); r.wantTrue(8192) != "0-8192/" {
			r.Error("the damaged segment was never merged")
		}
		r.wantSaid("lost or damaged")
	})
}

func TestOnlyTheLogsOwnStatementIsBuiltOn(t *testing.T) {
	const origin = "example.com/demo"
	for name, forge := range map[string]func(*rig, search.Statement) []byte{
		"unsigned":       func(r *rig, s search.Statement) []byte { return must.Get(s.Sign(r.Context())) },
		"another key":    func(r *rig, s search.Statement) []byte { return must.Get(s.Sign(r.Context(), r.key(origin, 9))) },
		"a retired key":  func(r *rig, s search.Statement) []byte { return must.Get(s.Sign(r.Context(), r.key(origin, 1))) },
		"a newer format": func(*rig, search.Statement) []byte { return []byte("kiln search statement v3\n") },
		"another kind": func(r *rig, s search.Statement) []byte {
			s.Kind = "events"
			return must.Get(s.Sign(r.Context(), r.key(origin, 2)))
		},
		"another origin": func(r *rig, s search.Statement) []byte {
			s.Origin = "example.com/other"
			return must.Get(s.Sign(r.Context(), r.key(origin, 2)))
		},
		"another history": func(r *rig, s search.Statement) []byte {
			s.Tree.Hash[0] ^= 1
			return must.Get(s.Sign(r.Context(), r.key(origin, 2)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			scheduled(t, func(r *rig) {
				r.deploy(byUser + "    keys: [{derived: 1}, {derived: 2}]\n")
				r.deploy(byUser + "    keys: [{derived: 1, retired: true}, {derived: 2}]\n")
				r.add(10)
				r.tick(time.Minute)
				r.Overwrite(statement, forge(r, r.plant()))
				r.add(1)
				r.tick(time.Minute)
				r.wantTrue(11)
				r.wantSaid("built again from the log's start")
			})
		})
	}
}

func TestNothingIsSignedFromAChangedBundleOrCheckpoint(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(10)
		r.tick(time.Minute)
		old := r.Object(root + "checkpoint")
		r.add(600)
		good := r.Object(root + "checkpoint")
		for _, spoil := range []struct {
			key  string
			from int
			said string
		}{{"tile/entries/001", 3, "aren't those of the checkpoint"}, {"tile/0/000", 8100, "don't match"}, {"checkpoint", 10, "checking the log's checkpoint"}} {
			undo := r.Flip(root+spoil.key, spoil.from)
			r.follow()
			undo()
			r.wantTrue(10)
			r.wantSaid(spoil.said)
			time.Sleep(5 * time.Minute)
		}
		r.follow()
		r.wantTrue(610)

		// Nor does an old checkpoint take the statement back.
		r.Overwrite(root+"checkpoint", old)
		time.Sleep(time.Hour)
		r.follow()
		r.wantTrue(610)
		r.wantSaid("the checkpoint only 10")
		r.Overwrite(root+"checkpoint", good)
	})
}

func TestAStalledBuilderNeverTakesTheStatementBack(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(10)
		stalled, thaw := make(chan struct{}), make(chan struct{})
		// The lock would keep the two apart, so this one has a table of its own for that.
		var spy logtest.Spy
		spy.Before(func(_ context.Context, call string) error {
			if call == "Objects.Put "+statement {
				close(stalled)
				<-thaw
			}
			return nil
		})
		apart := r.Store
		apart.State = ownLock{apart.State, memory.New().State}
		var late sync.WaitGroup
		late.Go(func() {
			must.OK(r, logtest.New(r.T, logtest.Options{Config: byUser, Store: spy.On(apart)}).Manager.RunScheduled(r.Context()))
		})
		<-stalled
		r.add(10)
		r.tick(time.Minute)
		close(thaw)
		late.Wait()
		r.wantTrue(20)
	})
}

func TestTheStatementFollowsARotationWithoutARebuild(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(10)
		r.tick(time.Minute)
		for _, step := range []struct {
			keys       string
			signatures int
		}{{"{derived: 1}, {derived: 2}", 2}, {"{derived: 1, retired: true}, {derived: 2}", 1}} {
			r.deploy(byUser + "    keys: [" + step.keys + "]\n")
			r.tick(time.Minute)
			if r.wantTrue(10); bytes.Count(r.Object(statement), []byte("— ")) != step.signatures {
				r.Errorf("with the keys %s, the statement is\n%s", step.keys, r.Object(statement))
			}
		}
		if strings.Contains(r.said.String(), "built again") {
			r.Error(r.said.String())
		}
	})
}

func TestAHaltedOrSealedLogSignsNoStatement(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(10)
		r.tick(time.Minute)
		r.add(10)
		own := r.indexer
		r.deploy(strings.Replace(byUser, "dedup: false", "dedup: true", 1))
		r.follow()
		own.Follow(r.Context(), logtest.New(r.T, logtest.Options{Config: byUser}).Log("demo"), func() bool { return false })
		r.wantTrue(10)
		r.deploy(byUser)
		r.tick(time.Minute)
		r.wantTrue(20)

		r.add(10)
		r.deploy(byUser + "    frozen: true\n")
		restore := r.Store.State.(*memory.State).Backup()
		seal := must.Get(admin.ExamineSeal(r.Context(), admin.StoredLog{Config: r.stack.Log("demo"), Store: r.Store, Now: time.Now}))
		_, _, err := seal.Apply(r.Context())
		must.OK(r, err)
		r.tick(10 * time.Minute)
		r.wantTrue(20)
		r.wantTidy()
		restore()
		r.follow()
		r.wantTrue(20)
	})
}

func TestACTLogTakesSearchOnAndOffAndSignsOnlyForHashedBytes(t *testing.T) {
	scheduled(t, func(r *rig) {
		ca := testca.New("index", time.Now()).Intermediate("issuer")
		const off = logtest.Demo + "    kind: ct\n    ct: {roots: roots.pem}\n"
		const on = off + "    search: {}\n"
		r.files = map[string][]byte{"roots.pem": ca.RootPEM()}
		add := func() {
			r.stack.Resume()
			chain := ca.Precert(uint64(r.size))
			r.stack.Post("demo/"+chain.Route, string(chain.Body()), logtest.JSON).Want(http.StatusOK)
			r.stack.Pause()
			r.size++
		}
		for _, config := range []string{off, on, off, on} {
			r.deploy(config)
			add()
			r.tick(time.Minute, 11*time.Minute)
			if r.wantActive(); config == on {
				r.wantTrue(r.size)
			} else if left := r.Keys(root + search.Root); len(left) > 0 {
				r.Errorf("%q outlived search", left)
			}
		}

		// The tree doesn't hash a precertificate's signature, which ends just before its
		// issuers' two fingerprints.
		add()
		r.follow()
		r.wantTrue(5)
		honest := r.statement().Cover
		r.Remove(statement)
		r.Flip(root+"tile/data/000.p/5", 2+2*32+3)
		time.Sleep(time.Hour)
		if r.follow(); !slices.Equal(r.statement().Cover, honest) {
			r.Error("a changed precertificate changed what the log signed")
		}
	})
}
