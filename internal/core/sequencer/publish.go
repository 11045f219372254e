package sequencer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness"
)

// maxAttached bounds the memory of which attachments are stored.
const maxAttached = 100_000

// draftTiles starts to write a round's tiles where no reader sees them, if the store can.
// drafted waits for that, and discard removes the drafts that writeTiles hasn't used.
func (op *Operation) draftTiles(p plan) (drafted, discard func()) {
	var files []kind.File
	if op.env.Store.Draft != nil {
		files = slices.Clone(p.files[:min(len(p.files), parallel)])
		for _, t := range p.tiles[:min(len(p.tiles), parallel)] {
			files = append(files, kind.File{Path: op.stored.Path(t.Tile), Data: t.Data})
		}
	}
	discards := make([]func(), len(files))
	var drafting sync.WaitGroup
	for i, file := range files {
		drafting.Go(func() { discards[i] = op.env.Store.Draft(op.stored.FileKey(file.Path), file.Data) })
	}
	return drafting.Wait, func() {
		drafting.Wait()
		for _, discard := range discards {
			discard()
		}
	}
}

// writeTiles writes a round's tiles and bundles, all at once. Any new attachments, and the
// kind's own files, go first, so that every bundle that a recovery finds has them.
func (op *Operation) writeTiles(ctx context.Context, p plan) error {
	if len(op.attached) > maxAttached {
		clear(op.attached)
	}
	attachments := slices.Clone(p.files)
	for _, file := range p.attachments {
		// If the write fails, this memory goes with the Operation.
		if !op.attached[file.Path] {
			op.attached[file.Path], attachments = true, append(attachments, file)
		}
	}
	err := wait.Each(ctx, attachments, parallel, func(ctx context.Context, _ int, file kind.File) error {
		return op.stored.WriteOnce(ctx, file)
	})
	if err != nil {
		return err
	}
	return wait.Each(ctx, p.tiles, parallel, func(ctx context.Context, _ int, t tiles.Content) error {
		return op.stored.WriteOnce(ctx, kind.File{Path: op.stored.Path(t.Tile), Data: t.Data})
	})
}

// publish signs the head's tree, whose tiles are all stored.
func (op *Operation) publish(ctx context.Context, p plan) error {
	// If a failover takes the head back after this read, the next load finds the tiles, and halts.
	// If one has already, another sequencer may have built on the older head.
	if op.env.Store.FailsOver {
		if err := op.checkUnmoved(ctx); err != nil {
			return err
		}
	}
	c := checkpoint.Checkpoint{Origin: op.head.Origin, Tree: op.head.After.Merkle()}
	note, kindLines, err := op.sign(ctx, c)
	if err != nil {
		return logstore.WithProblem(err, cannotSign)
	}
	var cosignatures []byte
	if op.witnesses != nil {
		// Witnesses have no use for the kind lines, and aren't sent them.
		if cosignatures, err = op.cosign(ctx, note, p); err != nil {
			return err
		}
	}
	note = slices.Concat(note, kindLines, cosignatures)
	// The condition keeps a sequencer that stalled here from taking the log back.
	etag, err := op.stored.PutFile(ctx, kind.File{Path: logstore.CheckpointFile, Data: note}, op.published.ETag)
	if err != nil {
		if op.witnesses != nil {
			// The retry asks the witnesses again, through no fault of theirs.
			err = errors.Join(err, op.updateStatus(ctx, func(s *logstore.Status) { s.WitnessBackoffs = op.witnesses.BackoffsBeforeRetry() }))
		}
		return fmt.Errorf("publishing the checkpoint of round %d: %w", op.head.Counter, err)
	}
	op.published, op.unsigned = logstore.Published{Checkpoint: c, Note: note, ETag: etag}, false
	var backoffs witness.Backoffs
	if op.witnesses != nil {
		backoffs = op.witnesses.Backoffs()
	}
	if len(op.status.MissingWitnesses) > 0 || op.status.HeartbeatFailed || !maps.Equal(backoffs, op.status.WitnessBackoffs) {
		return op.updateStatus(ctx, func(s *logstore.Status) {
			s.MissingWitnesses, s.HeartbeatFailed, s.WitnessBackoffs = nil, false, backoffs
		})
	}
	return nil
}

// signingTime is the head's timestamp, unless the checkpoint shows a later one. A head
// that was restored from before some heartbeats has the same tree, so it passes every
// other check.
func (op *Operation) signingTime() int64 {
	timestamp := op.head.Timestamp
	for _, k := range op.keys.active(op.head) {
		// Only a line that verifies counts, or a flipped bit could date the log for good.
		signature := checkpoint.SignatureBy(k.verifierKey, op.published.Note)
		if k.signer.Timestamp == nil || k.signer.Timestamp(signature) <= timestamp {
			continue
		}
		if policy.SignedBy(op.published.Note)(k.verifierKey) {
			timestamp = k.signer.Timestamp(signature) + 1
		}
	}
	return timestamp
}

// signedKind returns the kind that the log's checkpoints name, if they name one.
func (op *Operation) signedKind() string {
	if op.log.Kind.Traits().SignsKind {
		return op.head.Kind
	}
	return ""
}

// sign returns a signed checkpoint, and the lines that sign its kind if the log has any.
func (op *Operation) sign(ctx context.Context, c checkpoint.Checkpoint) (note, kindLines []byte, err error) {
	signers := op.keys.active(op.head).signers()
	if note, err = checkpoint.Sign(ctx, c, op.signingTime(), signers); err != nil || op.signedKind() == "" {
		return note, nil, err
	}
	for i, s := range signers {
		signers[i] = s.OfKind(op.signedKind())
	}
	kindNote, err := checkpoint.Sign(ctx, c, op.head.Timestamp, signers)
	return note, bytes.TrimPrefix(kindNote, append(c.Text(), '\n')), err
}

// cosign returns a quorum of cosignatures for the head's checkpoint.
func (op *Operation) cosign(ctx context.Context, note []byte, p plan) ([]byte, error) {
	tree := op.head.After.Merkle()
	// A witness that is up to date needs only tiles that are still in memory.
	held := map[tiles.Tile][]byte{}
	for _, t := range slices.Concat(p.tiles, p.tree.edge.Tiles()) {
		held[t.Tile] = t.Data
	}
	result := op.witnesses.Cosign(ctx, note, tree.N, func(ctx context.Context, old int64) (tlog.TreeProof, error) {
		_, proof, err := tiles.ProveConsistency(tree, old, func(t tiles.Tile) ([]byte, error) {
			if data, ok := held[t]; ok {
				return data, nil
			}
			return op.stored.Fetch(ctx)(t)
		})
		return proof, err
	})
	if len(result.Ahead) > 0 || !result.Quorum {
		// Witnesses turn away a sequencer that stalled while another went on.
		if err := op.checkUnmoved(ctx); err != nil {
			return nil, err
		}
	}
	if len(result.Ahead) > 0 {
		// That is unsigned, so it raises an alarm and stops nothing.
		op.metrics.Record(aheadMetric, 1)
		op.logger.ErrorContext(ctx, "a witness reports a larger tree than the head's, so the log may have been rolled back", "round", op.head.Counter, "witnesses", result.Ahead)
	}
	if result.Quorum {
		return result.Lines, nil
	}
	if len(result.Missing) == 0 {
		// Nobody was asked, so whatever the last try met still stands.
		err := fmt.Errorf("waiting for the log's interval, to ask the witnesses again for round %d", op.head.Counter)
		if len(op.status.MissingWitnesses) > 0 {
			err = logstore.WithProblem(err, noQuorum)
		}
		return nil, err
	}
	op.metrics.Record(quorumMetric, 1)
	var causes []string
	for _, name := range result.Missing {
		causes = append(causes, fmt.Sprintf("%q: %s", name, result.Problems[name]))
	}
	return nil, errors.Join(
		logstore.WithProblem(fmt.Errorf("too few witnesses cosigned round %d (%s)", op.head.Counter, strings.Join(causes, "; ")), noQuorum),
		op.updateStatus(ctx, func(s *logstore.Status) {
			s.Halt, s.MissingWitnesses, s.WitnessBackoffs = nil, result.Missing, op.witnesses.BackoffsBeforeRetry()
		}),
		// The witnesses may not know the log's key yet, and learn it from log.json.
		op.describe(ctx),
	)
}
