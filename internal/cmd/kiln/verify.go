package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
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
match whole, with no wildcards, and --name works in a log of any kind.

With --export, check a file that "kiln export" wrote, and print its matches as search
does, with the same exit statuses. QUESTION is what you asked for: FIELD=VALUE,
--since or --until, or several of them. The answer to any other question fails.`,
		Example: `  kiln verify app.tar.gz --proof app.tar.gz.tlog-proof --key log.vkey
  kiln verify app.tar.gz --policy log.policy --max-age 30d
  kiln verify download.tgz --key log.vkey --writer ci --name app-1.2.0.tar.gz
  kiln verify --export ann.export user=ann --key log.vkey`,
		Args: takes(1, "FILE"),
	}
	settings, asJSON, required := trustFlags(cmd), jsonFlag(cmd), demandFlags(cmd)
	proofPath := cmd.Flags().String("proof", "", "the `PROOF` file (default FILE"+proofSuffix+")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := required.checkUsage(); err != nil {
			return err
		}
		if _, err := settings.require(); err != nil {
			return err
		}
		path := *proofPath
		if path == "" {
			path = args[0] + proofSuffix
		}
		text, err := config.ReadText(path, maxProofBytes)
		if errors.Is(err, fs.ErrNotExist) && *proofPath == "" {
			if k, ok := owner(settings.verifierKeys()); ok {
				return errNotVerbatim(k, "INDEX")
			}
			return usagef("there is no %s; name the proof with --proof", path)
		} else if err != nil {
			return err
		}
		proof, err := client.ParseProof(text)
		if err != nil {
			return fmt.Errorf("bad proof %s: %w", path, err)
		}
		c, err := settings.trustSaved(proof.Checkpoint)
		if err != nil {
			return fmt.Errorf("bad checkpoint in the proof %s: %w", path, err)
		}
		file, err := hashFile(cmd, args[0])
		if err != nil {
			return err
		}
		names := slices.Concat(required.namesFor(args[0]), digest.Names(args[0]))
		entry, err := checkProof(file, names, proof, c)
		if err != nil {
			return explainMismatch(path, file, names, proof, c, err)
		}
		if err := required.check(args[0], entry); err != nil {
			return fmt.Errorf("%s is in the log, at index %d, but %w", inputName(args[0]), proof.Index, err)
		}

		out := cmd.OutOrStdout()
		if *asJSON {
			return printJSON(out, struct {
				File   string `json:"file"`
				SHA256 string `json:"sha256"`
				provedEntry
				Index int64 `json:"index"`
				checkpointReport
				Retired []string `json:"retired_signers,omitempty"`
			}{args[0], fmt.Sprintf("%x", file.sum), entry, proof.Index, reportCheckpoint(c), settings.retiredSigners(c)})
		}
		if entry.LoggedAs == "" {
			fmt.Fprintf(out, "Verified: %s is in the log.\n", escape(args[0]))
		} else {
			fmt.Fprintf(out, "Verified: the SHA-256 of %s is in the log.\n", escape(args[0]))
			printField(out, "logged as", entry.LoggedAs)
		}
		entry.print(out)
		printField(out, "index", proof.Index)
		reportCheckpoint(c).print(out)
		settings.tellRetired(out, c)
		return nil
	}
	return withExports(cmd, settings, asJSON)
}

// A provedEntry is what a log says of a file.
type provedEntry struct {
	// LoggedAs is the name in a digest, and empty for a file that was logged whole.
	LoggedAs string `json:"logged_as,omitempty"`
	attributionReport
	// fileName is LoggedAs without its escapes.
	fileName string
}

// checkProof checks that a proof's entry is the file, or the file's digest. If the proof
// doesn't hold the digest's line, that is looked for under some names.
func checkProof(file hashedFile, names []string, proof client.Proof, c client.Checkpoint) (provedEntry, error) {
	// Nothing signs the extra line, so it counts only as part of the leaf that is proved.
	who, entry := cutAttribution(signedFormat(c), proof.Extra)
	header := proof.Extra[:len(proof.Extra)-len(entry)]
	proves := func(entry []byte) bool { return proof.Includes(c.Tree, tiles.LeafHash(slices.Concat(header, entry))) }
	if file.content != nil && proves(file.content) {
		return provedEntry{attributionReport: who}, nil
	}
	if len(entry) == 0 {
		spellings := digest.Spellings(file.sum, names...)
		i := slices.IndexFunc(spellings, proves)
		if i < 0 {
			return provedEntry{}, fmt.Errorf("%w. If its digest was logged under another name, give that with --name", errNoPath(proof))
		}
		entry = spellings[i]
	}
	line, isDigest := digest.Read(entry)
	switch {
	case !isDigest || !proves(entry):
		return provedEntry{}, errNoPath(proof)
	case line.Sum != file.sum:
		return provedEntry{}, fmt.Errorf("the file's SHA-256 is %x, and the log has %x for %q; this is not the file that was logged", file.sum, line.Sum, line.Name)
	}
	return provedEntry{line.Name, who, line.FileName}, nil
}

func errNoPath(proof client.Proof) error {
	return fmt.Errorf("its hashes don't lead from this file, at index %d, to the checkpoint's root; the file or the proof was changed, or the proof is another file's", proof.Index)
}

// explainMismatch looks for an innocent cause before it lets err speak of changes.
func explainMismatch(path string, file hashedFile, names []string, proof client.Proof, c client.Checkpoint, err error) error {
	for _, t := range file.twins {
		if _, err := checkProof(t.hashedFile, names, proof, c); err == nil {
			return fmt.Errorf("the proof %s doesn't hold for %s as it is, but only a final newline differs: the log has it %s; match that, and verify it again", path, file.name, t.difference)
		}
	}
	index := strconv.FormatInt(proof.Index, 10)
	if k, ok := owner(c.Signers); ok {
		return errNotVerbatim(k, index)
	}
	err = fmt.Errorf("the proof %s doesn't hold for %s: %w", path, file.name, err)
	for name, k := range clients.All() {
		switch hasHeader := reportAttribution(k.Format, proof.Extra).Time != ""; {
		case hasHeader && c.Kind != name:
			return fmt.Errorf("the proof %s has an entry's header, and the log's key hasn't signed that its kind is %s; a line of the checkpoint was removed, or the header is made up", path, name)
		case !hasHeader && c.Kind == name && k.MaxHeader > 0:
			return fmt.Errorf("the proof %s lacks the entry's header, in its extra line; get it again with `kiln prove LOG --index %s --key KEY`", path, index)
		}
		// Such a log may have a plain key too, for its witnesses.
		if k.IsInput != nil && k.IsInput(file.content) {
			return fmt.Errorf("if %s is a %s log, %w\nIf it is not, %w", c.Origin, name, errNotVerbatim(k, index), err)
		}
	}
	return err
}

// owner returns the kind that one of some keys belongs to, if its leaves are more
// than what was submitted.
func owner(keys []string) (kind.Client, bool) {
	for _, k := range clients.All() {
		if !k.Verbatim && k.OwnsKey != nil && slices.ContainsFunc(keys, k.OwnsKey) {
			return k, true
		}
	}
	return kind.Client{}, false
}

func errNotVerbatim(k kind.Client, index string) error {
	return fmt.Errorf("verify can't check a certificate or its %s, which says nothing against the file: the log's leaf also holds the %s's timestamp. `kiln get LOG %s` prints the verified entry, to compare", k.Input, k.Statement, index)
}
