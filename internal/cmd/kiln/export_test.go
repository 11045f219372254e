package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
)

func TestAnExportWithholdsUnreadEntriesUnlessAsked(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", func(i int64) []byte {
		if i == 25 {
			return indexedlog.Event(indexedlog.TimeOf(i), []byte("a secret that is no JSON"))
		}
		return indexedlog.AnnOrOthersEvent(i)
	}, 100, 200)
	l.Index(100)
	export := l.run("export", "user=ann").says(3, "reveals", "--with-unread").stdout
	l.verify(export, "user=ann").shows(3, 7).says(3, "Verified: 1 match and 1 undecided, up to size 100", "may be a match: 25.", "last 100 entries")

	// The verifier can settle an unread entry only by seeing it.
	l.Index(200)
	l.verify(l.run("export", "writer=nobody").stdout, "writer=nobody").shows(3)
	l.verify(l.run("export", "writer=nobody", "--with-unread").says(0, "couldn't read, whole").stdout, "writer=nobody").shows(0)
}

func TestAnExportSaysWhatItProvesAndIsReadAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 0, 100, 1010)
	l.Index(100)
	export := l.run("export", "user=ann").says(3, "complete up to size 100.", "last 910 entries").stdout
	l.verify(export, "user=ann", "--verbose").shows(3, 7).says(3, `"user=ann"`, "complete up to size 100.", "last 910 entries")
	saved := l.verify("\ufeff"+strings.ReplaceAll(export, "\n", "\r\n")+"\r\n", "--json", "user=ann")
	saved.expect(3, saved.stdout, []string{`"index":7`})
	l.verify("\xff\xfe"+strings.Join(strings.Split(export, ""), "\x00")+"\x00", "user=ann").shows(3, 7) // UTF-16
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=ann", "--key", l.Key).shows(3, 7)
	l.verify(export, "user=bob").shows(1).says(1, "another question")
	l.verify(export, "user=ann", "--since", "2027-01-15").shows(1).says(1, "another question")
	l.verify(export, "user=ann", "--writer", "ci").shows(2)
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=ann", "--key", folderlog.New(t).Key).shows(1).says(1, "bad checkpoint")
	for text, want := range map[string]string{
		"": "doesn't start with",
		strings.Replace(export, "v1\n", "v2\n", 1): "upgrade",
		export + export:                          "follows the export's end",
		export[:len(export)-30]:                  "cut short",
		export[:22] + strings.Repeat("a", 5<<20): "over the limit",
	} {
		l.verify(text, "user=ann").shows(1).says(1, want)
	}

	// A term that no leaf could give would have an empty answer.
	sum := strings.Repeat("ab", 32)
	export = l.run("export", "sha256="+strings.ToUpper(sum), "--verbose").says(3, fmt.Sprintf("%q", "sha256="+sum)).stdout
	l.verify(indexedlog.WithLine(export, "term", []byte("sha256="+strings.ToUpper(sum))), "sha256="+sum).says(1, "no entry spells")

	empty := l.Build(l.Entry, 100)
	empty.Checkpoint, empty.Cover = l.Trees[0], nil
	l.Publish(empty)
	l.run("search", "user=ann").shows(0, 7, 1007)
	l.verify(l.run("export", "user=ann").says(3, "last 1,010 entries").stdout, "user=ann").shows(3).says(3, "up to size 0.")
}

func TestAnExportIsVerifiedOnlyAgainstAQuestion(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 100)
	l.Index(100)
	swapped := l.run("export", "user=nobody").prints().stdout
	l.verify(swapped).shows(2).says(2, "the question that you asked", "FIELD=VALUE")
	l.verify(swapped, "user=ann").shows(1).says(1, "another question")
	l.verify(swapped, "user=nobody").shows(0)
}

func TestAnOldStatementBesideANewerCheckpointGivesStatus3(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", indexedlog.AnnOrOthersEvent, 100, 1010)
	l.Index(100)
	for _, question := range [][]string{{"user=ann"}, {"user=ann", "--since", timeOf(0)}, {"user=ann", "--until", timeOf(1010)}} {
		export := l.run("export", question...).says(3, "last 910 entries").stdout
		l.verify(export, question...).shows(3, 7).says(3, "last 910 entries")
	}
	// The exporter is told what the verifier will be, who can't know that no match is hidden.
	l.verify(l.run("export", "user=u8").says(3, "last 910 entries").stdout, "user=u8").shows(3, 8)
	// A neighbour closes the range, so no later entry can be in it.
	closed := []string{"user=ann", "--until", timeOf(50)}
	l.verify(l.run("export", closed...).prints().stdout, closed...).shows(0, 7)
	l.Index(1010)
	l.verify(l.run("export", "user=ann").prints().stdout, "user=ann").shows(0, 7, 1007)
}

func TestAnExportOfRecentEntriesGivesTheExactTimeThatItsVerifierNeeds(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", func(int64) []byte { return indexedlog.Event(time.Now(), nil) }, 1)
	r := l.run("export", "--since", "7d").says(0, "asked")
	l.verify(r.stdout, "--since", "7d").shows(2).says(2, "exact times")
	l.verify(r.stdout, "--since", regexp.MustCompile(`from (\S+)`).FindStringSubmatch(r.stderr)[1]).shows(0, 0)
}
