package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// A Verifier checks exports, with no network and in bounded memory.
type Verifier struct {
	Trust client.Trust
	// Keys may sign a statement. One of RetiredKeys may too, if it signed the checkpoint.
	Keys, RetiredKeys []string
	Kinds             map[string]kind.Client
}

// Verify checks that an export answers a question, and returns what it proves. Only once
// all of it has passed does show get the matches, from a copy that nobody can change.
func (v Verifier) Verify(ctx context.Context, file io.Reader, q Question, show Show) (a *Answer, err error) {
	err = withSpool(func(copied *os.File) error {
		if a, err = v.check(ctx, io.TeeReader(file, copied), nil); err != nil {
			return fmt.Errorf("bad export: %w", err)
		}
		if err := a.checkAsked(q); err != nil {
			return err
		}
		if _, err := v.check(ctx, fromStart(copied), show); err != nil {
			return fmt.Errorf("%w\nThe answer is not complete", err)
		}
		return nil
	})
	return a, err
}

// checkAsked fails unless an export answers a question, whose terms may be in any order.
func (a *Answer) checkAsked(q Question) error {
	asked, x := newAnswer(q, a.Checkpoint, a.Format), (*Index)(nil)
	if a.Indexes != nil {
		x = a.index()
	}
	if err := q.checkExact(); err != nil && (x == nil || x.Version > 1 || q.TimeField != "") {
		return err
	} else if err := asked.understand(x); err != nil {
		return fmt.Errorf("the export answers another question: %s, and %w", a.Question, err)
	}
	set := func(terms []string) []string { return slices.Compact(slices.Sorted(slices.Values(terms))) }
	if !slices.Equal(set(asked.Terms), set(a.Terms)) || !q.Since.Equal(a.Since) || !q.Until.Equal(a.Until) {
		return fmt.Errorf("the export answers another question: %s, where you require %s", a.Question, q)
	}
	return nil
}

// check makes one pass over an export. show, which may be nil, gets each match once that
// is proved to be in the log. Only a nil error says that none is missing.
func (v Verifier) check(ctx context.Context, file io.Reader, show Show) (_ *Answer, err error) {
	c := checking{lineReader: newLineReader(file), show: show}
	p := readPreamble(c.lineReader)
	if c.err != nil {
		return nil, c.err
	}
	if c.Answer, err = v.admit(p); err != nil {
		return nil, err
	}
	if c.Indexes != nil && c.index().Version != c.version {
		return nil, fmt.Errorf("it is of version %d, and its statement of version %d", c.version, c.index().Version)
	}
	c.chain.Tree = c.Checkpoint.Tree
	if c.Unproved != nil {
		c.readMatches(ctx)
		return c.Answer, c.close()
	}
	r := c.kept(c.readBounds())
	if c.Terms == nil {
		c.readEntries(ctx, chooseAll(r))
		return c.Answer, c.close()
	}
	for _, s := range c.index().touching(r) {
		erased, err := erasedIn(s, r, c.fetch)
		var sieve *sieve
		if c.Erased += erased; err == nil {
			sieve, err = newSieve(s, r, c.keys, c.fetch)
		}
		if err == nil {
			_, err = sieve.run(math.MaxInt, c.fetch)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			c.failf("%w", err)
			break
		}
		c.readEntries(ctx, sieve.choice)
	}
	return c.Answer, c.close()
}

// ExportedStatement returns the statement in an export. It checks nothing else.
func ExportedStatement(file io.Reader) ([]byte, error) {
	r := newLineReader(file)
	p := readPreamble(r)
	if r.err == nil && p.statement == nil {
		return nil, errors.New("it holds no statement, as it asks only for a range of time or has only its matches; a plain audit checks that the log's times never go back")
	}
	return p.statement, r.err
}

// A preamble is the start of an export, unchecked.
type preamble struct {
	Question
	note, statement []byte
	consistency     tlog.TreeProof
	// claimedKind is set in an export that has only its matches.
	claimedKind string
}

func readPreamble(r *lineReader) (p preamble) {
	for len(p.Terms) <= MaxTerms && r.accept("term") {
		p.Terms = append(p.Terms, string(r.bytes()))
	}
	if r.accept("since") {
		p.Since = r.time()
	}
	if r.accept("until") {
		p.Until = r.time()
	}
	if err := p.Check(); err != nil {
		r.failf("its question can't be asked: %s", err.Error())
	}
	r.expect("checkpoint")
	p.note = r.bytes()
	if r.version > 1 && r.accept("matches") {
		if p.claimedKind = r.word(); p.claimedKind == "" {
			r.failf("it names no kind")
		}
	} else if p.Terms != nil {
		r.expect("statement")
		p.statement = r.bytes()
		r.expect("consistency")
		p.consistency = r.hashes()
	}
	return p
}

// admit checks the signatures of a preamble, and returns an answer with no entries yet.
func (v Verifier) admit(p preamble) (*Answer, error) {
	signed, err := v.Trust(p.note)
	if err != nil {
		return nil, fmt.Errorf("bad checkpoint: %w", err)
	}
	name, x := cmp.Or(signed.Kind, p.claimedKind), (*Index)(nil)
	if p.Terms != nil && p.claimedKind == "" {
		if x, err = v.openIndex(p, &signed); err != nil {
			return nil, err
		}
		name = cmp.Or(name, x.Kind)
	}
	a := newAnswer(p.Question, signed, v.Kinds[name].Format)
	switch {
	case a.Format == nil && name != "":
		return nil, fmt.Errorf("its log is of kind %.64q, which this Kiln doesn't know; upgrade it", name)
	case a.Timed() && !a.Ordered:
		return nil, errors.New("it asks for a range of time, and the log's key hasn't signed that it is of a kind whose times never go back")
	case a.Ordered && signed.Kind == "":
		return nil, fmt.Errorf("its checkpoint doesn't say that the log's kind is %s, as the export does; a line of it was removed", name)
	case p.claimedKind != "":
		a.Unproved = errors.New("it was made without that proof, which would show something of other entries")
	case x != nil:
		a.Size, a.Indexes = x.Tree.N, []*Index{x}
		_, err = x.rules(name, a.Format)
	}
	if err = cmp.Or(err, a.understand(x)); err == nil && !slices.Equal(a.Terms, p.Terms) {
		err = fmt.Errorf("no entry spells a term as in %.120q", p.Terms)
	} else if err == nil && x != nil && x.Version > 1 {
		err = cmp.Or(a.checkExact(), a.unindexed())
	} else if err == nil && x != nil {
		err = a.unindexed()
	}
	if err != nil {
		// The file is at fault, and not a term that the user typed.
		return nil, fmt.Errorf("it can't answer its own question: %s", err.Error())
	}
	return a, nil
}

// openIndex checks that a preamble's statement is signed, and is of its checkpoint's tree.
// A retired key that the statement rests on is added to the checkpoint's signers.
func (v Verifier) openIndex(p preamble, c *client.Checkpoint) (*Index, error) {
	x, err := OpenIndex(p.statement, v.Keys)
	for _, key := range v.RetiredKeys {
		if err != nil && policy.SignedBy(p.note)(key) {
			if x, err = OpenIndex(p.statement, []string{key}); err == nil && !slices.Contains(c.Signers, key) {
				c.Signers = append(c.Signers, key)
			}
		}
	}
	switch {
	case err != nil:
		return nil, err
	case x.Tree.N == 0 && len(p.consistency) == 0:
	case tlog.CheckTree(p.consistency, c.Tree.N, c.Tree.Hash, x.Tree.N, x.Tree.Hash) != nil:
		return nil, errors.New("its proof doesn't show that the statement's tree is within the checkpoint's")
	}
	return x, x.checkOrigin(*c)
}

// checking is one pass over an export.
type checking struct {
	*lineReader
	*Answer
	show Show
	// chain checks the proofs of the entries.
	chain    tiles.ProofChain
	lastGone *kind.Gone
}

// readBounds returns the entries that the question leaves. Each end is that of the
// whole, or has a neighbour beyond it whose time is outside the range.
func (c *checking) readBounds() search.Range {
	c.expect("range")
	r := search.Range{Start: c.position(), End: c.position()}
	startsLate := r.Start > 0 && c.Since.IsZero()
	endsEarly := r.End < c.Size && c.Until.IsZero()
	if r.Start > r.End || r.End > c.Size || startsLate || endsEarly {
		c.failf("its question doesn't narrow %d entries to those from %d to %d", c.Size, r.Start, r.End)
	}
	if c.readExpiry(); r.Start > 0 {
		e := c.readEntry("before", r.Start-1, &tiles.ProofChain{Tree: c.chain.Tree})
		if c.Before = e.neighbour(); !c.Before.Time.Before(c.Since) {
			c.failf("entry %d isn't before the range of time", e.index)
		}
	}
	if r.End < c.Size {
		e := c.readEntry("after", r.End, &tiles.ProofChain{Tree: c.chain.Tree})
		if c.After = e.neighbour(); c.After.Time.Before(c.Until) {
			c.failf("entry %d isn't after the range of time", e.index)
		}
	} else {
		c.Uncovered = c.Checkpoint.Tree.N - c.Size
	}
	return r
}

// readEntries takes a line for each chosen entry.
func (c *checking) readEntries(ctx context.Context, chosen choice) {
	for n := range chosen.bundles {
		for _, e := range chosen.in(n) {
			if !chosen.hasAll(e.marks) && c.accept(fmt.Sprint("withheld ", e.index)) {
				e.verdict = search.Undecided
			} else if e.leaf = c.readEntry("entry", e.index, &c.chain).leaf; c.err == nil {
				c.err = c.judge(&e)
			}
			if c.take(ctx, e); c.err != nil {
				return
			}
		}
	}
}

// readMatches takes the entries of an export that has nothing else.
func (c *checking) readMatches(ctx context.Context) {
	for c.accept("entry") {
		e := c.checkEntry(c.position(), &c.chain, true)
		if c.err != nil {
			return
		}
		if e.verdict = c.verdict(e.leaf); e.verdict != search.Match {
			c.failf("entry %d doesn't match", e.index)
		}
		c.take(ctx, e)
	}
}

func (c *checking) take(ctx context.Context, e entry) {
	if c.err = cmp.Or(c.err, ctx.Err(), c.count(e)); c.err == nil && e.verdict == search.Match && c.show != nil {
		c.err = c.show(c.Format, e.index, []kind.Leaf{e.leaf})
	}
}

// readEntry takes the line of the entry at an index, and its attachments, and checks them.
func (c *checking) readEntry(name string, index int64, chain *tiles.ProofChain) entry {
	c.expect(name + " " + strconv.FormatInt(index, 10))
	return c.checkEntry(index, chain, name == "entry")
}

// checkEntry does that with what follows the index. Without withBody, a body that is kept apart
// isn't there.
func (c *checking) checkEntry(index int64, chain *tiles.ProofChain, withBody bool) entry {
	e, raw, proof := entry{index: index}, c.bytes(), c.hashes()
	if c.err != nil {
		return e
	} else if c.version == 1 {
		chain = &tiles.ProofChain{Tree: chain.Tree} // Each proof is whole.
	}
	leaves, err := c.Format.Split(raw)
	if err != nil || len(leaves) != 1 || !chain.Check(index, leaves[0].Hash, proof) {
		c.failf("the hashes of entry %d don't lead to the checkpoint's root; it or its proof was changed", index)
		return e
	}
	if e.leaf = leaves[0]; withBody && c.Format.Layout().Bodies {
		c.readBody(&e)
	}
	if e.leaf.Remarks, err = c.Format.Check(e.leaf, index, c.fetch); err != nil {
		c.failf("bad entry %d: %w", index, err)
	}
	return e
}
