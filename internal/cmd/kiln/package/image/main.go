// Image makes Kiln's container image from its binaries, with no daemon and no base image. The same
// binaries give the same bytes. `make image` runs it.
//
//	image -out DIR -version VERSION [-push REFERENCE] ARCH=BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is the ID that images with no root commonly run as.
const user = 65532

var made = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func main() {
	out := flag.String("out", "", "the `DIR` for an OCI layout, with the tag latest, and one for each architecture")
	version := flag.String("version", "", "the release's `VERSION`")
	push := flag.String("push", "", "also push the image to this `REFERENCE`, with the credentials of docker login")
	if flag.Parse(); *out == "" || flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*out, *version, *push, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(out, version, push string, binaries []string) error {
	folder, err := layout.Write(out, empty.Index)
	if err != nil {
		return err
	}
	tag := func(name string) layout.Option {
		return layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": name})
	}
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		arch, path, _ := strings.Cut(binary, "=")
		image, err := build(arch, path, version)
		if err == nil {
			err = folder.AppendImage(image, tag(arch))
		}
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	if err := folder.AppendIndex(index, tag("latest")); err != nil || push == "" {
		return err
	}
	reference, err := name.ParseReference(push, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%w; push to a reference such as ghcr.io/OWNER/kiln:TAG", err)
	}
	return remote.WriteIndex(reference, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build(arch, binary, version string) (v1.Image, error) {
	files, err := archive(binary)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: made}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: fmt.Sprintf("%d:%[1]d", user), Env: []string{"PATH=/usr/bin"}, WorkingDir: "/etc/kiln", ExposedPorts: map[string]struct{}{"8080/tcp": {}},
			Entrypoint: []string{"/usr/bin/kiln"},
			Cmd:        []string{"serve", "--config=/etc/kiln/logs.yaml", "--data=/var/lib/kiln", "--listen=:8080"},
			Labels:     map[string]string{"org.opencontainers.image.version": version, "org.opencontainers.image.source": "https://github.com/kiln-log/kiln"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// archive returns the image's one layer.
func archive(binary string) ([]byte, error) {
	program, err := os.ReadFile(binary)
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	add := func(name string, mode int64, owner int, data []byte) {
		header := &tar.Header{Name: name, Mode: mode, Uid: owner, Gid: owner, Size: int64(len(data)), ModTime: made}
		err = errors.Join(err, w.WriteHeader(header))
		_, _ = w.Write(data) // Close reports what is missing.
	}
	for _, folder := range strings.Fields("etc/ etc/kiln/ etc/ssl/ etc/ssl/certs/ run/ run/kiln/ usr/ usr/bin/ var/ var/lib/") {
		add(folder, 0o755, 0, nil)
	}
	// A new volume takes this folder's owner.
	add("var/lib/kiln/", 0o700, user, nil)
	add("etc/passwd", 0o644, 0, fmt.Appendf(nil, "kiln:x:%d:%[1]d::/var/lib/kiln:/sbin/nologin\n", user))
	add("etc/ssl/certs/ca-certificates.crt", 0o644, 0, roots())
	add("usr/bin/kiln", 0o755, 0, program)
	err = errors.Join(err, w.Close())
	return files.Bytes(), err
}

// roots returns Mozilla's, less those that it trusts only in part, which a file can't say.
func roots() (file []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return file
}
