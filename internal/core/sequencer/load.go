package sequencer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness"
)

// Load builds a log's Operation from storage. It creates the log if need be,
// and finishes whatever the last round left undone.
func Load(ctx context.Context, log *config.Log, env Env) (*Operation, error) {
	return newOperation(log, env).loaded(ctx, false)
}

// LoadAndMend is [Load], and looks over the log's own files however lately that
// was done.
func LoadAndMend(ctx context.Context, log *config.Log, env Env) (*Operation, error) {
	return newOperation(log, env).loaded(ctx, true)
}

func (op *Operation) loaded(ctx context.Context, mend bool) (*Operation, error) {
	if err := op.load(ctx, mend); err != nil {
		return nil, op.confirm(ctx, err)
	}
	return op, nil
}

func (op *Operation) load(ctx context.Context, mend bool) (err error) {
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
	if err := cmp.Or(err, headErr, op.checkHome()); err != nil {
		return err
	}
	var unopened error
	if op.keys, unopened, err = openKeys(ctx, op.log, op.env.Keys); err != nil {
		return logstore.WithProblem(err, cannotSign)
	}
	if err := op.log.CheckDomain(op.env.Domain); err != nil {
		if op.head.Version == "" {
			return logstore.WithProblem(fmt.Errorf("%w; change the origin, or the domain", err), misplaced)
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
		if err := op.withBatch(ctx, func(batch, bool) error { return nil }); err != nil {
			return err
		}
	}
	if err := op.adoptConfig(ctx, op.published.ETag != found, mend); err != nil {
		return err
	}
	op.metrics.Record(haltedMetric, 0)
	if reporter, ok := op.log.Kind.(kind.Reporter); ok {
		reporter.Report(op.metrics)
	}
	return nil
}

func (op *Operation) checkHome() error {
	if op.env.Halt == nil {
		return nil
	}
	if reason := op.env.Halt(); reason != "" {
		return logstore.Haltf("%s", reason)
	}
	return nil
}

// checkAndReplay takes the log from its head to the end of that head's round.
func (op *Operation) checkAndReplay(ctx context.Context) error {
	// Nothing is signed until every store knows that the log was born.
	err := all(
		func() error { return op.checkStorage(ctx) },
		func() error { return op.stored.RecordBorn(ctx, op.head.Origin) },
	)
	if err != nil {
		return err
	}
	if op.log.Witnesses != nil {
		pace := witness.Pace{Interval: op.interval(), Rests: op.status.WitnessRests, Now: op.env.Now}
		op.witnesses = witness.New(op.log.Witnesses, op.env.HTTP, op.published.Tree.N, pace)
	}
	op.unsigned = (op.status.HeartbeatFailed && len(op.status.MissingWitnesses) == 0) || !op.wellSigned()
	return op.withShare(ctx, func(memory *share) error { return op.replay(ctx, memory) })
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

// adoptConfig records more shards and each step of a rotation in the head, and
// only then lets writers and readers know of them. fresh means that this load
// has published a checkpoint, and mend that the other files must be looked over.
func (op *Operation) adoptConfig(ctx context.Context, fresh, mend bool) error {
	digest := configDigest(op.log, op.env)
	changed := op.status.Loaded != digest
	next := op.keys.rotate(op.head)
	next.Shards = max(next.Shards, op.log.Shards)
	rotated := !slices.Equal(next.Keys, op.head.Keys)
	// A changed config may name new witnesses, who shouldn't wait for a heartbeat.
	newWitnesses := changed && op.witnesses != nil && !fresh
	resign := rotated || newWitnesses
	if resign || next.Shards != op.head.Shards {
		if err := op.round(ctx, batch{}, next, resign); err != nil {
			return err
		}
	}
	switch mend = mend || changed || rotated || op.checkDue(); {
	case changed || rotated:
		if err := op.describe(ctx); err != nil {
			return err
		}
	case mend:
		// No round needs these files, so a failure waits for the next check.
		limited, cancel := context.WithTimeout(ctx, choreTimeout)
		defer cancel()
		if err := op.describe(limited); err != nil {
			op.logger.ErrorContext(ctx, "one of the log's own files can't be mended", "error", err)
		}
	}
	return op.updateStatus(ctx, func(s *logstore.Status) {
		s.Halt, s.Shards, s.Loaded = nil, op.head.Shards, digest
		if !op.log.Frozen {
			s.FrozenSince = 0
		} else if s.FrozenSince == 0 {
			s.FrozenSince = op.env.Now().UnixMilli()
		}
		if mend {
			s.Checked = op.env.Now().UnixMilli()
		}
		if op.witnesses == nil {
			s.MissingWitnesses, s.WitnessRests = nil, nil
		}
		// An older log that has lost its status starts as far back as it may.
		if isNew := op.head.After.Size == 0; isNew && s.SpillsAt == 0 {
			s.SpillsAt = op.env.Now().UnixMilli()
		}
	})
}
