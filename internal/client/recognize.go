package client

import (
	"context"
	"slices"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// recognize moves a log that has the default kind's bundles to a kind that knows its
// entries. The first bundle counts as well as the last, so that what someone adds to a
// log of plain bytes can't change how it is read. A log that has pruned it stays plain.
func (t *Target) recognize(ctx context.Context, c Checkpoint, last []byte) {
	plain := t.HashTiles()
	for name, k := range t.kinds {
		knows := func(bundle []byte) bool {
			leaves, err := plain.Format.Split(bundle)
			return err == nil && len(leaves) > 0 && !slices.ContainsFunc(leaves, func(leaf kind.Leaf) bool { return !k.Recognizes(leaf.Entry) })
		}
		if k.Recognizes == nil || !knows(inflated(ctx, last)) {
			continue
		}
		if first, _, err := plain.read(ctx, tiles.At(tiles.Bundles, 0, c.Tree.N), nil); err == nil && knows(inflated(ctx, first)) {
			t.KindName, t.Kind = name, k
			return
		}
	}
}

// inflated undoes the gzip that a folder's bundles may have.
func inflated(ctx context.Context, bundle []byte) []byte {
	if plain, err := gunzip(ctx, bundle, limitFor("tile/entries/")); err == nil {
		return plain
	}
	return bundle
}
