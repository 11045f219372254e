//go:build e2e

package wire

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAResponseThatDripsIsReportedAndGivenUp(t *testing.T) {
	t.Parallel()
	l := folderlog.New(t).Grow(1, folderlog.Numbered)
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/checkpoint" {
			http.ServeFile(w, r, l.Dir+r.URL.Path)
			return
		}
		for r.Context().Err() == nil {
			_, _ = w.Write([]byte("x"))
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Second)
		}
	})
	var stderr strings.Builder
	get := command(t, logtest.Build(t), nil, "get", url, "0", "--key", must.Write(t, t.TempDir()+"/key", l.Key))
	get.Stderr = &stderr
	must.OK(t, get.Start())
	defer time.AfterFunc(time.Minute, func() { _ = get.Process.Kill() }).Stop()
	_ = get.Wait()
	if said := stderr.String(); get.ProcessState.ExitCode() != 1 || !strings.Contains(said, "still trying") || !strings.Contains(said, "under 16 KiB in 10s") {
		t.Errorf("get ended with %v, and said %q", get.ProcessState, said)
	}
}
