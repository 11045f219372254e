package sequencer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
)

// checkStorage reads the last finished tree, and halts if anything in storage
// disagrees with the head. It writes nothing. The checks run at once, and the
// first in this list that fails gives the reason.
func (op *Operation) checkStorage(ctx context.Context) error {
	if err := op.env.Budget.checks.Acquire(ctx, 1); err != nil {
		return err
	}
	defer op.env.Budget.checks.Release(1)
	defer func() { op.tree = op.tree.kept() }()
	return wait.All(
		func() error { return op.checkCheckpoint(ctx) },
		func() error { return op.checkNothingBeyond(ctx) },
		func() error {
			if err := op.readTree(ctx); err != nil {
				return err
			}
			return op.checkRecords(ctx)
		},
		func() error { return op.readStatus(ctx) },
	)
}

func (op *Operation) checkCheckpoint(ctx context.Context) error {
	c := op.published
	if c.ETag == "" {
		return nil
	}
	if c.Damage != nil {
		return logstore.Haltf("the checkpoint is damaged (%v); delete it, and the log will sign it again", c.Damage)
	}
	before, after := op.head.Before.Merkle(), op.head.After.Merkle()
	switch {
	case c.Tree.N > after.N:
		return logstore.Haltf("the checkpoint has size %d, and the head only %d, as after a restored table; %s", c.Tree.N, after.N, runRecover)
	case c.Origin != op.head.Origin:
	case c.Tree == after || c.Tree == before:
		return nil
	case c.Tree.N < before.N:
		// A loader that stalled between its two reads sees an old checkpoint.
		root, _, err := tiles.ProveConsistency(before, c.Tree.N, op.stored.Fetch(ctx))
		disproved := errors.Is(err, tiles.ErrMismatch) || errors.Is(err, store.ErrNotFound)
		if err != nil && !disproved {
			return fmt.Errorf("checking the checkpoint against the head: %w", err)
		}
		if err == nil && root == c.Tree.Hash {
			return nil
		}
	}
	return logstore.Haltf("the checkpoint of size %d is not part of the head's history; run `kiln recover` to find which of the two the tiles agree with", c.Tree.N)
}

// wellSigned reports whether the checkpoint would pass with each of the log's active
// keys, no retired one, and its quorum of witnesses. Those of a new config are asked
// only once the head has taken that up, as they may need a key that it adds.
func (op *Operation) wellSigned() bool {
	keys, trust := op.keys.active(op.head).verifierKeys(), new(policy.Policy)
	if op.log.Witnesses != nil && op.status.ConfigDigest == configDigest(op.log, op.env) {
		trust = op.log.Witnesses
	}
	// Readers may still hold a key that the config has dropped, and its line must pass too.
	trust, err := trust.WithKeys(op.head.Keys...)
	if err != nil {
		return false
	}
	verified, err := trust.Verify(op.published.Note, policy.Options{})
	lacksKey := slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(verified.Signers, key) })
	hasRetired := slices.ContainsFunc(op.head.RetiredKeys, func(key string) bool { return checkpoint.SignatureBy(key, op.published.Note) != nil })
	return err == nil && !lacksKey && !hasRetired && verified.Kind == op.signedKind()
}

// checkNothingBeyond looks for a round that the head doesn't know. Its bundles
// were written before it was signed, so they show it even if it was never
// published, and the first of them is always at the head's right edge.
func (op *Operation) checkNothingBeyond(ctx context.Context) error {
	last := tiles.Last(tiles.Bundles, op.head.After.Size)
	found, err := op.stored.Widths(ctx, last)
	for _, t := range found {
		if t.Width > last.Width {
			return logstore.Haltf("%s lies beyond the head's tree of size %d, as after a restored table; %s", op.stored.Path(t), op.head.After.Size, runRecover)
		}
	}
	return err
}

// readTree reads the right edge of the last finished tree.
func (op *Operation) readTree(ctx context.Context) error {
	want := op.head.Before
	op.tree = frontier{Tree: want}
	err := wait.All(
		func() (err error) {
			op.tree.edge, err = tiles.ReadEdge(want.Merkle(), func(t tiles.Tile) ([]byte, error) { return op.readTile(ctx, t) })
			return err
		},
		func() error { return op.readBundle(ctx) },
	)
	if errors.Is(err, tiles.ErrMismatch) {
		var paths []string
		for _, t := range tiles.EdgeTiles(want.Size) {
			paths = append(paths, op.stored.Path(t))
		}
		return logstore.Haltf("one of the tiles %v has changed, as they don't give the head's root; `kiln audit` names it: %s", paths, restoreObject)
	}
	return err
}

// readBundle reads the partial bundle of the last finished tree, unless it is held.
func (op *Operation) readBundle(ctx context.Context) error {
	t := tiles.Last(tiles.Bundles, op.tree.Size)
	if t.Width == 0 || op.tree.bundle != nil {
		return nil
	}
	bundle, err := op.readTile(ctx, t)
	if err == nil && sha256.Sum256(bundle) != op.tree.Bundle {
		return logstore.Haltf("%s has changed since the head recorded it; %s", op.stored.Path(t), restoreObject)
	}
	op.tree.bundle, op.tree.bundleSize = bundle, len(bundle)
	return err
}

func (op *Operation) readTile(ctx context.Context, t tiles.Tile) ([]byte, error) {
	data, err := op.stored.Fetch(ctx)(t)
	if errors.Is(err, store.ErrNotFound) {
		return nil, logstore.Haltf("%s is missing; %s", op.stored.Path(t), restoreObject)
	}
	return data, err
}

// checkRecords halts unless the last finished tree has its mark and, with dedup
// on, the dedup record of its last entry.
func (op *Operation) checkRecords(ctx context.Context) error {
	size := op.tree.edge.Size()
	if size == 0 {
		return nil
	}
	var keys []store.RecordKey
	if op.head.Dedup {
		bundle, t := op.tree.bundle, tiles.At(tiles.Bundles, (size-1)/tiles.Width, size)
		if !t.Partial() {
			var err error
			if bundle, err = op.readTile(ctx, t); err != nil {
				return err
			}
		}
		leaves, err := op.log.Kind.Split(bundle)
		if err != nil || len(leaves) != t.Width {
			return logstore.Haltf("%s is damaged; %s", op.stored.Path(t), restoreObject)
		}
		keys = append(keys, logstore.DedupRecordKey(leaves[t.Width-1].Key))
	}
	have, err := op.requireMark(ctx, size, keys...)
	if slices.Contains(have, false) {
		return recordsLost(size)
	}
	return err
}

// requireMark halts unless a tree has its mark, and reports which of some other
// records exist.
func (op *Operation) requireMark(ctx context.Context, size int64, others ...store.RecordKey) ([]bool, error) {
	recorded, have, err := op.stored.HasMark(ctx, op.head.Epoch, size, others...)
	if err == nil && !recorded {
		return nil, recordsLost(size)
	}
	return have, err
}

func recordsLost(size int64) error {
	return logstore.Haltf("the records of the tree of size %d are missing, as after a restored table; %s", size, runRecover)
}
