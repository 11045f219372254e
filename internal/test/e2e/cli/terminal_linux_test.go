//go:build e2e

package cli

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A terminal is kiln, running on a pseudo-terminal.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	master *os.File
	shown  string
}

func onTerminal(t *testing.T, args ...string) *terminal {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must.OK(t, err)
	must.OK(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must.OK(t, err)
	master := os.NewFile(uintptr(fd), "terminal")
	t.Cleanup(func() { master.Close() })
	must.OK(t, master.SetReadDeadline(time.Now().Add(time.Minute)))
	slave, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must.OK(t, err)
	defer slave.Close()
	cmd := exec.CommandContext(t.Context(), installed, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must.OK(t, cmd.Start())
	return &terminal{t: t, cmd: cmd, master: master}
}

// await reads until a text has been shown, or to the end if the text is empty.
func (p *terminal) await(text string) *terminal {
	p.t.Helper()
	for buffer := make([]byte, 4096); text == "" || !strings.Contains(p.shown, text); {
		n, err := p.master.Read(buffer)
		p.shown += string(buffer[:n])
		if err != nil && text == "" && !os.IsTimeout(err) {
			break
		} else if err != nil {
			p.t.Fatalf("waiting for %q: %v; the terminal shows %q", text, err, p.shown)
		}
	}
	return p
}

func (p *terminal) press(keys string) *terminal {
	must.Get(p.master.WriteString(keys))
	return p
}

// ends checks the exit status, and returns all that was shown.
func (p *terminal) ends(status int) string {
	p.t.Helper()
	if p.await(""); p.cmd.Wait() != nil && status == 0 || p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("want status %d, got %v; the terminal shows %q", status, p.cmd.ProcessState, p.shown)
	}
	return p.shown
}

const ctrlC = "\x03"

func TestATerminalGetsEntriesEscaped(t *testing.T) {
	l := folderlog.New(t).Grow(1, func(int64) []byte { return []byte("a\x1b]0;title\x07\u202e\rb") })
	const want = `a\x1b]0;title\a\u202e\rb` + "\r\n"
	if got := onTerminal(t, "get", l.Dir, "0", "--key", l.Key).ends(0); got != want {
		t.Errorf("get showed %q, want %q", got, want)
	}
	onTerminal(t, "tail", l.Dir, "--key", l.Key).await("0\t" + want).press(ctrlC).ends(0)
}

func TestLongWorkShowsABarOnATerminalOnlyAndCtrlCStopsIt(t *testing.T) {
	l := folderlog.New(t).Grow(512, folderlog.Numbered)
	l.Write("log.json", []byte(`{"kind":"bytes"}`))
	serverURL := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		speed, path, _ := strings.Cut(r.URL.Path[1:], "/")
		if path == "tile/entries/000" {
			time.Sleep(500 * time.Millisecond)
		} else if path == "tile/entries/001" && speed == "stuck" {
			<-r.Context().Done()
		}
		http.ServeFile(w, r, l.Dir+"/"+path)
	})

	state := t.TempDir() + "/state"
	shown := onTerminal(t, "audit", serverURL+"/stuck", "--key", l.Key, "--state", state).await(" 50% [####").press(ctrlC).ends(1)
	if _, err := os.Stat(state); err == nil || !strings.HasSuffix(shown, " \rkiln: interrupted\r\n") {
		t.Errorf("an interrupted audit kept its state, or left its bar: %q", shown)
	}
	if got := sh(t, ".", `kiln audit "$1" --key "$2" 2>&1`, serverURL+"/slow", l.Key); !strings.HasPrefix(got, "OK: checked 512 entries.\n") || strings.Contains(got, "\r") {
		t.Errorf("a pipe got %q", got)
	}
}

func TestATypedLineIsAnsweredAtOnceAndCtrlCStopsTheWait(t *testing.T) {
	address := must.FreeAddress(t)
	serve(t, t.TempDir(), `kiln serve --listen "$1"`, address)
	shown := onTerminal(t, "add", "http://"+address+"/logs/demo", "--lines").await("Ctrl-D").press("typed\n").await("typed\r\n0\r\n").press(ctrlC).ends(1)
	wantIn(t, shown, "Added 1 entry.", "kiln: interrupted")
}
