//go:build e2e

package serve

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestThirtyLogsWithABacklogEachDrainWithinAGibibyte(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how much memory a process has held")
	}
	const logs, tickets, each = 30, 9, 4000
	binary, dir, config := logtest.Build(t), t.TempDir(), "logs:\n"
	for i := range logs {
		config += fmt.Sprintf("  l%d: {origin: l%[1]d, writers: anyone, dedup: false}\n", i)
	}
	must.Write(t, filepath.Join(dir, "logs.yaml"), config)
	logtest.ServeFor(t, binary, dir).Kill()
	db := must.Get(local.Open(filepath.Join(dir, ".kiln"), logtest.Quiet(), local.Hooks{}))
	entries := strings.SplitAfterN(strings.Repeat(strings.Repeat("x", 1023)+".", each), ".", each)
	for i := range logs * tickets {
		logtest.Rig{T: t, Store: db.Store(), LogName: fmt.Sprint("l", i%logs)}.Enqueue(entries...)
	}
	must.OK(t, db.Close())

	p := logtest.ServeFor(t, binary, dir)
	for i := range logs {
		must.Eventually(t, "the backlog is logged", func() bool {
			return logtest.At(t, p.URLs[fmt.Sprint("l", i)]).Get("status").Check(200, fmt.Sprintf(`"size":%d,`, tickets*each)) == nil
		})
	}
	peak := must.Get(p.PeakMemory())
	if t.Logf("the peak of memory was %d MiB", peak>>20); peak > 1<<30 {
		t.Fail()
	}
}
