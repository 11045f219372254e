package logtest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/must"
)

// Build returns the path of a kiln binary, built as a release is. If
// KILN_TEST_BINARY is set, it returns that path and builds nothing.
func Build(t testing.TB) string {
	t.Helper()
	if binary := os.Getenv("KILN_TEST_BINARY"); binary != "" {
		if !filepath.IsAbs(binary) {
			t.Fatalf("KILN_TEST_BINARY is %q; give an absolute path, as each test runs in a folder of its own", binary)
		}
		t.Logf("running %s, which KILN_TEST_BINARY names", binary)
		return binary
	}
	binary := filepath.Join(t.TempDir(), "kiln")
	Output(t, build(binary))
	return binary
}

func build(binary string) *exec.Cmd {
	cmd := exec.Command("go", "build", "-trimpath", "-o", binary, "github.com/kiln-log/kiln/internal/cmd/kiln")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}

// WithBinary is [Build] for all of a package's tests, which it then runs.
func WithBinary(m *testing.M, binary *string) {
	if *binary = os.Getenv("KILN_TEST_BINARY"); *binary == "" {
		dir := must.Get(os.MkdirTemp("", "kiln-binary-"))
		defer os.RemoveAll(dir)
		*binary = filepath.Join(dir, "kiln")
		if out, err := build(*binary).CombinedOutput(); err != nil {
			panic(fmt.Sprintf("%v: %s", err, out))
		}
	}
	m.Run()
}

// Output runs a command that must succeed, and returns its stdout.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v\nstdout: %.2000s\nstderr: %s", cmd, err, out, &stderr)
	}
	return string(out)
}

// A Process is a running kiln serve, as it described itself.
type Process struct {
	// URLs and Keys hold each log's URL and first verifier key, by its name.
	URLs, Keys map[string]string

	cmd    *exec.Cmd
	stderr bytes.Buffer
}

// Serve runs the binary in a folder, on a free loopback port, and returns once
// it listens. The folder's logs.yaml and .kiln are its config and its data,
// unless flags say otherwise.
func Serve(binary, dir string, flags ...string) (*Process, error) {
	cmd := exec.Command(binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Dir = dir
	return ServeWith(cmd)
}

// ServeWith is [Serve] for any command that runs kiln serve.
func ServeWith(cmd *exec.Cmd) (*Process, error) {
	p := &Process{URLs: map[string]string{}, Keys: map[string]string{}, cmd: cmd}
	p.cmd.Stderr = &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(time.Minute, func() { _ = p.cmd.Process.Kill() }).Stop()
	var log string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		label, value, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		switch value = strings.TrimSpace(value); {
		case label == "Log":
			log = value
		case label == "url":
			p.URLs[log] = value
		case label == "key" && p.Keys[log] == "":
			p.Keys[log] = value
		case label == "Listening":
			return p, nil
		}
	}
	return nil, errors.Join(errors.New("kiln serve didn't start"), p.wait())
}

// ServeFor is [Serve] for a test, which kills the process when it ends.
func ServeFor(t testing.TB, binary, dir string, flags ...string) *Process {
	t.Helper()
	p, err := Serve(binary, dir, flags...)
	must.OK(t, err)
	t.Cleanup(func() { p.Kill() })
	return p
}

func (p *Process) wait() error {
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, p.stderr.Bytes())
	}
	return nil
}

// Kill is kill -9. It returns what the process wrote to stderr, and does no harm
// to one that has ended.
func (p *Process) Kill() (stderr string) {
	_ = p.cmd.Process.Kill()
	_ = p.wait()
	return p.stderr.String()
}

// Signal sends one.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop sends a signal, and fails unless the process then exits with status 0.
func (p *Process) Stop(signal os.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil {
		return err
	}
	return p.wait()
}

// PeakMemory returns the most bytes that the process has had resident.
func (p *Process) PeakMemory() (int64, error) { return PeakMemory(p.cmd) }

// PeakMemory returns the most bytes that a command has had resident. It needs Linux.
func PeakMemory(cmd *exec.Cmd) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}

// Background starts a program, and returns what kills it and gives its output. The end of the
// test kills it too, and after a failure logs that output.
func Background(t testing.TB, cmd *exec.Cmd) (kill func() string) {
	t.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; run this with make e2e, after .ci/tools", err)
	}
	kill = sync.OnceValue(func() string {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return output.String()
	})
	t.Cleanup(func() {
		if said := kill(); t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), said[max(0, len(said)-4000):])
		}
	})
	return kill
}
