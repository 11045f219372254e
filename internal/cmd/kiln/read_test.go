package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

func TestAnotherProjectsLogIsReadFromAFolderAndOverHTTP(t *testing.T) {
	const key = "example.com/log/testdata+33d7b496+AeHTu4Q3hEIMHNqc6fASMsq3rKNx280NI+oO5xCFkkSx"
	dir := filepath.Join(t.TempDir(), "tlog-15")
	must.OK(t, os.CopyFS(dir, os.DirFS(must.Testdata(t, "tlog-15"))))
	serverURL := must.Serve(t, http.FileServer(http.Dir(dir)).ServeHTTP)
	for _, log := range []string{dir, serverURL} {
		kiln(t, "audit", log, "--key", key).prints("15 entries", "rKbDipCvhuX1GZ7g5BBe8sA6BbJ7ja/1nk427v383cs=")
		kiln(t, "status", log).prints("example.com/log/testdata", "15")
		for i, entry := range strings.Fields("one two three four five six seven eit nain ten ileven twelf threeten fourten fivten") {
			kiln(t, "get", log, strconv.Itoa(i), "--key", key).printsExactly(entry)
			file := scratchFile(t, "entry", entry)
			proof := kiln(t, "prove", log, file).prints().stdout
			kiln(t, "prove", log, "--index", strconv.Itoa(i), "--key", key).printsExactly(proof)
			must.Write(t, file+".tlog-proof", proof)
			kiln(t, "verify", file, "--key", key).prints(fmt.Sprintf("index      %d\n", i), "tree size  15", "signed by  example.com/log/testdata+33d7b496")
		}
	}
	for _, path := range []string{"checkpoint", "tile/0/000.p/15", "tile/entries/000.p/15"} {
		eachChangedByte(t, filepath.Join(dir, path), func() { kiln(t, "audit", dir, "--key", key).says(1, "bad ", path) })
	}
}

// eachChangedByte calls check with each byte of a file changed in turn.
func eachChangedByte(t *testing.T, path string, check func()) {
	t.Helper()
	original := fileText(t, path)
	for i := range len(original) {
		changed := []byte(original)
		changed[i] ^= 1
		must.Write(t, path, string(changed))
		check()
	}
	must.Write(t, path, original)
}

func TestNoCommandShowsWhatAChangedFileSays(t *testing.T) {
	l := folderlog.New(t)
	kiln(t, "audit", l.Dir, "--key", l.Key).prints("0 entries")
	kiln(t, "get", l.Dir, "0", "--key", l.Key).says(1, "it is empty")
	l.Grow(3, folderlog.Numbered)
	eachChangedByte(t, l.Dir+"/checkpoint", func() { kiln(t, "audit", l.Dir, "--key", l.Key).says(1, "bad checkpoint") })
	for path, want := range map[string]string{"tile/0/000.p/3": "bad tile tile/0/000.p/3", "tile/entries/000.p/3": "bad entry 0 in tile/entries/000.p/3"} {
		undo := l.Flip(path, 5)
		for _, args := range [][]string{{"audit"}, {"get", "0"}, {"tail"}} {
			if r := kiln(t, append([]string{args[0], l.Dir, "--key", l.Key}, args[1:]...)...).says(1, want); r.stdout != "" {
				t.Errorf("%s printed %q", args[0], r.stdout)
			}
		}
		undo()
	}
	// Even with no key, a proof must lead to the checkpoint's root.
	l.Flip("tile/0/000.p/3", 40)
	kiln(t, "prove", l.Dir, "--index", "0").says(1, "bad tile tile/0/000.p/3")
}

func TestOnlyTheKeyGivenIsTrusted(t *testing.T) {
	l := folderlog.New(t).Grow(3, folderlog.Numbered)
	private, wrong, err := note.GenerateKey(strings.NewReader(strings.Repeat("k", 32)), folderlog.Origin)
	must.OK(t, err)
	l.Write("log.json", fmt.Appendf(nil, `{"kind":"bytes","keys":[%q]}`, l.Key))
	file := scratchFile(t, "entry", "entry 1")
	must.Write(t, file+".tlog-proof", kiln(t, "prove", l.Dir, file).prints().stdout)
	for _, args := range [][]string{{"audit", l.Dir}, {"get", l.Dir, "1"}, {"tail", l.Dir, "--once"}, {"prove", l.Dir, file}, {"verify", file}} {
		kiln(t, append(args, "--key", wrong)...).says(1, "no signature by")
		kiln(t, append(args, "--key", l.Key, "--origin", "example.com/other")...).says(1, "origin")
		kiln(t, append(args, "--key", wrong, "--key", l.Key)...).prints()
	}
	for _, value := range []string{private, scratchFile(t, "key", private)} {
		if r := kiln(t, "audit", l.Dir, "--key", value).says(1, "private key"); strings.Contains(r.stderr, private[len(private)-20:]) {
			t.Errorf("the error quotes the private key: %s", r.stderr)
		}
	}
	kiln(t, "audit", l.Dir, "--key", "missing.vkey").says(1, "not a file")
}

func TestAPolicyNeedsItsQuorum(t *testing.T) {
	l := folderlog.New(t).Grow(3, folderlog.Numbered)
	witness := witnesstest.New("example.com/witness", checkpoint.Ed25519)
	policy := scratchFile(t, "policy", fmt.Sprintf("log %s\nwitness w %s\nquorum w\n", l.Key, witness.VerifierKey()))
	file := scratchFile(t, "entry", "entry 1")
	commands := [][]string{{"audit", l.Dir}, {"get", l.Dir, "1"}, {"tail", l.Dir, "--once"}, {"prove", l.Dir, file}, {"verify", file}}
	must.Write(t, file+".tlog-proof", kiln(t, "prove", l.Dir, file).prints().stdout)
	for _, args := range commands {
		kiln(t, append(args, "--policy", policy)...).says(1, "too few witnesses")
	}

	signed := l.Read("checkpoint")
	l.Write("checkpoint", append(signed, witness.Cosign(signed[:strings.Index(string(signed), "\n\n")+1])...))
	must.Write(t, file+".tlog-proof", kiln(t, "prove", l.Dir, file).prints().stdout)
	for _, args := range commands {
		kiln(t, append(args, "--policy", policy, "--max-age", "1h")...).prints()
	}
	kiln(t, "verify", file, "--policy", policy).prints("witness    w (example.com/witness+")
}

func TestKeysProofsAndPoliciesWorkAsEditorsSaveThem(t *testing.T) {
	l := folderlog.New(t).Grow(3, folderlog.Numbered)
	file := scratchFile(t, "entry", "entry 1")
	proof := kiln(t, "prove", l.Dir, file).prints().stdout
	for name, save := range map[string]func(string) string{
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":              func(s string) string { return "\ufeff" + s },
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"blank lines":      func(s string) string { return "\n" + s + "\n\n" },
		"UTF-16": func(s string) string {
			saved := []byte{0xff, 0xfe}
			for _, unit := range utf16.Encode([]rune(s)) {
				saved = append(saved, byte(unit), byte(unit>>8))
			}
			return string(saved)
		},
	} {
		t.Run(name, func(t *testing.T) {
			saved := scratchFile(t, "proof", save(proof))
			kiln(t, "verify", file, "--proof", saved, "--key", scratchFile(t, "key", save("# ours\n"+l.Key+"\n"))).prints("Verified")
			kiln(t, "verify", file, "--proof", saved, "--policy", scratchFile(t, "policy", save("log "+l.Key+"\nquorum none\n"))).prints("Verified")
		})
	}
	kiln(t, "verify", file, "--key", l.Key, "--proof", scratchFile(t, "proof", strings.ReplaceAll(proof, "=\n", "= \n"))).says(1, "line 3", "space")
	kiln(t, "verify", file, "--key", l.Key, "--proof", file).says(1, "line 1 is not")
}

func TestAMonitorChecksWhatIsNewAndKeepsEvidence(t *testing.T) {
	l := folderlog.New(t).Grow(300, folderlog.Numbered)
	state := t.TempDir() + "/state"
	monitor := func(dir string) result { return kiln(t, "audit", dir, "--key", l.Key, "--state", state) }
	monitor(l.Dir).prints("300 entries")
	old := l.Read("checkpoint")
	monitor(l.Dir).prints("0 new entries")

	undo := l.Grow(600, folderlog.Numbered).Flip("tile/entries/002.p/88", 3)
	monitor(l.Dir).says(1, "bad entry 512")
	undo()
	monitor(l.Dir).prints("300 new entries")
	kept, newest := fileText(t, state), l.Read("checkpoint")

	fork := folderlog.New(t).Grow(599, folderlog.Numbered).Grow(700, func(int64) []byte { return nil })
	monitor(fork.Dir).says(1, "fork", "evidence")
	l.Write("checkpoint", old)
	monitor(l.Dir).says(1, "rollback", "size 600", "size 300")
	for pattern, want := range map[string]string{"": kept, ".600-*": string(newest), ".700-*": string(fork.Read("checkpoint")), ".300-*": string(old)} {
		if paths, _ := filepath.Glob(state + pattern); len(paths) != 1 || fileText(t, paths[0]) != want {
			t.Errorf("state%s is %v, and should be the one file\n%s", pattern, paths, want)
		}
	}

	must.Write(t, state, strings.Replace(kept, "\n600\n", "\n601\n", 1))
	monitor(fork.Dir).says(1, "state in", "can't be used")
}

func TestTailFollowsALogUntilInterruptedOrForked(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"interrupt", "fork"} {
		l := folderlog.New(t).Grow(12, folderlog.Numbered)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		r, w := io.Pipe()
		var stderr strings.Builder
		status := make(chan int, 1)
		go func() {
			status <- run(ctx, []string{"tail", l.Dir, "--key", l.Key}, nil, w, &stderr)
			w.Close()
		}()
		lines := bufio.NewScanner(r)
		expect := func(want string) {
			if lines.Scan(); lines.Text() != want {
				t.Fatalf("got the line %q, want %q", lines.Text(), want)
			}
		}
		for i := 2; i < 12; i++ {
			expect(fmt.Sprintf("%d\tentry %d", i, i))
		}
		if ending == "fork" {
			l.Write("checkpoint", folderlog.New(t).Grow(12, func(int64) []byte { return nil }).Read("checkpoint"))
			if got := <-status; got != 1 || !strings.Contains(stderr.String(), "fork") || strings.Count(stderr.String(), "— ") != 2 {
				t.Errorf("a fork gave status %d and %q", got, &stderr)
			}
			continue
		}
		l.Grow(13, func(int64) []byte { return []byte("a\n14\tforged") })
		expect("12\ta\\n14\tforged")
		if interrupt(); <-status != 0 || lines.Scan() {
			t.Errorf("Ctrl-C was not a clean stop: %q", &stderr)
		}
	}
}
