//go:build e2e

package explorer_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/must"
)

var staffFields = []string{"user", "team", "resource.id"}

// staff returns JSON entries that are all of one team. Ann's are those of anns.
func staff(n int, anns ...int) (entries []string) {
	for i := range n {
		user := fmt.Sprint("user-", i)
		if slices.Contains(anns, i) {
			user = "ann"
		}
		entries = append(entries, fmt.Sprintf(`{"user":%q,"team":"all","n":%d}`, user, i))
	}
	return entries
}

// countdown returns n indexes, from one downwards.
func countdown(from, n int) (indexes []int) {
	for i := range n {
		indexes = append(indexes, from-i)
	}
	return indexes
}

func TestASearchSaysHowCompleteItIsAndOnWhoseWord(t *testing.T) {
	t.Parallel()
	const markup = "<b>x</b>\u202e"
	anns := []int{4399, 4200, 4199, 4096, 4095, 700, 256, 255, 30, 20, 10, 0}
	entries := staff(4400, anns...)
	entries[5] = fmt.Sprintf("%x  widget.tar.gz\n", sha256.Sum256([]byte("widget")))
	entries[6] = `{"resource":{"id":"` + markup + `"}}`
	// The index holds none of so many terms, and only says to look.
	entries[700] = `{"user":["` + strings.Join(numbered(0, search.MaxTerms), `","`) + `","ann"]}`
	s := start(t, open, nil)
	s.add(entries...)
	s.publish(indexOf(entries, staffFields, 4096, 4200))
	b := visit(t, s.url)
	b.see("#search-fields", "resource.id", "team", "user", "name", "sha256")
	b.photograph("search-start")
	b.press("user")
	b.see("#search-hint", "user is that field of a JSON entry")
	b.do(chromedp.KeyEvent("ann\r"))
	b.see("#answer, #result", "12 matches for user=ann. Complete up to size 4,400.", "first 4,200 entries", "came from the log itself", "the other 200")
	b.wantMatches(anns...)
	b.do(chromedp.Click(chromedp.CSS(`#matches a[href="#4095"]`)))
	b.verified(4095)
	b.photograph("search")
	if _, err := search.Open(b.download("Save its statement", "search-statement"), s.key()); err != nil {
		t.Error("the statement that was saved:", err)
	}

	b.search("user=Ann", "No match for user=Ann. Complete up to size 4,400.")
	b.lack("main", "Inclusion verified")
	b.search(`user="ann"`, "12 matches for user=ann.")
	b.search(fmt.Sprintf("sha256=SHA256:%X", sha256.Sum256([]byte("widget"))), "1 match")
	b.wantMatches(5)
	b.search("resource.id="+markup, "1 match for resource.id=<b>x</b>U+202E.")
	b.see("#matches", "<b>x</b>U+202E")
	b.refused("ann", "field=value")
	b.refused("sha256=abab", "64 hex digits")
	b.refused("n=4100", "“n” isn't indexed")

	// An answer that rested on other keys is worked out again.
	b.search("user=ann", "12 matches", "came from the log itself")
	s.add(`not JSON, with a \ that could hide anything`)
	b.paste("#pin-key", s.key())
	b.press("Pin key")
	b.see("#verdict", "that you pinned")
	b.see("#result", "the key that you pinned")
	b.search("user=bo", "No certain match", "Complete up to size 4,401, but for 1 undecided entry", "may match: 4400.", "the key that you pinned")
	b.asPhone()
	b.search("user=ann", "12 matches", "1 undecided entry")
	b.fits()
	b.photograph("search-phone")
	b.do(chromedp.Click(chromedp.CSS(`#matches a[href="#4096"]`)))
	b.verified(4096)
	b.press("↑ Back to the list")
	b.onScreen(`#matches a[href="#4096"]`)
}

func TestWithNoIndexASearchReadsEveryEntryAndCanBeStopped(t *testing.T) {
	t.Parallel()
	entries := staff(3100, 3099, 1500, 3)
	s := start(t, open, nil)
	s.add(entries...)
	_, release := s.hold("tile/entries/007")
	b := visit(t, s.url)
	b.see("#search-hint", "no index")
	b.search("user=ann")
	b.see("#searching", "This log has no index", "1 match so far, in the newest 796 of 3,100 entries")
	b.photograph("search-running")
	b.press("Stop")
	b.see("#answer", "Not complete: 1 match so far, in the newest 796")
	if rows := string(b.download("Download incomplete CSV", "matches-incomplete.csv")); !strings.Contains(rows, "\n3099,") || !strings.Contains(rows, "\nINCOMPLETE,,,,\"The search stopped with 1 match") {
		t.Errorf("the download of a search that was stopped is:\n%s", rows)
	}
	if lines := string(b.download("Download incomplete JSON Lines", "matches-incomplete.jsonl")); !strings.Contains(lines, "}\n{\"incomplete\":\"The search stopped") {
		t.Errorf("the download of a search that was stopped is:\n%s", lines)
	}

	release()
	s.fail("tile/entries/000", http.StatusServiceUnavailable)
	b.press("Search further")
	b.see("#answer", "answered 503", "Not complete: 2 matches so far")
	s.handle("tile/entries/000", s.pass)
	b.press("Try again")
	b.see("#answer, #result", "3 matches for user=ann. Complete up to size 3,100.", "This log has no index")
	b.wantMatches(3099, 1500, 3)

	s.publish(indexOf(entries, staffFields, 3100))
	b.refused("n=7", "isn't indexed")
	b.see("#search-fields", "team")
	b.press("Read every entry")
	b.see("#answer, #result", "1 match for n=7", "The index is not used")
}

func TestAServerThatTampersWithTheIndexIsCaughtOrChangesNothing(t *testing.T) {
	t.Parallel()
	anns := []int{4150, 4097, 2000, 1}
	entries := staff(4200, anns...)
	s := start(t, open, nil)
	s.add(entries...)
	honest := indexOf(entries, staffFields, 4096, 4200)
	key := search.KeyOf(kind.Term{Field: "user", Value: "ann"})
	paths := honest.Cover[0].Paths()
	n := slices.IndexFunc(paths, func(path string) bool { return bytes.Contains(honest.files[path], key[:]) })
	page, neighbour, root := paths[n], paths[(n+1)%(len(paths)-1)], paths[len(paths)-1]
	at := bytes.Index(honest.files[page], key[:])
	changed := func(change func(*index)) []byte {
		x := honest
		change(&x)
		return x.signed(t)
	}
	withoutAnn := indexOf(staff(4200), staffFields, 4096, 4200)
	cover, _, _ := bytes.Cut(withoutAnn.signed(t), []byte("kiln search"))
	_, note, _ := bytes.Cut(honest.signed(t), []byte("kiln search"))

	b := visit(t, s.url)
	for _, c := range []struct {
		path string
		data []byte
		want string
	}{
		{page, slices.Delete(slices.Clone(honest.files[page]), at, at+16), page + " is not the file"},
		{page, honest.files[neighbour], page + " is not the file"},
		{root, withoutAnn.files[root], root + " is not the file"},
		{page, maintenancePage, "a page of text"},
		{search.StatementPath, slices.Concat(cover, []byte("kiln search"), note), "not those that the log signed"},
		{search.StatementPath, forge(t, honest.signed(t), origin), "is not valid"},
		{search.StatementPath, must.Get(honest.Sign(t.Context(), derivedKey(t, 2))), "is not signed by " + origin},
		{search.StatementPath, changed(func(x *index) { x.Origin = "example.com/other" }), "is for example.com/other"},
		{search.StatementPath, changed(func(x *index) { x.Kind = "events" }), "of kind events"},
		{search.StatementPath, bytes.ReplaceAll(honest.signed(t), []byte("rules 2"), []byte("rules 3")), "newer format"},
		// That of another log with this one's name and key.
		{search.StatementPath, withoutAnn.signed(t), "two histories"},
		{search.StatementPath, s.get("checkpoint"), "not the index's statement"},
	} {
		s.publish(honest)
		s.serve(c.path, c.data)
		b.clearCache()
		b.refused("user=ann", c.want)
	}
	b.see("#verdict", "Verification failed", page)

	// The log signs for a pair that no entry has.
	padded := indexOf(staff(4200, append(anns, 3000)...), staffFields, 4096, 4200)
	padded.Tree = honest.Tree
	s.publish(padded)
	b.refused("user=ann", "says that entry 3000 has the term")

	s.publish(indexOf(entries, staffFields, 1000))
	b.search("user=ann", "4 matches", "Complete up to size 4,200", "first 1,000 entries", "the other 3,200")
	b.wantMatches(anns...)

	// A merge takes a segment away after the page has read the statement.
	old := indexOf(entries, staffFields, 4096, 4100)
	s.publish(old)
	merge := sync.OnceFunc(func() { s.publish(honest) })
	s.handle(old.Cover[1].Paths()[0], func(w http.ResponseWriter, r *http.Request) {
		merge()
		http.NotFound(w, r)
	})
	b.search("user=ann", "4 matches", "first 4,200 entries")
	b.wantMatches(anns...)

	s.fail(page, http.StatusForbidden)
	b.clearCache()
	b.refused("user=ann", page+" is missing", "Not complete: 2 matches so far")
}
