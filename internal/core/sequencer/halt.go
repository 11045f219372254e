package sequencer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
)

// These end the reasons for halts: those that recovery cures, and those that a
// damaged object causes.
const (
	runRecover    = "put the newer data back, or run `kiln recover`"
	restoreObject = "restore it from a backup or an earlier version"
)

// These are the problems that a log's status shows, besides those of storage.
const (
	cannotSign  = "a signing key can't be used; the sequencer's log lines tell its operator why"
	noQuorum    = "too few witnesses cosign; the log publishes nothing until enough do"
	wrongClock  = "the clock is behind the log's last timestamp; the log waits for it"
	wrongDomain = "the log's origin doesn't match its domain, so it isn't created; its operator must change one"
)

// ReportProblem puts in a log's status that sequencing keeps failing. The next step that
// succeeds removes that.
func ReportProblem(ctx context.Context, log *config.Log, env Env, cause error) error {
	op := newOperation(log, env)
	op.metrics.Record(logstore.ProblemMetric, 1)
	return op.updateStatus(ctx, func(s *logstore.Status) { s.Problem = logstore.Problem(cause) })
}

func (op *Operation) halted() bool { return op.status.Halted(op.head.Version) }

// confirmHalt passes an error on, and is the only place that halts a log. What looks
// like damage to a sequencer that stalled may be another's progress, so a halt
// stands only if the head is still the one that it was judged against.
func (op *Operation) confirmHalt(ctx context.Context, err error) error {
	halt, ok := errors.AsType[*logstore.Halt](err)
	if !ok {
		return err
	}
	if err := op.checkUnmoved(ctx); errors.Is(err, logstore.ErrMoved) {
		cause, _, _ := strings.Cut(halt.Reason, ";")
		return fmt.Errorf("%w, which is why it seemed that %s", err, cause)
	} else if err != nil {
		return err
	}
	op.metrics.Record(logstore.HaltedMetric, 1)
	return errors.Join(halt, op.updateStatus(ctx, func(s *logstore.Status) {
		if !s.Halted(op.head.Version) {
			s.Halt = &logstore.Halt{Version: op.head.Version, Since: op.env.Now().UnixMilli()}
		}
		s.Halt.Reason, s.Problem = halt.Reason, ""
	}))
}

// checkUnmoved returns [logstore.ErrMoved] if another has written the head.
func (op *Operation) checkUnmoved(ctx context.Context) error {
	version, err := op.stored.HeadVersion(ctx)
	if err == nil && version != op.head.Version {
		return logstore.ErrMoved
	}
	return err
}

func (op *Operation) updateStatus(ctx context.Context, change func(*logstore.Status)) error {
	status, err := op.stored.UpdateStatus(ctx, change)
	if err == nil {
		op.status = status
	}
	return err
}
