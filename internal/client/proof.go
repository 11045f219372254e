package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/transparency-dev/formats/proof"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

// A Proof is a c2sp.org/tlog-proof: the path from one entry to a checkpoint.
type Proof struct {
	Index int64
	Path  tlog.RecordProof
	// Checkpoint is the signed note.
	Checkpoint []byte
	// Extra is nil if there is none. Nothing signs it.
	Extra []byte
}

// A Prover returns the leaf hash at an index and its proof, checked against a
// checkpoint's root. It is not safe for concurrent use.
type Prover func(index int64) (tlog.Hash, Proof, error)

// Prover returns a Prover that keeps the tiles which neighbouring proofs share.
func (l TileReader) Prover(ctx context.Context, c Checkpoint) Prover {
	s := l.Snapshot(ctx, c.Tree)
	return func(index int64) (tlog.Hash, Proof, error) {
		if err := checkIndex(c.Tree, index); err != nil {
			return tlog.Hash{}, Proof{}, err
		}
		leaf, path, err := tiles.ProveInclusion(c.Tree, index, s.hashes)
		return leaf, Proof{Index: index, Path: path, Checkpoint: c.Note}, l.explainMissing(ctx, c.Tree, index, err, 0)
	}
}

// Entry proves a leaf hash at the index where the log has said that it is.
func (prove Prover) Entry(index int64, hash tlog.Hash) (Proof, error) {
	leaf, proof, err := prove(index)
	if err == nil && leaf != hash {
		err = fmt.Errorf("the log said that the entry is at index %d, and its tree has another one there", index)
	}
	return proof, err
}

// Includes reports whether the proof leads from a leaf hash to the tree's root.
func (p Proof) Includes(tree tlog.Tree, leaf tlog.Hash) bool {
	return leaf != (tlog.Hash{}) && tlog.CheckRecord(p.Path, tree.N, tree.Hash, p.Index, leaf) == nil
}

// Text returns the proof as a file holds it.
func (p Proof) Text() []byte {
	out := proof.TLogProof{Index: uint64(p.Index), Checkpoint: p.Checkpoint, ExtraData: p.Extra}
	for _, hash := range p.Path {
		out.Hashes = append(out.Hashes, hash)
	}
	return out.Marshal()
}

// ParseProof reads a proof. It takes only the one spelling that [Proof.Text]
// gives, so that no changed byte goes unnoticed, but for blank lines at its ends.
// The checkpoint is taken verbatim.
func ParseProof(text []byte) (p Proof, err error) {
	text = append(bytes.Clone(bytes.Trim(text, "\n")), '\n')
	head, checkpoint, _ := bytes.Cut(text, []byte("\n\n"))
	lines := bytes.Split(head, []byte("\n"))
	for i, line := range lines {
		// "extra " is the one line that can end in a space.
		if len(bytes.TrimSpace(line)) != len(line) && string(line) != "extra " {
			return Proof{}, fmt.Errorf("line %d starts or ends with a space; remove it, or get the proof again", i+1)
		}
	}
	if string(lines[0]) != "c2sp.org/tlog-proof@v1" {
		return Proof{}, errors.New("line 1 is not c2sp.org/tlog-proof@v1; check that this is the proof, as `kiln prove` printed it")
	}
	// The library reads no line over 64 KiB, so it gets neither the extra line nor
	// the checkpoint.
	if len(lines) > 1 && bytes.HasPrefix(lines[1], []byte("extra ")) {
		p.Extra, err = base64.StdEncoding.DecodeString(string(lines[1][len("extra "):]))
		lines = slices.Delete(lines, 1, 2)
	}
	var in proof.TLogProof
	if err := cmp.Or(err, in.Unmarshal(bytes.Join(lines, []byte("\n")))); err != nil {
		return Proof{}, fmt.Errorf("it is damaged before its checkpoint (%w); get the proof again", err)
	}
	if in.Index >= tiles.MaxSize {
		return Proof{}, fmt.Errorf("its index, %d, is beyond any log; get the proof again", in.Index)
	}
	if len(checkpoint) == 0 {
		return Proof{}, errors.New("it has no checkpoint after a blank line; it may have been cut short, so get it again")
	}
	p.Index, p.Checkpoint = int64(in.Index), checkpoint
	for _, hash := range in.Hashes {
		p.Path = append(p.Path, hash)
	}
	lines = bytes.Split(text, []byte("\n"))
	for i, line := range bytes.Split(p.Text(), []byte("\n")) {
		if i >= len(lines) || !bytes.Equal(line, lines[i]) {
			return Proof{}, fmt.Errorf("line %d has been altered; get the proof again", i+1)
		}
	}
	return p, nil
}
