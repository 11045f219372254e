//go:build e2e

package explorer_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAnAlteredFileLeavesNoVerifiedEntryOnScreen(t *testing.T) {
	t.Parallel()
	s := filled(t, 20)
	s.add(fmt.Sprintf("%x  widget.tar.gz\n", sha256.Sum256([]byte("genuine"))))
	b := visit(t, s.url+"#20")
	for _, resize := range []func(){func() {}, b.asPhone} {
		resize()
		b.drop("widget.tar.gz", []byte("genuine"))
		b.see("#outcome", "Found: entry 20")
		b.verified(20)
		eval[bool](b, `scrollTo(0, 0), true`)
		b.drop("widget.tar.gz", []byte("altered"))
		b.see("#outcome", "Not found")
		b.lack("main", "Inclusion verified")
		b.onScreen("#outcome")
	}
	b.photograph("altered")
}

func TestNoWayToAnEntryPutsItBesideAFileThatWasNotFound(t *testing.T) {
	t.Parallel()
	s := filled(t, 20)
	s.add(fmt.Sprintf("%x  widget.tar.gz\n", sha256.Sum256([]byte("genuine"))))
	b := visit(t, s.url)
	for _, leave := range []string{`history.back()`, `document.querySelector('#entries a[href="#20"]').click()`, `location.hash = "20"`} {
		b.drop("widget.tar.gz", []byte("genuine"))
		b.see("#outcome", "Found: entry 20")
		b.drop("widget.tar.gz", []byte("altered"))
		b.see("#outcome", "Not found")
		eval[bool](b, `%s, true`, leave)
		b.verified(20)
		b.lack("#compose", "widget.tar.gz")
		b.lack("#compose", "SHA-256")
		b.lack("#compose", "Not found")
	}
}

func TestFindGoesByTheIndexAndKnowsAFileByItsSHA256(t *testing.T) {
	t.Parallel()
	release, small := bytes.Repeat([]byte("release"), 20_000), []byte("a small file")
	sum := fmt.Sprintf("%x", sha256.Sum256(release))
	s := startFolder(t, "events", func(i int64) []byte {
		body, ok := map[int64]string{
			3: sum + "  app-1.0.tar.gz\n", 600: "SHA256 (dist/app.tgz) = " + strings.ToUpper(sum), 900: fmt.Sprintf("%x *notes.txt\r\n", sha256.Sum256(small)), 1200: "plain text",
		}[i]
		if !ok {
			return indexedlog.AnnOrOthersEvent(i)
		}
		return indexedlog.Event(indexedlog.TimeOf(i), []byte(body))
	}, 8192, 8200)
	s.Index(8192)
	b := visit(t, s.url)
	b.see("#verdict", "Verified")
	s.asked("")
	found := func(want ...string) {
		t.Helper()
		b.see("#outcome", want...)
		if n := s.asked("tile/entries/"); n > 8 {
			t.Errorf("%q took %d bundles of 33", want, n)
		}
	}
	b.submit("Find", strings.ToUpper(sum))
	found("Found: entry 600, as its SHA-256, under the name: “dist/app.tgz”.")
	b.submit("Find", sum+"  app.tgz")
	found("Found: entry 600, as its SHA-256 and name.")
	b.submit("Find", strings.Repeat("0", 64))
	found("Not found in the whole log of 8,200 entries", "first 8,192 entries", "signed index")
	b.submit("Find", `{"user": "u2500"}`)
	found("Found: entry 2500, with other spacing")
	// No term leads to this one, so every entry is read.
	b.submit("Find", "plain text", "Found: entry 1200.")
	s.asked("")

	b.drop("app-1.0.tar.gz", release)
	found("Found: entry 3, as its SHA-256 and name.")
	b.drop("renamed (1).txt", small)
	found("Found: entry 900, as its SHA-256, under another name: “notes.txt”.")
	b.see("#computed", fmt.Sprintf("SHA-256 %x", sha256.Sum256(small)))
	b.verified(900)
	b.see("#entries", "notes.txt")
	b.onScreen("#entry-title")
	b.onScreen("#outcome")
	b.snapshot("find-renamed")
	b.drop("app-1.0.tar.gz", release[1:])
	found("Not found in the whole log")
	b.see("#computed", fmt.Sprintf("SHA-256 %x", sha256.Sum256(release[1:])))

	s.Remove(search.StatementPath)
	b.drop("download", release)
	b.see("#outcome", "Found: entry 600, as its SHA-256, under another name")
}

func TestAnEditTakesDownWhatWasSaidOfTheOldText(t *testing.T) {
	t.Parallel()
	b := visit(t, filled(t, 5).url)
	b.submit("Find", "item 3", "Not found")
	b.paste("#text", "item 3.")
	b.lack("#outcome", "Not found")

	b.submit("Find", "item 4.", "Found")
	b.verified(4)
	b.paste("#text", "item 4, altered")
	b.lack("main", "Found")
	b.lack("main", "Inclusion verified")
}

func TestTheLastEntryGoesWhileTheNextOneLoads(t *testing.T) {
	t.Parallel()
	s := filled(t, 300)
	asked, release := s.hold("tile/entries/000")
	b := visit(t, s.url)
	b.verified(299)
	b.paste("#go-index", "5")
	b.press("Go")
	must.Eventually(t, "a request for the bundle", func() bool { return asked.Load() > 0 })
	for _, stale := range []string{"299", "Inclusion verified", "Download proof"} {
		b.lack("#entry", stale)
	}
	b.see("#entry", "Entry 5", "Checking")
	release()
	b.verified(5)
}

func TestAnAddressThatNamesNoEntryShowsNone(t *testing.T) {
	t.Parallel()
	s := filled(t, 50)
	b := visit(t, s.url+"#42.")
	b.see("#entry", "“#42.”", "names no entry", "Did you mean entry 42?")
	b.lack("#entry", "Inclusion verified")
	eval[bool](b, `document.querySelector("#entry a").click(), true`)
	b.verified(42)
	eval[string](b, `location.hash = "-1"`)
	b.see("#entry", "names no entry")
}

func TestASecondActionReplacesASearch(t *testing.T) {
	t.Parallel()
	s := filled(t, 600)
	asked, release := s.hold("tile/0/000")
	b := visit(t, s.url)
	b.submit("Find", "never logged", "Searching")
	must.Eventually(t, "a request for the tile", func() bool { return asked.Load() > 0 })
	b.submit("Find", "item 599.", "Found: entry 599")
	b.submit("Find", "never logged", "Searching")
	b.drop("item", []byte("item 598."))
	b.see("#outcome", "Found: entry 598")

	// The searches that were replaced now get their tile, and must keep quiet.
	release()
	b.goTo(5)
	b.see("#outcome", "Found: entry 598")
}

func TestACancelledSearchReadsNoMore(t *testing.T) {
	t.Parallel()
	s := filled(t, 20*256+20)
	asked, release := s.hold("tile/0/018")
	var readOn atomic.Bool
	s.handle("tile/0/010", func(w http.ResponseWriter, r *http.Request) {
		readOn.Store(true)
		s.pass(w, r)
	})
	b := visit(t, s.url)
	b.submit("Find", "never logged", "Searching")
	must.Eventually(t, "a request for the tile", func() bool { return asked.Load() > 0 })
	b.press("Cancel")
	release()
	b.goTo(18*256 + 100)
	b.goTo(100)
	if shown := b.text("#outcome"); shown != "" || readOn.Load() {
		t.Errorf("the outcome is %q, and the search read on: %t", shown, readOn.Load())
	}
}

func TestFindLooksPastWhatAPasteChanges(t *testing.T) {
	t.Parallel()
	for _, dedup := range []bool{true, false} {
		t.Run(fmt.Sprint("dedup ", dedup), func(t *testing.T) {
			t.Parallel()
			s := start(t, fmt.Sprintf("%s, dedup: %t", open, dedup), nil)
			s.add("one\r\ntwo\r\n", "line\r\n", "mixed\r\nends\nhere", `{"a":[1,2],"b":"x y"}`, "{ \"c\": 1.50,\t\"d\": { } }\n", `{"e": "zero`+"\u200b"+`width"}`, "split at LF\r")
			b := visit(t, s.url)
			b.submit("Find", "split at LF\n", "Found: entry 6, with other line ends")
			b.submit("Find", "one\r\ntwo\r\n", "Found: entry 0, with other line ends")
			b.submit("Find", "line", "Found: entry 1, with other line ends")
			b.submit("Find", "mixed\r\nends\nhere", "Found: entry 2, with other line ends")
			for index, how := range map[int]string{0: "unseen characters", 3: "other spacing", 4: "other spacing", 5: "unseen characters"} {
				b.goTo(index)
				b.submit("Find", b.text(".contents"), fmt.Sprintf("Found: entry %d", index), how)
			}
			for _, other := range []string{`{"a":[1,2],"b":"xy"}`, `{"c":1.5,"d":{}}`, "one\n\ntwo", `{"e": "zerowidth"}`} {
				b.submit("Find", other, "Not found")
			}
			// A file comes with its own bytes, so nothing else will do.
			b.drop("lines", []byte("one\ntwo\n"))
			b.see("#outcome", "Not found")
		})
	}
}
