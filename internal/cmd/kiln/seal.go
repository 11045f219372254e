package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
)

const runWithYes = "Nothing was changed. Run this again with --yes to do it."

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
	configPath := configFlag(cmd)
	data, stack := backendFlags(cmd, ".kiln")
	yes := cmd.Flags().Bool("yes", false, "seal the log, and don't only check that it can be")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		c, err := loadConfigOrDemo(cmd, *configPath)
		if err != nil {
			return err
		}
		log, b, err := openStoredLog(cmd, c, args[0], *data, *stack)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.close()) }()
		plan, err := admin.ExamineSeal(ctx, log)
		if err != nil {
			return err
		}
		switch {
		case *yes:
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
	return cmd
}
