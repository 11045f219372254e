package sequencer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness"
)

// Load builds a log's Operation from storage. It creates the log if need be,
// and finishes whatever the last round left undone.
func Load(ctx context.Context, log *config.Log, env Env) (*Operation, error) {
	return newOperation(log, env).loaded(ctx, false)
}

// LoadAndRepair is [Load], and also repairs log.json and the log's other descriptive files,
// even if they were checked a moment ago.
func LoadAndRepair(ctx context.Context, log *config.Log, env Env) (*Operation, error) {
	return newOperation(log, env).loaded(ctx, true)
}

func (op *Operation) loaded(ctx context.Context, repair bool) (*Operation, error) {
	if err := op.load(ctx, repair); err != nil {
		return nil, op.confirmHalt(ctx, err)
	}
	return op, nil
}

func (op *Operation) load(ctx context.Context, repair bool) (err error) {
	if op.log.Private() && op.env.NoPrivateLogs {
		return logstore.WithProblem(errors.New(logstore.NoPrivateLogs), logstore.NoPrivateLogs)
	}
	// The checkpoint comes first. Read after the head, it could be a later
	// round's, and a healthy log would look like one with a restored table.
	if op.published, err = op.stored.ReadCheckpoint(ctx); err != nil {
		return err
	}
	headErr := op.readHead(ctx)
	if headErr != nil && !logstore.IsHalt(headErr) {
		return headErr
	}
	claim, err := op.readClaim(ctx)
	if err == nil && op.head.Sealed {
		return op.loadSealed(ctx)
	}
	if err := cmp.Or(err, headErr); err != nil {
		return err
	}
	var unopened error
	if op.keys, unopened, err = openKeys(ctx, op.log, op.env.Keys); err != nil {
		return logstore.WithProblem(err, cannotSign)
	}
	if err := op.log.CheckDomain(op.env.Domain); err != nil {
		if op.head.Version == "" {
			return logstore.WithProblem(fmt.Errorf("%w; change the origin, or the domain", err), wrongDomain)
		}
		op.logger.ErrorContext(ctx, "the origin doesn't match the domain", "error", err)
	}
	if op.head.Version == "" {
		if err := op.create(ctx); err != nil {
			return err
		}
	}
	if err := op.checkConfig(unopened); err != nil {
		return err
	}
	if err := op.endImport(ctx, claim); err != nil {
		return err
	}
	found := op.published.ETag
	if err := op.checkAndReplay(ctx); err != nil {
		return err
	}
	if op.halted() {
		// The cause may be one that only a scan meets, and may still be there.
		b, err := op.reserve(ctx, op.scan)
		if err != nil {
			return err
		}
		b.release()
	}
	if err := op.adoptConfig(ctx, op.published.ETag != found, repair); err != nil {
		return err
	}
	op.metrics.Record(logstore.HaltedMetric, 0)
	if reporter, ok := op.log.Kind.(kind.Reporter); ok {
		reporter.Report(op.metrics)
	}
	return nil
}

// checkAndReplay takes the log from its head to the end of that head's round.
func (op *Operation) checkAndReplay(ctx context.Context) error {
	// Nothing is signed until every store knows that the log was born.
	err := wait.All(
		func() error { return op.checkStorage(ctx) },
		func() error { return op.stored.RecordBorn(ctx, op.head.Origin) },
	)
	if err != nil {
		return err
	}
	if op.log.Witnesses != nil {
		pace := witness.Pace{Interval: op.interval(), Backoffs: op.status.WitnessBackoffs, Now: op.env.Now}
		op.witnesses = witness.New(op.log.Witnesses, op.env.HTTP, op.published.Tree.N, pace)
	}
	op.unsigned = (op.status.HeartbeatFailed && len(op.status.MissingWitnesses) == 0) || !op.wellSigned()
	if op.env.Store.FailsOver && op.published.Tree.N != op.head.After.Size {
		// A commit that was given up on can be read before a standby has it.
		if err := op.stored.AwaitStandby(ctx); err != nil {
			return err
		}
		// That write may have gone to a new primary.
		if err := op.checkUnmoved(ctx); err != nil {
			return err
		}
	}
	return op.replay(ctx)
}

func (op *Operation) readHead(ctx context.Context) (err error) {
	if op.head, err = op.stored.ReadHead(ctx); errors.Is(err, logstore.ErrDamaged) {
		return logstore.Haltf("%v; run `kiln recover`", err)
	}
	return err
}

func (op *Operation) readStatus(ctx context.Context) (err error) {
	op.status, err = op.stored.ReadStatus(ctx)
	return err
}

// readClaim reads the claim on the log's origin, which is written after a sealed
// head and before an imported one. A head that has lost its seal gets it back.
func (op *Operation) readClaim(ctx context.Context) (logstore.Claim, error) {
	claim, err := op.stored.ReadClaim(ctx, cmp.Or(op.head.Origin, op.log.Origin))
	if err != nil || claim.Sealed == nil || op.head.Sealed {
		return claim, err
	}
	sealed := *claim.Sealed
	sealed.Version = op.head.Version
	return claim, op.writeHead(ctx, sealed)
}

// loadSealed finishes a seal that was cut short. A sealed log opens no key, and runs no round.
func (op *Operation) loadSealed(ctx context.Context) (err error) {
	var parked int
	op.status, parked, err = op.stored.FinishSeal(ctx, op.head)
	op.reportLate(ctx, parked)
	op.metrics.Record(logstore.HaltedMetric, 0)
	return err
}

// stepSealed is a sealed log's whole step: it empties the queue.
func (op *Operation) stepSealed(ctx context.Context) (Next, error) {
	parked, err := op.stored.ClearSealedQueue(ctx, op.head)
	op.reportLate(ctx, parked)
	return Next{After: maxPoll}, err
}

func (op *Operation) reportLate(ctx context.Context, parked int) {
	if parked > 0 {
		op.metrics.Record(parkedMetric, float64(parked))
		op.logger.ErrorContext(ctx, "tickets came after the log was sealed, and are parked; their writers must send them to its new home", "tickets", parked)
	}
}

// sealShown reports whether the status tells every frontend of the seal.
func (op *Operation) sealShown() bool {
	return op.status.Sealed && op.halted() && op.status.Problem == ""
}
