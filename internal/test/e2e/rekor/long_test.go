//go:build e2e && long

package rekor

import (
	"net/http"
	"os"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestLongCosignSignsAnImageAndAttests(t *testing.T) {
	// make e2e-long builds this one.
	t.Setenv("PATH", must.Root(t)+"/.tools/cosign-3.1:"+os.Getenv("PATH"))
	s := newSigner(t)
	verify := func(root string, args ...string) error {
		return s.Run(s.dir, append(args, "--key", "cosign.pub", "--trusted-root", root)...)
	}
	signed, other := pushImage(t, s.registry, "signed"), pushImage(t, s.registry, "other")
	must.OK(t, s.sign("sign", signed))
	must.OK(t, verify("trusted_root.json", "verify", signed))
	must.Fail(t, verify("trusted_root.json", "verify", other), "no signatures")
	s.fetch("closed", "trusted_root.json", "another_log.json")
	must.Fail(t, verify("another_log.json", "verify", signed), "log")

	must.Write(t, s.dir+"/predicate.json", `{"tests": "passed"}`)
	must.OK(t, s.sign("attest-blob", "cosign.pub", "--predicate", "predicate.json", "--bundle", "attestation.json"))
	must.OK(t, verify("trusted_root.json", "verify-blob-attestation", "cosign.pub", "--bundle", "attestation.json"))
	logtest.At(t, s.server.URLs["open"]).Get("status").Is(http.StatusOK, `"size":2,`)
}
