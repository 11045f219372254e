package query

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// maxListed is how many undecided entries an answer names.
const maxListed = 20

// A Show takes a run of neighbouring entries, which were read by a format.
type Show func(format kind.Format, first int64, leaves []kind.Leaf) error

// An Answer says what was asked, and how far the entries given are all that there are.
// A search and the check of an export both fill it in, by judging and counting entries.
type Answer struct {
	// Question has the terms as leaves spell them, and Conditions as they were understood.
	Question
	Conditions []Condition
	// Format is the one that entries were read by.
	Format     kind.Format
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

	// Unproved, if set, says why an export has only its matches, and no proof that they are all.
	Unproved error
	// Later counts the matches that an export lacks, as they came after its checkpoint.
	Later int64

	// Erased counts the erased entries in the question's range. Expiry is the latest, or nil.
	Erased int64
	Expiry *kind.Gone

	Matches int64
	// Undecided counts the entries that may match. FirstUndecided has the first few.
	Undecided      int64
	FirstUndecided []int64

	// rules read every field of the question. indexed are those of the statement in use, which
	// has keys for the conditions that it can answer.
	rules, indexed search.Rules
	keys           [][]search.Key
	// otherKind is [client.Target.OtherKind], if no statement gives the log's kind.
	otherKind func(kind.Leaf) string
	// latest is the time of the last entry that was counted.
	latest int64
}

// A Condition is one of a question's terms, and what its field holds.
type Condition struct {
	kind.Condition
	Means, Caveat string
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
}

func (e entry) neighbour() *Neighbour { return &Neighbour{e.index, time.UnixMilli(e.leaf.Timestamp)} }

func newAnswer(q Question, c client.Checkpoint, format kind.Format) *Answer {
	return &Answer{Question: q, Checkpoint: c, Size: c.Tree.N, Ordered: client.TileReader{Format: format}.HasHeaders(), Format: format}
}

// index returns the statement that is in use.
func (a *Answer) index() *Index { return a.Indexes[len(a.Indexes)-1] }

// understand reads the question by a statement's rules, or with none by the latest.
func (a *Answer) understand(x *Index) (err error) {
	s := search.Statement{Version: search.Version}
	if x != nil {
		s = x.Statement
	}
	if a.indexed, err = s.Rules(a.Format); err != nil {
		return err
	}
	var fields []string
	if a.TimeField != "" {
		if err := a.indexed.CheckField(a.TimeField); err != nil || !a.indexed.Field(a.TimeField).InJSON {
			return BadQuestion{fmt.Errorf("%.120q is no field of a JSON entry, so it holds no time", a.TimeField)}
		}
		fields = []string{a.TimeField}
	}
	a.Terms, a.Conditions, a.keys = slices.Clone(a.Terms), nil, nil
	for i, typed := range a.Terms {
		c, err := a.indexed.Parse(typed)
		// With no statement, nothing says whether the log lists the field, and so means its JSON.
		if errors.As(err, new(search.BadValue)) && x == nil && a.indexed.Field(c.Field).InJSON {
			c.Short = err.Error()
		} else if err != nil {
			return BadQuestion{err}
		}
		if a.Terms[i] = c.String(); s.Version == 1 {
			a.Terms[i] = c.Field + "=" + c.Value[0]
		}
		field := a.indexed.Field(c.Field)
		a.Conditions = append(a.Conditions, Condition{c, field.Means, field.Caveat})
		if keys := a.indexed.Keys(c); keys != nil && x != nil {
			a.keys = append(a.keys, keys)
		} else {
			fields = append(fields, c.Field)
		}
	}
	a.rules = a.indexed.With(fields...)
	return nil
}

// unindexed returns an error if an exact term has a field that the statement lacks.
func (a *Answer) unindexed() error {
	for _, c := range a.Conditions {
		if _, exact := c.Value.Exact(); exact && !a.indexed.Has(c.Field) {
			return fmt.Errorf("the field %q %w; the log has %q", c.Field, search.ErrNotIndexed, a.indexed.Names())
		}
	}
	return nil
}

// judge sets an entry's verdict, and fails if the entry shows that the index marked it
// falsely. It is safe for concurrent use.
func (a *Answer) judge(e *entry) error {
	e.verdict = a.verdict(e.leaf)
	for i, keys := range a.keys {
		if e.marks&markOf(i) != 0 && e.leaf.Gone == nil && e.verdict != search.Match && !a.indexed.HasKey(e.leaf, keys) {
			return &FalseIndex{a.index(), a.Checkpoint, fmt.Sprintf("it gives entry %d a term that the entry doesn't have", e.index)}
		}
	}
	return nil
}

func (a *Answer) verdict(leaf kind.Leaf) search.Verdict {
	if a.ByLoggedTime() && !a.covers(time.UnixMilli(leaf.Timestamp)) {
		return search.NoMatch
	} else if a.ByLoggedTime() && a.Conditions == nil {
		return search.Match
	} else if leaf.Gone != nil {
		return search.NoMatch
	}
	reading, verdict := a.rules.Read(leaf), search.Match
	for _, c := range a.Conditions {
		verdict = min(verdict, reading.Judge(c.Condition))
	}
	if a.TimeField != "" {
		verdict = min(verdict, a.judgeTime(reading))
	}
	if verdict == search.NoMatch && a.otherKind != nil && a.otherKind(leaf) != "" {
		return search.Undecided
	}
	return verdict
}

// count takes the judged entries in order, and fails if one shows that times go back.
func (a *Answer) count(e entry) error {
	if withheld := e.leaf.Raw == nil; a.ByLoggedTime() && a.Ordered && !withheld {
		if e.leaf.Timestamp < a.latest || !a.covers(time.UnixMilli(e.leaf.Timestamp)) {
			return errOutOfOrder(e)
		}
		a.latest = e.leaf.Timestamp
	}
	switch a.countGone(e.leaf.Gone); e.verdict {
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
