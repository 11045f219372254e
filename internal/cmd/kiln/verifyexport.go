package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client/query"
)

// withExports gives verify its second form, which checks an export.
func withExports(cmd *cobra.Command, settings *trustSettings, asJSON *bool) *cobra.Command {
	flags, checkArgs, verifyFile := cmd.Flags(), cmd.Args, cmd.RunE
	path := flags.String("export", "", "check the export in `FILE`, or - for stdin, and print its matches")
	question := questionFlags(cmd)
	for _, other := range []string{"proof", "writer", "identity", "name"} {
		cmd.MarkFlagsMutuallyExclusive("export", other)
	}
	timed := func() bool { return flags.Changed("since") || flags.Changed("until") }
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case *path != "" && len(args) == 0 && !timed():
			return errors.New("nothing signs an export's question, so give the question that you asked: a term, as FIELD=VALUE, and any --since and --until")
		case *path != "":
			return takes(1)(cmd, args)
		case timed():
			return errors.New("--since and --until go only with --export")
		}
		return checkArgs(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" {
			return verifyFile(cmd, args)
		}
		wanted, err := question(args)
		if err != nil {
			return err
		}
		return verifyExport(cmd, *path, wanted, settings, *asJSON)
	}
	return cmd
}

// verifyExport prints only once all of an export has passed. It prints from a copy,
// which nobody can change in between.
func verifyExport(cmd *cobra.Command, path string, wanted query.Question, settings *trustSettings, asJSON bool) error {
	if _, err := settings.require(); err != nil {
		return err
	}
	input, err := openInput(cmd, path)
	if err != nil {
		return err
	}
	defer input.Close()
	copied, discard, err := newSpool()
	if err != nil {
		return err
	}
	defer discard()
	ctx, verifier := cmd.Context(), exportVerifier(settings.trustSaved, settings)
	a, err := verifier.Verify(ctx, io.TeeReader(input, copied), nil)
	if err != nil {
		return fmt.Errorf("bad export %s: %w", inputName(path), err)
	}
	if !a.Answers(wanted) {
		return fmt.Errorf("the export answers another question: %s, where you require %s", describeQuestion(a.Question), describeQuestion(wanted))
	}
	if _, err := verifier.Verify(ctx, fromStart(copied), showPast(new(progress), cmd, asJSON, a.Format)); err != nil {
		return fmt.Errorf("%w\nThe answer is not complete", err)
	}
	stderr := cmd.ErrOrStderr()
	fmt.Fprint(stderr, "Verified: ")
	tellAnswer(stderr, a)
	settings.tellRetired(stderr, a.Checkpoint)
	return errors.Join(errUndecided(a, "The export has an entry line or a withheld line for each"), errUncovered(a, "ask for a new export"))
}
