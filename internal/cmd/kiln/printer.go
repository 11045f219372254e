package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
)

// A printer writes entries, one to a line.
type printer struct {
	out    *bufio.Writer
	asJSON bool
	// kept has the control characters that an entry's text keeps.
	kept string
}

func newPrinter(stdout io.Writer, asJSON bool) printer {
	p := printer{out: bufio.NewWriter(stdout), asJSON: asJSON}
	// A pipe often ends at a terminal, so all it gets besides is tabs, for the sake of columns.
	if !isTerminal(stdout) {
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
		if index := first + int64(i); !p.asJSON {
			who := reportAttribution(format, leaf.Header).columns()
			fmt.Fprintf(p.out, "%d%s\t%s%s\n", index, mark, who, escapeBut(strings.TrimSuffix(format.Describe(leaf), "\n"), p.kept))
		} else if err := printJSON(p.out, reportTaken(format, index, leaf, undecided)); err != nil {
			return err
		}
	}
	return p.out.Flush()
}

func entryPrinter(stdout io.Writer, asJSON bool) func(kind.Format) client.Visit {
	p := newPrinter(stdout, asJSON)
	return func(format kind.Format) client.Visit {
		return func(first int64, leaves []kind.Leaf) error { return p.print(format, first, leaves, false) }
	}
}
