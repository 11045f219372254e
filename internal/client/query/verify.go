package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// A Verifier checks exports, with no network and in bounded memory.
type Verifier struct {
	Trust client.Trust
	Keys  []string
	Kinds map[string]kind.Client
}

// Verify checks an export, and returns what it proves. show, which may be nil, gets each
// match once that is proved to be in the log. Only a nil error says that none is missing.
func (v Verifier) Verify(ctx context.Context, file io.Reader, show client.Visit) (Answer, error) {
	c := checking{lineReader: newLineReader(interruptible{ctx, file}), show: show}
	p := readPreamble(c.lineReader)
	if c.err != nil {
		return Answer{}, c.err
	}
	x, err := c.admit(v, p)
	if err != nil {
		return Answer{}, err
	}
	r := c.readBounds()
	if x == nil {
		c.readEntries(chooseAll(r), nil)
	} else {
		for _, segment := range x.touching(r) {
			c.readEntries(c.readSegment(segment, overlap(segment.Range, r)), x)
		}
	}
	if err := c.close(); err != nil {
		return Answer{}, err
	}
	return c.Answer, nil
}

// An interruptible is a reader that ends with a context.
type interruptible struct {
	ctx  context.Context
	file io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.file.Read(p)
}

// ExportedStatement returns the statement in an export. It checks nothing else.
func ExportedStatement(file io.Reader) ([]byte, error) {
	r := newLineReader(file)
	p := readPreamble(r)
	if r.err == nil && p.Term == "" {
		return nil, errors.New("it asks only for a range of time, so it holds no statement; a plain audit checks that the log's times never go back")
	}
	return p.statement, r.err
}

// A preamble is the start of an export, unchecked.
type preamble struct {
	Question
	note, statement []byte
	consistency     tlog.TreeProof
}

func readPreamble(r *lineReader) (p preamble) {
	if r.accept("term") {
		if p.Term = string(r.bytes()); p.Term == "" {
			r.failf("the term is empty")
		}
	}
	if r.accept("since") {
		p.Since = r.time()
	}
	if r.accept("until") {
		if p.Until = r.time(); !p.Until.After(p.Since) {
			r.failf("the range of time is empty")
		}
	}
	if p.Term == "" && !p.Timed() {
		r.failf("no question follows it")
	}
	r.expect("checkpoint")
	p.note = r.bytes()
	if p.Term != "" {
		r.expect("statement")
		p.statement = r.bytes()
		r.expect("consistency")
		p.consistency = r.hashes()
	}
	return p
}

// checking is one pass over an export.
type checking struct {
	*lineReader
	Answer
	show client.Visit
}

// admit checks the signatures of a preamble, and returns its index, if it has one.
func (c *checking) admit(v Verifier, p preamble) (x *Index, err error) {
	signed, err := v.Trust(p.note)
	if err != nil {
		return nil, fmt.Errorf("bad checkpoint: %w", err)
	}
	c.Answer = Answer{Question: p.Question, Checkpoint: signed, Kind: signed.Kind, Size: signed.Tree.N}
	if p.Term != "" {
		// A retired key is among the signers only if the checkpoint rests on it too.
		if x, err = OpenIndex(p.statement, slices.Concat(v.Keys, signed.Signers)); err != nil {
			return nil, err
		}
		if err := x.checkOrigin(signed); err != nil {
			return nil, err
		}
		if !includes(signed.Tree, x.Tree, p.consistency) {
			return nil, errors.New("its proof doesn't show that the statement's tree is within the checkpoint's")
		}
		c.Kind, c.Size, c.Indexes = cmp.Or(signed.Kind, x.Kind), x.Tree.N, []*Index{x}
	}
	c.Format = v.Kinds[c.Kind].Format
	switch {
	case c.Format == nil && c.Kind != "":
		return nil, fmt.Errorf("its log is of kind %.64q, which this Kiln doesn't know; upgrade it", c.Kind)
	case c.Timed() && !c.Ordered():
		return nil, errors.New("it asks for a range of time, and the log's key hasn't signed that it is of a kind whose times never go back")
	case c.Ordered() && signed.Kind == "":
		return nil, fmt.Errorf("its checkpoint doesn't say that the log's kind is %s, as its statement does; a line of it was removed", c.Kind)
	case x == nil:
		return nil, nil
	}
	rules, err := x.rules(c.Kind, c.Format)
	if err == nil {
		err = c.useRules(rules)
	}
	if err == nil && c.Term != p.Term {
		err = fmt.Errorf("no entry spells a term as %.120q", p.Term)
	}
	if err != nil {
		// The file is at fault, and not a term that the user typed.
		return nil, fmt.Errorf("it can't answer its own question: %s", err.Error())
	}
	return x, nil
}

// readBounds returns the entries that the question leaves. Each end is that of the
// whole, or has a neighbour beyond it whose time is outside the range.
func (c *checking) readBounds() search.Range {
	c.expect("range")
	r := search.Range{Start: c.index(), End: c.index()}
	startsLate := r.Start > 0 && c.Since.IsZero()
	endsEarly := r.End < c.Size && c.Until.IsZero()
	if r.Start > r.End || r.End > c.Size || startsLate || endsEarly {
		c.failf("its question doesn't narrow %d entries to those from %d to %d", c.Size, r.Start, r.End)
	}
	if r.Start > 0 {
		e := c.readEntry("before", r.Start-1)
		if c.Before = e.neighbour(); !c.Before.Time.Before(c.Since) {
			c.failf("entry %d isn't before the range of time", e.index)
		}
	}
	if r.End < c.Size {
		e := c.readEntry("after", r.End)
		if c.After = e.neighbour(); c.After.Time.Before(c.Until) {
			c.failf("entry %d isn't after the range of time", e.index)
		}
	}
	return r
}

// readSegment takes a segment's files, and returns the entries that they name.
func (c *checking) readSegment(s search.Segment, within search.Range) choice {
	key, chosen := search.KeyOf(c.term), chooseNone(within)
	pages, err := s.Locate(key, within, c.fetch)
	for i := 0; err == nil && i < len(pages); i++ {
		var matches, unread []int64
		matches, unread, err = pages[i].Indexes(key, within, c.fetch)
		chosen.mark(matches, unread)
	}
	if err != nil {
		c.failf("%w", err)
	}
	return chosen
}

// readEntries takes a line for each chosen entry. x is the index that chose them, if any.
func (c *checking) readEntries(chosen choice, x *Index) {
	for n := range chosen.bundles {
		for _, wanted := range chosen.in(n) {
			if wanted.marks == markUnread && c.accept(fmt.Sprint("withheld ", wanted.index)) {
				c.count(wanted.index, search.Undecided)
				continue
			}
			e := c.readEntry("entry", wanted.index)
			if c.err != nil {
				return
			}
			e.marks, e.verdict = wanted.marks, c.judge(e.leaf)
			if c.belies(*e) {
				c.failf("%w", &False{x, c.Checkpoint, fmt.Sprintf("it gives entry %d a term that the entry doesn't have", e.index)})
			}
			if err := c.checkTime(e.leaf); err != nil {
				c.failf("entry %d: %w", e.index, err)
			}
			c.count(e.index, e.verdict)
			if c.err == nil && e.verdict == search.Match && c.show != nil {
				c.err = c.show(e.index, []kind.Leaf{e.leaf})
			}
		}
	}
}

// readEntry takes the line of the entry at an index, and its attachments, and checks them.
func (c *checking) readEntry(name string, index int64) *entry {
	c.expect(fmt.Sprint(name, " ", index))
	e, raw := &entry{index: index}, c.bytes()
	proof := client.Proof{Index: index, Path: c.hashes()}
	if c.err != nil {
		return e
	}
	leaves, err := c.Format.Split(raw)
	if err != nil || len(leaves) != 1 || !proof.Includes(c.Checkpoint.Tree, leaves[0].Hash) {
		c.failf("the hashes of entry %d don't lead to the checkpoint's root; it or its proof was changed", index)
		return e
	}
	e.leaf = leaves[0]
	if e.leaf.Remarks, err = c.Format.Check(e.leaf, index, c.fetch); err != nil {
		c.failf("bad entry %d: %w", index, err)
	}
	return e
}
