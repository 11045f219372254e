package logtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/test/outside"
)

// A Ledger writes to one log across its crashes, remembers all that it was told,
// and holds the log to it.
type Ledger struct {
	// Reader needs the log's key, and Dedup is the log's setting.
	Reader outside.Reader
	Dedup  bool
	// Indexed and Queued count the 200s and the 202s, and Failed the other writes that ended in time.
	Indexed, Queued, Failed int

	mu       sync.Mutex
	sent     int
	answered []request
	// open requests got a 202, or no answer and are safe to send again.
	open []request
}

type request struct {
	entries  []string
	async    bool
	retryKey string
	ticket   string
	indexes  []int64
}

// Write sends requests of every sort from several clients, until each has failed
// once or ctx ends. An answer that comes after ctx has ended is forgotten. It
// calls answered after each one that is remembered.
func (l *Ledger) Write(ctx context.Context, url string, seed uint64, answered func()) {
	l.Reader.URL = url
	var clients sync.WaitGroup
	for client := range uint64(6) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(seed, client)); ; answered() {
				if random.IntN(8) == 0 && l.watch(ctx) != nil || l.send(ctx, l.draft(random)) != nil {
					return
				}
			}
		})
	}
	clients.Wait()
}

func (l *Ledger) draft(random *rand.Rand) request {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent++
	r := request{async: random.IntN(3) == 0}
	if random.IntN(2) == 0 {
		r.retryKey = strconv.Itoa(l.sent)
	}
	for i := range []int{1, 1, 1, 2, 60}[random.IntN(5)] {
		r.entries = append(r.entries, fmt.Sprintf("%d.%d %s", l.sent, i, strings.Repeat("x", random.IntN(100))))
	}
	if l.Dedup && len(l.answered) > 0 && random.IntN(5) == 0 {
		r.entries[0] = l.answered[random.IntN(len(l.answered))].entries[0]
	}
	return r
}

func (l *Ledger) send(ctx context.Context, r request) error {
	headers := []string{Binary}
	if r.async {
		headers = append(headers, Async)
	}
	if r.retryKey != "" {
		headers = append(headers, "Idempotency-Key: "+r.retryKey)
	}
	route, body := "add", r.entries[0]
	if len(r.entries) > 1 {
		route, body = "add-batch", Bundle(r.entries...)
	}
	a, err := l.call(ctx, http.MethodPost, route, body, headers...)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil:
		if ctx.Err() == nil {
			l.Failed++
		}
		if l.Dedup || r.retryKey != "" {
			l.open = append(l.open, r)
		}
	case a.Status == http.StatusAccepted:
		r.ticket = path.Base(a.Location())
		l.open = append(l.open, r)
		l.Queued++
	default:
		l.record(r, a)
		l.Indexed++
	}
	return err
}

// record keeps a 200. One that makes no sense has no indexes, and fails Verify.
func (l *Ledger) record(r request, a Answer) {
	r.indexes, _ = a.Indexes()
	l.answered = append(l.answered, r)
}

// watch has the log's checkpoint remembered.
func (l *Ledger) watch(ctx context.Context) error {
	_, err := l.Reader.Checkpoint(ctx)
	return err
}

// settle waits for each ticket, and sends again what had no answer.
func (l *Ledger) settle(ctx context.Context) error {
	open := l.open
	l.open = nil
	errs := make([]error, len(open))
	var wg sync.WaitGroup
	for i, r := range open {
		wg.Go(func() {
			if r.async = false; r.ticket == "" {
				errs[i] = l.send(ctx, r)
				return
			}
			for ; ; time.Sleep(5 * time.Millisecond) {
				a, err := l.call(ctx, http.MethodGet, "tickets/"+r.ticket, "")
				if errs[i] = err; err != nil {
					return
				} else if a.Status == http.StatusOK {
					l.mu.Lock()
					defer l.mu.Unlock()
					l.record(r, a)
					return
				}
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Verify checks that every ticket is logged, that every index holds its entry,
// that no entry is there twice, and that every checkpoint seen is of a prefix of
// the tree. Unless it is to read the whole log, it reads only the new tiles. It
// must not run beside Write.
func (l *Ledger) Verify(ctx context.Context, url string, whole bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	l.Reader.URL = url
	if err := l.settle(ctx); err != nil {
		return err
	}
	return l.VerifyFiles(ctx, url, whole)
}

// VerifyFiles is the part of Verify that only reads, so a static server will do.
func (l *Ledger) VerifyFiles(ctx context.Context, url string, whole bool) error {
	l.Reader.URL = url
	entries, err := l.Reader.Entries(ctx, whole)
	if err != nil {
		return err
	}
	size := int64(len(entries))
	for _, r := range l.answered {
		for i, entry := range r.entries {
			if len(r.indexes) != len(r.entries) || r.indexes[i] >= size || entries[r.indexes[i]] != entry {
				return fmt.Errorf("entry %q is not where the answer %v put it, in a log of %d", entry, r.indexes, size)
			}
		}
	}
	seen := make(map[string]bool, size)
	for i, entry := range entries {
		if seen[entry] {
			return fmt.Errorf("entry %q is logged again at %d", entry, i)
		}
		seen[entry] = true
	}
	return nil
}

// call fails unless a 200 or a 202 came, whole, before ctx ended.
func (l *Ledger) call(ctx context.Context, method, path, body string, headers ...string) (Answer, error) {
	c := At(nil, l.Reader.URL)
	a := c.Do(c.Request(method, path, strings.NewReader(body), headers...).WithContext(ctx))
	if a.Status != http.StatusAccepted {
		a.Err = a.Check(http.StatusOK)
	}
	return a, errors.Join(a.Err, ctx.Err())
}
