package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

// ErrNotFound means that a search by content didn't find an entry.
var ErrNotFound = errors.New("the entry was not found")

// maxLookups is how many spellings of an entry a log is asked for, before its tiles are
// searched for them all.
const maxLookups = 6

// ProveFile finds the first entry that is a file, or its digest in any spelling, and
// proves it. progress follows a search of the tiles.
func (t *Target) ProveFile(ctx context.Context, trust Trust, file HashedFile, asDigest bool, progress func(done, total int64)) (c Checkpoint, proof Proof, err error) {
	entry := file.Entry(asDigest)
	switch k := t.Kind; {
	case k.Program != nil && k.Recognizes != nil && !k.Recognizes(entry):
		return c, proof, fmt.Errorf("%w: the file is not an entry of a %s log, whose entries and their proofs come from %s; find its index with `kiln search`", ErrNotFound, t.KindName, k.Program.Name)
	case k.Files != nil:
		return c, proof, fmt.Errorf("%w: a %s log's leaves can't be found from a %s; use the index that `kiln add` printed", ErrNotFound, t.KindName, k.Files.Noun)
	case entry == nil, len(entry) > k.Format.Layout().MaxEntry():
		return c, proof, fmt.Errorf("%w: the file is over the limit of %d bytes for an entry, counting any final newline", ErrNotFound, k.Format.Layout().MaxEntry())
	}
	index, spellings := int64(-1), [][]byte{entry}
	if asDigest {
		spellings = digest.Spellings(file.Sum, digest.Names(file.Path)...)
	}
	for _, spelling := range spellings[:min(len(spellings), maxLookups)] {
		if hint, ok := t.Lookup(ctx, t.About, tiles.LeafHash(spelling)); ok {
			index, entry = hint, spelling
			break
		}
	}
	if c, err = t.Checkpoint(ctx, trust, index+1); err != nil {
		return c, proof, err
	}
	reader := t.ProofReader(ctx, c)
	if index < 0 || reader.HasHeaders() {
		if index, entry, err = reader.findFile(ctx, c.Tree, file, asDigest, spellings, progress); err != nil {
			return c, proof, err
		}
	}
	if reader.HasHeaders() {
		proof, err = reader.ProveIndex(ctx, c, index)
	} else {
		proof, err = reader.Prover(ctx, c).Entry(index, tiles.LeafHash(entry))
	}
	// The extra line holds any header, and then the digest as it was spelled.
	if asDigest && !bytes.HasSuffix(proof.Extra, entry) {
		proof.Extra = slices.Concat(proof.Extra, entry)
	}
	return c, proof, err
}

// findFile searches all that a log hasn't pruned for one of a file's spellings.
func (l TileReader) findFile(ctx context.Context, tree tlog.Tree, file HashedFile, asDigest bool, spellings [][]byte, progress func(done, total int64)) (index int64, found []byte, err error) {
	wanted, differences := map[tlog.Hash][]byte{}, map[tlog.Hash]string{}
	for _, entry := range spellings {
		wanted[tiles.LeafHash(entry)] = entry
	}
	for _, near := range file.nearMisses {
		if entry := near.Entry(asDigest); entry != nil {
			differences[tiles.LeafHash(entry)] = near.difference
		}
	}
	var from int64
	var nearMiss error
	errFound := errors.New("found")
	visit := func(at int64, leaf tlog.Hash) error {
		if at%tiles.Width == 0 {
			progress(at-from, tree.N-from)
		}
		if difference := differences[leaf]; difference != "" && nearMiss == nil {
			nearMiss = fmt.Errorf("%w, but only a final newline differs: the log has the file at index %d, %s", ErrNotFound, at, difference)
		}
		if index, found = at, wanted[leaf]; found != nil {
			return errFound
		}
		return nil
	}
	searched := fmt.Sprintf("the log's tree of size %d", tree.N)
	if l.Format.Layout().Bodies {
		searched += " (but for any erased or expired entries, which may include it)"
	}
	err = l.eachHash(ctx, tree, 0, visit)
	if pruned, ok := errors.AsType[*PrunedError](err); ok {
		from = pruned.First
		searched = fmt.Sprintf("the %d entries from %d on (the log has pruned or lost those before, and it may be one of them)", tree.N-from, from)
		err = l.eachHash(ctx, tree, from, visit)
	}
	switch {
	case errors.Is(err, errFound):
		return index, found, nil
	case err != nil, nearMiss != nil:
		return 0, nil, cmp.Or(err, nearMiss)
	case asDigest:
		return 0, nil, fmt.Errorf("%w: no digest of the file is in %s; the entry holds the file's name too, so give it the name that it was added under, with any folders in that name", ErrNotFound, searched)
	}
	return 0, nil, fmt.Errorf("%w in %s; it must match the file byte for byte", ErrNotFound, searched)
}
