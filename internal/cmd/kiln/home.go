package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/witness"
)

const runWithYes = "Nothing was changed. Run this again with --yes to do it."

// A folderName is a flag that refuses what would make a folder by mistake.
type folderName string

func (f *folderName) String() string { return string(*f) }
func (f *folderName) Type() string   { return "string" }

func (f *folderName) Set(name string) error {
	switch {
	case strings.Contains(name, "://") || strings.HasPrefix(name, "arn:"):
		return errors.New("it takes a folder on this machine; for shared storage, give --database, --bucket and --seed")
	case name == "~" || strings.HasPrefix(name, "~/"):
		return errors.New("the shell didn't expand the ~; write $HOME in its place")
	}
	*f = folderName(name)
	return nil
}

const databaseVariable = "KILN_DATABASE"

// storageFlags adds --data to a command, and the flags of a cluster.
func storageFlags(cmd *cobra.Command, defaultData, usage string) *home.Location {
	at, flags := &home.Location{Data: defaultData}, cmd.Flags()
	flags.Var((*folderName)(&at.Data), "data", usage)
	flags.StringVar(&at.Cluster.Database, "database", "", "in place of --data, the `URL` of the PostgreSQL database that replicas share (default: $"+databaseVariable+")")
	flags.StringVar(&at.Cluster.Bucket, "bucket", "", "with that, their bucket, as `s3://NAME[/PREFIX]`")
	flags.StringVar(&at.Cluster.Seed, "seed", "", "and the `FILE` with their seed")
	beforeRun(cmd, func() error {
		c, named := &at.Cluster, flags.Changed("data") || flags.Changed("stack")
		switch {
		case at.IsCluster() && named:
			return usagef("--database, --bucket and --seed name a cluster, so they don't go with --data or --stack")
		case at.IsCluster():
			c.Database, at.Data = cmp.Or(c.Database, strings.TrimSpace(os.Getenv(databaseVariable))), ""
			if c.Database == "" || c.Bucket == "" || c.Seed == "" {
				return usagef("a cluster needs all three of --database (or $%s), --bucket and --seed", databaseVariable)
			}
		}
		return nil
	})
	return at
}

// homeFlags is [storageFlags], and adds --stack as well.
func homeFlags(cmd *cobra.Command, defaultData string) *home.Location {
	at := storageFlags(cmd, defaultData, "the data `FOLDER` of a kiln serve that is stopped")
	cmd.Flags().StringVar(&at.Stack, "stack", "", "the `NAME` of a deployed stack, in the account and region of your AWS settings")
	cmd.MarkFlagsMutuallyExclusive("data", "stack")
	return at
}

// withHome runs a job on a home, which is open meanwhile.
func withHome(cmd *cobra.Command, at *home.Location, job func(*home.Home) error) error {
	h, err := home.Open(cmd.Context(), *at, warnings(cmd))
	if errors.Is(err, home.ErrNoFolder) {
		return fmt.Errorf("%w; name one with --data, or a deployed stack with --stack", err)
	} else if err != nil {
		return err
	}
	return errors.Join(job(h), h.Close())
}

// withStoredLog runs a job on one of the config's logs, in its home. It opens no key.
func withStoredLog(cmd *cobra.Command, at *home.Location, configPath, name string, job func(*home.Home, admin.StoredLog) error) error {
	settings, err := loadLogOrDemo(cmd, configPath, name)
	if err != nil {
		return err
	}
	return withHome(cmd, at, func(h *home.Home) error { return job(h, h.Log(settings)) })
}

// warnings returns the logger for storage that a command opens.
func warnings(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func printSeenSizes(out io.Writer, seen []witness.SeenSize) {
	for _, w := range seen {
		if w.Err != nil {
			printField(out, "witness", w.Name+" didn't answer, and is excused")
		} else {
			printField(out, "witness", fmt.Sprintf("%s has seen size %d", w.Name, w.Size))
		}
	}
}
