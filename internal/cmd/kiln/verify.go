package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
)

const (
	proofSuffix   = ".tlog-proof"
	maxProofBytes = 2 * policy.MaxNoteBytes
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify {FILE | --export FILE QUESTION}",
		Short: "Check, offline, that a file is in a log, or that an export is complete",
		Long: `Check a proof that FILE, or its SHA-256, is an entry of a log that you trust.
Nothing is fetched. A certificate can't be checked, as its leaf has a timestamp that
it lacks: compare it with what "kiln get" prints.

A digest must have been logged under FILE's name. If the logged name has folders,
FILE's path must end in it. For a file that was renamed, or for - (the standard
input), give the logged name with --name.

A proof from an events log also shows who put the entry there, and when, by the
log's word. --writer, --identity and --name make verify fail on any other. They
match whole, and --name works in a log of any kind. In an identity or a name, * is
any text, \* a star and \\ a backslash.

With --export, check a file that "kiln export" wrote, and print its matches as search
does, with the same exit statuses. QUESTION is what you asked for: its terms, as
FIELD=VALUE, and any --since and --until. The answer to any other question fails.`,
		Example: `  kiln verify app.tar.gz --proof app.tar.gz.tlog-proof --key log.vkey
  kiln verify app.tar.gz --policy log.policy --max-age 30d
  kiln verify download.tgz --key log.vkey --writer ci --name app-1.2.0.tar.gz
  kiln verify --export ann.export user=ann --key log.vkey`,
		Args: takes(1, "FILE"),
	}
	settings, asJSON, flags := trustFlags(cmd), jsonFlag(cmd), cmd.Flags()
	var required client.Requirements
	flags.StringArrayVar(&required.Writers, "writer", nil, "fail unless an events log names this `WRITER`; may repeat")
	flags.StringArrayVar(&required.Identities, "identity", nil, "fail unless an events log names this OIDC `IDENTITY`: the issuer, a space and the subject; may repeat")
	flags.StringArrayVar(&required.Names, "name", nil, "fail unless the file's digest was logged under this `NAME` (default: the file's own); may repeat")
	proofPath := flags.String("proof", "", "the `PROOF` file (default FILE"+proofSuffix+")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc(required.Identities, func(identity string) bool { return !strings.ContainsAny(identity, " *") }) {
			return usagef("--identity takes the issuer, a space and the subject, as verify prints them; put them in quotes")
		}
		if err := settings.require(); err != nil {
			return err
		}
		path := cmp.Or(*proofPath, args[0]+proofSuffix)
		text, err := config.ReadText(path, maxProofBytes)
		if errors.Is(err, fs.ErrNotExist) && *proofPath == "" {
			return cmp.Or(settings.keys.CheckVerifiable(settings.keys.Current, "INDEX"), usagef("there is no %s; name the proof with --proof", path))
		} else if err != nil {
			return err
		}
		proof, err := client.ParseProof(text)
		if err != nil {
			return fmt.Errorf("bad proof %s: %w", path, err)
		}
		file, err := hashFile(cmd, args[0])
		if err != nil {
			return err
		}
		c, loggedAs, err := settings.keys.VerifyFile(file, proof, required)
		if err != nil {
			advice := "If the file had another name, give that with --name"
			if args[0] == stdinName {
				advice = "The standard input has no name; give the one that you expect with --name"
			}
			return fmt.Errorf("can't verify %s with %s: %w", client.InputName(args[0]), path, advise(adviseOnKeys(err), client.ErrOtherName, advice))
		}

		out, who := cmd.OutOrStdout(), proofAttribution(c, proof)
		if *asJSON {
			return printJSON(out, struct {
				File     string `json:"file"`
				SHA256   string `json:"sha256"`
				LoggedAs string `json:"logged_as,omitempty"`
				attributionReport
				Index int64 `json:"index"`
				checkpointReport
				Retired []string `json:"retired_signers,omitempty"`
			}{args[0], fmt.Sprintf("%x", file.Sum), loggedAs, who, proof.Index, reportCheckpoint(c), settings.retiredSigners(c)})
		}
		if loggedAs == "" {
			fmt.Fprintf(out, "Verified: %s is in the log.\n", escape(args[0]))
		} else {
			fmt.Fprintf(out, "Verified: the SHA-256 of %s is in the log.\n", escape(args[0]))
			printField(out, "logged as", loggedAs)
		}
		who.print(out)
		printField(out, "index", proof.Index)
		reportCheckpoint(c).print(out)
		settings.tellRetired(out, c)
		return nil
	}
	return withExports(cmd, settings, asJSON)
}

// hashFile reads a file, or the standard input, with a progress bar.
func hashFile(cmd *cobra.Command, name string) (client.HashedFile, error) {
	r, err := openInput(cmd, name)
	if err != nil {
		return client.HashedFile{}, err
	}
	defer r.Close()
	var size int64
	if info, err := os.Stat(name); err == nil {
		size = info.Size()
	}
	bar := newProgress(cmd.ErrOrStderr(), "MiB hashed")
	defer bar.clear()
	return client.HashFile(name, r, func(read int64) { bar.show(read>>20, float64(read), float64(size)) })
}
