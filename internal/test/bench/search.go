package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
)

const (
	unindexed = "logs:\n  demo:\n    origin: localhost/demo\n    writers: anyone\n"
	indexed   = unindexed + "    search: {fields: [user, action, id]}\n"

	termsEach, indexRate = 3, 20_000
	maxTrail             = 10 * time.Second
)

// jsonLoad sends the entries from one number up to another, as fast as they are taken.
// Of their three terms one is common, one is rare and one is unique.
func jsonLoad(from, to int64) load.Load {
	entry := func(request uint64, i int) []byte {
		n := uint64(from) + request*batchSize + uint64(i)
		return fmt.Appendf(nil, `{"user":"user-%d","action":"action-%d","id":"%016x","note":"the same in every entry!!"}`, n%100_000, n%10, n*0x9e3779b97f4a7c15)
	}
	w := bytes.Workload(0, batchSize)
	w.AppendBody = func(b []byte, request uint64) []byte {
		for i := range batchSize {
			b = tiles.AppendEntry(b, entry(request, i))
		}
		return b
	}
	w.Assignments = func(request uint64, answer []byte) (all []kind.Assignment, err error) {
		var told struct{ Indexes []int64 }
		if err := json.Unmarshal(answer, &told); err != nil || len(told.Indexes) != batchSize {
			return nil, fmt.Errorf("the answer %.60q is not an index for each entry", answer)
		}
		for i, index := range told.Indexes {
			all = append(all, kind.Assignment{Index: index, LeafHash: tiles.LeafHash(entry(request, i))})
		}
		return all, nil
	}
	return load.Load{Workload: w, Clients: batchClients, Entries: to - from}
}

func (s *suite) search(ctx context.Context) ([]row, error) {
	loss, err := s.roundsLoss(ctx)
	if err != nil {
		return nil, err
	}
	rows := []row{loss}
	err = s.withConfig(indexed, func(l *log) error {
		more, err := s.growIndex(ctx, l)
		rows = append(rows, more...)
		return err
	})
	return rows, err
}

// roundsLoss has a log with search and one without take turns.
func (s *suite) roundsLoss(ctx context.Context) (row, error) {
	plan := jsonLoad(0, s.searchEntries/10)
	medians, err := alternate(s.kilnTurn(ctx, s.kiln, indexed, plan), s.kilnTurn(ctx, s.kiln, unindexed, plan))
	if err != nil {
		return row{}, err
	}
	got, plain := medians[0].rate, medians[1].rate
	return judge("Search: batches of JSON while indexing", fmt.Sprintf("%.0f/s (%.0f%%)", got, 100*got/plain), fmt.Sprintf("80%% of %.0f/s without", plain), got >= 0.8*plain), nil
}

// growIndex writes at full speed, but for a stretch at the target's rate. That
// crosses a power of two, where the index has its largest merge.
func (s *suite) growIndex(ctx context.Context, l *log) (rows []row, err error) {
	size := s.searchEntries
	crossing := int64(1) << (bits.Len64(uint64(size*9/10)) - 1) / batchSize * batchSize
	stops := []int64{0, size / 10, crossing - size*2/100, crossing + size*4/100, size}
	const first, paced = 1, 3
	var small query
	var flood time.Duration
	for i := 1; i < len(stops); i++ {
		plan := jsonLoad(stops[i-1], stops[i])
		if i == paced {
			plan.Rate = indexRate / batchSize
		}
		r, t, err := l.sendAndFollow(ctx, plan)
		if err == nil && i == first {
			small, err = s.queryMiss(ctx, l)
		}
		if err != nil {
			return rows, err
		}
		if i != paced {
			flood = max(flood, t.last)
			continue
		}
		rows = append(rows,
			judge("Search: indexing keeps up", fmt.Sprintf("at %.0f/s, at most %.1f s behind", r.Rate(), t.longest.Seconds()), "20,000/s", r.Rate() > 0.97*indexRate && t.longest <= maxTrail),
			judge("Search: the index trails, after that", fmt.Sprintf("%.1f s", t.last.Seconds()), "10 s", t.last <= maxTrail))
	}
	rows = append(rows, judge("Search: the index trails, after writing at full speed", fmt.Sprintf("%.1f s", flood.Seconds()), "10 s", flood <= maxTrail))
	if peak, err := l.PeakMemory(); err != nil {
		rows = append(rows, row{"Search: memory", "", "under 512 MiB", "needs Linux"})
	} else {
		rows = append(rows, judge("Search: memory", fmt.Sprintf("%d MiB at the peak", peak>>20), "under 512 MiB", peak < 512<<20))
	}
	large, err := s.queryMiss(ctx, l)
	if err != nil {
		return rows, err
	}
	several, err := s.questionRows(ctx, l)
	if rows = append(rows, several...); err != nil {
		return rows, err
	}
	l.Kill()
	stored, err := l.settledBytes(ctx)
	perTerm := float64(stored) / float64(termsEach*size)
	rows = append(rows, judge("Search: size, once settled", fmt.Sprintf("%.2f bytes a term", perTerm), "under 20", perTerm < 20))
	return append(rows, queryRows(small, large)...), err
}

func (l *log) file(path string) string {
	return filepath.Join(l.dir, ".kiln", "public", "logs", "demo", filepath.FromSlash(path))
}

// sizes returns those of the checkpoint and of the statement, or 0 for what isn't there.
func (l *log) sizes() (published int64, s search.Statement) {
	text, _ := os.ReadFile(l.file("checkpoint"))
	c, _ := checkpoint.Parse(text)
	text, _ = os.ReadFile(l.file(search.StatementPath))
	s, _ = search.Parse(text)
	return c.Tree.N, s
}

// A trail is the longest that a published entry went unindexed, and how long the last did.
type trail struct{ longest, last time.Duration }

// sendAndFollow sends a load, and returns once the index has caught up with it.
func (l *log) sendAndFollow(ctx context.Context, plan load.Load) (r *load.Result, t trail, err error) {
	sent := make(chan time.Time, 1)
	go func() {
		r, err = l.send(ctx, plan)
		sent <- time.Now()
	}()
	type seen struct {
		size int64
		at   time.Time
	}
	var waiting []seen
	var stopped time.Time
	for stopped.IsZero() || len(waiting) > 0 {
		select {
		case stopped = <-sent:
		case <-time.After(100 * time.Millisecond):
		}
		if !stopped.IsZero() && (err != nil || ctx.Err() != nil || time.Since(stopped) > 10*time.Minute) {
			return nil, t, errors.Join(errors.New("the index didn't catch up"), err, ctx.Err())
		}
		published, s := l.sizes()
		waiting = append(waiting, seen{published, time.Now()})
		t.longest = max(t.longest, time.Since(waiting[0].at))
		waiting = slices.DeleteFunc(waiting, func(w seen) bool { return w.size <= s.Tree.N })
	}
	if t.last = time.Since(stopped); len(r.Errors) > 0 {
		return nil, t, fmt.Errorf("some writes failed: %v", r.Errors)
	}
	return r, t, errors.Join(l.verify(ctx, r), l.awaitMerges(ctx))
}

// awaitMerges returns once the index has done all that it does for the log's size.
func (l *log) awaitMerges(ctx context.Context) error {
	for {
		if _, s := l.sizes(); indexer.Merged(s.Cover) {
			return nil
		} else if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// anHourLater runs f on the stopped log's storage, with a clock that is an hour ahead.
func (l *log) anHourLater(ctx context.Context, f func(*config.Config, sequencer.Env) error) (err error) {
	data := filepath.Join(l.dir, ".kiln")
	c, err := config.Load(filepath.Join(l.dir, "logs.yaml"), kinds.All())
	if err != nil {
		return err
	}
	db, err := local.Open(data, logtest.Quiet(), local.Hooks{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	keys, err := home.FileKeys(ctx, c, filepath.Join(data, local.SeedPath))
	if err != nil {
		return err
	}
	return f(c, sequencer.Env{Store: db.Store(), Keys: keys, Logger: logtest.Quiet(), Now: logtest.ClockFrom(time.Now().Add(time.Hour))})
}

// settledBytes runs the indexer on the stopped log, with a clock that is past readers'
// grace, and returns the size of all that is left in the index's folder.
func (l *log) settledBytes(ctx context.Context) (total int64, err error) {
	err = l.anHourLater(ctx, func(c *config.Config, env sequencer.Env) error {
		later := indexer.New(env, indexer.Resident())
		for turn := 0; turn < 100 && later.Follow(ctx, c.Logs[0], func() bool { return false }); {
			turn++
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	err = filepath.WalkDir(l.file(search.Root), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}
