package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func writer(t *testing.T, location, token string) *client.Writer {
	t.Helper()
	source, _ := open(t, location)
	w, err := source.Writer(kind.About{}, client.FixedToken(token))
	must.OK(t, err)
	return w
}

// numbered is an input of n lines, and then an error if there is one.
func numbered(n int64, err error) iter.Seq2[client.Entry, error] {
	return func(yield func(client.Entry, error) bool) {
		for i := range n {
			if !yield(client.Entry{Data: folderlog.Numbered(i), Name: "in", Line: i + 1}, nil) {
				return
			}
		}
		if err != nil {
			yield(client.Entry{}, err)
		}
	}
}

func add(ctx context.Context, w *client.Writer, input iter.Seq2[client.Entry, error], parallel int) (all []int64, err error) {
	_, err = w.Add(ctx, input, client.AddOptions{Parallel: parallel, Report: func(added []client.Added, _ []client.Entry) error {
		for _, a := range added {
			all = append(all, a.Index)
		}
		return nil
	}})
	return all, err
}

const repeatsConfig = "logs:\n  demo: {origin: example.com/demo, writers: anyone, dedup: false, max_entry_bytes: 10}\n"

func TestEachEntryIsLoggedOnceThroughLostAnswersAndTickets(t *testing.T) {
	t.Parallel()
	stack := logtest.Start(t, logtest.Options{Config: repeatsConfig})
	target, _ := url.Parse(stack.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	var seen sync.Map
	var batches atomic.Int64
	elsewhere := must.Serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another host was asked for %s", r.URL) })
	flaky := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, again := seen.LoadOrStore(r.Header.Get("Idempotency-Key"), true); again || r.Method == http.MethodGet {
			proxy.ServeHTTP(w, r)
			return
		}
		fault := batches.Add(1) % 5
		if fault >= 2 {
			r.Header.Set("Prefer", "respond-async")
		}
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		switch fault {
		case 0:
			panic(http.ErrAbortHandler)
		case 1:
			w.WriteHeader(http.StatusBadGateway)
		case 2:
			w.Header().Set("Location", elsewhere+answer.Header().Get("Location"))
			w.WriteHeader(http.StatusGatewayTimeout)
		case 3:
			w.Header().Set("Location", answer.Header().Get("Location"))
			w.WriteHeader(http.StatusAccepted)
		case 4:
			w.Header().Set("Location", "/logs/demo/tickets/forgotten")
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	})

	const n = 5500
	source, _ := open(t, flaky+"/logs/demo")
	must.Get(source.Status(t.Context(), kind.About{}))
	w := must.Get(source.Writer(kind.About{}, nil))
	indexes, err := add(t.Context(), w, numbered(n, nil), 4)
	if err != nil || len(indexes) != n {
		t.Fatalf("got %d indexes: %v", len(indexes), err)
	}
	lineAt := map[int64]int64{}
	for line, index := range indexes {
		lineAt[index] = int64(line)
	}
	source, reader := open(t, stack.LogURL("demo"))
	end, err := audit(t, reader, &folderlog.Log{Tree: latest(t, source).Tree}, 0, func(index int64) []byte { return folderlog.Numbered(lineAt[index]) })
	if err != nil || end != n {
		t.Fatalf("the log has %d entries, want %d: %v", end, n, err)
	}
}

func TestWhatComesBeforeAnErrorIsLoggedInOrder(t *testing.T) {
	t.Parallel()
	w := writer(t, logtest.Start(t, logtest.Options{Config: repeatsConfig}).LogURL("demo"), "")
	broken := errors.New("the input broke")
	indexes, err := add(t.Context(), w, numbered(2500, broken), 1)
	if !errors.Is(err, broken) || len(indexes) != 2500 {
		t.Fatalf("got %d indexes: %v", len(indexes), err)
	}
	for line, index := range indexes {
		if index != int64(line) {
			t.Fatalf("with one batch in flight, line %d got index %d", line, index)
		}
	}

	tally, err := w.Add(t.Context(), func(yield func(client.Entry, error) bool) {
		_ = yield(client.Entry{Name: "empty"}, nil) && yield(client.Entry{Data: []byte("eleven long"), Name: "in", Line: 7}, nil)
	}, client.AddOptions{Parallel: 1, Report: func([]client.Added, []client.Entry) error { return nil }})
	if err == nil || !strings.Contains(err.Error(), "in:7 was refused") || tally != (client.Tally{New: 1}) {
		t.Errorf("an entry over the log's limit gave %v", err)
	}
}

func TestAStalledLogStallsTheInputAndCancellingCountsWhatWasSent(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	var posts, read atomic.Int64
	w := writer(t, must.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if posts.Add(1) == 3 {
			cancel()
		}
		<-r.Context().Done()
	}), "")
	tally, err := w.Add(ctx, func(yield func(client.Entry, error) bool) {
		for yield(client.Entry{Name: "in", Line: read.Add(1)}, nil) {
		}
	}, client.AddOptions{Parallel: 3})
	if !errors.Is(err, context.Canceled) || tally.FirstUnanswered != "in:1" || tally.Unanswered < 3 || tally.Unanswered > 3000 {
		t.Fatalf("got %+v, %v", tally, err)
	}
	if posts.Load() != 3 || read.Load() > 5000 {
		t.Errorf("sent %d batches, and read %d entries of an endless input", posts.Load(), read.Load())
	}
}

func TestAHaltedLogIsNotRetried(t *testing.T) {
	t.Parallel()
	var posts atomic.Int64
	w := writer(t, must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		posts.Add(1)
		http.Error(w, `{"detail":"the log is halted until its operator acts: a tile is missing"}`, http.StatusServiceUnavailable)
	}), "")
	if _, err := add(t.Context(), w, numbered(1, nil), 1); err == nil || !strings.Contains(err.Error(), "a tile is missing") || posts.Load() != 1 {
		t.Errorf("after %d requests: %v", posts.Load(), err)
	}
}

func TestATokenGoesToNoOtherHost(t *testing.T) {
	t.Parallel()
	other := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s %s carried the token", r.Method, r.URL)
		}
		fmt.Fprint(w, `{"indexes":[7],"duplicates":[false]}`)
	})
	given := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other+r.URL.Path, http.StatusTemporaryRedirect)
	})
	_, err := add(t.Context(), writer(t, given, "secret"), numbered(1, nil), 1)
	must.Fail(t, err, other)

	source, _ := open(t, given)
	about := kind.About{MonitoringURL: given, SubmissionURL: other}
	_, err = source.Writer(about, client.FixedToken("secret"))
	must.Fail(t, err, other)
	w, err := source.Writer(about, nil)
	must.OK(t, err)
	if indexes, err := add(t.Context(), w, numbered(1, nil), 1); err != nil || indexes[0] != 7 {
		t.Errorf("without a token, the read side gave %v, %v", indexes, err)
	}
}
