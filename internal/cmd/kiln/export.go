package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export LOG_URL_OR_DIR [FIELD=VALUE]",
		Short: "Write the matches, and the proof that none is missing",
		Long: `Write one file, on stdout, that anyone with the log's key can check offline with
"kiln verify --export". It holds every match up to the size of the log's index.
A range of time, in an events log, also takes the two entries next to it, whole.

The exit status is 0 if it is complete. It is 3, as it will be for the verifier, if
the file is sound, and an entry is undecided or the index hasn't reached one that
could match. Stdout gets nothing until the whole file has been checked.`,
		Example: `  kiln export https://example.com/logs/audit user=ann --key log.vkey > ann.export
  kiln export https://example.com/logs/audit --since 2027-01-15 --until 2027-01-16 --key log.vkey > day.export`,
		Args: takes(2, "LOG_URL_OR_DIR"),
	}
	settings, question := trustFlags(cmd), questionFlags(cmd)
	unread := cmd.Flags().Bool("with-unread", false, "put in the entries that the index couldn't read, so that the verifier can look at them")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
		q, err := question(args[1:])
		if err != nil {
			return err
		}
		if isTerminal(cmd.OutOrStdout()) {
			return usagef("an export is a file; add `> FILE` to the command")
		}
		bar := newProgress(stderr, "entries")
		defer bar.clear()
		log, err := openQueries(cmd, args[0], settings, query.Options{SkipIndex: q.Term == ""}, bar)
		if err != nil {
			return err
		}
		file, discard, err := newSpool()
		if err != nil {
			return err
		}
		defer discard()
		if log, err = log.Export(ctx, query.Export{Question: q, Unread: *unread}, file); err != nil {
			return explainQuery(err)
		}
		// What is said of the file is what its reader will be told.
		a, err := exportVerifier(settings.trust, settings).Verify(ctx, fromStart(file), nil)
		if err != nil {
			return fmt.Errorf("the export wouldn't verify: %w", err)
		}
		later, err := log.Later(ctx, a)
		if err != nil {
			return explainQuery(err)
		}
		bar.clear()
		if _, err := io.Copy(cmd.OutOrStdout(), fromStart(file)); err != nil {
			return fmt.Errorf("the export was cut short: %w", err)
		}
		tellAnswer(stderr, a)
		tellReveals(stderr, a, *unread)
		advice := "--with-unread would put them in for the verifier to see"
		if *unread {
			advice = "They are in the export"
		}
		err = errors.Join(errUndecided(a, advice), errUncovered(a, "export again once the index has caught up"))
		if later > 0 {
			err = errors.Join(err, shortf("the export leaves out %s that the index hasn't reached", count(later, "possible match", "possible matches")))
		}
		return err
	}
	return cmd
}

func exportVerifier(trust client.Trust, settings *trustSettings) query.Verifier {
	return query.Verifier{Trust: trust, Keys: settings.verifierKeys(), Kinds: clients.All()}
}

func tellReveals(w io.Writer, a query.Answer, unread bool) {
	printField(w, "reveals", "the hashes of other entries, which can confirm a guess at one")
	if a.Term != "" {
		printField(w, "reveals", "the indexed fields, and hashes of other terms with their entries' indexes, which can confirm a guess at a term")
	}
	if a.Term != "" && unread {
		printField(w, "reveals", "each entry that the index couldn't read, whole")
	}
	for _, neighbour := range []*query.Neighbour{a.Before, a.After} {
		if neighbour != nil {
			printField(w, "reveals", fmt.Sprintf("entry %d, whole, as a neighbour of the range of time", neighbour.Index))
		}
	}
}

// newSpool returns a temporary file that only this user can read.
func newSpool() (file *os.File, discard func(), err error) {
	if file, err = os.CreateTemp("", "kiln-export-*"); err != nil {
		return nil, nil, fmt.Errorf("%w; set $TMPDIR to a folder with room for the export", err)
	}
	// Where an open file can lose its name, not even a crash leaves it behind.
	named := os.Remove(file.Name()) != nil
	return file, func() {
		_ = file.Close()
		if named {
			_ = os.Remove(file.Name())
		}
	}, nil
}

func fromStart(file io.ReaderAt) io.Reader { return io.NewSectionReader(file, 0, 1<<62) }
