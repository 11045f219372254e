package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/host/server"
	"github.com/kiln-log/kiln/internal/store"
)

// sequencerLife is the sequencer function's timeout, and a minute for a write
// that it left in flight.
const sequencerLife = 6 * time.Minute

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover LOG",
		Short: "Rebuild a log's head and index records from its tiles",
		Long: `Recover checks a log's whole tree, and shows how it would rebuild a head or index
records that were lost or rolled back. It changes nothing without --yes, and refuses
whatever could fork the log, as when one of its witnesses has seen more. LOG is the
log's name in the config file.

It also lists parked tickets: those that are damaged, or of which nobody can tell
whether they were logged. Queue each one again, or drop it.

Stop kiln serve first. If a database under private/db is damaged, move that folder
out of the data folder, and then recover each log.`,
		Example: `  kiln recover demo
  kiln recover demo --yes
  kiln recover demo --stack kiln --parked
  kiln recover demo --queue all --yes`,
		Args: takes(1, "LOG"),
	}
	configPath := configFlag(cmd)
	data, stack := backendFlags(cmd, ".kiln")
	yes := cmd.Flags().Bool("yes", false, "make the changes, and don't only show them")
	without := cmd.Flags().StringArray("without-witness", nil, "go on though the witness with this `NAME` doesn't answer; may repeat")
	parked := cmd.Flags().Bool("parked", false, "only list the parked tickets")
	requeue := cmd.Flags().StringSlice("queue", nil, "queue the parked ticket with this `KEY` again, or all that aren't damaged")
	drop := cmd.Flags().StringSlice("drop", nil, "delete the parked ticket with this `KEY` for good, or all")
	cmd.MarkFlagsMutuallyExclusive("parked", "queue", "drop")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		c, err := loadConfigOrDemo(cmd, *configPath)
		if err != nil {
			return err
		}
		log, b, err := openStoredLogOrCopy(cmd, c, args[0], *data, *stack)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.close()) }()
		bar := newProgress(cmd.ErrOrStderr(), "entries")
		defer bar.clear()
		log.Progress, log.HTTP, log.Excused = bar.set, &http.Client{}, *without
		if b.stack != nil {
			log.Keys = b.stack.Keys()
		} else if log.Keys, err = server.Keys(ctx, c, *data); err != nil {
			return err
		}

		switch {
		case len(*requeue) > 0:
			return settleParked(ctx, out, log, *requeue, true, *yes)
		case len(*drop) > 0:
			return settleParked(ctx, out, log, *drop, false, *yes)
		case !*parked:
			// Recovery reads few records, and can't mend a table by writing over it.
			if err := b.verify(ctx); err != nil {
				return err
			}
			if err := recoverLog(ctx, out, log, bar, *yes, b.halt); err != nil {
				return err
			}
		}
		return printParked(ctx, out, log)
	}
	return cmd
}

// recoverLog takes as halt why the log will stay halted in any case, if it will.
func recoverLog(ctx context.Context, out io.Writer, log admin.Log, bar *progress, apply bool, halt string) error {
	plan, err := admin.Examine(ctx, log)
	bar.clear()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "The checkpoint's %s match the tiles. The head is %s.\n", count(plan.Published, "entry", "entries"), plan.Found)
	printSightings(out, plan.Witnesses)
	next := "The log resumes with the next scheduled run, or when kiln serve starts."
	if halt != "" {
		next = "The log stays halted: " + halt + "."
	}
	if !plan.Needed {
		fmt.Fprintln(out, "There is nothing to recover.")
		if halt != "" {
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
	step(plan.IndexRecords, "check %s, and write those that are missing", "index record", "index records")
	step(int64(len(plan.Park)), "park %s that may have been logged already", "queued ticket", "queued tickets")
	fmt.Fprintf(out, "  - write a head of size %s\n", commas(plan.Size))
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

func printParked(ctx context.Context, out io.Writer, log admin.Log) error {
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
func settleParked(ctx context.Context, out io.Writer, log admin.Log, names []string, requeue, apply bool) error {
	parked, err := log.ListParked(ctx)
	if err == nil && requeue {
		err = log.CheckUnsealed(ctx)
	}
	if err != nil {
		return err
	}
	chosen := map[store.QueueKey]bool{}
	for _, name := range names {
		if name == "all" {
			for _, p := range parked {
				chosen[p.Key] = chosen[p.Key] || !requeue || p.Damage == ""
			}
			continue
		}
		key, err := store.ParseQueueKey(name)
		if err != nil {
			return usagef("%w; --parked lists the keys", err)
		}
		switch i := slices.IndexFunc(parked, func(p admin.Parked) bool { return p.Key == key }); {
		case i < 0:
			return fmt.Errorf("no ticket is parked as %s; --parked lists them", key)
		case requeue && parked[i].Damage != "":
			return fmt.Errorf("%s can't be queued: %s", key, parked[i].Damage)
		}
		chosen[key] = true
	}
	if !slices.ContainsFunc(parked, func(p admin.Parked) bool { return chosen[p.Key] }) {
		fmt.Fprintln(out, "No such ticket is parked, so there is nothing to do.")
		return nil
	}
	act, would, did := log.Drop, "Would drop", "Dropped"
	if requeue {
		act, would, did = log.Requeue, "Would queue", "Queued"
	}
	for _, p := range parked {
		switch {
		case !chosen[p.Key]:
		case !apply:
			fmt.Fprintln(out, would, p.Key)
		default:
			if err := act(ctx, p.Key); err != nil {
				return err
			}
			fmt.Fprintln(out, did, p.Key)
		}
	}
	if !apply {
		fmt.Fprintln(out, runWithYes)
	}
	return nil
}
