package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/kind"
)

// A printer writes entries, one to a line, and tells their remarks on stderr.
type printer struct {
	out    *bufio.Writer
	stderr io.Writer
	asJSON bool
	// kept has the control characters that an entry's text keeps.
	kept string
}

func newPrinter(cmd *cobra.Command, asJSON bool) printer {
	p := printer{out: bufio.NewWriter(cmd.OutOrStdout()), stderr: cmd.ErrOrStderr(), asJSON: asJSON}
	// A pipe often ends at a terminal, so all it gets besides is tabs, for the sake of columns.
	if !isTerminal(cmd.OutOrStdout()) {
		p.kept = "\t"
	}
	return p
}

// print writes some entries. If they are undecided, the mark goes beside the index,
// where no entry's text can put one.
func (p printer) print(format kind.Format, first int64, leaves []kind.Leaf, undecided bool) error {
	mark := ""
	if undecided {
		mark = " (undecided)"
	}
	for i, leaf := range leaves {
		index := first + int64(i)
		tellRemarks(p.stderr, index, leaf)
		if !p.asJSON {
			who := reportAttribution(format, leaf.Header).columns()
			fmt.Fprintf(p.out, "%d%s\t%s%s\n", index, mark, who, escapeBut(strings.TrimSuffix(format.Describe(leaf), "\n"), p.kept))
		} else if err := printJSON(p.out, reportEntry(format, index, leaf, undecided)); err != nil {
			return err
		}
	}
	return p.out.Flush()
}

func tellRemarks(stderr io.Writer, index int64, leaf kind.Leaf) {
	for _, text := range leaf.Remarks {
		fmt.Fprintf(stderr, "kiln: remark on entry %d: %s\n", index, escape(text))
	}
}
