package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

func newSetupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup LOG_URL",
		Short: "Write the files with which another program uses a log",
		Long: `Write the files that point another program at a log. For a rekor log that is
cosign, and they are trusted_root.json and signing_config.json.

The signing config holds the writer's token, so only you can read it. Never publish
or commit it. The token is found as for kiln add, and is tried on the log first.
With no token, the files of a closed log can only verify.

With --key, only the keys that you give are trusted. Without it, they are the log's
own word.`,
		Example: `  kiln setup https://example.com/logs/sigs --key sigs.vkey --token-file ci.token
  kiln setup https://example.com/logs/sigs --dir sigstore --with public_root.json --with public_config.json`,
		Args: takes(1, "LOG_URL"),
	}
	w := writerFlags(cmd)
	dir := cmd.Flags().String("dir", ".", "write the files into `DIR`")
	with := cmd.Flags().StringArray("with", nil, "keep the other services of this `FILE`, such as a timestamp authority; may repeat")
	force := cmd.Flags().Bool("force", false, "replace files that say something else")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := w.connect(args[0]); err != nil {
			return w.adviseOnToken(err)
		}
		s, err := w.log.Setup(cmd.Context(), w.writer, w.settings.keys.Current, w.settings.keys.Retired, *with)
		if err != nil {
			return w.adviseOnToken(err)
		}
		if !w.settings.given() {
			w.bar.tell("warning: the keys are the log's own word; --key pins them")
		}
		for _, key := range s.Omitted {
			w.bar.tell("warning: the log also lists the key %s, which you didn't give, so whatever rests on that one won't verify", checkpoint.ShortKey(key))
		}
		if s.VerifyOnly {
			w.bar.tell("warning: the log takes entries only from its writers, so these files can only verify; to sign, put a token in $%s or give --token-file", tokenVariable)
		}
		paths, err := s.Save(*dir, *force)
		if errors.Is(err, client.ErrFileDiffers) {
			return fmt.Errorf("%w; replace it with --force, or name another folder with --dir", err)
		} else if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if *w.asJSON {
			return printJSON(out, map[string]any{"files": paths, "url": s.URL, "token": s.Token != "", "keys": s.Keys})
		}
		fmt.Fprintf(out, "Wrote %s, for %s.\n", escape(strings.Join(paths, " and ")), w.log.Kind.Program.Name)
		printField(out, "writes to", s.URL)
		for _, key := range s.Keys {
			printField(out, "log's key", checkpoint.ShortKey(key))
		}
		for i, file := range s.Files {
			if file.Secret && s.Token != "" {
				printField(out, "token", "in "+paths[i]+"; keep that file secret")
			}
		}
		return nil
	}
	return cmd
}
