//go:build e2e

package rekor

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/sigstoretest"
)

// startRegistry returns the address of a real one, on loopback.
func startRegistry(t *testing.T) string {
	address := must.FreeAddress(t)
	config := fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}", t.TempDir(), address)
	cmd := exec.CommandContext(t.Context(), "docker-registry", "serve", must.Write(t, t.TempDir()+"/config.yaml", config))
	must.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	must.Eventually(t, "the registry listens", func() bool {
		answer, err := http.Get("http://" + address + "/v2/")
		return err == nil && answer.Body.Close() == nil
	})
	return address
}

// pushImage pushes an image that has no layers, and returns its reference by digest.
func pushImage(t *testing.T, registry, author string) string {
	c := logtest.At(t, "http://"+registry)
	put := func(path, body, contentType string) {
		r := c.Request(http.MethodPut, path, strings.NewReader(body))
		r.Header.Set("Content-Type", contentType)
		c.Do(r).Want(http.StatusCreated)
	}
	digest := func(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
	config := fmt.Sprintf(`{"author": %q, "architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": []}}`, author)
	upload := c.Post("/v2/app/blobs/uploads/", "").Is(http.StatusAccepted).Location()
	put(strings.TrimPrefix(upload, c.URL)+"&digest="+digest(config), config, "application/octet-stream")
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "layers": [], "config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": %q, "size": %d}}`, manifestType, digest(config), len(config))
	put("/v2/app/manifests/"+author, manifest, manifestType)
	return registry + "/app@" + digest(manifest)
}

// A signer has a key, a log and a registry.
type signer struct {
	*sigstoretest.Cosign
	t             *testing.T
	dir, registry string
	server        *logtest.Process
}

func newSigner(t *testing.T) signer {
	s := signer{sigstoretest.New(t), t, t.TempDir(), startRegistry(t), nil}
	s.server = logtest.ServeFor(t, logtest.Build(t), must.Dir(t, map[string][]byte{"logs.yaml": []byte(sigstoretest.Config)}))
	for _, file := range []string{"trusted_root.json", "signing_config.json"} {
		s.fetch("open", file, file)
	}
	must.OK(t, s.Run(s.dir, "generate-key-pair"))
	return s
}

func (s signer) fetch(log, file, as string) {
	must.Write(s.t, s.dir+"/"+as, logtest.At(s.t, s.server.URLs[log]).Get(file).Want(http.StatusOK))
}

func (s signer) sign(args ...string) error {
	return s.Run(s.dir, append(args, "--key", "cosign.key", "--signing-config", "signing_config.json", "--trusted-root", "trusted_root.json", "--yes")...)
}

// Before 3.1, cosign sends an image's signature as an envelope.
func TestAnOlderCosignIsToldWhichOneSignsImages(t *testing.T) {
	s := newSigner(t)
	must.Fail(t, s.sign("sign", pushImage(t, s.registry, "signed")), "400", "an image", "cosign 3.1")
}

func TestCosignSignsAnImageAndAttests(t *testing.T) {
	// .ci/tools builds this one.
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
