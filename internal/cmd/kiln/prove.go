package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
)

func newProveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prove LOG_URL_OR_DIR (FILE | --index N)",
		Short: "Print the proof that an entry is in a log",
		Long: `Print a tlog-proof: all that "kiln verify" needs to check, offline, that an entry
is in the log.

The proof is always checked against the checkpoint's root, and with --key or
--policy the checkpoint's signatures are checked too. A log that can't look FILE
up is searched, which reads 32 bytes for each entry that it hasn't pruned. An
events log or a trail is read whole, up to the first entry with that body, whoever
sent it. A CT log needs --index. An entry that was erased or has expired has no
proof, and gives exit status 4.`,
		Example: `  kiln prove https://example.com/logs/demo hello.txt > hello.txt.tlog-proof
  kiln prove https://example.com/logs/demo app.tar.gz --digest --key log.vkey
  kiln prove https://example.com/logs/demo --index 7`,
		Args: takes(2, "LOG_URL_OR_DIR"),
	}
	settings, asJSON := trustFlags(cmd), jsonFlag(cmd)
	indexText := cmd.Flags().String("index", "", "prove the entry at index `N`")
	digest := cmd.Flags().Bool("digest", false, "FILE was added with --digest, or as a line of a checksum file, under the name that it has now")
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, byIndex := cmd.Context(), cmd.Flags().Changed("index")
		var index int64
		var file client.HashedFile
		err := settings.load()
		switch {
		case byIndex == (len(args) == 2):
			return usagef("give either FILE or --index")
		case byIndex && *digest:
			return usagef("--digest goes with FILE, not with --index")
		case err != nil:
		case byIndex:
			index, err = parseIndex("--index", *indexText)
		default:
			file, err = hashFile(cmd, args[1])
		}
		if err != nil {
			return err
		}
		bar := newProgress(cmd.ErrOrStderr(), "entries searched")
		defer bar.clear()
		log, err := openLog(cmd, args[0], settings.keys, bar, nil)
		if err != nil {
			return err
		}

		var c client.Checkpoint
		var proof client.Proof
		if !byIndex {
			c, proof, err = log.ProveFile(ctx, settings.trust, file, *digest, bar.set)
		} else if c, err = log.Checkpoint(ctx, settings.trust, index+1); err == nil {
			proof, err = log.ProofReader(ctx, c).ProveIndex(ctx, c, index)
		}
		bar.clear()
		if err != nil {
			return advise(err, client.ErrNotFound, "To prove an entry by its index, give --index. A file that was added with --digest needs --digest here")
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Index int64  `json:"index"`
				Proof string `json:"proof"`
				attributionReport
				checkpointReport
			}{proof.Index, string(proof.Text()), proofAttribution(c, proof), reportCheckpoint(c)})
		}
		text := string(proof.Text())
		if isTerminal(cmd.OutOrStdout()) {
			text = escapeLines(text)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	return cmd
}
