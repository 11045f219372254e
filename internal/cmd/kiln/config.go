package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/server"
	"github.com/kiln-log/kiln/internal/kind/kinds"
)

// exampleConfig is what kiln init writes.
//
//go:embed example.yaml
var exampleConfig []byte

// demoConfig stands in for a missing logs.yaml.
const demoConfig = `logs:
  demo:
    origin: example.com/demo
    writers: anyone
`

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Write a commented logs.yaml",
		Long:    "Write a config file with one log, and comments on its settings. An existing\nfile is never replaced.",
		Example: "  kiln init\n  kiln init --config staging.yaml",
		Args:    cobra.NoArgs,
	}
	path, asJSON := configFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := createFile(*path, exampleConfig, 0o644); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"config": *path})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Put your own domain in its origin, and then run `kiln serve`.\n", escape(*path))
		return err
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

// lacksConfig reports whether nobody named a file, and there is nothing at the default
// path, not even a broken link.
func lacksConfig(cmd *cobra.Command, path string) bool {
	_, err := os.Lstat(path)
	return !cmd.Flags().Changed("config") && errors.Is(err, fs.ErrNotExist)
}

// loadConfigOrDemo is for a command with --data. The demo's config has no tokens and no
// witnesses, so it stands in only where no other has been used.
func loadConfigOrDemo(cmd *cobra.Command, path string) (*config.Config, error) {
	if !lacksConfig(cmd, path) || cmd.Flags().Changed("stack") {
		return loadConfig(path)
	}
	data := cmd.Flags().Lookup("data")
	if home, err := server.ReadHome(data.Value.String()); err != nil {
		return nil, err
	} else if !home.AllowsDemo(!data.Changed) {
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
