package query

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/format/pattern"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// MaxTerms is the most that a question may have.
const MaxTerms = 15

// A Question asks for the entries that have all of some terms, and a time in a range.
type Question struct {
	// Terms are each FIELD=VALUE, where the value may be a [pattern.Pattern].
	Terms []string
	// Since is the first time in the range, and Until the first after it. Each is zero for no
	// bound, and in whole milliseconds unless there is a TimeField.
	Since, Until time.Time
	// TimeField, if set, holds the time that counts, in place of when an entry was logged.
	TimeField string
}

// A BadQuestion is one that no log of the kind could answer.
type BadQuestion struct{ error }

func (b BadQuestion) Unwrap() error { return b.error }

// Timed reports whether the question has a range of time.
func (q Question) Timed() bool { return !q.Since.IsZero() || !q.Until.IsZero() }

// ByLoggedTime reports whether it has a range of the times at which entries were logged.
func (q Question) ByLoggedTime() bool { return q.Timed() && q.TimeField == "" }

// Check refuses a question that asks for everything, or for nothing.
func (q Question) Check() error {
	switch {
	case len(q.Terms) == 0 && !q.Timed():
		return errors.New("give a term, as FIELD=VALUE, or a range of time")
	case len(q.Terms) > MaxTerms:
		return fmt.Errorf("%d terms are over the limit of %d; give fewer", len(q.Terms), MaxTerms)
	case q.TimeField != "" && !q.Timed():
		return errors.New("a field of time needs a range of time; give its start or its end")
	case !q.Until.IsZero() && !q.Until.After(q.Since):
		return errors.New("the end of a range of time must be after its start; it is the first time that is left out, so for a whole day give the next one")
	}
	return nil
}

// checkExact refuses a question whose answer no export can prove.
func (q Question) checkExact() error {
	for _, term := range q.Terms {
		_, value, _ := strings.Cut(term, "=")
		if _, exact := pattern.Parse(value).Exact(); !exact {
			return BadQuestion{fmt.Errorf(`%.120q is a pattern, and an export takes only exact terms; search with it, and export each value that it finds. For a star itself, write \*`, term)}
		}
	}
	if q.TimeField != "" {
		return BadQuestion{errors.New("an export goes only by when entries were logged; give a range of those times that is wide enough")}
	}
	return nil
}

func (q Question) String() string {
	var parts []string
	for _, term := range q.Terms {
		parts = append(parts, strconv.Quote(term))
	}
	if q.Timed() {
		parts = append(parts, q.Period())
	}
	return strings.Join(parts, ", ")
}

// Period puts the range of time in words that can follow "entries".
func (q Question) Period() string {
	whose := "logged"
	if q.TimeField != "" {
		whose = "with their " + q.TimeField
	}
	switch {
	case q.Until.IsZero():
		return fmt.Sprintf("%s from %s on", whose, kind.FormatTime(q.Since))
	case q.Since.IsZero():
		return fmt.Sprintf("%s before %s", whose, kind.FormatTime(q.Until))
	}
	return fmt.Sprintf("%s between %s and %s", whose, kind.FormatTime(q.Since), kind.FormatTime(q.Until))
}

func (q Question) covers(t time.Time) bool {
	return (q.Since.IsZero() || !t.Before(q.Since)) && (q.Until.IsZero() || t.Before(q.Until))
}

// judgeTime says whether a time in the question's field is within its range.
func (q Question) judgeTime(r search.Reading) (verdict search.Verdict) {
	values, unread := r.Values(q.TimeField)
	if unread || len(values) == 0 {
		verdict = search.Undecided
	}
	for _, value := range values {
		if t, ok := parseTime(value); !ok {
			verdict = search.Undecided
		} else if q.covers(t) {
			return search.Match
		}
	}
	return verdict
}

// unixTime matches a time from 2001 to 2286, in seconds or in their milli-, micro- or nanoseconds.
var unixTime = regexp.MustCompile(`^([1-9]\d{9})((?:\d{3}){0,3})(?:\.(\d+))?$`)

// parseTime reads an entry's own time. One with no zone could be off by a day, so it is none.
func parseTime(text string) (time.Time, bool) {
	if match := unixTime.FindStringSubmatch(text); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 64)
		nanoseconds, _ := strconv.ParseInt((match[2] + match[3] + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanoseconds), true
	}
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	return t, err == nil
}
