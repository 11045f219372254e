//go:build unix

package main

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTailTakesAnEntryThatItCannotReadAndMarksItUndecided(t *testing.T) {
	l, dir := folderlog.New(t).Grow(101, byUser), t.TempDir()
	tail := func(more ...string) result {
		return kiln(t, append([]string{"tail", l.Dir, "--key", l.Key, "--once", "--from", "1", "--match", "user=ann"}, more...)...)
	}
	wantMarks := func(lines string) {
		t.Helper()
		wantIndexes(t, lines, "7 100")
		for line := range strings.Lines(lines) {
			if e := must.Decode[struct {
				Index     int64
				Undecided bool
			}](t, []byte(line)); e.Undecided != (e.Index == 7) {
				t.Errorf("the mark is wrong in %s", line)
			}
		}
	}
	if got, want := tail().says(3, "1 entry", "undecided").stdout, "7 (undecided)\t"+string(byUser(7))+"\n100\t"+string(byUser(100))+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	wantMarks(tail("--json").says(3).stdout)

	// The state passes the entry only once the command has taken it.
	monitor := func(command string) result { return tail("--state", dir+"/state", "--exec", command) }
	monitor("false").says(1, "failed on entry 7")
	monitor("cat >> '" + dir + "/seen'").says(3)
	wantMarks(fileText(t, dir+"/seen"))
	monitor("false").printsExactly("")

	// A failure outranks an undecided entry.
	tail("--exec", "grep -q undecided").says(1, "failed on entry 100")
}

func TestAPipeGetsNoEscapeSequencesButFromGet(t *testing.T) {
	const entry = "{\"user\":\"ann\",\"note\":\"\u009b2J\u202e\"}"
	const raw = "user\x1b]0;ann\a\b\tb"
	l := folderlog.New(t).Grow(2, func(i int64) []byte { return []byte([]string{entry, raw}[i]) })
	first, second := "0\t"+`{"user":"ann","note":"\u009b2J\u202e"}`+"\n", "1\t"+`user\x1b]0;ann\a\b`+"\tb\n"
	kiln(t, "tail", l.Dir, "--key", l.Key, "--once").printsExactly(first + second)
	for flag, want := range map[string]string{"--scan": first, "--undecided": second} {
		if r := kiln(t, "search", l.Dir, "user=ann", "--key", l.Key, flag); r.stdout != want {
			t.Errorf("search %s printed %q, want %q", flag, r.stdout, want)
		}
	}
	kiln(t, "get", l.Dir, "1", "--key", l.Key).printsExactly(raw)
}

// A follower is a tail that is running.
type follower struct {
	t         *testing.T
	mu        sync.Mutex
	output    strings.Builder
	interrupt func()
	status    chan int
}

func startTail(t *testing.T, args ...string) *follower {
	ctx, interrupt := context.WithCancel(t.Context())
	f := &follower{t: t, interrupt: interrupt, status: make(chan int, 1)}
	go func() { f.status <- run(ctx, append([]string{"tail"}, args...), nil, f, f) }()
	return f
}

func (f *follower) Write(text []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.output.Write(text)
}

func (f *follower) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.output.String()
}

func (f *follower) await(text string) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		over := len(f.status) > 0 || time.Now().After(deadline)
		if strings.Contains(f.String(), text) {
			return
		} else if over {
			f.t.Fatalf("tail never printed %q:\n%s", text, f)
		}
	}
}

func (f *follower) ends(want int) {
	f.t.Helper()
	if got := <-f.status; got != want {
		f.t.Errorf("tail ended with status %d, want %d:\n%s", got, want, f)
	}
}

func TestAFollowingTailOutlastsAnOutageAndMissesNoEntry(t *testing.T) {
	t.Parallel()
	l := folderlog.New(t).Grow(1, folderlog.Numbered)
	var down atomic.Bool
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() && strings.HasPrefix(r.URL.Path, "/tile/entries/001") {
			panic(http.ErrAbortHandler)
		}
		http.ServeFile(w, r, l.Dir+r.URL.Path)
	})
	f := startTail(t, url, "--key", l.Key)
	f.await("0\tentry 0\n")
	down.Store(true)
	l.Grow(300, folderlog.Numbered)
	f.await("tail keeps trying")
	down.Store(false)
	f.await("299\tentry 299\n")
	f.await("The log answers again")
	if got := strings.Count(f.String(), "\tentry "); got != 300 {
		t.Errorf("tail printed %d entries of 300", got)
	}
	f.interrupt()
	f.ends(0)
}

func TestOnlyAnOutageIsWaitedForAndOnlyByAFollowingTail(t *testing.T) {
	t.Parallel()
	l := folderlog.New(t).Grow(1, folderlog.Numbered)
	for status, want := range map[int]string{503: "again in 1m0s", 429: "again in 1m0s", 400: "400", 401: "401", 404: "no checkpoint", 200: "bad checkpoint"} {
		var failing atomic.Bool
		url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !failing.Load() || r.URL.Path != "/checkpoint" {
				http.ServeFile(w, r, l.Dir+r.URL.Path)
				return
			}
			w.Header().Set("Retry-After", "86400")
			w.WriteHeader(status)
		})
		f := startTail(t, url, "--key", l.Key)
		f.await("0\tentry 0\n")
		failing.Store(true)
		if f.await(want); strings.HasPrefix(want, "again") {
			f.interrupt()
			f.ends(0)
		} else {
			f.ends(1)
		}
		kiln(t, "tail", url, "--key", l.Key, "--once").says(1)
	}
}

func TestAFollowingTailWaitsForAPrivateLogsPass(t *testing.T) {
	t.Parallel()
	l := startPrivate(t, "")
	l.write("one")
	var down atomic.Bool
	l.altering(func(r *http.Request, a *logtest.Answer) {
		if down.Load() && strings.HasSuffix(r.URL.Path, "/pass") {
			a.Status, a.Body = http.StatusServiceUnavailable, nil
			a.Header.Set("Retry-After", "30")
		} else if down.Load() {
			a.Status, a.Body = http.StatusForbidden, nil // The pass has expired.
		}
	})
	f := startTail(t, l.url, "--key", l.key, "--read-token-file", scratchFile(t, "token", readerSecret))
	f.await("0\tone\n")
	down.Store(true)
	f.await("tail keeps trying")
	f.interrupt()
	f.ends(0)
}

func TestAProofCarriesNoEscapeSequenceOfTheServers(t *testing.T) {
	l := folderlog.New(t).Grow(1, folderlog.Numbered)
	note := string(l.Read("checkpoint"))
	l.Write("checkpoint", []byte("\x1b[2J"+note))
	kiln(t, "prove", l.Dir, "--index", "0").says(1, "control character")
	// Anyone can add a signature line by a key that the reader doesn't know.
	l.Write("checkpoint", []byte(note+"— \u009b2J AAAAAAAA\n"))
	kiln(t, "prove", l.Dir, "--index", "0", "--key", l.Key).says(1, "control character")
}
