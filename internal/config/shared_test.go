package config_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	listed "github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// Settings of a log that name one of the files of [sharedFiles].
const (
	sharedPolicy = "witnesses: witnesses.policy"
	sharedRoots  = "kind: ct, ct: {roots: roots.pem}"
)

// sharedFiles returns a folder with a policy and a roots file of about 512 KiB each.
func sharedFiles(t testing.TB) string {
	comments := strings.Repeat("# "+strings.Repeat("-", 61)+"\n", 1<<13)
	key := witnesstest.New("example.com/w", checkpoint.Ed25519).VerifierKey()
	return must.Dir(t, map[string][]byte{
		"witnesses.policy": []byte(comments + "witness w " + key + " https://example.com/w\nquorum w\n"),
		"roots.pem":        append([]byte(comments), testca.New("shared", time.Now()).RootPEM()...),
	})
}

// manyLogs returns a config of n logs, which have the same settings.
func manyLogs(n int, settings string) []byte {
	text := []byte("logs:\n")
	for i := range n {
		text = fmt.Appendf(text, "  log%d: {origin: example.com/%[1]d, writers: anyone, %s}\n", i, settings)
	}
	return text
}

func TestAFileThatLogsShareIsParsedOnce(t *testing.T) {
	path := filepath.Join(sharedFiles(t), "logs.yaml")
	allocated := func(logs int, settings string) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must.Get(config.Parse(path, manyLogs(logs, settings), listed.All()))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	for _, settings := range []string{sharedPolicy, sharedRoots} {
		if one, many := allocated(1, settings), allocated(50, settings); many > 2*one {
			t.Errorf("with %s, one log takes %d bytes to load, and 50 take %d", settings, one, many)
		}
	}

	c := must.Get(config.Parse(path, append(manyLogs(1, sharedPolicy), "  b: {origin: b, writers: anyone, witnesses: ./witnesses.policy}"...), listed.All()))
	if c.Logs[0].Witnesses == nil || c.Logs[0].Witnesses != c.Logs[1].Witnesses {
		t.Error("two spellings of one path didn't give one policy")
	}
}

func TestAMistakeInASharedFileIsReportedOnce(t *testing.T) {
	path := filepath.Join(must.Dir(t, map[string][]byte{"witnesses.policy": []byte("quorum nobody\n"), "roots.pem": []byte("none\n")}), "logs.yaml")
	for _, settings := range []string{sharedPolicy, sharedRoots, "witnesses: missing.policy"} {
		_, one := config.Parse(path, manyLogs(1, settings), listed.All())
		_, many := config.Parse(path, manyLogs(3, settings), listed.All())
		if one == nil || many == nil || one.Error() != many.Error() {
			t.Errorf("one log gave %v, and three gave %v", one, many)
		}
	}

	// A file that is good for one use is still checked for another.
	_, err := config.Parse(filepath.Join(sharedFiles(t), "logs.yaml"), manyLogs(1, sharedPolicy+", kind: ct, ct: {roots: witnesses.policy}"), listed.All())
	must.Fail(t, err, "BEGIN CERTIFICATE")
}

func BenchmarkLoadLogsThatShareFiles(b *testing.B) {
	path := filepath.Join(sharedFiles(b), "logs.yaml")
	for _, logs := range []int{1, 250, 500, 1000} {
		b.Run(fmt.Sprint(logs), func(b *testing.B) {
			text := manyLogs(logs, sharedPolicy+", "+sharedRoots)
			b.ReportAllocs()
			for b.Loop() {
				must.Get(config.Parse(path, text, listed.All()))
			}
		})
	}
}
