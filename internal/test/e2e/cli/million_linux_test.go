//go:build e2e

package cli

import (
	"bufio"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAMillionLinesAreLoggedOnceInBoundedMemoryAcrossACrash(t *testing.T) {
	t.Parallel()
	const lines, maxKiB = 1_000_000, 80 << 10
	// The input, 100 MB, is larger than the memory that add may use.
	line := func(i int) string { return fmt.Sprintf("%0100d", i) }
	dir, address := t.TempDir(), must.FreeAddress(t)
	url := "http://" + address + "/logs/demo"
	sh(t, dir, `echo 'logs: {demo: {origin: example.com/demo, writers: anyone, dedup: false}}' > logs.yaml`)
	const server = `kiln serve --listen "$1"`
	kill := serve(t, dir, server, address)

	add := exec.CommandContext(t.Context(), installed, "add", url, "--lines")
	var stderr strings.Builder
	add.Stderr = &stderr
	stdin, _ := add.StdinPipe()
	stdout, _ := add.StdoutPipe()
	must.OK(t, add.Start())
	go func() {
		w := bufio.NewWriter(stdin)
		for i := range lines {
			fmt.Fprintln(w, line(i))
		}
		w.Flush()
	}()

	lineAt, answers := map[int]int{}, bufio.NewScanner(stdout)
	for i := range lines {
		answers.Scan()
		index, err := strconv.Atoi(answers.Text())
		if err != nil {
			t.Fatalf("line %d got %q: %v: %s", i, answers.Text(), add.Wait(), &stderr)
		}
		if lineAt[index] = i; index != i {
			t.Fatalf("line %d got the index %d", i, index)
		}
		if i == lines/3 || i == 2*lines/3 {
			kill()
			kill = serve(t, dir, server, address)
		}
	}
	// With its input still open, add is still there to be measured.
	peak, err := logtest.PeakMemory(add)
	if t.Logf("add peaked at %d KiB", peak>>10); err != nil || peak>>10 > maxKiB {
		t.Errorf("add may use %d KiB (%v)", maxKiB, err)
	}
	stdin.Close()
	if answers.Scan() || add.Wait() != nil || len(lineAt) != lines {
		t.Fatalf("add gave %d distinct indexes, and ended with %v: %s", len(lineAt), add.ProcessState, &stderr)
	}

	entries := sh(t, dir, `kiln keys demo > demo.vkey; kiln tail "$1" --key demo.vkey --from 0 --once`, url)
	index := 0
	for entry := range strings.Lines(entries) {
		if want := fmt.Sprintf("%d\t%s\n", index, line(lineAt[index])); entry != want {
			t.Fatalf("the log has %q, and add promised %q", entry, want)
		}
		index++
	}
	if index != lines {
		t.Errorf("the log has %d entries", index)
	}
}
