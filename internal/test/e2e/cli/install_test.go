//go:build e2e

package cli

import (
	"runtime"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
)

// useInAnEmptyFolder takes a program from no files at all to an audited log.
func useInAnEmptyFolder(t *testing.T, program string) {
	dir, address := t.TempDir(), logtest.FreeAddress(t)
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
	unpacked := t.TempDir()
	wantIn(t, sh(t, unpacked, `tar xzf "$1"; ./kiln version`, first+"/dist/"+archive), "kiln v1.2.3 ")
	useInAnEmptyFolder(t, unpacked+"/kiln")
}
