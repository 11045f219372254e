package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/host/home"
)

func newSealCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seal NAME",
		Short: "End a log's life in this home, so that it can move",
		Long: `Seal records that a log never signs here again. It puts the final size in log.json,
where kiln import looks for it, so copy the log after this. The log can still be read.
Nothing undoes a seal, and nothing is changed without --yes.

The log must have frozen: true in its config, and have logged all that it accepted.
Stop kiln serve first. On a stack, deploy the frozen config first.`,
		Example: `  kiln seal demo
  kiln seal demo --yes
  kiln seal demo --stack kiln --yes`,
		Args: takes(1, "NAME"),
	}
	configPath, at := configFlag(cmd), homeFlags(cmd, ".kiln")
	yes := cmd.Flags().Bool("yes", false, "seal the log, and don't only check that it can be")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withStoredLog(cmd, at, *configPath, args[0], func(h *home.Home, log admin.Log) error {
			if halt := h.Halt(); halt != "" {
				return errors.New(halt)
			}
			return seal(cmd, log, *yes)
		})
	}
	return cmd
}

func seal(cmd *cobra.Command, log admin.Log, yes bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	plan, err := admin.ExamineSeal(ctx, log)
	if err != nil {
		return err
	}
	switch {
	case yes:
	case plan.Begun:
		fmt.Fprintf(out, "The log is sealed already, at size %d. If that run was cut short, or log.json lacks the seal, --yes finishes it.\n", plan.Tree.Size)
		return nil
	default:
		fmt.Fprintf(out, "The log is frozen, and has published all that it accepted.\nSealing will end it here for good, at size %d.\n%s\n", plan.Tree.Size, runWithYes)
		return nil
	}
	if plan.Wait > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "kiln: waiting %v for writes that began before the log was frozen\n", plan.Wait.Round(time.Second))
	}
	last, parked, err := plan.Apply(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Sealed at size %d. Copy the log now, so that the copy has the seal, and give kiln import --size %[1]d.\n", last.Size)
	printField(out, "origin", log.Config.Origin)
	printField(out, "tree size", last.Size)
	printField(out, "root", last.Root)
	if parked > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "kiln: warning: %s came too late to be logged; `kiln recover --parked` lists them, and their URLs tell their writers to send them again\n", count(int64(parked), "ticket", "tickets"))
	}
	return nil
}
