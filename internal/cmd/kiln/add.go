package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os/signal"
	"slices"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
)

// An adding is one run of `kiln add`.
type adding struct {
	*writing
	input          client.Input
	options        client.AddOptions
	digest, proof  bool
	state, inDoubt string
	reported       int64
}

// An addReport is one added entry, as JSON.
type addReport struct {
	Index     int64  `json:"index"`
	LeafHash  string `json:"leaf_hash,omitempty"`
	File      string `json:"file"`
	Line      int64  `json:"line,omitempty"`
	Duplicate *bool  `json:"duplicate,omitempty"`
	attributionReport
}

func newAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add LOG_URL [FILE...]",
		Short: "Add entries to a log",
		Long: `Add each FILE, or the standard input, as an entry, byte for byte, and print one
index for each entry, in the input's order, which is the log's too. A repeat gets
its first index, and is counted on stderr. Entries are permanent, unless the
log is a trail, and public unless it is private.

Requests are retried for up to 5 minutes, and a retry never logs an entry twice.
With --state, nor does a second run: it resumes where the first one stopped,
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
	a, flags := &adding{writing: writerFlags(cmd)}, cmd.Flags()
	flags.BoolVar(&a.input.Lines, "lines", false, "add each line as an entry, without its line end; skip blank lines")
	flags.BoolVar(&a.digest, "digest", false, "add each file's SHA-256 and base name, as sha256sum prints them")
	flags.BoolVar(&a.proof, "proof", false, "save each file's proof as FILE"+proofSuffix)
	flags.IntVar(&a.options.Parallel, "parallel", 1, "keep `N` batches in flight; with more than 1, the log's order may not be the input's")
	flags.BoolVar(&a.options.SkipBad, "skip-bad", false, "with --lines, report a line that is too long or holds NUL, and go on")
	flags.StringVar(&a.state, "state", "", "keep progress in `FILE`, so that a second run resumes and logs nothing twice")
	flags.StringVar(&a.inDoubt, "in-doubt", "", "with --state, `skip|resend` an unanswered batch that the log can no longer be asked about")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if a.input.Files = args[1:]; len(args) == 1 {
			a.input.Files = []string{stdinName}
		}
		return a.advise(a.run(args[0]))
	}
	return cmd
}

func (a *adding) run(location string) error {
	in := &a.input
	switch {
	case in.Lines && (a.digest || a.proof):
		return usagef("--digest and --proof work on whole files, so they don't go with --lines; `kiln prove --index` proves a line")
	case a.proof && slices.Contains(in.Files, stdinName):
		return usagef("--proof saves a proof beside each FILE, so it needs a file, not the standard input")
	case a.options.Parallel < 1 || a.options.Parallel > client.MaxParallel:
		return usagef("--parallel must be from 1 to %d", client.MaxParallel)
	case a.options.SkipBad && !in.Lines:
		return usagef("--skip-bad skips lines, so it needs --lines")
	case a.state != "" && a.options.Parallel > 1:
		return usagef("--state follows one batch at a time, so it doesn't go with --parallel")
	case a.inDoubt != "" && (a.state == "" || a.inDoubt != client.SkipInDoubt && a.inDoubt != client.ResendInDoubt):
		return usagef("--in-doubt needs --state, and is either skip or resend")
	case in.Includes(a.state):
		return usagef("--state names %s, which is an input; give it a file of its own", a.state)
	}
	if err := a.connect(location); err != nil {
		return err
	}
	defer a.bar.clear()
	add, k := a.addBatches, a.log.Kind
	in.Open = func(name string) (io.ReadCloser, error) { return openInput(a.cmd, name) }
	in.Document = func(name string) {
		a.bar.tell("warning: %s is JSON that is spread over several lines, and --lines makes an entry of each line. Without --lines a document is one entry, and `jq -c` puts each event on a line.", name)
	}
	in.MaxFile, in.Growing = k.Format.Layout().MaxEntry(), a.state != ""
	switch {
	case k.Program != nil:
		return fmt.Errorf("this is a %s log, which takes its entries from %s; `kiln setup` writes the files for that", a.log.KindName, k.Program.Name)
	case k.Files != nil && (in.Lines || a.digest || a.proof || a.state != ""):
		return usagef("this is a %s log, which takes a %s in each FILE; leave out --lines, --digest, --proof and --state", a.log.KindName, k.Files.Noun)
	case k.Files != nil:
		add, in.MaxFile = a.submitFiles, 1<<20
	case a.settings.given() && !a.proof && !a.asJob:
		return usagef("--key and --policy check the proofs that --proof saves; add --proof, or leave them out")
	case a.digest:
		in.Digest = func(name string) ([]byte, error) {
			f, err := hashFile(a.cmd, name)
			return f.Entry(true), err
		}
	}
	if err := in.Check(); err != nil {
		return err
	}
	if slices.Contains(in.Files, stdinName) && isTerminal(a.cmd.InOrStdin()) {
		a.bar.tell("Reading from the terminal. Ctrl-D ends the input.")
	}
	return add()
}

// advise adds to an error what to do about it.
func (a *adding) advise(err error) error {
	wait, full := client.DailyLimitWait(err)
	bad := errors.As(err, new(client.BadEntry))
	switch {
	case full && a.state != "":
		return fmt.Errorf("%w\nThe log takes more in %s; run this again then, and it carries on", err, wait)
	case full:
		return fmt.Errorf("%w\nThe log takes more in %s; add what got no index then", err, wait)
	case errors.Is(err, client.ErrInDoubt):
		return fmt.Errorf("%w\nOnce `kiln status` shows that the log has caught up, look with `kiln tail --from`. Then run this again with --in-doubt skip if they are there, or --in-doubt resend if they aren't or the log has dedup", err)
	case bad && a.input.Lines:
		return fmt.Errorf("%w; correct the line, or leave such lines out with --skip-bad", err)
	case bad && a.log.Kind.Files != nil:
		return fmt.Errorf("%w; check that it is a %s", err, a.log.Kind.Files.Noun)
	case bad:
		return fmt.Errorf("%w; use --digest for its SHA-256, or --lines to add each of its lines", err)
	}
	return a.adviseOnToken(err)
}

// addBatches adds to a log that takes batches of bytes.
func (a *adding) addBatches() (err error) {
	ctx, private := a.cmd.Context(), a.log.About.Private
	// A wrong key must show before anything is logged for good.
	if a.settings.given() && private {
		err = a.log.CheckListed(a.settings.keys.Current)
	} else if a.settings.given() {
		_, err = a.log.Checkpoint(ctx, a.settings.trust, 0)
	}
	if err != nil {
		return err
	}
	a.options.MaxHeader, a.options.Layout, a.options.Report = a.log.Kind.Bytes.MaxHeader, a.log.Kind.Layout(), a.report
	a.options.Proofs = a.proof && (private || a.options.Layout.Bodies)
	if a.state != "" {
		file, err := openStateFile(a.state)
		if err != nil {
			return err
		}
		defer file.Close()
		if a.options.Journal, err = client.OpenJournal(ctx, file, a.log, a.writer); err != nil {
			return err
		}
		a.options.Journal.InDoubt = a.inDoubt
	}
	// A closed pipe would otherwise end the process before it says what was added.
	_, stop := signal.NotifyContext(ctx, syscall.SIGPIPE)
	defer stop()

	tally, err := a.writer.Add(ctx, a.input.Entries, a.options)
	a.summarise(tally, err)
	return err
}

func (a *adding) report(added []client.Added, skipped []client.Entry) error {
	for _, e := range skipped {
		a.bar.tell("Skipped: %v.", e.Bad)
	}
	if isTerminal(a.cmd.OutOrStdout()) {
		a.bar.clear()
	}
	// The buffer keeps a write's error for Flush.
	out := bufio.NewWriter(a.cmd.OutOrStdout())
	for _, e := range added {
		if *a.asJSON {
			report := addReport{e.Index, "", e.Name, e.Line, e.Duplicate, reportAttribution(a.log.Kind.Format, e.Header)}
			if hash := kind.LeafHash(a.log.Kind.Format, e.Header, e.Data); hash != (tlog.Hash{}) {
				report.LeafHash = fmt.Sprintf("%x", hash[:])
			}
			_ = printJSON(out, report)
		} else {
			fmt.Fprintln(out, e.Index)
		}
	}
	if err := out.Flush(); err != nil {
		return fmt.Errorf("printing the indexes: %w", err)
	}
	a.reported += int64(len(added))
	switch done, total := a.input.Progress(); {
	case a.proof && len(added) > 0:
		return a.saveProofs(added)
	case !a.input.Lines:
		a.bar.set(a.reported, int64(len(a.input.Files)))
	case total > 0 || !isTerminal(a.cmd.InOrStdin()):
		a.bar.show(a.reported, float64(done), float64(total))
	}
	return nil
}

func (a *adding) saveProofs(added []client.Added) error {
	// A proof shows its entry's hash, and may hold its name, its writer and its time.
	mode := fs.FileMode(0o644)
	if a.log.About.Private {
		mode = 0o600
	}
	proofs, err := a.log.ProveAdded(a.cmd.Context(), a.settings.trust, added)
	for i, e := range added {
		if err == nil {
			if a.digest {
				proofs[i].Extra = slices.Concat(e.Header, e.Data)
			}
			err = client.SaveFile(e.Name+proofSuffix, proofs[i].Text(), mode)
		}
		if err != nil {
			return fmt.Errorf("%s is logged, but no proof was saved for it or for any later file (`kiln prove` can get them): %w", e.Name, err)
		}
	}
	return nil
}

// summarise tells on stderr what the printed indexes don't show, such as repeats and skipped lines.
func (a *adding) summarise(t client.Tally, err error) {
	var remarks string
	remark := func(n int64, one, many string) {
		if n > 0 {
			remarks += " " + count(n, one, many)
		}
	}
	remark(t.Duplicates, "repeat was in the log already, and got its first index.", "repeats were in the log already, and got their first indexes.")
	remark(t.Bad, "bad line was skipped.", "bad lines were skipped.")
	remark(t.Blank, "blank line was skipped.", "blank lines were skipped.")
	remark(t.Earlier, "entry was done by an earlier run.", "entries were done by earlier runs.")
	if t.Unanswered > 0 {
		remarks += fmt.Sprintf(" %s more, from %s on, got no answer and may still be logged.", humanize.Comma(t.Unanswered), t.FirstUnanswered)
	}
	if t.Unanswered > 0 && a.state != "" {
		remarks += " The next run with this --state settles them."
	}
	if t.Unended != "" && err == nil {
		remarks += " " + t.Unended + " was not added: it has no line end, so it may be half written. End it, and run this again."
	}
	if remarks != "" || err != nil && t.New > 0 {
		a.bar.tell("Added %s%s", count(t.New, "entry.", "entries."), remarks)
	} else if err == nil && t.New == 0 {
		a.bar.tell("Added nothing: the input is empty.")
	}
}

// submitFiles adds to a log that takes one file a request, and signs its answer.
func (a *adding) submitFiles() error {
	k, keys, out := a.log.Kind, a.settings.keys.Current, a.cmd.OutOrStdout()
	if !a.settings.given() {
		keys = a.log.About.Keys
		a.bar.tell("warning: each SCT is checked with a key that the log itself gave; --key pins it")
	}
	submit, err := k.Files.Submitter(a.writer, keys)
	if err != nil {
		return err
	}
	for e, err := range a.input.Entries {
		if err != nil {
			return err
		}
		s, err := submit(a.cmd.Context(), e.Data)
		if err == nil && *a.asJSON {
			report := addReport{Index: s.Index, LeafHash: fmt.Sprintf("%x", s.LeafHash[:]), File: e.Name}
			err = printJSON(out, joinedObjects{report, map[string]json.RawMessage{"sct": s.Answer}})
		} else if err == nil {
			_, err = fmt.Fprintln(out, s.Index)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	return nil
}
