package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit LOG_URL_OR_DIR",
		Short: "Check every entry and tile of a log",
		Long: `Check the checkpoint's signatures, every tile against its root, and every entry
against its tile. The first bad entry or tile is named. The partial tiles of earlier
checkpoints aren't read. A pruned log fails, as pruning looks like loss, and the
error gives the --from that it needs.

An events log's times must never go back. A rekor log's signatures are checked, and
a CT log's precertificates and issuers. An entry that is only odd passes with a
remark: --json counts those, and lists the first 1,000. If the log has a search
index and you give its Ed25519 key, the index is built again and compared, and a
false one is saved as evidence.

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
	settings, asJSON, indexes := trustFlags(cmd), jsonFlag(cmd), indexFlags(cmd)
	state := cmd.Flags().String("state", "", "resume from the checkpoint and the cursor in `FILE`, and update it")
	fromText := cmd.Flags().String("from", "0", "check only the entries from index `N` on, as for a pruned log")
	archiveFlag(cmd)
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		start, err := parseIndex("--from", *fromText)
		if err != nil {
			return err
		}
		trust, err := settings.require()
		if err != nil {
			return err
		}
		indexes.retiredKeys = settings.retiredKeys()
		var kept client.AuditState
		if *state != "" {
			lock, err := lockState(*state)
			if err != nil {
				return err
			}
			defer lock.Close()
			if kept, err = readState(*state, trust); err != nil {
				return err
			}
		}
		earlier := kept.Checkpoint
		bar := newProgress(cmd.ErrOrStderr(), "entries")
		defer bar.clear()
		log, err := openTrusted(cmd, args[0], settings, bar)
		if err != nil {
			return err
		}
		from := max(start, earlier.Tree.N)
		indexed, err := indexes.open(cmd, log, query.Options{Trust: trust, Keys: settings.verifierKeys(), Expect: from, Progress: bar.set}, *state)
		if err != nil {
			return err
		}
		c, reader := indexed.Checkpoint, indexed.Reader
		if earlier.Note != nil {
			if err := reader.CheckGrowth(ctx, earlier, c); err != nil {
				return keepEvidence(*state, err)
			}
		}
		if from > c.Tree.N {
			return errPastEnd(from, c.Tree.N)
		}
		old := client.Range{Start: start, End: earlier.Tree.N}
		rotation, reread, err := reader.Reread(ctx, c.Tree, old, kept.Rotation, client.RereadBytes, func(so client.Coverage) {
			bar.show(so.Entries, max(float64(so.Entries)/float64(so.Of), float64(so.Bytes)/client.RereadBytes), 1)
		})
		if err != nil {
			return advisePruned(err)
		}
		var remarks remarksReport
		checked := earlier.Tree.N
		if from > checked {
			checked = 0 // The entries before --from are none of this audit's.
		}
		visit, err := reader.InOrderOfTime(ctx, c.Tree, checked, func(first int64, leaves []kind.Leaf) error {
			remarks.see(cmd.ErrOrStderr(), bar, first, leaves)
			bar.set(first+int64(len(leaves))-from, c.Tree.N-from)
			return indexes.visit(first, leaves)
		})
		if err == nil {
			err = indexes.begin(ctx, indexed, start, from)
		}
		if err == nil {
			err = reader.Audit(ctx, c.Tree, from, log.NoticingSkippedChecks(visit))
		}
		if err == nil {
			err = indexes.finish(ctx, *state)
		}
		if err == nil && *state != "" {
			err = saveState(*state, client.AuditState{Checkpoint: c, Rotation: rotation}.Text())
		}
		if err != nil {
			return keepStatement(*state, advisePruned(err))
		}

		bar.clear()
		report := auditReport{from, c.Tree.N - from, nil, cmp.Or(log.KindName, kind.Default), reportCheckpoint(c), remarks, indexes.reports}
		if earlier.Note != nil {
			report.Reread = &reread
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), report)
		}
		report.print(cmd.OutOrStdout(), earlier, log.Kind.Checks)
		return nil
	}
	return cmd
}

// An auditReport describes an audit that passed.
type auditReport struct {
	From    int64 `json:"from"`
	Checked int64 `json:"checked"`
	// Reread is set if the audit resumed from a state.
	Reread *client.Coverage `json:"reread,omitempty"`
	// Kind is the one whose checks were made.
	Kind string `json:"kind"`
	checkpointReport
	remarksReport
	Indexes []indexReport `json:"indexes,omitempty"`
}

// print takes the checkpoint of the audit's state, and the kind's words for its checks.
func (r auditReport) print(w io.Writer, earlier client.Checkpoint, checks string) {
	switch {
	case r.From > earlier.Tree.N:
		fmt.Fprintf(w, "OK: checked %s, from index %d on. The %s before were not read.\n", count(r.Checked, "entry", "entries"), r.From, commas(r.From-earlier.Tree.N))
	case earlier.Note != nil:
		fmt.Fprintf(w, "OK: checked %s. The log is consistent with its checkpoint of size %d.\n", count(r.Checked, "new entry", "new entries"), r.From)
	default:
		fmt.Fprintf(w, "OK: checked %s.\n", count(r.Checked, "entry", "entries"))
	}
	if r.Reread != nil && r.Reread.Of > 0 {
		printField(w, "read again", describeCoverage(*r.Reread, earlier.Tree.N-r.Reread.Of))
	}
	r.checkpointReport.print(w)
	if checks != "" {
		printField(w, "checked", checks)
	}
	r.remarksReport.print(w)
	for _, index := range r.Indexes {
		index.print(w)
	}
}

// describeCoverage takes the first index that is in the rotation.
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
	return fmt.Sprintf("%s of %s (%.1f MiB): %s. Later runs read the other %s.", commas(c.Entries), old, float64(c.Bytes)/(1<<20), strings.Join(ranges, " and "), commas(c.Of-c.Entries))
}

// advisePruned names the flag that reads past pruned entries.
func advisePruned(err error) error {
	if pruned, ok := errors.AsType[*client.Pruned](err); ok {
		return fmt.Errorf("%w. If it is meant to prune, give --from %d", err, pruned.First)
	}
	return err
}

func errPastEnd(from, size int64) error {
	return fmt.Errorf("--from %d is past the end of the log, which has %s", from, count(size, "entry", "entries"))
}

// readState returns what an audit kept, which is zero on its first run.
func readState(path string, trust client.Trust) (client.AuditState, error) {
	text, err := config.ReadText(path, 2*policy.MaxNoteBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return client.AuditState{}, nil
	} else if err != nil {
		return client.AuditState{}, err
	}
	if bytes.HasPrefix(text, []byte(placeLabel)) {
		return client.AuditState{}, fmt.Errorf("%s holds the place of `kiln tail`; give audit a file of its own", path)
	}
	note, rotation, err := client.CutAuditState(text)
	if err != nil {
		return client.AuditState{}, fmt.Errorf("the state in %s can't be used: %w", path, err)
	}
	c, err := trustKept(path, note, trust)
	return client.AuditState{Checkpoint: c, Rotation: rotation}, err
}
