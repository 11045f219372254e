// Package client reads, proves and audits any tiled log (c2sp.org/tlog-tiles),
// and writes to Kiln's.
//
// A [Source] is where a log's files are, and vouches for nothing. Package policy
// decides whether a checkpoint is trusted. From that checkpoint's root, a [TileReader]
// works downwards: the root settles the partial tiles, each tile settles the
// tiles below it, and a level-0 tile settles its bundle. So whatever doesn't
// match is the file at fault, and nothing unchecked reaches the caller.
//
// A [Target] is a Source whose kind has been worked out, which settles how its
// bundles are read. Commands start from one.
//
// A [Writer] is the other half. [Writer.Add] gathers its input into batches
// (add.go), sends each as one ticket (ticket.go), and with a [Journal]
// carries on after a crash. Both halves share the retries of http.go, and [Token].
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

const maxFileBytes = 1 << 20

// limitFor returns the most that is read of a file, after any decompression.
func limitFor(path string) int {
	switch row, isTile := strings.CutPrefix(path, "tile/"); {
	case path == search.StatementPath:
		return search.MaxStatementBytes
	case strings.HasPrefix(path, bodies.Root) && path != bodies.ExpiredPath:
		return bodies.MaxFile
	case !isTile, '0' <= row[0] && row[0] <= '9':
		return maxFileBytes
	case strings.HasPrefix(row, "entries/"):
		// 256 of the largest entries, and room for gzip to make them larger.
		return 17 << 20
	default:
		// The bundles of other kinds, such as CT's, can have larger entries.
		return 128 << 20
	}
}

// A Fetch returns a file by its path below the log's URL, or an error that wraps
// [fs.ErrNotExist]. It may read into buf, or ignore it. It is called from several
// goroutines at once.
type Fetch func(ctx context.Context, path string, buf []byte) ([]byte, error)

// A Source is a log's URL or folder.
type Source struct {
	// URL is empty for a folder. It has no final slash.
	URL string

	dir    string
	caller *caller
	// reads is where files are read from: URL, or where that redirects to.
	reads atomic.Pointer[string]

	// These are for a private log. passURL is nil until it has given a pass.
	readerToken, writerToken, pass *Token
	passURL                        atomic.Pointer[string]
}

// Open returns the source at an http or https URL, or in a folder. warn is told
// when a request has been failing for a while and is still being retried.
func Open(location string, warn func(error)) (*Source, error) {
	if !strings.Contains(location, "://") {
		if info, err := os.Stat(location); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("%q is neither a folder nor a URL that starts with http:// or https://", location)
		}
		return &Source{dir: location}, nil
	}
	base, err := parseURL(location)
	if err != nil {
		return nil, err
	}
	s := &Source{URL: base, caller: newCaller(warn)}
	s.reads.Store(&base)
	return s, nil
}

// parseURL checks a log's URL. It never quotes it, as it may hold a secret.
func parseURL(location string) (string, error) {
	u, err := url.Parse(location)
	switch {
	case err != nil, u.Host == "", u.Scheme != "http" && u.Scheme != "https":
		return "", errors.New("a log's URL looks like https://example.com/logs/demo; give a folder by its plain path")
	case u.User != nil || u.RawQuery != "" || u.ForceQuery:
		return "", errors.New("a log's URL has no user, password or query; remove them")
	}
	u.Fragment, u.Host = "", strings.ToLower(u.Host)
	// The explorer's address is what people copy from a browser.
	return strings.TrimRight(strings.TrimSuffix(u.String(), "/index.html"), "/"), nil
}

// Fetch is a [Fetch]. It caps what it reads, and retries a 429 or a 5xx.
func (s *Source) Fetch(ctx context.Context, path string, buf []byte) ([]byte, error) {
	if !fs.ValidPath(path) {
		return nil, fmt.Errorf("%q is not a path inside a log", path)
	}
	if s.URL == "" {
		return readFile(ctx, filepath.Join(s.dir, filepath.FromSlash(path)), limitFor(path), buf)
	}
	r, err := s.download(ctx, path, buf)
	if err != nil {
		return nil, err
	}
	// A Kiln write side redirects every read. Asking it once is enough.
	if base, ok := strings.CutSuffix(r.url, "/log.json"); ok && path == "log.json" && s.passURL.Load() == nil {
		s.reads.Store(&base)
	}
	return r.body, nil
}

// TileReader returns a reader of the source's tiles, and of bundles in a format.
func (s *Source) TileReader(format kind.Format) TileReader {
	return TileReader{Fetch: s.Fetch, Format: format, TryWider: s.URL == ""}
}

func readFile(ctx context.Context, name string, limit int, buf []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Opening a named pipe would block.
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := readCapped(ctx, f, info.Size(), limit, buf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// About returns what the log's log.json says, and nothing if it has none or
// serves something else under that name. None of it is signed.
func (s *Source) About(ctx context.Context) (kind.About, error) {
	var about kind.About
	data, err := s.Fetch(ctx, "log.json", nil)
	refused, isRefusal := errors.AsType[*statusError](err)
	switch {
	case isRefusal && cmp.Or(refused.header.Get("WWW-Authenticate"), refused.header.Get("X-Amzn-Remapped-WWW-Authenticate")) == "Bearer":
		// That is how a private log answers. API Gateway may rename the header.
		return kind.About{}, err
	case errors.Is(err, fs.ErrNotExist), isRefusal && !retriable(refused.status):
		// Other software has no log.json, and may refuse the request in any way.
	case err != nil:
		return kind.About{}, err
	case json.Unmarshal(data, &about) == nil:
		return about, nil
	}
	return kind.About{}, nil
}

// Lookup asks a Kiln log where a leaf is. The answer is only a hint, so a write
// side that can't be reached is not waited for. A busy one is: a search costs more.
func (s *Source) Lookup(ctx context.Context, about kind.About, leaf tlog.Hash) (int64, bool) {
	if s.URL == "" || about.SubmissionURL == "" {
		return 0, false
	}
	c := call{url: fmt.Sprintf("%s/lookup/%x", s.writeSide(about), leaf[:]), limit: maxFileBytes, statusPatience: readPatience}
	r, err := s.asReader(ctx, c)
	var answer struct{ Index *int64 }
	if err != nil || json.Unmarshal(r.body, &answer) != nil || answer.Index == nil {
		return 0, false
	}
	return *answer.Index, true
}

// writeSide returns the URL that takes a log's writes. That is the URL given,
// unless it is the read side of a log that has two. A proxy or a tunnel is thus
// never bypassed.
func (s *Source) writeSide(about kind.About) string {
	reads, _ := parseURL(about.MonitoringURL)
	if writes, err := parseURL(about.SubmissionURL); err == nil && reads == s.URL {
		return writes
	}
	return s.URL
}
