//go:build e2e

package cli

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// followWithStops is follow for a page that says when to stop its server.
func followWithStops(t *testing.T, page string) (stdout string) {
	dir, address := t.TempDir(), must.FreeAddress(t)
	for part := range strings.SplitSeq(string(must.Read(t, must.Root(t), page)), "Stop the server") {
		// A server ends with the test that started it.
		if !t.Run("part", func(t *testing.T) { stdout += followText(t, part, dir, address) }) {
			t.FailNow()
		}
	}
	return stdout
}

func TestTheMoveGuideWorksAsWritten(t *testing.T) {
	wantIn(t, followWithStops(t, "docs/guides/move.md"), "Sealed at size 3", "Imported.", "\n1\n3\nOK: checked 1 new entry. The log is consistent with its checkpoint of size 3.")
}

func TestTheBackupGuideWorksAsWritten(t *testing.T) {
	wantIn(t, followWithStops(t, "docs/guides/backup.md"), "Recovered.", "Adopted.", "\n2\nOK: checked 1 new entry. The log is consistent with its checkpoint of size 2.",
		"Imported.", "\n3\nOK: checked 1 new entry. The log is consistent with its checkpoint of size 3.")
}

func TestAMillionEntriesAreCopiedInConstantMemoryAcrossKills(t *testing.T) {
	const million = 1_000_000
	// The log, over 100 MB, is larger than the memory that copy may use.
	entry := func(index int64) []byte { return fmt.Appendf(nil, "%0100d", index) }
	log, dir := folderlog.New(t), filepath.Join(t.TempDir(), "copy")
	var bundles, stopAt atomic.Int64
	reached := make(chan struct{})
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/tile/entries/") && bundles.Add(1) == stopAt.Load() {
			reached <- struct{}{}
			<-r.Context().Done()
			return
		}
		http.FileServer(http.Dir(log.Dir)).ServeHTTP(w, r)
	})
	// killAfter returns the peak memory of a copy that is killed after so many bundles.
	killAfter := func(n int64) int64 {
		stopAt.Store(bundles.Load() + n)
		cmd := exec.CommandContext(t.Context(), installed, "copy", url, dir, "--key", log.Key)
		must.OK(t, cmd.Start())
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		select {
		case <-reached:
		case err := <-ended:
			t.Fatalf("copy ended before bundle %d: %v", n, err)
		}
		peak, _ := logtest.PeakMemory(cmd) // It is 0 on a system that doesn't tell.
		must.OK(t, cmd.Process.Kill())
		<-ended
		wantIn(t, sh(t, dir, `kiln audit . --key "$1"`, log.Key), "OK: checked 1,000 entries")
		return peak
	}

	log.Grow(1000, entry)
	sh(t, t.TempDir(), `kiln copy "$@"`, url, dir, "--key", log.Key)
	log.Grow(million, entry)
	early := killAfter(300)
	killAfter(1)
	late := killAfter(3400)
	if t.Logf("copy peaked at %d KiB after 300 bundles, and at %d KiB after 3,700", early>>10, late>>10); late > 64<<20 || late > early+16<<20 {
		t.Error("its memory grows with the log")
	}
	stopAt.Store(0)
	wantIn(t, sh(t, dir, `kiln copy "$1" . --key "$2"; kiln audit . --key "$2"`, url, log.Key), "copied 999,000 new entries", "OK: checked 1,000,000 entries")
	if n := bundles.Load(); n > million/256+200 {
		t.Errorf("the runs fetched %d bundles in all, and the log has %d", n, million/256+1)
	}
	// Apart from the first size's partial tiles, the copy is the log, byte for byte.
	must.OK(t, os.RemoveAll(filepath.Join(dir, ".kiln-copy")))
	sh(t, dir, `diff -r -x 003.p -x 000.p . "$1"`, log.Dir)
}
