//go:build e2e

package rekor

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/sigstoretest"
)

// startRegistry returns the address of a real one, on loopback.
func startRegistry(t *testing.T) string {
	address := logtest.FreeAddress(t)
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

func TestCosignSignsAndVerifiesAnImage(t *testing.T) {
	p := logtest.ServeFor(t, logtest.Build(t), must.Dir(t, map[string][]byte{"logs.yaml": []byte(sigstoretest.Config)}))
	c, dir, log, registry := sigstoretest.New(t), t.TempDir(), logtest.At(t, p.URLs["open"]), startRegistry(t)
	for _, file := range []string{"trusted_root.json", "signing_config.json"} {
		must.Write(t, dir+"/"+file, log.Get(file).Want(http.StatusOK))
	}
	signed, other := pushImage(t, registry, "signed"), pushImage(t, registry, "other")
	must.OK(t, c.Run(dir, "generate-key-pair"))
	must.OK(t, c.Run(dir, "sign", "--key", "cosign.key", "--signing-config", "signing_config.json", "--trusted-root", "trusted_root.json", "--yes", signed))
	log.Get("status").Is(http.StatusOK, `"size":1,`)

	verify := func(root, image string) error {
		return c.Run(dir, "verify", "--key", "cosign.pub", "--trusted-root", root, image)
	}
	must.OK(t, verify("trusted_root.json", signed))
	must.Fail(t, verify("trusted_root.json", other), "no signatures")
	must.Write(t, dir+"/another_log.json", logtest.At(t, p.URLs["closed"]).Get("trusted_root.json").Want(http.StatusOK))
	must.Fail(t, verify("another_log.json", signed), "log")
}
