//go:build e2e && long && linux

package replicas

import (
	"crypto/x509"
	"debug/elf"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestLongTheImageServesALogAsItsUser(t *testing.T) {
	s, dir := newSite(t, false).init(logtest.Demo), t.TempDir()
	logtest.Output(t, exec.Command("go", "test", "-C", must.Root(t)+"/internal/cmd/kiln/package/image", "-vet=off", "-count=1", "."))
	logtest.Output(t, exec.Command("make", "-C", must.Root(t), "image", "VERSION=v1.2.3"))
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		logtest.Output(t, exec.Command("umoci", "unpack", "--rootless", "--image", must.Root(t)+"/bin/image:"+arch, dir+"/"+arch))
		if program := must.Get(elf.Open(dir + "/" + arch + "/rootfs/usr/bin/kiln")); program.Machine != machine {
			t.Errorf("the image for %s has a program for %v", arch, program.Machine)
		}
	}
	dir += "/" + runtime.GOARCH
	if roots := must.Read(t, dir, "rootfs/etc/ssl/certs/ca-certificates.crt"); !x509.NewCertPool().AppendCertsFromPEM(roots) || strings.Count(string(roots), "BEGIN") < 80 {
		t.Error("the image lacks the CA roots")
	}
	// The root is read-only, and has nothing of this machine's but the mounts.
	process := must.Decode[struct{ Process struct{ Args []string } }](t, must.Read(t, dir, "config.json")).Process
	container := func(mounts []string, args ...string) *exec.Cmd {
		flags := []string{"--die-with-parent", "--unshare-user", "--uid", "65532", "--gid", "65532", "--ro-bind", dir + "/rootfs", "/", "--ro-bind", s.dir, "/etc/kiln", "--chdir", "/etc/kiln"}
		cmd := exec.Command("bwrap", slices.Concat(flags, mounts, process.Args[:1], args)...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
		return cmd
	}
	onLoopback := func(args []string) []string {
		return strings.Fields(strings.NewReplacer("=:8080", "="+must.FreeAddress(t), "=:9090", "="+must.FreeAddress(t)).Replace(strings.Join(args, " ")))
	}
	serves := func(cmd *exec.Cmd) {
		defer must.Get(logtest.ServeWith(cmd)).Kill()
		listen := cmd.Args[slices.IndexFunc(cmd.Args, func(arg string) bool { return strings.HasPrefix(arg, "--listen=") })]
		c := logtest.At(t, "http://"+strings.TrimPrefix(listen, "--listen="))
		c.Post("logs/demo/add", "a").Gives("0")
		c.Get("logs/demo/checkpoint").Is(http.StatusOK, "example.com/demo\n1\n")
	}
	s.expect(container(nil, "version"), 0, "kiln v1.2.3")

	var manifest struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []struct{ Args []string } }
			}
		}
	}
	must.OK(t, yaml.Unmarshal([]byte(s.guide("yaml")[0]), &manifest))
	replica := container([]string{"--ro-bind", strings.TrimSuffix(s.seed, "/seed"), "/run/kiln"}, onLoopback(manifest.Spec.Template.Spec.Containers[0].Args)...)
	replica.Env = slices.Concat(replica.Env, s.s3.Env(), []string{"KILN_DATABASE=" + clustertest.URL(s.database, s.addresses...)})
	serves(replica)

	volume := []string{"--bind", t.TempDir(), "/var/lib/kiln"}
	s.expect(container(volume, onLoopback(process.Args[1:])...), 1, "mount its volume", "kiln init --data /var/lib/kiln")
	if left := must.Get(os.ReadDir(volume[1])); len(left) > 0 {
		t.Errorf("the refusal left %v", left)
	}
	s.expect(container(volume, "init", "--data", "/var/lib/kiln"), 0, "/var/lib/kiln/private/seed")
	s.expect(container(volume, "init", "--data", "/var/lib/kiln"), 1, "already")
	serves(container(volume, onLoopback(process.Args[1:])...))
}
