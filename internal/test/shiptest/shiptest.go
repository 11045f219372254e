// Package shiptest runs real log shippers against a trail on any host, with the settings
// of docs/guides/send-events.md. It needs what .ci/tools installs.
package shiptest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// Config has the private trail "audit", to which a test can add lines of settings.
var Config = fmt.Sprintf(`logs:
  audit:
    kind: trail
    origin: example.com/audit
    writers: %s
    readers: %s
    search: {fields: [user, attributes.user]}
`, privatetest.Members("writer"), privatetest.Members("reader"))

// A Trail is the log of [Config].
type Trail struct {
	T *testing.T
	// Kiln is the path of that program, and URL is the log's.
	Kiln, URL string
}

// example returns the guide's block of code that holds some text, for this log.
func (l Trail) example(text string) string {
	page := must.Read(l.T, must.Root(l.T), "docs/guides/send-events.md")
	for _, block := range regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```$").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], text) {
			return strings.ReplaceAll(block[1], "https://log.example.com/logs/audit", l.URL)
		}
	}
	l.T.Fatalf("the guide has no example with %q", text)
	return ""
}

func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "KILN_TOKEN=writer", "KILN_READ_TOKEN=reader")
	return cmd
}

// A Status is what the log says of itself.
type Status struct {
	Size   int
	Behind float64 `json:"behind_seconds"`
}

// Status asks the log.
func (l Trail) Status() Status {
	return logtest.Decode[Status](logtest.At(l.T, l.URL).Get("status", privatetest.Reader))
}

// Await waits until the log has at least some size, for as long as it grows.
func (l Trail) Await(size int) {
	l.T.Helper()
	for last, grew := 0, time.Now(); last < size; time.Sleep(200 * time.Millisecond) {
		if now := l.Status().Size; now > last {
			last, grew = now, time.Now()
		} else if time.Since(grew) > 90*time.Second {
			l.T.Fatalf("the log stays at %d entries, of %d", last, size)
		}
	}
}

// Read runs a command that must succeed, and returns the entries that it verifies and prints.
func (l Trail) Read(name string, args ...string) (entries []string) {
	l.T.Helper()
	key := logtest.Decode[struct{ Keys []string }](logtest.At(l.T, l.URL).Get("log.json", privatetest.Reader)).Keys[0]
	out := logtest.Output(l.T, command(l.Kiln, append([]string{name, l.URL, "--key", key, "--json"}, args...)...))
	for d := json.NewDecoder(bytes.NewBufferString(out)); d.More(); {
		var line struct {
			Entry  []byte
			Writer string
		}
		if must.OK(l.T, d.Decode(&line)); line.Writer == "writer" {
			entries = append(entries, string(line.Entry))
		}
	}
	return entries
}
