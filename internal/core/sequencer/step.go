package sequencer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
)

// An idle log is scanned once in each interval, within these bounds. The upper one
// grows with its shards, as each is a read.
const minPoll, maxPoll = 25 * time.Millisecond, 100 * time.Millisecond

// witnessedInterval is the least default for a log whose every round asks witnesses.
const witnessedInterval = 10 * time.Millisecond

// A Turn tells a step whether it is the first or the last of a mastership.
type Turn struct {
	// Resumed means that others may have served the log since the last step.
	Resumed bool
	// Last means that no step follows for a while, and LastIfIdle that none does
	// unless this one finds work.
	Last, LastIfIdle bool
}

// Next tells the caller of a step when to take the next one.
type Next struct {
	// More means that the step found work, so the next one may too.
	More bool
	// After is how long the next step should wait.
	After time.Duration
}

// Step runs at most one round from the queue, and then whatever upkeep is due.
// That follows from the head and the status, so it doesn't matter who calls
// Step, or for how long.
func (op *Operation) Step(ctx context.Context, turn Turn) (next Next, err error) {
	defer func() { err = op.confirmHalt(ctx, err) }()
	var b *batch
	if turn.Resumed {
		if b, err = op.resume(ctx); err != nil {
			return Next{}, err
		}
	}
	if op.head.Sealed {
		return op.stepSealed(ctx)
	}
	began := time.Now()
	if b == nil {
		if b, err = op.reserve(ctx, op.scan); err != nil {
			return Next{}, err
		}
	}
	// Stale items alone can wait for the settling, unless they fill the scan.
	worked := len(b.tickets) > 0 || len(b.parked) > 0 || b.more && b.foundStale
	if worked {
		err = op.round(ctx, b, op.head, false)
	}
	b.release()
	if err == nil && op.heartbeatDue() {
		err = op.heartbeat(ctx)
	}
	if last := turn.Last || (turn.LastIfIdle && !worked); err == nil && last && !op.settled() {
		// An empty round deletes the last one's items, so the next load has nothing to replay.
		op.metrics.Record(logstore.AgeMetric, 0)
		err = op.round(ctx, &batch{}, op.head, false)
	}
	// A step that left the settling for later hasn't shown that all is well.
	if err == nil && (worked || op.settled()) && op.status.Problem != "" {
		op.metrics.Record(logstore.ProblemMetric, 0)
		err = op.updateStatus(ctx, func(s *logstore.Status) { s.Problem = "" })
	}
	if err != nil {
		return Next{}, err
	}
	cleaning := op.cleanUp(ctx)

	interval := max(op.interval(), op.env.Store.MinInterval)
	switch {
	case worked && !b.more:
		return Next{More: true, After: interval - time.Since(began)}, nil
	case worked || cleaning:
		return Next{More: true}, nil
	case b.held:
		return Next{More: true, After: minPoll}, nil
	}
	return Next{After: min(max(interval, minPoll), maxPoll*time.Duration(max(op.head.Shards/fewShards, 1)))}, nil
}

// interval is the log's own, or else the store's.
func (op *Operation) interval() time.Duration {
	if op.log.Witnesses != nil {
		return cmp.Or(op.log.Interval, max(op.env.Store.Interval, witnessedInterval))
	}
	return cmp.Or(op.log.Interval, op.env.Store.Interval)
}

// heartbeat signs the tree afresh. Nothing else in storage would show one that was
// committed and never published, so the status tells the next load to finish it.
func (op *Operation) heartbeat(ctx context.Context) error {
	err := op.round(ctx, &batch{}, op.head, true)
	// Missing witnesses are in the status already, and are asked less often.
	if err == nil || errors.Is(err, logstore.ErrMoved) || len(op.status.MissingWitnesses) > 0 {
		return err
	}
	return errors.Join(err, op.updateStatus(ctx, func(s *logstore.Status) { s.HeartbeatFailed = true }))
}

// settled reports whether the last round left nothing in the queue to delete.
func (op *Operation) settled() bool { return op.head.Settled() && len(op.stale) == 0 }

const (
	// A timestamped log signs at least once in each period of the clock. That leaves
	// six seconds of a minute for a timer, a cold start and a cache.
	period = 54 * time.Second
	// periodGap is how far into a period its heartbeat may have to wait, so that it
	// doesn't come just after the previous period's last round.
	periodGap = 500 * time.Millisecond
	// untimedGap is the least time from a checkpoint to a heartbeat on a host with no
	// timer. It is far below the schedule's minute, so that no early run is wasted.
	untimedGap = 10 * time.Second
	// quorumGap takes the place of all these while witnesses are missing, as each try
	// holds up the rounds.
	quorumGap = 50 * time.Second
	// cosignatureLife is how old an idle log's cosignatures get before a heartbeat.
	cosignatureLife = 10 * time.Minute
)

// NextHeartbeat returns the first time after another at which a log must be run to
// keep its checkpoint under a minute old, or zero if it needn't be. It is the same
// for all such logs, and in all programs, so they agree with nothing stored.
func NextHeartbeat(log *config.Log, after time.Time) time.Time {
	if !log.Kind.Traits().Timestamped || log.FrozenAt(after) {
		return time.Time{}
	}
	return after.Add(-periodGap).Truncate(period).Add(period + periodGap)
}

func (op *Operation) heartbeatDue() bool {
	now, signed := op.env.Now(), op.head.Signed
	witnessed := op.log.Witnesses != nil
	_, clockBehind := op.nextTimestamp()
	switch {
	case op.log.FrozenAt(now), clockBehind != nil:
		return false
	case witnessed && len(op.status.MissingWitnesses) > 0:
		return elapsed(now, signed, quorumGap)
	case op.log.Kind.Traits().Timestamped:
		newPeriod := !now.Truncate(period).Equal(time.UnixMilli(signed).Truncate(period))
		return newPeriod && elapsed(now, signed, periodGap) || !op.env.Timed && elapsed(now, signed, untimedGap)
	}
	return witnessed && elapsed(now, signed, cosignatureLife)
}
