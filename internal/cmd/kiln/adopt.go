package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store"
)

// anyWitness is what a bare --without-witness of kiln adopt stands for.
const anyWitness = "*"

func newAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt",
		Short: "Make a copy of a data folder or a cluster the only home of its logs",
		Long: `In a data folder that was copied or restored, the logs can be read but are halted. So
they are in a cluster whose database, bucket and seed don't belong together.

Adopt is your word that the original will never run again, and that no log has signed
more than this copy holds. It shows each log's size and last round, asks the logs'
witnesses, and changes nothing without --yes. A halted kiln serve may keep running,
and resumes by itself.

The home's own witness resumes only with --moved.`,
		Example: `  kiln adopt
  kiln adopt --data /var/lib/kiln --yes
  kiln adopt --moved --yes`,
		Args: cobra.NoArgs,
	}
	configPath, at := configFlag(cmd), storageFlags(cmd, ".kiln", "the data folder, `DIR`")
	without := cmd.Flags().StringArray("without-witness", nil, "go on though a witness doesn't answer, or with =`NAME`, only that one; may repeat")
	cmd.Flags().Lookup("without-witness").NoOptDefVal = anyWitness
	moved := cmd.Flags().Bool("moved", false, "the copy is no older than the original, so its witness may resume")
	yes := cmd.Flags().Bool("yes", false, "adopt the copy, and don't only check that it can be")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := cmd.OutOrStdout()
		c, err := loadConfigOrDemo(cmd, *configPath)
		if err != nil {
			return err
		}
		h, err := home.Find(cmd.Context(), *at, warnings(cmd))
		if err != nil {
			return err
		}
		defer h.Close()
		guard, peek, err := h.Guard()
		if errors.Is(err, home.ErrNoFolder) {
			return fmt.Errorf("%w; name one with --data", err)
		} else if err != nil {
			return err
		}
		copied := guard.LogsHalt() != ""
		if !copied && (!*moved || guard.WitnessHalt() == "") {
			fmt.Fprintln(out, "This is the home of its logs already, so there is nothing to adopt.")
			printWitnessHalt(out, c, guard)
			return nil
		}
		if copied {
			if cause, _, _ := strings.Cut(guard.LogsHalt(), ";"); at.IsCluster() {
				fmt.Fprintf(out, "The logs are halted: %s.\n", cause)
			}
			if err := examineAdoption(cmd, c, peek, *without); err != nil {
				return fmt.Errorf("adopting the copy could fork a log, so nothing was changed: %w", err)
			}
			fmt.Fprintln(out, "Adopting makes this copy the only home of these logs. One that has signed more elsewhere would fork.")
		}
		if *moved {
			fmt.Fprintln(out, "The witness will resume. If the original has cosigned since the copy was made, it could cosign a fork.")
		}
		if !*yes {
			fmt.Fprintln(out, runWithYes)
			return nil
		}
		if err := guard.Adopt(cmd.Context(), *moved); err != nil {
			return err
		}
		fmt.Fprintln(out, "Adopted. A running kiln serve resumes within seconds.")
		printWitnessHalt(out, c, guard)
		return nil
	}
	return cmd
}

// examineAdoption prints how far each log has come, and fails for any that can't go on.
func examineAdoption(cmd *cobra.Command, c *config.Config, peek func() (store.Store, error), without []string) error {
	stored, err := peek()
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

func printWitnessHalt(out io.Writer, c *config.Config, guard home.Guard) {
	if reason := guard.WitnessHalt(); c.Witness != nil && reason != "" {
		fmt.Fprintf(out, "The witness stays halted: %s.\n", reason)
	}
}
