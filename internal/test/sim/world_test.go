package sim

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// A world is one history: storage, the processes, the operator and the oracle.
type world struct {
	t       *testing.T
	seed    uint64
	verbose bool
	plan    plan
	paths
	// r belongs to the goroutine of run.
	r         *rand.Rand
	raw       store.Store
	witnesses map[string]*witnesstest.Witness
	verifiers note.Verifiers
	// running counts the sequencers, and the writes in flight.
	running sync.WaitGroup

	mu sync.Mutex // guards the rest, and every process
	oracle
	trail trailOracle
	// restored means that storage was tampered with, so that a halt may be right.
	faulty, restored bool
	deploys          int
	processes        []*process
	warm             []*instance
	downUntil        map[string]time.Time
	accepted         []*submission
	holders          map[int64]*submission
	// move is nil unless the log moves.
	move *move

	violation string
	counts    map[string]int
	calls     int
	trace     uint64
}

// An instance is a sequencer that keeps its manager between invocations.
type instance struct {
	*process
	ctx     context.Context
	manager *manager.Manager
}

func newWorld(t *testing.T, seed uint64, verbose bool) *world {
	w := &world{
		t: t, seed: seed, verbose: verbose, raw: memory.New(), oracle: newOracle(), faulty: true,
		witnesses: map[string]*witnesstest.Witness{}, downUntil: map[string]time.Time{}, holders: map[int64]*submission{}, counts: map[string]int{},
	}
	w.plan, w.r = planFor(seed)
	w.paths, w.trail = newPaths(w.plan.private), newTrailOracle(w.plan.policy)
	// The second config has every key, unless it is the one that leaves search off.
	everyKey := w.plan
	everyKey.search = strings.Replace(everyKey.search, "off and on", "steady", 1)
	keys, err := sequencer.VerifierKeys(t.Context(), everyKey.config(1).Logs[0], fixtureKeys{})
	w.must(err)

	own := slices.Clone(keys)
	for _, name := range witnessNames {
		if w.plan.witnessed {
			w.witnesses[name] = witnesstest.New(name, checkpoint.Ed25519)
			w.witnesses[name].Trust(own[:len(own)-count(w.plan.ct)-count(w.plan.postQuantum)]...)
			keys = append(keys, w.witnesses[name].VerifierKey())
		}
	}
	var verifiers []note.Verifier
	for _, key := range keys {
		verifiers = append(verifiers, remember(&fixtures.keys, key, func() (note.Verifier, error) { return verifierFor(key) }))
	}
	w.verifiers = note.VerifierList(verifiers...)
	return w
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (w *world) must(err error) {
	if err != nil {
		panic(fmt.Sprintf("seed %d: %v", w.seed, err))
	}
}

func (w *world) logf(format string, args ...any) {
	if w.verbose {
		w.t.Logf("%s %s", time.Now().UTC().Format("02 15:04:05.000000"), fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
		w.logf("VIOLATION: %s", w.violation)
	}
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// newProcess starts a process of this deploy or, while faults last, of the one
// before. The caller holds the lock.
func (w *world) newProcess(name string, r *rand.Rand) (*process, context.Context) {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{w: w, name: name, deploys: w.deploys, life: ctx, cancel: cancel, seen: map[string]use{}, policy: w.trail.policy, mayNotExpire: "without saving its record"}
	if w.faulty && w.trail.lastPolicy != p.policy && r.IntN(3) == 0 {
		p.policy = w.trail.lastPolicy
	}
	if w.faulty && w.deploys > 0 && r.IntN(3) == 0 {
		p.deploys--
	}
	w.place(p, r)
	w.processes = append(w.processes, p)
	return p, ctx
}

// invoke is a writer's asynchronous invocation of the sequencer.
func (w *world) invoke(ctx context.Context, by *process) error {
	if by.chance("wake", "lost wake") {
		return nil
	}
	r := by.dice("start")
	return by.do(ctx, call{label: "invoke", write: true, effect: func(float64) error {
		w.startSequencer(rand.New(rand.NewPCG(r.Uint64(), 0)), 0, false)
		return nil
	}})
}

// startSequencer runs one invocation after a delay, on a warm instance or a new one.
func (w *world) startSequencer(r *rand.Rand, delay time.Duration, scheduled bool) {
	w.startRun(r, delay, func(m *manager.Manager, ctx context.Context) error {
		if scheduled {
			return m.RunScheduled(ctx)
		}
		return m.RunWoken(ctx, logName)
	})
}

func (w *world) startRun(r *rand.Rand, delay time.Duration, run func(*manager.Manager, context.Context) error) {
	w.running.Go(func() {
		time.Sleep(delay + between(r, time.Millisecond, 100*time.Millisecond))
		in := w.takeInstance(r)
		// A short timeout makes masterships wind down while there is work. It may cut one
		// off in a long clean-up, as a crash would, so it ends with the other faults.
		timeout := pick[time.Duration](r, 3, 300, 300, 300) * time.Second
		w.locked(func() {
			if !w.faulty {
				timeout = 300 * time.Second
			}
		})
		ctx, cancel := context.WithTimeout(in.ctx, timeout)
		defer cancel()
		_ = run(in.manager, ctx)
		w.locked(func() { w.warm = append(w.warm, in) })
	})
}

func (w *world) takeInstance(r *rand.Rand) *instance {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.warm = slices.DeleteFunc(w.warm, func(in *instance) bool { return in.dead })
	if i := r.IntN(len(w.warm) + 1); i < len(w.warm) {
		in := w.warm[i]
		w.warm = slices.Delete(w.warm, i, i+1)
		return in
	}
	p, ctx := w.newProcess(fmt.Sprintf("sequencer.%x", r.Uint32()), r)
	lockless := w.faulty && r.Float64() < w.plan.lockless
	w.counts["case: sequencer with no lock"] += count(lockless)
	env := sequencer.Env{Store: p.store(lockless), Keys: p, HTTP: &http.Client{Transport: p}, Logger: slog.New(p), Now: p.now, Timed: w.plan.timed}
	return &instance{p, ctx, manager.New(p.config(), env, indexer.New(env, indexer.OnSchedule()), p.newKeeper(env, r))}
}

func (w *world) fork() *rand.Rand { return rand.New(rand.NewPCG(w.r.Uint64(), 0)) }

func (w *world) run() {
	defer w.stopAll()
	var restore func()
	for burst := range 3 {
		if burst == 2 && w.deploys == 0 {
			break
		}
		w.burst(burst)
		switch {
		case w.plan.change == "lose":
			w.loseStores()
			return
		case w.plan.change == "restore" && burst == 0:
			restore = w.backUp()
		case w.plan.change == "restore" && burst == 1:
			restore()
		case burst < 2 && w.plan.change != "none":
			w.deploy()
		}
		// The schedule fires on, and a long pause lets clean-up fall due.
		if w.r.IntN(2) == 0 {
			w.startSequencer(w.fork(), between(w.r, 0, 20*time.Second), true)
		}
		time.Sleep(between(w.r, time.Second, pick[time.Duration](w.r, 5, 60, 900)*time.Second))
		if w.plan.longPause && burst == 1 {
			time.Sleep(9 * 24 * time.Hour)
		}
	}
	w.age()
	w.drain()
}

// burst lets some writers loose, with sequencers that nobody asked for.
func (w *world) burst(n int) {
	for _, name := range witnessNames {
		if down := between(w.r, 0, 30*time.Second); w.r.IntN(4) == 0 {
			w.locked(func() { w.downUntil[name] = time.Now().Add(down) })
		}
	}
	for range pick(w.r, 0, 0, 1, 2) {
		w.startSequencer(w.fork(), between(w.r, 0, pick[time.Duration](w.r, 100, 2000, 15000)*time.Millisecond), w.r.IntN(2) == 0)
	}
	if w.plan.timed {
		w.startRun(w.fork(), between(w.r, 0, 2*time.Second), (*manager.Manager).RunHeartbeats)
	}
	w.stirIndex()
	var writers sync.WaitGroup
	for i := range pick(w.r, 1, 1, 1, 2, 3) {
		wr := &writer{w: w, name: fmt.Sprintf("writer%d%d", n, i), r: w.fork()}
		writers.Go(func() {
			for n := range pick(wr.r, 1, 1, 1, 2, 3) {
				time.Sleep(between(wr.r, time.Millisecond, 500*time.Millisecond))
				s := wr.compose(n)
				if wr.submit(s); wr.r.IntN(2) == 0 {
					time.Sleep(between(wr.r, time.Millisecond, time.Second))
					wr.follow(s, false)
				}
			}
		})
	}
	w.stirTrail(n, &writers)
	w.crowd(n, &writers)
	writers.Wait()
}

// deploy moves to the next config. Processes of the last one run on beside it.
func (w *world) deploy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// An operator retires a key only once the log has taken up the next.
	if w.plan.change == "rotate" && w.deploys == 1 && len(w.head.Keys) < 2+count(w.plan.postQuantum) {
		return
	}
	w.deploys++
	w.logf("deploy %d", w.deploys)
	for _, p := range w.processes {
		if p.deploys < w.deploys-1 {
			p.kill()
		}
	}
}

// stopAll waits for the sequencers and the writes in flight, and ends every process.
func (w *world) stopAll() {
	w.running.Wait()
	w.locked(func() {
		for _, p := range w.processes {
			p.kill()
		}
	})
}

// backUp copies one or both tables, and returns what restores and recovers them.
func (w *world) backUp() func() {
	tables := pick(w.r, []string{"state"}, []string{"records"}, []string{"state", "records"})
	var restores map[string]func()
	w.locked(func() {
		restores = map[string]func(){"state": w.raw.State.(*memory.State).Backup(), "records": w.raw.Records.(*memory.Records).Backup()}
	})
	return func() {
		w.quiesce()
		if !w.isPublished || tables[0] == "state" && w.roundHalfWritten() {
			return
		}
		for _, table := range tables {
			restores[table]()
			w.counts["fault: "+table+" restored"]++
		}
		w.restored = true
		w.readHead()
		// The log gets its chance to do harm before the operator comes.
		w.burst(3)
		w.stopAll()
		w.recover()
	}
}

// roundHalfWritten is the one state in which recovery of a head may rightly refuse.
func (w *world) roundHalfWritten() bool {
	found := map[bool]bool{}
	for _, t := range tlog.NewTiles(8, w.head.Before.Size, w.head.After.Size) {
		found[w.exists(t)] = true
		if t.L--; t.L < 0 {
			found[w.exists(t)] = true
		}
	}
	return len(found) > 1
}

func (w *world) readHead() {
	stored, _, err := w.raw.State.Get(context.Background(), logName, store.Head)
	w.must(err)
	w.sawHead("operator", stored)
}

func (w *world) recover() {
	ctx := context.Background()
	// The operator acts on a halt, which takes a load that meets no fault.
	w.faulty = false
	w.startSequencer(w.fork(), 0, false)
	w.stopAll()
	w.faulty = true
	plan, err := admin.Examine(ctx, admin.StoredLog{
		Config: w.plan.config(0).Logs[0], Store: w.raw, Keys: fixtureKeys{}, Now: time.Now,
		HTTP: &http.Client{Transport: witnessesUp{w}},
	})
	if err == nil {
		err = plan.Apply(ctx)
	}
	if err != nil {
		w.violate("recovery failed: %v", err)
		return
	}
	w.counts["path: halted and recovered"] += count(plan.Needed)
	for _, key := range plan.Park {
		w.items[key.ID].parked = true
	}
	w.readHead()
	if w.plan.trail && plan.Needed {
		w.checkRedone()
	}
}

func (w *world) queued() (n int) {
	for shard := range uint8(4) {
		items, _, _, err := w.raw.Queue.Scan(context.Background(), logName, store.QueueKey{Shard: shard}, 1000)
		w.must(err)
		n += len(items)
	}
	return n
}

func (w *world) status() (status storedStatus) {
	stored, _, err := w.raw.State.Get(context.Background(), logName, store.Status)
	w.must(err)
	w.decode(stored, &status)
	return status
}
