package query_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
)

func TestEveryRangeOfTimeIsCutWhereAScanCutsIt(t *testing.T) {
	t.Parallel()
	const size = 1100
	l := newLog(t, "events", indexedlog.AnnOrOthersEvent, size)
	l.Index(size)
	cuts := []int64{0, 10, 250, 260, 510, 520, 770, 1090, size}
	for i, start := range cuts {
		for _, end := range cuts[i+1:] {
			q := query.Question{Since: indexedlog.TimeOf(start), Until: indexedlog.TimeOf(end)}
			results := []*result{l.search(q)}
			if end-start < 300 {
				results = append(results, l.verify(l.export(q, false), q))
			}
			for _, r := range results {
				a := r.shows(indexedlog.Indexes(start, end)...)
				if (a.Before != nil) != (start > 0) || a.Before != nil && a.Before.Index != start-1 || (a.After != nil) != (end < size) || a.After != nil && a.After.Index != end {
					t.Errorf("entries %d to %d have the neighbours %v and %v", start, end, a.Before, a.After)
				}
			}
		}
	}
	l.search(query.Question{Since: indexedlog.TimeOf(1080).Add(time.Millisecond)}).shows(indexedlog.Indexes(1090, size)...)
	l.search(query.Question{Until: indexedlog.TimeOf(0)}).shows()
	l.search(query.Question{Terms: []string{"user=ann"}, Since: indexedlog.TimeOf(10)}).shows(1007)
	l.search(query.Question{Terms: []string{"user=ann"}, Until: indexedlog.TimeOf(1000)}).shows(7)
}

func TestTimesThatGoBackBoundNoRange(t *testing.T) {
	t.Parallel()
	// The first lies in a bundle that the bisection reads, and the second doesn't.
	for _, odd := range []int64{20, 1050} {
		l := newLog(t, "events", func(i int64) []byte {
			if i == odd {
				return indexedlog.Event(indexedlog.TimeOf(0), nil)
			}
			return indexedlog.AnnOrOthersEvent(i)
		}, 1100)
		q := query.Question{Since: indexedlog.TimeOf(10)}
		r := l.search(q)
		r.shown = nil // A search shows entries as it goes.
		r.fails("out of order")
		var file strings.Builder
		if _, err := l.open().Export(t.Context(), q, query.ExportOptions{}, &file); err == nil || file.Len() > 0 {
			t.Errorf("with entry %d out of order, an export of %d bytes gives %v", odd, file.Len(), err)
		}
	}
}

func TestALogWithNoTimesRefusesARange(t *testing.T) {
	t.Parallel()
	if r := newLog(t, "bytes", indexedlog.AnnOrOther, 10).search(query.Question{Since: indexedlog.TimeOf(0)}); !errors.As(r.err, new(query.BadQuestion)) {
		t.Errorf("got %v", r.err)
	}
}

func TestAnIndexThatMakesUpAMatchIsFalse(t *testing.T) {
	t.Parallel()
	l := newLog(t, "bytes", indexedlog.AnnOrOther, 100)
	l.Entry = func(i int64) []byte { return indexedlog.AnnOrOther(i + 1) }
	l.Index(100)
	if r := l.search(ann); !errors.As(r.err, new(*query.FalseIndex)) || r.shown != nil {
		t.Errorf("got %v and %v", r.shown, r.err)
	}
}

func TestAnEntryOfAnotherKindsFormIsUndecidedUntilTheKindIsSigned(t *testing.T) {
	t.Parallel()
	l := newLog(t, "bytes", func(i int64) []byte { return [][]byte{indexedlog.AnnOrOther(i), indexedlog.AnnOrOthersEvent(i)}[i] }, 2)
	q := query.Question{Terms: []string{"name=a"}}
	if a := l.search(q).shows(); a.Undecided != 1 || a.FirstUndecided[0] != 1 || l.open().KindAuthenticated() {
		t.Errorf("with no signed kind, %v are undecided", a.FirstUndecided)
	}
	l.Index(2)
	if a := l.search(q).shows(); a.Undecided != 0 || !l.open().KindAuthenticated() {
		t.Errorf("with a statement, %v are undecided", a.FirstUndecided)
	}
}
