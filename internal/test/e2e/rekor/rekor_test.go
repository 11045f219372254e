//go:build e2e

// Package rekor holds kiln serve's rekor logs to Sigstore's own programs.
package rekor

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/sigstoretest"
)

func TestSigstoresProgramsWorkAgainstKilnServe(t *testing.T) {
	kiln := logtest.Build(t)
	serve := func(t *testing.T) *logtest.Process {
		return logtest.ServeFor(t, kiln, must.Dir(t, map[string][]byte{"logs.yaml": []byte(sigstoretest.Config)}))
	}
	t.Run("cosign", func(t *testing.T) {
		sigstoretest.Check(t, kiln, strings.TrimSuffix(serve(t).URLs["open"], "/logs/open"))
	})
	t.Run("Rekor's own code and sigstore-go", func(t *testing.T) {
		p := serve(t)
		reference := exec.Command("go", "test", "-vet=off", "-count=1", ".", "-log", p.URLs["open"])
		reference.Dir = "reference"
		logtest.Output(t, reference)
		// 14 signatures, and 2 attestations.
		audit := exec.Command(kiln, "audit", p.URLs["open"], "--key", p.Keys["open"], "--json")
		if out := logtest.Output(t, audit); !strings.Contains(out, `"checked":16,"kind":"rekor"`) || strings.Contains(out, "remark") {
			t.Errorf("the audit says %s", out)
		}
	})
}

// Both of the addresses here are the trap's own, so nothing leaves even if it fails.
func TestTheTrapCatchesWhatCosignSendsBeyondLoopback(t *testing.T) {
	c, dir := sigstoretest.New(t), t.TempDir()
	// Go doesn't take 0.0.0.0 for loopback, and so asks its proxy.
	beyond := strings.Replace(c.Trap, "127.0.0.1", "0.0.0.0", 1)
	must.OK(t, c.Run(dir, "generate-key-pair"))
	must.OK(t, c.Run(dir, "signing-config", "create", "--out", "config.json", "--rekor-config", "ANY",
		"--rekor", "url="+beyond+",api-version=2,start-time=2020-01-01T00:00:00Z,operator=test"))
	must.OK(t, c.Run(dir, "trusted-root", "create", "--out", "root.json"))
	must.Fail(t, c.Run(dir, "sign-blob", "--key", "cosign.key", "--signing-config", "config.json", "--trusted-root", "root.json", "--bundle", "b", "cosign.pub"), "403")
	if caught := c.Caught(); len(caught) != 1 || caught[0] != "POST "+beyond+"/api/v2/log/entries" {
		t.Errorf("the proxy got %q", caught)
	}
}
