package indexer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/search"
)

const (
	// No step starts after maxRun, which leaves a function the time for the largest.
	maxRun = 100 * time.Second
	// While rounds run, steps take one part in cpuParts of the machine.
	cpuParts = 16
	// crowded is how many segments make their merge go ahead of new entries.
	crowded = 8
)

// cores is what the machine, or the container's CPU limit, gives the program. It is read
// at the start, as a program that then runs more threads gains no cores by that.
var cores = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

var (
	errOvertaken = errors.New("another indexer went ahead")
	errStopped   = errors.New("the log may sign no statement now")
	errSealed    = fmt.Errorf("%w, or ever again", errStopped)
)

// A run is one call of Follow. Only its own goroutine touches it.
type run struct {
	*Indexer
	log *config.Log
	// rules is nil if the log has search turned off.
	rules   *search.Rules
	stored  logstore.LogStore
	metrics metrics.Recorder
	logger  *slog.Logger
	busy    func() bool
	lease   *lock.Lease

	// progress is stored under version, but for what this run has changed since.
	progress progress
	version  string

	// head is the one that the keys were opened for. signers are its Ed25519 keys,
	// and verifierKeys are all of them.
	head         logstore.Head
	signers      []checkpoint.Key
	verifierKeys []string
	// tree is that of a checkpoint which one of them signed, as of loadedAt. note is its file.
	tree     tlog.Tree
	note     []byte
	loadedAt time.Time
	// statement is the published one, or is empty if that can't be built on. unsigned
	// means that the file with this etag isn't it, as signed by each of the signers.
	statement search.Statement
	etag      string
	unsigned  bool
	// inDoubt means that a write which failed may yet publish a statement. Its files
	// would look unnamed, so the run deletes nothing more.
	inDoubt bool

	// These are for a log whose bodies can be removed. Once the gaps are out of every file, so
	// is each removal below forgetsTo.
	bodies    *bodies.Reader
	gaps      search.Gaps
	forgetsTo int64
	// removalListed means that the keeper has listed a removal that the index hasn't finished
	// with. removalExpected is also set while the keeper has entries left to scan.
	removalListed, removalExpected bool
	// purgeDue means that such a removal is below forgetsTo, so old files must go at once.
	purgeDue bool

	// urgent work takes no pause.
	urgent bool
	// computed is the work that no pause has made up for, until computingSince.
	computed       time.Duration
	computingSince time.Time
}

// keep brings the index up to the checkpoint, and looks after its files.
func (r *run) keep(ctx context.Context, check bool) (more bool, err error) {
	if err := r.open(ctx); errors.Is(err, errSealed) {
		return false, r.finishSealed(ctx)
	} else if err != nil {
		return false, err
	}
	check = check || r.elapsed(r.progress.Checked, r.pace.check)
	more, err = r.build(ctx, check)
	r.recordLag(r.tree.N - r.statement.Tree.N)
	if errors.Is(err, errOvertaken) || errors.Is(err, errStopped) {
		return more, err
	}
	r.progress.Done = ""
	if !more && err == nil {
		r.progress.Done = r.fingerprint(r.head, r.statement.Tree.N)
	}
	if r.inDoubt {
		return more, err
	}
	// After a failure too, as that may be for want of room.
	return r.cleanUp(ctx, check) || more, err
}

// build takes the most urgent step, again and again, until none is due or time is up.
func (r *run) build(ctx context.Context, check bool) (more bool, err error) {
	for began := time.Now(); time.Since(began) < maxRun; {
		if err := r.readGaps(ctx); err != nil {
			return true, err
		}
		parts := nextMerge(r.statement.Cover)
		var step func(context.Context) error
		switch {
		case r.lease.Lost():
			return true, errOvertaken
		case r.forgetDue():
			step = r.forget
		case r.unsigned && (r.etag != "" || !r.extensionDue()):
			// This comes first, as it needs no room. An index that can't grow must still
			// follow the keys, and let go of the files that it has left behind.
			step = func(ctx context.Context) error { return r.publish(ctx, r.statement) }
		case r.extensionDue() && len(parts) < crowded:
			step = func(ctx context.Context) error { return r.extend(ctx, r.statement) }
		case parts != nil:
			step = func(ctx context.Context) error { return r.merge(ctx, parts) }
		case check:
			step, check = r.scrub, false
		default:
			return r.statement.Tree.N < r.tree.N, nil
		}
		if err := r.take(ctx, step); err != nil {
			return true, err
		}
	}
	if behind := r.tree.N - r.statement.Tree.N; behind > 0 {
		r.logger.WarnContext(ctx, "the search index is still catching up; searches read the rest from the log", "indexed", r.statement.Tree.N, "behind", behind)
	}
	return true, nil
}

// take runs a step within the memory that all logs share, and repairs any damage that it meets.
func (r *run) take(ctx context.Context, step func(context.Context) error) error {
	if err := r.steps.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.steps.Release(1)
	r.working.Add(1)
	defer r.working.Add(-1)
	r.computingSince = time.Now()
	err := step(ctx)
	if damage, ok := damageIn(err); ok {
		return r.repair(ctx, damage)
	} else if errors.Is(err, errPartsChanged) {
		return nil
	}
	// A marker may name an erasure that came after the run's checkpoint.
	if fault, ok := errors.AsType[*bodies.Fault](err); ok && fault.RemovedBy >= r.tree.N && r.loadCheckpoint(ctx) == nil && fault.RemovedBy < r.tree.N {
		return nil
	}
	return err
}

// await runs something that waits for storage. All else that a step does counts as
// computing, and while the program has rounds to run, a pause makes up for that.
func (r *run) await(ctx context.Context, waits func()) {
	r.computed += time.Since(r.computingSince)
	if r.computed > 2*time.Millisecond {
		if !r.urgent && r.busy() {
			// This is how long the work should have taken, within the steps' share of the CPU.
			perShare := r.computed * cpuParts * time.Duration(r.working.Load()) / time.Duration(cores)
			_ = wait.For(ctx, min(perShare-r.computed, r.pace.every))
		}
		r.computed = 0
	}
	waits()
	r.computingSince = time.Now()
}
