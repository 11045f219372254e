package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	// progressDelay keeps the bar out of quick work.
	progressDelay  = 300 * time.Millisecond
	progressRedraw = 100 * time.Millisecond
	progressCells  = 24
)

// A progress is a one-line bar on a terminal. Anywhere else it prints nothing.
// It is safe for concurrent use.
type progress struct {
	stderr   io.Writer
	terminal *os.File // nil in a pipe
	unit     string
	start    time.Time

	mu      sync.Mutex
	drawn   time.Time
	columns int // taken up by the bar that is on show
}

// newProgress returns a bar that counts a unit, such as "entries". Call clear
// before printing anything else, and at the end.
func newProgress(stderr io.Writer, unit string) *progress {
	p := &progress{stderr: stderr, unit: unit, start: time.Now()}
	if isTerminal(stderr) {
		p.terminal = stderr.(*os.File)
	}
	return p
}

// set shows that done out of total are finished. A total of 0 is unknown.
func (p *progress) set(done, total int64) {
	p.show(done, float64(done), float64(total))
}

// show is set for work whose share is measured in something else than its unit.
func (p *progress) show(done int64, part, whole float64) {
	if p.terminal == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	elapsed := time.Since(p.start)
	justDrawn := p.columns > 0 && time.Since(p.drawn) < progressRedraw
	if elapsed < progressDelay || justDrawn {
		return
	}
	line := fmt.Sprintf("%s %s, %s/s", humanize.Comma(done), p.unit, humanize.Comma(int64(float64(done)/elapsed.Seconds())))
	if whole > 0 {
		share := min(part/whole, 1)
		bar := strings.Repeat("#", int(share*progressCells))
		line = fmt.Sprintf("%3d%% [%-*s] %s", int(share*100), progressCells, bar, line)
	}
	// Spaces, not escape codes, wipe the last line: they work on every terminal.
	line = fmt.Sprintf("%-*s", p.columns, line)
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(p.terminal, "\r"+line)
	p.drawn, p.columns = time.Now(), len(line)
}

// clear wipes the bar, until the next set.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.columns > 0 {
		// Two more for the ^C that a terminal echoes.
		fmt.Fprintf(p.terminal, "\r%*s\r", p.columns+2, "")
		p.columns = 0
	}
}

// tell clears the bar, and prints a line on stderr.
func (p *progress) tell(format string, args ...any) {
	p.clear()
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.stderr, escape(fmt.Sprintf(format, args...)))
}

func (p *progress) stillTrying(err error) { p.tell("kiln: still trying: %v", err) }
