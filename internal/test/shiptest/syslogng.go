package shiptest

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// SyslogNG starts syslog-ng on an empty file, and returns what appends lines to that.
func (l Trail) SyslogNG() (write func(lines ...string)) {
	// A test's own folder may have too long a name for a socket's path.
	dir := must.Get(os.MkdirTemp("", "kiln-syslog"))
	file := must.Get(os.Create(dir + "/app.log"))
	l.T.Cleanup(func() { _, _ = file.Close(), os.RemoveAll(dir) })
	config := must.Write(l.T, dir+"/conf", strings.Replace(l.example("@version"), "/var/log", dir, 1))
	logtest.Background(l.T, command("syslog-ng", "--foreground", "--stderr", "--no-caps", "--cfgfile", config,
		"--persist-file", dir+"/persist", "--pidfile", dir+"/pid", "--control", dir+"/ctl"))
	return func(lines ...string) { must.Get(file.WriteString(strings.Join(lines, "\n") + "\n")) }
}

// Lines returns events that are numbered from one number up to another.
func Lines(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprintf(`{"id": %d, "user": "u%d", "path": "/résumés/${HOST}/\"%d\""}`, i, i%1000, i%7))
	}
	return lines
}

// CheckSyslogNG ships lines to an empty trail, one of them of 500 KB, and finds them by a field.
func (l Trail) CheckSyslogNG(count int) {
	lines := Lines(0, count)
	lines[1] = `{"user": "u1", "note": "` + strings.Repeat("x", 500_000) + `"}`
	write := l.SyslogNG()
	write("", " ")
	write(lines...)
	l.Await(count)
	l.Want(l.Read("tail", "--from", "0", "--once"), lines)
	l.Want(l.Read("search", "user=u1"), slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, `"u1"`) }))
}

// Want ends the test unless two lists of entries are the same.
func (l Trail) Want(got, want []string) {
	l.T.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			l.T.Fatalf("entry %d is %.100q, of %d bytes, and should be %.100q", i, got[i], len(got[i]), want[i])
		}
	}
	if len(got) != len(want) {
		l.T.Fatalf("there are %d entries, and should be %d", len(got), len(want))
	}
}
