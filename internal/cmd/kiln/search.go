package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/monitor"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/search"
)

func newSearchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search LOG_URL_OR_DIR [FIELD=VALUE...]",
		Short: "Print every entry that has some terms, or a time in a range",
		Long: `Print every match, verified and in order, as tail prints entries. Stderr then says
up to which size the answer is complete. The log's index names the entries to read.
A log with no index is read whole.

An entry must have all the terms, of which there may be 15. In a value, * is any text,
\* a star and \\ a backslash. A pattern, or a field that isn't indexed, filters what
the other terms find. With only patterns, every entry is read.

The exit status is 0 if the answer is complete, with matches or with none. It is 3
if what was printed is verified, and a match may be missing for a reason that is
given, such as an entry that can't be read for its terms. After 1, the answer is
not complete.`,
		Example: `  kiln search https://example.com/logs/audit user=ann --key log.vkey
  kiln search https://example.com/logs/audit user=ann 'action=delete*' --since 90d --key log.vkey --csv --fields action
  kiln search https://example.com/logs/audit --since 2027-01-15 --until 2027-01-16 --key log.vkey
  kiln search https://example.com/logs/ct domain=example.com --since 7d --key log.vkey --json`,
		Args: takes(math.MaxInt, "LOG_URL_OR_DIR"),
	}
	settings, asJSON, question, flags := trustFlags(cmd), jsonFlag(cmd), questionFlags(cmd), cmd.Flags()
	printer := printerFlags(cmd, asJSON)
	scan := flags.Bool("scan", false, "read every entry, and not the index; any field of JSON can then be asked for")
	fromText := flags.String("from", "0", "search only the entries from index `N` on, as for a pruned log")
	undecided := flags.Bool("undecided", false, "print the entries that can't be read for the question, in place of the matches")
	saveTo := flags.String("save-statement", "", "keep the index's statement in `FILE`, for audit's --statement")
	readerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		stderr := cmd.ErrOrStderr()
		bar := newProgress(stderr, "entries")
		defer bar.clear()
		from, err := parseIndex("--from", *fromText)
		if err := cmp.Or(question.read(args[1:]), err, printer.open(bar, false)); err != nil {
			return err
		}
		if *saveTo != "" && (*scan || question.Terms == nil) {
			return usagef("--save-statement needs a term, and doesn't go with --scan")
		}
		log, err := openQueries(cmd, args[0], settings, query.Options{SkipIndex: *scan, Expect: from}, bar)
		if err != nil {
			return err
		}
		if size := log.Checkpoint.Tree.N; from > size {
			return errPastEnd(from, size)
		}
		a, err := log.Search(cmd.Context(), question.Question, from, *undecided, printer.show)
		if bar.clear(); err == nil {
			err = printer.close(a.Format)
		}
		if err != nil {
			err = fmt.Errorf("%w\nThe answer is not complete", explainQuery(advisePruned(err)))
		}
		if err := errors.Join(err, saveStatements(stderr, *saveTo, a.Indexes)); err != nil {
			return err
		}
		advice := "--undecided prints them"
		if !log.KindAuthenticated() {
			advice += ". They include any that look like entries of another kind, unless --kind says which this is"
			defer printField(stderr, "read as", "kind "+log.Kind()+" (not authenticated)")
		}
		return question.tell(stderr, a, advice)
	}
	return cmd
}

// openQueries opens a log's checkpoint and its index.
func openQueries(cmd *cobra.Command, location string, settings *trustSettings, o query.Options, bar *progress) (*query.Searcher, error) {
	if err := settings.require(); err != nil {
		return nil, err
	}
	target, err := openLog(cmd, location, settings.keys, bar, nil)
	if err != nil {
		return nil, err
	}
	return newSearcher(cmd, target, settings, o, bar)
}

// newSearcher is [openQueries] for a log that is open already.
func newSearcher(cmd *cobra.Command, target *client.Target, settings *trustSettings, o query.Options, bar *progress) (*query.Searcher, error) {
	o.Trust, o.Keys, o.Progress = settings.trust, settings.keys.Current, bar.set
	o.Notice = func(text string) { bar.tell("%s", text) }
	return query.Open(cmd.Context(), target, o)
}

// saveStatements keeps each statement that an answer rests on.
func saveStatements(stderr io.Writer, path string, indexes []*query.Index) error {
	if path == "" {
		return nil
	}
	if indexes == nil {
		fmt.Fprintf(stderr, "No index was used, so %s isn't written.\n", escape(path))
	}
	for i, x := range indexes {
		name := path
		if i > 0 {
			name = fmt.Sprint(path, ".", i+1)
			fmt.Fprintf(stderr, "The index changed on the way, so the answer rests on %s too.\n", escape(name))
		}
		if err := client.SaveFile(name, x.File, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// explainQuery makes wrong usage of a question that the log's kind can't have, and keeps
// the evidence of a false index.
func explainQuery(err error) error {
	switch err = monitor.KeepEvidence(monitor.EvidencePrefix, err); {
	case errors.As(err, new(query.BadQuestion)):
		return usageError{advise(err, query.ErrPrivate, revealAdvice)}
	case errors.Is(err, search.ErrNotIndexed), errors.Is(err, query.ErrIndexFile), errors.As(err, new(*query.FalseIndex)):
		return fmt.Errorf("%w\nTo read every entry, and do without the index, use `kiln search --scan`", err)
	}
	return err
}
