package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/bill"
	"github.com/kiln-log/kiln/internal/kind/kinds"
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
			err = packConfig(c, *path, *pack)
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

// loadConfig reads a config file, with every kind. Each mistake starts a line of
// the error, where an editor can find it.
func loadConfig(path string) (*config.Config, error) {
	c, err := config.Load(path, kinds.All())
	var mistakes config.Mistakes
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; `kiln init` writes a config file, and --config names another", err)
	case errors.As(err, &mistakes):
		return nil, fmt.Errorf("%s has %s:\n%w", path, count(int64(len(mistakes)), "mistake", "mistakes"), err)
	}
	return c, err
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

// packConfig copies a config and its files into a function's folder, or nothing
// if any of them can't go there.
func packConfig(c *config.Config, path, dir string) error {
	var errs []error
	for _, log := range c.Logs {
		for _, key := range log.Keys {
			if key.File != "" {
				errs = append(errs, fmt.Errorf("log %q keeps a private key in a file, which must never be packed into a function; put it in Secrets Manager, and name it with `secret:`", log.Name))
			}
		}
	}
	from := map[string]string{"logs.yaml": path}
	for _, name := range c.Files {
		switch clean := filepath.Clean(name); {
		case !filepath.IsLocal(name):
			errs = append(errs, fmt.Errorf("%s names %s, which is outside its folder and so can't be packed; move the file beside it, and give a relative path", path, name))
		case clean == "logs.yaml" || clean == "bootstrap":
			errs = append(errs, fmt.Errorf("%s names %s, and a function has a file of that name already; rename it", path, name))
		default:
			from[clean] = filepath.Join(filepath.Dir(path), name)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	for name, source := range from {
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := saveFile(target, data); err != nil {
			return err
		}
	}
	return nil
}
