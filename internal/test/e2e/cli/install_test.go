//go:build e2e

package cli

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

// useInAnEmptyFolder takes a program from no files at all to an audited log.
func useInAnEmptyFolder(t *testing.T, program string) {
	dir, address := t.TempDir(), must.FreeAddress(t)
	kill := serve(t, dir, `"$1" serve --listen "$2"`, program, address)
	wantIn(t, sh(t, dir, `
		echo hello > note
		"$1" add "$2" note
		"$1" prove "$2" note > note.proof
		"$1" keys demo > demo.vkey
		"$1" audit "$2" --key demo.vkey`, program, "http://"+address+"/logs/demo"), "0\nOK: checked 1 entry.")
	kill()
	wantIn(t, sh(t, dir, `
		"$1" verify note --proof note.proof --key demo.vkey
		"$1" audit .kiln/public/logs/demo --key demo.vkey`, program), "Verified: note is in the log.", "OK: checked 1 entry.")
}

func TestAnInstallFromACloneRunsInAnEmptyFolder(t *testing.T) {
	useInAnEmptyFolder(t, installed)
}

func TestAReleaseIsReproducibleAndRunsInAnEmptyFolder(t *testing.T) {
	// Building for this machine alone shares the other tests' build cache.
	const build = `FUNCTION_GOARCH=$2 make -s dist VERSION=v1.2.3 PLATFORMS="$1/$2"`
	first, second := clone(t), clone(t)
	sh(t, first, build, runtime.GOOS, runtime.GOARCH)
	sh(t, second, "umask 077; export TZ=Asia/Tokyo; "+build, runtime.GOOS, runtime.GOARCH)
	sh(t, first, `diff -r dist "$1/dist"`, second)

	archive := "kiln_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH + ".tar.gz"
	wantIn(t, sh(t, first+"/dist", "sha256sum -c SHA256SUMS"), archive+": OK", "function-add-entry.zip: OK", "function-sequencer.zip: OK")
	for _, function := range []string{"add-entry", "sequencer", "witness"} {
		sh(t, t.TempDir(), `unzip -q "$1/dist/function-$2.zip"; test -x bootstrap; cmp logs.yaml "$1/logs.yaml"`, first, function)
	}
	if runtime.GOOS == "linux" {
		name := first + "/dist/kiln_v1.2.3_linux_" + runtime.GOARCH
		wantIn(t, sh(t, t.TempDir(), `dpkg-deb --field "$1.deb" Version; dpkg-deb --raw-extract "$1.deb" root; test -s "$1.rpm"
			cmp root/usr/lib/systemd/system/kiln.service "$2"; sh -n root/DEBIAN/postinst; root/usr/bin/kiln version`, name, first+"/"+unitPath), "1.2.3\nkiln v1.2.3 ")
	}
	useInAnEmptyFolder(t, installFromArchive(t, first+"/dist"))
}

// installFromArchive follows the Install page, with a folder in place of the published
// release v1.2.3, and a home of its own. It returns the path of the program.
func installFromArchive(t *testing.T, release string) string {
	server := httptest.NewServer(http.StripPrefix("/v1.2.3", http.FileServer(http.Dir(release))))
	defer server.Close()
	const releases = "https://github.com/kiln-log/kiln/releases/download"
	script := part(t, string(must.Read(t, must.Root(t), "docs/install.md")), "^## From an archive\n.*?^```sh\n(.*?)^```$")
	script = strings.NewReplacer(releases, server.URL, "linux_amd64", runtime.GOOS+"_"+runtime.GOARCH).Replace(script)
	if strings.Contains(script, "https://") {
		t.Fatalf("the page must download only from %s, so that this test can move it:\n%s", releases, script)
	}
	home := t.TempDir()
	wantIn(t, sh(t, t.TempDir(), `export HOME="$1"`+"\n"+script, home), ".tar.gz: OK\n", "kiln v1.2.3 ")
	return home + "/.local/bin/kiln"
}
