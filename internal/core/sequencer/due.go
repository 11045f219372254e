package sequencer

import (
	"context"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
)

const (
	// checkEvery is how often a load checks an idle log's files. The next run
	// of the schedule comes within two minutes.
	checkEvery = 8 * time.Minute
	// fewShards are about as cheap to read as it is to learn that a log is quiet.
	fewShards = 4
)

// Due reports whether a scheduled run has anything to do for a log. It reads
// only the head, its mark, the status and the front of the queue. The bucket is
// for a load to look at, so one falls due every few minutes.
func Due(ctx context.Context, log *config.Log, env Env) (bool, error) {
	op := newOperation(log, env)
	if err := op.readState(ctx); logstore.IsHalt(err) {
		return true, nil // Damage is for a load to confirm and report.
	} else if err != nil {
		return false, err
	}
	shards, err := op.shardsToWatch(ctx)
	if err != nil {
		return false, err
	}
	if err := op.env.Budget.small.Acquire(ctx, int64(smallRound(shards))); err != nil {
		return false, err
	}
	defer op.env.Budget.small.Release(int64(smallRound(shards)))
	// The age is reported from here too, as a log that can't load runs no scan.
	backlog, err := op.stored.Backlog(ctx, 0, shards, env.Now(), 5*time.Second)
	if err != nil {
		return false, err
	}
	if backlog.Items {
		op.metrics.Record(logstore.AgeMetric, backlog.Age.Seconds())
	}
	if op.head.Sealed {
		return backlog.Items || !op.sealShown(), nil
	}
	troubled := op.halted() || op.status.Problem != ""
	needsLoad := op.head.Version == "" || op.checkDue() || op.status.ConfigDigest != configDigest(log, env)
	needsRound := backlog.Items || !op.head.Settled() || op.heartbeatDue()
	return troubled || needsLoad || needsRound || op.nextChore() != nil, nil
}

// shardsToWatch returns how many shards a scheduled run reads: all of them, unless there
// are many and no writer has been seen since the last check, which scanned them. It then
// reads only the first, where an operator's items go, and an item whose writer sent no
// wake waits for the next check. A sealed log has no checks.
func (op *Operation) shardsToWatch(ctx context.Context) (int, error) {
	// The last lock holder may have hit its deadline with tickets queued whose writers
	// sent no wake.
	roundSince := op.head.Timestamp > op.status.Checked
	if op.head.Shards > fewShards && !op.head.Sealed && !roundSince {
		if quiet, err := op.stored.QuietSince(ctx, op.status.Checked); quiet || err != nil {
			return 1, err
		}
	}
	return max(op.head.Shards, 1), nil
}

func (op *Operation) checkDue() bool { return elapsed(op.env.Now(), op.status.Checked, checkEvery) }

// resume loads an Operation that was left idle afresh, unless it still matches storage.
// The head's version isn't enough to tell: a restored table can bring that back after
// others have gone on or the log was sealed, which only the bucket shows. The bucket is
// slow to read, so the next scan, which writes nothing, runs meanwhile. Its batch is
// returned if every check passed, and is otherwise nil.
func (op *Operation) resume(ctx context.Context) (b *batch, err error) {
	checkBucket := wait.Meanwhile(func() error {
		return wait.All(
			func() error { return op.checkNothingBeyond(ctx) },
			func() error { return op.stored.CheckUnfenced(ctx, op.head.Origin) },
		)
	})
	now := newOperation(op.log, op.env)
	err = now.readState(ctx)
	unchanged := now.head.Version == op.head.Version && now.status.ConfigDigest == op.status.ConfigDigest
	op.status = now.status
	current := err == nil && unchanged && !now.halted() && !now.checkDue()
	if current && !op.head.Sealed {
		b, _ = op.reserve(ctx, op.scan) // If this fails, the step scans again.
	}
	if checkBucket() == nil && current {
		return b, nil
	}
	if b != nil {
		b.release()
	}
	*op = *newOperation(op.log, op.env)
	return nil, op.load(ctx, false)
}

// readState reads the head and the status, and looks for the head's mark.
func (op *Operation) readState(ctx context.Context) error {
	return wait.All(
		func() error {
			if err := op.readHead(ctx); err != nil || op.head.Sealed {
				return err
			}
			_, err := op.requireMark(ctx, op.head.Before.Size)
			return err
		},
		func() error { return op.readStatus(ctx) },
	)
}

// elapsed reports whether d has passed since a time in milliseconds. A time that
// far ahead came from a wrong clock, and mustn't hold anything up either.
func elapsed(now time.Time, since int64, d time.Duration) bool {
	return now.Sub(time.UnixMilli(since)).Abs() >= d
}
