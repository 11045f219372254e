package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client/copier"
	"github.com/kiln-log/kiln/internal/client/monitor"
	"github.com/kiln-log/kiln/internal/host/home"
)

func newCopyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy LOG_URL_OR_DIR DIR",
		Short: "Keep a verified copy of a log, as a backup or a mirror",
		Long: `Copy any tiled log into a folder, which a static server can serve. Each file is
checked before it is kept, and the checkpoint is written last.

Run it again to fetch only what is new, or to go on after it was cut short. A log
that has forked or rolled back since the last run is refused.

The copy of a private log is readable only by you. Don't serve it. A folder that has
lost its log.json, and so may be private, is copied in the same way.

DIR can't be among a data folder's files, except to restore one of its logs while its
server is stopped.`,
		Example: `  kiln copy https://example.com/logs/demo backup/demo --key log.vkey
  kiln copy https://example.com/logs/demo /srv/www/demo --policy log.policy`,
		Args: takes(2, "LOG_URL_OR_DIR", "DIR"),
	}
	settings, asJSON := trustFlags(cmd), jsonFlag(cmd)
	archiveFlag(cmd)
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := settings.require()
		if err != nil {
			return err
		}
		if strings.Contains(args[1], "://") {
			return usagef("the copy goes into a folder, and DIR is a URL; give the log first, and then the folder")
		}
		bar := newProgress(cmd.ErrOrStderr(), "entries")
		defer bar.clear()
		log, err := openLog(cmd, args[0], settings.verifierKeys(), bar)
		if err != nil {
			return err
		}
		r, err := copier.Run(cmd.Context(), copier.Job{
			Source: log, Trust: trust, Keys: settings.verifierKeys(),
			Dir: args[1], Reserve: home.ReserveForCopy, Progress: bar.set, Warn: log.Warn,
		})
		bar.clear()
		if err != nil {
			return monitor.KeepEvidence("", err)
		}
		out, copied := cmd.OutOrStdout(), r.Tree.N-r.From
		if *asJSON {
			return printJSON(out, struct {
				From    int64 `json:"from"`
				Copied  int64 `json:"copied"`
				Private bool  `json:"private"`
				checkpointReport
			}{r.From, copied, r.Private, reportCheckpoint(r.Checkpoint)})
		}
		fmt.Fprintf(out, "OK: copied %s into %s.\n", count(copied, "new entry", "new entries"), escape(args[1]))
		reportCheckpoint(r.Checkpoint).print(out)
		if r.Private {
			printField(out, "private", "only you can read the copy; don't serve it")
		}
		return nil
	}
	return cmd
}
