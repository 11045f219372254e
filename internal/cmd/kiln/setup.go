package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
)

const maxSetupBytes = 1 << 20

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
	// It reaches the log as a writer does.
	a := &adding{cmd: cmd, asJSON: jsonFlag(cmd), settings: trustFlags(cmd), bar: new(progress)}
	token := tokenFlag(cmd)
	readTokenFlag(cmd)
	dir := cmd.Flags().String("dir", ".", "write the files into `DIR`")
	with := cmd.Flags().StringArray("with", nil, "keep the other services of this `FILE`, such as a timestamp authority; may repeat")
	force := cmd.Flags().Bool("force", false, "replace files that say something else")
	cmd.Flags().StringVar(&a.audience, "audience", "", "in GitHub Actions, get the job's token for `AUDIENCE` (default: the origin of --key)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.connect(args[0], token); err != nil {
			return a.advise(err)
		}
		s, err := a.gatherSetup(*with)
		if err != nil {
			return err
		}
		files, err := a.log.Kind.Setup(s)
		if err != nil {
			return err
		}
		paths, err := saveSetup(*dir, files, *force)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if *a.asJSON {
			return printJSON(out, map[string]any{"files": paths, "url": s.URL, "token": s.Token != "", "keys": s.Keys})
		}
		fmt.Fprintf(out, "Wrote %s, for %s.\n", escape(strings.Join(paths, " and ")), a.log.Kind.AddWith)
		printField(out, "writes to", s.URL)
		for _, key := range s.Keys {
			printField(out, "log's key", checkpoint.ShortKey(key))
		}
		for i, file := range files {
			if file.Secret && s.Token != "" {
				printField(out, "token", "in "+paths[i]+"; keep that file secret")
			}
		}
		return nil
	}
	return cmd
}

func (a *adding) gatherSetup(with []string) (s kind.Setup, err error) {
	switch {
	case a.log.About.Kind == "":
		return s, fmt.Errorf("%s has no log.json; check that it is the URL of a Kiln log", a.log.URL)
	case a.log.Kind.Setup == nil:
		return s, fmt.Errorf("this is a %s log, which needs no files; `kiln add` writes to it, and `kiln keys` prints its keys", a.log.KindName)
	}
	for _, path := range with {
		text, err := config.ReadText(path, maxSetupBytes)
		if err != nil {
			return s, err
		}
		s.With = append(s.With, kind.File{Path: path, Data: text})
	}
	s.Origin = a.log.About.Origin
	if s.Keys, err = a.setupKeys(); err != nil {
		return s, err
	}
	s.URL, s.Token, err = a.writer.Credentials(a.cmd.Context(), a.log.Kind.AddRoute)
	if client.Unauthorized(err) && !a.writer.HasToken() {
		a.tell("warning: the log takes entries only from its writers, so these files can only verify; to sign, put a token in $%s or give --token-file", tokenVariable)
		return s, nil
	}
	return s, a.advise(err)
}

// setupKeys returns the user's keys for the log, or else all that it has had.
func (a *adding) setupKeys() ([]string, error) {
	about := a.log.About
	listed := slices.Concat(about.Keys, about.RetiredKeys)
	if !a.settings.given() {
		a.tell("The keys are the log's own word; --key pins them.")
		return listed, nil
	}
	given := slices.DeleteFunc(a.settings.verifierKeys(), func(key string) bool { return !strings.HasPrefix(key, about.Origin+"+") })
	isGiven := func(key string) bool { return slices.Contains(given, key) }
	if !slices.ContainsFunc(about.Keys, isGiven) {
		return nil, errors.New("the log signs with none of the keys that you gave; check the URL, or ask its operator whether it has changed its key")
	}
	// What was signed before a rotation rests on a retired key.
	given = append(given, a.settings.retiredKeys()...)
	for _, key := range slices.DeleteFunc(listed, isGiven) {
		a.tell("warning: the log also lists the key %s, which you didn't give, so whatever rests on that one won't verify", checkpoint.ShortKey(key))
	}
	return given, nil
}

// saveSetup replaces no file unless it may replace them all, as one may be what a
// user has come to trust.
func saveSetup(dir string, files []kind.SetupFile, force bool) (paths []string, _ error) {
	for _, file := range files {
		path := filepath.Join(dir, file.Path)
		if old, err := os.ReadFile(path); !force && !errors.Is(err, fs.ErrNotExist) && !bytes.Equal(old, file.Data) {
			return nil, cmp.Or(err, fmt.Errorf("%s exists, and says something else; replace it with --force, or name another folder with --dir", path))
		}
		paths = append(paths, path)
	}
	if err := os.MkdirAll(filepath.Clean(dir), 0o755); err != nil {
		return nil, err
	}
	for i, file := range files {
		mode := fs.FileMode(0o644)
		if file.Secret {
			mode = 0o600
		}
		if err := saveFileAs(paths[i], file.Data, mode); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
