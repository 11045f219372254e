package sigstoretest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

const token = "kiln_the-writers-token"

// Config has the logs that [Check] needs.
var Config = fmt.Sprintf(`logs:
  open: {kind: rekor, origin: open.example.com, writers: anyone, interval: 1ms, post_quantum: true}
  closed: {kind: rekor, origin: closed.example.com, writers: %[1]s, interval: 1ms}
  private: {kind: rekor, origin: private.example.com, writers: %[1]s, interval: 1ms, readers: %[2]s}
`, fmt.Sprintf(`[{name: ci, token_sha256: "%x"}]`, sha256.Sum256([]byte(token))), privatetest.Members("reader"))

var (
	signing   = []string{"--key", "../cosign.key", "--signing-config", "signing_config.json", "--trusted-root", "trusted_root.json", "--yes"}
	verifying = []string{"--key", "../cosign.pub", "--trusted-root", "trusted_root.json"}
)

// Check has cosign sign and verify with each log of [Config], below a host's URL.
// kiln is the path of that program.
func Check(t *testing.T, kiln, hostURL string) {
	c, top := New(t), t.TempDir()
	must.OK(t, c.Run(top, "generate-key-pair"))
	for _, name := range []string{"open", "closed", "private"} {
		t.Run(name, func(t *testing.T) {
			u := user{c, t, filepath.Join(top, name), kiln, hostURL + "/logs/" + name}
			must.Write(t, u.dir+"/app", "a release")
			must.Write(t, u.dir+"/changed", "a release.")
			must.Write(t, u.dir+"/predicate.json", `{"builder": "ci"}`)
			if name != "private" {
				for _, file := range []string{"trusted_root.json", "signing_config.json"} {
					must.Write(t, filepath.Join(u.dir, file), logtest.At(t, u.log).Get(file).Want(http.StatusOK))
				}
			}
			if name == "closed" {
				must.Fail(t, u.cosign("sign-blob", signing, "--bundle", "app.json", "app"), "401", "only from its writers")
			}
			if name != "open" {
				u.kiln("KILN_TOKEN="+token, "setup", u.log, "--force")
			}
			u.signAndVerify()
			u.readBack()
		})
	}
}

type user struct {
	*Cosign
	t                 *testing.T
	dir, program, log string
}

func (u user) cosign(command string, flags []string, args ...string) error {
	return u.Run(u.dir, append(append([]string{command}, flags...), args...)...)
}

func (u user) kiln(variable string, args ...string) string {
	cmd := exec.Command(u.program, args...)
	cmd.Dir, cmd.Env = u.dir, append(os.Environ(), variable)
	return logtest.Output(u.t, cmd)
}

func (u user) signAndVerify() {
	t := u.t
	// The tests' cosign is older than 3.1, and so sends an attestation as an envelope.
	must.Fail(t, u.cosign("attest-blob", signing, "--predicate", "predicate.json", "--bundle", "attestation.json", "app"), "400", "cosign 3.1")
	must.OK(t, u.cosign("sign-blob", signing, "--bundle", "first.json", "predicate.json"))
	must.OK(t, u.cosign("sign-blob", signing, "--bundle", "app.json", "app"))
	must.OK(t, u.cosign("verify-blob", verifying, "--bundle", "app.json", "app"))
	must.Fail(t, u.cosign("verify-blob", verifying, "--bundle", "app.json", "changed"), "invalid signature")

	change := func(bundle, pattern, with string) string {
		must.Write(t, u.dir+"/forged.json", regexp.MustCompile(pattern).ReplaceAll(must.Read(t, u.dir, bundle), []byte(with)))
		return "forged.json"
	}
	otherHash := base64.StdEncoding.EncodeToString(make([]byte, sha256.Size))
	must.Fail(t, u.cosign("verify-blob", verifying, "--bundle", change("app.json", `("hashes": *\[")[^"]+`, "${1}"+otherHash), "app"), "verifying inclusion")
	must.Fail(t, u.cosign("verify-blob", verifying, "--bundle", change("first.json", `\.com\\n1\\n`, `.com\n2\n`), "predicate.json"), "unverified checkpoint")
}

// readBack audits the log, and looks for the token in all that may be shared.
func (u user) readBack() {
	read := func(args ...string) string {
		return u.kiln("KILN_READ_TOKEN=reader", append(args, "--key", "trusted_root.json")...)
	}
	shown := read("audit", u.log) + read("tail", u.log, "--once")
	for _, want := range []string{"OK: checked 2 entries", fmt.Sprintf("1\thashedrekord sha256:%x", sha256.Sum256([]byte("a release")))} {
		if !strings.Contains(shown, want) {
			u.t.Errorf("want %q in:\n%s", want, shown)
		}
	}
	shared := map[string]string{"the entries": read("get", u.log, "0") + read("get", u.log, "1")}
	for _, file := range []string{"app.json", "first.json", "trusted_root.json"} {
		shared[file] = string(must.Read(u.t, u.dir, file))
	}
	for _, file := range []string{"", "log.json", "trusted_root.json", "signing_config.json", "checkpoint"} {
		if !strings.HasSuffix(u.log, "/private") {
			shared["/"+file] = string(logtest.At(u.t, u.log).Get(file).Want(http.StatusOK))
		}
	}
	for where, text := range shared {
		if strings.Contains(text, token) {
			u.t.Errorf("the writer's token is in %s", where)
		}
	}
}
