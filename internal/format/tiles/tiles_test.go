package tiles_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

func TestPathsAreThoseOfTheSpec(t *testing.T) {
	for path, tile := range map[string]tiles.Tile{
		"tile/0/000":                 {Level: 0, Index: 0, Width: 256},
		"tile/0/x001/x234/067":       {Level: 0, Index: 1234067, Width: 256},
		"tile/1/x001/000.p/17":       {Level: 1, Index: 1000, Width: 17},
		"tile/entries/273.p/112":     {Level: tiles.Bundles, Index: 273, Width: 112},
		"tile/entries/x001/x000/000": {Level: tiles.Bundles, Index: 1000000, Width: 256},
		"tile/63/999.p/255":          {Level: 63, Index: 999, Width: 255},
	} {
		if got := tile.Path("entries"); got != path {
			t.Errorf("%v has the path %s, want %s", tile, got, path)
		}
		if got, err := tiles.ParsePath(path, "entries"); got != tile || err != nil {
			t.Errorf("%s parses as %v, %v", path, got, err)
		}
	}
	for _, path := range []string{
		"", "tile/", "0/000", "tile/00/000", "tile/64/000", "tile/-1/000", "tile/0/0", "tile/0/x000/001", "tile/0/001/002",
		"tile/0/000.p/0", "tile/0/000.p/256", "tile/0/000.p/01", "tile/data/000", "tile/0/../000", "tile/0/000/",
		"tile/0/x999/x999/x999/x999/x999/x999/x999/999",
	} {
		if tile, err := tiles.ParsePath(path, "entries"); err == nil {
			t.Errorf("%q parses as %v", path, tile)
		}
	}
}

func TestAppendingGivesTheTilesRootsAndProofsOfAnotherImplementation(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	ref := &outside.Tree{}
	var edge tiles.Edge
	stored := map[tiles.Tile][]byte{}
	fetch := func(tile tiles.Tile) ([]byte, error) {
		if data, ok := stored[tile]; ok {
			return data, nil
		}
		return nil, fs.ErrNotExist
	}
	var trees []tlog.Tree
	for _, size := range []int64{0, 1, 1, 2, 255, 256, 257, 511, 1024, 1300, 65535, 65536, 65537, 66000} {
		var leaves []tlog.Hash
		for n := edge.Size(); n < size; n++ {
			entry := fmt.Append(nil, n)
			leaves = append(leaves, tiles.LeafHash(entry))
			ref.Append(entry)
		}
		before, beforeTree := edge, edge.Tree()
		var written []tiles.Content
		edge, written = edge.Append(leaves)
		if before.Tree() != beforeTree {
			t.Fatalf("appending changed the edge of size %d", before.Size())
		}
		want := tlog.NewTiles(tiles.Height, before.Size(), size)
		if len(written) != len(want) {
			t.Fatalf("growing to %d wrote %d tiles, want %d", size, len(written), len(want))
		}
		for i, w := range want {
			if got := written[i]; got.Tile != (tiles.Tile{Level: w.L, Index: w.N, Width: w.W}) || !bytes.Equal(got.Data, must.Get(tlog.ReadTileData(w, ref))) {
				t.Fatalf("growing to %d wrote %v wrongly, want %v", size, got.Tile, w)
			}
			stored[written[i].Tile] = written[i].Data
		}
		if tree := edge.Tree(); tree != (tlog.Tree{N: size, Hash: must.Get(tlog.TreeHash(size, ref))}) {
			t.Fatalf("the tree of size %d is %v", size, tree)
		}
		trees = append(trees, edge.Tree())
	}

	// Proofs for every old tree must outlive the partial tiles that are superseded.
	for tile := range stored {
		if _, superseded := stored[tile.Full()]; superseded && tile.Partial() {
			delete(stored, tile)
		}
	}
	for i, tree := range trees[1:] {
		for _, index := range []int64{0, r.Int64N(tree.N), tree.N - 1} {
			_, proof, err := tiles.ProveInclusion(tree, index, fetch)
			if err != nil || !slices.Equal(proof, must.Get(tlog.ProveRecord(tree.N, index, ref))) {
				t.Errorf("the proof of %d in %d is wrong: %v", index, tree.N, err)
			}
		}
		for _, old := range trees[:i+1] {
			if root, _, err := tiles.ProveConsistency(tree, old.N, fetch); err != nil || root != old.Hash {
				t.Errorf("the root at %d within %d is wrong: %v", old.N, tree.N, err)
			}
		}
	}
	stored[tiles.Tile{Width: 256}][40] ^= 1
	if _, _, err := tiles.ProveInclusion(edge.Tree(), 0, fetch); !errors.Is(err, tiles.ErrMismatch) {
		t.Errorf("a proof over a changed tile gave %v", err)
	}
}

func FuzzParsePath(f *testing.F) {
	f.Add("tile/entries/x001/234.p/5")
	f.Add("tile/2/000")
	f.Fuzz(func(t *testing.T, path string) {
		tile, err := tiles.ParsePath(path, "entries")
		if err == nil && (tile.Path("entries") != path || tile.Width < 1 || tile.Width > 256 || tile.Index < 0 || tile.Level < tiles.Bundles) {
			t.Errorf("%q parses as %v", path, tile)
		}
	})
}

func FuzzSplitBundle(f *testing.F) {
	f.Add([]byte("\x00\x03one\x00\x00"))
	f.Add([]byte("\xff\xffshort"))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		entries, err := tiles.SplitBundle(bundle, 4)
		var again []byte
		for _, entry := range entries {
			again = tiles.AppendEntry(again, entry)
		}
		if len(entries) > 4 || err == nil && !bytes.Equal(again, bundle) {
			t.Errorf("%q splits into %q", bundle, entries)
		}
	})
}

func TestAChainOfProofsHoldsOnlyForItsLeaves(t *testing.T) {
	const size = 1300
	var reference outside.Tree
	for i := range size {
		reference.Append(fmt.Append(nil, i))
	}
	fetch := func(t tiles.Tile) ([]byte, error) {
		return tlog.ReadTileData(tlog.Tile{H: tiles.Height, L: t.Level, N: t.Index, W: t.Width}, &reference)
	}
	r := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		tree, gap, hashes := reference.At(1+r.Int64N(size)), 1+r.Int64N(1<<r.IntN(10)), 0
		prover, checker := tiles.ProofChain{Tree: tree}, tiles.ProofChain{Tree: tree}
		for index := r.Int64N(gap); index < tree.N; index += 1 + r.Int64N(gap) {
			proof, leaf := must.Get(prover.Prove(index, size, fetch)), tlog.RecordHash(fmt.Append(nil, index))
			if whole := must.Get(tlog.ProveRecord(tree.N, index, &reference)); !slices.Equal(proof, whole[:len(proof)]) {
				t.Fatalf("in size %d, the proof of %d is not the start of the whole one", tree.N, index)
			}
			if checker.Check(index, tlog.RecordHash(nil), proof) || checker.Check(index+1, leaf, proof) || !checker.Check(index, leaf, proof) || checker.Check(index, leaf, proof) {
				t.Fatalf("in size %d, index %d isn't proved just once, for just its leaf", tree.N, index)
			}
			hashes += len(proof)
		}
		if hashes > int(tree.N) {
			t.Fatalf("the proofs in size %d have %d hashes", tree.N, hashes)
		}
	}
}
