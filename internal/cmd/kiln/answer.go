package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind"
)

// A question is what search, export or verify is asked, and how fully it tells the answer.
type question struct {
	query.Question
	// relative means that a time was given as how long ago.
	relative, verbose bool
}

func questionFlags(cmd *cobra.Command) *question {
	q, flags := new(question), cmd.Flags()
	flags.Func("since", "only entries from `TIME` on: 2027-01-15T09:30:00Z, 2027-01-15, or 7d for that long ago", func(text string) error { return q.setTime(&q.Since, text) })
	flags.Func("until", "only entries before `TIME`", func(text string) error { return q.setTime(&q.Until, text) })
	flags.BoolVar(&q.verbose, "verbose", false, "say what the answer rests on: the question, the index and the checkpoint")
	return q
}

// setTime rounds up to a millisecond, as entries' times have no finer part, so that the
// bound cuts them where the time that was typed does.
func (q *question) setTime(bound *time.Time, text string) error {
	text = strings.TrimSpace(text)
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		t, err = time.Parse(time.DateOnly, text)
	}
	var ago age
	if ageErr := ago.Set(text); errors.Is(ageErr, errAmbiguousAge) {
		return ageErr
	} else if ago > 0 {
		t, err, q.relative = time.Now().Add(-time.Duration(ago)), nil, true
	}
	if *bound = t.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC(); err != nil || bound.Year() < 1970 || bound.Year() > 9999 {
		return errors.New("write a time with its zone, such as 2027-01-15T09:30:00Z; a date, for its start in UTC; or how long ago, such as 24h or 7d. It can't be before 1970")
	}
	return nil
}

// read takes the command's term, if it has one, and checks the whole question.
func (q *question) read(term []string) error {
	// An unset shell variable must not widen a question.
	if q.Term = strings.Join(term, ""); len(term) > 0 && !strings.Contains(q.Term, "=") {
		return usagef("%.120q isn't a term; write FIELD=VALUE, such as user=ann", q.Term)
	} else if err := q.Check(); err != nil {
		return usageError{err}
	}
	return nil
}

// A shortAnswer is one that is verified, and may lack matches for the reason that it
// gives. It gives exit status 3.
type shortAnswer struct{ error }

func shortf(format string, args ...any) error { return shortAnswer{fmt.Errorf(format, args...)} }

// tell prints an answer's verdict and warnings, and returns a [shortAnswer] unless it is
// complete. advice is for undecided entries.
func (q *question) tell(w io.Writer, a *query.Answer, advice string) (short error) {
	verdict, extent := ", complete", fmt.Sprintf("up to size %d", a.Size)
	if a.From > 0 {
		extent = fmt.Sprintf("from entry %d %s", a.From, extent)
	}
	if a.Undecided > 0 {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(a.FirstUndecided), "[]"), " ", ", ")
		if more := a.Undecided - int64(len(a.FirstUndecided)); more > 0 {
			list += " and " + humanize.Comma(more) + " more"
		}
		verdict = " and " + humanize.Comma(a.Undecided) + " undecided,"
		short = shortf("%s can't be read for the term, and may be a match: %s. %s", count(a.Undecided, "entry", "entries"), list, advice)
	}
	if a.Uncovered > 0 {
		short = errors.Join(short, shortf("the log has reached size %d, and a match may be in its last %s; its index or a cached checkpoint is behind, so search or export again", a.Size+a.Uncovered, count(a.Uncovered, "entry", "entries")))
	}
	fmt.Fprintf(w, "%s%s %s.\n", count(a.Matches, "match", "matches"), verdict, extent)
	if q.verbose || q.relative {
		printField(w, "asked", a.Question)
	}
	// Someone who finds nothing may have meant another field.
	if field, _, _ := strings.Cut(a.Term, "="); field != "" && (q.verbose || a.Matches == 0) {
		printField(w, "field", field+" is "+a.Means)
	}
	if a.Timed() && a.After == nil && (q.verbose || !a.Until.IsZero()) {
		printField(w, "after", fmt.Sprintf("nothing closes the range, so entries from %d on may be in it", a.Size))
	}
	if !q.verbose {
		return short
	}
	for _, x := range a.Indexes {
		printField(w, "rests on", fmt.Sprintf("the log's signed index of size %d, which witnesses don't cover and `kiln audit` checks", x.Tree.N))
	}
	if a.Timed() && a.Ordered {
		printField(w, "rests on", "the log's times never going back, which `kiln audit` checks")
	}
	if a.Before != nil {
		printField(w, "before", fmt.Sprintf("entry %d, at %s", a.Before.Index, kind.FormatTime(a.Before.Time)))
	}
	if a.After != nil {
		printField(w, "after", fmt.Sprintf("entry %d, at %s, so no later entry is in the range", a.After.Index, kind.FormatTime(a.After.Time)))
	}
	reportCheckpoint(a.Checkpoint).print(w)
	return short
}
