package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

func newSearchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search LOG_URL_OR_DIR [FIELD=VALUE]",
		Short: "Print every entry that has a term, or a time in a range",
		Long: `Print every match, verified and in order, as tail prints entries. Stderr then says
up to which size the answer is complete. The log's index names the entries to read.
A log with no index is read whole.

The exit status is 0 if the answer is complete, with matches or with none. It is 3
if what was printed is verified, and a match may be missing for a reason that is
given, such as an entry that can't be read for its terms. After 1, the answer is
not complete.`,
		Example: `  kiln search https://example.com/logs/audit user=ann --key log.vkey
  kiln search https://example.com/logs/audit --since 2027-01-15 --until 2027-01-16 --key log.vkey
  kiln search https://example.com/logs/ct domain=example.com --since 7d --key log.vkey --json`,
		Args: takes(2, "LOG_URL_OR_DIR"),
	}
	settings, asJSON, question, flags := trustFlags(cmd), jsonFlag(cmd), questionFlags(cmd), cmd.Flags()
	var o query.Options
	flags.BoolVar(&o.SkipIndex, "scan", false, "read every entry, and not the index; any field of JSON can then be asked for")
	fromText := flags.String("from", "0", "search only the entries from index `N` on, as for a pruned log")
	undecided := flags.Bool("undecided", false, "print the entries that can't be read for the term, in place of the matches")
	saveTo := flags.String("save-statement", "", "keep the index's statement in `FILE`, for audit's --statement")
	archiveFlag(cmd)
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
		q, err := question(args[1:])
		if err != nil {
			return err
		}
		from, err := parseIndex("--from", *fromText)
		switch {
		case err != nil:
			return err
		case flags.Changed("save-statement") && (o.SkipIndex || q.Term == ""):
			return usagef("--save-statement needs a term, and doesn't go with --scan")
		}
		bar := newProgress(stderr, "entries")
		defer bar.clear()
		o.Expect = from
		log, err := openQueries(cmd, args[0], settings, o, bar)
		if err != nil {
			return err
		}
		if size := log.Checkpoint.Tree.N; from > size {
			return errPastEnd(from, size)
		}
		s, err := log.Search(ctx, q, from)
		if err != nil {
			return explainSearch(err)
		}
		if q.Term != "" && log.NoIndex != nil {
			fmt.Fprintf(stderr, "Reading every entry, as %s.\n", escape(log.NoIndex.Error()))
		}
		s.Show = showPast(bar, cmd, *asJSON, s.Format)
		if *undecided {
			s.Shown = search.Undecided
		}
		err = s.Run(ctx)
		bar.clear()
		if saveErr := saveStatements(stderr, *saveTo, s.Indexes); err != nil || saveErr != nil {
			return errors.Join(explainSearch(err), saveErr)
		}
		tellAnswer(stderr, s.Answer)
		advice := "--undecided prints them"
		if !log.KindAuthenticated() {
			advice += ". They include any that look like entries of another kind, unless --kind says which this is"
		}
		return errors.Join(errUndecided(s.Answer, advice), errStale(log, s.Answer))
	}
	return cmd
}

// openQueries opens a log's checkpoint and its index.
func openQueries(cmd *cobra.Command, location string, settings *trustSettings, o query.Options, bar *progress) (_ *query.Log, err error) {
	if o.Trust, err = settings.require(); err != nil {
		return nil, err
	}
	o.Keys, o.Progress = settings.verifierKeys(), bar.set
	target, err := openTrusted(cmd, location, settings, bar)
	if err != nil {
		return nil, err
	}
	return query.Open(cmd.Context(), target, o)
}

// showPast returns what prints entries as tail does, past a progress bar.
func showPast(bar *progress, cmd *cobra.Command, asJSON bool, format kind.Format) client.Visit {
	show := withRemarks(cmd.ErrOrStderr(), entryPrinter(cmd.OutOrStdout(), asJSON))(format)
	sharesScreen := isTerminal(cmd.OutOrStdout())
	return func(first int64, leaves []kind.Leaf) error {
		if sharesScreen || slices.ContainsFunc(leaves, func(leaf kind.Leaf) bool { return leaf.Remarks != nil }) {
			bar.clear()
		}
		return show(first, leaves)
	}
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
		if err := saveFile(name, x.File); err != nil {
			return err
		}
	}
	return nil
}

// errStale returns a [shortAnswer] if the index shows that the checkpoint is an old one.
func errStale(log *query.Log, a query.Answer) error {
	if log.Index == nil || log.Index.Tree.N <= a.Size || a.After != nil {
		return nil
	}
	return shortf("the index shows that the log has reached size %d, and the checkpoint that was served has only %d; a cache may be holding it, so try again", log.Index.Tree.N, a.Size)
}

func explainSearch(err error) error {
	err = explainQuery(err)
	switch {
	case err == nil, errors.As(err, new(usageError)):
		return err
	case errors.Is(err, search.ErrNotIndexed):
		return fmt.Errorf("%w. To read every entry for it, add --scan", err)
	case errors.Is(err, query.ErrIndexFile), errors.As(err, new(*query.False)):
		return fmt.Errorf("%w\nThe answer is not complete. To do without the index, add --scan", err)
	}
	return fmt.Errorf("%w\nThe answer is not complete", advisePruned(err))
}
