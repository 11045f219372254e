package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

const (
	// rereadBytes is how much of its old entries an audit reads again in one run.
	rereadBytes = 256 << 20
	// maxListedRemarks bounds a report. [Audit.OnRemarks] gets them all.
	maxListedRemarks = 1000
	// passedSuffix names the file, beside the state, with the last statement that passed.
	passedSuffix = ".index"
	published    = "published"
)

var (
	// ErrPastEnd means that an audit was asked to start beyond the log's last entry.
	ErrPastEnd = errors.New("the audit would start past the end of the log")
	// ErrBadIndex means that the published statement can't be read or isn't the log's.
	ErrBadIndex = errors.New("bad index")
)

// An Audit checks a log's entries and tiles, and builds its search index again.
type Audit struct {
	// Options say whom to believe, and whether to skip the published search index.
	Options query.Options
	// From is the first entry to check.
	From int64
	// State, if set, makes the audit check the log's growth since the last run, the new
	// entries, and some of the old ones in rotation. It is updated only if all that passes.
	State *client.StateFile
	// Statements are checked as well as the published one.
	Statements []Statement
	// OnProgress is told how many entries have been read, which are a part of a whole.
	OnProgress func(entries int64, part, whole float64)
	// OnRemarks is given each new leaf that is odd, but passes.
	OnRemarks func(index int64, leaf kind.Leaf)
}

// A Statement is a search index's signed statement, and the name of its source.
type Statement struct {
	Source string
	Index  *query.Index
}

// A Report describes an audit that passed.
type Report struct {
	Checkpoint client.Checkpoint `json:"-"`
	// ResumedAt is the size of the state's checkpoint, or 0.
	ResumedAt int64 `json:"-"`
	From      int64 `json:"from"`
	Checked   int64 `json:"checked"`
	// Reread is set if the audit resumed from a state.
	Reread *client.Coverage `json:"reread,omitempty"`
	// Kind is the one whose checks were made.
	Kind              string `json:"kind"`
	KindAuthenticated bool   `json:"-"`
	// Erased and Expired count the checked entries whose bodies are gone, and accounted for.
	Erased  int64 `json:"erased,omitempty"`
	Expired int64 `json:"expired,omitempty"`
	// Remarked counts the entries with a remark, and Remarks has the first 1,000 remarks.
	Remarked int64         `json:"remarked,omitempty"`
	Remarks  []Remark      `json:"remarks,omitempty"`
	Indexes  []IndexReport `json:"indexes,omitempty"`
}

// A Remark says what is odd about an entry that passed.
type Remark struct {
	Index int64  `json:"index"`
	Text  string `json:"text"`
}

// An IndexReport says how much of one statement was checked.
type IndexReport struct {
	// Source is "published", or that of a [Statement].
	Source string `json:"source"`
	Size   int64  `json:"size"`
	// Checked counts the entries for which it is known to be true. Why explains any others.
	Checked int64  `json:"checked"`
	Why     string `json:"why,omitempty"`
	// Outdated means that the reason is a segment from before a removal within it.
	Outdated bool `json:"outdated,omitempty"`
	// Note says what a statement of earlier rules could miss.
	Note string `json:"note,omitempty"`
}

// Run audits a log. The evidence of a fork, a rollback or a false statement is saved
// beside the state, or else in the current folder. With [ErrPastEnd], the report has the
// log's checkpoint.
func (a Audit) Run(ctx context.Context, target *client.Target) (r Report, err error) {
	s := state{file: a.State, owner: "audit"}
	if err := s.load(a.Options.Trust); err != nil {
		return r, err
	}
	defer func() { err = KeepEvidence(cmp.Or(s.path(), EvidencePrefix), err) }()
	r.ResumedAt = s.checkpoint.Tree.N
	r.From = max(a.From, r.ResumedAt)
	a.Options.Expect = r.From
	for _, given := range a.Statements {
		a.Options.Expect = max(a.Options.Expect, given.Index.Reach())
	}
	log, err := query.Open(ctx, target, a.Options)
	if err != nil {
		return r, err
	}
	r.Checkpoint, r.Checked = log.Checkpoint, log.Checkpoint.Tree.N-r.From
	r.Kind, r.KindAuthenticated = log.Kind(), log.KindAuthenticated()
	if s.checkpoint.Note != nil {
		if err := a.checkOld(ctx, log, &s, &r); err != nil {
			return r, err
		}
	}
	if r.Checked < 0 {
		return r, ErrPastEnd
	}
	audits, err := a.planIndexes(ctx, log, &r)
	if err == nil {
		err = a.checkNew(ctx, target, log, audits, &r)
	}
	for i := 0; err == nil && i < len(audits); i++ {
		if err = audits[i].Finish(); audits[i].Outdated > 0 {
			r.Indexes[i].Checked, r.Indexes[i].Outdated = r.Indexes[i].Checked-audits[i].Outdated, true
			r.Indexes[i].Why = "a segment is from before an erasure or an expiry within it, or from after the checkpoint, so its terms can't be checked; a running log soon catches up"
		}
	}
	if err == nil && log.Index != nil {
		err = a.finishPublished(ctx, audits[len(audits)-1])
	}
	for err == nil && log.Reader.Latest().Tree.N > r.Checkpoint.Tree.N {
		// A body was accounted for by a later entry, so the audit goes on to that one's checkpoint.
		checked := r.Checkpoint.Tree.N
		r.Checkpoint = log.Reader.Latest()
		r.Checked += r.Checkpoint.Tree.N - checked
		err = a.check(ctx, target, log, checked, checked, nil, &r)
	}
	if err != nil {
		return r, err
	}
	s.checkpoint = r.Checkpoint
	return r, s.save()
}

// checkOld checks that the log grew from the state's checkpoint, and still serves the
// entries whose turn it is.
func (a Audit) checkOld(ctx context.Context, log *query.Searcher, s *state, r *Report) (err error) {
	if err := log.Reader.CheckGrowth(ctx, s.checkpoint, log.Checkpoint); errors.As(err, new(*client.PrunedError)) {
		return fmt.Errorf("%w. So it can't show that it grew from the checkpoint in %s, and %w", err, s.path(), ErrCannotResume)
	} else if err != nil {
		return err
	}
	r.Reread = new(client.Coverage)
	old := client.Range{Start: a.From, End: r.ResumedAt}
	s.cursor, *r.Reread, err = log.Reader.Reread(ctx, log.Checkpoint.Tree, old, s.cursor, rereadBytes, func(read client.Coverage, first int64, leaves []kind.Leaf) error {
		a.OnProgress(read.Entries, max(float64(read.Entries)/float64(read.Of), float64(read.Bytes)/rereadBytes), 1)
		return checkRemovals(ctx, log.Bodies(), time.Now(), first, leaves)
	})
	return err
}

// planIndexes returns an audit for each statement. The published one comes last.
func (a Audit) planIndexes(ctx context.Context, log *query.Searcher, r *Report) (audits []*query.Audit, _ error) {
	// The statement that passed last time only saves work, so one that is missing, damaged
	// or by a retired key is done without. Removing the state starts an audit afresh.
	var passed *query.Index
	if a.State != nil && a.State.Existed {
		file, _ := config.ReadText(a.State.Path+passedSuffix, search.MaxStatementBytes)
		passed, _ = query.OpenIndex(file, a.Options.Keys)
	}
	for _, given := range a.Statements {
		if size := log.Checkpoint.Tree.N; given.Index.Tree.N > size {
			return nil, fmt.Errorf("the log signed for size %d in %s, and now shows size %d; that is a rollback, unless a cache is holding an old checkpoint, so keep the file", given.Index.Tree.N, given.Source, size)
		}
	}
	if log.Index != nil {
		a.Statements = append(slices.Clip(a.Statements), Statement{published, log.Index})
	}
	for _, s := range a.Statements {
		audit, err := log.Audit(ctx, s.Index, passed, a.From)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Source, err)
		}
		report := IndexReport{Source: s.Source, Size: s.Index.Tree.N, Checked: s.Index.Tree.N - audit.Unchecked, Note: s.Index.Shortfall()}
		if audit.Unchecked > 0 {
			report.Why = "segments that start before the first entry asked for, or end past the checkpoint, are left out"
		}
		audits, r.Indexes = append(audits, audit), append(r.Indexes, report)
	}
	switch why := log.NoIndex; {
	case errors.Is(why, search.ErrNoKey), errors.Is(why, search.ErrNewer):
		r.Indexes = append(r.Indexes, IndexReport{Source: published, Why: why.Error()})
	case why != nil && !errors.Is(why, query.ErrNoIndex):
		return nil, fmt.Errorf("%w: %w", ErrBadIndex, why)
	}
	return audits, nil
}

// checkNew reads the new entries, and builds the statements' segments in the same pass.
// That pass starts sooner if a segment that is due has old entries too.
func (a Audit) checkNew(ctx context.Context, target *client.Target, log *query.Searcher, audits []*query.Audit, r *Report) error {
	start, checked := r.From, r.ResumedAt
	for _, audit := range audits {
		start = min(start, audit.Start)
	}
	if start != checked {
		checked = 0 // Only a pass that starts where the last one ended compares times with it.
	}
	return a.check(ctx, target, log, start, checked, audits, r)
}

// check reads the entries from start up to the report's checkpoint. Those below checked have passed.
func (a Audit) check(ctx context.Context, target *client.Target, log *query.Searcher, start, checked int64, audits []*query.Audit, r *Report) error {
	tree := r.Checkpoint.Tree
	visit, err := log.Reader.InOrderOfTime(ctx, tree, checked, func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			index := first + int64(i)
			if index >= r.From && len(leaf.Remarks) > 0 {
				r.addRemarks(index, leaf)
				a.OnRemarks(index, leaf)
			}
			if index >= r.From && leaf.Gone != nil && leaf.Gone.Removes.IsExpiry() {
				r.Expired++
			} else if index >= r.From && leaf.Gone != nil {
				r.Erased++
			}
			for _, audit := range audits {
				if err := audit.Add(index, leaf); err != nil {
					return err
				}
			}
		}
		done := first + int64(len(leaves)) - start
		a.OnProgress(done, float64(done), float64(tree.N-start))
		return checkRemovals(ctx, log.Bodies(), time.Now(), first, leaves)
	})
	if err != nil {
		return err
	} else if !log.KindAuthenticated() {
		visit = target.RefuseHiddenBodies(visit)
	}
	return log.Reader.Audit(ctx, tree, start, target.WarnOfSkippedChecks(visit))
}

func (r *Report) addRemarks(index int64, leaf kind.Leaf) {
	r.Remarked++
	for _, text := range leaf.Remarks[:min(len(leaf.Remarks), maxListedRemarks-len(r.Remarks))] {
		r.Remarks = append(r.Remarks, Remark{index, text})
	}
}

// finishPublished checks the search index's files, and keeps its statement beside the state.
func (a Audit) finishPublished(ctx context.Context, audit *query.Audit) error {
	if err := audit.CheckFiles(ctx); err != nil || a.State == nil || audit.Unchecked > 0 {
		return err
	}
	return client.SaveFile(a.State.Path+passedSuffix, audit.Index.File, 0o644)
}
