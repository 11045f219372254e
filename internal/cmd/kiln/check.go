package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/bill"
	"github.com/kiln-log/kiln/internal/host/stack"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check a config file",
		Long: `Check a config file and the files that it names, and report every mistake with
its line. It says whether each log is public or private. A log that anyone may write
to draws a warning, as does a list of keys that lacks the Ed25519 one which
tlog-tiles requires: one from the seed then signs too. For an open log it estimates
the worst day's bill on AWS.`,
		Example: `  kiln check
  kiln check --config prod/logs.yaml --domain logs.example.com`,
		Args: cobra.NoArgs,
	}
	path, asJSON := configFlag(cmd), jsonFlag(cmd)
	pack := cmd.Flags().String("pack", "", "then copy the config, as logs.yaml, and the files that it names into `DIR`")
	domain := cmd.Flags().String("domain", "", "check that each ct log's origin is `DOMAIN`/logs/<name>")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := loadConfig(*path)
		if err == nil {
			err = checkDomain(c, *domain)
		}
		if err == nil && *pack != "" {
			err = stack.Pack(c, *path, *pack)
		}
		if err != nil {
			return err
		}
		type summary struct {
			Name    string `json:"name"`
			Origin  string `json:"origin"`
			Kind    string `json:"kind"`
			Private bool   `json:"private"`
			Open    bool   `json:"open"`
			// These are the worst day of an open log.
			Dollars float64 `json:"worst_day_dollars,omitempty"`
			Bytes   float64 `json:"worst_day_bytes,omitempty"`
			Monthly float64 `json:"worst_day_monthly_dollars,omitempty"`
		}
		logs := []summary{}
		for _, log := range c.Logs {
			open := len(log.Writers) == 0 && !log.Frozen
			var worst bill.Day
			if open {
				worst = bill.WorstDay(log)
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: anyone may add to log %q, and an entry can never be removed; `kiln token` makes a token to list under writers\n", log.Name)
			}
			logs = append(logs, summary{log.Name, log.Origin, log.KindName, log.Private(), open, math.Ceil(worst.Dollars), worst.Bytes, math.Ceil(worst.Monthly)})
			if log.KeyImplied && log.Kind.Traits().Algorithm == checkpoint.Ed25519 {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: log %q lists no Ed25519 key; tlog-tiles requires one of a public or witnessed log, so one from the seed will sign too. To say so, add `- derived: 1` under keys\n", log.Name)
			}
		}
		witness := summarizeWitness(c, cmd.ErrOrStderr())
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Logs    []summary       `json:"logs"`
				Witness *witnessSummary `json:"witness,omitempty"`
			}{logs, witness})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s\n", escape(*path), count(int64(len(logs)), "log", "logs"))
		for _, log := range logs {
			visibility := "public"
			if log.Private {
				visibility = "private"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "  %s (%s): %s (%s)\n", log.Name, log.Kind, log.Origin, visibility)
			if log.Open {
				fmt.Fprintf(cmd.OutOrStdout(), "    its worst day on AWS, at %d requests a second: about $%.0f, and %.0f GB more to store, at $%.0f a month; daily_entries and max_batch_entries cap it\n",
					bill.RequestsPerSecond, log.Dollars, math.Ceil(log.Bytes/1e9), log.Monthly)
			}
		}
		if witness != nil {
			fmt.Fprintf(cmd.OutOrStdout(), "  and the witness %s\n", witness)
			fmt.Fprintf(cmd.OutOrStdout(), "    its worst day on AWS, where its route may have a throttle of its own: about $%.0f more\n", math.Ceil(bill.WitnessDay))
		}
		return nil
	}
	return cmd
}

func checkDomain(c *config.Config, domain string) error {
	if strings.ContainsAny(domain, "/ ") {
		return usagef("--domain takes a host name alone, such as logs.example.com")
	}
	var errs []error
	for _, log := range c.Logs {
		errs = append(errs, log.CheckDomain(domain))
	}
	return errors.Join(errs...)
}

// A witnessSummary is what kiln check says of a witness.
type witnessSummary struct {
	Name string `json:"name"`
	Logs int    `json:"logs"`
}

// summarizeWitness warns about a witness that would give a private log away.
func summarizeWitness(c *config.Config, warnings io.Writer) *witnessSummary {
	if c.Witness == nil {
		return nil
	}
	for _, log := range c.Logs {
		if _, listed := c.Witness.Logs[log.Origin]; listed && log.Private() {
			fmt.Fprintf(warnings, "warning: log %q is private, and the witness will publish its origin, size and root\n", log.Name)
		}
	}
	return &witnessSummary{c.Witness.Name, len(c.Witness.Logs)}
}

func (w witnessSummary) String() string {
	return fmt.Sprintf("%s, for %s", w.Name, count(int64(w.Logs), "log", "logs"))
}
