package main

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheImageIsReproducibleAndCanBePulledForEachArchitecture(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference, err := name.ParseReference(strings.TrimPrefix(server.URL, "http://") + "/team/kiln:v1")
	ok(t, err)
	var indexes []string
	for range 2 {
		out := t.TempDir()
		ok(t, run(out, "v1", reference.String(), []string{"amd64=main.go", "arm64=go.mod"}))
		index, err := os.ReadFile(out + "/index.json")
		ok(t, err)
		indexes = append(indexes, string(index))
	}
	if indexes[0] != indexes[1] {
		t.Errorf("two runs gave %s", indexes)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		ok(t, err)
		ok(t, validate.Image(image))
		if config, _ := image.ConfigFile(); config.Architecture != arch || config.Config.User != "65532:65532" {
			t.Errorf("for %s the config is %+v", arch, config)
		}
	}
}

func TestTheGuidesManifestHasOnlyFieldsThatKubernetesKnows(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/guides/replicas.md")
	ok(t, err)
	documents := strings.Split(string(regexp.MustCompile("(?s)```yaml\n(apiVersion.*?)```").FindSubmatch(page)[1]), "\n---\n")
	var deployment apps.Deployment
	var service core.Service
	for i, object := range []any{&deployment, &service} {
		text, err := yaml.YAMLToJSONStrict([]byte(documents[i]))
		ok(t, err)
		if mistakes, err := json.UnmarshalStrict(text, object); err != nil || len(mistakes) > 0 {
			t.Fatal(mistakes, err)
		}
	}
	pod := deployment.Spec.Template
	if len(documents) != 2 || *deployment.Spec.Replicas != 2 || service.Spec.Selector["app"] != pod.Labels["app"] || pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Path != "/readyz" {
		t.Errorf("the manifest has %d objects, and this deployment: %v", len(documents), &deployment)
	}
}
