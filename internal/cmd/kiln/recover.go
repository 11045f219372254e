package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store"
)

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover LOG",
		Short: "Rebuild a log's head and dedup records from its tiles",
		Long: `Recover checks a log's whole tree, and shows how it would rebuild a head or dedup
records that were lost or rolled back. It changes nothing without --yes, and refuses
whatever could fork the log, as when one of its witnesses has seen more. LOG is the
log's name in the config file.

It also lists parked tickets: those that are damaged, or of which nobody can tell
whether they were logged. Queue each one again, or drop it.

Stop a data folder's kiln serve first. If a database under private/db is damaged, move that folder
out of the data folder, and then recover each log.`,
		Example: `  kiln recover demo
  kiln recover demo --yes
  kiln recover demo --stack kiln --parked
  kiln recover demo --queue all --yes`,
		Args: takes(1, "LOG"),
	}
	configPath, at := configFlag(cmd), homeFlags(cmd, ".kiln")
	yes := cmd.Flags().Bool("yes", false, "make the changes, and don't only show them")
	without := cmd.Flags().StringArray("without-witness", nil, "go on though the witness with this `NAME` doesn't answer; may repeat")
	parked := cmd.Flags().Bool("parked", false, "only list the parked tickets")
	requeue := cmd.Flags().StringSlice("queue", nil, "queue the parked ticket with this `KEY` again, or all that aren't damaged")
	drop := cmd.Flags().StringSlice("drop", nil, "delete the parked ticket with this `KEY` for good, or all")
	cmd.MarkFlagsMutuallyExclusive("parked", "queue", "drop")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		return withStoredLog(cmd, at, *configPath, args[0], func(h *home.Home, log admin.StoredLog) (err error) {
			// In a copy of a folder, recovery may have to come first. A cluster's part may be another's.
			if h.Cluster != nil && h.Halt() != nil {
				return h.Halt()
			}
			if log.Keys, err = h.Keys(ctx, log.Config); err != nil {
				return err
			}
			if len(*requeue)+len(*drop) > 0 {
				return settleParked(ctx, out, log, append(*requeue, *drop...), len(*requeue) > 0, *yes)
			}
			log.Excused = *without
			if !*parked {
				if err := recoverLog(cmd, h, log, *yes); err != nil {
					return err
				}
			}
			return printParked(ctx, out, log)
		})
	}
	return cmd
}

func recoverLog(cmd *cobra.Command, h *home.Home, log admin.StoredLog, apply bool) error {
	ctx, out, halt := cmd.Context(), cmd.OutOrStdout(), h.Halt()
	// Recovery reads few records, and can't repair a table by writing over it.
	if err := h.Verify(ctx); err != nil {
		return err
	}
	bar := newProgress(cmd.ErrOrStderr(), "entries")
	log.Progress = bar.set
	plan, err := admin.Examine(ctx, log)
	bar.clear()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "The checkpoint's %s match the tiles. The head is %s.\n", count(plan.Published, "entry", "entries"), plan.Found)
	printSeenSizes(out, plan.Witnesses)
	next := "The log resumes with the next scheduled run, or when kiln serve starts."
	if halt != nil {
		next = "The log stays halted: " + halt.Error() + "."
	}
	if !plan.Needed {
		fmt.Fprintln(out, "There is nothing to recover.")
		if halt != nil {
			fmt.Fprintln(out, next)
		}
		return nil
	}
	fmt.Fprintln(out, "Recovery will:")
	step := func(n int64, format, one, many string) {
		if n > 0 {
			fmt.Fprintf(out, "  - "+format+"\n", count(n, one, many))
		}
	}
	step(plan.Size-plan.Published, "keep %s beyond the checkpoint, which may have been signed", "entry", "entries")
	step(int64(len(plan.Tiles)), "write %s that a round left unwritten", "hash tile", "hash tiles")
	step(plan.DedupRecords, "check %s, and write those that are missing", "dedup record", "dedup records")
	step(int64(len(plan.Park)), "park %s that may have been logged already", "queued ticket", "queued tickets")
	fmt.Fprintf(out, "  - write a head of size %s\n", humanize.Comma(plan.Size))
	if !apply && plan.Wait > 0 {
		fmt.Fprintf(out, "Nothing was changed. --yes is refused until the log has been halted for %v, at least %v from now.\n", log.Quiet, plan.Wait.Round(time.Second))
		return nil
	}
	if !apply {
		fmt.Fprintln(out, runWithYes)
		return nil
	}
	err = plan.Apply(ctx)
	bar.clear()
	if err == nil {
		fmt.Fprintln(out, "Recovered.", next)
	}
	return err
}

func printParked(ctx context.Context, out io.Writer, log admin.StoredLog) error {
	parked, err := log.ListParked(ctx)
	if err != nil {
		return err
	}
	if len(parked) == 0 {
		fmt.Fprintln(out, "No ticket is parked.")
		return nil
	}
	fmt.Fprintf(out, "%s parked. Use --queue KEY or --drop KEY:\n", count(int64(len(parked)), "ticket is", "tickets are"))
	for _, p := range parked {
		state := "whole; it may or may not be in the log"
		switch {
		case p.Logged:
			state = "logged through another copy"
		case p.Damage != "":
			state = p.Damage
		}
		fmt.Fprintf(out, "%s  %s  %s  %s\n", p.Key, p.Key.Time().UTC().Format(time.RFC3339), count(int64(p.Entries), "entry", "entries"), state)
	}
	return nil
}

// settleParked queues or drops the parked tickets that are named.
func settleParked(ctx context.Context, out io.Writer, log admin.StoredLog, names []string, requeue, apply bool) error {
	var keys []store.QueueKey
	for _, name := range names {
		if key, err := store.ParseQueueKey(name); err == nil {
			keys = append(keys, key)
		} else if name != "all" {
			return usagef("%w; --parked lists the keys", err)
		}
	}
	chosen, err := log.ChooseParked(ctx, keys, slices.Contains(names, "all"), requeue)
	if err != nil {
		return err
	}
	act, would, did := admin.Parked.Drop, "Would drop", "Dropped"
	if requeue {
		act, would, did = admin.Parked.Requeue, "Would queue", "Queued"
	}
	for _, p := range chosen {
		if !apply {
			fmt.Fprintln(out, would, p.Key)
		} else if err := act(p, ctx); err != nil {
			return err
		} else {
			fmt.Fprintln(out, did, p.Key)
		}
	}
	if len(chosen) == 0 {
		fmt.Fprintln(out, "No such ticket is parked, so there is nothing to do.")
	} else if !apply {
		fmt.Fprintln(out, runWithYes)
	}
	return nil
}
