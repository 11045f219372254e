package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys [LOG | LOG_URL]",
		Short: "Print logs' verifier keys, and what a witness needs",
		Long: `Print the verifier keys of one log or of all. For a witnessed log, or with
--for-witness, also print what a witness's operator needs to add it. All but the current
keys is in comments, so one log's output is a file for --key. Its retired keys pass old
proofs, exports and state files, and no live log.

A name, or no argument, means the logs of kiln serve, which may be running. For a
deployed log, give its URL, and --config if you want its rate. Keys from a URL
come from log.json, which isn't signed.`,
		Example: `  kiln keys
  kiln keys demo > demo.vkey
  kiln keys demo --for-witness
  kiln keys --witness
  kiln keys https://example.com/logs/demo --config logs.yaml
  kiln keys demo --export demo.key`,
		Args: takes(1),
	}
	configPath, at, asJSON, flags := configFlag(cmd), homeFlags(cmd, ".kiln"), jsonFlag(cmd), cmd.Flags()
	flags.Lookup("data").Usage = "the data `DIR` of kiln serve"
	flags.Lookup("stack").Usage = "with --export, the `NAME` of the deployed stack that has the log"
	witness := flags.Bool("witness", false, "print the keys of the config's witness, or of the one at a URL")
	forWitness := flags.Bool("for-witness", false, "print what a witness's operator needs, though the log has no witness yet")
	file := flags.String("export", "", "write the log's private key to a new `FILE`, with mode 0600, to move the log")
	cmd.MarkFlagsMutuallyExclusive("export", "json")
	cmd.MarkFlagsMutuallyExclusive("export", "witness", "for-witness")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		remote := len(args) == 1 && strings.Contains(args[0], "://")
		switch {
		case *file == "" && at.Stack != "":
			return usagef("--stack goes with --export; for a deployed log's verifier keys, give its URL")
		case *file == stdinName:
			return usagef("--export needs a file's name: a private key is never printed")
		case *file != "" && (len(args) == 0 || remote):
			return usagef("--export needs the log's name in the config file; for a deployed log, add --stack")
		case *witness && len(args) == 1 && !remote:
			return usagef("--witness takes no log's name; give nothing for the witness of kiln serve, or a URL such as https://example.com/witness")
		}
		h, err := home.Find(cmd.Context(), *at, warnings(cmd))
		if err != nil {
			return err
		}
		defer h.Close()
		switch {
		case *file != "":
			err = exportKeys(cmd, h, *configPath, args[0], *file)
		case *witness:
			err = printWitnessKeys(cmd, h, *configPath, args, *asJSON)
		default:
			var reports []admin.KeysReport
			if reports, err = reportKeys(cmd, h, *configPath, args, remote); err == nil {
				return printKeys(cmd.OutOrStdout(), reports, *forWitness, *asJSON)
			}
		}
		if errors.Is(err, home.ErrNotRun) {
			return fmt.Errorf("%w, or name its folder with --data, or give the URL of one that is deployed", err)
		}
		return err
	}
	return cmd
}

// reportKeys describes the logs that are named, or else the config's, or else the folder's.
func reportKeys(cmd *cobra.Command, h *home.Home, configPath string, names []string, remote bool) (reports []admin.KeysReport, err error) {
	// Like kiln serve, this needs no config file.
	var c *config.Config
	if cmd.Flags().Changed("config") || !remote && !lacksConfig(cmd, configPath) {
		if c, err = loadConfig(configPath); err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		if names, err = h.LogNames(c); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		var about kind.About
		if remote {
			about, err = keysAtURL(cmd, name)
		} else {
			about, err = h.VerifierKeys(cmd.Context(), c, name)
		}
		if err != nil {
			return nil, err
		}
		report, err := admin.ReportKeys(name, about, c)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

func keysAtURL(cmd *cobra.Command, url string) (kind.About, error) {
	log, err := openLog(cmd, url, client.Keys{}, nil, nil)
	if err != nil {
		return kind.About{}, err
	}
	if len(log.About.Keys) == 0 {
		return kind.About{}, fmt.Errorf("%s has no log.json that lists keys; check the URL, and give a newly deployed log a minute", log.URL)
	}
	return log.About, nil
}

func printKeys(w io.Writer, reports []admin.KeysReport, forWitness, asJSON bool) error {
	if asJSON {
		return printJSON(w, map[string]any{"logs": reports})
	}
	var lines []string
	for _, r := range reports {
		lines = append(append(lines, ""), r.Lines(forWitness)...)
	}
	return printLines(w, lines[1:])
}

func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, escape(line)); err != nil {
			return err
		}
	}
	return nil
}

func printWitnessKeys(cmd *cobra.Command, h *home.Home, configPath string, urls []string, asJSON bool) (err error) {
	var about cosigner.About
	var c *config.Config
	if len(urls) == 1 {
		about, err = admin.WitnessAt(cmd.Context(), urls[0])
	} else if c, err = loadConfig(configPath); err == nil {
		about, err = h.Witness(cmd.Context(), c)
	}
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), map[string]any{"witness": about})
	}
	title := fmt.Sprintf("# The witness %s: its Ed25519 key, and then its ML-DSA-44 key.", about.Name)
	return printLines(cmd.OutOrStdout(), append([]string{title}, about.Keys...))
}

// exportKeys writes each key that signs to a file of its own, or writes none. The key
// that identifies the log gets the name that was asked for.
func exportKeys(cmd *cobra.Command, h *home.Home, configPath, name, first string) error {
	log, err := loadLogOrDemo(cmd, configPath, name)
	if err != nil {
		return err
	}
	exported, err := h.ExportKeys(cmd.Context(), log)
	if err != nil {
		return err
	}
	var written, lines []string
	for _, key := range exported {
		if key.KMS != "" {
			lines = append(lines, fmt.Sprintf("      - {algorithm: %s, kms: %q}", key.Algorithm, key.KMS))
			continue
		}
		path := first
		if len(written) > 0 {
			path = fmt.Sprintf("%s.%d", first, len(written)+1)
		}
		if err := createFile(path, key.Private, 0o600); err != nil {
			for _, path := range written {
				err = errors.Join(err, os.Remove(path))
			}
			return err
		}
		written, lines = append(written, path), append(lines, fmt.Sprintf("      - {algorithm: %s, file: %q}", key.Algorithm, path))
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "# Wrote %s. Whoever reads one can sign as the log.\n", count(int64(len(written)), "private key", "private keys"))
	fmt.Fprintln(out, "# For the log in its new home. A stack takes each file's content as a `secret`.\n    imported: true\n    keys:")
	return printLines(out, lines)
}
