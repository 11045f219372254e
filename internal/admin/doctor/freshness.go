package doctor

import (
	"context"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
)

const (
	// maxQueueAge allows for a lost wake and a missed scheduled run.
	maxQueueAge = 3 * time.Minute
	// A timestamped log signs each minute, and a witnessed log every ten.
	// These allow for a few of each to be missed.
	maxTimestampAge   = 5 * time.Minute
	maxCosignatureAge = 30 * time.Minute
	maxClockSkew      = 2 * time.Minute
)

func (e *exam) askStatus(ctx context.Context) (client.Status, error) {
	writer, err := e.Source.Writer(e.about, "")
	if err != nil {
		return client.Status{}, err
	}
	return writer.Status(ctx)
}

func (e *exam) checkState(ctx context.Context) Finding {
	status, err := e.askStatus(ctx)
	if err != nil {
		return failed("give the URL of the write side, and check that its server or add-entry function runs", "%v", err)
	}
	e.status = &status
	switch {
	case status.State == "halted":
		return failed(fixHalt, "the log is halted: %s", status.Reason)
	case len(status.MissingWitnesses) > 0:
		return failed("check that they are up, and that they know the key that `kiln keys` prints",
			"the log publishes nothing until it has a quorum of witnesses, and lacks %s", strings.Join(status.MissingWitnesses, ", "))
	case status.Problem != "":
		return failed("the entry for ProblemAlarm in docs/guides/operations.md says what to do", "the log is %s, with a problem: %s", status.State, status.Problem)
	case status.Parked > 0:
		return warning("docs/guides/operations.md says how to look at them, and what to tell their writers", "the log is %s, with parked tickets that were never logged: %d", status.State, status.Parked)
	}
	return ok("the log is %s", status.State)
}

// checkFreshness can't go by the checkpoint's age alone: an idle log with no
// timestamps and no witnesses has no reason to sign again.
func (e *exam) checkFreshness(ctx context.Context) Finding {
	if e.checkpoint == nil {
		return skipped(noCheckpoint)
	}
	if e.status == nil {
		return skipped("the write side gave no status to go by")
	}
	behind := time.Duration(e.status.BehindSeconds) * time.Second
	if behind > maxQueueAge {
		return failed(fixSequencer, "the oldest queued ticket has waited for %s", behind)
	}
	served, err := e.covering(ctx, e.status.Size)
	if err != nil {
		return failed("run the doctor again, as the checkpoint was good a moment ago", "%v", err)
	}
	if served.Tree.N < e.status.Size {
		return failed("make every cache in front of the log honour the checkpoint's Cache-Control",
			"the log has size %d, and %s later its read side still serves size %d", e.status.Size, cacheLag, served.Tree.N)
	}

	at, limit := e.signedAt(served)
	age := e.Now().Sub(at).Round(time.Second)
	switch {
	case at.IsZero() || e.status.State == "frozen":
		return ok("the checkpoint is current, and the queue is %s behind", behind)
	case age > limit:
		return failed(fixSequencer, "the checkpoint was signed %s ago, and this log should sign well within %s", age, limit)
	case age < -maxClockSkew:
		return warning("check this machine's clock, and the signer's", "the checkpoint is dated %s in the future", -age)
	}
	return ok("the checkpoint was signed %s ago, and the queue is %s behind", max(age, 0), behind)
}

// signedAt returns the time that a checkpoint carries, if its log keeps one
// fresh, and how old that may get.
func (e *exam) signedAt(v policy.Verified) (at time.Time, limit time.Duration) {
	for _, key := range v.Signers {
		if e.kind.SignedAt != nil && e.kind.OwnsKey(key) {
			return e.kind.SignedAt(checkpoint.SignatureBy(key, e.note)), maxTimestampAge
		}
	}
	for _, c := range v.Cosigners {
		if c.Time.After(at) {
			at = c.Time
		}
	}
	return at, maxCosignatureAge
}
