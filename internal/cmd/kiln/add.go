package main

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
)

// An adding is one run of `kiln add`.
type adding struct {
	cmd                  *cobra.Command
	files                []string
	lines, digest, proof bool
	skipBad              bool
	parallel             int
	state, audience      string
	asJSON               *bool
	settings             *trustSettings

	// asJob means that the token is that of a job in GitHub Actions.
	asJob  bool
	trust  client.Trust
	log    *client.Target
	writer *client.Writer
	bar    *progress
}

func newAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add LOG_URL [FILE...]",
		Short: "Add entries to a log",
		Long: `Add each FILE, or the standard input, as an entry, byte for byte, and print one
index for each entry, in the input's order, which is the log's too. A repeat gets
its first index, and is counted on stderr. Entries are permanent, and public unless
the log is private.

Requests are retried for up to 5 minutes, and a retry never logs an entry twice.
With --state, nor does a second run: it carries on where the first one stopped,
and adds what the input has gained since.

The writer's token comes from $` + tokenVariable + ` or --token-file. With neither, a job in
GitHub Actions gets its own, for the origin of --key or for --audience.

For a CT log, each FILE is a PEM chain, leaf first. Its SCT is checked, and --json
prints it.`,
		Example: `  kiln add https://example.com/logs/demo hello.txt
  kiln add https://example.com/logs/demo --lines events.txt
  kiln add https://example.com/logs/demo --lines --skip-bad --state events.state events.txt
  kiln add https://example.com/logs/releases --digest --proof --token-file ci.token app.tar.gz
  kiln add https://ct.example.com/logs/ct2027h1 chain.pem --key ct.vkey`,
		Args: takes(math.MaxInt, "LOG_URL"),
	}
	a := &adding{cmd: cmd, asJSON: jsonFlag(cmd), settings: trustFlags(cmd)}
	token := tokenFlag(cmd)
	cmd.Flags().BoolVar(&a.lines, "lines", false, "add each line as an entry, without its line end; skip blank lines")
	cmd.Flags().BoolVar(&a.digest, "digest", false, "add each file's SHA-256 and base name, as sha256sum prints them")
	cmd.Flags().BoolVar(&a.proof, "proof", false, "save each file's proof as FILE"+proofSuffix)
	cmd.Flags().IntVar(&a.parallel, "parallel", 1, "keep `N` batches in flight; with more than 1, the log's order may not be the input's")
	cmd.Flags().BoolVar(&a.skipBad, "skip-bad", false, "with --lines, report a line that is too long or holds NUL, and go on")
	cmd.Flags().StringVar(&a.state, "state", "", "keep progress in `FILE`, so that a second run carries on and logs nothing twice")
	cmd.Flags().StringVar(&a.audience, "audience", "", "in GitHub Actions, get the job's token for `AUDIENCE` (default: the origin of --key)")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.files = args[1:]
		if len(a.files) == 0 {
			a.files = []string{stdinName}
		}
		switch {
		case a.lines && (a.digest || a.proof):
			return usagef("--digest and --proof work on whole files, so they don't go with --lines; `kiln prove --index` proves a line")
		case a.proof && slices.Contains(a.files, stdinName):
			return usagef("--proof saves a proof beside each FILE, so it needs a file, not the standard input")
		case a.parallel < 1 || a.parallel > client.MaxParallel:
			return usagef("--parallel must be from 1 to %d", client.MaxParallel)
		case a.skipBad && !a.lines:
			return usagef("--skip-bad skips lines, so it needs --lines")
		case a.state != "" && a.parallel > 1:
			return usagef("--state follows one batch at a time, so it doesn't go with --parallel")
		}
		a.bar = newProgress(cmd.ErrOrStderr(), "entries")
		defer a.bar.clear()
		if err := a.connect(args[0], token); err != nil {
			return a.advise(err)
		}
		if with := a.log.Kind.AddWith; with != "" {
			return fmt.Errorf("this is a %s log, which takes its entries from %s; `kiln setup` writes the files for that", a.log.KindName, with)
		}
		add := a.addEntries
		if a.log.Kind.Submitter != nil {
			add = a.submitFiles
		}
		return a.advise(add())
	}
	return cmd
}

// advise adds what to do about a log's refusal.
func (a *adding) advise(err error) error {
	if wait, full := client.FullFor(err); full {
		again := "add what got no index then"
		if a.state != "" {
			again = "run this again then, and it carries on"
		}
		return fmt.Errorf("%w\nThe log takes more in %s; %s", err, wait, again)
	}
	switch {
	case !client.Unauthorized(err), a.log != nil && errors.Is(err, client.ErrNotReader):
		return err
	case a.asJob:
		return fmt.Errorf("%w\nThat was this job's token from GitHub Actions. Compare the issuer, audience and claims of the log's oidc writer with the job's", err)
	}
	// Even a private log's log.json is a matter of the writer's token here.
	return fmt.Errorf("%s\nPut a token that the log's config lists in $%s, or name a file that holds it with --token-file. In GitHub Actions, a job with `id-token: write` needs only --key", err.Error(), tokenVariable)
}

func (a *adding) connect(location string, readToken func() (string, error)) error {
	given, err := readToken()
	if err != nil {
		return err
	}
	if a.trust, err = a.settings.load(); err != nil {
		return err
	}
	token := client.FixedToken(given)
	if token == nil {
		token = a.jobToken()
		a.asJob = token != nil
	}
	if a.audience != "" && token == nil {
		return usagef("--audience is for a job's own token in GitHub Actions, and $%s isn't set; give the job `permissions: id-token: write`", actionsURLVariable)
	}
	if a.log, err = openLogAs(a.cmd, location, a.settings.verifierKeys(), a.bar, token); err != nil {
		return err
	}
	if a.writer, err = a.log.WriterWith(a.log.About, token); err != nil {
		return err
	}
	if slices.Contains(a.files, stdinName) && isTerminal(a.cmd.InOrStdin()) {
		a.tell("Reading from the terminal. Ctrl-D ends the input.")
	}
	return nil
}

// tell prints a line on stderr.
func (a *adding) tell(format string, args ...any) {
	a.bar.clear()
	fmt.Fprintln(a.cmd.ErrOrStderr(), escape(fmt.Sprintf(format, args...)))
}
