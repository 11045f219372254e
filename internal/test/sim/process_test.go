package sim

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/store"
)

var (
	errInjected = errors.New("injected fault")
	errDead     = errors.New("the process is dead")
)

// A process is one instance of a function. The world's lock guards its fields.
type process struct {
	w       *world
	name    string
	deploys int
	// cancel ends life, and so what the process is doing, once it is dead.
	life   context.Context
	cancel context.CancelFunc

	// unplugged means that its writes in flight died with it.
	dead, unplugged bool

	thawAt time.Time
	skew   time.Duration
	seen   map[string]use
	// In a trail, policy is that of its config, and keeperSkew is added to its keeper's clock.
	// mayNotExpire says what stood against an expiry when it last saved the keeper's record.
	policy       policy
	keeperSkew   time.Duration
	mayNotExpire string
	// In a log that moves, inNew is the process's home, and sawSeal means that it has
	// read the old one's head since that was sealed.
	inNew, sawSeal bool
}

// A use is how often a process has used a label, and when it last did.
type use struct {
	count uint64
	at    time.Time
}

// dice returns randomness that depends on the seed, the process, the label and
// how often the process has used it, and not on how goroutines were scheduled.
// Goroutines that use one label at one instant get the same, or they would race.
func (p *process) dice(label string) *rand.Rand {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	u := p.seen[label]
	if now := time.Now(); !now.Equal(u.at) {
		u = use{u.count + 1, now}
		p.seen[label] = u
	}
	return rand.New(rand.NewPCG(mix(p.w.seed, p.name, label), mix(u.count, label)))
}

func mix(n uint64, texts ...string) uint64 {
	h := fnv.New64a()
	for _, text := range texts {
		h.Write([]byte(text))
	}
	n = (n ^ h.Sum64()) * 0x9e3779b97f4a7c15
	return n ^ n>>29
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func (p *process) config() *config.Config {
	plan := p.w.plan
	plan.policy = p.policy
	return plan.config(p.deploys)
}

func (p *process) now() time.Time {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	return time.Now().Add(p.skew)
}

// A call is one request to something outside the process. Its functions run
// under the world's lock.
type call struct {
	label string
	write bool
	// effect does it. If it has parts, it does only the first share of them.
	effect func(share float64) error
	batch  bool
	// afterSeal means that its process had seen a seal when it made the call. One that is
	// under way can't be taken back, if another of the process's goroutines then sees one.
	afterSeal bool
}

// do carries out a call after its latency, through whatever fault it meets.
func (p *process) do(ctx context.Context, c call) error {
	w, r := p.w, p.dice(c.label)
	if err := ctx.Err(); err != nil {
		return err
	}
	w.locked(func() { c.afterSeal = p.sawSeal })
	p.wait(r, between(r, time.Millisecond, pick[time.Duration](r, 10, 10, 10, 200)*time.Millisecond))

	w.mu.Lock()
	fault := p.chooseFault(r, c)
	w.mu.Unlock()
	share, after := 1.0, r.IntN(2) == 0
	switch fault {
	case "error":
		return errInjected
	case "throttling":
		return store.ErrBusy
	case "write lands much later":
		p.later(r, c)
		return errInjected
	case "partial batch":
		share = r.Float64()
	case "crash", "freeze past the lock's expiry":
		if !after {
			p.interrupt(r, fault)
		}
	}

	err := p.land(c, share, false)
	switch fault {
	case "error after the write took effect", "partial batch":
		return errInjected
	case "write is sent twice":
		// As when an SDK retries: the caller hears of either, and both may land.
		if after {
			p.wait(r, between(r, time.Millisecond, 300*time.Millisecond))
			return p.land(c, 1, false)
		}
		p.later(r, c)
	case "crash", "freeze past the lock's expiry":
		if after {
			p.interrupt(r, fault)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.dead {
		return errDead
	}
	return err
}

func (p *process) chooseFault(r *rand.Rand, c call) string {
	w := p.w
	rate := w.plan.faultRate
	// Most calls are idle polls, and a fault shows most around the few others.
	if strings.HasPrefix(c.label, "scan") || strings.HasSuffix(c.label, string(store.Lock)) {
		rate /= 5
	}
	if w.plan.trail && c.write && strings.Contains(c.label, "/body/") {
		rate *= 3
	}
	if !w.faulty || p.dead || r.Float64() >= rate {
		return ""
	}
	fault := pick(r, "error", "throttling", "crash", "freeze past the lock's expiry", "freeze past the lock's expiry", "clock")
	switch {
	case w.oneMachine() && len(w.unsynced.items)+len(w.unsynced.records) > 0 && r.IntN(2) == 0:
		fault = "crash"
	case c.batch && r.IntN(3) == 0:
		fault = "partial batch"
	case c.write && r.IntN(2) == 0:
		fault = pick(r, "error after the write took effect", "write lands much later", "write is sent twice")
	case fault == "clock" && w.plan.change == "restore" && !w.plan.events:
		// A restored head forgets its timestamp, and only the clock keeps the order
		// of checkpoints. That of events doesn't depend on it.
		fault = "error"
	case fault == "clock":
		jump := between(r, -100*time.Second, 100*time.Second)
		if fault = "clock jumps back"; jump > p.skew {
			fault = "clock jumps forward"
		}
		p.skew = jump
		w.counts["fault: clock jumps in an events log"] += count(w.plan.events)
	}
	w.counts["fault: "+fault]++
	w.logf("%s: %s at %s", p.name, fault, c.label)
	return fault
}

// wait sleeps, and then for as long as the process is frozen.
func (p *process) wait(r *rand.Rand, d time.Duration) {
	for d > 0 {
		time.Sleep(d)
		p.w.mu.Lock()
		if d = time.Until(p.thawAt); d > 0 {
			d += between(r, 0, 5*time.Millisecond)
		}
		p.w.mu.Unlock()
	}
}

func (p *process) interrupt(r *rand.Rand, fault string) {
	p.w.mu.Lock()
	switch {
	case fault == "crash" && p.w.oneMachine() && r.IntN(4) > 0:
		p.w.cutPower()
	case fault == "crash":
		p.kill()
	default:
		p.thawAt = time.Now().Add(between(r, 11*time.Second, pick[time.Duration](r, 15, 30, 200)*time.Second))
	}
	p.w.mu.Unlock()
	p.wait(r, between(r, time.Microsecond, time.Millisecond))
}

func (p *process) kill() {
	p.dead = true
	p.cancel()
}

func (p *process) later(r *rand.Rand, c call) {
	delay := between(r, 100*time.Millisecond, pick[time.Duration](r, 2, 20, 120)*time.Second)
	p.w.running.Go(func() {
		time.Sleep(delay)
		_ = p.land(c, 1, true)
	})
}

// land makes a call take effect. One that is in flight outlives its process.
func (p *process) land(c call, share float64, inFlight bool) error {
	w := p.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.dead && !inFlight || p.unplugged {
		return errDead
	}
	defer w.enter(p, c)()
	err := c.effect(share)
	w.calls++
	w.trace = mix(w.trace+uint64(time.Now().UnixNano()), p.name, c.label)
	if w.verbose {
		w.logf("%s: %s: %v", p.name, c.label, err)
	}
	return err
}

// A process is its own slog.Handler: what it reports shows which paths it took.

func (p *process) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (p *process) WithAttrs([]slog.Attr) slog.Handler               { return p }
func (p *process) WithGroup(string) slog.Handler                    { return p }

func (p *process) Handle(_ context.Context, r slog.Record) error {
	w, text := p.w, r.Message
	r.Attrs(func(a slog.Attr) bool {
		text += fmt.Sprint(" ", a.Value)
		return true
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logf("%s says: %s", p.name, text)
	for words, path := range map[string]string{
		"which is why it seemed": "halt averted by a second look",
		"waiting for the clock":  "waited for the clock",
		"too few witnesses":      "no quorum",
		"lost or damaged":        "segment repaired",
	} {
		if strings.Contains(text, words) {
			w.counts["path: "+path]++
		}
	}
	// A stalled loader may find items and tiles gone. It must never find the
	// checkpoint ahead of the head, or only the second look saves the log. An import
	// does write the checkpoint first.
	if !w.restored && !p.inNew && (strings.Contains(text, "seemed that the checkpoint has size") || strings.Contains(text, "seemed that the log has a checkpoint and no head")) {
		w.violate("%s took a healthy log for a restored one: %s", p.name, text)
	}
	return nil
}
