package query

import (
	"errors"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// maxListed is how many undecided entries an answer names.
const maxListed = 20

// A Question asks for the entries that have a term, or a time in a range, or both.
type Question struct {
	// Term is FIELD=VALUE, or empty.
	Term string
	// Since is the first time in the range, and Until the first after it. Each is in
	// whole milliseconds, or zero for no bound.
	Since, Until time.Time
}

// Timed reports whether the question has a range of time.
func (q Question) Timed() bool { return !q.Since.IsZero() || !q.Until.IsZero() }

func (q Question) covers(timestamp int64) bool {
	return (q.Since.IsZero() || timestamp >= q.Since.UnixMilli()) && (q.Until.IsZero() || timestamp < q.Until.UnixMilli())
}

// A BadTerm is a term that no entry of a log's kind could have.
type BadTerm struct{ error }

// An Answer says what was asked, and how far the entries given are all that there are.
type Answer struct {
	// Question has the term as leaves spell it. Means is what its field holds.
	Question
	Means      string
	Checkpoint client.Checkpoint
	// Kind is what the entries were read as.
	Kind   string
	Format kind.Format
	// From and Size give the entries that the answer is complete for.
	From, Size int64
	// Indexes are the statements that it rests on. There are several if one was
	// replaced on the way.
	Indexes []*Index
	// Before and After are the entries next to a range of time, in a log whose times
	// never go back. Each is nil if there is none. Only After closes the range.
	Before, After *Neighbour

	Matches int64
	// Undecided counts the entries that may have the term. FirstUndecided has the first few.
	Undecided      int64
	FirstUndecided []int64

	rules search.Rules
	term  kind.Term
	// rival is that of [client.Target.Rival], for a scan of a log whose kind is in doubt.
	rival func(kind.Leaf) string
	// latest is the time of the last entry that was counted.
	latest int64
}

// A Neighbour is an entry just outside a range of time.
type Neighbour struct {
	Index int64
	Time  time.Time
}

// Ordered reports whether the log's times never go back.
func (a *Answer) Ordered() bool { return client.Log{Format: a.Format}.Attributes() }

// Uncovered counts the checkpoint's entries that lie past the answer, and could match.
func (a *Answer) Uncovered() int64 {
	if a.After != nil {
		return 0
	}
	return a.Checkpoint.Tree.N - a.Size
}

// Answers reports whether a question, however its term is spelled, is the one answered.
func (a *Answer) Answers(q Question) bool {
	if q.Term != "" && a.Term != "" {
		term, _ := a.rules.ParseTerm(q.Term)
		q.Term = term.String()
	}
	return q.Term == a.Term && q.Since.Equal(a.Since) && q.Until.Equal(a.Until)
}

// useRules reads the question's term by some rules.
func (a *Answer) useRules(rules search.Rules) error {
	term, err := rules.ParseTerm(a.Term)
	if errors.Is(err, search.ErrNotIndexed) {
		return err
	} else if err != nil {
		return BadTerm{err}
	}
	a.rules, a.term, a.Term, a.Means = rules, term, term.String(), rules.Means(term.Field)
	return nil
}

// useOwnRules is useRules for a scan, which can look at any field that a log could list.
func (a *Answer) useOwnRules() error {
	rules, _, err := search.RulesFor(a.Format, a.Term)
	if err != nil {
		return BadTerm{err}
	}
	return a.useRules(rules)
}

// judge says whether a leaf answers the question. It is safe for concurrent use.
func (a *Answer) judge(leaf kind.Leaf) search.Verdict {
	switch {
	case !a.covers(leaf.Timestamp):
		return search.NoMatch
	case a.Term == "":
		return search.Match
	}
	verdict := a.rules.Judge(leaf, a.term)
	if verdict == search.NoMatch && a.rival != nil && a.rival(leaf) != "" {
		return search.Undecided
	}
	return verdict
}

// KindInDoubt reports whether an entry that would match in a log of another kind counts
// as undecided.
func (a *Answer) KindInDoubt() bool { return a.rival != nil }

// belies reports whether a leaf that was judged shows a false mark in the index.
func (a *Answer) belies(e entry) bool {
	return e.marks&markKey != 0 && e.verdict != search.Match && !a.rules.HasKey(e.leaf, search.KeyOf(a.term))
}

// checkTime takes the leaves between the two neighbours in order, and fails if one
// shows that the log's times go back.
func (a *Answer) checkTime(leaf kind.Leaf) error {
	if !a.Timed() || !a.Ordered() {
		return nil
	}
	if leaf.Timestamp < a.latest || !a.covers(leaf.Timestamp) {
		return fmt.Errorf("its time, %s, is out of order, so no range of time can be bounded", kind.FormatTime(time.UnixMilli(leaf.Timestamp)))
	}
	a.latest = leaf.Timestamp
	return nil
}

func (a *Answer) count(index int64, verdict search.Verdict) {
	switch verdict {
	case search.Match:
		a.Matches++
	case search.Undecided:
		a.Undecided++
		if len(a.FirstUndecided) < maxListed {
			a.FirstUndecided = append(a.FirstUndecided, index)
		}
	}
}
