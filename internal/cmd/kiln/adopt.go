package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store/local"
)

// anyWitness is what a bare --without-witness of kiln adopt stands for.
const anyWitness = "*"

func newAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt",
		Short: "Make a copy of a data folder the only home of its logs",
		Long: `In a data folder that was copied or restored, the logs can be read but are halted.
Adopt is your word that the original will never run again, and that no log has signed
more than this copy holds. It shows each log's size and last round, asks the logs'
witnesses, and changes nothing without --yes. A halted kiln serve may keep running,
and resumes by itself.

The folder's own witness resumes only with --moved.`,
		Example: `  kiln adopt
  kiln adopt --data /var/lib/kiln --yes
  kiln adopt --moved --yes`,
		Args: cobra.NoArgs,
	}
	configPath, data := configFlag(cmd), dataFlag(cmd, ".kiln", "the data folder, `DIR`")
	without := cmd.Flags().StringArray("without-witness", nil, "go on though a witness doesn't answer, or with =`NAME`, only that one; may repeat")
	cmd.Flags().Lookup("without-witness").NoOptDefVal = anyWitness
	moved := cmd.Flags().Bool("moved", false, "the folder is no older than the original, so its witness may resume")
	yes := cmd.Flags().Bool("yes", false, "adopt the folder, and don't only check that it can be")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := cmd.OutOrStdout()
		c, err := loadConfigOrDemo(cmd, *configPath)
		if err != nil {
			return err
		}
		if !home.IsFolder(*data) {
			return fmt.Errorf("%s is not a data folder; name one with --data", *data)
		}
		guard, err := home.ReadGuard(*data)
		if err != nil {
			return err
		}
		copied := guard.LogsHalt() != ""
		if !copied && (!*moved || guard.WitnessHalt() == "") {
			fmt.Fprintln(out, "This folder is the home of its logs already, so there is nothing to adopt.")
			printWitnessHalt(out, c, guard)
			return nil
		}
		if copied {
			if err := examineAdoption(cmd, c, *data, *without); err != nil {
				return fmt.Errorf("adopting the folder could fork a log, so nothing was changed: %w", err)
			}
			fmt.Fprintln(out, "Adopting makes this copy the only home of these logs. One that has signed more elsewhere would fork.")
		}
		if *moved {
			fmt.Fprintln(out, "The folder's witness will resume. If the original has cosigned since the copy was made, it could cosign a fork.")
		}
		if !*yes {
			fmt.Fprintln(out, runWithYes)
			return nil
		}
		if err := guard.Adopt(*moved); err != nil {
			return err
		}
		fmt.Fprintln(out, "Adopted. A running kiln serve resumes within seconds.")
		printWitnessHalt(out, c, guard)
		return nil
	}
	return cmd
}

// examineAdoption prints how far each log has come, and fails for any that can't go on.
func examineAdoption(cmd *cobra.Command, c *config.Config, data string, without []string) error {
	// The folder's halted server may be running.
	stored, err := local.Peek(data, warnings(cmd))
	if err != nil {
		return err
	}
	logs, err := admin.ExamineCopy(cmd.Context(), c, stored, func(witness string) bool {
		return slices.Contains(without, anyWitness) || slices.Contains(without, witness)
	})
	out := cmd.OutOrStdout()
	for _, a := range logs {
		fmt.Fprintf(out, "Log %s\n", a.Name)
		printField(out, "tree size", a.Size)
		switch {
		case a.Sealed:
			printField(out, "sealed", "it signs nothing more")
		case a.LastRound.IsZero():
			printField(out, "last round", "unknown, as the head is lost; run `kiln recover`")
		default:
			printField(out, "last round", a.LastRound.UTC().Format(time.RFC3339))
		}
		printSeenSizes(out, a.Witnesses)
	}
	return err
}

func printWitnessHalt(out io.Writer, c *config.Config, guard *home.Guard) {
	if reason := guard.WitnessHalt(); c.Witness != nil && reason != "" {
		fmt.Fprintf(out, "The witness stays halted: %s.\n", reason)
	}
}
