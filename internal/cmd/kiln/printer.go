package main

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// A printer writes entries, one to a line or a row, and tells their remarks on stderr.
type printer struct {
	cmd           *cobra.Command
	asJSON, asCSV *bool
	fields        []string

	// open sets these.
	out      *bufio.Writer
	bar      *progress
	terminal bool
	sheet    *sheet
}

// printerFlags adds the flags that say how a command prints entries, beside its --json.
func printerFlags(cmd *cobra.Command, asJSON *bool) *printer {
	p := &printer{cmd: cmd, asJSON: asJSON, asCSV: cmd.Flags().Bool("csv", false, "print the entries as CSV, for a spreadsheet")}
	cmd.Flags().StringSliceVar(&p.fields, "fields", nil, "with --csv, give each of these `FIELDS` a column, in place of the whole entry: user,resource.id")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	return p
}

// open checks the flags. mayBeUndecided gives CSV a column for that mark.
func (p *printer) open(bar *progress, mayBeUndecided bool) (err error) {
	p.out, p.bar, p.terminal = bufio.NewWriter(p.cmd.OutOrStdout()), bar, isTerminal(p.cmd.OutOrStdout())
	if *p.asCSV {
		p.sheet, err = newSheet(p.out, p.fields, mayBeUndecided)
	} else if p.fields != nil {
		err = usagef("--fields goes with --csv")
	}
	return err
}

// close ends a run that succeeded, so that CSV with no rows has its header.
func (p *printer) close(format kind.Format) error { return p.print(format, 0, nil, false) }

// show is a [query.Show].
func (p *printer) show(format kind.Format, first int64, leaves []kind.Leaf) error {
	return p.print(format, first, leaves, false)
}

// print writes some entries. If they are undecided, or gone, or remove others, the mark goes
// beside the index, where no entry's text can put one.
func (p *printer) print(format kind.Format, first int64, leaves []kind.Leaf, undecided bool) (err error) {
	// A pipe often ends at a terminal, so the only control character that it gets is the
	// tab, for the sake of columns.
	kept := "\t"
	if p.terminal {
		kept = ""
		p.bar.clear()
	}
	if p.sheet != nil && p.sheet.rules == nil {
		err = p.sheet.start(format)
	}
	for i := 0; err == nil && i < len(leaves); i++ {
		index, leaf := first+int64(i), leaves[i]
		switch p.bar.tellRemarks(index, leaf); {
		case *p.asJSON:
			err = printJSON(p.out, reportEntry(format, index, leaf, undecided))
		case *p.asCSV:
			err = p.sheet.add(format, index, leaf, undecided)
		default:
			mark, who := removalMark(leaf), reportAttribution(format, leaf.Header).columns()
			if undecided {
				mark = "undecided"
			}
			if mark != "" {
				mark = " (" + mark + ")"
			}
			fmt.Fprintf(p.out, "%d%s\t%s%s\n", index, mark, who, escapeBut(strings.TrimSuffix(client.Describe(format, leaf), "\n"), kept))
		}
	}
	if err != nil {
		return err
	}
	return p.out.Flush()
}

// A sheet writes CSV. Its columns are the index, the time, the writer and the identity, and
// then some fields, or else the whole entry. A trail's sheet then has one for removals.
type sheet struct {
	csv            *csv.Writer
	fields         []string
	mayBeUndecided bool
	// rules read the fields, once the log's kind is known.
	rules *search.Rules
}

// senderFields have columns in any sheet.
var senderFields = []string{"writer", "identity"}

func newSheet(w *bufio.Writer, fields []string, mayBeUndecided bool) (*sheet, error) {
	s := &sheet{csv: csv.NewWriter(w), mayBeUndecided: mayBeUndecided}
	for _, field := range fields {
		s.fields = append(s.fields, strings.TrimSpace(field))
	}
	if len(fields) > search.MaxFields || slices.Contains(s.fields, "") {
		return nil, usagef("--fields takes 1 to %d names, with commas between them", search.MaxFields)
	}
	return s, nil
}

// start checks the fields, and writes the header.
func (s *sheet) start(format kind.Format) error {
	rules, err := search.NewRules(format, nil)
	for i := 0; err == nil && i < len(s.fields); i++ {
		err = rules.CheckField(s.fields[i])
	}
	if err != nil {
		return usagef("--fields: %w", err)
	}
	s.rules = new(rules.With(s.fields...))
	header, removable := []string{"index", "time"}, format.Layout().Bodies
	for _, field := range s.columns() {
		if field == "index" || field == "time" || field == "removal" && removable {
			field = "body." + field
		}
		header = append(header, field)
	}
	if s.fields == nil {
		header = append(header, "entry")
	}
	if removable {
		header = append(header, "removal")
	}
	if s.mayBeUndecided {
		header = append(header, "undecided")
	}
	return s.write(header)
}

// columns returns the fields that get a column: the sender's, and then those of --fields.
func (s *sheet) columns() []string {
	return append(slices.Clip(senderFields), slices.DeleteFunc(slices.Clone(s.fields), func(field string) bool { return slices.Contains(senderFields, field) })...)
}

func (s *sheet) add(format kind.Format, index int64, leaf kind.Leaf, undecided bool) error {
	row, reading := []string{strconv.FormatInt(index, 10), ""}, s.rules.Read(leaf)
	if leaf.Timestamp != 0 {
		row[1] = kind.FormatTime(time.UnixMilli(leaf.Timestamp))
	}
	for _, field := range s.columns() {
		values, unread := reading.Values(field)
		if unread {
			values = append(values, "(unreadable)")
		} else if leaf.Gone != nil && field == "writer" {
			values = []string{reportAttribution(format, leaf.Header).Writer}
		}
		row = append(row, strings.Join(slices.Compact(values), "; "))
	}
	entry, removal := strings.TrimSuffix(client.Describe(format, leaf), "\n"), ""
	if removalMark(leaf) != "" {
		entry, removal = "", entry
	}
	if s.fields == nil {
		row = append(row, entry)
	}
	if format.Layout().Bodies {
		row = append(row, removal)
	}
	if s.mayBeUndecided {
		row = append(row, strconv.FormatBool(undecided))
	}
	return s.write(row)
}

// formulaStart matches up to what a spreadsheet would run. In many countries one splits at ";" too.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[=+@-])`)

// write writes a row, with a ' before anything that a spreadsheet would run as a formula.
func (s *sheet) write(row []string) error {
	for i, cell := range row {
		if row[i] = escape(cell); strings.ContainsAny(row[i], "=+@-") {
			row[i] = formulaStart.ReplaceAllString(row[i], "$1'$2")
		}
	}
	return s.csv.Write(row)
}
