//go:build e2e

package explorer_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/kind"
)

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `</script><script>document.title="run"</script><img src=x onerror="document.title='run'">`
	s := start(t, open, nil)
	s.add(markup, "\ufeffpay \u202egpj.exe\u202c\x1b[2J\r\n")
	s.republish(func(about *kind.About) { about.MonitoringURL, about.SubmissionURL = markup, markup })
	b := visit(t, s.url+"#0")
	b.see("#entries", markup, "U+202E")
	b.see(".contents", markup)
	if eval[bool](b, `document.title === "run" || document.querySelector("main img, main script") !== null`) {
		t.Error("an entry became markup")
	}
	b.goTo(1)
	b.see(".contents", "U+FEFFpay U+202Egpj.exeU+202C U+001B[2JU+000D")
	b.lack("main", "\u202e")
}

func TestThePolicyBlocksOtherScriptsAndHosts(t *testing.T) {
	t.Parallel()
	s, other := filled(t, 1), filled(t, 1)
	b := visit(t, s.url)
	b.verified(0)
	if eval[bool](b, `fetch(%q).then(() => true, () => false)`, other.url+"checkpoint") {
		t.Error("the page can reach another origin")
	}
	if eval[bool](b, `try { document.body.innerHTML = "<b>"; true } catch { false }`) {
		t.Error("the page can turn a string into markup")
	}
	// This also shows that the other tests would hear of a violation.
	for deadline := time.Now().Add(patience); !b.ignoring && time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		b.mu.Lock()
		b.ignoring = strings.Contains(strings.Join(b.complaints, "\n"), "connect-src")
		b.mu.Unlock()
	}
	if !b.ignoring {
		t.Error("the browser reported no violation")
	}
}

func TestEveryEntryHasAViewThatKeepsItsBytes(t *testing.T) {
	t.Parallel()
	binary := strings.Repeat("\xff\x00\x01", 65535/3)
	s := start(t, open, nil)
	s.add(`{"n":12345678901234567890,"n":[1.50,{}],"s":"a, \"b\": {c}"}`, binary, "", strings.Repeat("[", 3000)+strings.Repeat("]", 3000), strings.Repeat("x", 65535))
	b := visit(t, s.url+"#0")
	b.see(".contents", "{\n  \"n\": 12345678901234567890,\n  \"n\": [\n    1.50,\n    {}\n  ],\n  \"s\": \"a, \\\"b\\\": {c}\"\n}")
	b.press("Text")
	b.see(".contents", `{"n":12345678901234567890,`)
	b.press("Hex")
	b.see(".contents", "0000  7b 22 6e 22 3a")

	b.goTo(1)
	b.see("#entry", "65,535 bytes", "fff0  ff 00 01")
	if got := b.download("Download entry", "entry-1"); string(got) != binary {
		t.Errorf("the download has %d bytes that differ from the entry", len(got))
	}
	b.goTo(2)
	b.see("#entry", "0 bytes")
	b.goTo(3)
	b.goTo(4)
	b.fits()

	b.paste("#go-index", "5")
	b.press("Go")
	b.see("#entry", "Not in the log", "holds 5 entries")
	s.add("it arrives")
	b.see("#entry", "it arrives", "Inclusion verified")
}

// fits checks that the page needs no sideways scrolling.
func (b *tab) fits() {
	b.t.Helper()
	if over := eval[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); over > 0 {
		b.t.Errorf("the page is %d pixels too wide", over)
	}
}

func TestTheKeyboardIsEnough(t *testing.T) {
	t.Parallel()
	s := filled(t, 25)
	b := visit(t, s.url)
	b.see("#verdict", "Verified")
	b.see("#search-fields", "sha256")
	// The way leads past "Pin a key", and the search box with its button and two fields.
	b.do(chromedp.KeyEvent(strings.Repeat(kb.Tab, 6) + "20" + kb.Enter))
	b.verified(20)
	b.see("#entry-title:focus", "Entry 20")
	b.do(chromedp.KeyEvent(kb.Escape + kb.ArrowUp + kb.ArrowUp + kb.Enter))
	b.verified(22)
	b.do(chromedp.KeyEvent(kb.Escape))

	s.add("news")
	b.see("#entries", "news")
	b.see("#entries a:focus", "item 22.")

	b.do(chromedp.Focus(chromedp.CSS("#older")), chromedp.KeyEvent(kb.Enter+kb.Enter))
	b.see("#entries", "item 5.", "item 0.")
	b.lack("#entries", "item 6.")
	b.press("Latest")
	b.see("#entries", "news")
}

func TestThePageSuitsPhonesAndBothColourSchemes(t *testing.T) {
	t.Parallel()
	s := start(t, open, nil)
	s.add(numbered(0, 1190)...)
	for i := range 14 {
		name := fmt.Sprintf("widget-2.%d.0-%s.tar.gz", 3+i/3, []string{"linux-amd64", "linux-arm64", "darwin-arm64"}[i%3])
		s.add(fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(name)), name))
	}
	b := visit(t, s.url+"#1201")
	b.verified(1201)
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		b.prefer(scheme)
		backgrounds[eval[string](b, `getComputedStyle(document.body).backgroundColor`)] = true
		b.do(chromedp.EmulateViewport(1200, 900))
		b.see("#entries", "… widget-2.7.0-linux-arm64.tar.gz")
		b.photograph("desktop-" + scheme)
		b.asPhone()
		b.fits()
		b.photograph("phone-" + scheme)
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark have the backgrounds %v", backgrounds)
	}

	b.do(chromedp.Click(chromedp.CSS(`#entries a[href="#1203"]`)))
	b.see("#entry-title:focus", "Entry 1203")
}

func TestTheHomePageLeadsToEachLog(t *testing.T) {
	t.Parallel()
	s := filled(t, 1)
	s.serve("/", explorer.Home([]string{"demo", "releases", "ct2027h1"}))
	b := visit(t, strings.TrimSuffix(s.url, logPath)+"/")
	b.photograph("home")
	b.do(chromedp.Click(chromedp.Search(`//a[.="releases"]`)), chromedp.WaitVisible(chromedp.CSS("#entry")))
	b.verified(0)
	b.see("#home", "All logs")
	b.photograph("with-home")
	b.do(chromedp.Click(chromedp.CSS("#home")), chromedp.WaitVisible(chromedp.CSS(".logs")))
}
