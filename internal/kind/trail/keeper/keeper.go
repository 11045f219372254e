// Package keeper is the follower that looks after a trail's bodies. It removes those that an
// erasure or an expiry names, merges small files, and logs an expiry when one is due.
//
// It trusts only a checkpoint that the log signed, and proves each erasure or expiry against that
// before it deletes anything. Every change is conditional, and is the same whoever makes it, so
// a run can die at any line, and any number can run at once. One that stalls can put a body back,
// and so can a stalled round, a crash or a person. So the keeper never stops looking.
//
// remove.go applies removals, sweep.go merges and deletes files, and retention.go decides what
// expires.
package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/trail"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
)

// A Pace suits the keeper to what a host's time and requests cost.
type Pace struct {
	// check is how often the sweep and the walk go on, and work how long one run may take over
	// what isn't urgent.
	check, work time.Duration
	// stall is longer than any program of the host can be frozen for, or run with an old config.
	stall time.Duration
	// soleWriter means that no other program runs beside this one.
	soleWriter bool
	parallel   int
}

// OnSchedule is the pace of a function that is billed, and runs once a minute.
func OnSchedule() Pace { return Pace{time.Hour, 40 * time.Second, 6 * time.Minute, false, 32} }

// Resident is the pace of a long-lived program with a disk of its own.
func Resident() Pace { return Pace{time.Minute, 2 * time.Second, 30 * time.Second, true, 8} }

// Replicated is the pace of a long-lived program that has others beside it.
func Replicated() Pace { return Pace{time.Minute, 2 * time.Second, 6 * time.Minute, false, 8} }

var (
	unfinishedMetric = metrics.Metric{Name: "erasure_age_seconds", Help: "Age of the oldest erasure or expiry that isn't carried out yet.", Type: metrics.Gauge, Billed: true}
	failuresMetric   = metrics.Metric{Name: "body_failures", Help: "Times that keeping a trail's bodies failed."}
)

// Metrics lists what the keeper reports.
func Metrics() []metrics.Metric { return []metrics.Metric{unfinishedMetric, failuresMetric} }

// A Keeper serves the trails of one config. It is a manager.Submitter.
type Keeper struct {
	env  sequencer.Env
	pace Pace
	// submitted holds the logs whose expiry awaits a round, and late those whose metric isn't 0.
	submitted, late sync.Map
}

// New returns a Keeper that has read nothing yet.
func New(env sequencer.Env, pace Pace) *Keeper {
	return &Keeper{env: env, pace: pace}
}

// Submitted reports, once, that an expiry is queued for a log.
func (k *Keeper) Submitted(log *config.Log) bool {
	_, ok := k.submitted.LoadAndDelete(log)
	return ok
}

var errOvertaken = errors.New("another keeper went ahead")

// A run is one call of Follow.
type run struct {
	*Keeper
	trail.Policy
	log     *config.Log
	stored  logstore.LogStore
	metrics metrics.Recorder
	logger  *slog.Logger
	began   time.Time

	head logstore.Head
	// progress is stored under version, but for what this run has changed since.
	progress bodies.Progress
	version  string
	index    bodies.IndexProgress

	// open sets these. expiry is the one that the file with expiredETag names, or nil.
	tree        *logstore.TreeReader
	expiry      *kind.Gone
	expiredETag string
}

// Follow does what is due for a trail's bodies, and reports whether more is.
func (k *Keeper) Follow(ctx context.Context, log *config.Log, _ func() bool) (more bool) {
	policy, isTrail := trail.PolicyOf(log)
	if !isTrail {
		return false
	}
	r := &run{
		Keeper: k, Policy: policy, log: log, stored: logstore.New(k.env.Store, log), began: time.Now(), index: bodies.NoIndex,
		metrics: metrics.Recorder{Sink: k.env.Metrics, Name: log.Name}, logger: k.env.Logger.With("log", log.Name),
	}
	err := r.follow(ctx)
	if errors.Is(err, errOvertaken) || errors.Is(ctx.Err(), context.Canceled) {
		return true
	} else if err != nil {
		r.metrics.Record(failuresMetric, 1)
		r.logger.WarnContext(ctx, "keeping the trail's bodies failed, and will be tried again", "error", err)
	}
	r.reportUnfinished(err)
	return err == nil && r.head.Version != "" && (r.workLeft() || r.expiryDue(time.Minute)) || err != nil && len(r.progress.Pending) > 0
}

// reportUnfinished reports a 0 only after a greater age, so that an idle log pays for no metric.
// A program that can't read the record still knows for how long it has failed.
func (r *run) reportUnfinished(failure error) {
	_, oldest := r.progress.Finished(r.index)
	if since, _ := r.late.Load(r.log.Name); oldest == 0 && failure != nil {
		oldest, _ = since.(int64)
		oldest = cmp.Or(oldest, r.now())
	}
	if oldest != 0 {
		r.late.Store(r.log.Name, oldest)
		r.metrics.Record(unfinishedMetric, float64(max(r.now()-oldest, 0))/1000)
	} else if _, was := r.late.LoadAndDelete(r.log.Name); was {
		r.metrics.Record(unfinishedMetric, 0)
	}
}

func (r *run) follow(ctx context.Context) error {
	if err := r.readState(ctx); err != nil || r.head.Version == "" || !r.due() {
		return err
	}
	// The lock only saves work. Its name is one that no log can have.
	lease, err := lock.Acquire(ctx, r.env.Store.State, r.log.Name+"/"+bodies.Slot, r.env.Now)
	if errors.Is(err, lock.ErrHeld) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = lease.Release(ctx) }() // Or else it expires.
	if err := r.readState(ctx); err != nil || r.head.Version == "" {
		return err
	}
	if err = r.keep(ctx); errors.Is(err, errOvertaken) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	} else if err == nil {
		r.progress.FailingSince = 0
	} else {
		r.progress.FailingSince = cmp.Or(r.progress.FailingSince, r.now())
	}
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return cmp.Or(err, r.save(saving))
}

// readState reads two small records, which is all that an idle trail costs. It leaves r.head
// empty if the config doesn't match the stored head.
func (r *run) readState(ctx context.Context) (err error) {
	if r.progress, r.version, err = logstore.ReadProgress[bodies.Progress](ctx, r.stored, bodies.Slot); err != nil {
		return err
	}
	if len(r.progress.Pending) > 0 && r.log.Followers[bodies.IndexSlot].Settings != nil {
		if r.index, _, err = logstore.ReadProgress[bodies.IndexProgress](ctx, r.stored, bodies.IndexSlot); err != nil {
			return err
		}
	}
	if r.head, err = r.stored.ReadHead(ctx); err != nil || r.head.CheckIdentity(r.log) != nil {
		r.head = logstore.Head{}
	}
	return err
}

func (r *run) due() bool {
	p := &r.progress
	return r.workLeft() || r.policyChanged() || r.expiryDue(0) || p.FailingSince != 0 || r.elapsed(p.Checked, r.pace.check)
}

func (r *run) workLeft() bool {
	p := &r.progress
	return p.Scanned < r.head.After.Size || len(p.Pending) > 0 || p.Redo || p.Deleting() || p.Merged < r.head.Before.Size/tiles.Width
}

// keep takes the most urgent work first. Each part that fails leaves the others their turn.
func (r *run) keep(ctx context.Context) error {
	// A hold doesn't wait for the bucket.
	if r.takeUpHold() {
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if opened, err := r.open(ctx); !opened {
		return err
	}
	if err := r.takeUpRetention(ctx); err != nil {
		return err
	}
	err := errors.Join(r.scan(ctx), r.applyPending(ctx))
	if errors.Is(err, errOvertaken) {
		return err
	}
	return errors.Join(err, r.cleanUp(ctx), r.planExpiry(ctx))
}

// open takes up the published checkpoint, if one of the log's keys signed it. The file that names
// the expiry is read first, so that it can't be ahead of that.
func (r *run) open(ctx context.Context) (opened bool, err error) {
	expired, etag, err := r.stored.File(ctx, bodies.ExpiredPath)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, err
	}
	published, err := r.stored.ReadCheckpoint(ctx)
	if err != nil || published.ETag == "" && r.head.After.Size == 0 {
		return false, err
	}
	verified, err := policy.VerifyWith(published.Note, r.head.Keys...)
	if err != nil {
		return false, fmt.Errorf("checking the log's checkpoint: %w", err)
	}
	r.tree, r.expiredETag = r.stored.ReadTree(r.log.Kind, verified.Tree), etag
	if r.expiry, err = r.reader().ExpiryIn(ctx, expired); err != nil {
		return false, err
	}
	r.progress.KeptFrom = bodies.KeptFrom(r.expiry)
	return true, nil
}

// reader returns a reader of bodies that knows the run's expiry, and reads only the tree. Each
// task takes its own, so that none waits for another's read.
func (r *run) reader() *bodies.Reader {
	noFile := func(context.Context, string) ([]byte, error) { return nil, nil }
	return &bodies.Reader{Bundle: r.tree.Bundle, Fetch: noFile, Known: []*kind.Gone{r.expiry}}
}

func (r *run) save(ctx context.Context) error {
	version, err := r.stored.WriteProgress(ctx, bodies.Slot, r.version, r.progress)
	if errors.Is(err, store.ErrConflict) {
		return errOvertaken
	} else if err == nil {
		r.version = version
	}
	return err
}

func (r *run) now() int64 { return r.env.Now().UnixMilli() }

// elapsed reports whether d has passed since a time. One that far ahead came from a wrong
// clock, and mustn't hold anything up either.
func (r *run) elapsed(since int64, d time.Duration) bool {
	return r.env.Now().Sub(time.UnixMilli(since)).Abs() >= d
}

func (r *run) hasTime() bool { return time.Since(r.began) < r.pace.work }
