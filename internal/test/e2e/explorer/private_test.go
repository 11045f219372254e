//go:build e2e

package explorer_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const readerToken, writerToken = "auditor-token", "app-token"

func privateConfig(settings, reader string) string {
	return fmt.Sprintf("logs:\n  releases: {origin: %s, %s, readers: [%s]}\n", origin, settings, member(reader))
}

// A privateSite is a private log as on AWS: its page is on the write side, and its
// files are on another origin, which takes only passes.
type privateSite struct {
	t             *testing.T
	stack         *logtest.Stack
	url, readsAt  string
	writes, reads atomic.Pointer[logtest.Client]
	// ahead is how far both sides' clocks are moved on.
	ahead atomic.Int64
	// passes counts those that were asked for, and refusals the files that were refused.
	passes, refusals atomic.Int32
	// slow makes every add answer with a ticket.
	slow atomic.Bool
}

func startPrivate(t *testing.T, settings string) *privateSite {
	t.Helper()
	s := &privateSite{t: t, stack: logtest.Start(t, logtest.Options{Config: privateConfig(settings, "auditor"), Page: explorer.Page})}
	s.url, s.readsAt = must.Serve(t, s.writeSide)+logPath, must.Serve(t, s.readSide)
	s.deploy(func(*frontend.Options) {})
	s.stack.Post("releases/add", "top secret", bearer(writerToken)).Gives("0")
	return s
}

// deploy replaces both sides.
func (s *privateSite) deploy(change func(*frontend.Options)) {
	for side, readsAt := range map[*atomic.Pointer[logtest.Client]]string{&s.writes: s.readsAt, &s.reads: ""} {
		side.Store(new(s.stack.With(func(o *frontend.Options) {
			o.ReadsAt, o.PrivatePage = readsAt, explorer.PrivatePage
			o.Now = func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
			change(o)
		})))
	}
}

func (s *privateSite) writeSide(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery != "" {
		s.t.Errorf("the write side was asked for %s", r.URL)
	}
	if r.URL.Path == logPath+"pass" {
		s.passes.Add(1)
	}
	if s.slow.Load() {
		r.Header.Set("Prefer", "respond-async")
	}
	s.writes.Load().Handler.ServeHTTP(w, r)
}

func (s *privateSite) readSide(w http.ResponseWriter, r *http.Request) {
	if request := fmt.Sprint(r.Method, " ", r.URL, r.Header); r.Method != http.MethodGet || strings.Contains(request, "-token") {
		s.t.Errorf("the read side got %s", request)
	}
	r.URL.Path = strings.Replace(r.URL.Path, "/restricted/", "/logs/", 1)
	a := s.reads.Load().Do(r)
	if a.Status == http.StatusUnauthorized {
		s.refusals.Add(1)
	}
	for name, values := range a.Header {
		w.Header()[name] = values
	}
	w.WriteHeader(a.Status)
	_, _ = w.Write(a.Body)
}

// open visits the page as a reader.
func (s *privateSite) open() *tab {
	s.t.Helper()
	b := visit(s.t, s.url, s.readsAt)
	b.offer(readerToken)
	b.verified(0)
	return b
}

func (b *tab) offer(token string) {
	b.t.Helper()
	b.paste("#read-token", token)
	b.press("Open the log")
}

// awaitGate waits out a reload, in the middle of which no script can run.
func (b *tab) awaitGate(words string) {
	b.t.Helper()
	must.Eventually(b.t, "the page that asks for a token", func() bool {
		shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector("#gate-outcome").innerText`))
		return strings.Contains(shown, words)
	})
	b.holdNothing()
}

// holdNothing checks the whole document, seen or not, and all that the browser stores for it.
func (b *tab) holdNothing() {
	b.t.Helper()
	held := eval[string](b, `[document.documentElement.outerHTML, ...[...document.querySelectorAll("input, textarea")].map(e => e.value),
		location.search, document.cookie, JSON.stringify([localStorage, sessionStorage, history.state])].join()`)
	for _, secret := range []string{origin, "releases", "top secret", readerToken, writerToken} {
		if strings.Contains(held, secret) {
			b.t.Errorf("the page holds %q", secret)
		}
	}
}

func TestAPrivateLogShowsNothingWithoutAReadersToken(t *testing.T) {
	t.Parallel()
	s := startPrivate(t, "writers: ["+member("app")+"]")
	b := visit(t, s.url+"index.html")
	b.see("main", "A private log")
	b.lack("main", "Signers")
	b.holdNothing()
	b.photograph("gate")
	b.offer("wrong")
	b.see("#gate-outcome", "doesn't accept that token from a reader")
	b.see("#gate-outcome", "Check that you pasted all of it", "ask the log's operator")
	for _, jargon := range []string{"401", "Bearer", "SHA-256"} {
		b.lack("#gate-outcome", jargon)
	}
	b.offer(writerToken)
	b.see("#gate-outcome", "That is a writer's token")
	b.offer("two words")
	b.see("#gate-outcome", "no spaces")
	b.paste("#read-token", "x")
	b.lack("#gate-outcome", "no spaces")
	b.holdNothing()

	// Where anyone may write, any token gets log.json, and that makes none a writer's.
	b = visit(t, startPrivate(t, open).url)
	b.offer("wrong")
	b.see("#gate-outcome", "doesn't accept that token from a reader")
}

func TestAReaderUsesAPrivateLogWhoseFilesAreOnAnotherOrigin(t *testing.T) {
	t.Parallel()
	s := startPrivate(t, "kind: events, writers: ["+member("app")+"]")
	b := s.open()
	b.see("#verdict", "Verified with the log's own key")
	b.see("h1", origin)
	b.see("#pulse", "Live")
	b.see("#attribution", "app")
	b.see("#compose", "shown to all of the log's readers")
	b.submit("Find", "top secret", "Found: entry 0")

	b.submit("Add", "more", "needs a writer token")
	b.paste("#token", readerToken)
	b.press("Add")
	b.see("#outcome", "A reader's token can't add")
	s.slow.Store(true)
	b.paste("#token", writerToken)
	b.press("Add")
	b.see("#outcome", "Logged as entry 1")
	b.photograph("private")
	if stored := eval[string](b, `JSON.stringify([localStorage, sessionStorage, document.cookie, location.search])`); stored != `[{},{},"",""]` {
		t.Errorf("the page stored %s", stored)
	}

	b.press("Forget the token")
	b.awaitGate("has forgotten your token")
}

func TestAPassIsRenewedBeforeItExpiresAndWhenItIsRefused(t *testing.T) {
	t.Parallel()
	s := startPrivate(t, open)
	b := s.open()
	pass := func(d time.Duration) {
		s.ahead.Add(int64(d))
		b.skipAhead(d)
	}
	grow := func(entry string) {
		s.stack.Post("releases/add", entry).Is(http.StatusOK)
		b.see("#entries", entry)
	}
	pass(access.PassLifetime * 5 / 8)
	must.Eventually(t, "a second pass", func() bool { return s.passes.Load() == 2 })
	grow("while the first pass lasts")
	pass(access.PassLifetime * 3 / 8)
	grow("after it")
	if passes, refusals := s.passes.Load(), s.refusals.Load(); passes != 2 || refusals != 0 {
		t.Errorf("the page took %d passes and had %d files refused, want 2 and 0", passes, refusals)
	}

	s.deploy(func(o *frontend.Options) { o.PassKey = access.PassKey("another key") })
	grow("under another key")
}

func TestARemovedReadersPageIsCleared(t *testing.T) {
	t.Parallel()
	s := startPrivate(t, open)
	b := s.open()
	b.paste("#text", "top secret")
	without, _ := logtest.Setup(t, logtest.Options{Config: privateConfig(open, "successor")})
	s.deploy(func(o *frontend.Options) { o.Config = without })
	b.skipAhead(access.PassLifetime / 2)
	b.awaitGate("no longer accepts your token")
	b.offer("successor-token")
	b.see("#entry", "top secret", "Inclusion verified")
}

func TestKilnServeGivesAPrivateLogItsPage(t *testing.T) {
	t.Parallel()
	config := privateConfig(open+", dedup: true", "auditor")
	p := logtest.ServeFor(t, logtest.Build(t), must.Dir(t, map[string][]byte{"logs.yaml": []byte(config)}))
	url := strings.TrimSuffix(p.URLs["releases"], "/")
	log := logtest.At(t, url)
	for _, headers := range [][]string{nil, {bearer(readerToken)}} {
		if page := log.Get("index.html", headers...).Want(http.StatusOK); !bytes.Equal(page, explorer.PrivatePage("")) {
			t.Error("index.html is not the page that every private log has")
		}
	}
	b := visit(t, url)
	b.offer(readerToken)
	b.submit("Add", "top secret", "Logged as entry 0")
	b.submit("Find", "top secret", "Found: entry 0")

	// Back must not bring the log out of the browser's cache.
	b.do(chromedp.Navigate(strings.TrimSuffix(url, logPath[:len(logPath)-1]) + "/"))
	eval[bool](b, `history.back(), true`)
	must.Eventually(t, "the page that asks for a token", func() bool {
		asks, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.querySelector("#gate") !== null`))
		return asks
	})
	b.holdNothing()
}
