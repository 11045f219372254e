//go:build e2e

package cli

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/sigstoretest"
)

func TestTheCosignGuideWorksAsWritten(t *testing.T) {
	const mail, issuer = "you@example.com", "https://accounts.google.com"
	dir, authority := t.TempDir(), sigstoretest.StartAuthority(t, mail, issuer)
	t.Setenv("PATH", sigstoretest.New(t).Dir+":"+os.Getenv("PATH"))
	// The stand-ins take the public services' place. They have no login, and no CT log.
	part64 := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	idToken := part64(`{"alg":"RS256"}`) + "." + part64(fmt.Sprintf(`{"sub":%q}`, mail)) + "." + part64("unsigned")
	page := strings.NewReplacer(
		"trusted-root create --with-default-services", "trusted-root create "+authority.RootFlags,
		"signing-config create --with-default-services", "signing-config create "+authority.ConfigFlags,
		"--yes --bundle keyless", "--identity-token "+idToken+" --yes --bundle keyless",
		"--use-signed-timestamps", "--use-signed-timestamps --insecure-ignore-sct",
		// The tests' cosign is older than 3.1, so the log must refuse its attestation.
		"cosign attest-blob", "2>&1 cosign attest-blob",
		"trusted_root.json\ncosign verify-blob-attestation", "trusted_root.json &&\ncosign verify-blob-attestation",
		"app.attestation.json \\\n  --trusted-root trusted_root.json", "app.attestation.json --trusted-root trusted_root.json || true",
	).Replace(string(must.Read(t, must.Root(t), "docs/guides/cosign.md")))

	out := followText(t, page+"```sh\nkiln tail $LOG --key sigs.vkey --once --from 1\n```\n", dir, must.FreeAddress(t))
	digest, key := sh(t, dir, "sha256sum app.tar.gz")[:64], part(t, out, `^([0-9a-f]{64})  -$`)
	wantIn(t, out, fmt.Sprintf("0\thashedrekord sha256:%s; key %s ", digest, key), "use cosign 3.1", "OK: checked 1 entry",
		"1\thashedrekord sha256:"+digest, "whose certificate claims "+mail+" from "+issuer)
	if holders := sh(t, dir, `grep -rlFf ci.token . | sort`); holders != "./ci.token\n./keyless/signing_config.json\n./signing_config.json\n" {
		t.Errorf("the token is in:\n%s", holders)
	}
	if strings.Contains(string(must.Read(t, dir, "app.sigstore.json")), "127.0.0.1") {
		t.Error("the bundle has the log's URL")
	}
}
