package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/events"
	trails "github.com/kiln-log/kiln/internal/kind/trail"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
)

const (
	eraserToken = "the-benchmarks-eraser"
	plainTrail  = unindexed + "    kind: trail\n    readers: anyone\n"
	// writeRate is the entries a second that go on beside an erasure.
	writeRate = 5000
	// patience is how long a follower is waited for.
	patience = 10 * time.Minute
)

func erasableTrail() string {
	return fmt.Sprintf("%s    search: {fields: [user, action, id]}\n    erasers: [{name: bench, token_sha256: %x}]\n", plainTrail, sha256.Sum256([]byte(eraserToken)))
}

func (s *suite) trail(ctx context.Context) (rows []row, err error) {
	entries := min(eventEntries, s.trailEntries/10)
	medians, err := alternate(s.batchTurn(ctx, "kind: trail, readers: anyone", trails.Client(), entries), s.batchTurn(ctx, "kind: events", events.Client(), entries))
	if err != nil {
		return nil, err
	}
	got, plain := medians[0].rate, medians[1].rate
	rows = append(rows, judge("Trail: batches of 1,000", fmt.Sprintf("%.0f/s (%.0f%%)", got, 100*got/plain), fmt.Sprintf("80%% of an `events` log's %.0f/s", plain), got >= 0.8*plain))
	for _, part := range []struct {
		config  string
		measure func(context.Context, *log) ([]row, error)
	}{{erasableTrail(), s.eraseSecrets}, {plainTrail, s.countFiles}, {erasableTrail(), s.eraseScattered}} {
		err := s.withConfig(part.config, func(l *log) error {
			more, err := part.measure(ctx, l)
			rows = append(rows, more...)
			return err
		})
		if err != nil {
			return rows, err
		}
	}
	return rows, nil
}

// until waits for something that a follower does.
func until(ctx context.Context, what string, done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < patience; {
		if ok, err := done(); ok || err != nil {
			return err
		} else if err := wait.For(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up after %v, waiting until %s", patience, what)
}

// fillTrail adds entries of JSON, and waits until they are indexed. It doesn't read them all
// back, which would take as long again: the row of batches checks a trail's answers.
func (l *log) fillTrail(ctx context.Context, entries int64) error {
	r, err := l.send(ctx, jsonLoad(0, entries))
	if err != nil {
		return err
	} else if len(r.Errors) > 0 {
		return fmt.Errorf("some writes failed: %v", r.Errors)
	}
	return until(ctx, "the index has caught up", func() (bool, error) {
		published, s := l.sizes()
		return s.Tree.N == published && indexer.Merged(s.Cover), nil
	})
}

// erase runs the command, which returns once the bodies and their terms are gone, and it has
// checked that none of the bodies is served.
func (s *suite) erase(ctx context.Context, l *log, what ...string) error {
	cmd := exec.CommandContext(ctx, s.kiln, append([]string{"erase", l.url, "--key", l.key, "--reason", "the benchmark", "--yes"}, what...)...)
	cmd.Env = append(os.Environ(), "KILN_TOKEN="+eraserToken)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kiln erase: %w: %.500s", err, out)
	}
	return nil
}

// filesIn returns the path of each file below a folder, from there. Files may go meanwhile.
func filesIn(dir string) (paths []string, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

// heldIn returns those of some texts that a file below a folder has, each with one such file's
// bytes. Nothing in a trail's data folder is compressed.
func heldIn(dir string, texts []string) (map[string][]byte, error) {
	paths, err := filesIn(dir)
	held := map[string][]byte{}
	for _, path := range paths {
		data, unread := os.ReadFile(filepath.Join(dir, path))
		if !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
		for _, text := range texts {
			if bytes.Contains(data, []byte(text)) {
				held[text] = data
			}
		}
	}
	return held, err
}

// addSecret adds an entry, and returns it, its salt and its terms' keys once the files have all of them.
func (l *log) addSecret(ctx context.Context, user, padding string) (parts []string, _ error) {
	id := rand.Text()
	body := fmt.Sprintf(`{"user":%q,"id":%q,"note":%q}`, user, id, padding)
	plan := load.Load{Clients: 1, Entries: 1, Workload: kind.Workload{
		Route: "add", ContentType: "application/json", Entries: 1, AppendBody: func(b []byte, _ uint64) []byte { return append(b, body...) },
	}}
	if _, err := l.send(ctx, plan); err != nil {
		return nil, err
	}
	held, err := heldIn(l.file(bodies.Root), []string{body})
	// An open trail's record has the salt, an empty identity's length, and the body.
	at := bytes.Index(held[body], []byte(body)) - 2
	if err != nil || at < bodies.SaltSize {
		return nil, errors.Join(errors.New("no file has the secret's body"), err)
	}
	userKey, idKey := search.KeyOf(kind.Term{Field: "user", Value: user}), search.KeyOf(kind.Term{Field: "id", Value: id})
	// The ID stands for the body, which a journal may split between two blocks.
	parts = []string{id, user, string(held[body][at-bodies.SaltSize : at]), string(userKey[:]), string(idKey[:])}
	return parts, until(ctx, "the index has the secret's terms", func() (bool, error) {
		held, err := heldIn(l.file(""), parts)
		return len(held) == len(parts), err
	})
}

// eraseSecrets erases a person's entries by a term: an old and a new one that were queued in the
// database, and one so large that it was spilled. It reads every file until two passes in a row
// find nothing, as one could miss bytes that move.
func (s *suite) eraseSecrets(ctx context.Context, l *log) ([]row, error) {
	user := rand.Text()
	texts, err := l.addSecret(ctx, user, "")
	if err == nil {
		err = l.fillTrail(ctx, s.trailEntries/100)
	}
	for _, padding := range []string{strings.Repeat("a", kind.MaxBody/2), ""} {
		if err != nil {
			return nil, err
		}
		var more []string
		more, err = l.addSecret(ctx, user, padding)
		texts = append(texts, more...)
	}
	if err != nil {
		return nil, err
	}
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))

	began := time.Now()
	if err := s.erase(ctx, l, "user="+user); err != nil {
		return nil, err
	}
	returned, clean := time.Since(began), 0
	var took time.Duration
	err = until(ctx, "no file has the secrets", func() (bool, error) {
		if clean == 0 {
			took = time.Since(began)
		}
		held, err := heldIn(filepath.Join(l.dir, ".kiln"), texts)
		if clean++; len(held) > 0 {
			clean = 0
		}
		return clean == 2, err
	})
	got := fmt.Sprintf("%.1f s; the command took %.1f s", took.Seconds(), returned.Seconds())
	return []row{judge("Trail: from `kiln erase` until no file holds a body, its salt or its terms' keys", got, "60 s", err == nil && took <= time.Minute)}, err
}

// eraseScattered erases one entry at random from each thousand. The server starts again first, so
// that its peak of memory is the erasure's.
func (s *suite) eraseScattered(ctx context.Context, l *log) ([]row, error) {
	const gap = 1000
	if err := l.fillTrail(ctx, s.trailEntries); err != nil {
		return nil, err
	}
	l.Kill()
	if err := l.start(s.kiln); err != nil {
		return nil, err
	}
	random := mathrand.New(mathrand.NewPCG(1, 2))
	var indexes []int64
	var words []string
	for start := int64(0); start < s.trailEntries; start += gap {
		indexes = append(indexes, start+random.Int64N(gap))
		words = append(words, strconv.FormatInt(indexes[len(indexes)-1], 10))
	}

	var took time.Duration
	var remembered error
	var g errgroup.Group
	erasing, finish := context.WithCancel(ctx)
	began := time.Now()
	g.Go(func() error {
		defer finish()
		err := s.erase(ctx, l, words...)
		took = time.Since(began)
		remembered = l.checkForgotten(indexes)
		return err
	})
	written, err := l.writeUntil(ctx, erasing, s.trailEntries)
	wrote := time.Since(began)
	if err := errors.Join(err, g.Wait()); err != nil {
		return nil, err
	}
	peak, unknown := l.PeakMemory()
	var longest time.Duration
	var failed int64
	for _, r := range written {
		longest = max(longest, r.Latency(1))
		for _, count := range r.Errors {
			failed += count
		}
	}
	rate := float64(int64(len(written))*writeStretch-failed*batchSize) / wrote.Seconds()
	name := fmt.Sprintf("Trail: erasing %s scattered entries of %s, and their terms", humanize.Comma(int64(len(indexes))), humanize.Comma(s.trailEntries))
	rows := []row{
		judge(name, fmt.Sprintf("%.1f s", took.Seconds()), "under 2 minutes", took < 2*time.Minute && remembered == nil),
		{"The same: memory", "", "under 512 MiB", "needs Linux"},
		judge("The same: writes meanwhile", fmt.Sprintf("%.0f/s, the slowest batch in %s, %d failed", rate, milliseconds(longest), failed), "none fails", failed == 0),
	}
	if unknown == nil {
		rows[1] = judge(rows[1].name, fmt.Sprintf("%d MiB at the peak", peak>>20), rows[1].target, peak < 512<<20)
	}
	// Verifying a stretch reads from there to the log's end.
	return rows, errors.Join(remembered, l.verify(ctx, written[len(written)/2]))
}

// writeStretch is how many entries writeUntil sends at a time.
const writeStretch = 2 * writeRate

// writeUntil sends batches at a steady rate until another context ends.
func (l *log) writeUntil(ctx, other context.Context, from int64) (results []*load.Result, _ error) {
	for began := time.Now(); len(results) == 0 || other.Err() == nil; from += writeStretch {
		plan := jsonLoad(from, from+writeStretch)
		plan.Rate, plan.Workload.Format = writeRate/batchSize, trails.Format{}
		r, err := l.send(ctx, plan)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
		wait.Unless(ctx, time.Until(began.Add(time.Duration(len(results))*writeStretch*time.Second/writeRate)), nil)
	}
	return results, nil
}

// checkForgotten fails if the index has a file of a segment that doesn't leave out all of some
// entries, as its path tells.
func (l *log) checkForgotten(indexes []int64) error {
	paths, err := filesIn(l.file(search.Root))
	for _, file := range paths {
		if !search.IsSegmentFile(search.Root + file) {
			continue
		}
		var s search.Segment
		// The path of one that leaves nothing out has only its range.
		_, _ = fmt.Sscanf(path.Base(path.Dir(file)), "%d-%d-%d-%d-%d", &s.Start, &s.End, &s.After, &s.Expired, &s.Erased)
		first, _ := slices.BinarySearch(indexes, s.Start)
		if end, _ := slices.BinarySearch(indexes, s.End); s.Erased != int64(end-first) {
			return fmt.Errorf("the erasure is said to be finished, and %s leaves out %d of %d entries", file, s.Erased, end-first)
		}
	}
	return err
}

// A census counts a trail's files. The first three are of full bundles, in whatever form.
type census struct{ tiles, bundles, bodies, upper, edge, others int64 }

func (l *log) census(full int64) (c census, err error) {
	paths, err := filesIn(l.file(""))
	for _, path := range paths {
		t, notTile := tiles.ParsePath(path, "entries")
		switch n, _, isBody := bodies.ParsePath(path); {
		case isBody && n < full:
			c.bodies++
		case !isBody && notTile != nil:
			c.others++
		case !isBody && t.Level > 0:
			c.upper++
		case isBody || t.Index >= full:
			c.edge++
		case t.Level == 0:
			c.tiles++
		default:
			c.bundles++
		}
	}
	return c, err
}

// countFiles has so few clients that no round fills a bundle by itself. The server itself merges
// the bodies. Partial tiles go some minutes later, so a clock is put forward for those.
func (s *suite) countFiles(ctx context.Context, l *log) ([]row, error) {
	workload, _ := trails.Client().Workload(64, 1, nil) // It never fails.
	if _, err := l.measure(ctx, load.Load{Workload: workload, Clients: tiles.Width - 1, Entries: s.trailEntries / 10}); err != nil {
		return nil, err
	}
	size, _ := l.sizes()
	full, last, fell := size/tiles.Width, census{}, time.Now()
	err := until(ctx, "the bodies are merged", func() (bool, error) {
		c, err := l.census(full)
		if c.bodies != last.bodies {
			last, fell = c, time.Now()
		}
		return c.bodies <= full || time.Since(fell) > 90*time.Second, err
	})
	if l.Kill(); err != nil {
		return nil, err
	}
	err = l.anHourLater(ctx, func(c *config.Config, env sequencer.Env) (err error) {
		for turn := time.Duration(0); err == nil && turn < 8; turn++ {
			later := env
			later.Now = func() time.Time { return env.Now().Add(turn * 10 * time.Minute) }
			err = manager.New(c, later).RunScheduled(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c, err := l.census(full)
	own := c.tiles + c.bundles + c.bodies
	all := own + c.upper + c.edge + c.others
	return []row{
		judge(fmt.Sprintf("Trail: files for each full 256 of %s single adds, once merged", humanize.Comma(size)),
			fmt.Sprintf("%.3f: %d tiles, %d bundles and %d of bodies", float64(own)/float64(full), c.tiles, c.bundles, c.bodies), "3", own <= 3*full),
		{name: "The same, with the files that they share", got: fmt.Sprintf("%.3f: %d upper tiles, %d of the last, partial bundle and %d others", float64(all)*tiles.Width/float64(size), c.upper, c.edge, c.others)},
	}, err
}
