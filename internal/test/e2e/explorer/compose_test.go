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

	"github.com/chromedp/chromedp"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
)

func (b *tab) submit(label, text string, want ...string) {
	b.t.Helper()
	b.paste("#text", text)
	b.press(label)
	b.see("#outcome", want...)
}

func TestEntriesAreAddedAndFound(t *testing.T) {
	t.Parallel()
	s := filled(t, 300)
	s.add("from echo\n")
	b := visit(t, s.url)
	b.submit("Add", "héllo", "Logged as entry 301")
	b.verified(301)
	b.submit("Add", "item 7.", "Already in the log as entry 7")
	b.submit("Find", "item 42.", "Found: entry 42")
	b.verified(42)
	b.submit("Find", "from echo", "entry 300, with a newline at its end")
	b.submit("Find", "item 9.\n", "entry 9, without its last newline")
	b.submit("Find", "never logged", "Not found", "whole log of 302 entries")
	b.submit("Add", strings.Repeat("x", 65536), "65,536 bytes", "65,535 bytes at most")
}

func TestDroppedFilesAreFoundOrAdded(t *testing.T) {
	t.Parallel()
	small, large := []byte("\x00\xff binary\r\n"), bytes.Repeat([]byte("release"), 20_000)
	s := filled(t, 2)
	s.add(string(small))
	b := visit(t, s.url)
	b.verified(2)
	b.drop("small.bin", small)
	b.see("#outcome", "Found: entry 2")

	b.drop("widget 1.0.tar.gz", large)
	b.see("#outcome", "Not found")
	b.press("Add")
	b.see("#outcome", "Logged as entry 3")
	b.verified(3)
	b.photograph("dropped")
	line := fmt.Appendf(nil, "%x  widget 1.0.tar.gz\n", sha256.Sum256(large))
	if p := s.checkProof(b.download("Download proof", "entry-3.tlog-proof"), 3, line); !bytes.Equal(p.ExtraData, line) {
		t.Errorf("the proof's extra line holds %q, want the entry", p.ExtraData)
	}
	b.press("Find")
	b.see("#outcome", "Found: entry 3, as its SHA-256 and name")
}

func TestALogWithNoIndexIsSearchedTileByTile(t *testing.T) {
	t.Parallel()
	s := start(t, open+", dedup: false", nil)
	s.add(numbered(0, 17_000)...)
	b := visit(t, s.url)
	b.submit("Find", "item 16990.", "Found: entry 16990")
	_, release := s.hold("tile/0/002")
	b.submit("Find", "item 3.", "not in the newest 16,232 of 17,000 so far")
	release()
	b.see("#outcome", "Found: entry 3")
	b.submit("Add", "item 3.", "Logged as entry 17000")
	b.press("Add")
	b.press("Add it anyway")
	b.see("#outcome", "Logged as entry 17001")
}

func TestTheWriteSidesWordIsChecked(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	s.serve("add", []byte(`{"index": 1}`))
	b := visit(t, s.url)
	b.submit("Add", "dropped on the floor", "another one is there")
	b.see("#verdict", "Verification failed")
}

func TestAnAddOutlastsASlowLogAndACachedCheckpoint(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	var staleLeft atomic.Int32
	s.handle("add", func(w http.ResponseWriter, r *http.Request) {
		staleLeft.Store(4)
		queued := s.stack.Do(s.stack.Request(http.MethodPost, "add", r.Body, logtest.Async))
		w.Header().Set("Location", queued.Location())
		w.WriteHeader(http.StatusGatewayTimeout)
		_, _ = w.Write(queued.Body)
	})
	stale := s.get("checkpoint")
	s.handle("checkpoint", func(w http.ResponseWriter, _ *http.Request) {
		if staleLeft.Add(-1) == 0 {
			s.overrides.Delete("checkpoint")
		}
		_, _ = w.Write(stale)
	})
	visit(t, s.url).submit("Add", "patient", "Logged as entry 3")
}

func TestATokenIsAskedForAndSentToTheWriteSideOnly(t *testing.T) {
	t.Parallel()
	const token = "a-token-for-this-test"
	s := start(t, fmt.Sprintf("writers: [{name: ci, token_sha256: %x}]", sha256.Sum256([]byte(token))), nil)
	b := visit(t, s.url)
	b.submit("Add", "signed off", "needs a writer token")
	b.paste("#token", "wrong")
	b.press("Add")
	b.see("#outcome", "doesn't accept that token", "Check that you pasted all of it")
	b.paste("#token", token)
	b.do(chromedp.KeyEvent("\r"))
	b.see("#outcome", "Logged as entry 0")
	if n := eval[int](b, `localStorage.length + sessionStorage.length + document.cookie.length`); n != 0 {
		t.Error("the page stored something")
	}
}

func TestALogThatTakesNoEntriesSaysWhy(t *testing.T) {
	t.Parallel()
	frozen, halted := start(t, open+", frozen: true", nil), filled(t, 3)
	halted.serve("status", []byte(`{"state": "halted", "reason": "the <b>head</b> is missing"}`))
	for s, want := range map[*site]string{frozen: "The log is frozen", halted: "the <b>head</b> is missing"} {
		b := visit(t, s.url)
		b.see("#notices", want)
		b.see("#add:disabled", "Add")
		b.see("#verdict", "Verified")
		b.photograph(strings.ToLower(b.text("#pulse")))
	}
}

func TestACopyOnAStaticServerStillVerifies(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	s.republish(func(about *kind.About) { about.SubmissionURL = "" })
	b := visit(t, s.url)
	b.submit("Find", "item 1.", "Found: entry 1")
	b.verified(1)
	b.submit("Add", "new", "read-only copy")
	b.see("#pulse", "Status unknown")
}
