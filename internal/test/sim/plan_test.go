package sim

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const (
	logName = "sim"
	origin  = "sim.example.com"
	token   = "the app's"
)

// A plan is what a seed decides before its history starts.
type plan struct {
	ct, events, rekor, dedup, witnessed, postQuantum bool
	shards                                           int
	// change is what the operator does midway.
	change string
	// faultRate is the share of calls that meet a fault, and lockless the share
	// of sequencers that ignore the lock.
	faultRate, lockless float64
	// longPause puts over a week between two bursts of writes.
	longPause bool
	// capped has each round count the day's entries. No history reaches the cap.
	capped bool
	// timed gives sequencers a timer for heartbeats.
	timed bool
	indexPlan
	trailPlan
}

// manyShards is the least of which the schedule reads only one, in a quiet log.
const manyShards = 5

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newPlan(r *rand.Rand) plan {
	p := plan{
		ct: r.IntN(6) == 0, witnessed: r.IntN(10) == 0, postQuantum: r.IntN(50) == 0, shards: 1 + r.IntN(2),
		change:    pick(r, "none", "none", "none", "shards", "rotate", "freeze", "restore", "lose"),
		faultRate: pick(r, 0.01, 0.03, 0.05, 0.1), lockless: pick(r, 0, 0.5, 1), longPause: r.IntN(3) == 0,
	}
	p.dedup = p.ct || r.IntN(2) == 0
	p.events = !p.dedup && r.IntN(2) == 0
	p.capped = r.IntN(4) == 0
	p.rekor = !p.ct && !p.events && r.IntN(5) == 0
	p.timed = p.ct && r.IntN(2) == 0
	if r.IntN(12) == 0 {
		p.shards = manyShards
	}
	if p.ct && p.change == "rotate" {
		p.change = "shards"
	}
	return p
}

// planFor returns a seed's whole plan, and its dice for the history.
func planFor(seed uint64) (plan, *rand.Rand) {
	r := rand.New(rand.NewPCG(seed, 0))
	p := newPlan(r)
	p.trailPlan = newTrailPlan(seed, p)
	p.indexPlan = newIndexPlan(seed, p)
	return p, r
}

func (p plan) String() string {
	type fields plan
	return fmt.Sprintf("%+v", fields(p))
}

// config returns the config after so many deploys.
func (p plan) config(deploys int) *config.Config {
	text := fmt.Sprintf("logs:\n  %s:\n    origin: %s\n", logName, origin)
	set := func(when bool, line string) {
		if when {
			text += "    " + line + "\n"
		}
	}
	shards := p.shards
	if p.change == "shards" {
		shards = []int{shards, shards + 1, 1}[deploys]
	}
	set(true, fmt.Sprint("shards: ", shards))
	set(p.ct, "kind: ct\n    ct: {roots: roots.pem}")
	set(p.events && !p.trail, "kind: events")
	if p.trail {
		set(true, "kind: trail\n    "+p.settings())
	}
	set(p.events, fmt.Sprintf("writers: [{name: app, token_sha256: %x}]", sha256.Sum256([]byte(token))))
	set(p.rekor, "kind: rekor")
	set(!p.events, "writers: anyone")
	set(!p.dedup, "dedup: false")
	set(p.capped, "daily_entries: 1000000")
	fields, searched := p.fields(deploys)
	set(searched, "search: {fields: ["+strings.Join(fields, ", ")+"]}")
	set(p.witnessed, "witnesses: policy")
	set(p.postQuantum, "post_quantum: true")
	set(p.change == "rotate" && deploys > 0, fmt.Sprintf("keys: [{derived: 1, retired: %t}, {derived: 2}]", deploys == 2))
	set(p.change == "freeze" && deploys == 2, "frozen: true")
	set(deploys == imported, "imported: true")
	return remember(&fixtures.configs, text, func() (*config.Config, error) {
		return config.Parse(filepath.Join(fixtures.dir, "logs.yaml"), []byte(text), kinds.All())
	})
}

// fixtures are slow to make, never change, and are shared by all histories.
var fixtures struct {
	dir           string
	chains        []testca.Chain
	configs, keys sync.Map
}

func remember[T any](m *sync.Map, key any, build func() (T, error)) T {
	if value, ok := m.Load(key); ok {
		return value.(T)
	}
	value, err := build()
	if err != nil {
		panic(err)
	}
	m.Store(key, value)
	return value
}

type fixtureKeys struct{}

func (fixtureKeys) Open(ctx context.Context, origin string, spec config.Key) (checkpoint.Key, error) {
	spec.Retired = false
	return remember(&fixtures.keys, spec, func() (checkpoint.Key, error) { return logtest.Keys().Open(ctx, origin, spec) }), nil
}

func (fixtureKeys) ForeignSeed(context.Context) (bool, error) { return false, nil }

var witnessNames = []string{"w0", "w1", "w2"}

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		*histories = min(*histories, shortHistories)
	}
	dir, err := os.MkdirTemp("", "sim")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	// Virtual time starts in 2000.
	root := testca.New("sim", time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
	for i := range uint64(8) {
		ca := root.Intermediate(fmt.Sprint("ca", i%3))
		fixtures.chains = append(fixtures.chains, ca.Cert(2*i), ca.Precert(2*i+1))
	}
	var policy strings.Builder
	for _, name := range witnessNames {
		fmt.Fprintf(&policy, "witness %s %s http://%[1]s.invalid\n", name, witnesstest.New(name, checkpoint.Ed25519).VerifierKey())
	}
	policy.WriteString("group two 2 w0 w1 w2\nquorum two\n")
	for name, data := range map[string][]byte{"roots.pem": root.RootPEM(), "policy": []byte(policy.String())} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			panic(err)
		}
	}
	fixtures.dir = dir
	// Histories are short and their garbage small, so collecting often only costs time.
	debug.SetGCPercent(2000)
	m.Run()
}
