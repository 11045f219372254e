//go:build unix

package lambda_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// standInGo does to the streams and to the output file what the two go commands
// of a build do, in no time.
const standInGo = `#!/bin/sh
[ "$1" = env ] && exit
[ "$1" = run ] && { echo "warning: an open log" >&2; cd "$ARTIFACTS_DIR" && mkdir ca && : > ca/roots.pem; exit; }
while [ "$1" != -o ]; do shift; done
: > "$2" && chmod +x "$2"
`

// The SAM CLI drops the standard error of a build that succeeds, and adds no
// execute permission to a file that it zips.
func TestABuildShowsItsWarningsAndRunsAsAnotherUserWhateverTheUmask(t *testing.T) {
	if _, err := exec.LookPath("make"); err != nil {
		t.Skip("make isn't installed")
	}
	bin, into := t.TempDir(), t.TempDir()
	must.OK(t, os.WriteFile(filepath.Join(bin, "go"), []byte(standInGo), 0o700))
	build := exec.Command("sh", "-c", "umask 077; make --silent build-"+awstest.AddEntry)
	build.Dir, build.Env = must.Root(t), append(os.Environ(), "ARTIFACTS_DIR="+into, "PATH="+bin+":"+os.Getenv("PATH"))
	shown, err := build.Output()
	if must.OK(t, err); !strings.Contains(string(shown), "warning: an open log") {
		t.Errorf("standard output lacks the warning: %q", shown)
	}
	for name, want := range map[string]os.FileMode{"bootstrap": 0o755, "ca": 0o755, "ca/roots.pem": 0o644} {
		info, err := os.Stat(filepath.Join(into, name))
		if must.OK(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}
