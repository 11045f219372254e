package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAFileVerifiesOnlyUnderTheNameThatItWasLoggedWith(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"writers: anyone", openEvents} {
		url, key := startDemoLog(t, settings)
		notes, app := scratchFile(t, "notes.txt", "notes"), scratchFile(t, "app-v2.tar.gz", "notes")
		kiln(t, "add", url, notes, "--digest", "--proof").prints()
		verify := func(file string, more ...string) result {
			return kilnWith(t.Context(), t, "notes", append([]string{"verify", file, "--key", key, "--proof", notes + proofSuffix}, more...)...)
		}
		verify(notes).prints("logged as  notes.txt")
		verify(app).shows(1).says(1, `logged as "notes.txt", and not as "app-v2.tar.gz"`, "--name")
		verify(app, "--json").shows(1)
		verify(scratchFile(t, "my-notes.txt", "notes")).shows(1)
		verify(app, "--name", "notes.txt").prints("logged as  notes.txt")
		verify(notes, "--name", "app-v2.tar.gz").shows(1).says(1, `its name is "notes.txt"`)
		verify("-").shows(1).says(1, `logged as "notes.txt"`, "standard input has no name", "--name")
		verify("-", "--name", "notes.txt").prints()

		// A proof by index may hold no name, so --name supplies it.
		byIndex := scratchFile(t, "proof", kiln(t, "prove", url, "--index", "0").prints().stdout)
		verify(app, "--proof", byIndex).shows(1).says(1, "--name")
		verify(app, "--proof", byIndex, "--name", "notes.txt").prints("logged as  notes.txt")

		// What was logged whole, or from the standard input, has no name to differ.
		kiln(t, "add", url, notes, "--proof").prints()
		verify(app).prints()
		kilnWith(t.Context(), t, "notes", "add", url, "--digest").printsExactly("2\n")
		verify("-", "--proof", scratchFile(t, "proof", kiln(t, "prove", url, "--index", "2").prints().stdout)).prints()
	}
}

func TestAPathInALoggedNameMustBeHowTheFilesPathEnds(t *testing.T) {
	url, key := startDemoLog(t, "writers: anyone")
	dir := must.Dir(t, map[string][]byte{"v1/app": []byte("old"), "v2/app": []byte("old"), "xv1/app": []byte("old"), "app": []byte("old")})
	t.Chdir(dir)
	kilnWith(t.Context(), t, fmt.Sprintf("%x  ./v1/app\n", sha256.Sum256([]byte("old"))), "add", url, "--lines").prints()
	proof := scratchFile(t, "proof", kiln(t, "prove", url, "v1/app", "--digest").prints().stdout)
	verify := func(file string, more ...string) result {
		return kiln(t, append([]string{"verify", file, "--key", key, "--proof", proof}, more...)...)
	}
	for _, file := range []string{"v1/app", "./v1/app", "v2/../v1/app", dir + "/v1/app"} {
		verify(file).prints("logged as  ./v1/app")
	}
	for _, file := range []string{"v2/app", "xv1/app", "app"} {
		verify(file).shows(1).says(1, `logged as "./v1/app"`)
		verify(file, "--name", "app").shows(1)
		verify(file, "--name", "./v1/app").prints()
		verify(file, "--name", "v1/app").prints()
	}
	t.Chdir("v1")
	verify("app").prints()
}

func TestEveryFormOfChecksumLineIsProvedAndVerified(t *testing.T) {
	t.Parallel()
	forms := []string{"%x  %s", "%x *%s", "%x %s", "%X  %s", "%x  ./%s", "SHA256 (%[2]s) = %[1]x"}
	for _, settings := range []string{"writers: anyone", "writers: anyone, dedup: false", openEvents} {
		url, key := startDemoLog(t, settings)
		var files, lines []string
		args := []string{"add", url}
		line := func(form string) string {
			name := fmt.Sprintf("app (%d).zip", len(files))
			files = append(files, scratchFile(t, name, name))
			return fmt.Sprintf(form, sha256.Sum256([]byte(name)), name)
		}
		for _, form := range forms {
			lines = append(lines, line(form))
		}
		kilnWith(t.Context(), t, strings.Join(lines, "\r\n"), "add", url, "--lines").prints()
		for _, form := range forms {
			args = append(args, scratchFile(t, "sums", line(form+"\n")), scratchFile(t, "sums", line(form+"\r\n")))
		}
		kiln(t, args...).prints()

		for i, file := range files {
			byDigest := scratchFile(t, "proof", kiln(t, "prove", url, file, "--digest", "--key", key).prints().stdout)
			byIndex := scratchFile(t, "proof", kiln(t, "prove", url, "--index", fmt.Sprint(i)).prints().stdout)
			for _, proof := range []string{byDigest, byIndex} {
				kiln(t, "verify", file, "--proof", proof, "--key", key).prints(fmt.Sprintf("app (%d).zip\n", i), fmt.Sprintf("index      %d\n", i))
			}
			kiln(t, "verify", scratchFile(t, "other", fileText(t, file)), "--proof", byDigest, "--key", key).says(1, "logged as")
			must.OK(t, os.WriteFile(file, []byte("changed"), 0o600))
			kiln(t, "verify", file, "--proof", byDigest, "--key", key).says(1, "not the file that was logged")
			kiln(t, "verify", file, "--proof", byIndex, "--key", key).says(1, "doesn't hold")
		}
		kiln(t, "prove", url, files[0], "--digest").says(1, "no digest of")
	}
}
