package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

// ErrNotFound means that no entry of the tree has a leaf hash.
var ErrNotFound = errors.New("the entry is not in the log")

// Find reads the level-0 tiles from an index on, and returns the first index whose
// leaf hash matches. It calls match in the log's order. Headers are left out of the
// hashes, so a log that has them has its bundles read too.
func (l Log) Find(ctx context.Context, tree tlog.Tree, from int64, match func(index int64, leaf tlog.Hash) bool) (int64, error) {
	if l.Attributes() {
		return l.findInBundles(ctx, tree, from, match)
	}
	v, _, err := l.view(ctx, tree)
	if err != nil {
		return 0, err
	}
	index, found := from, errors.New("found")
	err = v.walk(ctx, from, tree.N, func(context.Context, *step) error { return nil }, func(s *step) error {
		for i := int(index % tiles.Width); i < s.tile.Width; i++ {
			if match(index, hashAt(s.hashes, i)) {
				return found
			}
			index++
		}
		return nil
	})
	switch {
	case errors.Is(err, found):
		return index, nil
	case err != nil:
		return 0, l.explainMissing(ctx, tree, index, err, 0)
	}
	return 0, ErrNotFound
}

// Absent is the [ErrNotFound] of [Target.ProveEntry].
type Absent struct {
	// From is where the search began, which is past 0 in a pruned log.
	From int64
	// Similar is which of the similar entries is at Index, or -1 if none was found.
	Similar int
	Index   int64
}

func (*Absent) Error() string { return ErrNotFound.Error() }
func (*Absent) Unwrap() error { return ErrNotFound }

// maxLookups is how many spellings of an entry a log is asked for, before its tiles are
// searched for them all.
const maxLookups = 6

// ProveEntry finds an entry by its content, which is any one of some spellings, and
// returns that one with its proof. Failing that, it returns the checkpoint with an
// [Absent], which says whether the log has a similar entry. progress follows a search
// of the tiles.
func (t *Target) ProveEntry(ctx context.Context, trust Trust, spellings, similar [][]byte, progress func(done, total int64)) (c Checkpoint, entry []byte, proof Proof, err error) {
	if t.Kind.Submitter != nil {
		return c, nil, proof, fmt.Errorf("a %s log's leaves can't be found from a %s; give --index, with the index that `kiln add` printed", t.KindName, t.Kind.Input)
	}
	index := int64(-1)
	for _, spelling := range spellings[:min(len(spellings), maxLookups)] {
		if hint, ok := t.Lookup(ctx, t.About, tiles.LeafHash(spelling)); ok {
			index, entry = hint, spelling
			break
		}
	}
	if c, err = t.Checkpoint(ctx, trust, index+1); err != nil {
		return c, nil, proof, err
	}
	reader := t.ProofReader(ctx, c)
	if index < 0 || reader.Attributes() {
		if index, entry, err = reader.findKept(ctx, c.Tree, spellings, similar, progress); err != nil {
			return c, nil, proof, err
		}
	}
	if reader.Attributes() {
		proof, err = reader.ProveIndex(ctx, c, index)
	} else {
		proof, err = reader.Prover(ctx, c).Entry(index, entry)
	}
	return c, entry, proof, err
}

// findKept searches all that a log hasn't pruned.
func (l Log) findKept(ctx context.Context, tree tlog.Tree, spellings, similar [][]byte, progress func(done, total int64)) (index int64, found []byte, err error) {
	wanted := map[tlog.Hash][]byte{}
	for _, entry := range spellings {
		wanted[tiles.LeafHash(entry)] = entry
	}
	var others []tlog.Hash
	for _, entry := range similar {
		others = append(others, tiles.LeafHash(entry))
	}
	absent := &Absent{Similar: -1}
	match := func(index int64, leaf tlog.Hash) (ok bool) {
		if index%tiles.Width == 0 {
			progress(index-absent.From, tree.N-absent.From)
		}
		if absent.Similar < 0 {
			absent.Similar, absent.Index = slices.Index(others, leaf), index
		}
		found, ok = wanted[leaf]
		return ok
	}
	index, err = l.Find(ctx, tree, 0, match)
	if pruned, ok := errors.AsType[*Pruned](err); ok {
		absent.From = pruned.First
		index, err = l.Find(ctx, tree, pruned.First, match)
	}
	if errors.Is(err, ErrNotFound) {
		return 0, nil, absent
	}
	return index, found, err
}
