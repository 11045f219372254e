package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/tiles"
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
events log is read whole, up to the first event with that body, whoever sent it.
A CT log needs --index.`,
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
		var file hashedFile
		trust, err := settings.load()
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
		log, err := openLog(cmd, args[0], settings.verifierKeys(), bar)
		if err != nil {
			return err
		}

		var c client.Checkpoint
		var proof client.Proof
		if !byIndex {
			c, proof, err = proveFile(ctx, log, trust, file, *digest, bar)
		} else if c, err = log.Checkpoint(ctx, trust, index+1); err == nil {
			proof, err = log.ProofReader(ctx, c).ProveIndex(ctx, c, index)
		}
		bar.clear()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Index int64  `json:"index"`
				Proof string `json:"proof"`
				attributionReport
				checkpointReport
			}{proof.Index, string(proof.Text()), reportAttribution(signedFormat(c), proof.Extra), reportCheckpoint(c)})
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

func proveFile(ctx context.Context, log *client.Target, trust client.Trust, file hashedFile, asDigest bool, bar *progress) (client.Checkpoint, client.Proof, error) {
	name, entry := inputName(file.name), file.entry(asDigest)
	if k := log.Kind; k.AddWith != "" && k.Recognizes != nil && !k.Recognizes(entry) {
		return client.Checkpoint{}, client.Proof{}, fmt.Errorf("%s is not an entry of a %s log, whose entries and their proofs come from %s; find its index with `kiln search`, and give --index", name, log.KindName, k.AddWith)
	}
	near := slices.DeleteFunc(file.twins, func(t twin) bool { return t.entry(asDigest) == nil })
	tooLarge := fmt.Errorf("%s is over the limit of %d bytes for an entry; if it was added with --digest, give --digest here, and for one of its lines give --index", name, tiles.MaxEntry)
	if entry == nil && len(near) == 0 {
		return client.Checkpoint{}, client.Proof{}, tooLarge
	}
	if entry == nil {
		return client.Checkpoint{}, client.Proof{}, fmt.Errorf("%w. Without its final newline it would fit", tooLarge)
	}
	var similar [][]byte
	for _, t := range near {
		similar = append(similar, t.entry(asDigest))
	}
	c, entry, proof, err := log.ProveEntry(ctx, trust, file.spellings(asDigest), similar, bar.set)
	var absent *client.Absent
	if !errors.As(err, &absent) {
		// The extra line holds any header, and then the digest as it was spelled.
		if asDigest && !bytes.HasSuffix(proof.Extra, entry) {
			proof.Extra = slices.Concat(proof.Extra, entry)
		}
		return c, proof, err
	}
	searched := "the log's " + count(c.Tree.N, "entry", "entries")
	if absent.From > 0 {
		searched = fmt.Sprintf("the %s from %d on (the log has pruned or lost those before, and it may be one of them)", count(c.Tree.N-absent.From, "entry", "entries"), absent.From)
	}
	switch {
	case absent.Similar >= 0:
		err = fmt.Errorf("%s was not found as it is, but only a final newline differs: the log has it at index %d, %s; match that, or give --index %[2]d", name, absent.Index, near[absent.Similar].difference)
	case asDigest:
		err = fmt.Errorf("no digest of %s is among %s; the entry holds the file's name too, so give it the name that it was added under, with any folders in that name", name, searched)
	default:
		err = fmt.Errorf("%s is not among %s; an entry must match byte for byte, and one that was added with --digest needs --digest here", name, searched)
	}
	return c, proof, err
}
