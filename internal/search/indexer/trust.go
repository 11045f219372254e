package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

var errEarlierRules = errors.New("it was built by earlier rules")

// open finds what the run may build on. The statement is read before the checkpoint,
// and that before the head, so in a healthy log none is ahead of the next.
func (r *run) open(ctx context.Context) error {
	file, etag, err := r.stored.File(ctx, search.StatementPath)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err := r.loadCheckpoint(ctx); err != nil {
		return err
	}
	s, unusable, err := r.checkStatement(ctx, file)
	if err != nil {
		return err
	}
	lacks := func(key string) bool {
		_, err := search.Open(file, key)
		return errors.Is(err, search.ErrUnsigned)
	}
	signedBy := func(key string) bool { return checkpoint.SignatureBy(key, file) != nil }
	r.statement, r.etag = s, etag
	// After a rotation the statement is signed again: by each new key, and by no retired one.
	r.unsigned = unusable != nil || slices.ContainsFunc(r.verifierKeys, lacks) || slices.ContainsFunc(r.head.RetiredKeys, signedBy)
	switch {
	case unusable != nil:
		level := slog.LevelWarn
		if errors.Is(unusable, errEarlierRules) {
			level = slog.LevelInfo
		}
		empty := checkpoint.Checkpoint{Origin: r.log.Origin, Tree: tiles.Edge{}.Tree()}
		r.statement = search.Statement{Checkpoint: empty, Version: search.Version, Kind: r.log.KindName, Listed: r.rules.Listed(), Note: r.note}
		if etag != "" {
			r.logger.Log(ctx, level, "the search index is built again from the log's start", "reason", unusable)
			r.abandonIndex()
		} else if since := r.progress.SweepSince; r.progress.Rules != "" {
			// With no statement no reader has started since, so the sweep isn't put off.
			r.abandonIndex()
			r.progress.SweepSince = cmp.Or(since, r.progress.SweepSince)
		}
	case r.progress.Rules == r.rules.Dir():
		return nil
	default:
		r.abandonIndex()
	}
	r.progress.Rules = r.rules.Dir()
	return r.save(ctx)
}

// checkStatement returns the statement in a file, or why it can't be built on.
func (r *run) checkStatement(ctx context.Context, file []byte) (s search.Statement, unusable, err error) {
	s, unusable = search.Open(file, r.verifierKeys...)
	switch {
	case unusable != nil:
		return s, unusable, nil
	case s.Origin != r.log.Origin || s.Kind != r.log.KindName:
		return s, errors.New("its statement is another log's"), nil
	case s.Version != search.Version:
		return s, errEarlierRules, nil
	case !slices.Equal(s.Listed, r.rules.Listed()):
		return s, errors.New("the fields have changed"), nil
	case s.Tree.N > r.tree.N:
		return s, nil, fmt.Errorf("the index has size %d, and the checkpoint only %d; if an old checkpoint was put back, the log will repair it", s.Tree.N, r.tree.N)
	}
	within, err := r.hashes(ctx, r.tree).holds(s.Tree)
	if err == nil && !within {
		unusable = errors.New("its statement is of another history")
	}
	return s, unusable, err
}

// loadCheckpoint takes up the published checkpoint, if the log's key signed it, and it is part
// of the head's history.
func (r *run) loadCheckpoint(ctx context.Context) error {
	published, err := r.stored.ReadCheckpoint(ctx)
	if err != nil {
		return err
	}
	head, err := r.checkMaySign(ctx)
	if err != nil {
		return err
	}
	if r.head.Version == "" {
		if err := r.openKeys(ctx, head); err != nil {
			return err
		}
	}
	if published.ETag == "" {
		return errStopped
	}
	verified, err := policy.VerifyWith(published.Note, r.verifierKeys...)
	if err != nil {
		return fmt.Errorf("checking the log's checkpoint: %w", err)
	}
	if verified.Tree != head.After.Merkle() {
		if within, err := r.hashes(ctx, head.Before.Merkle()).holds(verified.Tree); err != nil || !within {
			return cmp.Or(err, fmt.Errorf("the checkpoint of size %d is not part of the head's history", verified.Tree.N))
		}
	}
	r.loadedAt = time.Now()
	if verified.Tree.N >= r.tree.N {
		r.tree, r.note = verified.Tree, published.Note
	}
	return nil
}

func (r *run) openKeys(ctx context.Context, head logstore.Head) error {
	keys, verifierKeys, err := sequencer.ActiveKeys(ctx, r.log, r.env.Keys, head)
	keys = slices.DeleteFunc(keys, func(k checkpoint.Key) bool { return k.Algorithm() != checkpoint.Ed25519 })
	// A key signs nothing before a sequencer has put it in the head.
	if logstore.IsHalt(err) || err == nil && len(keys) == 0 {
		return errStopped
	}
	r.head, r.signers, r.verifierKeys = head, keys, verifierKeys
	return err
}

// checkMaySign returns the head, if the log may sign under this config with the run's keys.
func (r *run) checkMaySign(ctx context.Context) (logstore.Head, error) {
	head, err := r.stored.ReadHead(ctx)
	if err != nil {
		return head, cmp.Or(unlessDamaged(err), errStopped)
	}
	status, err := r.stored.ReadStatus(ctx)
	switch {
	case err != nil:
		return head, err
	case head.Version == "", head.CheckIdentity(r.log) != nil:
		return head, errStopped
	case head.Sealed:
		return head, errSealed
	case status.Halted(head.Version):
		return head, errStopped
	case r.head.Version != "" && !slices.Equal(head.Keys, r.head.Keys):
		return head, errOvertaken
	}
	// A restored head doesn't show a seal.
	if err = r.stored.CheckUnfenced(ctx, head.Origin); logstore.IsHalt(err) {
		err = errStopped
	}
	return head, err
}

// publish signs a statement, and writes it in place of the one that the run built on.
func (r *run) publish(ctx context.Context, next search.Statement) (err error) {
	r.await(ctx, func() {
		// Readers' grace is on record before it starts, whatever becomes of this run.
		if r.supersede(r.statement.Cover, next.Cover) {
			err = r.save(ctx)
		}
		if err == nil {
			err = r.signAndSwap(ctx, next)
		}
	})
	return err
}

func (r *run) signAndSwap(ctx context.Context, next search.Statement) error {
	if _, err := r.checkMaySign(ctx); err != nil {
		return err
	}
	// A statement keeps a checkpoint of its own size where it can, as an export needs one.
	if next.Tree == r.tree || next.Tree != r.statement.Tree {
		next.Note = r.note
	}
	file, err := next.Sign(ctx, r.signers...)
	if err != nil {
		return err
	}
	etag, err := r.stored.PutFile(ctx, kind.File{Path: search.StatementPath, Data: file}, r.etag)
	if errors.Is(err, store.ErrConflict) {
		return errOvertaken
	} else if err != nil {
		r.inDoubt = !errors.Is(err, store.ErrFull)
		return err
	}
	r.statement, r.etag, r.unsigned = next, etag, false
	r.metrics.Record(lagMetric, float64(r.tree.N-next.Tree.N))
	return nil
}
