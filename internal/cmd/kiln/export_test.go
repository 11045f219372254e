package main

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAnExportWithholdsUnreadEntriesUnlessAsked(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", func(i int64) []byte {
		if i == 25 {
			return indexedlog.Event(indexedlog.TimeOf(i), []byte("a secret of a user, ann, that is no JSON"))
		}
		return indexedlog.AnnOrOthersEvent(i)
	}, 100, 200)
	l.Index(100)
	export := l.run("export", "user=ann").says(3, "reveals", "--with-unread").stdout
	l.verify(export, "user=ann").shows(3, 7).says(3, "Verified: 1 match and 1 undecided, up to size 100", "may be a match: 25.")

	// The verifier can settle an unread entry only by seeing it.
	l.Index(200)
	l.verify(l.run("export", "writer=nobody").stdout, "writer=nobody").shows(3)
	l.verify(l.run("export", "writer=nobody", "--with-unread").says(0, "couldn't read, whole").stdout, "writer=nobody").shows(0)
}

func TestAnExportSaysWhatItProvesAndIsReadAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 0, 100, 1010)
	l.Index(100)
	export := l.run("export", "user=ann").says(0, "complete up to size 100.", "yet to reach 1 more match").stdout
	l.verify(export, "user=ann", "--verbose").shows(0, 7).says(0, `"user=ann"`, "complete up to size 100.", "tree size  100\n")
	saved := l.verify("\ufeff"+strings.ReplaceAll(export, "\n", "\r\n")+"\r\n", "--json", "user=ann")
	saved.expect(0, saved.stdout, []string{`"index":7`})
	l.verify("\xff\xfe"+strings.Join(strings.Split(export, ""), "\x00")+"\x00", "user=ann").shows(0, 7) // UTF-16
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=ann", "--key", l.Key).shows(0, 7)
	l.verify(export, "user=bob").shows(1).says(1, "another question")
	l.verify(export, "user=ann", "--since", "2027-01-15").shows(1).says(1, "another question")
	l.verify(export, "user=ann", "--writer", "ci").shows(2)
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=ann", "--key", folderlog.New(t).Key).shows(1).says(1, "bad checkpoint")
	for text, want := range map[string]string{
		"": "doesn't start with",
		strings.Replace(export, "v2\n", "v3\n", 1): "upgrade",
		export + export:                          "follows the export's end",
		export[:len(export)-30]:                  "cut short",
		export[:22] + strings.Repeat("a", 5<<20): "over the limit",
	} {
		l.verify(text, "user=ann").shows(1).says(1, want)
	}

	// A term that no leaf could give would have an empty answer.
	sum := strings.Repeat("ab", 32)
	export = l.run("export", "sha256="+strings.ToUpper(sum), "--verbose").says(0, fmt.Sprintf("%q", "sha256="+sum)).stdout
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
	// The index is catching up, so its statement has no checkpoint of its own size.
	s := l.Index(100)
	s.Note = l.Read("checkpoint")
	l.Publish(s)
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
	r := l.run("export", "--since", "7d").says(0, "logged from")
	l.verify(r.stdout, "--since", "7d").shows(2).says(2, "exact times")
	l.verify(r.stdout, "--since", regexp.MustCompile(`from (\S+)`).FindStringSubmatch(r.stderr)[1]).shows(0, 0)
}

func TestAnExportWaitsForTheIndexToReachItsMatches(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 100, 1010)
	l.Index(100)
	l.Write("status", []byte(`{"state": "active"}`))
	next, asked := l.Build(l.Entry, 1010), 0
	url, _ := l.serve(func(path string) {
		if path == search.StatementPath {
			if asked++; asked == 3 {
				l.Publish(next)
			}
		}
	})
	// Nothing later matches, so there is nothing to wait for.
	l.verify(kiln(t, "export", url, "user=u8", "--key", l.Key).stdout, "user=u8").shows(0, 8).says(0, "complete up to size 100.")
	l.verify(kiln(t, "export", url, "user=ann", "--key", l.Key).says(0, "Waiting").stdout, "user=ann").shows(0, 7, 1007).says(0, "complete up to size 1010.")
}

func TestAPrivateLogsExportShowsNothingElseOfItByDefault(t *testing.T) {
	t.Parallel()
	l := startPrivate(t, "kind: events, search: {fields: [user, tenant]}")
	others := []string{`{"user":"bob","tenant":"t1"}`, `{"user":"ann","tenant":"t2"}`, `user ann of tenant t1, in no JSON`, `{"user":"cy","tenant":"t3"}`}
	l.write(others[0])
	time.Sleep(2 * time.Millisecond)
	since := kind.FormatTime(time.Now())
	l.write(others[1], `{"user":"ann","tenant":"t1"}`, others[2])
	time.Sleep(2 * time.Millisecond)
	question := []string{"user=ann", "tenant=t1", "--since", since, "--until", kind.FormatTime(time.Now()), "--key=" + l.key}
	time.Sleep(2 * time.Millisecond)
	l.write(others[3])
	token := "--read-token-file=" + scratchFile(t, "token", readerSecret)
	export := func(flags ...string) result {
		return kiln(t, slices.Concat([]string{"export", l.url, token}, question, flags)...)
	}
	verify := func(r result) result {
		return kilnWith(t.Context(), t, r.stdout, append([]string{"verify", "--export", "-"}, question...)...)
	}
	must.Eventually(t, "the index", func() bool { return strings.Contains(export("--reveal-others").stderr, "entry 4, whole") })

	secrets := slices.Clone(others)
	for _, term := range []string{"user=bob", "user=ann", "user=cy", "tenant=t1", "tenant=t2", "tenant=t3", "writer=app"} {
		sum := sha256.Sum256([]byte(term))
		secrets = append(secrets, string(sum[:12]))
	}
	shown := func(r result) []string {
		held := indexedlog.Decoded(r.stdout)
		return slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return !strings.Contains(held, secret) })
	}
	plain := export().says(3, "doesn't prove that none is missing", "--reveal-others", "may be a match: 3.")
	verify(plain).shows(3, 2).says(3, "1 match, and perhaps more", "doesn't prove that none is missing")
	if leaked := shown(plain); len(leaked) > 0 {
		t.Errorf("the export shows %q", leaked)
	}
	export("--with-unread").shows(2).says(2, "--reveal-others")

	// Asked to, it shows all but the entry that has only one of the terms.
	whole := export("--reveal-others", "--with-unread").says(3, "reveals")
	verify(whole).shows(3, 2).says(3, "1 match and 1 undecided")
	if got := shown(whole); len(got) != len(secrets)-1 || slices.Contains(got, others[1]) {
		t.Errorf("the whole export shows %q", got)
	}
}
