package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

const revealAdvice = "For that proof, add --reveal-others"

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export LOG_URL_OR_DIR [FIELD=VALUE...]",
		Short: "Write the matches, and the proof that none is missing",
		Long: `Write one file, on stdout, that anyone with the log's key can check offline with
"kiln verify --export". It holds each entry that has all the terms, up to the
checkpoint that the log's index was built on. If there are later matches, export
waits up to 90 seconds for the index to reach them. It takes no patterns.

The proof that no match is missing shows pages of the index, against which guesses
can be tested, and the two entries next to a range of time. So a private log's export
has only its matches, unless you give --reveal-others.

The exit status is 0 if it is complete. It is 3, as it will be for the verifier, if
the file is sound and a match may be missing: it has only its matches, or an entry is
undecided. Stdout gets nothing until the whole file has been checked.`,
		Example: `  kiln export https://example.com/logs/audit user=ann --key log.vkey > ann.export
  kiln export https://example.com/logs/audit --since 2027-01-15 --until 2027-01-16 --key log.vkey > day.export`,
		Args: takes(math.MaxInt, "LOG_URL_OR_DIR"),
	}
	settings, question := trustFlags(cmd), questionFlags(cmd)
	var options query.ExportOptions
	cmd.Flags().BoolVar(&options.RevealOthers, "reveal-others", false, "in a private log, put in the proof that no match is missing, which shows something of other entries")
	cmd.Flags().BoolVar(&options.WithUnread, "with-unread", false, "put in the entries that the index couldn't read, so that the verifier can look at them")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := question.read(args[1:]); err != nil {
			return err
		}
		if isTerminal(cmd.OutOrStdout()) {
			return usagef("an export is a file; add `> FILE` to the command")
		}
		stderr := cmd.ErrOrStderr()
		bar := newProgress(stderr, "entries")
		defer bar.clear()
		log, err := openQueries(cmd, args[0], settings, query.Options{SkipIndex: question.Terms == nil}, bar)
		if err != nil {
			return err
		}
		a, err := log.Export(cmd.Context(), question.Question, options, cmd.OutOrStdout())
		if bar.clear(); err != nil {
			return explainQuery(err)
		}
		err = question.tell(stderr, a, "An export holds such entries only with --with-unread")
		if a.Later > 0 {
			printField(stderr, "later", "the index has yet to reach "+count(a.Later, "more match", "more matches")+", so export again once it has")
		}
		if a.Unproved != nil {
			return err
		}
		printField(stderr, "reveals", "hashes of other entries, and of their terms if it uses the index, which can confirm a guess at one")
		if a.Terms != nil && options.WithUnread {
			printField(stderr, "reveals", "each entry that the index couldn't read, whole")
		}
		for _, neighbour := range []*query.Neighbour{a.Before, a.After} {
			if neighbour != nil {
				printField(stderr, "reveals", fmt.Sprintf("entry %d, whole, as a neighbour of the range of time", neighbour.Index))
			}
		}
		return err
	}
	return cmd
}

// withExports adds --export to the verify command, which then checks an export and not a proof.
func withExports(cmd *cobra.Command, settings *trustSettings, asJSON *bool) *cobra.Command {
	checkArgs, verifyFile, question := cmd.Args, cmd.RunE, questionFlags(cmd)
	path := cmd.Flags().String("export", "", "check the export in `FILE`, or - for stdin, and print its matches")
	printer := printerFlags(cmd, asJSON)
	for _, other := range []string{"proof", "writer", "identity", "name"} {
		cmd.MarkFlagsMutuallyExclusive("export", other)
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case *path == "" && slices.ContainsFunc([]string{"since", "until", "time-field", "verbose", "csv", "fields"}, cmd.Flags().Changed):
			return errors.New("a range of time, --verbose, --csv and --fields go only with --export")
		case *path == "":
			return checkArgs(cmd, args)
		case len(args) == 0 && !question.Timed():
			return errors.New("nothing signs an export's question, so give the question that you asked: its terms, as FIELD=VALUE, and any --since and --until")
		case question.relative:
			return errors.New("an export's range of time is fixed, so give the exact times that `kiln export` printed, and not how long ago")
		}
		return cmp.Or(question.read(args), printer.open(newProgress(cmd.ErrOrStderr(), ""), false))
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" {
			return verifyFile(cmd, args)
		}
		if err := settings.require(); err != nil {
			return err
		}
		input, err := openInput(cmd, *path)
		if err != nil {
			return err
		}
		defer input.Close()
		verifier := query.Verifier{Trust: advising(settings.keys.TrustSaved), Keys: settings.keys.Current, RetiredKeys: settings.keys.Retired, Kinds: clients.All()}
		a, err := verifier.Verify(cmd.Context(), input, question.Question, printer.show)
		if errors.As(err, new(query.BadQuestion)) {
			return usageError{err}
		} else if err != nil {
			return err
		} else if err := printer.close(a.Format); err != nil {
			return err
		}
		fmt.Fprint(cmd.ErrOrStderr(), "Verified: ")
		defer settings.tellRetired(cmd.ErrOrStderr(), a.Checkpoint)
		return question.tell(cmd.ErrOrStderr(), a, "The export has an entry line or a withheld line for each")
	}
	return cmd
}
