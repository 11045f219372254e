package frontend

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// A log refuses writes when its queue is maxBehind, and deferrable ones
	// when it is shedBehind.
	maxBehind  = time.Minute
	shedBehind = 10 * time.Second
	// A good state of health is remembered longer than any other. Each instance
	// of the function reads its own, so this is a part of each entry's cost.
	healthyFor   = 5 * time.Second
	unhealthyFor = time.Second
	// maxProbe bounds the time that a write spends on reading the log's health.
	maxProbe = time.Second
	// sampleShards is how many shards a write looks at. Tickets are spread evenly, so
	// a backlog of more than a few is in these too.
	sampleShards = 4
	// lull is a time with no writes after which the queue is likely to be empty.
	lull = 20 * time.Second
)

// health is what the frontend knows of a log's sequencing.
type health struct {
	// shards is how many the sequencer has recorded, or 0 for a new log.
	shards  int
	sealed  bool
	halt    string
	problem string
	missing []string
	behind  time.Duration
	at      time.Time
}

func (h *health) fresh() bool {
	if h.halt != "" || h.behind >= shedBehind || h.shards == 0 {
		return time.Since(h.at) < unhealthyFor
	}
	return time.Since(h.at) < healthyFor
}

type healthCache struct {
	last atomic.Pointer[health]
	// probing lets one request refresh the health while others use the last.
	probing atomic.Bool
	probes  atomic.Uint32
	// sameLog is set once a head has agreed with the config, which is permanent.
	sameLog atomic.Bool
	// hasShippers is set once one has come. Their tickets aren't spread.
	hasShippers atomic.Bool
}

// admit refuses a write that the log can't take now, or returns how many shards
// it may be spread over.
func (a *api) admit(ctx context.Context, w http.ResponseWriter, route kind.Route, deferrable bool) (shards int, err error) {
	if a.log.FrozenAt(a.Now()) && !route.ForErasers {
		return 0, refuseClosed(w, route, "the log is frozen and takes no more entries; it can still be read")
	}
	h := a.recentHealth(ctx)
	switch halt := cmp.Or(a.hostHalt(), h.halt); {
	case h.sealed:
		return 0, refuseClosed(w, route, "the log is sealed and takes no more entries here; it can still be read")
	case halt != "":
		setRetryAfter(w, time.Minute)
		return 0, kind.Refuse(http.StatusServiceUnavailable, "the log is halted until its operator acts: %s", halt)
	case h.behind >= maxBehind || deferrable && h.behind >= shedBehind:
		// If the queue is behind for want of a sequencer, refusing writes won't fix it.
		a.wake(ctx)
		setRetryAfter(w, 5*time.Second)
		return 0, kind.Refuse(http.StatusServiceUnavailable, "the log's queue is %v behind; try again shortly", h.behind.Round(time.Second))
	}
	return max(min(h.shards, a.log.Shards), 1), nil
}

// maxShipperWait is the longest Retry-After that a shipper gets. One that is told to wait
// longer than it would go on trying drops its batch at once.
const maxShipperWait = time.Minute

// refuseClosed refuses a write to a log that takes none. A shipper is told to keep its
// batch, as a log is also closed while it moves.
func refuseClosed(w http.ResponseWriter, route kind.Route, detail string) error {
	if !route.ForShippers {
		return kind.Refuse(http.StatusForbidden, "%s", detail)
	}
	setRetryAfter(w, maxShipperWait)
	return kind.Refuse(http.StatusServiceUnavailable, "%s", detail)
}

func setRetryAfter(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
}

// recentHealth never fails. Safety doesn't rest on it, so when it can't be read
// the last one is used. With none, the log is assumed healthy, with one shard.
func (a *api) recentHealth(ctx context.Context) *health {
	last := a.health.last.Load()
	if last != nil && (last.fresh() || !a.health.probing.CompareAndSwap(false, true)) {
		return last
	}
	defer a.health.probing.Store(false)
	ctx, cancel := context.WithTimeout(ctx, maxProbe)
	defer cancel()
	if h, err := a.probe(ctx, false); err == nil {
		return h
	}
	return cmp.Or(last, &health{})
}

func (a *api) hostHalt() string {
	if a.Halt == nil {
		return ""
	}
	return a.Halt()
}

// pendingHalt returns why the log will halt under this config, if that changes a
// permanent setting. In a deploy a write can come before any sequencer has said so,
// and its ticket would be made for another log than the one that takes it.
func (a *api) pendingHalt(ctx context.Context) string {
	if a.health.sameLog.Load() {
		return ""
	}
	head, err := a.stored.ReadHead(ctx)
	if err != nil || head.Version == "" {
		return ""
	}
	if halt, ok := errors.AsType[*logstore.Halt](head.CheckIdentity(a.log)); ok {
		return halt.Reason
	}
	a.health.sameLog.Store(true)
	return ""
}

// backlog measures how far behind the queue is. Unless it is thorough, it ignores short
// delays, and samples the shards in turn. One shard is enough if it holds items. It is
// also enough after a lull, because more writes would soon cause another probe.
func (a *api) backlog(ctx context.Context, shards int, thorough bool) (logstore.Backlog, error) {
	if thorough {
		return a.stored.Backlog(ctx, 0, shards, a.Now(), 0)
	}
	if a.health.hasShippers.Load() {
		if backlog, err := a.stored.Backlog(ctx, logstore.OrderedShard, logstore.OrderedShard+1, a.Now(), shedBehind); backlog.Age > 0 || err != nil {
			return backlog, err
		}
	}
	last, shard := a.health.last.Load(), int(a.health.probes.Add(1)%uint32(shards))
	afterLull := last != nil && last.behind == 0 && time.Since(last.at) > lull
	if backlog, err := a.stored.Backlog(ctx, shard, shard+1, a.Now(), shedBehind); backlog.Items || afterLull || err != nil {
		return backlog, err
	}
	first := max(min(shard, shards-sampleShards), 0)
	return a.stored.Backlog(ctx, first, min(first+sampleShards, shards), a.Now(), shedBehind)
}

// probe reads the log's health. A writer waits for it, so the reads go at once.
func (a *api) probe(ctx context.Context, thorough bool) (*health, error) {
	shards := a.log.Shards
	if last := a.health.last.Load(); last != nil {
		shards = max(last.shards, 1)
	}
	var (
		reads      sync.WaitGroup
		backlog    logstore.Backlog
		backlogErr error
		pending    string
	)
	reads.Go(func() { backlog, backlogErr = a.backlog(ctx, shards, thorough) })
	reads.Go(func() { pending = a.pendingHalt(ctx) })
	status, err := a.stored.ReadStatus(ctx)
	if reads.Wait(); err != nil {
		return nil, err
	}
	if status.Sealed {
		h := &health{shards: 1, sealed: true, at: time.Now()}
		a.health.last.Store(h)
		return h, nil
	}
	h := &health{shards: min(status.Shards, store.MaxShards), problem: status.Problem, missing: status.MissingWitnesses, at: time.Now()}
	if status.Halt != nil {
		version, err := a.stored.HeadVersion(ctx)
		if err != nil {
			return nil, err
		}
		if status.Halted(version) {
			h.halt = status.Halt.Reason
		}
	}
	if recorded := max(h.shards, 1); recorded != shards {
		backlog, backlogErr = a.backlog(ctx, recorded, thorough)
	}
	if backlogErr != nil {
		return nil, backlogErr
	}
	h.halt, h.behind = cmp.Or(a.hostHalt(), h.halt, pending), backlog.Age
	a.health.last.Store(h)
	return h, nil
}

const maxUsageRead = 2 * time.Second

// checkDailyCap refuses a ticket that doesn't fit in what is left of the day's cap.
//
// A count only grows in its day, so an old one is enough to refuse. Accepting needs
// a fresh count, so that the cap is passed only by tickets that no round has taken yet,
// however many instances there are.
func (a *api) checkDailyCap(ctx context.Context, w http.ResponseWriter, route kind.Route, entries int) error {
	limit := int64(a.log.DailyEntries)
	if limit == 0 || route.ForErasers {
		return nil
	}
	now := a.Now()
	left := func(u *logstore.Usage) int64 { return max(limit-u.On(now), 0) }
	usage := a.usage.Load()
	if usage == nil || int64(entries) <= left(usage) {
		ctx, cancel := context.WithTimeout(ctx, maxUsageRead)
		defer cancel()
		fresh, err := a.stored.ReadUsage(ctx)
		if err != nil {
			return err
		}
		usage = &fresh
		a.usage.Store(usage)
	}
	if int64(entries) <= left(usage) {
		return nil
	}
	const day = 24 * time.Hour
	wait := now.Truncate(day).Add(day).Sub(now)
	if route.ForShippers {
		wait = min(wait, maxShipperWait)
	}
	setRetryAfter(w, wait)
	// By the word daily_entries, `kiln add` knows not to wait and retry.
	return kind.Refuse(http.StatusTooManyRequests, "the log's daily_entries is %d, which leaves room for at most %d more today; try again after midnight UTC, or ask its operator to raise that", limit, left(usage))
}
