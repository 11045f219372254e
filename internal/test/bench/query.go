package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

// A query is what it took to learn that no entry has a term, from the index and by
// reading everything.
type query struct {
	entries      int64
	search, tail effort
}

type effort struct {
	requests, bytes int64
	took            time.Duration
}

func (e effort) String() string {
	return fmt.Sprintf("%d requests, %d KiB, %s", e.requests, e.bytes>>10, milliseconds(e.took))
}

func queryRows(small, large query) []row {
	name, sooner := fmt.Sprintf("Search: no match in %d entries", large.entries), float64(large.tail.took)/float64(large.search.took)
	return []row{
		judge(name, large.search.String(), "23 requests and 1 MiB", large.search.requests <= 23 && large.search.bytes <= 1<<20),
		judge(name+", against `tail --once` with grep", fmt.Sprintf("%.0f × sooner than %s", sooner, large.tail), "100 ×", sooner >= 100),
		judge(name+", requests", fmt.Sprintf("%.2f × those at %d: %s", float64(large.search.requests)/float64(small.search.requests), small.entries, small.search), "3 ×", large.search.requests <= 3*small.search.requests),
	}
}

// queryMiss runs each command through a proxy to count, and without it to time.
func (s *suite) queryMiss(ctx context.Context, l *log) (q query, err error) {
	search := func(logURL string) error {
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, s.kiln, "search", logURL, "user=nobody", "--key", l.key)
		cmd.Stderr = &stderr
		if out, err := cmd.Output(); err != nil || len(out) > 0 {
			return errors.Join(err, fmt.Errorf("kiln search printed %.200q, and said: %s", out, &stderr))
		}
		return nil
	}
	tail := func(logURL string) error {
		cmd := exec.CommandContext(ctx, "bash", "-c", `"$0" tail "$1" --key "$2" --from 0 --once | grep -F '"user":"nobody"'; [ "${PIPESTATUS[*]}" = "0 1" ]`, s.kiln, logURL, l.key)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("kiln tail with grep: %w: %.500s", err, out)
		}
		return nil
	}
	q.entries, _ = l.sizes()
	if q.search, err = l.count(search, "/search/v"); err != nil {
		return q, err
	}
	if q.tail, err = l.count(tail, "/tile/entries/000"); err != nil {
		return q, err
	}
	if q.search.took, err = bestOfThree(func() error { return search(l.url) }); err != nil {
		return q, err
	}
	q.tail.took, err = bestOfThree(func() error { return tail(l.url) })
	return q, err
}

// questionRows counts the requests of a rare term with a common one. The user has a hundred
// entries in ten million, and all have the first action, so its pages rule none out.
func (s *suite) questionRows(ctx context.Context, l *log) (rows []row, err error) {
	requests := func(terms ...string) int64 {
		e, failed := l.count(func(logURL string) error {
			return exec.CommandContext(ctx, s.kiln, append([]string{"search", logURL, "--key", l.key}, terms...)...).Run()
		}, "/search/v")
		err = errors.Join(err, failed)
		return e.requests
	}
	forMatches := requests("user=user-7") - requests("user=nobody")
	all, none := requests("user=user-7", "action=action-7"), requests("user=user-7", "action=action-8")
	got := fmt.Sprintf("%d requests if all of its entries match, and %d if none does; they take %d", all, none, forMatches)
	return []row{judge("Search: a rare term with one that every tenth entry has", got, "100, beside those for its entries", max(all, none)-forMatches <= 100)}, err
}

// export compares the CPU that it takes to export a tenth of a log with that for all of it,
// and for a search.
func (s *suite) export(ctx context.Context) (rows []row, err error) {
	const size = 300_000
	config := unindexed + "    search: {fields: [action, note]}\n"
	err = s.withConfig(config, func(l *log) error {
		if _, _, err := l.sendAndFollow(ctx, jsonLoad(0, size)); err != nil {
			return err
		}
		cpu := func(command, term string) (least float64) {
			for range 3 {
				cmd := exec.CommandContext(ctx, s.kiln, command, l.url, term, "--key", l.key)
				if err = errors.Join(err, cmd.Run()); err != nil {
					return 0
				}
				if took := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(); least == 0 || took < least {
					least = took
				}
			}
			return least
		}
		const everyEntry = "note=the same in every entry!!"
		few, many, search := cpu("export", "action=action-7"), cpu("export", everyEntry), cpu("search", everyEntry)
		name, got := "`kiln export` of 300,000 matches", fmt.Sprintf("%.2f s of CPU", many)
		rows = []row{
			judge(name, got, fmt.Sprintf("12 × the %.2f s of 30,000", few), many <= 12*few),
			judge(name, got, fmt.Sprintf("5 × the %.2f s of `search`", search), many <= 5*search),
		}
		return err
	})
	return rows, err
}

// count runs a command on a proxy of the log, which must see a path with the given part.
func (l *log) count(command func(logURL string) error, part string) (effort, error) {
	target, err := url.Parse(l.url)
	if err != nil {
		return effort{}, err
	}
	var requests, bytes, expected atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy.ModifyResponse = func(r *http.Response) error {
		if requests.Add(1); strings.Contains(r.Request.URL.Path, part) {
			expected.Add(1)
		}
		r.Body = counted{r.Body, &bytes}
		return nil
	}
	front := httptest.NewServer(proxy)
	err = command(front.URL + target.Path)
	if front.Close(); err == nil && expected.Load() == 0 {
		err = fmt.Errorf("the proxy saw no request for %s", part)
	}
	return effort{requests: requests.Load(), bytes: bytes.Load()}, err
}

type counted struct {
	io.ReadCloser
	total *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.total.Add(int64(n))
	return n, err
}
