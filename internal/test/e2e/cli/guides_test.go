//go:build e2e

package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

// part returns what the first group of a pattern matches in a page.
func part(t *testing.T, page, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?ms)" + pattern).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("the page has nothing like %s", pattern)
	}
	return match[1]
}

func TestTheReleaseGuideWorksAsWritten(t *testing.T) {
	issuer, dir := oidctest.Start(t), t.TempDir()
	oidctest.InActions(t, func(audience string) string {
		return issuer.Token(audience, oidctest.Claims{"repository_owner_id": "1234", "repository": "acme/app", "ref": "refs/tags/v1"})
	})
	t.Setenv("GITHUB_REF_NAME", "v1")
	page := string(must.Read(t, must.Root(t), "docs/guides/release-guide.md"))
	// The workflow's step runs in its place, and the program has Kiln's own versions of its libraries.
	workflow := part(t, page, "^(```yaml\n.*?^```)$")
	page = strings.NewReplacer(workflow, "```sh\n"+part(t, workflow, `name: Log the release\n +run: \|\n(.*?)^ +- `)+"```").Replace(page)
	page = strings.NewReplacer(
		"https://token.actions.githubusercontent.com", issuer.URL,
		"https://log.example.com", "http://127.0.0.1:8080",
		"go mod init example.com/check && go mod tidy", fmt.Sprintf("cp %q/go.{mod,sum} .", must.Root(t)),
	).Replace(page)
	program := part(t, page, "^```go\n(.*?)^```$")
	if strings.Contains(program, "kiln-log") {
		t.Error("the program uses Kiln's own code")
	}
	sh(t, dir, `mkdir check; printf %s "$1" > check/main.go`, program)

	wantIn(t, followText(t, page, dir, must.FreeAddress(t)),
		"Verified: the SHA-256 of download.tgz is in the log.\n", "  writer     ci\n", "  identity   "+issuer.URL+" "+oidctest.Subject+"\n",
		"\nrefused\n", "  app-v1.tar.gz\nOK: checked 1 entry.", "verified in-process\n")

	// The forged proof names another writer, and is otherwise whole.
	sh(t, dir, `
		extra=$(sed -n 's/^extra //p' app-v1.tar.gz.tlog-proof | base64 -d | sed 's/^writer ci$/writer cd/' | base64 | tr -d '\n')
		sed "s|^extra .*|extra $extra|" app-v1.tar.gz.tlog-proof > forged.tlog-proof`)
	key := strings.TrimSpace(sh(t, dir, `grep -v '^#' releases.vkey`))
	otherKey := logtest.Start(t, logtest.Options{Config: "logs: {releases: {origin: example.com/releases, writers: anyone}}"}).Keys("releases")[0]
	for args, want := range map[string]string{
		key + " ci app-v1.tar.gz download.tgz app-v1.tar.gz.tlog-proof":       "not for this file",
		key + " ci app-v2.tar.gz app-v1.tar.gz app-v1.tar.gz.tlog-proof":      "not for this file",
		key + " cd app-v1.tar.gz app-v1.tar.gz app-v1.tar.gz.tlog-proof":      "not logged by cd",
		key + " cd app-v1.tar.gz app-v1.tar.gz forged.tlog-proof":             "not for this file",
		otherKey + " ci app-v1.tar.gz app-v1.tar.gz app-v1.tar.gz.tlog-proof": "signature",
	} {
		if out, err := shell(dir, "check/check "+args).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("check %s: want a refusal with %q, got %v: %s", args, want, err, out)
		}
	}
}

func TestTheAuditGuideWorksAsWritten(t *testing.T) {
	wantIn(t, follow(t, "docs/guides/audit-trail.md", t.TempDir()),
		`{"entries":1,"placeholders":0,`, "OK: checked", "Erased 1 entry", `{"user": "bob", "action": "login"}`, "Verified: ", "  writer     app\n")
}
