package search_test

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/searchtest"
)

type files map[string][]byte

func (f files) put(path string, data []byte) error {
	f[path] = data
	return nil
}

func (f files) fetch(path string) ([]byte, error) {
	if data, ok := f[path]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func (f files) build(users [][]string, start, end int64) search.Segment {
	var pairs []search.Pair
	for i, names := range users[start:end] {
		pairs = rules.AppendPairs(pairs, userLeaf(names...), int64(i))
	}
	return must.Get(rules.Build(search.Range{Start: start, End: end}, pairs, f.put))
}

func (f files) part(s search.Segment) search.Part {
	return search.Part{Segment: s, Pages: must.Get(s.Pages(f.fetch)), Fetch: f.fetch}
}

// someUsers gives every entry a term that they all share, and a rare one.
func someUsers(n int) (users [][]string) {
	r := rand.New(rand.NewPCG(1, 2))
	for range n {
		users = append(users, []string{"all", fmt.Sprint(r.IntN(n / 2))})
	}
	return users
}

func TestAMergeGivesTheFilesOfABuildAndALookupThoseOfAScan(t *testing.T) {
	const n = search.MinEntries
	users, parts, built, merged := someUsers(4*n), files{}, files{}, files{}
	whole := built.build(users, 0, 4*n)
	halves := []search.Part{parts.part(parts.build(users, 0, 2*n)), parts.part(parts.build(users, 2*n, 3*n)), parts.part(parts.build(users, 3*n, 4*n))}
	if got := must.Get(search.Merge(halves, merged.put)); got != whole || !reflect.DeepEqual(merged, built) {
		t.Fatalf("the merge gives %v, and the build %v", got, whole)
	}
	if paths := whole.Paths(); !slices.Equal(slices.Sorted(slices.Values(paths)), slices.Sorted(maps.Keys(built))) || !search.IsSegmentFile(paths[0]) {
		t.Errorf("the paths are %q", paths)
	}
	for _, bad := range [][]search.Part{halves[:2], {halves[0], halves[2]}} {
		if _, err := search.Merge(bad, func(string, []byte) error { panic("it wrote a file") }); err == nil {
			t.Error("parts that make no subtree were merged")
		}
	}

	scan := map[string][]int64{"nobody": nil}
	for i, names := range users {
		for _, name := range names {
			scan[name] = append(scan[name], int64(i))
		}
	}
	for name, want := range scan {
		if len(name) == 4 && name[3] != '0' {
			continue
		}
		var requests int
		got, unread, err := searchtest.Lookup(whole, search.KeyOf(user(name)), func(path string) ([]byte, error) {
			requests++
			return built.fetch(path)
		})
		if !slices.Equal(got, want) || unread != nil || err != nil || requests > 3+len(want)/search.PagePairs {
			t.Fatalf("%q is at %v after %d requests, want %v: %v", name, got, requests, want, err)
		}
	}
}

// byTheDoc follows docs/reference/search-format.md, with none of the package's code.
func byTheDoc(dir string, pairs []string, stored files) [32]byte {
	items, size := pairs, 2048
	for level := 0; ; level++ {
		var above []string
		for chunk := range slices.Chunk(items, size) {
			data := strings.Join(chunk, "")
			stored[fmt.Sprintf("%s%d-%d", dir, level, len(above))] = []byte(data)
			hash := sha256.Sum256(append([]byte{byte(level)}, data...))
			above = append(above, data[:16]+string(hash[:]))
		}
		if items, size = above, 256; len(above) == 1 {
			return [32]byte([]byte(above[0][16:]))
		}
	}
}

func pairOf(term string, offset int) string {
	sum := sha256.Sum256([]byte(term))
	return string(binary.BigEndian.AppendUint32(sum[:12], uint32(offset)))
}

func TestASegmentHasTheBytesThatTheDocGives(t *testing.T) {
	sum := sha256.Sum256([]byte("user"))
	for _, n := range []int{1, 1024, 1025} {
		users, got, want := someUsers(2*search.MinEntries), files{}, files{}
		var pairs []string
		for i, names := range users[search.MinEntries:][:n] {
			pairs = append(pairs, pairOf("user="+names[0], i), pairOf("user="+names[1], i))
		}
		slices.Sort(pairs)
		root := byTheDoc(fmt.Sprintf("search/v2-%x/4096-%d/", sum[:8], 4096+n), pairs, want)
		if s := got.build(users, 4096, int64(4096+n)); s.Root != root || s.Pairs != 2*n || !reflect.DeepEqual(got, want) {
			t.Errorf("the segment of %d entries differs: %v", n, s)
		}
	}
}

func TestATreeOfThreeLevelsIsWrittenAndReadAlike(t *testing.T) {
	const n = 256*search.PagePairs + 1
	pairs := []string{strings.Repeat("\x00", 15) + "\x09"}
	for i, key := 0, pairOf("user=all", 0)[:12]; i < n-1; i++ {
		pairs = append(pairs, key+string(binary.BigEndian.AppendUint32(nil, uint32(i))))
	}
	stored, again := files{}, files{}
	s := search.Segment{Rules: rules.Dir(), Range: search.Range{End: n - 1}, Pairs: n}
	s.Root = byTheDoc(s.Dir(), pairs, stored)
	matches, unread, err := searchtest.Lookup(s, search.KeyOf(user("all")), stored.fetch)
	if len(matches) != n-1 || matches[n-2] != n-2 || !slices.Equal(unread, []int64{9}) || err != nil {
		t.Errorf("it finds %d matches, and %v unread: %v", len(matches), unread, err)
	}
	if got := must.Get(search.Merge([]search.Part{stored.part(s)}, again.put)); got != s || len(again) != 257+2+1 {
		t.Errorf("written again, it is %v in %d files", got, len(again))
	}
}

func TestAChangedFileIsCaught(t *testing.T) {
	stored := files{}
	s := stored.build(someUsers(3000), 0, 3000)
	for path, data := range stored {
		for _, bad := range [][]byte{nil, data[16:], slices.Concat(data[:17], []byte{^data[17]}, data[18:]), slices.Concat(data, data[:16])} {
			changed := maps.Clone(stored)
			changed[path] = bad
			pages, err := s.Pages(changed.fetch)
			for _, page := range pages {
				_, failed := page.Pairs(changed.fetch)
				err = errors.Join(err, failed)
			}
			if !errors.Is(err, search.ErrDamaged) {
				t.Errorf("a change to %s gives %v", path, err)
			}
		}
	}
}

func TestASignedSegmentThatBreaksTheFormatIsRefused(t *testing.T) {
	var sorted []string
	for i := range 3000 {
		sorted = append(sorted, pairOf("user=all", i))
	}
	for name, pairs := range map[string][]string{
		"out of order":         slices.Concat(sorted[1:2], sorted[:1], sorted[2:]),
		"a repeat":             slices.Concat(sorted[:1], sorted[:2999]),
		"pages that overlap":   slices.Concat(sorted[952:], sorted[:952]),
		"an offset beyond it":  append(sorted[1:], pairOf("user=all", 3000)),
		"a pair less than due": sorted[1:],
	} {
		stored := files{}
		s := search.Segment{Rules: rules.Dir(), Range: search.Range{End: 3000}, Pairs: 3000}
		s.Root = byTheDoc(s.Dir(), pairs, stored)
		if _, _, err := searchtest.Lookup(s, search.KeyOf(user("all")), stored.fetch); !errors.Is(err, search.ErrMalformed) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
