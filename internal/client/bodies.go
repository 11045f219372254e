package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// This file is for logs that keep bodies apart from their leaves, so that they can be erased.

// bodiesAtOnce is how many of a bundle's files are read at once.
const bodiesAtOnce = 8

func (s *Snapshot) newBodiesReader() *bodies.Reader {
	r := &bodies.Reader{
		Fetch:  func(ctx context.Context, path string) ([]byte, error) { return s.log.Fetch(ctx, path, nil) },
		Bundle: s.bundleOf, Shared: budget.Outside(s.ctx), Parallel: bodiesAtOnce, Reasons: true, Known: s.log.Known,
	}
	if !s.log.TryWider {
		r.Patience = maxCacheLag
	}
	return r
}

// bundleOf returns the leaves of the bundle that holds an index, from a later tree if need be.
func (s *Snapshot) bundleOf(ctx context.Context, index int64) ([]kind.Leaf, error) {
	holder := s
	if index >= s.tree.N && s.log.growth != nil {
		if holder = s.later.Load(); holder == nil || index >= holder.tree.N {
			tree, err := s.log.growth.reach(ctx, index+1)
			if err != nil {
				return nil, err
			}
			holder = s.log.Snapshot(s.ctx, tree)
			s.later.Store(holder)
		}
	}
	if index >= holder.tree.N {
		return nil, bodies.ErrBeyond
	}
	return holder.Bundle(ctx, index/tiles.Width)
}

// A growth holds the latest checkpoint that a reader has relied on. Only one that extends it can replace it.
type growth struct {
	target *Target
	mu     sync.Mutex
	latest Checkpoint
}

// reach returns the latest tree. If that is smaller than size, it first waits a little for a larger one.
func (g *growth) reach(ctx context.Context, size int64) (tlog.Tree, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.latest.trust == nil || g.latest.Tree.N >= size {
		return g.latest.Tree, nil
	}
	later, err := g.target.Source.Checkpoint(ctx, *g.latest.trust, size)
	if err == nil && later.Tree.N >= size {
		if err = g.target.HashReader().CheckGrowth(ctx, g.latest, later); err == nil {
			g.latest = later
		}
	}
	return g.latest.Tree, err
}

// Latest returns the checkpoint that [Target.Reader] was given, or the later one that was needed to
// prove a body's removal. Whoever keeps a checkpoint must keep this one, or a log could excuse a
// missing body with a history that it shows only for a moment.
func (l TileReader) Latest() Checkpoint {
	l.growth.mu.Lock()
	defer l.growth.mu.Unlock()
	return l.growth.latest
}

// ReadBodies gives the wanted leaves of the nth bundle their bodies, or the entries that removed
// them, if those are kept apart. A leaf that isn't the format's is left for its check.
func (s *Snapshot) ReadBodies(ctx context.Context, n int64, leaves []kind.Leaf, wanted func(index int64) bool) error {
	if s.Bodies == nil {
		return nil
	}
	err := s.Bodies.Read(ctx, n, leaves, func(index int64) bool { return leaves[index%tiles.Width].Header != nil && wanted(index) }, nil)
	if fault, ok := errors.AsType[*bodies.Fault](err); ok {
		return &Fault{fault.Path, fault.Index, fault.Problem}
	}
	return err
}

// A GoneError is the error for an entry whose body is needed, and has been removed.
type GoneError struct {
	Index  int64
	Leaf   kind.Leaf
	Format kind.Format
}

func (g *GoneError) Error() string {
	return fmt.Sprintf("entry %d is gone: %s", g.Index, DescribeGone(g.Format, g.Leaf.Gone))
}

// DescribeGone says when a body was removed, by whom and why. The text is untrusted.
func DescribeGone(format kind.Format, gone *kind.Gone) string {
	when := kind.FormatTime(time.UnixMilli(gone.Timestamp))
	if gone.Removes.IsExpiry() {
		return fmt.Sprintf("expired at %s, after %s (entry %d)", when, gone.Removes.Written, gone.Index)
	}
	who, _, _ := CutHeader(format, gone.Header)
	reason := string(gone.Entry)
	if gone.Gone != nil {
		reason = "its reason is gone too"
	} else if gone.Entry == nil {
		reason = "its reason isn't given"
	}
	return fmt.Sprintf("erased at %s by %s (entry %d): %s", when, strings.TrimSpace(who.Name+" "+who.Identity()), gone.Index, reason)
}

// Describe is [kind.Format.Describe] for any leaf that has been read, be it gone or a removal.
func Describe(format kind.Format, leaf kind.Leaf) string {
	switch removes := leaf.Removes; {
	case leaf.Gone != nil:
		return DescribeGone(format, leaf.Gone)
	case removes == nil:
		return format.Describe(leaf)
	case removes.IsExpiry():
		return fmt.Sprintf("expires the bodies below %d, after %s", removes.End(), removes.Written)
	}
	return fmt.Sprintf("erases %s: %s", kind.FormatRanges(leaf.Removes.Ranges), leaf.Entry)
}

// ErrHiddenBodies is the error of [Target.RefuseHiddenBodies].
var ErrHiddenBodies = errors.New("the log's key hasn't signed its kind, so its bodies may be hidden")

// RefuseHiddenBodies returns a Visit that fails on a leaf of a kind that keeps its bodies apart, if
// the log is read as plain bytes. It is for a log whose kind is not authenticated, as its server
// could otherwise hide every body by dropping the kind line.
func (t *Target) RefuseHiddenBodies(visit Visit) Visit {
	for _, name := range t.names {
		k, next := t.kinds[name], visit
		if !k.Format.Layout().Bodies || !t.isPlain() {
			continue
		}
		visit = func(first int64, leaves []kind.Leaf) error {
			if i := slices.IndexFunc(leaves, func(leaf kind.Leaf) bool { return k.Recognizes(leaf.Entry) }); i >= 0 {
				return fmt.Errorf("entry %d is a leaf of kind %s, and %w", first+int64(i), name, ErrHiddenBodies)
			}
			return next(first, leaves)
		}
	}
	return visit
}

// Removals returns the erasures and expiries of a tree, from an index on. They have no reasons.
func (l TileReader) Removals(ctx context.Context, tree tlog.Tree, from int64) (found []*kind.Gone, err error) {
	if l.Bare = true; !l.Format.Layout().Bodies {
		return nil, nil
	}
	err = l.Audit(ctx, tree, from, func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			if leaf.Removes != nil {
				found = append(found, &kind.Gone{Index: first + int64(i), Leaf: kind.Leaf{Timestamp: leaf.Timestamp, Removes: leaf.Removes}})
			}
		}
		return nil
	})
	return found, err
}
