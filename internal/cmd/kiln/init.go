package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store/local"
)

// exampleConfig is what kiln init writes.
//
//go:embed example.yaml
var exampleConfig []byte

// trailConfig is what it writes with --trail, given the hash of each role's token.
//
//go:embed trail.yaml
var trailConfig string

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a commented logs.yaml, or prepare storage",
		Long: `Write a config file with one log, and comments on its settings. An existing
file is never replaced.

With --trail the log is a private audit trail with search. Its three tokens are saved
beside the config, as writer.token, reader.token and eraser.token.

With --database, --bucket and --seed it writes no config, and prepares empty storage for
replicas: it tests the bucket with real writes, and makes the seed. With --data it makes
a data folder and its seed, which kiln serve does by itself except in the container image.`,
		Example: "  kiln init\n  kiln init --trail\n  kiln init --config staging.yaml\n  kiln init --database postgres://kiln@db/kiln --bucket s3://logs/kiln --seed kiln.seed",
		Args:    cobra.NoArgs,
	}
	path, asJSON := configFlag(cmd), jsonFlag(cmd)
	trail := cmd.Flags().Bool("trail", false, "write a private audit trail with search, and its tokens")
	at := storageFlags(cmd, "", "the data folder to make, `DIR`")
	cmd.MarkFlagsMutuallyExclusive("trail", "data")
	cmd.MarkFlagsMutuallyExclusive("trail", "bucket")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *at != (home.Location{}) {
			return initStorage(cmd, *at, *path, *asJSON)
		}
		written, tokens := map[string]string{"config": *path}, ""
		if *trail {
			tokens, err = ", and beside it writer.token, reader.token and eraser.token, which you must keep secret", initTrail(*path, written)
		} else {
			err = createFile(*path, exampleConfig, 0o644)
		}
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(cmd.OutOrStdout(), written)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s%s. Put your own domain in its origin, and then run `kiln serve`.\n", escape(*path), tokens)
		return err
	}
	return cmd
}

// initTrail writes a trail's config and tokens, or nothing. It adds each token's file to written.
func initTrail(path string, written map[string]string) (err error) {
	var sums []any
	var made []string
	for _, role := range []string{"reader", "eraser", "writer"} {
		token, sum := admin.NewToken()
		file := filepath.Join(filepath.Dir(path), role+".token")
		if err = createFile(file, []byte(token+"\n"), 0o600); err != nil {
			break
		}
		sums, made, written[role+"_token"] = append(sums, sum), append(made, file), file
	}
	if err == nil {
		err = createFile(path, fmt.Appendf(nil, trailConfig, sums...), 0o644)
	}
	for i := 0; err != nil && i < len(made); i++ {
		err = errors.Join(err, os.Remove(made[i]))
	}
	return err
}

// initStorage prepares a data folder or a cluster.
func initStorage(cmd *cobra.Command, at home.Location, configPath string, asJSON bool) error {
	ctx, out, seed := cmd.Context(), cmd.OutOrStdout(), cmp.Or(at.Cluster.Seed, filepath.Join(at.Data, local.SeedPath))
	c, err := loadConfigIfAny(cmd, configPath)
	if err != nil {
		return err
	} else if !at.IsCluster() {
		err = home.InitFolder(ctx, at.Data)
	} else {
		err = cluster.Init(ctx, at.Cluster, warnings(cmd), func(storage *cluster.Cluster) error {
			report := doctor.Report{Show: printFindings(cmd.ErrOrStderr())}
			report.CheckStorage(ctx, at.Cluster.Bucket, storage.Store)
			if report.CheckBucket(ctx, at.Cluster.Bucket, storage.Bucket, c); report.Failed > 0 {
				return fmt.Errorf("%s failed, so no seed was made", count(report.Failed, "check", "checks"))
			}
			return ctx.Err()
		})
	}
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(out, map[string]string{"seed": seed})
	}
	_, err = fmt.Fprintf(out, "The storage is ready for `kiln serve`. Every key comes from its new seed, %s, so keep that secret, and back it up.\n", escape(seed))
	return err
}
