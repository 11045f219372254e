package bodies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Folder holds a log's files, and can change them.
type Folder interface {
	// Update gives change a file's bytes, or nil if it is missing, and stores what that returns
	// unless it is nil. It does so only if the file hasn't changed meanwhile.
	Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error
	Remove(ctx context.Context, paths []string) error
}

// Remove takes out of the nth bundle's files, in either form, the bodies that a proved entry
// names. An expiry must be in [ExpiredPath] already. Doing it twice changes nothing.
func (r *Reader) Remove(ctx context.Context, folder Folder, n int64, gone *kind.Gone) error {
	expiry, err := r.Expiry(ctx, false)
	if err != nil {
		return err
	}
	leaves, err := r.Bundle(ctx, n*tiles.Width)
	if err != nil {
		return err
	}
	var expired []string
	lost := map[string]kind.Range{}
	for path, span := range forms(n, leaves, gone.Removes) {
		if span.End <= KeptFrom(expiry) {
			expired = append(expired, path)
			continue
		}
		err := folder.Update(ctx, path, func(file []byte) ([]byte, error) {
			if file == nil {
				lost[path] = span
				return nil, nil
			} else if path == MergedPath(n) {
				clear(lost)
			}
			return r.mark(ctx, path, file, span, gone)
		})
		if err != nil {
			return err
		}
	}
	// A small file that was lost is written again as markers, if the removal names all its entries.
	// That is how an operator accounts for lost bodies.
	for path, span := range lost {
		if path != MergedPath(n) && namesAll(gone, span) {
			err = errors.Join(err, folder.Update(ctx, path, func(file []byte) ([]byte, error) { return r.mark(ctx, path, file, span, gone) }))
		}
	}
	// Expired files go even if a lost one could not be marked.
	return cmp.Or(err, folder.Remove(ctx, expired))
}

// namesAll reports whether a proved entry names all of a range.
func namesAll(gone *kind.Gone, span kind.Range) bool {
	return span.End <= gone.Index && slices.Equal(gone.Removes.Within(span), []kind.Range{span})
}

// mark returns a file with markers for the bodies that an entry names, or nil if it has them.
func (r *Reader) mark(ctx context.Context, path string, file []byte, span kind.Range, gone *kind.Gone) ([]byte, error) {
	records, ok := Decode(file, int(span.End-span.Start))
	if !ok && !namesAll(gone, span) {
		return nil, &Fault{Path: path, Index: span.Start, Problem: fmt.Sprintf("the file of its body can't be parsed, so nothing in it can be erased; restore it, or erase all of %d-%d", span.Start, span.End-1)}
	} else if !ok {
		records = make([]Record, span.End-span.Start)
	}
	changed := false
	for _, named := range gone.Removes.Within(kind.Range{Start: span.Start, End: min(span.End, gone.Index)}) {
		for index := named.Start; index < named.End; index++ {
			record := &records[index-span.Start]
			if record.RemovedBy == gone.Index {
				continue
			} else if earlier, err := r.Accounts(ctx, *record, index); err != nil {
				return nil, err
			} else if earlier == nil {
				*record, changed = Record{RemovedBy: gone.Index}, true
			}
		}
	}
	if !changed {
		return nil, nil
	}
	return Encode(records), nil
}
