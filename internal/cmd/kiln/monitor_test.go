//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// byUser gives each hundredth entry to ann, with text that a shell would run.
func byUser(index int64) []byte {
	switch {
	case index == 7:
		return []byte(`{"user": "ann"`)
	case index%100 == 0:
		return []byte(`{"user": "ann", "note": "'; touch planted; $(touch planted)"}`)
	}
	return fmt.Appendf(nil, `{"user": "u%d"}`, index)
}

func indexesIn(lines string) (indexes []string) {
	for line := range strings.Lines(lines) {
		index, _, _ := strings.Cut(strings.TrimPrefix(strings.Replace(line, ",", "\t", 1), `{"index":`), "\t")
		indexes = append(indexes, index)
	}
	return indexes
}

func wantIndexes(t *testing.T, lines, want string) {
	t.Helper()
	if got := indexesIn(lines); !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("got the entries %v, want %s", got, want)
	}
}

func TestTailTakesEachMatchOnceAndMovesOnOnlyAfterItsCommand(t *testing.T) {
	l, dir := folderlog.New(t), t.TempDir()
	l.Grow(300, func(i int64) []byte {
		if i == 7 {
			return []byte("{}") // An undecided entry has a test of its own.
		}
		return byUser(i)
	})
	monitor := func(command string) result {
		return kiln(t, "tail", l.Dir, "--key", l.Key, "--once", "--from", "0", "--state", dir+"/state",
			"--match", "user=ann", "--match", "user=u299", "--exec", "cd '"+dir+"' && "+command)
	}
	// The second match is refused, once.
	r := monitor(`if [ -f seen ]; then echo no pager; exit 3; fi; cat >> seen`).says(1, "failed on entry 100", "exit status 3", "no pager")
	wantIndexes(t, r.stdout, "0 100")
	wantIndexes(t, monitor("cat >> seen").prints().stdout, "100 200 299")
	monitor("false").printsExactly("")
	l.Grow(450, byUser).Remove("tile/entries/000")
	monitor("cat >> seen").prints()

	seen := fileText(t, dir+"/seen")
	wantIndexes(t, seen, "0 100 200 299 300 400")
	if first, _, _ := strings.Cut(seen, "\n"); string(must.Decode[entryReport](t, []byte(first)).Entry) != string(byUser(0)) {
		t.Errorf("the command was given %s", first)
	}
	if _, err := os.Stat(dir + "/planted"); err == nil {
		t.Error("an entry's text was run")
	}
}

func TestAnInterruptedCommandKeepsItsEntryAndOneRunItsState(t *testing.T) {
	l, dir := folderlog.New(t).Grow(101, byUser), t.TempDir()
	args := []string{"tail", l.Dir, "--key", l.Key, "--state", dir + "/state", "--match", "user=ann"}
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan result)
	go func() {
		ended <- kilnWith(ctx, t, "", append(args, "--exec", "touch '"+dir+"/began'; exec sleep 600")...)
	}()
	must.Eventually(t, "the command began", func() bool { _, err := os.Stat(dir + "/began"); return err == nil })
	kiln(t, append(args, "--once")...).says(1, "another run is using")
	interrupt()
	(<-ended).says(0, "Starting at entry 91", "Watching for user=ann: that field of a JSON entry")
	wantIndexes(t, kiln(t, append(args, "--once")...).prints().stdout, "100")
}

func TestTailKeepsEvidenceOfAForkOrARollback(t *testing.T) {
	l, state := folderlog.New(t).Grow(3, byUser), t.TempDir()+"/state"
	monitor := func(dir string) result { return kiln(t, "tail", dir, "--key", l.Key, "--once", "--state", state) }
	old := l.Read("checkpoint")
	wantIndexes(t, monitor(l.Dir).prints().stdout, "0 1 2")
	wantIndexes(t, monitor(l.Grow(5, byUser).Dir).prints().stdout, "3 4")
	kept, newest := fileText(t, state), l.Read("checkpoint")

	fork := folderlog.New(t).Grow(4, byUser).Grow(9, folderlog.Numbered)
	wantIndexes(t, monitor(fork.Dir).says(1, "fork", "evidence").stdout, "")
	l.Write("checkpoint", old)
	monitor(l.Dir).says(1, "rollback", "size 5", "size 3")
	for pattern, want := range map[string]string{"": kept, ".5-*": string(newest), ".9-*": string(fork.Read("checkpoint")), ".3-*": string(old)} {
		if paths, _ := filepath.Glob(state + pattern); len(paths) != 1 || fileText(t, paths[0]) != want {
			t.Errorf("state%s is %v, and should be the one file\n%s", pattern, paths, want)
		}
	}

	l.Write("checkpoint", newest)
	must.Write(t, state, "\ufeff"+strings.ReplaceAll(kept, "\n", "\r\n"))
	monitor(l.Dir).printsExactly("")
	kiln(t, "audit", l.Dir, "--key", l.Key, "--state", state).says(1, "a file of its own")
	for text, want := range map[string]string{
		string(newest): "isn't a state that tail kept",
		strings.Replace(kept, "next 5", "next -5", 1): "is damaged",
		strings.Replace(kept, "v1", "v2", 1):          "newer Kiln",
		strings.Replace(kept, "\n5\n", "\n6\n", 1):    "can't be used",
	} {
		must.Write(t, state, text)
		if monitor(l.Dir).says(1, want); fileText(t, state) != text {
			t.Errorf("a state that was refused with %q was changed", want)
		}
	}
}

func TestAMonitorThatCouldNeverMatchIsRefused(t *testing.T) {
	l := folderlog.New(t).Grow(1, byUser)
	for flag, want := range map[string]string{"--match=ann": "FIELD=VALUE", "--match=sha256=ab": "64 hex digits"} {
		kiln(t, "tail", l.Dir, "--key", l.Key, "--once", flag).says(2, want)
	}
}

func TestAFirstRunKeepsItsCursorBeforeItsFirstCommand(t *testing.T) {
	l, dir := folderlog.New(t).Grow(101, byUser), t.TempDir()
	args := []string{"tail", l.Dir, "--key", l.Key, "--once", "--match", "user=ann", "--state"}
	// The command copies what a crash at that moment would leave.
	kiln(t, append(args, dir+"/state", "--exec", "cd '"+dir+"'; cp state crashed; exit 1")...).says(1, "failed on entry 100")
	l.Grow(150, byUser)
	wantIndexes(t, kiln(t, append(args, dir+"/crashed")...).prints().stdout, "100")
}
