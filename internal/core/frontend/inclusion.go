package frontend

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/transparency-dev/formats/proof"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// include proves an index in the published checkpoint, for a kind that writes its
// own proofs.
func (a *api) include(ctx context.Context, index int64) (kind.Inclusion, error) {
	published, err := a.checkpoint(ctx)
	if err != nil {
		return kind.Inclusion{}, err
	}
	path, err := a.pathIn(ctx, published, index)
	if err != nil {
		return kind.Inclusion{}, err
	}
	signers, err := a.signersOf(ctx, published.Note)
	return kind.Inclusion{Index: index, Path: path, Tree: published.Tree, Checkpoint: published.Note, Signers: signers}, err
}

// signersOf returns keys that have signed a checkpoint. The head records a key before
// it signs, and is read again only once one of them has stopped.
func (a *api) signersOf(ctx context.Context, note []byte) ([]string, error) {
	absent := func(key string) bool { return checkpoint.SignatureBy(key, note) == nil }
	if last := a.signers.Load(); last != nil && !slices.ContainsFunc(*last, absent) {
		return *last, nil
	}
	head, err := a.stored.ReadHead(ctx)
	if err != nil {
		return nil, err
	}
	signers := slices.DeleteFunc(slices.Concat(head.Keys, head.RetiredKeys), absent)
	if len(signers) > 0 {
		a.signers.Store(&signers)
	}
	return signers, nil
}

// checkpoint returns the published checkpoint, straight from storage, so that it
// covers every index that has a receipt.
func (a *api) checkpoint(ctx context.Context) (logstore.Published, error) {
	published, err := a.stored.ReadCheckpoint(ctx)
	return published, cmp.Or(err, published.Damage)
}

// prove returns the tlog-proof of an index in the published checkpoint.
func (a *api) prove(ctx context.Context, index int64, extra []byte) (kind.Response, error) {
	published, err := a.checkpoint(ctx)
	if err != nil {
		return kind.Response{}, err
	}
	return a.proveIn(ctx, published, index, extra)
}

func (a *api) proveIn(ctx context.Context, published logstore.Published, index int64, extra []byte) (kind.Response, error) {
	path, err := a.pathIn(ctx, published, index)
	if err != nil {
		return kind.Response{}, err
	}
	p := proof.TLogProof{Index: uint64(index), Checkpoint: published.Note, ExtraData: extra}
	for _, hash := range path {
		p.Hashes = append(p.Hashes, hash)
	}
	return kind.Response{ContentType: "text/plain; charset=utf-8", Body: p.Marshal()}, nil
}

func (a *api) pathIn(ctx context.Context, published logstore.Published, index int64) (tlog.RecordProof, error) {
	_, path, err := tiles.ProveInclusion(published.Tree, index, a.stored.FetchOrCut(ctx, a.log.Kind))
	if err != nil {
		return nil, fmt.Errorf("proving index %d: %w", index, err)
	}
	return path, nil
}

// storedLog is a [kind.Stored] for one request.
type storedLog struct {
	ctx context.Context
	*api
}

func (p storedLog) Size() (int64, error) {
	c, err := p.checkpoint(p.ctx)
	return c.Tree.N, err
}

func (p storedLog) Bundle(index int64) ([]kind.Leaf, error) {
	c, err := p.checkpoint(p.ctx)
	if err != nil {
		return nil, err
	}
	return p.stored.ReadTree(p.log.Kind, c.Tree).Bundle(p.ctx, index)
}

func (p storedLog) File(path string) ([]byte, error) {
	data, _, err := p.stored.File(p.ctx, path)
	return data, err
}

func (p storedLog) Progress(slot string, record any) error {
	text, _, err := logstore.ReadProgress[json.RawMessage](p.ctx, p.stored, store.Slot(slot))
	if text != nil {
		err = json.Unmarshal(text, record)
	}
	return err
}
