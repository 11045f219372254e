package tiles

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"
)

// ErrMismatch means that tiles don't lead to the root that they should.
var ErrMismatch = errors.New("the tiles don't match the tree's root")

// A Fetch returns the bytes of a hash tile, or an error that wraps
// [io/fs.ErrNotExist] if there is no such tile.
type Fetch func(Tile) ([]byte, error)

// Read fetches a hash tile and checks its length. A log may delete a partial
// tile once the full one exists, so Read falls back on that.
func Read(t Tile, fetch Fetch) ([]byte, error) {
	data, form, err := Find(t, false, fetch)
	if err = cmp.Or(err, checkLength(form, data)); err != nil {
		return nil, err
	}
	return data[:t.Width*tlog.HashSize], nil
}

// ProveInclusion returns the leaf hash at an index and its inclusion proof,
// checked against the tree's root.
func ProveInclusion(tree tlog.Tree, index int64, fetch Fetch) (tlog.Hash, tlog.RecordProof, error) {
	if index < 0 || index >= tree.N {
		return tlog.Hash{}, nil, fmt.Errorf("a tree of size %d has no index %d", tree.N, index)
	}
	r := hashReader(tree.N, fetch)
	leaf, err := r.ReadHashes([]int64{tlog.StoredHashIndex(0, index)})
	if err != nil {
		return tlog.Hash{}, nil, err
	}
	proof, err := tlog.ProveRecord(tree.N, index, r)
	if err != nil {
		return tlog.Hash{}, nil, err
	}
	if tlog.CheckRecord(proof, tree.N, tree.Hash, index, leaf[0]) != nil {
		return tlog.Hash{}, nil, ErrMismatch
	}
	return leaf[0], proof, nil
}

// ProveConsistency returns the root that the tree had at an earlier size and
// the proof that it grew from there, checked against the tree's root.
func ProveConsistency(tree tlog.Tree, size int64, fetch Fetch) (tlog.Hash, tlog.TreeProof, error) {
	switch {
	case size < 0 || size > tree.N:
		return tlog.Hash{}, nil, fmt.Errorf("a tree of size %d never had size %d", tree.N, size)
	case size == 0:
		return Edge{}.Tree().Hash, nil, nil
	case size == tree.N:
		return tree.Hash, nil, nil
	}
	r := hashReader(tree.N, fetch)
	root, err := tlog.TreeHash(size, r)
	if err != nil {
		return tlog.Hash{}, nil, err
	}
	proof, err := tlog.ProveTree(tree.N, size, r)
	if err != nil {
		return tlog.Hash{}, nil, err
	}
	if tlog.CheckTree(proof, tree.N, tree.Hash, size, root) != nil {
		return tlog.Hash{}, nil, ErrMismatch
	}
	return root, proof, nil
}

// hashReader reads each tile once. It verifies nothing: callers check the
// proof that they build.
func hashReader(size int64, fetch Fetch) tlog.HashReader {
	seen := map[Tile][]byte{}
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			holder := tlog.TileForIndex(Height, index)
			t := At(holder.L, holder.N, size)
			var err error
			if seen[t] == nil {
				if seen[t], err = Read(t, fetch); err != nil {
					return nil, err
				}
			}
			if hashes[i], err = tlog.HashFromTile(holder, seen[t], index); err != nil {
				return nil, err
			}
		}
		return hashes, nil
	})
}

// A ProofChain proves or checks rising indexes of one tree. The first proof is an ordinary
// one. Each later one stops at the largest subtree that holds its index and not the one
// before, whose hash an earlier proof has given. So many proofs take linear time and room.
type ProofChain struct {
	Tree tlog.Tree
	// next is the index after the last one, and siblings has the hashes beside its path, by level.
	next     int64
	siblings [64]tlog.Hash
}

// subtree returns where the proof of an index stops, and the first entry below that.
func (c *ProofChain) subtree(index int64) (start int64, top tlog.Tree) {
	if c.next == 0 {
		return 0, c.Tree
	}
	level := bits.Len64(uint64(index^(c.next-1))) - 1
	start = index >> level << level
	return start, tlog.Tree{N: min(1<<level, c.Tree.N-start), Hash: c.siblings[level]}
}

// Check reports whether a proof shows a leaf hash at an index, and if so moves past it.
func (c *ProofChain) Check(index int64, leaf tlog.Hash, proof tlog.RecordProof) bool {
	if index < c.next || index >= c.Tree.N {
		return false
	}
	start, top := c.subtree(index)
	if tlog.CheckRecord(proof, top.N, top.Hash, index-start, leaf) != nil {
		return false
	}
	// A level that the path skips is on the tree's right edge, where no later proof stops.
	copy(c.siblings[:], proof)
	c.next = index + 1
	return true
}

// Prove returns the next proof, unchecked. fetch has the tiles of a tree of that size,
// which is the chain's or has grown from it.
func (c *ProofChain) Prove(index, size int64, fetch Fetch) (tlog.RecordProof, error) {
	start, top := c.subtree(index)
	whole := hashReader(size, fetch)
	c.next = index + 1
	return tlog.ProveRecord(top.N, index-start, tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		shifted := make([]int64, len(indexes))
		for i, stored := range indexes {
			level, n := tlog.SplitStoredHashIndex(stored)
			shifted[i] = tlog.StoredHashIndex(level, n+start>>level)
		}
		return whole.ReadHashes(shifted)
	}))
}
