package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func countTo(n int) (text string) {
	for i := range n {
		text += fmt.Sprintln(i)
	}
	return text
}

func TestAWriterOfAPrivateLogNeedsNoOtherToken(t *testing.T) {
	for _, kind := range []string{"bytes", "events"} {
		l := startPrivate(t, "kind: "+kind)
		one, empty := scratchFile(t, "one", "one"), scratchFile(t, "empty", "")
		t.Setenv(tokenVariable, "")
		kiln(t, "add", l.url, one).says(1, "401", tokenVariable).hides(readTokenVariable)
		t.Setenv(tokenVariable, readerSecret)
		kiln(t, "add", l.url, one).says(1, "401", tokenVariable).hides(readTokenVariable, readerSecret)

		t.Setenv(tokenVariable, writerSecret)
		other := logtest.Start(t, logtest.Options{Config: "logs: {other: {origin: example.com/other, writers: anyone}}"}).Keys("other")[0]
		kiln(t, "add", l.url, one, "--proof", "--key", other).says(1, "none of the keys")
		kiln(t, "add", l.url, one, empty, "--proof", "--key", l.key).printsExactly("0\n1\n")
		kiln(t, "verify", empty, "--key", l.key).prints("index      1")
		kiln(t, "add", l.url, one, "--proof", "--digest").printsExactly("2\n")
		kiln(t, "verify", one, "--key", l.key).prints("index      2", "logged as  one")

		lines := scratchFile(t, "lines", "a\nb\n")
		carryOn := []string{"add", l.url, "--lines", "--state", lines + ".state", lines}
		kiln(t, carryOn...).printsExactly("3\n4\n")
		must.Write(t, lines, "a\nb\nc\n")
		kiln(t, carryOn...).printsExactly("5\n")
		must.Write(t, lines, "a\nb\nc\nd\n")
		kiln(t, append(carryOn, "--read-token-file", scratchFile(t, "token", readerSecret))...).printsExactly("6\n")
	}
}

func TestAWriterDoesNotWaitForAHaltedPrivateLog(t *testing.T) {
	l := startPrivate(t, "")
	// A changed origin halts a log.
	l.Options.Config = strings.Replace(l.Options.Config, "example.com/demo", "example.com/changed", 1)
	halted := l.Restart()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	t.Setenv(tokenVariable, writerSecret)
	kilnWith(ctx, t, "entry", "add", halted.LogURL("demo")).says(1, "503", "halted").hides("still trying", "interrupted")
}

func TestAProofFromTheWriteSideIsChecked(t *testing.T) {
	l := startPrivate(t, "kind: events")
	t.Setenv(tokenVariable, writerSecret)
	file := scratchFile(t, "file", "mine")
	another := l.Post("demo/add?proof=1", "another's", "Authorization: Bearer "+writerSecret).Want(200)
	for want, spoil := range map[string]func([]byte) []byte{
		"doesn't lead from this entry": func([]byte) []byte { return another },
		"bad checkpoint": func(proof []byte) []byte {
			return bytes.ReplaceAll(proof, []byte("— example"), []byte("— another"))
		},
		"did not answer with a proof": func([]byte) []byte { return []byte("7") },
	} {
		l.altering(func(r *http.Request, a *logtest.Answer) {
			if r.Method == http.MethodPost {
				a.Body = spoil(a.Body)
			}
		})
		kiln(t, "add", l.url, file, "--proof", "--key", l.key).says(1, want)
		if _, err := os.Stat(file + proofSuffix); err == nil {
			t.Fatalf("a proof was saved, despite %q", want)
		}
	}
}

func TestAProofComesForAnEntryThatWasOnlyQueued(t *testing.T) {
	l := startPrivate(t, "kind: events")
	t.Setenv(tokenVariable, writerSecret)
	file, late := scratchFile(t, "file", "mine"), true
	l.altering(func(r *http.Request, a *logtest.Answer) {
		if r.Method == http.MethodPost && late {
			again := l.Post("demo/add", "mine", "Authorization: Bearer "+writerSecret, "Idempotency-Key: "+r.Header.Get("Idempotency-Key"), "Prefer: respond-async")
			a.Status, a.Header, late = http.StatusGatewayTimeout, http.Header{"Location": {again.Location()}}, false
		}
	})
	kiln(t, "add", l.url, file, "--proof", "--key", l.key).printsExactly("0\n")
	kiln(t, "verify", file, "--key", l.key).prints("tree size  1")
}

func TestAddKnowsTheLeavesOfAPublicEventsLog(t *testing.T) {
	l := startFronted(t, "kind: events, writers: anyone")
	file := scratchFile(t, "file", "body")
	var report addReport
	kiln(t, "add", l.url, file, "--proof", "--key", l.key, "--json").decode(&report)
	kiln(t, "verify", file, "--key", l.key).prints("index      0")
	if want := fmt.Sprintf("%x", l.Get("demo/tile/0/000.p/1").Want(200)); report.LeafHash != want {
		t.Errorf("the leaf hash is %s, and the tile has %s", report.LeafHash, want)
	}
}

func TestALostBatchOfEventsIsSettledByTheTokenThatSentIt(t *testing.T) {
	t.Parallel()
	writers := strings.TrimSuffix(membersWith("old", "old"), "]") + ", " + membersWith("new", "new")[1:]
	l := startFronted(t, "kind: events, writers: "+writers+", readers: "+membersWith("auditor", readerSecret))
	lines := scratchFile(t, "lines", "a\nb\n")
	add := func(token string) result {
		return kiln(t, "add", l.url, "--lines", "--state", lines+".state", lines, "--token-file", scratchFile(t, "token", token))
	}
	l.altering(func(r *http.Request, a *logtest.Answer) {
		if r.Method == http.MethodPost {
			a.Status = http.StatusNotImplemented
		}
	})
	add("old").says(1, "may still be logged")
	l.altering(nil)
	must.Write(t, lines, "a\nb\nc\n")
	add("new").says(1, "another token", "--in-doubt")
	add("old").printsExactly("0\n1\n2\n")
}

// staleAbout hides the log's limit from log.json, and counts the batches refused for it.
func (l *frontedLog) staleAbout(stale bool) (refused *int) {
	refused = new(int)
	l.altering(func(r *http.Request, a *logtest.Answer) {
		if stale && strings.HasSuffix(r.URL.Path, "/log.json") {
			a.Body = bytes.ReplaceAll(a.Body, []byte("max_batch_entries"), []byte("unknown"))
		}
		if a.Status == http.StatusRequestEntityTooLarge {
			*refused++
		}
	})
	return refused
}

func TestBatchesFitTheLog(t *testing.T) {
	for _, stale := range []bool{false, true} {
		for _, flags := range [][]string{nil, {"--state", filepath.Join(t.TempDir(), "state")}} {
			l := startFronted(t, "writers: anyone, dedup: false, max_batch_entries: 7")
			refused := l.staleAbout(stale)
			kiln(t, append([]string{"add", l.url, "--lines", scratchFile(t, "lines", countTo(30))}, flags...)...).printsExactly(countTo(30))
			if want := map[bool]int{true: 1}[stale]; *refused != want {
				t.Errorf("with a stale log.json (%t) and %q, %d batches were refused", stale, flags, *refused)
			}
			kiln(t, "get", l.url, "29", "--key", l.key).printsExactly("29")
		}
	}
	l := startFronted(t, "writers: anyone, dedup: false, max_batch_entries: 3, max_entry_bytes: 4")
	l.staleAbout(true)
	lines := scratchFile(t, "lines", countTo(8)+"too long\n"+countTo(5))
	if r := kiln(t, "add", l.url, "--lines", lines).says(1, "lines:9"); r.stdout != countTo(8) {
		t.Errorf("the lines before the long one gave %q", r.stdout)
	}
	kiln(t, "add", l.url, "--lines", "--skip-bad", "--parallel", "4", lines).says(0, "Added 13 entries", "1 bad line")
	kiln(t, "status", l.url).prints("tree size  21")
}

func TestABatchFromBeforeALowerLimitIsLoggedOnce(t *testing.T) {
	t.Parallel()
	l := startFronted(t, "writers: anyone, dedup: false, max_batch_entries: 4")
	lines := scratchFile(t, "lines", countTo(10))
	add := []string{"add", l.url, "--lines", "--state", lines + ".state", lines}
	l.altering(func(r *http.Request, a *logtest.Answer) {
		if a.Body = bytes.ReplaceAll(a.Body, []byte("max_batch_entries"), []byte("unknown")); r.Method == http.MethodPost {
			a.Status = http.StatusNotImplemented
		}
	})
	kiln(t, add...).says(1, "may still be logged")
	l.altering(nil)
	kiln(t, add...).says(1, "max_batch_entries", "--in-doubt")
	kiln(t, append(add, "--in-doubt", "resend")...).printsExactly(countTo(10))
}

func TestBatchesOfEventsLeaveRoomForTheirHeaders(t *testing.T) {
	t.Parallel()
	l := startFronted(t, "kind: events, writers: "+membersWith(strings.Repeat("w", 60), writerSecret))
	line := strings.Repeat("x", 850) + "\n"
	lines := scratchFile(t, "lines", strings.Repeat(line, 5000))
	kiln(t, "add", l.url, "--lines", lines, "--token-file", scratchFile(t, "token", writerSecret)).prints("\n4999\n")
}

func TestAFullDayIsReportedAtOnce(t *testing.T) {
	l := startFronted(t, "writers: anyone, daily_entries: 5")
	posts := 0
	l.altering(func(_ *http.Request, a *logtest.Answer) {
		if a.Status == http.StatusTooManyRequests {
			// So near midnight, a retry would be within the command's patience.
			posts++
			a.Header.Set("Retry-After", "2")
		}
	})
	lines := scratchFile(t, "lines", countTo(6))
	kiln(t, "add", l.url, "--lines", "--state", lines+".state", lines).says(1, "daily_entries is 5", "takes more in 2s", "carries on").hides("may still")
	if posts != 1 {
		t.Errorf("the batch was sent %d times", posts)
	}
}
