package model

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

// jsonEntries is [newEntries] for small entries of JSON, with three fields.
func jsonEntries(count int, seed uint64) (entries [][]byte, bundle []byte) {
	for i := range uint64(count) {
		entry := fmt.Appendf(nil, `{"user":"user-%d","action":"action-%d","id":"%016x-%04d"}`, (seed+i)%100_000, i%20, seed, i)
		entries, bundle = append(entries, entry), append(binary.BigEndian.AppendUint16(bundle, uint16(len(entry))), entry...)
	}
	return entries, bundle
}

func jsonFields() []string { return []string{"user", "action", "id"} }

// indexCosts are the seconds of CPU that it takes to index a bundle, and to merge a page.
type indexCosts struct{ bundle, page float64 }

// measureIndexing builds eight segments and merges them, on a clock of CPU time.
func measureIndexing(clock func() time.Duration) (c indexCosts, err error) {
	rules, err := search.NewRules(bytes.Format{}, jsonFields())
	if err != nil {
		return c, err
	}
	const segments, bundlesEach = 8, search.MinEntries / tiles.Width
	files, parts := map[string][]byte{}, make([]search.Part, segments)
	put := func(path string, data []byte) error { files[path] = data; return nil }
	fetch := func(path string) ([]byte, error) { return files[path], nil }
	began := clock()
	for i := range int64(segments) {
		var pairs []search.Pair
		for n := range int64(bundlesEach) {
			_, bundle := jsonEntries(tiles.Width, uint64(i*bundlesEach+n)*tiles.Width)
			leaves, err := bytes.Format{}.Split(bundle)
			if err != nil {
				return c, err
			}
			for j, leaf := range leaves {
				pairs = rules.AppendPairs(pairs, leaf, n*tiles.Width+int64(j))
			}
		}
		if parts[i].Segment, err = rules.Build(search.Range{Start: i * search.MinEntries, End: (i + 1) * search.MinEntries}, pairs, put); err != nil {
			return c, err
		}
	}
	c.bundle, began = (clock()-began).Seconds()/(segments*bundlesEach), clock()
	for i := range parts {
		parts[i].Fetch = fetch
		if parts[i].Pages, err = parts[i].Segment.Pages(fetch); err != nil {
			return c, err
		}
	}
	merged, err := search.Merge(parts, put)
	c.page = (clock() - began).Seconds() / float64(merged.Pairs/search.PagePairs)
	return c, err
}

// indexersObjects charges the indexer for its work on each file that it reads.
type indexersObjects struct {
	store.Objects
	machine *machine
	costs   indexCosts
}

func (o indexersObjects) Get(ctx context.Context, key string) ([]byte, string, error) {
	data, etag, err := o.Objects.Get(ctx, key)
	var cpu float64
	if strings.Contains(key, "/tile/entries/") {
		cpu = o.costs.bundle
	} else if strings.Contains(key, "/"+search.Root+"v") {
		cpu = o.costs.page
	}
	return data, etag, cmp.Or(err, o.machine.cpu.use(ctx, seconds(cpu/o.machine.share)))
}

// watchIndex looks at a log each second until end. It returns the longest that a
// published entry went without a statement, which is how far the index would trail
// if writing stopped at the worst moment.
func (l *ledger) watchIndex(ctx context.Context, end time.Time) (longest time.Duration, err error) {
	type seen struct {
		size int64
		at   time.Time
	}
	var waiting []seen
	for ; time.Now().Before(end); time.Sleep(time.Second) {
		text, _ := l.fetch(ctx, logstore.CheckpointFile, nil)
		c, err := checkpoint.Parse(text)
		if err != nil {
			return 0, err
		}
		// Before the first statement, the size is 0.
		file, _ := l.fetch(ctx, search.StatementPath, nil)
		s, _ := search.Parse(file)
		waiting = append(waiting, seen{c.Tree.N, time.Now()})
		longest = max(longest, time.Since(waiting[0].at))
		waiting = slices.DeleteFunc(waiting, func(w seen) bool { return w.size <= s.Tree.N })
	}
	if len(waiting) > 0 {
		return 0, errors.New("the index never caught up")
	}
	return longest, nil
}

// rest runs the schedule alone until all is cleaned up, and then returns the bill of
// some idle hours.
func (s *stack) rest(idle time.Duration) (cleaning, idling bill) {
	run := func(d time.Duration) bill {
		s.schedule(time.Now().Add(time.Minute), time.Now().Add(d+time.Minute))
		s.invocations.Wait()
		return s.cloud.meter.take()
	}
	return run(20 * time.Minute), run(idle)
}
