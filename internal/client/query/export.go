package query

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// ExportOptions say what an export may show of entries that don't match.
type ExportOptions struct {
	// RevealOthers gives a private log's export the proof that no match is missing, as a public
	// log's has. That shows pages of the index, and the neighbours of a range of time.
	RevealOthers bool
	// WithUnread puts in the entries that the index couldn't read. Without them, each counts
	// as undecided.
	WithUnread bool
}

// ErrPrivate means that a private log's export has, or would have, only its matches.
var ErrPrivate = errors.New("the log is private, and that proof would show something of its other entries")

// Export writes the proof of a question's answer, once a [Verifier] has passed all of it,
// and returns what its reader will be told.
func (l *Searcher) Export(ctx context.Context, q Question, o ExportOptions, out io.Writer) (a *Answer, err error) {
	draft := newAnswer(q, l.Checkpoint, l.Reader.Format)
	if err := l.checkExport(ctx, draft, o); err != nil {
		return nil, err
	}
	if draft.Unproved == nil && len(q.Terms) > 0 {
		if l, draft.Later, err = l.awaitIndex(ctx, q); err != nil {
			return nil, err
		}
	}
	err = retryLost(ctx, func() error {
		return withSpool(func(file *os.File) error {
			x := exporter{Searcher: l, a: newAnswer(q, l.Checkpoint, l.Reader.Format), w: lineWriter{bufio.NewWriterSize(file, 256<<10)}}
			if draft.Unproved != nil {
				err = x.writeMatches(ctx)
			} else {
				err = x.writeWhole(ctx, o.WithUnread)
			}
			x.w.line("end")
			if err := cmp.Or(err, x.w.Flush()); err != nil {
				return err
			}
			v := Verifier{Trust: l.options.Trust, Keys: l.options.Keys, Kinds: map[string]kind.Client{l.Kind(): l.target.Kind}}
			if a, err = v.check(ctx, fromStart(file), nil); err != nil {
				return fmt.Errorf("the export wouldn't verify: %w", err)
			}
			if a.Later = draft.Later; draft.Unproved != nil {
				a.Unproved, a.Undecided, a.FirstUndecided = draft.Unproved, x.a.Undecided, x.a.FirstUndecided
				a.Erased, a.Expiry = x.a.Erased, x.a.Expiry
			}
			if _, err := io.Copy(out, fromStart(file)); err != nil {
				return fmt.Errorf("the export was cut short: %w", err)
			}
			return nil
		})
	}, func() (err error) {
		if l, err = Open(ctx, l.target, l.options); err == nil && draft.Unproved == nil && len(q.Terms) > 0 {
			l, draft.Later, err = l.awaitIndex(ctx, q)
		}
		return err
	})
	return a, err
}

// checkExport refuses what can't be exported, and says in the answer if only its matches can.
func (l *Searcher) checkExport(ctx context.Context, a *Answer, o ExportOptions) error {
	switch private := !o.RevealOthers && l.target.MayBePrivate(ctx); {
	case a.checkExact() != nil:
		return a.checkExact()
	case a.Timed() && !a.Ordered:
		return fmt.Errorf("a log of kind %s doesn't keep entries in order of time, so no export can prove a range of time complete; export a term, with no times", l.Kind())
	case private && o.WithUnread:
		return BadQuestion{fmt.Errorf("unread entries go only with the proof that no match is missing: %w", ErrPrivate)}
	case private:
		a.Unproved = ErrPrivate
	case len(a.Terms) > 0 && l.Index != nil && l.Index.Version != search.Version:
		a.Unproved = errEarlierRules
	}
	return nil
}

// indexPatience is longer than a log on AWS takes to index an entry.
const indexPatience = 90 * time.Second

// awaitIndex gives the index time to reach any matches or removals that the log has past it. It
// returns the Searcher to export from, and how many matches that still lacks.
func (l *Searcher) awaitIndex(ctx context.Context, q Question) (_ *Searcher, later int64, err error) {
	if l.Index == nil || l.Index.Tree.N >= l.Checkpoint.Tree.N {
		return l, 0, nil
	}
	a := newAnswer(q, l.Checkpoint, l.Reader.Format)
	a.From = l.Index.Tree.N
	if err = l.answer(ctx, a, func([]entry) error { return nil }); err == nil && l.snapshot.Bodies != nil {
		err = l.read(ctx, chooseAll(search.Range{Start: a.From, End: a.Size}), nil, func(entries []entry) error {
			l.removedLately = l.removedLately || slices.ContainsFunc(entries, func(e entry) bool { return e.leaf.Removes != nil })
			return nil
		})
	}
	if err != nil || a.Matches == 0 && !l.removedLately {
		return l, a.Matches, err
	}
	// A copy, or a log that signs no more, won't catch up.
	if status, _ := l.target.StatusIfKiln(ctx, l.target.About); status == nil || status.Sealed || status.State == "halted" {
		return l, a.Matches, nil
	}
	l.options.Notice("Waiting for the log to index its latest matches.")
	for start := time.Now(); time.Since(start) < indexPatience; {
		if err := wait.For(ctx, restartPause); err != nil {
			return nil, 0, err
		}
		if x, _ := l.fetchIndex(ctx); x != nil && x.Tree.N >= l.Checkpoint.Tree.N {
			l, err = Open(ctx, l.target, l.options)
			return l, 0, err
		}
	}
	return l, a.Matches, nil
}

// An exporter writes one export.
type exporter struct {
	*Searcher
	a *Answer
	w lineWriter
	// lastGone is the index of the last removal that was proved.
	lastGone int64
}

// writeMatches writes an export that has no proof of completeness.
func (x *exporter) writeMatches(ctx context.Context) error {
	// The terms are spelled as its verifier will, who has no statement.
	if err := x.a.understand(nil); err != nil {
		return err
	}
	x.writeQuestion()
	x.w.line("matches", x.Kind())
	chain := &tiles.ProofChain{Tree: x.a.Checkpoint.Tree}
	return x.answer(ctx, x.a, func(entries []entry) (err error) {
		for i := 0; err == nil && i < len(entries); i++ {
			if entries[i].verdict == search.Match {
				err = x.writeEntry("entry", entries[i], chain)
			}
		}
		return err
	})
}

// writeWhole writes the matches, and the proof that there are no others.
func (x *exporter) writeWhole(ctx context.Context, withUnread bool) error {
	a, byTerms := x.a, len(x.a.Terms) > 0
	if byTerms {
		if err := x.endAtIndex(ctx); err != nil {
			return err
		}
	}
	r, err := x.plan(ctx, a)
	if err != nil {
		return err
	}
	x.writeQuestion()
	if byTerms {
		_, proof, err := x.snapshot.ProvePrefix(a.Size)
		if err != nil {
			return err
		} else if a.Size == a.Checkpoint.Tree.N {
			proof = nil
		}
		x.w.line("statement", x.Index.File)
		x.w.line("consistency", []tlog.Hash(proof))
	}
	x.w.line("range", r.Start, r.End)
	if a.Expiry != nil {
		if err := x.writeGone(a.Expiry); err != nil {
			return err
		}
	}
	r = a.kept(r)
	write := func(name string, c choice, chain *tiles.ProofChain) error {
		judge := a.judge
		if name != "entry" {
			judge = nil
		}
		return x.read(ctx, c, judge, func(entries []entry) error {
			for _, e := range entries {
				// An entry with all the keys goes in whatever it holds, or anyone could withhold a match.
				if !c.hasAll(e.marks) && e.verdict != search.Match && !withUnread {
					x.w.line("withheld", e.index)
				} else if err := x.writeEntry(name, e, chain); err != nil {
					return err
				}
			}
			if name == "entry" {
				x.options.Progress(entries[len(entries)-1].index+1-r.Start, r.Len())
			}
			return nil
		})
	}
	newChain := func() *tiles.ProofChain { return &tiles.ProofChain{Tree: a.Checkpoint.Tree} }
	if a.Before != nil {
		err = write("before", chooseOne(a.Before.Index), newChain())
	}
	if err == nil && a.After != nil {
		err = write("after", chooseOne(a.After.Index), newChain())
	}
	if chain := newChain(); err == nil && !byTerms {
		err = write("entry", chooseAll(r), chain)
	} else if err == nil {
		err = x.lookup(ctx, a, r, x.w.files, func(c choice) error { return write("entry", c, chain) })
	}
	return err
}

// endAtIndex ends the answer where the index does, and at a checkpoint of that size if
// there is one that the user trusts. Without one, the answer is short of its checkpoint.
func (x *exporter) endAtIndex(ctx context.Context) error {
	switch {
	case x.Index == nil:
		return fmt.Errorf("without an index, no export can prove that no match is missing, and %w", x.NoIndex)
	case x.Index.Version != search.Version:
		return errEarlierRules
	case x.Index.Reach() > x.a.Size:
		return fmt.Errorf("the index needs size %d, and the checkpoint has only %d; a cache may be holding an old checkpoint, so try again", x.Index.Reach(), x.a.Size)
	}
	kept, err := x.options.Trust(x.Index.Note)
	if err == nil && kept.Checkpoint == x.Index.Checkpoint && kept.Kind == x.Checkpoint.Kind && kept.Tree.N < x.a.Size && !x.removedLately {
		x.a.Checkpoint = kept
	}
	x.a.Size = x.Index.Tree.N
	if _, err := x.admit(ctx, x.Index); err != nil {
		return err
	} else if err := x.a.understand(x.Index); err != nil {
		return err
	}
	return x.a.unindexed()
}

func (x *exporter) writeQuestion() {
	x.w.line(exportHeader)
	for _, term := range x.a.Terms {
		x.w.line("term", []byte(term))
	}
	if !x.a.Since.IsZero() {
		x.w.line("since", kind.FormatTime(x.a.Since))
	}
	if !x.a.Until.IsZero() {
		x.w.line("until", kind.FormatTime(x.a.Until))
	}
	x.w.line("checkpoint", x.a.Checkpoint.Note)
}

// writeEntry checks a leaf again to get the files that it names, so that those of only
// one entry are in memory at a time.
func (x *exporter) writeEntry(name string, e entry, chain *tiles.ProofChain) error {
	proof, err := x.snapshot.ProveNext(chain, e.index)
	if x.w.line(name, e.index, e.leaf.Raw, []tlog.Hash(proof)); err == nil && name == "entry" && x.snapshot.Bodies != nil {
		return x.writeBody(e.leaf)
	} else if err != nil || !e.attached {
		return err
	}
	files, err := x.snapshot.Checker(e.index/tiles.Width)(e.index, &e.leaf)
	x.w.files(files...)
	return err
}

// withSpool calls use with a temporary file that only this user can read.
func withSpool(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "kiln-export-*")
	if err != nil {
		return fmt.Errorf("%w; set $TMPDIR to a folder with room for the export", err)
	}
	// Where an open file can lose its name, not even a crash leaves it behind.
	if os.Remove(file.Name()) != nil {
		defer os.Remove(file.Name())
	}
	defer file.Close()
	return use(file)
}

func fromStart(file io.ReaderAt) io.Reader { return io.NewSectionReader(file, 0, 1<<62) }
