package main

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// withLine gives an export's line another value.
func withLine(export, name string, value []byte) string {
	return regexp.MustCompile("(?m)^"+name+" .*$").ReplaceAllLiteralString(export, name+" "+base64.StdEncoding.EncodeToString(value))
}

// decoded returns all that an export holds in base64.
func decoded(export string) (text string) {
	for word := range strings.FieldsSeq(export) {
		data, _ := base64.StdEncoding.DecodeString(word)
		text += string(data)
	}
	return text
}

func TestTakingAnythingOutOfAnExportFailsIt(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", func(i int64) []byte {
		if i == 2500 {
			return event(timeOf(i), []byte("a secret that is no JSON"))
		}
		return annOrOthersEvent(i)
	}, 4200, 4300)
	l.index(4096, 4200)
	for _, c := range []struct {
		args    []string
		status  int
		matches []int64
		others  int
	}{
		{[]string{"user=ann"}, 3, anns, 0},
		{[]string{"user=ann", "--since", timeOf(10), "--until", timeOf(2400)}, 0, anns[1:3], 2},
		{[]string{"--since", timeOf(4280), "--until", timeOf(4290)}, 0, indexesFrom(4280, 4290), 2},
	} {
		export := l.run("export", c.args...).says(c.status, "reveals").stdout
		l.verify(export, c.args...).shows(c.status, c.matches...).says(c.status, "Verified: ", "asked")
		if n := strings.Count(decoded(export), "kiln-event/v1"); n != len(c.matches)+c.others || strings.Contains(decoded(export), "secret") {
			t.Errorf("the export of %q holds %d entries", c.args, n)
		}
		lines := strings.SplitAfter(export, "\n")
		for i, line := range lines[:len(lines)-1] {
			l.verify(strings.Join(slices.Delete(slices.Clone(lines), i, i+1), ""), c.args...).shows(1).says(1, "bad export")
			l.verify(strings.Join(lines[:i], ""), c.args...).shows(1)
			l.verify(strings.Join(slices.Insert(slices.Clone(lines), i, line), ""), c.args...).shows(1)
			switch words := strings.Fields(line); words[0] {
			case "entry":
				l.verify(strings.Replace(export, line, "withheld "+words[1]+"\n", 1), c.args...).shows(1)
				fallthrough
			case "before", "after", "file":
				data := must.Get(base64.StdEncoding.DecodeString(words[2]))
				data[len(data)-2] ^= 1
				l.verify(strings.Replace(export, words[2], base64.StdEncoding.EncodeToString(data), 1), c.args...).shows(1)
			}
		}
	}

	// An entry of the range can't pass for its neighbour.
	export := l.run("export", "--since", timeOf(4280), "--until", timeOf(4290)).stdout
	for _, edit := range [][]string{
		{"range 4280 4290\nbefore .*\n(after .*\n)entry (4280 .*\n)", "range 4281 4290\nbefore $2$1"},
		{"range 4280 4290\n(before .*\n)after .*\n((?s).*)entry (4289 .*\n)", "range 4280 4289\n${1}after $3$2"},
	} {
		l.verify(regexp.MustCompile(edit[0]).ReplaceAllString(export, edit[1]), "--since", timeOf(4280), "--until", timeOf(4290)).shows(1).says(1, "the range of time")
	}

	export = l.run("export", "user=ann").stdout
	l.verify(export, "user=ann").says(3, "5 matches and 1 undecided, up to size 4200", "may be a match: 2500.", "last 100 entries")
	l.verify(withLine(export, "term", []byte("user=bob")), "user=bob").shows(1)
	l.verify(withLine(export, "term", []byte("n=7")), "n=7").shows(1).says(1, "isn't indexed")
	l.verify(withLine(export, "checkpoint", newIndexedLog(t, "events", folderlog.Numbered, 4300).Read("checkpoint")), "user=ann").shows(1).says(1, "within the checkpoint's")

	// The verifier can settle an unread entry only by seeing it.
	l.index(4096, 4300)
	l.verify(l.run("export", "writer=nobody").stdout, "writer=nobody").shows(3)
	l.verify(l.run("export", "writer=nobody", "--with-unread").says(0, "couldn't read, whole").stdout, "writer=nobody").shows(0)
}

func TestAnExportSaysWhatItProvesAndIsReadAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", annOrOther, 0, 100, 1010)
	l.index(100)
	export := l.run("export", "user=ann").says(3, "complete up to size 100.", "leaves out 1 possible match").stdout
	l.verify(export, "user=ann").shows(3, 7).says(3, `"user=ann"`, "complete up to size 100.", "last 910 entries")
	saved := l.verify("\ufeff"+strings.ReplaceAll(export, "\n", "\r\n")+"\r\n", "--json", "user=ann")
	saved.expect(3, saved.stdout, []string{`"index":7`})
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=ann", "--key", l.Key).shows(3, 7)
	l.verify(export, "user=bob").shows(1).says(1, "another question")
	l.verify(export, "user=ann", "--since", "2027-01-15").shows(1).says(1, "another question")
	l.verify(export, "user=ann", "--writer", "ci").shows(2)
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=ann", "--key", folderlog.New(t).Key).shows(1).says(1, "bad checkpoint")
	for text, want := range map[string]string{
		"":              "doesn't start with",
		"\xff\xfek\x00": "UTF-16",
		strings.Replace(export, "v1\n", "v2\n", 1): "upgrade",
		export + export:                          "follows the export's end",
		export[:len(export)-30]:                  "cut short",
		export[:22] + strings.Repeat("a", 5<<20): "over the limit",
	} {
		l.verify(text, "user=ann").shows(1).says(1, want)
	}

	// A term that no leaf could give would have an empty answer.
	sum := strings.Repeat("ab", 32)
	export = l.run("export", "sha256="+strings.ToUpper(sum)).says(3, fmt.Sprintf("%q", "sha256="+sum)).stdout
	l.verify(withLine(export, "term", []byte("sha256="+strings.ToUpper(sum))), "sha256="+sum).says(1, "no entry spells")

	empty := l.build(l.entry, 100)
	empty.Checkpoint, empty.Cover = l.trees[0], nil
	l.publish(empty)
	l.run("search", "user=ann").shows(0, 7, 1007)
	l.verify(l.run("export", "user=ann").says(3, "2 possible matches").stdout, "user=ann").shows(3).says(3, "up to size 0.")
}

func TestAnExportIsVerifiedOnlyAgainstAQuestion(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", annOrOther, 100)
	l.index(100)
	swapped := l.run("export", "user=nobody").prints().stdout
	l.verify(swapped).shows(2).says(2, "the question that you asked", "FIELD=VALUE")
	l.verify(swapped, "user=ann").shows(1).says(1, "another question")
	l.verify(swapped, "user=nobody").shows(0)
}

func TestAnOldStatementBesideANewerCheckpointGivesStatus3(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", annOrOthersEvent, 100, 1010)
	l.index(100)
	for _, question := range [][]string{{"user=ann"}, {"user=ann", "--since", timeOf(0)}, {"user=ann", "--until", timeOf(1010)}} {
		export := l.run("export", question...).says(3, "leaves out 1 possible match").stdout
		l.verify(export, question...).shows(3, 7).says(3, "last 910 entries")
	}
	// The exporter is told what the verifier will be, who can't know that no match is hidden.
	l.verify(l.run("export", "user=u8").says(3, "last 910 entries").stdout, "user=u8").shows(3, 8)
	// A neighbour closes the range, so no later entry can be in it.
	closed := []string{"user=ann", "--until", timeOf(50)}
	l.verify(l.run("export", closed...).prints().stdout, closed...).shows(0, 7)
	l.index(1010)
	l.verify(l.run("export", "user=ann").prints().stdout, "user=ann").shows(0, 7, 1007)
}
