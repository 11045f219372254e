//go:build e2e

package explorer_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

// An index is one that a test has built, and may falsify before it signs it.
type index struct {
	search.Statement
	files map[string][]byte
}

// buildIndex cuts leaves into segments that stop at some ends.
func buildIndex(rules search.Rules, kindName string, leaves []kind.Leaf, ends ...int64) index {
	x := index{search.Statement{Checkpoint: checkpoint.Checkpoint{Origin: origin}, Version: search.Version, Kind: kindName, Listed: rules.Listed()}, map[string][]byte{}}
	for _, end := range ends {
		var pairs []search.Pair
		for offset, leaf := range leaves[x.Tree.N:end] {
			pairs = rules.AppendPairs(pairs, leaf, int64(offset))
		}
		x.Cover = append(x.Cover, must.Get(rules.Build(search.Range{Start: x.Tree.N, End: end}, pairs, func(path string, data []byte) error {
			x.files[path] = data
			return nil
		})))
		x.Tree.N = end
	}
	return x
}

// indexOf builds the index of a bytes log's first entries.
func indexOf(entries, fields []string, ends ...int64) index {
	var tree outside.Tree
	var leaves []kind.Leaf
	for _, entry := range entries {
		tree.Append([]byte(entry))
		leaves = append(leaves, leafOf(bytes.Format{}, []byte(entry)))
	}
	x := buildIndex(must.Get(search.NewRules(bytes.Format{}, fields)), "bytes", leaves, ends...)
	x.Tree = tree.At(x.Tree.N)
	return x
}

func leafOf(format kind.Format, entry []byte) kind.Leaf {
	return must.Get(format.Split(tiles.AppendEntry(nil, entry)))[0]
}

// derivedKey returns one of the Ed25519 keys that a test's log can have. It signs with the first.
func derivedKey(t *testing.T, n int) checkpoint.Key {
	return must.Get(logtest.Keys().Open(t.Context(), origin, config.Key{Algorithm: checkpoint.Ed25519, Derived: n}))
}

func (x index) signed(t *testing.T) []byte { return must.Get(x.Sign(t.Context(), derivedKey(t, 1))) }

func (s *site) publish(x index) {
	for path, data := range x.files {
		s.serve(path, data)
	}
	s.serve(search.StatementPath, x.signed(s.t))
}

func (b *tab) clearCache() { call(b, network.ClearBrowserCache, cdp.Empty{}) }

// A folderSite is a log whose entries, times and index a test has chosen, on a server of plain files.
type folderSite struct {
	*indexedlog.Log
	url string

	mu       sync.Mutex
	requests []string
}

func startFolder(t *testing.T, kindName string, entry func(int64) []byte, sizes ...int64) *folderSite {
	s := &folderSite{Log: indexedlog.New(t, kindName, entry, sizes...)}
	s.Write("index.html", explorer.Page(kind.About{Origin: folderlog.Origin, Kind: kindName, Keys: []string{s.Key}}))
	s.url = must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, fmt.Sprint(r.URL, r.Header["Referer"]))
		s.mu.Unlock()
		w.Header().Set("Cache-Control", "no-store")
		http.FileServer(http.Dir(s.Dir)).ServeHTTP(w, r)
	}) + "/"
	return s
}

// asked counts the requests since the last call that have some text in their URL or referrer.
func (s *folderSite) asked(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(slices.DeleteFunc(s.requests, func(request string) bool { return !strings.Contains(request, text) }))
	s.requests = nil
	return n
}

// during gives the next search a range of time.
func (b *tab) during(since, until string) {
	b.t.Helper()
	b.paste("#since", since)
	b.paste("#until", until)
}

// search asks for some terms, and waits for the answer.
func (b *tab) search(term string, want ...string) {
	b.t.Helper()
	b.paste("#term", term)
	b.press("Search")
	b.see("#answer, #result", want...)
}

// refused asks for a term, and must get a reason in place of an answer.
func (b *tab) refused(term string, want ...string) {
	b.t.Helper()
	b.search(term, want...)
	b.lack("#search", "No match")
	b.lack("#search", "Complete")
}

// wantMatches turns through all the pages of matches, which must list some entries, newest first.
func (b *tab) wantMatches(want ...int) {
	b.t.Helper()
	got := eval[[]int](b, `{
		const [newer, older] = document.querySelectorAll("#match-pages button"), found = [];
		while (newer.ariaDisabled === "false") newer.click();
		for (let last = false; !last; older.click()) {
			found.push(...[...document.querySelectorAll("#matches a")].map((a) => Number(a.hash.slice(1))));
			last = older.ariaDisabled === "true";
		}
		while (newer.ariaDisabled === "false") newer.click();
		found
	}`)
	if !slices.Equal(got, want) {
		b.t.Errorf("the matches are %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}
