package query

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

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

// Check refuses a question that asks for everything, or for nothing.
func (q Question) Check() error {
	switch {
	case q.Term == "" && !q.Timed():
		return errors.New("give a term, as FIELD=VALUE, or a range of time")
	case !q.Until.IsZero() && !q.Until.After(q.Since):
		return errors.New("the end of a range of time must be after its start; it is the first time that is left out, so for a whole day give the next one")
	}
	return nil
}

func (q Question) String() string {
	var parts []string
	if q.Term != "" {
		parts = append(parts, fmt.Sprintf("%q", q.Term))
	}
	if !q.Since.IsZero() {
		parts = append(parts, "from "+kind.FormatTime(q.Since))
	}
	if !q.Until.IsZero() {
		parts = append(parts, "before "+kind.FormatTime(q.Until))
	}
	return strings.Join(parts, ", ")
}

func (q Question) covers(timestamp int64) bool {
	return (q.Since.IsZero() || timestamp >= q.Since.UnixMilli()) && (q.Until.IsZero() || timestamp < q.Until.UnixMilli())
}

// A Show takes a run of neighbouring entries, which were read by a format.
type Show func(format kind.Format, first int64, leaves []kind.Leaf) error

// A BadQuestion is one that no log of the kind could answer.
type BadQuestion struct{ error }

// An Answer says what was asked, and how far the entries given are all that there are.
// A search and the check of an export both fill it in, by judging and counting entries.
type Answer struct {
	// Question has the term as leaves spell it. Means is what its field holds.
	Question
	Means      string
	Checkpoint client.Checkpoint
	// From and Size give the entries that the answer is complete for.
	From, Size int64
	// Uncovered counts the later entries that the log is known to have, and that could match.
	Uncovered int64
	// Indexes are the statements that it rests on. There are several if one was
	// replaced on the way.
	Indexes []*Index
	// Ordered means that the log's times never go back. Before and After are then the
	// entries next to a range of time, or nil if there is none. Only After closes the range.
	Ordered       bool
	Before, After *Neighbour

	Matches int64
	// Undecided counts the entries that may have the term. FirstUndecided has the first few.
	Undecided      int64
	FirstUndecided []int64

	format kind.Format
	rules  search.Rules
	term   kind.Term
	// otherKind is [client.Target.OtherKind], if no statement gives the log's kind.
	otherKind func(kind.Leaf) string
	// latest is the time of the last entry that was counted.
	latest int64
}

// A Neighbour is an entry just outside a range of time.
type Neighbour struct {
	Index int64
	Time  time.Time
}

// An entry is a checked leaf, and what is known of it.
type entry struct {
	index   int64
	marks   marks
	leaf    kind.Leaf
	verdict search.Verdict
	// attached means that the leaf names other files.
	attached bool
	proof    []tlog.Hash
}

func (e entry) neighbour() *Neighbour { return &Neighbour{e.index, time.UnixMilli(e.leaf.Timestamp)} }

func newAnswer(q Question, c client.Checkpoint, format kind.Format) *Answer {
	return &Answer{Question: q, Checkpoint: c, Size: c.Tree.N, Ordered: client.TileReader{Format: format}.HasHeaders(), format: format}
}

// index returns the statement that is in use.
func (a *Answer) index() *Index { return a.Indexes[len(a.Indexes)-1] }

// useRules reads the question's term by some rules.
func (a *Answer) useRules(rules search.Rules) error {
	term, err := rules.ParseTerm(a.Term)
	if errors.Is(err, search.ErrNotIndexed) {
		return err
	} else if err != nil {
		return BadQuestion{err}
	}
	a.rules, a.term, a.Term, a.Means = rules, term, term.String(), rules.Means(term.Field)
	return nil
}

// judge sets an entry's verdict, and fails if the entry shows that the index marked it
// falsely. It is safe for concurrent use.
func (a *Answer) judge(e *entry) error {
	switch {
	case !a.covers(e.leaf.Timestamp):
		e.verdict = search.NoMatch
	case a.Term == "":
		e.verdict = search.Match
	default:
		e.verdict = a.rules.Judge(e.leaf, a.term)
		if e.verdict == search.NoMatch && a.otherKind != nil && a.otherKind(e.leaf) != "" {
			e.verdict = search.Undecided
		}
	}
	if e.marks&markKey != 0 && e.verdict != search.Match && !a.rules.HasKey(e.leaf, search.KeyOf(a.term)) {
		return &FalseIndex{a.index(), a.Checkpoint, fmt.Sprintf("it gives entry %d a term that the entry doesn't have", e.index)}
	}
	return nil
}

// count takes the judged entries in order, and fails if one shows that times go back.
func (a *Answer) count(e entry) error {
	if withheld := e.leaf.Raw == nil; a.Timed() && a.Ordered && !withheld {
		if e.leaf.Timestamp < a.latest || !a.covers(e.leaf.Timestamp) {
			return errOutOfOrder(e)
		}
		a.latest = e.leaf.Timestamp
	}
	switch e.verdict {
	case search.Match:
		a.Matches++
	case search.Undecided:
		a.Undecided++
		if len(a.FirstUndecided) < maxListed {
			a.FirstUndecided = append(a.FirstUndecided, e.index)
		}
	}
	return nil
}

func errOutOfOrder(e entry) error {
	return fmt.Errorf("bad entry %d: its time, %s, is out of order, so no range of time can be bounded", e.index, kind.FormatTime(e.neighbour().Time))
}
