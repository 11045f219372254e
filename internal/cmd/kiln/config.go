package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/bill"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/kind/kinds"
)

// demoConfig stands in for a missing logs.yaml.
const demoConfig = `logs:
  demo:
    origin: example.com/demo
    writers: anyone
`

// loadConfig reads a config file, with every kind. Each mistake starts a line of
// the error, where an editor can find it.
func loadConfig(path string) (*config.Config, error) {
	c, err := config.Load(path, kinds.All())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; `kiln init` writes a config file, and --config names another", err)
	} else if mistakes, ok := errors.AsType[config.Mistakes](err); ok {
		return nil, fmt.Errorf("%s has %s:\n%w", path, count(int64(len(mistakes)), "mistake", "mistakes"), err)
	}
	return c, err
}

// lacksConfig reports whether nobody named a file, and there is nothing at the default
// path, not even a broken link.
func lacksConfig(cmd *cobra.Command, path string) bool {
	_, err := os.Lstat(path)
	return !cmd.Flags().Changed("config") && errors.Is(err, fs.ErrNotExist)
}

// loadConfigIfAny returns nil if there is no config.
func loadConfigIfAny(cmd *cobra.Command, path string) (*config.Config, error) {
	if lacksConfig(cmd, path) {
		return nil, nil
	}
	return loadConfig(path)
}

// loadConfigOrDemo is for a command with --data. The demo's config has no tokens and no
// witnesses, so it stands in only where no other has been used.
func loadConfigOrDemo(cmd *cobra.Command, path string) (*config.Config, error) {
	if !lacksConfig(cmd, path) || cmd.Flags().Changed("stack") || cmd.Flags().Changed("bucket") {
		return loadConfig(path)
	}
	data := cmd.Flags().Lookup("data")
	if guard, err := home.ReadFolderGuard(data.Value.String()); err != nil {
		return nil, err
	} else if !guard.AllowsDemo(!data.Changed) {
		return nil, fmt.Errorf("there is no %s here, and the logs in %s may have one; the demo would open them to anyone, so name their config with --config, or write one with `kiln init`", path, data.Value)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "There is no %s here, so the log is the demo. `kiln init` writes a config file.\n", path)
	return config.Parse(path, []byte(demoConfig), kinds.All())
}

// loadLogOrDemo returns one log of [loadConfigOrDemo]'s config.
func loadLogOrDemo(cmd *cobra.Command, path, name string) (*config.Log, error) {
	c, err := loadConfigOrDemo(cmd, path)
	if err != nil {
		return nil, err
	}
	return c.Log(name)
}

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
		if strings.ContainsAny(*domain, "/ ") {
			return usagef("--domain takes a host name alone, such as logs.example.com")
		}
		c, err := loadConfig(*path)
		if err != nil {
			return err
		}
		s, err := stack.Summarize(c, *domain)
		if err == nil && *pack != "" {
			err = stack.Pack(c, *path, *pack)
		}
		if err != nil {
			return err
		}
		for _, warning := range s.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
		out := cmd.OutOrStdout()
		if *asJSON {
			return printJSON(out, s)
		}
		fmt.Fprintf(out, "%s is valid: %s\n", escape(*path), count(int64(len(s.Logs)), "log", "logs"))
		for _, log := range s.Logs {
			visibility := "public"
			if log.Private {
				visibility = "private"
			}
			fmt.Fprintf(out, "  %s (%s): %s (%s)\n", log.Name, log.Kind, log.Origin, visibility)
			if log.Open {
				fmt.Fprintf(out, "    its worst day on AWS, at %d requests a second: about $%.0f, and %.0f GB more to store, at $%.0f a month; daily_entries and max_batch_entries cap it\n",
					bill.RequestsPerSecond, log.Dollars, math.Ceil(log.Bytes/1e9), log.Monthly)
			}
		}
		if w := s.Witness; w != nil {
			fmt.Fprintf(out, "  and the witness %s, for %s\n", w.Name, count(int64(w.Logs), "log", "logs"))
			fmt.Fprintf(out, "    its worst day on AWS, where its route may have a throttle of its own: about $%.0f more\n", math.Ceil(bill.WitnessDay))
		}
		return nil
	}
	return cmd
}

var writerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token [NAME]",
		Short: "Make a writer's, reader's or eraser's token, and its lines for the config",
		Long: `Make a random token for a writer, and print the lines to list under a log's
"writers:". They hold only the token's SHA-256, so the config can be public. Kiln
keeps no copy of the token. The lines state its role, and a config that has them in
another role's list is refused.

With --reader it is for "readers:", a list that makes a log private for good. With
--eraser it is for a trail's "erasers:".`,
		Example: `  kiln token ci
  kiln token ci --save ci.token >> logs.yaml
  kiln token auditor --reader`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	save := cmd.Flags().String("save", "", "write the token to a new `FILE` that only you can read, and don't print it")
	reader := cmd.Flags().Bool("reader", false, "make it for a reader of a private log")
	eraser := cmd.Flags().Bool("eraser", false, "make it for an eraser of a trail")
	cmd.MarkFlagsMutuallyExclusive("reader", "eraser")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role, variable := "writer", tokenVariable
		if *reader {
			role, variable = "reader", readTokenVariable
		} else if *eraser {
			role = "eraser"
		}
		name := append(args, role)[0]
		if !writerName.MatchString(name) {
			return usagef("the %s's name is 1 to 63 letters, digits and . _ @ -, and starts with a letter or a digit", role)
		}
		token, sum := admin.NewToken()
		result := map[string]string{"name": name, "role": role, "token_sha256": sum}
		if strings.EqualFold(name, "null") {
			name = `"` + name + `"`
		}
		text := fmt.Sprintf("      - name: %s\n        role: %s\n        token_sha256: %s\n", name, role, sum)
		if *save != "" {
			if err := createFile(*save, []byte(token+"\n"), 0o600); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Saved the token in %s. Keep it secret.\n", escape(*save))
		} else {
			result["token"] = token
			text = fmt.Sprintf("Give this to the %s, and keep it secret:\n\n%s=%s\n\nPut this in the log's config:\n\n    %ss:\n%s", role, variable, token, role, text)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), result)
		}
		_, err := fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	return cmd
}
