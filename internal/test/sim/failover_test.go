package sim

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// A cluster is a history of replicas whose database goes back in time while they run, and while one of them
// stalls. Tickets are lost then, and a lost round may leave tiles, so it checks only
// invariants 1 and 4, and that nothing is logged twice.
type cluster struct {
	t         *testing.T
	config    *config.Config
	raw       store.Store
	witnesses map[string]*witnesstest.Witness
	replicas  []*replica
	counts    map[string]int

	mu sync.Mutex // guards the rest, and every replica
	r  *rand.Rand
	// The next replica to make a call that starts with trap stalls there, and says so on sprung.
	trap    string
	sprung  chan *replica
	signed  []tlog.Tree
	answers map[string]int64
}

type replica struct {
	*cluster
	logtest.Client
	manager *manager.Manager
	// running is closed unless it is stalled.
	running chan struct{}
	dead    bool
}

func (c *cluster) between(least, most time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return between(c.r, least, most)
}

func pickFor[T any](c *cluster, choices ...T) T {
	return choices[c.between(0, time.Duration(len(choices)))]
}

// before delays each of a replica's calls.
func (p *replica) before(_ context.Context, call string) error {
	time.Sleep(p.between(time.Millisecond, 10*time.Millisecond))
	p.mu.Lock()
	if p.trap != "" && strings.HasPrefix(call, p.trap) {
		p.trap, p.running = "", make(chan struct{})
		p.sprung <- p
	}
	running := p.running
	p.mu.Unlock()
	<-running
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead {
		return errDead
	}
	return nil
}

func (p *replica) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.running:
	default:
		close(p.running)
	}
}

func (p *replica) Open(ctx context.Context, origin string, spec config.Key) (checkpoint.Key, error) {
	key, err := fixtureKeys{}.Open(ctx, origin, spec)
	return watchedKey{key, p}, err
}

func (*replica) ForeignSeed(context.Context) (bool, error) { return false, nil }

type watchedKey struct {
	checkpoint.Key
	p *replica
}

func (k watchedKey) Sign(ctx context.Context, message []byte) ([]byte, error) {
	if err := k.p.before(ctx, "Sign"); err != nil {
		return nil, err
	}
	if text, ok := bytes.CutPrefix(message, []byte(origin)); ok {
		k.p.mu.Lock()
		defer k.p.mu.Unlock()
		k.p.signed = append(k.p.signed, must.Get(tlog.ParseTree(append([]byte("go.sum database tree"), text...))))
	}
	return k.Key.Sign(ctx, message)
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	c.witnesses[strings.TrimSuffix(r.URL.Host, ".invalid")].ServeHTTP(answer, r)
	return answer.Result(), nil
}

func (c *cluster) start() {
	var replicas []*replica
	for range 3 {
		p, spy := &replica{cluster: c, running: make(chan struct{})}, new(logtest.Spy)
		spy.Before(p.before)
		env := sequencer.Env{Store: spy.On(c.raw), Keys: p, HTTP: &http.Client{Transport: c}, Logger: logtest.Quiet(), Now: time.Now}
		p.manager = manager.New(c.config, env)
		p.Client = logtest.Client{T: c.t, Below: "/logs/" + logName + "/", Handler: frontend.New(frontend.Options{
			Config: c.config, Store: env.Store, Waker: p.manager, Logger: env.Logger, Now: time.Now, Rand: cryptorand.Reader, ShareTickets: true,
		})}
		p.resume()
		p.manager.Start(context.Background())
		replicas = append(replicas, p)
	}
	c.replicas = replicas
}

func (c *cluster) stop() {
	for _, p := range c.replicas {
		c.mu.Lock()
		p.dead = true
		c.mu.Unlock()
		p.resume()
		p.manager.Stop()
	}
}

// write sends a batch to a replica, and keeps any indexes that it gets.
func (c *cluster) write(p *replica) logtest.Answer {
	var entries []string
	for range pickFor(c, 1, 1, 2, 5, 300) {
		entries = append(entries, cryptorand.Text())
	}
	a := p.Post("add-batch", logtest.Bundle(entries...), logtest.Binary, "Authorization: Bearer "+token)
	c.mu.Lock()
	defer c.mu.Unlock()
	if indexes, err := a.Indexes(); err == nil {
		for i, index := range indexes {
			c.answers[entries[i]] = index
		}
	}
	return a
}

// pass lets some time go by, with a few writers.
func (c *cluster) pass(writers *sync.WaitGroup, d time.Duration) {
	for range pickFor(c, 0, 2, 4) {
		p, delay := pickFor(c, c.replicas...), c.between(0, d/4+1)
		writers.Go(func() { time.Sleep(delay); c.write(p) })
	}
	time.Sleep(d)
}

// backUp returns what takes the database back to now, as [store.Store.FailsOver] says.
func (c *cluster) backUp() (restore func()) {
	synctest.Wait()
	tables := []func(){c.raw.State.(*memory.State).Backup(), c.raw.Queue.(*memory.Queue).Backup(), c.raw.Records.(*memory.Records).Backup()}
	return func() {
		synctest.Wait()
		for _, restore := range tables {
			restore()
		}
		for _, slot := range []store.Slot{store.Head, store.Status, store.Lock} {
			if value, version, _ := c.raw.State.Get(c.t.Context(), logName, slot); version != "" {
				must.OK(c.t, c.raw.State.Swap(c.t.Context(), logName, slot, version, cryptorand.Text(), value))
			}
		}
	}
}

// failOver stalls a replica within a round, and takes the database back to then, or to before.
func (c *cluster) failOver(writers *sync.WaitGroup) {
	c.pass(writers, pickFor(c, 0, 30*time.Millisecond))
	restore := c.backUp()
	c.pass(writers, pickFor(c, 0, 300*time.Millisecond))
	files := "Objects.Put public/logs/" + logName
	trap := pickFor(c, "State.Swap sim head", "State.Swap sim head", files+"/tile/", files+"/tile/entries", "Sign", files+"/checkpoint", "Records.Put", "Queue.Delete")
	c.mu.Lock()
	c.trap = trap
	c.mu.Unlock()
	for _, p := range c.replicas {
		writers.Go(func() { c.write(p) })
	}
	stalled := <-c.sprung
	if pickFor(c, false, true) {
		restore = c.backUp()
	}
	// The lock runs out after 10 s.
	c.pass(writers, pickFor(c, 0, 50*time.Millisecond, 16*time.Second))
	restore()
	c.pass(writers, pickFor(c, 0, 16*time.Second))
	if pickFor(c, false, false, true) {
		c.recoverIfHalted()
		c.pass(writers, 5*time.Second)
	}
	stalled.resume()
	c.pass(writers, 5*time.Second)
}

var namedFile = regexp.MustCompile(`(?m)^  (public/.*)$`)

// recoverIfHalted does as recovery's message says, and reports whether the log was halted.
func (c *cluster) recoverIfHalted() bool {
	ctx, log := c.t.Context(), c.config.Logs[0]
	stored := logstore.New(c.raw, log)
	if !must.Get(stored.ReadStatus(ctx)).Halted(must.Get(stored.HeadVersion(ctx))) {
		return false
	}
	l := admin.StoredLog{Config: log, Store: c.raw, Keys: fixtureKeys{}, Now: time.Now, HTTP: &http.Client{Transport: c}}
	synctest.Wait()
	plan, err := admin.Examine(ctx, l)
	if named := namedFile.FindAllStringSubmatch(fmt.Sprint(err), -1); named != nil {
		c.counts["lost round's files moved"]++
		c.stop()
		defer c.start()
		for _, file := range named {
			must.OK(c.t, c.raw.Objects.Delete(ctx, file[1:]))
		}
		plan, err = admin.Examine(ctx, l)
	}
	must.OK(c.t, err)
	must.OK(c.t, plan.Apply(ctx))
	c.counts["recovered"]++
	return true
}

func (c *cluster) run() {
	var writers sync.WaitGroup
	c.start()
	defer writers.Wait()
	defer func() { c.stop() }()
	c.write(c.replicas[0]).Want(http.StatusOK)
	c.failOver(&writers)
	writers.Wait()
	// A lost round's tile may stop the log only once the tree comes near it.
	for tries, written := 0, 0; written < 4; tries++ {
		if a := c.write(pickFor(c, c.replicas...)); a.Status == http.StatusOK {
			written++
		} else if c.recoverIfHalted(); tries > 12 {
			c.t.Fatalf("the log doesn't come back: %s", a.Body)
		}
		time.Sleep(3 * time.Second)
	}
	c.counts["went on with no halt"] += count(c.counts["recovered"] == 0)
}

// check holds all that was signed or answered to the bundles of the last checkpoint.
func (c *cluster) check() {
	get := func(path string) []byte {
		data, _, err := c.raw.Objects.Get(c.t.Context(), store.PublicKey(logName, path))
		must.OK(c.t, err)
		return data
	}
	last := must.Get(tlog.ParseTree(append([]byte("go.sum database tree"), get("checkpoint")[len(origin):]...)))
	var tree outside.Tree
	var entries [][]byte
	for _, tile := range tlog.NewTiles(8, 0, last.N) {
		for bundle := []byte{}; tile.L == 0 && tree.Size < tile.N*256+int64(tile.W); {
			if len(bundle) == 0 {
				bundle = get(strings.Replace(tile.Path(), "8/0", "entries", 1))
			}
			end := 2 + int(binary.BigEndian.Uint16(bundle))
			tree.Append(bundle[2:end])
			entries, bundle = append(entries, bundle[2:end]), bundle[end:]
		}
	}
	for _, signed := range append(c.signed, last) {
		if signed.N > last.N || signed.N > 0 && tree.At(signed.N) != signed {
			c.t.Fatalf("1: a tree of size %d was signed, and is no part of the last, of size %d", signed.N, last.N)
		}
	}
	logged := map[string]bool{}
	for index, entry := range entries {
		body := string(entry[len(entry)-len(cryptorand.Text()):])
		if logged[body] {
			c.t.Fatalf("5: the entry at %d was logged before", index)
		}
		logged[body] = true
	}
	for entry, index := range c.answers {
		if index >= last.N || !bytes.HasSuffix(entries[index], []byte(entry)) {
			c.t.Fatalf("4: a writer was told index %d, and its entry isn't there", index)
		}
	}
}

// A seed decides a history's plan, and the scheduler the order within an instant.
func TestFailovers(t *testing.T) {
	totals, n := map[string]int{}, min(*histories/2, 150+*histories/20)
	for seed := *first; seed < *first+uint64(n) && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			p := plan{events: r.IntN(2) == 0, witnessed: r.IntN(4) == 0, shards: 1 + r.IntN(2)}
			p.dedup = !p.events && r.IntN(2) == 0
			c := &cluster{
				t: t, r: r, config: p.config(0), raw: memory.New(), counts: map[string]int{},
				witnesses: map[string]*witnesstest.Witness{}, sprung: make(chan *replica, 1), answers: map[string]int64{},
			}
			c.raw.FailsOver, c.raw.Interval = true, 100*time.Millisecond
			for _, name := range witnessNames {
				c.witnesses[name] = witnesstest.New(name, checkpoint.Ed25519)
				c.witnesses[name].Trust(must.Get(sequencer.VerifierKeys(t.Context(), c.config.Logs[0], fixtureKeys{}))...)
			}
			defer func() {
				if t.Failed() {
					t.Logf("seed %d (%s)", seed, p)
				}
			}()
			c.run()
			c.check()
			for name, n := range c.counts {
				totals[name] += n
			}
		})
	}
	t.Logf("%d failovers: %v", n, totals)
	for _, name := range []string{"recovered", "lost round's files moved", "went on with no halt"} {
		if totals[name] == 0 && n >= 100 && !t.Failed() {
			t.Errorf("no history met %q", name)
		}
	}
}
