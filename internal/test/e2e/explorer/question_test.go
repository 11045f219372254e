//go:build e2e

package explorer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kiln-log/kiln/internal/test/indexedlog"
)

// visitEvent gives every thousandth event to Ann Lee, and alternates between two tenants.
func visitEvent(i int64) []byte {
	user := fmt.Sprint("u", i)
	if i%1000 == 7 || i == 2008 {
		user = "Ann Lee"
	}
	return indexedlog.Event(indexedlog.TimeOf(i), fmt.Appendf(nil, `{"user":{"name":%q},"tenant":"t%d","action":"read-%d"}`, user, i%2, i/1000))
}

func startVisits(t *testing.T, sizes ...int64) *folderSite {
	s := startFolder(t, "events", visitEvent, sizes...)
	s.Fields = []string{"user", "tenant"}
	return s
}

func TestOneBoxTakesSeveralTermsBesideARangeOfTime(t *testing.T) {
	t.Parallel()
	s := startVisits(t, 8192, 8300)
	s.Index(4096, 8192)
	b := visit(t, s.url)
	b.search("user=Ann Lee", `10 matches for user="Ann Lee". Complete up to size 8,300.`)
	b.press("tenant")
	b.do(chromedp.KeyEvent("t0\r"))
	b.see("#answer", `1 match for user="Ann Lee" tenant=t0.`)
	b.wantMatches(2008)

	// The field action isn't indexed, so it filters what the others find, as a pattern does.
	s.asked("")
	b.search(`tenant=t1 'user.name=Ann Lee' action=read-3`, "1 match", "the word of the log's index", "An export needs an index")
	b.wantMatches(3007)
	if n := s.asked("tile/entries/"); n > 10 {
		t.Errorf("the search read %d bundles, for 9 entries of the rare term", n)
	}
	b.search("tenant=t0 user=*Lee", "1 match")
	b.search("user=u82*9", "11 matches", "The index can't answer a pattern")
	b.refused("action=read-3 user=u*", "“action” isn't indexed")
	b.refused("user=Ann Lee tenant=t0", "“Lee” isn't a term", "in quotes")
	b.refused(`user="Ann Lee tenant=t0`, "A quote isn't closed")
	b.refused("identity=ann", "the issuer, a space and the subject")
	b.search(strings.Repeat("tenant=t0 ", 14)+"user=u2", "1 match")
	b.refused(strings.Repeat("tenant=t0 ", 16), "16 terms are over the limit of 15")

	// Ten events share each second.
	b.during("2027-01-15 00:01:40", "2027-01-15T01:05:00+01:00")
	b.search("user=Ann Lee", "3 matches", "among entries logged between 2027-01-15T00:01:40Z and 2027-01-15T00:05:00Z. Complete", "times never going back")
	b.wantMatches(2008, 2007, 1007)
	b.lack("#answer", "adds later")
	b.during("2027-01-15 00:04:14.0001", "2027-01-15 00:04:17")
	s.asked("")
	b.search("", "20 matches among entries logged between")
	b.wantMatches(countdown(2569, 20)...)
	if n := s.asked("tile/entries/"); n > 14 {
		t.Errorf("the search read %d bundles of 33, so it didn't bisect", n)
	}
	b.during("2027-01-16", "2027-01-17")
	b.search("tenant=t0", "No match", "adds later may still fall in this range")
	b.during("2027-02-30", "")
	b.refused("tenant=t0", "“2027-02-30” isn't a time")
	b.during("2027-01-15", "2027-01-15")
	b.refused("tenant=t0", "must be after its start")
}

func TestARangeOfTimeNeedsTimesThatNeverGoBack(t *testing.T) {
	t.Parallel()
	s := startFolder(t, "events", func(i int64) []byte {
		return indexedlog.Event(indexedlog.TimeOf(map[bool]int64{true: 20, false: i}[i == 300]), nil)
	}, 1000)
	b := visit(t, s.url+"#since=2027-01-15T00:00:01Z")
	b.see("#answer", "out of order", "Not complete")

	plain := filled(t, 1)
	b = visit(t, plain.url+"#q=name=a&since=2027-01-15")
	b.see("#answer", "entries have no times")
	b.lack("#search", "Logged from")
	b.press("Search")
	b.see("#answer", "No match for name=a.")
}

func TestTheAddressHoldsTheQuestion(t *testing.T) {
	t.Parallel()
	s := startVisits(t, 1100)
	s.Index(1100)
	b := visit(t, s.url)
	b.search("user=u5 tenant=&+%#é", "No match")
	b.during("2027-01-15 00:00:01", "")
	b.search(`user="Ann Lee" tenant=t1`, "1 match", "logged from")
	b.do(chromedp.Click(chromedp.CSS("#matches a")))
	b.verified(1007)
	link := eval[string](b, `location.href`)
	if want := s.url + "#q=user=%22Ann+Lee%22+tenant=t1&since=2027-01-15+00:00:01&entry=1007"; link != want {
		t.Errorf("the address is %s, want %s", link, want)
	}

	b.do(chromedp.Reload())
	b.see("#answer", `1 match for user="Ann Lee" tenant=t1 among entries logged from 2027-01-15T00:00:01Z on.`)
	b.verified(1007)
	b.until(`document.querySelector("#since").value === "2027-01-15 00:00:01"`)
	eval[bool](b, `history.go(-2), true`)
	b.see("#answer", "No match for user=u5 tenant=&+%#é. Complete")
	b.lack("#entry", "Inclusion verified")
	eval[bool](b, `history.back(), true`)
	b.verified(1099)
	b.lack("#search", "No match")

	b.load(link)
	b.see("#entry-match", "Match 1 of 1")
	if n := s.asked("tenant"); n > 0 {
		t.Errorf("the question reached the server %d times", n)
	}
}

func TestASearchRunsToItsEndAndAnyPartCanBeReached(t *testing.T) {
	t.Parallel()
	s := startVisits(t, 4096, 5161)
	s.Index(4096)
	b := visit(t, s.url)
	b.search("writer=ci", "5,161 matches for writer=ci. Complete")
	b.see("#match-pages", "of 517")
	b.paste("#match-page", "300")
	b.do(chromedp.KeyEvent("\r"))
	b.see("#matches li:first-child", `"u2170"`)
	b.wantMatches(countdown(5160, 5161)...)
	if rows := strings.Count(string(b.download("Download CSV", "matches.csv")), "\n"); rows != 1+5161 {
		t.Errorf("the download has %d rows", rows)
	}
}

func TestASearchEndsAtTheMostThatThePageHolds(t *testing.T) {
	t.Parallel()
	// Of these, 1,024 fit in 64 MiB.
	entry := fmt.Appendf(nil, `{"user":"ann","pad":"%s"}`, strings.Repeat("x", 65_500))
	b := visit(t, startFolder(t, "bytes", func(int64) []byte { return entry }, 1025).url+"#q=user=ann")
	b.see("#answer", "Not complete: 1,024 matches so far", "at most 100,000 matches, or 64 MiB")
	b.lack("#answer", "Search further")
	b.see("#result", "Download incomplete CSV", "kiln search")
}

func TestAnIndexOfEarlierRulesIsNotUsed(t *testing.T) {
	t.Parallel()
	s := startVisits(t, 1100)
	s.Version = 1
	s.Index(1100)
	b := visit(t, s.url)
	b.see("#search-hint", "earlier rules")
	// That index has no value from below a field.
	b.search("user=Ann Lee", "2 matches", "Complete up to size 1,100", "built by earlier rules", "reads the entries themselves")
	b.submit("Find", `{"user":{"name":"u5"},"tenant":"t1","action":"read-0"}`, "Found: entry 5")
	if n := s.asked("search/v1"); n > 0 {
		t.Errorf("the page read %d of that index's files", n)
	}
}
