package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind"
)

// A question holds the terms and the range of time given to search, export, verify or erase.
type question struct {
	query.Question
	// relative means that a time was given as how long ago.
	relative bool
	verbose  bool
}

func questionFlags(cmd *cobra.Command) *question {
	q, flags := new(question), cmd.Flags()
	flags.Func("since", "only entries logged from `TIME` on: 2027-01-15T09:30:00Z, 2027-01-15, or 7d for that long ago", func(text string) error { return q.setTime(&q.Since, text) })
	flags.Func("until", "only entries logged before `TIME`", func(text string) error { return q.setTime(&q.Until, text) })
	flags.StringVar(&q.TimeField, "time-field", "", "go by the time in this `FIELD` of each entry, and not by when it was logged; only search and erase take it")
	flags.BoolVar(&q.verbose, "verbose", false, "say what the answer rests on: the question, the index and the checkpoint")
	return q
}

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
	if *bound = t.UTC(); err != nil || bound.Year() < 1970 || bound.Year() > 9999 {
		return errors.New("write a time with its zone, such as 2027-01-15T09:30:00Z; a date, for its start in UTC; or how long ago, such as 24h or 7d. It can't be before 1970")
	}
	return nil
}

// read takes the command's terms, and checks the whole question.
func (q *question) read(terms []string) error {
	for _, term := range terms {
		// An unset shell variable must not widen a question.
		if !strings.Contains(term, "=") {
			return usagef("%.120q isn't a term; write FIELD=VALUE, such as user=ann, and put a value with spaces in quotes", term)
		}
		q.Terms = append(q.Terms, term)
	}
	// Logged times are whole milliseconds, so rounding a bound up to one selects the same entries.
	if q.TimeField == "" {
		for _, bound := range []*time.Time{&q.Since, &q.Until} {
			*bound = bound.Add(time.Millisecond - 1).Truncate(time.Millisecond)
		}
	}
	if err := q.Check(); err != nil {
		return usageError{err}
	}
	return nil
}

// A shortAnswer is one that is verified, and may lack matches for the reason that it
// gives. It gives exit status 3.
type shortAnswer struct{ error }

func shortf(format string, args ...any) error { return shortAnswer{fmt.Errorf(format, args...)} }

// shortfalls returns a [shortAnswer] for each reason why a match may be missing, or nil.
// advice is for undecided entries.
func shortfalls(a *query.Answer, advice string) (short error) {
	if a.Unproved != nil {
		short = shortf("the export holds only matches, and doesn't prove that none is missing: %w", advise(a.Unproved, query.ErrPrivate, revealAdvice))
	}
	if a.Undecided > 0 {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(a.FirstUndecided), "[]"), " ", ", ")
		if more := a.Undecided - int64(len(a.FirstUndecided)); more > 0 {
			list += " and " + humanize.Comma(more) + " more"
		}
		short = errors.Join(short, shortf("%s can't be read for the question, and may be a match: %s. %s", count(a.Undecided, "entry", "entries"), list, advice))
	}
	if a.Uncovered > 0 {
		short = errors.Join(short, shortf("the log has reached size %d, and a match may be in its last %s; its index or a cached checkpoint is behind, so search or export again", a.Size+a.Uncovered, count(a.Uncovered, "entry", "entries")))
	}
	for _, c := range a.Conditions {
		if c.Short != "" {
			short = errors.Join(short, shortf("%s may miss what you mean: %s", c, c.Short))
		}
	}
	return short
}

// tell prints an answer's verdict and warnings, and returns its [shortfalls].
func (q *question) tell(w io.Writer, a *query.Answer, advice string) error {
	verdict, extent := ", complete", fmt.Sprintf("up to size %d", a.Size)
	if a.From > 0 {
		extent = fmt.Sprintf("from entry %d %s", a.From, extent)
	}
	if a.Timed() {
		extent += ", among entries " + a.Period()
	}
	if a.Undecided > 0 {
		verdict = " and " + humanize.Comma(a.Undecided) + " undecided,"
	} else if a.Unproved != nil || slices.ContainsFunc(a.Conditions, func(c query.Condition) bool { return c.Short != "" }) {
		verdict = ", and perhaps more,"
	}
	fmt.Fprintf(w, "%s%s %s.\n", count(a.Matches, "match", "matches"), verdict, escape(extent))
	if a.Erased > 0 {
		printField(w, "erased", count(a.Erased, "entry", "entries")+" in that range, whose terms are gone too")
	}
	if a.Expiry != nil {
		printField(w, "kept from", fmt.Sprintf("entry %d; those before it %s", a.KeptFrom(), client.DescribeGone(a.Format, a.Expiry)))
	}
	if q.verbose {
		printField(w, "asked", a.Question)
	}
	for _, c := range a.Conditions {
		// Someone who finds nothing may have meant another field.
		if q.verbose || a.Matches == 0 {
			printField(w, "field", c.Field+" is "+c.Means)
		}
		printField(w, "note", c.Caveat)
	}
	for _, x := range a.Indexes {
		printField(w, "note", x.Shortfall())
	}
	if a.ByLoggedTime() && a.After == nil && a.Unproved == nil && (q.verbose || !a.Until.IsZero()) {
		printField(w, "after", fmt.Sprintf("nothing closes the range, so entries from %d on may be in it", a.Size))
	}
	if q.verbose {
		printBasis(w, a)
	}
	return shortfalls(a, advice)
}

// printBasis says what an answer rests on.
func printBasis(w io.Writer, a *query.Answer) {
	for _, x := range a.Indexes {
		printField(w, "rests on", fmt.Sprintf("the log's signed index of size %d, which witnesses don't cover and `kiln audit` checks", x.Tree.N))
	}
	if a.ByLoggedTime() && a.Ordered {
		printField(w, "rests on", "the log's times never going back, which `kiln audit` checks")
	}
	if a.Before != nil {
		printField(w, "before", fmt.Sprintf("entry %d, at %s", a.Before.Index, kind.FormatTime(a.Before.Time)))
	}
	if a.After != nil {
		printField(w, "after", fmt.Sprintf("entry %d, at %s, so no later entry is in the range", a.After.Index, kind.FormatTime(a.After.Time)))
	}
	reportCheckpoint(a.Checkpoint).print(w)
}
