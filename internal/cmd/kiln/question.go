package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client/query"
)

// A moment is a flag's time. It is rounded up to a millisecond, as entries' times have
// no finer part, so that it cuts them where the time that was typed does.
type moment time.Time

func (m *moment) Set(text string) error {
	text = strings.TrimSpace(text)
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		t, err = time.Parse(time.DateOnly, text)
	}
	var ago age
	if ageErr := ago.Set(text); errors.Is(ageErr, errAmbiguousAge) {
		return ageErr
	} else if ago > 0 {
		t, err = time.Now().Add(-time.Duration(ago)), nil
	}
	t = t.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC()
	if err != nil || t.Year() < 1970 || t.Year() > 9999 {
		return errors.New("write a time with its zone, such as 2027-01-15T09:30:00Z; a date, for its start in UTC; or how long ago, such as 24h or 7d. It can't be before 1970")
	}
	*m = moment(t)
	return nil
}

func (*moment) String() string { return "" }
func (*moment) Type() string   { return "time" }

// questionFlags adds --since and --until to a command, and returns what makes a question
// of them and of its argument for the term, if it has one.
func questionFlags(cmd *cobra.Command) func(term []string) (query.Question, error) {
	var q query.Question
	cmd.Flags().Var((*moment)(&q.Since), "since", "only entries from `TIME` on: 2027-01-15T09:30:00Z, 2027-01-15, or 7d for that long ago")
	cmd.Flags().Var((*moment)(&q.Until), "until", "only entries before `TIME`")
	return func(term []string) (query.Question, error) {
		if len(term) > 0 {
			// An unset shell variable must not widen a question.
			q.Term = term[0]
			if !strings.Contains(q.Term, "=") {
				return q, usagef("%.120q isn't a term; write FIELD=VALUE, such as user=ann", q.Term)
			}
		}
		switch {
		case q.Term == "" && !q.Timed():
			return q, usagef("give a term, as FIELD=VALUE, or a range of time with --since or --until")
		case !q.Until.IsZero() && !q.Until.After(q.Since):
			return q, usagef("--until must be after --since; it is the first time that is left out, so for a whole day give the next one")
		}
		return q, nil
	}
}
