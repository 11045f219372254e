package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/must"
)

const noDedup = "writers: anyone, dedup: false"

// numbers returns the lines from one number up to another.
func numbers(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

// behind returns a log's URL behind a proxy, in which meddle handles each request
// whose path holds a text.
func behind(t *testing.T, log, text string, meddle func(w http.ResponseWriter, r *http.Request, pass http.Handler)) string {
	target := must.Get(url.Parse(log))
	pass := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	pass.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, text) {
			meddle(w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	}) + target.Path
}

// wantLines checks a whole log against the lines that it should hold.
func wantLines(t *testing.T, log, key, want string) {
	t.Helper()
	all := kiln(t, "tail", log, "--key", key, "--from", "0", "--once").prints().stdout
	if got := regexp.MustCompile(`(?m)^\d+\t`).ReplaceAllString(all, ""); got != want {
		t.Fatalf("the log has %d lines, %.100q, and should have %d, %.100q", strings.Count(got, "\n"), got, strings.Count(want, "\n"), want)
	}
}

func TestTheLogsOrderIsTheInputsThoughABatchIsSlow(t *testing.T) {
	t.Parallel()
	log, key := startDemoLog(t, noDedup)
	var batches atomic.Int64
	slow := behind(t, log, "add-batch", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if batches.Add(1) == 1 {
			time.Sleep(300 * time.Millisecond)
		}
		pass.ServeHTTP(w, r)
	})
	// The long lines fill a batch by its bytes.
	lines := numbers(0, 11_000) + strings.Repeat(strings.Repeat("x", 65535)+"\n", 70)
	kilnWith(t.Context(), t, lines, "add", slow, "--lines").printsExactly(numbers(0, 11_070))
	wantLines(t, log, key, lines)
	kilnWith(t.Context(), t, numbers(0, 2500), "add", log, "--lines", "--parallel", "8").prints("13569\n")
}

func TestRepeatsAreCountedAndMarkedWhateverOtherWritersDo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meddle      func(*http.Request)
		marks, says string
	}{
		"at once":     {func(*http.Request) {}, "true false true false", "Added 2 entries. 2 repeats"},
		"by a ticket": {func(r *http.Request) { r.Header.Set("Prefer", "respond-async") }, "true false true false", "Added 2 entries. 2 repeats"},
	} {
		log, _ := startDemoLog(t, "writers: anyone")
		proxy := behind(t, log, "add-batch", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			// Another writer gets in first, so its index looks like a new one.
			kilnWith(r.Context(), t, "theirs", "add", log)
			c.meddle(r)
			pass.ServeHTTP(w, r)
		})
		r := kilnWith(t.Context(), t, "theirs\na\na\nb\n", "add", proxy, "--lines", "--json").says(0, c.says)
		var marks []string
		for _, m := range regexp.MustCompile(`"duplicate":(\w+)`).FindAllStringSubmatch(r.stdout, -1) {
			marks = append(marks, m[1])
		}
		if strings.Join(marks, " ") != c.marks {
			t.Errorf("%s: got %s", name, r.stdout)
		}
	}
}

func TestBadLinesAreSkippedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	log, key := startDemoLog(t, noDedup+", max_entry_bytes: 5")
	file := scratchFile(t, "in", "a\nlonger\nb\x00\n"+strings.Repeat("x", 400_000)+"\n12345\n"+strings.Repeat("y", 65536))
	if r := kiln(t, "add", log, "--lines", file).says(1, "in:2 was refused", "Added 1 entry"); r.stdout != "0\n" {
		t.Errorf("the line before the bad one gave %q", r.stdout)
	}
	kilnWith(t.Context(), t, "\x00\n", "add", log, "--lines").says(1, "--skip-bad")
	kiln(t, "add", log, "--lines", "--skip-bad", file).printsExactly("1\n2\n").
		says(0, "in:2 is over the limit of 5", "in:3 has a NUL", "in:4 is over", "in:6 is over", "4 bad lines")
	kilnWith(t.Context(), t, "\xff\xfea\x00", "add", log, "--lines", "--skip-bad").says(1, "UTF-16")
	wantLines(t, log, key, "a\na\n12345\n")

	// A run that a bad line stopped goes on with the flag, and later ones don't need it.
	add := []string{"add", log, "--lines", "--state", file + ".state", file}
	must.Write(t, file, "c\nlonger\n\x00\nd\n")
	kiln(t, add...).says(1, "in:2")
	kiln(t, append(add, "--skip-bad")...).printsExactly("4\n")
	must.Write(t, file, "c\nlonger\n\x00\nd\ne\n")
	kiln(t, add...).printsExactly("5\n")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestTheCountIsRightWhenStdoutFails(t *testing.T) {
	t.Parallel()
	log, _ := startDemoLog(t, noDedup)
	file := scratchFile(t, "in", "a\n\nb\nc\n")
	for _, more := range [][]string{nil, {"--state", file + ".state"}} {
		var stderr strings.Builder
		if status := run(t.Context(), append([]string{"add", log, "--lines", file}, more...), nil, fullDisk{}, &stderr); status != 1 || !strings.Contains(stderr.String(), "Added 3 entries") {
			t.Fatalf("got status %d and %q", status, &stderr)
		}
	}
	kiln(t, "add", log, "--lines", file, "--state", file+".state").printsExactly("3\n4\n5\n")
}

func TestAStateFollowsAGrowingFileAndNoOtherInputOrLog(t *testing.T) {
	t.Parallel()
	log, key := startDemoLog(t, noDedup)
	file, state := scratchFile(t, "in", "a\na\nha"), scratchFile(t, "state", "")
	add := func(log, text string) result {
		return kiln(t, "add", log, "--lines", "--state", state, must.Write(t, file, text))
	}
	add(log, "a\na\nha").printsExactly("0\n1\n").says(0, "in:3 was not added")
	add(log, "a\na\nhalf\na\n").printsExactly("2\n3\n").says(0, "2 entries were done")
	const all = "a\r\na\r\n\r\nhalf\r\na\r\n"
	add(log, all).printsExactly("").says(0, "Added 0 entries", "4 entries were done")
	add(log, "a\nb\nhalf\na\nmore\n").says(1, "another input")
	add(log, "a\n").says(1, "another input")
	kiln(t, "add", log, "--lines", "--state", file, file).says(2, "is an input")
	kiln(t, "add", log, "--lines", "--state", scratchFile(t, "notes", "{}"), file).says(1, "not a state")
	kiln(t, "add", log, "--lines", "--state", scratchFile(t, "newer", `{"kiln_add_state":2}`), file).says(1, "newer kiln")

	// This one has the same origin and key.
	twin, _ := startDemoLog(t, noDedup)
	add(twin, all).says(1, "another log", "size is 0")
	kilnWith(t.Context(), t, numbers(0, 5), "add", twin, "--lines").prints()
	add(twin, all).says(1, "another log", "differ at entry 3")
	rekeyed, _ := startDemoLog(t, noDedup+", keys: [{derived: 2}]")
	kilnWith(t.Context(), t, all, "add", rekeyed, "--lines").prints()
	add(rekeyed, all).says(1, "another log", "none of its keys")
	wantLines(t, log, key, "a\na\nhalf\na\n")
}

// cutShort runs a command until its nth batch is on its way, and leaves its state as
// kill -9 would have at that moment. The log gets that batch, or doesn't.
func cutShort(t *testing.T, log, state string, n int64, arrives bool, args ...string) {
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	var batches atomic.Int64
	saved := make(chan []byte, 1)
	proxy := behind(t, log, "add-batch", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if batches.Add(1) != n {
			pass.ServeHTTP(w, r)
			return
		}
		text, _ := os.ReadFile(state)
		if saved <- text; arrives {
			pass.ServeHTTP(httptest.NewRecorder(), r)
		}
		if second := kilnWith(ctx, t, "", append([]string{"add", log, "--lines", "--state", state}, args...)...); !strings.Contains(second.stderr, "another run is using") {
			t.Errorf("a second run at once said %q", second.stderr)
		}
		kill()
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusBadGateway)
	})
	kilnWith(ctx, t, "", append([]string{"add", proxy, "--lines", "--state", state}, args...)...)
	if len(saved) > 0 {
		must.Write(t, state, <-saved)
	}
}

func TestNoLineIsLoggedTwiceWhereverARunIsCutShort(t *testing.T) {
	t.Parallel()
	log, key := startDemoLog(t, noDedup)
	random, file, lines := rand.New(rand.NewPCG(1, 2)), t.TempDir()+"/in", ""
	for range 12 {
		for range 1 + random.IntN(300) {
			lines += fmt.Sprintln(random.IntN(3))
		}
		cutShort(t, log, file+".state", 1+random.Int64N(2), random.IntN(2) == 0, must.Write(t, file, lines))
	}
	kiln(t, "add", log, "--lines", "--state", file+".state", file).prints()
	wantLines(t, log, key, lines)
}

func TestABatchWhoseKeyNoLongerCountsWaitsForTheUsersWord(t *testing.T) {
	t.Parallel()
	for cause, reason := range map[string]string{"age": "29 days", "token": "another token", "limit": "too large"} {
		for answer, arrives := range map[string]bool{"resend": false, "skip": true} {
			t.Run(cause+" "+answer, func(t *testing.T) {
				t.Parallel()
				log, key := startDemoLog(t, noDedup)
				file := scratchFile(t, "in", "a\nlong\n")
				state, before, want := file+".state", "a\nlong\n", "a\nlong\na\nlong\nb\n"
				kiln(t, "add", log, "--lines", file).prints()
				if cutShort(t, log, state, 1, arrives, file); arrives {
					before += before
				}
				forgetful := behind(t, log, "add-batch", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
					if cause == "limit" && r.ContentLength > 3 {
						http.Error(w, "entry 1: 4 bytes is over the limit of 1", http.StatusRequestEntityTooLarge)
						return
					}
					r.Header.Del("Idempotency-Key")
					pass.ServeHTTP(w, r)
				})
				add := []string{"add", forgetful, "--lines", "--skip-bad", "--state", state, must.Write(t, file, "a\nlong\nb\n")}
				switch cause {
				case "age":
					must.Write(t, state, regexp.MustCompile(`"sent": "\d{4}`).ReplaceAllString(fileText(t, state), `"sent": "2001`))
				case "token":
					add = append(add, "--token-file", scratchFile(t, "token", "another"))
				case "limit":
					if !arrives {
						want = "a\nlong\na\nb\n"
					}
				}
				saved := fileText(t, state)
				kiln(t, add...).says(1, reason, "in:1 to ", "in:2 got no answer", "index 2 or later", "--in-doubt")
				if wantLines(t, log, key, before); fileText(t, state) != saved {
					t.Error("the refusal changed the state")
				}
				kiln(t, append(add, "--in-doubt", "yes")...).says(2, "skip or resend")
				kiln(t, append(add, "--in-doubt", answer)...).prints()
				kiln(t, add...).printsExactly("")
				wantLines(t, log, key, want)
			})
		}
	}
}

func TestTheUsersWordCountsOnlyForABatchInDoubt(t *testing.T) {
	t.Parallel()
	for answer, arrives := range map[string]bool{"resend": true, "skip": false} {
		log, key := startDemoLog(t, noDedup)
		file := scratchFile(t, "in", "a\nb\n")
		cutShort(t, log, file+".state", 1, arrives, file)
		kiln(t, "add", log, "--lines", "--state", file+".state", file, "--in-doubt", answer).printsExactly("0\n1\n")
		wantLines(t, log, key, "a\nb\n")
	}
}
