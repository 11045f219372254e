//go:build e2e

// Package cli tests the kiln program as a user gets it: installed from a clone, or
// unpacked from a release. The tests need git, make, bash, curl, tar, unzip,
// sha256sum and OpenSSL.
package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

var (
	// repository is a file:// URL of the source tree as it is now, committed or not.
	repository string
	// installed is the program that `make install` gave, in a clone that is gone.
	installed string
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "kiln-cli-")
	if err == nil {
		err = install(dir)
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

func install(dir string) error {
	source, err := filepath.Abs("../../../..")
	if err != nil {
		return err
	}
	repository, installed = "file://"+dir+"/kiln.git", dir+"/bin/kiln"
	// A make that runs these tests must not pass its settings on.
	for _, name := range []string{"MAKEFLAGS", "MAKELEVEL", "ARGS", "VERSION", "CONFIG", "KILN_TOKEN", "KILN_READ_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL"} {
		os.Unsetenv(name)
	}
	os.Setenv("GOBIN", dir+"/bin")
	os.Setenv("PATH", dir+"/bin:"+os.Getenv("PATH"))
	out, err := shell(dir, `
		git init -q --bare kiln.git
		git --git-dir=kiln.git --work-tree="$1" add -A
		git --git-dir=kiln.git --work-tree="$1" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm snapshot
		git clone -q "$2" clone
		make -C clone install
		rm -rf clone`, source, repository).CombinedOutput()
	if err != nil {
		return fmt.Errorf("installing from a clone: %w\n%s", err, out)
	}
	return nil
}

func shell(dir, script string, args ...string) *exec.Cmd {
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	return cmd
}

// sh runs a script that must succeed, and returns its stdout.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	return logtest.Output(t, shell(dir, script, args...))
}

func clone(t *testing.T) string {
	dir := t.TempDir()
	sh(t, dir, `git clone -q "$1" .`, repository)
	return dir
}

// serve starts a script that runs `kiln serve`, and waits until that listens. It
// returns what kills it, with no warning.
func serve(t *testing.T, dir, script string, args ...string) (kill func()) {
	t.Helper()
	var stderr strings.Builder
	cmd := shell(dir, script, args...)
	cmd.Stderr, cmd.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	must.OK(t, err)
	kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		// The pipe ends once every process of the group has.
		_, _ = io.Copy(io.Discard, stdout)
		_ = cmd.Wait()
	})
	t.Cleanup(kill)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "Listening on") {
			return kill
		}
	}
	kill()
	t.Fatalf("%s ended before it listened:\n%s", script, &stderr)
	return nil
}

func wantIn(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}
