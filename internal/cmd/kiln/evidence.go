package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/monitor"
	"github.com/kiln-log/kiln/internal/kind"
)

func quoteEvidence(err error) error { return monitor.KeepEvidence("", err) }

func keepStatement(_ string, err error) error {
	return monitor.KeepEvidence(monitor.EvidencePrefix, err)
}

func entryPrinter(stdout io.Writer, asJSON bool) func(io.Writer) printer {
	return func(stderr io.Writer) printer {
		cmd := new(cobra.Command)
		cmd.SetOut(stdout)
		cmd.SetErr(stderr)
		return newPrinter(cmd, asJSON)
	}
}

func withRemarks(stderr io.Writer, makePrinter func(io.Writer) printer) func(kind.Format) client.Visit {
	p := makePrinter(stderr)
	return func(format kind.Format) client.Visit {
		return func(first int64, leaves []kind.Leaf) error { return p.print(format, first, leaves, false) }
	}
}
