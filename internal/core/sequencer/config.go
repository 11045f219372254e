package sequencer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
)

// CheckConfig returns what in a log's config would keep it from loading: a key that won't
// open, or a change to what is permanent. It writes nothing, so it may run beside
// a sequencer that has another config.
func CheckConfig(ctx context.Context, log *config.Log, env Env) (err error) {
	op := newOperation(log, env)
	if op.head, err = op.stored.ReadHead(ctx); op.head.Sealed {
		return op.head.CheckIdentity(log)
	}
	var unopened, keyErr error
	switch op.keys, unopened, keyErr = openKeys(ctx, log, env.Keys); {
	case keyErr != nil:
		return keyErr
	case errors.Is(err, logstore.ErrDamaged):
		return nil // No config is better or worse for that.
	case err != nil:
		return err
	case op.head.Version == "":
		return op.checkNeverBorn(ctx)
	}
	return op.checkConfig(unopened)
}

// checkConfig checks the config against the head. unopened is from [openKeys].
func (op *Operation) checkConfig(unopened error) error {
	if err := op.head.CheckIdentity(op.log); err != nil {
		return err
	}
	if unopened != nil && !op.keys.accountsFor(op.head) {
		return logstore.WithProblem(fmt.Errorf("%w; the log hasn't recorded its retirement yet, so if it is gone for good, remove it from the config", unopened), cannotSign)
	}
	return op.keys.check(op.head)
}

// adoptConfig records more shards and each step of a rotation in the head, and
// only then lets writers and readers know of them. fresh means that this load
// has published a checkpoint, and repair that the descriptive files must be checked.
func (op *Operation) adoptConfig(ctx context.Context, fresh, repair bool) error {
	digest := configDigest(op.log, op.env)
	changed := op.status.ConfigDigest != digest
	next := op.keys.rotate(op.head)
	next.Shards = max(next.Shards, op.log.Shards)
	rotated := !slices.Equal(next.Keys, op.head.Keys)
	// A changed config may name new witnesses, who shouldn't wait for a heartbeat.
	newWitnesses := changed && op.witnesses != nil && !fresh
	resign := rotated || newWitnesses
	if resign || next.Shards != op.head.Shards {
		if err := op.round(ctx, &batch{}, next, resign); err != nil {
			return err
		}
	}
	repair = repair || changed || rotated || op.checkDue()
	switch {
	case changed || rotated:
		if err := op.describe(ctx); err != nil {
			return err
		}
	case repair:
		// No round needs these files, so a failure waits for the next check.
		limited, cancel := context.WithTimeout(ctx, choreTimeout)
		defer cancel()
		if err := op.describe(limited); err != nil {
			op.logger.ErrorContext(ctx, "one of the log's own files can't be repaired", "error", err)
		}
	}
	return op.updateStatus(ctx, func(s *logstore.Status) {
		s.Halt, s.Shards, s.ConfigDigest = nil, op.head.Shards, digest
		if !op.log.Frozen {
			s.FrozenSince = 0
		} else if s.FrozenSince == 0 {
			s.FrozenSince = op.env.Now().UnixMilli()
		}
		if repair {
			s.Checked = op.env.Now().UnixMilli()
		}
		if op.witnesses == nil {
			s.MissingWitnesses, s.WitnessBackoffs = nil, nil
		}
		// An older log that has lost its status starts as far back as it may.
		if isNew := op.head.After.Size == 0; isNew && s.SpillsCleanedAt == 0 {
			s.SpillsCleanedAt = op.env.Now().UnixMilli()
		}
	})
}

// configDigest changes whenever a log must be loaded to take up a change: of its
// config, its URLs or the explorer.
func configDigest(log *config.Log, env Env) string {
	h := sha256.New()
	fmt.Fprintf(h, "%x %q %q\n", log.Digest, env.SubmissionBase, env.MonitoringBase)
	if env.Page != nil {
		h.Write(env.Page(kind.About{}))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// describe publishes the log's descriptive files: log.json, the explorer and the kind's
// own.
func (op *Operation) describe(ctx context.Context) error {
	about := kind.About{
		Origin:        op.head.Origin,
		Kind:          op.head.Kind,
		Keys:          op.keys.active(op.head).verifierKeys(),
		RetiredKeys:   op.head.RetiredKeys,
		SubmissionURL: op.env.SubmissionBase + "/logs/" + op.log.Name,
		MonitoringURL: op.env.MonitoringBase + "/logs/" + op.log.Name,
	}
	if about.Private = op.head.Private; about.Private {
		// Its readers start at the write side, which gives them their passes.
		about.MonitoringURL = about.SubmissionURL
	}
	if op.log.MaxBatchEntries < kind.MaxTicketEntries {
		about.MaxBatchEntries = op.log.MaxBatchEntries
	}
	if op.log.Witnesses != nil {
		for _, w := range op.log.Witnesses.Witnesses {
			about.Witnesses = append(about.Witnesses, w.VerifierKey)
			about.WitnessNames = append(about.WitnessNames, w.Name)
		}
	}
	var files []kind.File
	if op.env.Page != nil && !about.Private {
		files = append(files, kind.File{Path: logstore.ExplorerFile, Data: op.env.Page(about)})
	}
	if publisher, ok := op.log.Kind.(kind.Publisher); ok {
		own, err := publisher.Files(about, op.keys.mainKey(op.head))
		if err != nil {
			return err
		}
		files = append(files, own...)
	}
	writes := []func() error{func() error { return op.stored.RewriteAbout(ctx, about) }}
	for _, file := range files {
		writes = append(writes, func() error { return op.stored.Rewrite(ctx, file) })
	}
	return wait.All(writes...)
}
