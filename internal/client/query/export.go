package query

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// Export writes the proof of a question's answer, once a [Verifier] has passed all of it,
// and returns what its reader will be told. withUnread puts in the entries that the index
// couldn't read, though they don't match. Without them, each counts as undecided.
func (l *Searcher) Export(ctx context.Context, q Question, withUnread bool, out io.Writer) (a *Answer, err error) {
	err = retryLost(ctx, func() error {
		return withSpool(func(file *os.File) error {
			if err := l.export(ctx, q, withUnread, lineWriter{bufio.NewWriterSize(file, 256<<10)}); err != nil {
				return err
			}
			v := Verifier{Trust: l.options.Trust, Keys: l.options.Keys, Kinds: map[string]kind.Client{l.Kind(): l.target.Kind}}
			if a, err = v.check(ctx, fromStart(file), nil); err != nil {
				return fmt.Errorf("the export wouldn't verify: %w", err)
			}
			if _, err := io.Copy(out, fromStart(file)); err != nil {
				return fmt.Errorf("the export was cut short: %w", err)
			}
			return nil
		})
	}, func() (err error) {
		l, err = Open(ctx, l.target, l.options)
		return err
	})
	return a, err
}

func (l *Searcher) export(ctx context.Context, q Question, withUnread bool, w lineWriter) error {
	a := newAnswer(q, l.Checkpoint, l.Reader.Format)
	switch {
	case q.Timed() && !a.Ordered:
		return fmt.Errorf("a log of kind %s doesn't keep entries in order of time, so no export can prove a range of time complete; export a term, with no times", l.Kind())
	case q.Term != "" && l.Index == nil:
		return fmt.Errorf("without an index, no export can prove that no match is missing, and %w", l.NoIndex)
	case q.Term != "" && l.Index.Tree.N > a.Size:
		return fmt.Errorf("the index has size %d, and the checkpoint only %d; a cache may be holding an old checkpoint, so try again", l.Index.Tree.N, a.Size)
	case q.Term != "":
		a.Size = l.Index.Tree.N
	}
	r, err := l.plan(ctx, a)
	if err != nil {
		return err
	}
	// An entry with the term's key goes in whatever it holds, or anyone could withhold a match.
	withheld := func(e entry) bool { return e.marks == markUnread && e.verdict != search.Match && !withUnread }
	prove := func(e *entry) (err error) {
		if err = a.judge(e); err == nil && !withheld(*e) {
			e.proof, err = l.snapshot.Prove(e.index)
		}
		return err
	}
	write := func(name string, c choice) error {
		return l.read(ctx, c, prove, func(entries []entry) error {
			for _, e := range entries {
				if withheld(e) {
					w.line("withheld", e.index)
				} else if err := l.writeEntry(w, name, e); err != nil {
					return err
				}
			}
			if name == "entry" {
				l.options.Progress(entries[len(entries)-1].index+1-r.Start, r.Len())
			}
			return w.Flush()
		})
	}
	err = l.writePreamble(w, a)
	w.line("range", r.Start, r.End)
	if err == nil && a.Before != nil {
		err = write("before", chooseOne(a.Before.Index))
	}
	if err == nil && a.After != nil {
		err = write("after", chooseOne(a.After.Index))
	}
	if err == nil && q.Term == "" {
		err = write("entry", chooseAll(r))
	} else if err == nil {
		err = l.lookup(ctx, l.Index, search.KeyOf(a.term), r, w.files, func(c choice) error { return write("entry", c) })
	}
	w.line("end")
	return cmp.Or(err, w.Flush())
}

func (l *Searcher) writePreamble(w lineWriter, a *Answer) error {
	w.line(exportHeader)
	if a.Term != "" {
		w.line("term", []byte(a.Term))
	}
	if !a.Since.IsZero() {
		w.line("since", kind.FormatTime(a.Since))
	}
	if !a.Until.IsZero() {
		w.line("until", kind.FormatTime(a.Until))
	}
	w.line("checkpoint", l.Checkpoint.Note)
	if a.Term == "" {
		return nil
	}
	_, proof, err := l.snapshot.ProvePrefix(a.Size)
	w.line("statement", l.Index.File)
	w.line("consistency", []tlog.Hash(proof))
	return err
}

// writeEntry checks a leaf again to get the files that it names, so that those of only
// one entry are in memory at a time.
func (l *Searcher) writeEntry(w lineWriter, name string, e entry) error {
	w.line(name, e.index, e.leaf.Raw, e.proof)
	if !e.attached {
		return nil
	}
	files, err := l.snapshot.Checker(e.index/tiles.Width)(e.index, &e.leaf)
	w.files(files...)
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
