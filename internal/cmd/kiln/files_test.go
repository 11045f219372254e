//go:build unix

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// useUmask sets the umask of the whole process, so its test can't be a parallel one.
func useUmask(t *testing.T, mask int) {
	was := syscall.Umask(mask)
	t.Cleanup(func() { syscall.Umask(was) })
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	if got := must.Get(os.Stat(path)).Mode().Perm(); got != want {
		t.Errorf("%s has the mode %v, want %v", filepath.Base(path), got, want)
	}
}

func TestSavedFilesObeyTheUmask(t *testing.T) {
	s := logtest.Start(t, logtest.Options{Config: `logs:
  demo: {origin: example.com/demo, writers: anyone, search: {}}
  sigs: {origin: sigs.example.com, writers: anyone, kind: rekor}`})
	url, key := s.LogURL("demo"), "--key="+s.Keys("demo")[0]
	kilnWith(t.Context(), t, "entry", "add", url).prints()
	awaitIndex(t, s, 1)
	for mask, want := range map[int]fs.FileMode{0o022: 0o644, 0o027: 0o640, 0o077: 0o600} {
		useUmask(t, mask)
		t.Chdir(t.TempDir())
		must.Write(t, "./entry", "entry")
		kiln(t, "add", url, "entry", "--proof").prints()
		kiln(t, "add", url, "entry", "--state", "add.state").prints()
		kiln(t, "audit", url, key, "--state", "audit.state").prints()
		kiln(t, "tail", url, key, "--state", "tail.state", "--once").prints()
		kiln(t, "search", url, "name=a", key, "--save-statement", "statement").prints()
		kiln(t, "setup", s.LogURL("sigs")).prints()
		for _, name := range []string{"entry" + proofSuffix, "add.state", "audit.state", "audit.state.index", "tail.state", "statement", "trusted_root.json"} {
			wantMode(t, name, want)
		}
	}
}

func TestSavingAFileAgainOpensItToNobodyNew(t *testing.T) {
	useUmask(t, 0o022)
	url, _ := startDemoLog(t, "writers: anyone")
	file := scratchFile(t, "entry", "entry")
	kiln(t, "add", url, file, "--proof").prints()
	must.OK(t, os.Chmod(file+proofSuffix, 0o600))
	kiln(t, "add", url, file, "--proof").prints()
	wantMode(t, file+proofSuffix, 0o600)
}

func TestOnlyItsOwnerCanReadAProofFromAPrivateLog(t *testing.T) {
	useUmask(t, 0o022)
	l, file := startPrivate(t, "kind: events"), scratchFile(t, "merger.pdf", "terms")
	t.Setenv(tokenVariable, writerSecret)
	kiln(t, "add", l.url, file, "--digest", "--proof").prints()
	wantMode(t, file+proofSuffix, 0o600)
}
