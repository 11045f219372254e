package client

import (
	"context"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/kind"
)

// A RereadCursor is a monitor's cursor among the entries that it has checked before. A
// consistency proof shows that the tree still holds them, but only reading them shows
// that the log still serves them. The zero RereadCursor starts a new pass.
type RereadCursor struct {
	// Next is the first entry that the pass has yet to read. End is fixed when the pass
	// starts, so that it finishes however fast the log grows.
	Next, End int64
}

// A Range is the entries from Start up to, but not including, End.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Coverage says which old entries one run read again.
type Coverage struct {
	// Entries were read, out of Of. Bytes is the size of those leaves and their hashes.
	Entries int64 `json:"entries"`
	Of      int64 `json:"of"`
	Bytes   int64 `json:"bytes"`
	// Ranges are in the order of reading.
	Ranges []Range `json:"ranges"`
}

// Reread checks some old entries as [TileReader.Audit] does, from the cursor on and around to
// it again. It stops at the end of the bundle that uses up the budget of bytes, and returns
// the cursor for the next run.
func (l TileReader) Reread(ctx context.Context, tree tlog.Tree, old Range, cursor RereadCursor, budget int64, visit func(Coverage, int64, []kind.Leaf) error) (RereadCursor, Coverage, error) {
	covered := Coverage{Of: max(old.End-old.Start, 0), Ranges: []Range{}}
	if covered.Of == 0 {
		return cursor, covered, nil
	}
	start, end := max(cursor.Next, old.Start), min(cursor.End, old.End)
	if start >= end {
		start, end = old.Start, old.End
	}
	errSpent := errors.New("the budget is spent")
	// First comes the rest of this pass, and then the next pass, less what was just read.
	for _, part := range []Range{{start, end}, {old.Start, start}, {end, old.End}} {
		next := part.Start
		err := l.audit(ctx, tree, next, part.End, nil, func(first int64, leaves []kind.Leaf) error {
			// To stop a bundle sooner would hide a fault that comes after that bundle's leaves.
			if covered.Bytes >= budget {
				return errSpent
			}
			for _, leaf := range leaves {
				covered.Bytes += int64(max(len(leaf.Raw), len(leaf.Header)+len(leaf.Entry))) + tlog.HashSize
			}
			next, covered.Entries = first+int64(len(leaves)), covered.Entries+int64(len(leaves))
			return visit(covered, first, leaves)
		})
		if next > part.Start {
			covered.Ranges = append(covered.Ranges, Range{part.Start, next})
		}
		switch {
		case errors.Is(err, errSpent) && next >= start && next < end:
			return RereadCursor{next, end}, covered, nil
		case errors.Is(err, errSpent):
			return RereadCursor{next, old.End}, covered, nil
		case err != nil:
			return cursor, covered, err
		}
	}
	return RereadCursor{}, covered, nil
}
