package cosigner

import (
	"bytes"
	"context"
	"encoding/base64"
	"math/bits"
	"net/http"

	"github.com/transparency-dev/merkle/proof"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
)

// signSubtree returns a signature of part of a tree that the witness has cosigned.
func (c *Cosigner) signSubtree(ctx context.Context, body []byte) ([]byte, error) {
	r, err := parseRequest(body, "subtree START END", 1)
	if err != nil {
		return nil, err
	}
	start, end, hash, tree := r.numbers[0], r.numbers[1], r.hashes[0], r.note.Tree
	switch {
	case start >= end || end > uint64(tree.N):
		return nil, badRequest("a subtree needs START < END <= %d, the checkpoint's size", tree.N)
	case bits.TrailingZeros64(start) < bits.Len64(end-start-1):
		return nil, badRequest("[%d, %d) is no subtree: its start must be a multiple of its length, rounded up to a power of two", start, end)
	}
	if _, err := c.listed(r.note.Origin); err != nil {
		return nil, err
	}
	// The Ed25519 line won't do: whoever could forge that would get ML-DSA-44 signatures.
	if _, err := c.mldsa44.public.Cosignature(r.note.Body, r.note.Lines); err != nil {
		return nil, kind.Refuse(http.StatusForbidden, "the checkpoint needs a valid cosignature by %s, this witness's ML-DSA-44 key; add-checkpoint gives one",
			checkpoint.ShortKey(c.mldsa44.public.VerifierKey))
	}
	if proof.VerifySubtreeConsistency(hasher, start, end, uint64(tree.N), r.hashes[1:], hash, tree.Hash[:]) != nil {
		return nil, kind.Refuse(http.StatusUnprocessableEntity, "the proof doesn't lead from the subtree to this checkpoint")
	}

	held, err := c.load(ctx, r.note.Origin)
	if err != nil {
		return nil, err
	}
	// The witness cosigned this checkpoint, so a state that is behind it, or that is another
	// tree of its size, has gone back.
	if held.etag == "" || held.Tree.N < tree.N || held.Tree.N == tree.N && held.Tree != tree {
		return nil, c.stop(ctx, r.note.Origin, "it has cosigned a checkpoint that its state doesn't cover, so that was lost or rolled back")
	}
	signature, err := c.mldsa44.SignSubtree(ctx, checkpoint.Subtree{Origin: r.note.Origin, Start: int64(start), End: int64(end), Hash: tlog.Hash(hash)})
	if err != nil {
		return nil, err
	}
	// The spec has had two forms of this call. In the later one the checkpoint has
	// exactly one signature, and the answer is bare. The earlier answers with a line.
	if bytes.Count(r.note.Lines, []byte("\n")) == 1 {
		return append(base64.StdEncoding.AppendEncode(nil, signature), '\n'), nil
	}
	return c.mldsa44.Line(0, signature), nil
}
