package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// This file is for logs whose bodies can be erased, or expire. An entry that is gone has no
// terms, so an answer says how many of its range are, and that doesn't make it incomplete.

// errLaterRemoval means that an export's checkpoint is too old to account for one of its gaps.
var errLaterRemoval = fmt.Errorf("an entry was removed after the export's checkpoint: %w", errLost)

// readsBodies reports whether the question is about more than when entries were logged.
func (a *Answer) readsBodies() bool { return len(a.Terms) > 0 || a.TimeField != "" }

// kept returns the part of a range that can hold a match.
func (a *Answer) kept(r search.Range) search.Range {
	if a.readsBodies() {
		r.Start = min(max(r.Start, a.KeptFrom()), r.End)
	}
	return r
}

// KeptFrom returns the first entry that hasn't expired.
func (a *Answer) KeptFrom() int64 { return bodies.KeptFrom(a.Expiry) }

func (a *Answer) countGone(gone *kind.Gone) {
	if gone != nil && !gone.Removes.IsExpiry() {
		a.Erased++
	} else if gone != nil {
		a.Expiry = bodies.LatestExpiry(a.Expiry, gone)
	}
}

// expiry returns the log's latest, which must account for all that a statement leaves out as
// expired. The statement may be nil, and the last removal that it names must be in the log too.
func (l *Searcher) expiry(ctx context.Context, x *Index) (expiry *kind.Gone, err error) {
	if x != nil && x.Reach() > max(x.Tree.N, l.Checkpoint.Tree.N) {
		var last *kind.Gone
		if l.snapshot.Bodies != nil {
			last, err = l.snapshot.Bodies.Removal(ctx, x.Reach()-1)
		}
		if last == nil {
			return nil, cmp.Or(err, fmt.Errorf("%w: the statement leaves out terms for an erasure at index %d, and the log has none there", ErrIndexFile, x.Reach()-1))
		}
	}
	for try := 0; ; try++ {
		if l.snapshot.Bodies != nil {
			expiry, err = l.snapshot.Bodies.Expiry(ctx, try > 0)
		}
		if err != nil || x.checkExpired(expiry) == nil {
			return expiry, err
		} else if try == maxRestarts {
			return nil, fmt.Errorf("%w: %w", ErrIndexFile, x.checkExpired(expiry))
		} else if err := wait.For(ctx, restartPause); err != nil {
			return nil, err
		}
	}
}

func (x *Index) checkExpired(expiry *kind.Gone) error {
	if x != nil && x.Expired() > bodies.KeptFrom(expiry) {
		return fmt.Errorf("the statement leaves out its first %d entries as expired, and no expiry accounts for that", x.Expired())
	}
	return nil
}

// erasedIn returns how many of a range's entries a segment has as erased. It reads files only for
// a segment that the range cuts.
func erasedIn(s search.Segment, r search.Range, fetch search.Fetch) (int64, error) {
	if r.Start <= s.Start+s.Expired && s.End <= r.End {
		return s.Erased, nil
	}
	erased, err := s.ErasedIn(r, fetch)
	return int64(len(erased)), err
}

// writeBody follows an entry's line with its body, or with the entry that removed it.
func (x *exporter) writeBody(leaf kind.Leaf) error {
	if leaf.Gone != nil {
		return x.writeGone(leaf.Gone)
	}
	x.w.line("body", slices.Concat(bodies.Opening(leaf), leaf.Entry))
	return nil
}

// writeGone proves a removal, unless that is the last one that it proved.
func (x *exporter) writeGone(gone *kind.Gone) error {
	switch tree := x.a.Checkpoint.Tree; {
	case gone.Index >= tree.N:
		return errLaterRemoval
	case x.lastGone == gone.Index:
		x.w.line("gone", gone.Index)
	default:
		proof, err := x.snapshot.ProveNext(&tiles.ProofChain{Tree: tree}, gone.Index)
		if err != nil {
			return err
		}
		x.lastGone = gone.Index
		if x.w.line("gone", gone.Index, gone.Raw, []tlog.Hash(proof)); gone.Entry != nil {
			x.w.line("reason", slices.Concat(bodies.Opening(gone.Leaf), gone.Entry))
		}
	}
	return nil
}

// readBody is the inverse of [exporter.writeBody].
func (c *checking) readBody(e *entry) {
	if !c.accept("gone") {
		c.expect("body")
		c.open(e.index, &e.leaf)
	} else if e.leaf.Gone = c.readGone(); c.err == nil && (e.leaf.Gone.Index <= e.index || !e.leaf.Gone.Removes.Covers(e.index)) {
		c.failf("entry %d doesn't remove entry %d", e.leaf.Gone.Index, e.index)
	}
}

func (c *checking) open(index int64, leaf *kind.Leaf) {
	if data := c.bytes(); c.err == nil && !bodies.Open(leaf, data) {
		c.failf("the body of entry %d is not the one that the log signed for", index)
	}
}

// readGone takes the rest of a line that names a removal. It returns nil only with an error.
func (c *checking) readGone() *kind.Gone {
	index := c.position()
	if c.lastGone != nil && c.lastGone.Index == index {
		return c.lastGone
	}
	gone := &kind.Gone{Index: index, Leaf: c.checkEntry(index, &tiles.ProofChain{Tree: c.chain.Tree}, false).leaf}
	if c.accept("reason") {
		c.open(index, &gone.Leaf)
	}
	if gone.Removes == nil {
		c.failf("entry %d is no erasure or expiry", index)
		return nil
	}
	c.lastGone = gone
	return gone
}

// readExpiry takes the expiry of a whole export, which must account for what its index leaves out.
func (c *checking) readExpiry() {
	if c.accept("gone") {
		if gone := c.readGone(); gone != nil && gone.Removes.IsExpiry() {
			c.Expiry = gone
		} else {
			c.failf("it is no expiry")
		}
	}
	if c.Indexes != nil && c.index().Reach() > c.Checkpoint.Tree.N {
		c.err = cmp.Or(c.err, errors.New("its statement leaves out terms for an erasure that is beyond its checkpoint"))
	} else if c.Indexes != nil {
		c.err = cmp.Or(c.err, c.index().checkExpired(c.Expiry))
	}
}
