package search_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAFilteredSegmentIsTheOneThatTheRemainingBodiesGive(t *testing.T) {
	rules, span := must.Get(search.NewRules(bytes.Format{}, []string{"user"})), search.Range{Start: 4096, End: 8192}
	for seed := range uint64(12) {
		random, files := rand.New(rand.NewPCG(seed, 0)), map[string][]byte{}
		put := func(path string, data []byte) error {
			if old, ok := files[path]; ok && string(old) != string(data) {
				t.Errorf("seed %d: %s has two contents", seed, path)
			}
			files[path] = data
			return nil
		}
		fetch := func(path string) ([]byte, error) { return files[path], nil }
		leaves := make([]kind.Leaf, span.Len())
		for i := range leaves {
			leaves[i].Entry = []byte([]string{"plain", `{"user":`, fmt.Sprintf(`{"user":"%d","name":"n"}`, i%50)}[random.IntN(3)])
		}
		build := func(like search.Segment) search.Segment {
			var pairs []search.Pair
			for i := like.Expired; i < span.Len(); i++ {
				pairs = rules.AppendPairs(pairs, leaves[i], i)
			}
			return must.Get(search.Gaps{}.Build(like, pairs, put))
		}
		segment, keptFrom := build(search.Segment{Rules: rules.Dir(), Range: span}), span.Start
		for step := range int64(6) {
			start := 4000 + random.Int64N(4300)
			gone := &kind.Gone{Index: 9000 + random.Int64N(9)*10 + step, Leaf: kind.Leaf{Removes: &kind.Removal{Ranges: []kind.Range{{Start: start, End: start + 1 + random.Int64N(300)}}}}}
			if random.IntN(3) == 0 {
				gone.Removes, keptFrom = &kind.Removal{Ranges: []kind.Range{{End: start}}, Retention: time.Hour}, max(keptFrom, min(start, span.End))
			}
			for i := range leaves {
				if gone.Removes.Covers(span.Start+int64(i)) && !gone.Removes.IsExpiry() {
					leaves[i] = kind.Leaf{Gone: gone}
				}
			}
			var gaps search.Gaps
			gaps.Add(gone)
			forget := func() search.Segment {
				return must.Get(gaps.Forget(segment, fetch, func([]search.File) search.Fetch { return fetch }, put))
			}
			if segment = forget(); segment != build(segment) || segment != forget() || segment.Expired != keptFrom-span.Start {
				t.Fatalf("seed %d: after %+v the segment is %+v", seed, gone.Removes, segment)
			}
		}
	}
}
