package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind"
)

// A shortAnswer is one that is verified, and may lack matches for the reason that it
// gives. It gives exit status 3.
type shortAnswer struct{ error }

func shortf(format string, args ...any) error { return shortAnswer{fmt.Errorf(format, args...)} }

func describeQuestion(q query.Question) string {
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

// tellAnswer says what was asked, and exactly what has been shown.
func tellAnswer(w io.Writer, a query.Answer) {
	found, extent := count(a.Matches, "match", "matches"), fmt.Sprintf("up to size %d", a.Size)
	if a.From > 0 {
		extent = fmt.Sprintf("from entry %d %s", a.From, extent)
	}
	if a.Undecided > 0 {
		fmt.Fprintf(w, "%s and %s undecided, %s.\n", found, commas(a.Undecided), extent)
	} else {
		fmt.Fprintf(w, "%s, complete %s.\n", found, extent)
	}
	printField(w, "asked", describeQuestion(a.Question))
	if field, _, _ := strings.Cut(a.Term, "="); field != "" {
		printField(w, "field", field+" is "+a.Means)
	}
	if a.Checkpoint.Kind == "" && a.Indexes == nil {
		printField(w, "read as", "kind "+a.Kind+", which no signature says")
	}
	if a.Indexes != nil {
		printField(w, "rests on", fmt.Sprintf("the log's signed index of size %d, which witnesses don't cover and `kiln audit` checks", a.Indexes[len(a.Indexes)-1].Tree.N))
	}
	if a.Timed() {
		tellTimes(w, a)
	}
	reportCheckpoint(a.Checkpoint).print(w)
}

func tellTimes(w io.Writer, a query.Answer) {
	if a.Ordered() {
		printField(w, "rests on", "the log's times never going back, which `kiln audit` checks")
	}
	if a.Before != nil {
		printField(w, "before", fmt.Sprintf("entry %d, at %s", a.Before.Index, kind.FormatTime(a.Before.Time)))
	}
	if a.After != nil {
		printField(w, "after", fmt.Sprintf("entry %d, at %s, so no later entry is in the range", a.After.Index, kind.FormatTime(a.After.Time)))
	} else {
		printField(w, "after", fmt.Sprintf("nothing closes the range, so entries from %d on may be in it", a.Size))
	}
}

// errUndecided returns the [shortAnswer] for undecided entries, or nil if there are none.
func errUndecided(a query.Answer, advice string) error {
	if a.Undecided == 0 {
		return nil
	}
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(a.FirstUndecided), "[]"), " ", ", ")
	if more := a.Undecided - int64(len(a.FirstUndecided)); more > 0 {
		list += " and " + commas(more) + " more"
	}
	return shortf("%s can't be read for the term, and may be a match: %s. %s", count(a.Undecided, "entry", "entries"), list, advice)
}

// errUncovered returns the [shortAnswer] for an export whose statement is older than its
// checkpoint, or nil if that can hide no match.
func errUncovered(a query.Answer, advice string) error {
	if a.Uncovered() == 0 {
		return nil
	}
	return shortf("the export's index doesn't cover the checkpoint's last %s, where a match may be; %s", count(a.Uncovered(), "entry", "entries"), advice)
}

// explainQuery makes wrong usage of a question that the log's kind can't have, and keeps
// the evidence of a false index.
func explainQuery(err error) error {
	if errors.As(err, new(query.BadTerm)) || errors.Is(err, query.ErrNoTimes) {
		return usageError{err}
	}
	return keepStatement("", err)
}
