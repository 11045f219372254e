package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/host/server"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// retiredLabel starts the line of a retired key in a file of keys. It is a comment to
// other programs, which would take the key for a current one.
const retiredLabel = "# retired, for old proofs: "

// A keysReport is one log's keys, and what a witness's operator asks for.
type keysReport struct {
	// Log is the log's name, or its URL.
	Log         string   `json:"log"`
	Origin      string   `json:"origin"`
	Keys        []string `json:"keys"`
	RetiredKeys []string `json:"retired_keys"`
	// WitnessKeys are the Ed25519 keys, the only ones that the witness network takes.
	WitnessKeys []string `json:"witness_keys"`
	// RequestsPerDay is zero unless the config gives the log's interval.
	RequestsPerDay int64 `json:"requests_per_day,omitempty"`
}

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys [LOG | LOG_URL]",
		Short: "Print logs' verifier keys, and what a witness needs",
		Long: `Print the verifier keys of one log or of all, and what a witness's operator needs
to add each log. All but the current keys is in comments, so one log's output is a file
for --key. Its retired keys pass old proofs, exports and state files, and no live log.

A name, or no argument, means the logs of kiln serve, which may be running. For a
deployed log, give its URL, and --config if you want its rate. Keys from a URL
come from log.json, which isn't signed.`,
		Example: `  kiln keys
  kiln keys demo > demo.vkey
  kiln keys --witness
  kiln keys https://example.com/logs/demo --config logs.yaml`,
		Args: takes(1),
	}
	configPath, asJSON := configFlag(cmd), jsonFlag(cmd)
	data := cmd.Flags().String("data", ".kiln", "the data `DIR` of kiln serve")
	witness := cmd.Flags().Bool("witness", false, "print the keys of the config's witness, or of the one at a URL")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *witness {
			return printWitnessKeys(cmd, args, *configPath, *data, *asJSON)
		}
		remote := len(args) == 1 && strings.Contains(args[0], "://")
		// Like kiln serve, this needs no config file.
		var c *config.Config
		_, missing := os.Stat(*configPath)
		byDefault := missing == nil && !remote
		if byDefault || cmd.Flags().Changed("config") {
			if c, err = loadConfig(*configPath); err != nil {
				return err
			}
		}
		if len(args) == 0 {
			if args, err = keysLogNames(c, *data); err != nil {
				return err
			}
		}
		var reports []keysReport
		var texts []string
		for _, name := range args {
			var about kind.About
			if remote {
				about, err = keysAtURL(cmd, name)
			} else {
				about, err = keysInFolder(cmd.Context(), c, *data, name)
			}
			if err != nil {
				return err
			}
			report, err := newKeysReport(name, about, c)
			if err != nil {
				return err
			}
			reports, texts = append(reports, report), append(texts, report.text())
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"logs": reports})
		}
		_, err = io.WriteString(cmd.OutOrStdout(), strings.Join(texts, "\n"))
		return err
	}
	return cmd
}

// keysLogNames lists the config's logs, or with no config the data folder's.
func keysLogNames(c *config.Config, data string) (names []string, err error) {
	if c != nil {
		for _, log := range c.Logs {
			names = append(names, log.Name)
		}
		if names == nil {
			return nil, errors.New("the config has no logs; `kiln keys --witness` prints its witness's keys")
		}
		return names, nil
	}
	for _, private := range []bool{false, true} {
		folders, err := os.ReadDir(filepath.Join(data, store.FileKey("", private, "")))
		// Whoever may read only the public logs still gets their keys.
		notOurs := private && errors.Is(err, fs.ErrPermission)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !notOurs {
			return nil, err
		}
		for _, folder := range folders {
			if folder.IsDir() {
				names = append(names, folder.Name())
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s holds no log; %s", data, keysAdvice)
	}
	return names, nil
}

const keysAdvice = "run `kiln serve` once, name its folder with --data, or give a deployed log's URL"

func keysAtURL(cmd *cobra.Command, url string) (kind.About, error) {
	log, err := openLog(cmd, url, nil, new(progress))
	if err != nil {
		return kind.About{}, err
	}
	if len(log.About.Keys) == 0 {
		return kind.About{}, fmt.Errorf("%s has no log.json that lists keys; check the URL, and give a newly deployed log a minute", log.URL)
	}
	return log.About, nil
}

// keysInFolder prefers the keys that a log has published: a config may name one
// that the log would halt on. A log that is yet to start gets the config's.
func keysInFolder(ctx context.Context, c *config.Config, data, name string) (about kind.About, err error) {
	var log *config.Log
	if c != nil {
		if log, err = c.Log(name); err != nil {
			return about, err
		}
	} else if names, err := keysLogNames(nil, data); err != nil {
		return about, err
	} else if !slices.Contains(names, name) {
		return about, fmt.Errorf("%s holds no log named %.64q; %s", data, name, keysAdvice)
	}
	for _, private := range []bool{false, true} {
		if source, err := client.Open(filepath.Join(data, store.FileKey(name, private, "")), nil); err == nil {
			if about, err = source.About(ctx); err != nil || len(about.Keys) > 0 {
				return about, err
			}
		}
	}
	if log == nil {
		return about, fmt.Errorf("log %q has published no keys; %s", name, keysAdvice)
	}
	signers, err := sequencer.Signers(ctx, log, server.FolderKeys(data))
	if err != nil {
		return about, fmt.Errorf("log %q hasn't run in %s; %s (%w)", name, data, keysAdvice, err)
	}
	about.Origin = log.Origin
	for _, s := range signers {
		about.Keys = append(about.Keys, s.VerifierKey())
	}
	return about, nil
}

func newKeysReport(name string, about kind.About, c *config.Config) (keysReport, error) {
	r := keysReport{Log: name, Origin: about.Origin, RetiredKeys: append([]string{}, about.RetiredKeys...), WitnessKeys: []string{}}
	p, err := policy.ForKeys(about.Keys...)
	if err == nil {
		p, err = p.WithRetired(about.RetiredKeys...)
	}
	if err != nil {
		return r, fmt.Errorf("the log.json of %s is damaged: %w", name, err)
	}
	for _, origin := range p.Origins() {
		// Saved in a file of keys, it would speak for another log.
		if origin != about.Origin {
			return r, fmt.Errorf("the log.json of %s has the origin %.255q, and a key named %q; don't trust it", name, about.Origin, origin)
		}
	}
	for _, key := range p.Logs {
		r.Keys = append(r.Keys, key.VerifierKey)
		if key.Ed25519() {
			r.WitnessKeys = append(r.WitnessKeys, key.VerifierKey)
		}
	}
	if c != nil {
		for _, log := range c.Logs {
			if log.Origin == r.Origin && log.Interval > 0 {
				r.RequestsPerDay = int64((24*time.Hour + log.Interval - 1) / log.Interval)
			}
		}
	}
	return r, nil
}

func (r keysReport) text() string {
	lines := append([]string{"# " + r.Log}, r.Keys...)
	for _, key := range r.RetiredKeys {
		lines = append(lines, retiredLabel+key)
	}
	if len(r.WitnessKeys) == 0 {
		lines = append(lines, "# Witnesses need an Ed25519 key. To add one: keys: [{algorithm: ed25519, derived: 1}]")
	} else {
		lines = append(lines, "# For a witness's operator, with your contact address:")
		for _, key := range r.WitnessKeys {
			lines = append(lines, "#   vkey "+key)
		}
		rate := "86400 / the log's `interval` in seconds"
		if r.RequestsPerDay > 0 {
			rate = fmt.Sprint(r.RequestsPerDay)
		}
		lines = append(lines, "#   origin "+r.Origin, "#   qpd "+rate)
	}
	for i, line := range lines {
		lines[i] = escape(line) + "\n"
	}
	return strings.Join(lines, "")
}
