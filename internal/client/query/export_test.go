package query_test

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTakingAnythingOutOfAnExportFailsIt(t *testing.T) {
	t.Parallel()
	l := newLog(t, "events", func(i int64) []byte {
		if i == 2500 {
			return indexedlog.Event(indexedlog.TimeOf(i), []byte("a secret of a user, ann, that is no JSON"))
		}
		return indexedlog.AnnOrOthersEvent(i)
	}, 4200, 4300)
	l.Index(4096, 4200)
	anns, second := []int64{7, 1007, 2007, 3007, 4007}, query.Question{Since: indexedlog.TimeOf(4280), Until: indexedlog.TimeOf(4290)}
	for _, c := range []struct {
		q       query.Question
		matches []int64
		others  int
	}{
		{ann, anns, 0},
		{query.Question{Terms: []string{"user=ann"}, Since: indexedlog.TimeOf(10), Until: indexedlog.TimeOf(2400)}, anns[1:3], 2},
		{query.Question{Terms: []string{"writer=ci", "user=ann"}}, anns, 0},
		{second, indexedlog.Indexes(4280, 4290), 2},
	} {
		export := l.export(c.q, false)
		if a := l.verify(export, c.q).shows(c.matches...); a.Uncovered > 0 || (a.Undecided == 0) != c.q.Timed() {
			t.Errorf("the export of %s has %d undecided and %d uncovered", c.q, a.Undecided, a.Uncovered)
		}
		if n := strings.Count(indexedlog.Decoded(export), "kiln-event/v1"); n != len(c.matches)+c.others || strings.Contains(indexedlog.Decoded(export), "secret") {
			t.Errorf("the export of %s holds %d entries", c.q, n)
		}
		lines := strings.SplitAfter(export, "\n")
		for i, line := range lines[:len(lines)-1] {
			l.verify(strings.Join(slices.Delete(slices.Clone(lines), i, i+1), ""), c.q).fails("bad export")
			l.verify(strings.Join(lines[:i], ""), c.q).fails("bad export")
			if !strings.HasPrefix(line, "term ") { // A term that is repeated changes nothing.
				l.verify(strings.Join(slices.Insert(slices.Clone(lines), i, line), ""), c.q).fails("bad export")
			}
			switch words := strings.Fields(line); words[0] {
			case "entry":
				l.verify(strings.Replace(export, line, "withheld "+words[1]+"\n", 1), c.q).fails("bad export")
				fallthrough
			case "before", "after", "file":
				data := must.Get(base64.StdEncoding.DecodeString(words[2]))
				data[len(data)-2] ^= 1
				l.verify(strings.Replace(export, words[2], base64.StdEncoding.EncodeToString(data), 1), c.q).fails("bad export")
			}
		}
	}

	// An entry of the range can't pass for its neighbour.
	wider := query.Question{Since: indexedlog.TimeOf(4270), Until: indexedlog.TimeOf(4300)}
	for old, edited := range map[time.Time]query.Question{second.Since: {Since: wider.Since, Until: second.Until}, second.Until: {Since: second.Since, Until: wider.Until}} {
		moved := map[bool]time.Time{true: wider.Since, false: wider.Until}[old.Equal(second.Since)]
		l.verify(strings.Replace(l.export(second, false), kind.FormatTime(old), kind.FormatTime(moved), 1), edited).fails("the range of time")
	}

	// While the index catches up, its statement has no checkpoint of its own size.
	s := l.Index(4096, 4200)
	s.Note = l.Read("checkpoint")
	l.Publish(s)
	export := l.export(ann, false)
	if a := l.verify(export, ann).shows(anns...); a.Size != 4200 || a.Uncovered != 100 || !slices.Equal(a.FirstUndecided, []int64{2500}) {
		t.Errorf("the export proves %+v", a)
	}
	l.verify(indexedlog.WithLine(export, "term", []byte("user=bob")), query.Question{Terms: []string{"user=bob"}}).fails("bad export")
	l.verify(indexedlog.WithLine(export, "term", []byte("n=7")), query.Question{Terms: []string{"n=7"}}).fails("isn't indexed")
	l.verify(indexedlog.WithLine(export, "checkpoint", newLog(t, "events", folderlog.Numbered, 4300).Read("checkpoint")), ann).fails("within the checkpoint's")
}

func TestAStatementOfARetiredKeyCountsIfThatKeySignedTheCheckpointToo(t *testing.T) {
	t.Parallel()
	l, next := newLog(t, "events", indexedlog.AnnOrOthersEvent, 100), indexedlog.DerivedKey(t, 2)
	l.Index(100)
	keys := l.SignCheckpoint(100, l.Signer, next)
	export := l.export(ann, false)
	l.Key = keys[1]
	l.verify(export, ann).fails("isn't signed")
	if a := l.verify(export, ann, keys[0]).shows(7); !slices.Contains(a.Checkpoint.Signers, keys[0]) {
		t.Errorf("the answer rests on %q, without the retired key", a.Checkpoint.Signers)
	}
	l.SignCheckpoint(100, next)
	l.verify(indexedlog.WithLine(export, "checkpoint", l.Read("checkpoint")), ann, keys[0]).fails("isn't signed")
}

func TestAnExportOfOnlyItsMatchesIsNeverComplete(t *testing.T) {
	t.Parallel()
	l := newLog(t, "events", indexedlog.AnnOrOthersEvent, 1100, 2100)
	l.Index(1100)
	l.Remove("log.json") // A log that has lost this may be private.
	export := l.export(ann, false)
	if a := l.verify(export, ann).shows(7, 1007, 2007); a.Unproved == nil || strings.Contains(export, "\nstatement ") {
		t.Errorf("the export passes for complete:\n%s", export)
	}
	bob := query.Question{Terms: []string{"user=bob"}}
	l.verify(indexedlog.WithLine(export, "term", []byte("user=bob")), bob).fails("entry 7 doesn't match")
	l.verify(strings.Replace(export, "matches events\n", "", 1), ann).fails("statement")
	l.verify(strings.Replace(export, "export v2", "export v1", 1), ann).fails("statement")
	l.verify(regexp.MustCompile("(?m)^entry 1007 .*\n").ReplaceAllString(export, "$0$0"), ann).fails("entry 1007 don't lead")
}
