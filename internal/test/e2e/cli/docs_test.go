//go:build e2e

package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	serverLine = regexp.MustCompile(`^(make run|(bin/)?kiln serve)\b`)
	// These are left out: they need an AWS account or the network, or are among
	// the checks that this test is part of.
	elsewhere = regexp.MustCompile(`^(git clone|cd kiln|sam|make (test|lint|e2e|bench|soak|fuzz|dist|deploy))\b`)
)

// follow runs a page's commands as written, but on a free port. The commands
// after a server's start run in a new shell, as they do in a second terminal.
func follow(t *testing.T, page, dir string) (stdout string) {
	t.Helper()
	return followText(t, string(must.Read(t, must.Root(t), page)), dir, must.FreeAddress(t))
}

func followText(t *testing.T, text, dir, address string) (stdout string) {
	t.Helper()
	script := ""
	for _, block := range shellBlock.FindAllStringSubmatch(strings.ReplaceAll(text, "127.0.0.1:8080", address), -1) {
		for line := range strings.Lines(block[1]) {
			switch {
			case serverLine.MatchString(line):
				stdout, script = stdout+sh(t, dir, script), ""
				if !strings.HasPrefix(line, "make run") && !strings.Contains(line, address) {
					t.Fatalf("give --listen 127.0.0.1:8080 in %q, so that this test can move it", line)
				}
				serve(t, dir, `export ARGS="--listen $1"; `+line, address)
			case !elsewhere.MatchString(line):
				script += line
			}
		}
	}
	return stdout + sh(t, dir, script)
}

func TestTheReadmeWorksAsWritten(t *testing.T) {
	wantIn(t, follow(t, "README.md", clone(t)), "Verified: ", "signed by  example.com/demo+")
}

func TestTheCommandLinePageWorksAsWritten(t *testing.T) {
	wantIn(t, follow(t, "docs/reference/command-line.md", t.TempDir()), "Verified: ", "OK: checked 151 entries")
}

// A comment in the page's commands is what the one before it prints.
func TestTheAPIPageGivesTheAnswersThatItShows(t *testing.T) {
	page := string(must.Read(t, must.Root(t), "docs/reference/api.md"))
	var answers []string
	for _, block := range shellBlock.FindAllString(page, -1) {
		for _, comment := range regexp.MustCompile(`(?m)^# (.*)`).FindAllStringSubmatch(block, -1) {
			answers = append(answers, strings.ReplaceAll(regexp.QuoteMeta(comment[1]), "…", "[0-9a-f]+"))
		}
	}
	out := followText(t, "```sh\nkiln serve --listen 127.0.0.1:8080\n```\n"+page, t.TempDir(), must.FreeAddress(t))
	part(t, out, `\A(`+strings.Join(answers, `\s*`)+`)\s*\z`)
}

const unitPath = "internal/cmd/kiln/package/kiln.service"

// The unit's own commands run as written, in a folder that stands for the root.
func TestTheSystemdUnitStartsReloadsAndKeepsItsKey(t *testing.T) {
	root, address := t.TempDir(), must.FreeAddress(t)
	unit := string(must.Read(t, must.Root(t), unitPath))
	moved := strings.NewReplacer("/usr/bin/kiln", installed, "/etc/", root+"/etc/", "/var/", root+"/var/", "$KILN_FLAGS", "--listen "+address, "$MAINPID", `"$(cat pid)"`)
	setting := func(name string) (script string) {
		for _, m := range regexp.MustCompile(`(?m)^`+name+`=(.*)`).FindAllStringSubmatch(unit, -1) {
			script += moved.Replace(m[1]) + "\n"
		}
		return script
	}
	state := "var/lib/" + part(t, unit, `^StateDirectory=(\S+)`)
	sh(t, root, `mkdir -p etc/kiln var/lib; mkdir -m "$1" "$2"; kiln init --config etc/kiln/logs.yaml`, part(t, unit, `^StateDirectoryMode=(\d+)`), state)
	start := func() (kill func()) { return serve(t, root, "echo $$ > pid; exec "+setting("ExecStart")) }

	kill := start()
	must.Write(t, root+"/etc/kiln/logs.yaml", "logs: {demo: {origin: example.com/demo, writers: anyone}, added: {origin: example.com/added, writers: anyone}}")
	sh(t, root, setting("ExecReload"))
	url := "http://" + address + "/logs/added"
	sh(t, root, `for try in $(seq 300); do curl -fs --data-binary one "$1/add" && break; sleep 0.1; done; kiln keys "$1" > added.vkey`, url)
	kill()

	start()
	wantIn(t, sh(t, root, `curl -fsS --data-binary two "$1/add"; kiln audit "$1" --key added.vkey`, url), "OK: checked 2 entries")
	// ProtectSystem leaves only the state directory writable.
	if files := sh(t, root, `find . -path "./$1" -prune -o -type f -print | sort`, state); files != "./added.vkey\n./etc/kiln/logs.yaml\n./pid\n" {
		t.Errorf("outside the state directory are:\n%s", files)
	}
}
