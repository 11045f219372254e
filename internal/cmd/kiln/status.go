package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status LOG_URL_OR_DIR",
		Short: "Show a log's state, size and keys",
		Long: `Show what a log says of itself: its origin, size and keys, whether it is active,
frozen or halted, any problem, and how far its queue is behind. None of it is
verified.

The exit status is 1 if the log is halted or has a problem. For a trail it also
shows any hold, what expires next and when, and any unfinished erasure.`,
		Example: "  kiln status https://example.com/logs/demo",
		Args:    takes(1, "LOG_URL_OR_DIR"),
	}
	asJSON := jsonFlag(cmd)
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log, err := openLog(cmd, args[0], client.Keys{}, nil, nil)
		if err != nil {
			return err
		}
		report, err := admin.ReadStatus(cmd.Context(), log)
		if err != nil {
			return err
		}
		if !*asJSON {
			printStatus(cmd.OutOrStdout(), args[0], report)
		} else if err := printJSON(cmd.OutOrStdout(), report); err != nil {
			return err
		}
		if report.Status != nil && report.State == "halted" {
			return fmt.Errorf("the log is halted: %s", escape(report.Reason))
		}
		if report.Status != nil && report.Problem != "" {
			return fmt.Errorf("the log has a problem: %s", escape(report.Problem))
		} else if report.Status != nil {
			return report.Bodies.Overdue()
		}
		return nil
	}
	return cmd
}

func printStatus(w io.Writer, location string, r admin.StatusReport) {
	fmt.Fprintln(w, escape(location))
	printField(w, "origin", r.Origin)
	printField(w, "kind", r.Kind)
	printField(w, "tree size", r.Size)
	printField(w, "root", cmp.Or(r.Root, "none: no checkpoint is published yet"))
	if r.Status != nil {
		printField(w, "state", r.State)
		printField(w, "reason", r.Reason)
		printField(w, "problem", r.Problem)
		printField(w, "queue", fmt.Sprintf("%.1f s behind", r.BehindSeconds))
		printField(w, "waits for", strings.Join(r.MissingWitnesses, ", "))
		if r.Parked > 0 {
			printField(w, "parked", count(r.Parked, "ticket", "tickets"))
		}
		if r.Bodies != nil {
			printBodies(w, *r.Bodies)
		}
	}
	for _, key := range r.Keys {
		printField(w, "key", key)
	}
	for _, key := range r.Witnesses {
		printField(w, "witness", key)
	}
	if r.SubmissionURL != r.MonitoringURL {
		printField(w, "writes", r.SubmissionURL)
		printField(w, "reads", r.MonitoringURL)
	}
}

func printBodies(w io.Writer, b kind.BodiesStatus) {
	printField(w, "retention", cmp.Or(b.Retention, "for ever"))
	if b.Hold {
		printField(w, "hold", "nothing more is erased, and nothing more expires")
	}
	if b.KeptFrom > 0 {
		printField(w, "kept from", fmt.Sprint("entry ", b.KeptFrom))
	}
	if !b.ExpiresAt.IsZero() {
		printField(w, "expires", fmt.Sprintf("the bodies of entries %d to %d, at %s", b.KeptFrom, b.ExpiresBelow-1, kind.FormatTime(b.ExpiresAt)))
	}
	if b.Waiting != "" {
		printField(w, "waiting", fmt.Sprintf("nothing expires before %s, as %s", kind.FormatTime(b.WaitingUntil), b.Waiting))
	}
	if b.UnfinishedSeconds > 0 {
		printField(w, "unfinished", fmt.Sprintf("an erasure or an expiry, for %.0f s", b.UnfinishedSeconds))
	}
}
