package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind"
)

// maxErasedAtOnce bounds the entries that one command erases.
const maxErasedAtOnce = 10_000_000

// An erasing is one run of `kiln erase`.
type erasing struct {
	*writing
	question *question
	printer  *printer
	reason   string
	yes      bool
}

func newEraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase LOG_URL (INDEX... | FIELD=VALUE...)",
		Short: "Erase the bodies of some entries of a trail",
		Long: `Erase entries of a trail, by their indexes, by ranges such as 20-24, or by terms as
search takes them. Without --yes it lists what would go, and changes nothing.

The erasure is an entry itself, with your name, the indexes and the reason. It can't
be undone. The terms are never logged, so keep them out of the reason too. With
--yes, erase waits until the bodies and their terms are gone.

The eraser's token comes from $` + tokenVariable + ` or --token-file. In a private trail it
takes a reader's token too to list entries or to erase by term. If that search isn't
complete, nothing is erased.`,
		Example: `  kiln erase https://example.com/logs/audit 17 20-24 --reason "a password was logged" --key log.vkey
  kiln erase https://example.com/logs/audit user=ann --reason "request 4711" --key log.vkey --yes`,
		Args: takes(math.MaxInt, "LOG_URL", "an INDEX or a term"),
	}
	e := &erasing{writing: writerFlags(cmd), question: questionFlags(cmd)}
	e.printer = &printer{cmd: cmd, asJSON: e.asJSON, asCSV: new(bool)}
	cmd.Flag("token-file").Usage = "read the eraser's token from `FILE`, instead of $" + tokenVariable
	cmd.Flags().StringVar(&e.reason, "reason", "", "say why, in `TEXT` that every reader of the log will see")
	cmd.Flags().BoolVar(&e.yes, "yes", false, "erase them, and don't only list them")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return e.adviseOnToken(e.run(args[0], args[1:])) }
	return cmd
}

func (e *erasing) run(location string, names []string) (err error) {
	var ranges []kind.Range
	byTerm := strings.Contains(names[0], "=")
	if e.reason == "" {
		return usagef("--reason is missing; say why, for those who audit the log")
	} else if byTerm {
		err = e.question.read(names)
	} else if ranges, err = parseRanges(names); e.question.Timed() {
		err = usagef("--since and --until narrow terms, so they don't go with indexes")
	}
	if err := cmp.Or(err, e.settings.require()); err != nil {
		return err
	} else if err := e.connect(location); err != nil {
		return err
	} else if !e.log.Kind.Format.Layout().Bodies {
		return fmt.Errorf("this is a log of kind %s, whose entries are permanent; only a trail can erase", cmp.Or(e.log.KindName, kind.Default))
	}
	defer e.bar.clear()
	if err := e.printer.open(e.bar, false); err != nil {
		return err
	}
	var size int64
	if byTerm {
		ranges, size, err = e.search()
	} else {
		size, err = e.list(ranges)
	}
	if err != nil {
		return fmt.Errorf("nothing was erased: %w", err)
	}
	var total int64
	for _, r := range ranges {
		total += r.End - r.Start
	}
	if !e.yes {
		e.bar.tell("Would erase %s. %s", count(total, "entry", "entries"), runWithYes)
		return nil
	}
	return e.erase(ranges, total, size)
}

// parseRanges reads indexes and ranges, in any order.
func parseRanges(words []string) ([]kind.Range, error) {
	var indexes []int64
	for _, word := range words {
		r, ok := kind.ParseRange(strings.TrimSpace(word))
		if !ok {
			return nil, usagef("%.40q is no index, nor a range such as 20-24; give either those or terms, as FIELD=VALUE", word)
		} else if int64(len(indexes))+r.End-r.Start > maxErasedAtOnce {
			return nil, usagef("one command erases at most %s entries; split it", humanize.Comma(maxErasedAtOnce))
		}
		for index := r.Start; index < r.End; index++ {
			indexes = append(indexes, index)
		}
	}
	return kind.RangesOf(indexes), nil
}

// search returns the matches of a complete search, and the size that it is complete for.
func (e *erasing) search() ([]kind.Range, int64, error) {
	log, err := newSearcher(e.cmd, e.log, e.settings, query.Options{}, e.bar)
	if err != nil {
		return nil, 0, err
	}
	var indexes []int64
	a, err := log.Search(e.cmd.Context(), e.question.Question, 0, false, func(format kind.Format, first int64, leaves []kind.Leaf) error {
		for i := range leaves {
			indexes = append(indexes, first+int64(i))
		}
		if len(indexes) > maxErasedAtOnce {
			return fmt.Errorf("over %s entries match; narrow the question", humanize.Comma(maxErasedAtOnce))
		} else if e.yes {
			return nil
		}
		return e.printer.show(format, first, leaves)
	})
	if e.bar.clear(); err != nil {
		return nil, 0, explainQuery(err)
	} else if short := shortfalls(a, "`kiln search --undecided` prints them; erase those that match by their indexes, with all the matches"); short != nil {
		return nil, 0, fmt.Errorf("the search isn't complete: %s", short.Error())
	}
	for _, c := range a.Conditions {
		if value, exact := c.Value.Exact(); exact && len(value) > 2 && strings.Contains(strings.ToLower(e.reason), strings.ToLower(value)) {
			e.bar.tell("kiln: warning: the reason holds the value of %s, and the reason stays in the log", c.Field)
		}
	}
	return kind.RangesOf(indexes), a.Size, nil
}

// snapshot opens the trail at a checkpoint of at least that size. The snapshot is nil if the
// log is private, and the user gave no reader's token.
func (e *erasing) snapshot(size int64) (*client.Snapshot, client.Checkpoint, error) {
	ctx := e.cmd.Context()
	c, err := e.log.Checkpoint(ctx, e.settings.trust, size)
	if errors.Is(err, client.ErrNotReader) && !e.log.HasReaderToken() {
		return nil, c, e.log.CheckListed(e.settings.keys.Current)
	} else if err != nil {
		return nil, c, err
	} else if c.Tree.N < size {
		return nil, c, fmt.Errorf("the log has no entry %d, as its size is %d", size-1, c.Tree.N)
	}
	s := e.log.Reader(ctx, c).Snapshot(ctx, c.Tree)
	if s.Bodies == nil {
		return nil, c, errors.New("the log's key hasn't signed that it is a trail")
	}
	return s, c, nil
}

// list checks that the log has some entries, and without --yes prints them. It returns the log's size.
func (e *erasing) list(ranges []kind.Range) (int64, error) {
	ctx, end := e.cmd.Context(), ranges[len(ranges)-1].End
	s, c, err := e.snapshot(end)
	switch {
	case err != nil, e.yes:
		return c.Tree.N, err
	case s != nil:
		return c.Tree.N, s.VisitRanges(ctx, ranges, func(first int64, leaves []kind.Leaf) error {
			return e.printer.show(e.log.Kind.Format, first, leaves)
		}, func(damage error) { e.bar.tell("kiln: warning: some entries can't be listed: %v", damage) })
	}
	status, err := e.writer.TrailStatus(ctx)
	if err == nil && status.Size < end {
		return 0, fmt.Errorf("the log has no entry %d, as its size is %d", end-1, status.Size)
	} else if err == nil {
		e.bar.tell("Only a reader's token can list entries %s.", kind.FormatRanges(ranges))
	}
	return status.Size, err
}

// erase logs the erasure, and waits until it is carried out. It also waits for earlier ones
// below size, as an interrupted run of this command may have logged one.
func (e *erasing) erase(ranges []kind.Range, total, size int64) error {
	ctx, erasures := e.cmd.Context(), []int64{}
	err := e.writer.Erase(ctx, ranges, e.reason, func(index int64) {
		erasures, size = append(erasures, index), max(size, index+1)
	})
	if err == nil {
		err = e.writer.AwaitRemovals(ctx, size)
	}
	var s *client.Snapshot
	if err == nil {
		s, _, err = e.snapshot(size)
	}
	if err == nil && s != nil {
		err = s.AwaitUnserved(ctx, ranges)
	}
	logged := kind.FormatRanges(kind.RangesOf(erasures))
	switch out := e.cmd.OutOrStdout(); {
	case err != nil && logged != "":
		return fmt.Errorf("%s\nThe erasure is logged, at %s, and may not be finished. It is safe to run this again", err.Error(), logged)
	case err != nil:
	case *e.asJSON:
		err = printJSON(out, map[string]any{"erased": total, "erasures": erasures, "verified": s != nil})
	case total == 0:
		_, err = fmt.Fprintln(out, "No entry matches, so there is nothing to erase.")
	case s == nil:
		_, err = fmt.Fprintf(out, "Erased %s, by the log's word. The erasure is logged at %s.\n", count(total, "entry", "entries"), logged)
	default:
		_, err = fmt.Fprintf(out, "Erased %s, and checked that none is served. The erasure is logged at %s.\n", count(total, "entry", "entries"), logged)
	}
	return err
}
