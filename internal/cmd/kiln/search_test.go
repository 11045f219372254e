package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

var anns = []int64{7, 1007, 2007, 3007, 4007}

func TestSearchNeverPassesOffAShortAnswer(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 1100, 1300)
	l.run("search", "user=ann").shows(0, 7, 1007).says(0, "Reading every entry, as the log has no index", "complete up to size 1300", "kind bytes (not authenticated)")
	l.Index(1100)
	saved := t.TempDir() + "/statement"
	l.run("search", "user=ann", "--save-statement", saved, "--verbose").says(0, "2 matches, complete up to size 1300.", "user is that field of a JSON entry", "index of size 1100").
		printsExactly("7\t" + string(indexedlog.AnnOrOther(7)) + "\n1007\t" + string(indexedlog.AnnOrOther(1007)) + "\n")
	if fileText(t, saved) != string(l.Read(search.StatementPath)) {
		t.Error("another statement was saved")
	}
	l.run("search", "user=u1299", "--json").prints(`"index":1299`)
	l.run("search", "user=Ann").shows(0).says(0, "0 matches, complete")
	l.run("search", "n=7").shows(1).says(1, `"n" isn't indexed`, "--scan")
	l.run("search", "n=7", "--scan").shows(0, 7)
	for line, want := range map[string]string{
		"--json": "give a term", "ann": "isn't a term", "sha256=ab": "64 hex digits", "--since 1d": "have no times", "user=ann --until 2027-01-01": "have no times",
		"--since yesterday": "write a time", "--since 2027-01-15T09:00:00": "with its zone", "--since 2027-01-15 --until 2027-01-15": "must be after",
		"user=ann --kind text": "one of", "user=ann --scan --save-statement f": "doesn't go with",
	} {
		l.run("search", strings.Fields(line)...).shows(2).says(2, want)
	}
	l.run("search", "user=ann", "--kind", "events", "--scan").shows(1).says(1, "read as kind bytes")

	var stderr strings.Builder
	for _, command := range []string{"search", "export"} {
		if status := run(t.Context(), []string{command, l.Dir, "user=ann", "--key", l.Key}, nil, fullDisk{}, &stderr); status != 1 || strings.Contains(stderr.String(), "complete up to") {
			t.Errorf("%s, with its output cut short, gives %d: %s", command, status, &stderr)
		}
	}

	// A cache holds a checkpoint from before the statement.
	l.Index(1300)
	l.ShowCheckpoint(1100)
	l.run("search", "user=ann").shows(3, 7, 1007).says(3, "up to size 1100", "has reached size 1300")
	l.run("export", "user=ann").shows(1).says(1, "try again")

	l.ShowCheckpoint(1300)
	l.Remove("tile/entries/000")
	l.run("search", "user=ann").shows(1).says(1, "--from 256", "not complete")
	l.run("search", "user=ann", "--from", "256").shows(0, 1007).says(0, "complete from entry 256 up to size 1300")
}

func TestACompleteAnswerTakesOneLineUnlessVerbose(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", indexedlog.AnnOrOthersEvent, 100)
	l.Index(100)
	const verdict = "1 match, complete up to size 100, among entries logged from 2027-01-15T00:00:00.000Z on.\n"
	question := []string{"user=ann", "--since", timeOf(0)}
	export := l.run("export", question...).says(0, verdict, "reveals")
	if found, verified := l.run("search", question...), l.verify(export.stdout, question...); found.stderr != verdict || verified.stderr != "Verified: "+verdict || strings.Count(export.stderr, "\n") != 2 {
		t.Errorf("search, export and verify say:\n%s%s%s", found.stderr, export.stderr, verified.stderr)
	}
	question = append(question, "--verbose")
	for _, r := range []result{l.run("search", question...), l.run("export", question...), l.verify(export.stdout, question...)} {
		r.says(0, verdict, `"user=ann", logged from 2027`, "that field of a JSON entry", "index of size 100", "never going back", "signed by")
	}
	l.run("search", "name=ann").says(0, "0 matches", "checksum line")
}

func TestAnotherProjectsLogIsSearchedWhole(t *testing.T) {
	t.Parallel()
	l := folderlog.New(t).Grow(300, indexedlog.AnnOrOther).Grow(301, func(int64) []byte { return []byte("user ann") })
	// Its server has a page for any path.
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		data, err := os.ReadFile(l.Dir + r.URL.Path)
		if err != nil {
			data = []byte("<html>")
		}
		_, _ = w.Write(data)
	})
	kiln(t, "search", url, "user=ann", "--key", l.Key).shows(3, 7).says(3, "has no index", "1 match and 1 undecided", "may be a match: 300.")
	kiln(t, "export", url, "user=ann", "--key", l.Key).shows(1).says(1, "without an index")
	kiln(t, "audit", url, "--key", l.Key).prints("301 entries")
}

func TestALyingServerIsCaughtOrChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 4096, 4200)
	old, s := l.Sign(l.Build(l.Entry, 4096)), l.Index(4096, 4200)
	ask := func() result { return l.run("search", "user=ann") }
	ask().shows(0, anns...)

	// The files of an index that lacks one pair, under the true statement.
	l.Build(l.But(2007, "{}"), 4096)
	ask().shows(1).says(1, "vouches for", "not complete")
	l.run("export", "user=ann").shows(1)
	l.run("audit").says(1, "vouches for")
	l.Build(l.Entry, 4096)
	paths := s.Cover[0].Paths()
	first, second := l.Read(paths[0]), l.Read(paths[1])
	l.Write(paths[0], second)
	l.Write(paths[1], first)
	ask().shows(1).says(1, "vouches for")
	l.run("search", "user=ann", "--scan").shows(0, anns...)
	l.Build(l.Entry, 4096)

	l.Write(search.StatementPath, old)
	l.run("search", "user=u4199", "--verbose").shows(0, 4199).says(0, "complete up to size 4200", "index of size 4096")

	// These three have no entry of ann's, and the log's own key signed the last two.
	other := newIndexedLog(t, "bytes", folderlog.Numbered, 10)
	empty := other.Build(func(int64) []byte { return []byte("{}") }, 10)
	l.Write(search.StatementPath, []byte(strings.Replace(string(l.Sign(empty)), "size 10\n", "size 10\nsize 10\n", 1)))
	l.run("search", "user=u5").shows(0, 5).says(0, "Reading every entry", "malformed")
	l.Publish(empty)
	ask().shows(1).says(1, "fork", "kiln-evidence.10-")
	if kept := must.Get(filepath.Glob("kiln-evidence.*.statement")); len(kept) != 1 || fileText(t, kept[0]) != string(l.Sign(empty)) {
		t.Errorf("the evidence is %v", kept)
	}
	empty.Origin = "example.com/other"
	l.Publish(empty)
	l.run("search", "user=u5").shows(0, 5).says(0, "Reading every entry", "isn't signed")
	l.run("audit").says(1, "bad index", "--no-index")
	theirKey := must.Get(checkpoint.NewSigner(empty.Origin, l.Signer)).VerifierKey()
	l.run("export", "user=ann", "--key", theirKey, "--origin", folderlog.Origin).shows(1).says(1, "isn't signed")
}

func TestAReaderThatLosesASegmentStartsAgainAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 4100, 5010)
	for _, command := range []string{"search", "export"} {
		old, next := l.Index(4096, 4100), l.Build(l.Entry, 4096, 5010)
		lost := old.Cover[1].Paths()[0]
		url, _ := l.serve(func(path string) {
			if path == lost {
				l.Publish(next)
				l.Remove(lost)
			}
		})
		r := kiln(t, command, url, "user=ann", "--key", l.Key, "--verbose")
		if command == "export" {
			r = l.verify(r.prints().stdout, "user=ann", "--verbose")
		}
		r.shows(0, append(slices.Clone(anns), 5007)...).says(0, "index of size 5010")
	}

	l.Remove(l.Index(4096, 5010).Cover[1].Paths()[0])
	url, requests := l.serve(nil)
	kiln(t, "search", url, "user=ann", "--key", l.Key).shows(1, anns...).says(1, "is missing", "not complete", "--scan")
	if n := requests(search.StatementPath); n != 4 {
		t.Errorf("the statement was fetched %d times", n)
	}
}

func TestASearchReadsOnlyWhatItNeedsAndEachFileOnce(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", indexedlog.AnnOrOthersEvent, 4200, 4400)
	l.Index(4096, 4200)
	url, requests := l.serve(nil)
	kiln(t, "search", url, "user=nobody", "--key", l.Key).shows(0)
	if index, bundles, all := requests("search/v2"), requests("tile/entries"), requests(""); index > 3 || bundles != 2 || all > 11 {
		t.Errorf("a miss took %d requests: %d for segments and %d for bundles", all, index, bundles)
	}
	url, requests = l.serve(nil)
	kiln(t, "search", url, "writer=ci", "--key", l.Key).shows(0, indexedlog.Indexes(0, 4400)...)
	if bundles, hashes := requests("tile/entries"), requests("tile/0"); bundles != 18 || hashes != 18 {
		t.Errorf("18 bundles took %d requests, and their tiles %d", bundles, hashes)
	}
}

func TestARangeOfTimeIsBoundedByItsNeighbours(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "events", indexedlog.AnnOrOthersEvent, 1100)
	l.Index(1100)
	for _, r := range [][2]int64{{0, 10}, {760, 780}} {
		args := []string{"--since", timeOf(r[0]), "--until", timeOf(r[1]), "--verbose"}
		closed := fmt.Sprintf("entry %d, at %s, so no later", r[1], timeOf(r[1]))
		found := l.run("search", args...).shows(0, indexedlog.Indexes(r[0], r[1])...).says(0, closed).prints("\tci\t")
		l.verify(l.run("export", args...).says(0, fmt.Sprintf("entry %d, whole", r[1])).stdout, args...).printsExactly(found.stdout).says(0, closed)
	}
	l.run("search", "--since", "2027-01-15 01:01:48.0001+01:00", "--until", "2027-01-16").shows(0, indexedlog.Indexes(1090, 1100)...).says(0, "nothing closes the range")
	l.run("search", "--until", "2027-01-15", "--verbose").shows(0).says(0, "entry 0, at")
	l.verify(l.run("export", "--since", "2027-01-16").stdout, "--since", "2027-01-16", "--verbose").shows(0).says(0, "entry 1099, at", "entries from 1100 on may be in it")
	l.run("search", "user=ann", "--since", timeOf(10)).shows(0, 1007)
	l.verify(l.run("export", "user=ann", "--until", timeOf(1000)).stdout, "user=ann", "--until", timeOf(1000)).shows(0, 7)

	// Without the kind line nobody has signed who and when.
	export := l.run("export", "user=ann").stdout
	l.Kind = "bytes"
	l.ShowCheckpoint(1100)
	l.run("search", "user=ann").shows(1).says(1, "a line of its checkpoint was removed")
	l.run("export", "--since", "2027-01-15").shows(1).says(1, "order of time")
	l.verify(indexedlog.WithLine(export, "checkpoint", l.Read("checkpoint")), "user=ann").shows(1).says(1, "a line of it was removed")

	back := newIndexedLog(t, "events", l.But(20, string(indexedlog.Event(indexedlog.TimeOf(0), nil))), 600)
	for _, command := range []string{"search", "export"} {
		back.run(command, "--since", timeOf(10)).shows(1).says(1, "bad entry 20", "no range of time can be bounded")
	}
}
