package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// passedSuffix names the file, beside an audit's state, with the last statement that passed.
const passedSuffix = ".index"

// indexAudits are audit's checks of the published statement, and of those that the user has.
type indexAudits struct {
	skipPublished         bool
	statementPath, export string
	// retiredKeys may have signed a statement that the user has, but not the published one.
	retiredKeys []string

	given     []givenIndex
	passed    *query.Index
	published *query.Audit
	audits    []*query.Audit
	reports   []indexReport
}

type givenIndex struct {
	path string
	*query.Index
}

// An indexReport is what became of one statement.
type indexReport struct {
	// Source is "published", or a file's name.
	Source string `json:"source"`
	Size   int64  `json:"size"`
	// Checked counts the entries for which it is known to be true. Why explains any others.
	Checked int64  `json:"checked"`
	Why     string `json:"why,omitempty"`
}

func indexFlags(cmd *cobra.Command) *indexAudits {
	x, flags := new(indexAudits), cmd.Flags()
	flags.StringVar(&x.statementPath, "statement", "", "also check the statement that search saved in `FILE`")
	flags.StringVar(&x.export, "export", "", "also check the statement of the export in `FILE`")
	flags.BoolVar(&x.skipPublished, "no-index", false, "leave the published index unchecked")
	return x
}

// open reads the user's files, and then opens the log. state is that of an earlier audit.
func (x *indexAudits) open(cmd *cobra.Command, target *client.Target, o query.Options, state string) (*query.Log, error) {
	for _, source := range []struct {
		flag, path string
		read       func(*cobra.Command, string) ([]byte, error)
	}{{"statement", x.statementPath, readStatement}, {"export", x.export, readExportedStatement}} {
		if source.path == "" {
			continue
		}
		file, err := source.read(cmd, source.path)
		given := givenIndex{path: source.path}
		if err == nil {
			given.Index, err = query.OpenIndex(file, slices.Concat(o.Keys, x.retiredKeys))
		}
		if err != nil {
			return nil, fmt.Errorf("--%s %s: %w", source.flag, source.path, err)
		}
		x.given, o.Expect = append(x.given, given), max(o.Expect, given.Tree.N)
	}
	// Removing the state starts an audit afresh.
	if _, err := os.Stat(state); err == nil {
		file, err := readStatement(cmd, state+passedSuffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// It only saves work, so one that is damaged, or by a retired key, is done without.
		x.passed, _ = query.OpenIndex(file, o.Keys)
	}
	o.SkipIndex = x.skipPublished
	return query.Open(cmd.Context(), target, o)
}

func readStatement(_ *cobra.Command, path string) ([]byte, error) {
	return config.ReadText(path, search.MaxStatementBytes)
}

func readExportedStatement(cmd *cobra.Command, path string) ([]byte, error) {
	input, err := openInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return query.ExportedStatement(input)
}

// begin plans the checks of the segments from start on, and reads what they need of the
// entries before from. The rest must then go to visit.
func (x *indexAudits) begin(ctx context.Context, log *query.Log, start, from int64) error {
	plan := func(source string, index *query.Index) (*query.Audit, error) {
		audit, err := log.Audit(ctx, index, x.passed, start)
		if err != nil {
			return nil, err
		}
		report := indexReport{Source: source, Size: index.Tree.N, Checked: index.Tree.N - audit.Unchecked}
		if audit.Unchecked > 0 {
			report.Why = "segments that start before --from, or end past the checkpoint, are left out"
		}
		x.audits, x.reports = append(x.audits, audit), append(x.reports, report)
		return audit, audit.CatchUp(ctx, from)
	}
	for _, given := range x.given {
		if size := log.Checkpoint.Tree.N; given.Tree.N > size {
			return fmt.Errorf("the log signed for size %d in %s, and now shows size %d; that is a rollback, unless a cache is holding an old checkpoint, so keep the file", given.Tree.N, given.path, size)
		}
		if _, err := plan(given.path, given.Index); err != nil {
			return fmt.Errorf("%s: %w", given.path, err)
		}
	}
	var err error
	switch why := log.NoIndex; {
	case log.Index != nil:
		x.published, err = plan("published", log.Index)
	case errors.Is(why, search.ErrNoKey), errors.Is(why, search.ErrNewer):
		x.reports = append(x.reports, indexReport{Source: "published", Why: why.Error()})
	case why != nil && !errors.Is(why, query.ErrNoIndex):
		err = fmt.Errorf("bad index: %w. To check only the entries, add --no-index", why)
	}
	return err
}

func (x *indexAudits) visit(first int64, leaves []kind.Leaf) error {
	for _, audit := range x.audits {
		if err := audit.Visit(first, leaves); err != nil {
			return err
		}
	}
	return nil
}

// finish checks the published files, and keeps their statement beside the state, if any.
func (x *indexAudits) finish(ctx context.Context, state string) error {
	for _, audit := range x.audits {
		if err := audit.Finish(); err != nil {
			return err
		}
	}
	if x.published == nil {
		return nil
	}
	err := x.published.CheckFiles(ctx)
	if errors.Is(err, query.ErrIndexFile) {
		return fmt.Errorf("%w. The entries and the statement are sound; to check only the entries, add --no-index", err)
	}
	if err != nil || state == "" || x.published.Unchecked > 0 {
		return err
	}
	return saveFile(state+passedSuffix, x.published.Index.File)
}

func (r indexReport) print(w io.Writer) {
	switch {
	case r.Why == "":
		printField(w, "index", fmt.Sprintf("%s: its statement is true, up to size %d", r.Source, r.Size))
	case r.Checked == 0:
		printField(w, "index", fmt.Sprintf("%s: not checked: %s", r.Source, r.Why))
	default:
		printField(w, "index", fmt.Sprintf("%s: checked for only %s of %s entries: %s", r.Source, commas(r.Checked), commas(r.Size), r.Why))
	}
}
