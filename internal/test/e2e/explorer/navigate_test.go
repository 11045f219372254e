//go:build e2e

package explorer_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestOnAPhoneASharedLinkShowsItsEntry(t *testing.T) {
	t.Parallel()
	s := filled(t, 300)
	b := visit(t, s.url)
	b.asPhone()
	b.load(s.url + "#42")
	b.verified(42)
	b.see("#verdict", "Verified")
	b.onScreen("#entry-title")
	b.onScreen(".contents")
	b.press("↑ Back to the list")
	b.onScreen(`#entries a[href="#42"]`)
}

func TestOnAPhoneBackReturnsToTheList(t *testing.T) {
	t.Parallel()
	s := filled(t, 30)
	b := visit(t, s.url)
	b.asPhone()
	b.verified(29)
	b.do(chromedp.Click(chromedp.CSS(`#entries a[href="#22"]`)))
	b.verified(22)
	b.onScreen("#entry-title")
	eval[bool](b, `history.back(), true`)
	b.verified(29)
	b.onScreen(`#entries a[href="#22"]`)
}

func TestAChosenEntryOpensInViewAndArrowsMoveThroughMatches(t *testing.T) {
	t.Parallel()
	s := startFolder(t, "events", indexedlog.AnnOrOthersEvent, 400)
	s.Index(400)
	b := visit(t, s.url)
	opened := func(index int) {
		t.Helper()
		b.verified(index)
		b.see("#entry-title:focus", fmt.Sprint("Entry ", index))
		b.onScreen("#entry-title")
		b.onScreen("#attribution")
	}
	for name, resize := range map[string]func(){"laptop": func() { b.do(chromedp.EmulateViewport(1280, 800)) }, "phone": b.asPhone} {
		resize()
		b.load(s.url)
		b.search("writer=ci user=u3*", "111 matches")
		b.fits()
		b.photograph("matches-" + name)
		b.do(chromedp.Click(chromedp.CSS(`#matches a[href="#390"]`)))
		opened(390)
		b.do(chromedp.KeyEvent(kb.ArrowDown))
		opened(389)
		b.see("#entry-match", "Match 11 of 111")
		b.see(`#matches a[aria-current="true"]`, "u389")
		if name == "laptop" {
			b.onScreen(`#matches a[aria-current="true"]`)
		}
		b.snapshot("match-" + name)
		b.do(chromedp.Click(chromedp.CSS("#older-match")))
		opened(388)

		b.do(chromedp.KeyEvent(kb.Escape))
		b.see("#matches a:focus", "u388")
		b.do(chromedp.KeyEvent(strings.Repeat(kb.ArrowUp, 3)))
		b.see("#matches a:focus", "u391")
		b.onScreen("#matches a:focus")
		b.do(chromedp.KeyEvent(kb.Enter))
		opened(391)

		// The list is far below the top of the entry's column.
		b.do(chromedp.Click(chromedp.CSS(`#entries a[href="#390"]`)))
		opened(390)
		b.snapshot("listed-" + name)
	}
}

func TestEveryDefaultIgnorableCharacterIsMarked(t *testing.T) {
	t.Parallel()
	// With the format characters, these make up the property.
	var entry, want strings.Builder
	for r := range rune(unicode.MaxRune) {
		if unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector, unicode.Cf) {
			entry.WriteRune(r)
			fmt.Fprintf(&want, " U+%04X", r)
		}
	}
	s := start(t, open, nil)
	s.add(entry.String())
	b := visit(t, s.url)
	b.verified(0)
	if got := b.text(".contents"); " "+got != want.String() {
		t.Errorf("the entry reads %+.300q", got)
	}
}

func TestThereIsNoLinkToAListOfLogsThatIsNotThere(t *testing.T) {
	t.Parallel()
	s := filled(t, 1)
	b := visit(t, s.url)
	for status, body := range map[int][]byte{http.StatusForbidden: explorer.Home([]string{"releases"}), http.StatusOK: maintenancePage} {
		var asked atomic.Bool
		s.handle("/", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = w.Write(body)
			asked.Store(true)
		})
		b.load(s.url)
		must.Eventually(t, "a request for the list", asked.Load)
		b.submit("Find", "item 0.", "Found")
		b.lack("body", "All logs")
	}
}
