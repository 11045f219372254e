package main

import (
	"fmt"
	"io"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

// An attributionReport is a log's word on who sent an entry, and when. It is empty
// for a log that doesn't say.
type attributionReport struct {
	Time     string `json:"time,omitempty"`
	Writer   string `json:"writer,omitempty"`
	Identity string `json:"identity,omitempty"`
}

// cutAttribution reads the header at the start of some text, if the format has
// headers, and returns what follows it.
func cutAttribution(format kind.Format, text []byte) (_ attributionReport, rest []byte) {
	if attributor, ok := format.(kind.Attributor); ok {
		if a, rest, ok := attributor.CutHeader(text); ok {
			return attributionReport{kind.FormatTime(a.Time), a.Name, a.Identity()}, rest
		}
	}
	return attributionReport{}, text
}

func reportAttribution(format kind.Format, header []byte) attributionReport {
	report, _ := cutAttribution(format, header)
	return report
}

// signedFormat returns the format of the kind that a checkpoint's signers give it,
// or nil. Nothing else may make a proof's text count as a header.
func signedFormat(c client.Checkpoint) kind.Format { return clients.All()[c.Kind].Format }

func (r attributionReport) print(w io.Writer) {
	for _, field := range [][2]string{{"time", r.Time}, {"writer", r.Writer}, {"identity", r.Identity}} {
		if field[1] != "" {
			printField(w, field[0], field[1])
		}
	}
}

// columns returns the three values, each before a tab, which none of them holds.
func (r attributionReport) columns() string {
	if r.Time == "" {
		return ""
	}
	return fmt.Sprintf("%s\t%s\t%s\t", r.Time, escape(r.Writer), escape(r.Identity))
}
