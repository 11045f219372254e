package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
)

func newGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get LOG_URL_OR_DIR INDEX",
		Short: "Print one entry, verified",
		Long: `Print the entry at an index, once it is checked against a signed checkpoint.

A file or a pipe gets the entry's exact bytes. A terminal gets it as text, with
control characters escaped. A CT log's entry is a certificate in DER, and its
names, issuer and validity are shown too. An event's time, writer and identity go
to stderr.

The exit status is 4 if the entry was erased or has expired. Stderr then says when,
by whom and why, and --json has "erased": true and no entry.`,
		Example: `  kiln get https://example.com/logs/demo 0 --key log.vkey
  kiln get https://example.com/logs/demo 7 --policy log.policy > entry.bin`,
		Args: takes(2, "LOG_URL_OR_DIR", "INDEX"),
	}
	settings, asJSON := trustFlags(cmd), jsonFlag(cmd)
	readerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		index, err := parseIndex("INDEX", args[1])
		if err := cmp.Or(err, settings.require()); err != nil {
			return err
		}
		bar := newProgress(cmd.ErrOrStderr(), "")
		log, err := openLog(cmd, args[0], settings.keys, bar, nil)
		if err != nil {
			return err
		}
		c, err := log.Checkpoint(ctx, settings.trust, index+1)
		if err != nil {
			return err
		}
		reader := log.Reader(ctx, c)
		leaf, err := reader.Leaf(ctx, c.Tree, index)
		if err != nil {
			return err
		}
		bar.tellRemarks(index, leaf)
		if !*asJSON {
			reportAttribution(reader.Format, leaf.Header).print(cmd.ErrOrStderr())
		}
		switch {
		case *asJSON:
			err = printJSON(out, append(reportEntry(reader.Format, index, leaf, false), reportCheckpoint(c)))
		case leaf.Gone != nil:
		case isTerminal(out):
			_, err = fmt.Fprintln(out, escapeLines(strings.TrimSuffix(client.Describe(reader.Format, leaf), "\n")))
		default:
			if !log.Kind.Bytes.Verbatim || leaf.Removes != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), escape(client.Describe(reader.Format, leaf)))
			}
			_, err = out.Write(leaf.Entry)
		}
		if err == nil && leaf.Gone != nil {
			return &client.GoneError{Index: index, Leaf: leaf, Format: reader.Format}
		}
		return err
	}
	return cmd
}
