package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/copier"
	"github.com/kiln-log/kiln/internal/client/monitor"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import NAME --from LOG_URL_OR_DIR --size N",
		Short: "Start a log here from its old home, or from a copy",
		Long: `Import checks a whole log, and shows how it would carry it on here, under the same
origin and key. It changes nothing without --yes. NAME is the log's name in the config
file, which gives its key and says imported: true.

Two homes for one key make a fork, so a Kiln log is refused until kiln seal has ended
it in its old home, and the source shows that. If that home is gone for good, give
--old-home-lost. Another product has no seal, so drain it and stop it first. With no
seal, --size is your word for the last size that the log ever signed.

Stop a data folder's kiln serve first. An import that is cut short leaves a log that signs nothing,
and can be run again.`,
		Example: `  kiln import demo --from https://old.example.com/logs/demo --size 1200
  kiln import demo --from copy --size 1200 --yes
  kiln import demo --from copy --size 1200 --stack kiln --yes`,
		Args: takes(1, "NAME"),
	}
	configPath, at := configFlag(cmd), homeFlags(cmd, ".kiln")
	from := cmd.Flags().String("from", "", "the `LOG_URL_OR_DIR` that holds the log's checkpoint and tiles")
	size := cmd.Flags().String("size", "", "the last size, `N`, that the log ever signed")
	without := cmd.Flags().StringArray("without-witness", nil, "go on though the witness with this `NAME` doesn't answer; may repeat")
	lost := cmd.Flags().Bool("old-home-lost", false, "import a Kiln log that has no seal, as its old home will never run again")
	yes := cmd.Flags().Bool("yes", false, "import the log, and don't only check that it can be")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		if *from == "" || *size == "" {
			return usagef("give the log's URL or folder with --from, and with --size the last size that it ever signed, as `kiln seal` prints it")
		}
		last, err := parseIndex("--size", *size)
		if err != nil {
			return err
		}
		c, err := loadConfig(*configPath)
		if err != nil {
			return err
		}
		settings, err := c.Log(args[0])
		if err != nil {
			return err
		}
		bar := newProgress(cmd.ErrOrStderr(), "entries")
		old, err := openLog(cmd, *from, client.Keys{}, bar, nil)
		if err != nil {
			return err
		}
		source := admin.NewSource(ctx, old, clients.All()[settings.KindName])
		source.Size, source.OldHomeLost = last, *lost

		h, err := home.Find(ctx, *at, warnings(cmd))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, h.Close()) }()
		keys, err := h.ImportKeys(ctx, settings)
		if err != nil {
			return err
		}
		log := h.Log(settings)
		log.Keys, log.Progress, log.Excused = keys, bar.set, *without
		plan, err := admin.ExamineImport(ctx, log, source)
		bar.clear()
		if err != nil {
			return err
		}
		printImport(out, plan, settings)
		if !*yes {
			fmt.Fprintln(out, runWithYes)
			return nil
		}
		if err := h.Create(ctx); err != nil {
			return err
		}
		err = plan.Apply(ctx, h.Store)
		bar.clear()
		if err == nil {
			fmt.Fprintln(out, "Imported. The log starts with the next scheduled run, or when kiln serve starts.")
		}
		return err
	}
	return cmd
}

func printImport(out io.Writer, plan *admin.Import, settings *config.Log) {
	fmt.Fprintf(out, "The source's %s match its checkpoint, which the config's key signed.\n", count(plan.Tree.Size, "entry", "entries"))
	printField(out, "origin", settings.Origin)
	printField(out, "root", plan.Tree.Root)
	switch {
	case plan.Sealed:
		printField(out, "old home", "sealed")
	case plan.Kiln:
		printField(out, "old home", "not sealed; lost, on your word")
	default:
		printField(out, "old home", "another product, which has no seal; be sure that it has stopped for good")
	}
	printSeenSizes(out, plan.Witnesses)
	fmt.Fprintln(out, "The import will:")
	step := func(format string, args ...any) { fmt.Fprintln(out, "  -", escape(fmt.Sprintf(format, args...))) }
	if plan.Resumed {
		step("finish one that was cut short")
	}
	if settings.Private() {
		step("store the log's files, for its readers only")
	} else {
		step("store the log's files, for anyone to read")
	}
	if settings.Dedup {
		step("write a dedup record for each entry; of equal entries, the first index wins")
	}
	for _, key := range plan.Keys {
		step("keep signing with %s", checkpoint.ShortKey(key))
	}
	if n := int64(len(plan.Added)); n > 0 {
		step("sign with %s as well, which readers and witnesses don't know yet", count(n, "new key", "new keys"))
	}
	for _, key := range plan.Dropped {
		step("stop signing with %s, which the config lacks", checkpoint.ShortKey(key))
	}
	for _, key := range plan.RetiredKeys {
		step("keep %s retired", checkpoint.ShortKey(key))
	}
	step("write a head of size %s", humanize.Comma(plan.Tree.Size))
}

func newSealCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seal NAME",
		Short: "End a log's life in this home, so that it can move",
		Long: `Seal records that a log never signs here again. It puts the final size in log.json,
where kiln import looks for it, so copy the log after this. The log can still be read.
Nothing undoes a seal, and nothing is changed without --yes.

The log must have frozen: true in its config, and have logged all that it accepted.
Stop a data folder's kiln serve first. On a stack or replicas, deploy the frozen config first.`,
		Example: `  kiln seal demo
  kiln seal demo --yes
  kiln seal demo --stack kiln --yes`,
		Args: takes(1, "NAME"),
	}
	configPath, at := configFlag(cmd), homeFlags(cmd, ".kiln")
	yes := cmd.Flags().Bool("yes", false, "seal the log, and don't only check that it can be")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withStoredLog(cmd, at, *configPath, args[0], func(h *home.Home, log admin.StoredLog) error {
			return seal(cmd, h, log, *yes)
		})
	}
	return cmd
}

func seal(cmd *cobra.Command, h *home.Home, log admin.StoredLog, yes bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if err := h.Halt(); err != nil {
		return err
	}
	plan, err := admin.ExamineSeal(ctx, log)
	if err != nil {
		return err
	}
	switch {
	case yes:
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
	readerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := settings.require(); err != nil {
			return err
		}
		if strings.Contains(args[1], "://") {
			return usagef("the copy goes into a folder, and DIR is a URL; give the log first, and then the folder")
		}
		bar := newProgress(cmd.ErrOrStderr(), "entries")
		log, err := openLog(cmd, args[0], settings.keys, bar, nil)
		if err != nil {
			return err
		}
		r, err := copier.Run(cmd.Context(), copier.Job{
			Source: log, Trust: settings.trust, Keys: settings.keys.Current,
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
