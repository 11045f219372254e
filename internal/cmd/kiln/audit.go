package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/monitor"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/search"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit LOG_URL_OR_DIR",
		Short: "Check every entry and tile of a log",
		Long: `Check the checkpoint's signatures, every tile against its root, and every entry
against its tile. The first bad entry or tile is named, or all the partial tiles
if any of them may be the bad one. Those of earlier checkpoints aren't read. A pruned
log fails, as pruning looks like loss, and the error gives the --from that it needs.

An events log's times must never go back. A rekor log's signatures are checked, and
a CT log's precertificates and issuers. An entry that is only odd passes with a
remark: --json counts those, and lists the first 1,000. If the log has a search
index and you give its Ed25519 key, that is built again and compared, and a false
statement is saved as evidence.

In a trail, an erasure or an expiry must account for each body that is gone, and none
may be served ten minutes after its erasure. A segment of the index from before an
erasure within it can't be checked, and gives exit status 3.

With --state, audit is a monitor. FILE keeps the last checkpoint that passed, and
the next run checks that the log grew from it, and reads the new entries. It also
reads 256 MiB of the old ones again, in rotation, and says which. On a fork or a
rollback, FILE stays as it is, and both signed checkpoints are saved as
FILE.<size>-<root>.checkpoint.`,
		Example: `  kiln audit https://example.com/logs/demo --key log.vkey
  kiln audit https://example.com/logs/demo --key log.vkey --from 256
  kiln audit .kiln/public/logs/demo --key log.vkey
  kiln audit https://example.com/logs/demo --policy log.policy --state demo.state
  kiln audit https://example.com/logs/demo --key log.vkey --export ann.export`,
		Args: takes(1, "LOG_URL_OR_DIR"),
	}
	var audit monitor.Audit
	settings, asJSON, flags := trustFlags(cmd), jsonFlag(cmd), cmd.Flags()
	state := flags.String("state", "", "resume from the checkpoint and the cursor in `FILE`, and update it")
	fromText := flags.String("from", "0", "check only the entries from index `N` on, as for a pruned log")
	flags.String("statement", "", "also check the statement that search saved in `FILE`")
	flags.String("export", "", "also check the statement of the export in `FILE`")
	flags.BoolVar(&audit.Options.SkipIndex, "no-index", false, "leave the published search index unchecked")
	readerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		audit.From, err = parseIndex("--from", *fromText)
		if err := cmp.Or(err, settings.require()); err != nil {
			return err
		}
		audit.Options.Trust, audit.Options.Keys = settings.trust, settings.keys.Current
		// A retired key may have signed a statement that the user has, but not the published one.
		if audit.Statements, err = readStatements(cmd, slices.Concat(audit.Options.Keys, settings.keys.Retired)); err != nil {
			return err
		}
		if *state != "" {
			if audit.State, err = openStateFile(*state); err != nil {
				return err
			}
			defer audit.State.Close()
		}
		bar := newProgress(cmd.ErrOrStderr(), "entries")
		log, err := openLog(cmd, args[0], settings.keys, bar, nil)
		if err != nil {
			return err
		}
		audit.OnProgress, audit.OnRemarks = bar.show, bar.tellRemarks
		report, err := audit.Run(cmd.Context(), log)
		bar.clear()
		switch {
		case errors.Is(err, monitor.ErrPastEnd):
			return errPastEnd(audit.From, report.Checkpoint.Tree.N)
		case errors.Is(err, monitor.ErrBadIndex), errors.Is(err, query.ErrIndexFile):
			return fmt.Errorf("%w. To check only the entries, add --no-index", err)
		case err != nil:
			return advisePruned(err)
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), joinedObjects{report, reportCheckpoint(report.Checkpoint)})
		default:
			printAudit(cmd.OutOrStdout(), report, log.Kind.Checks)
		}
		if i := slices.IndexFunc(report.Indexes, func(x monitor.IndexReport) bool { return x.Outdated }); err == nil && i >= 0 {
			return shortf("the entries are sound, and the index (%s) is only partly checked: %s", report.Indexes[i].Source, report.Indexes[i].Why)
		}
		return err
	}
	return cmd
}

// readStatements returns the statements in the files of --statement and --export.
func readStatements(cmd *cobra.Command, keys []string) (statements []monitor.Statement, _ error) {
	for _, flag := range []string{"statement", "export"} {
		if path := cmd.Flag(flag).Value.String(); path != "" {
			file, err := readStatement(cmd, flag, path)
			statement := monitor.Statement{Source: path}
			if err == nil {
				statement.Index, err = query.OpenIndex(file, keys)
			}
			if err != nil {
				return nil, fmt.Errorf("--%s %s: %w", flag, path, err)
			}
			statements = append(statements, statement)
		}
	}
	return statements, nil
}

func readStatement(cmd *cobra.Command, flag, path string) ([]byte, error) {
	if flag == "statement" {
		return config.ReadText(path, search.MaxStatementBytes)
	}
	input, err := openInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return query.ExportedStatement(input)
}

// printAudit prints a report. checks describes what the log's kind checks in each entry.
func printAudit(w io.Writer, r monitor.Report, checks string) {
	switch {
	case r.From > r.ResumedAt:
		fmt.Fprintf(w, "OK: checked %s, from index %d on. The %s before were not read.\n", count(r.Checked, "entry", "entries"), r.From, humanize.Comma(r.From-r.ResumedAt))
	case r.Reread != nil:
		fmt.Fprintf(w, "OK: checked %s. The log is consistent with its checkpoint of size %d.\n", count(r.Checked, "new entry", "new entries"), r.From)
	default:
		fmt.Fprintf(w, "OK: checked %s.\n", count(r.Checked, "entry", "entries"))
	}
	if r.Reread != nil && r.Reread.Of > 0 {
		printField(w, "read again", describeCoverage(*r.Reread, r.ResumedAt-r.Reread.Of))
	}
	reportCheckpoint(r.Checkpoint).print(w)
	if !r.KindAuthenticated {
		printField(w, "kind", r.Kind+" (not authenticated)")
	}
	printField(w, "checked", checks)
	if r.Erased+r.Expired > 0 {
		printField(w, "gone", fmt.Sprintf("%s erased and %s expired, each accounted for", humanize.Comma(r.Erased), humanize.Comma(r.Expired)))
	}
	if r.Remarked > 0 {
		printField(w, "remarks", "on "+count(r.Remarked, "entry", "entries"))
	}
	for _, x := range r.Indexes {
		switch {
		case x.Why == "":
			printField(w, "index", fmt.Sprintf("%s: its statement is true, up to size %d", x.Source, x.Size))
		case x.Checked == 0:
			printField(w, "index", fmt.Sprintf("%s: not checked: %s", x.Source, x.Why))
		default:
			printField(w, "index", fmt.Sprintf("%s: checked for only %s of %s entries: %s", x.Source, humanize.Comma(x.Checked), humanize.Comma(x.Size), x.Why))
		}
		printField(w, "note", x.Note)
	}
}

// describeCoverage says which old entries were read again, of those from index from on.
func describeCoverage(c client.Coverage, from int64) string {
	old := count(c.Of, "old entry", "old entries")
	if from > 0 {
		old += fmt.Sprintf(" from index %d on", from)
	}
	if c.Entries == c.Of {
		return "all " + old
	}
	var ranges []string
	for _, r := range c.Ranges {
		ranges = append(ranges, fmt.Sprintf("%d to %d", r.Start, r.End-1))
	}
	return fmt.Sprintf("%s of %s (%.1f MiB): %s. Later runs read the other %s.", humanize.Comma(c.Entries), old, float64(c.Bytes)/(1<<20), strings.Join(ranges, " and "), humanize.Comma(c.Of-c.Entries))
}

// advisePruned names the flag that reads past pruned entries.
func advisePruned(err error) error {
	pruned, ok := errors.AsType[*client.PrunedError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, monitor.ErrCannotResume):
		return fmt.Errorf("%w; keep that file, and start another with --from %d", err, pruned.First)
	}
	return fmt.Errorf("%w. If it is meant to prune, give --from %d", err, pruned.First)
}

func errPastEnd(from, size int64) error {
	return fmt.Errorf("--from %d is past the end of the log, which has %s", from, count(size, "entry", "entries"))
}

// openStateFile opens the file of --state.
func openStateFile(path string) (*client.StateFile, error) {
	file, err := client.OpenState(path)
	if errors.Is(err, client.ErrNotPlainFile) {
		return nil, usagef("--state needs a plain file, and %s isn't one", path)
	}
	return file, err
}
