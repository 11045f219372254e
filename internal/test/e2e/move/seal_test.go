//go:build e2e

package move

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// An oldHome is a data folder whose log has one entry, and whose server is stopped.
type oldHome struct {
	*home
	// key is the log's verifier key, and files its folder.
	settings, key, files string
	// imported holds the settings that its next home needs, but for readers.
	imported string
}

func readers() string { return ", readers: " + privatetest.Members("reader") }

func newOldHome(t *testing.T, private bool) *oldHome {
	o := &oldHome{home: newHome(t, "folder"), settings: "dedup: true"}
	if private {
		t.Setenv("KILN_READ_TOKEN", "reader")
		o.settings += readers()
	}
	s, stop := o.configure(o.settings).serve()
	kilnWith(t, "one", "add", s.LogURL("a")).prints()
	o.key, o.files = s.Keys("a")[0], filepath.Join(o.data(), store.FileKey("a", private, ""))
	stop()
	o.kiln("keys", "--export", o.dir+"/a.key").prints()
	o.imported = "imported: true, keys: [{file: " + o.dir + "/a.key}]"
	return o
}

func (o *oldHome) seal() {
	o.configure(o.settings+", frozen: true").kiln("seal", "--yes").prints("Sealed at size")
}

func (o *oldHome) copyTo(dir string) string {
	kiln(o.t, "copy", o.files, dir, "--key", o.key).prints("OK: copied")
	return dir
}

func TestImportRefusesAKilnLogUntilItsCopyCarriesTheSeal(t *testing.T) {
	old := newOldHome(t, false)
	copied, next := old.copyTo(t.TempDir()), newHome(t, "folder").configure(old.imported)
	next.refusesImport("--old-home-lost", "--from", old.files, "--size", "1")
	next.refusesImport("--old-home-lost", "--from", copied, "--size", "1")
	next.kiln("import", "--from", copied, "--size", "1", "--old-home-lost").prints("lost, on your word")

	old.seal()
	next.refusesImport("copy the log again", "--from", copied, "--size", "1")
	next.kiln("import", "--from", old.copyTo(copied), "--size", "1", "--yes").prints("old home   sealed", "Imported")

	// The new home isn't sealed, before its first start or after it, and nor is a copy of it.
	third, files := newHome(t, "folder").configure(old.imported), next.data()+"/public/logs/a"
	third.refusesImport("--old-home-lost", "--from", files, "--size", "1")
	s, stop := next.serve()
	kiln(t, "copy", s.LogURL("a"), copied, "--key", old.key).prints("OK: copied")
	stop()
	third.refusesImport("--old-home-lost", "--from", copied, "--size", "1")
}

func TestAKilnLogThatHasLostItsLogJSONIsNotTakenForAnotherProducts(t *testing.T) {
	old := newOldHome(t, false)
	backup := old.copyTo(t.TempDir())
	must.OK(t, os.Remove(backup+"/log.json"))
	must.OK(t, os.Remove(old.files+"/log.json"))
	served := must.Serve(t, http.FileServer(http.Dir(old.files)).ServeHTTP)
	next := newHome(t, "folder").configure(old.imported)
	for _, source := range []string{old.files, backup, old.copyTo(t.TempDir()), served} {
		next.refusesImport("no log.json", "--from", source, "--size", "1")
	}
	// The refusal's way out, for a log that is known to be public.
	must.Write(t, backup+"/log.json", `{"origin": "example.com/a"}`)
	next.refusesImport("--old-home-lost", "--from", backup, "--size", "1")
	next.kiln("import", "--from", backup, "--size", "1", "--old-home-lost").prints("for anyone to read")
}

func TestAPrivateLogThatHasLostItsLogJSONStaysPrivate(t *testing.T) {
	old := newOldHome(t, true)
	backup := old.copyTo(filepath.Join(t.TempDir(), "backup"))
	must.OK(t, os.Remove(old.files+"/log.json"))
	must.OK(t, os.Remove(backup+"/log.json"))
	// A download of a bucket keeps the paths, and not the modes.
	download := t.TempDir()
	must.OK(t, os.CopyFS(download, os.DirFS(old.data()+"/private/site")))

	for name, source := range map[string]string{"data folder": old.files, "backup": backup, "download": download + "/restricted/a"} {
		t.Run("copy of the "+name, func(t *testing.T) {
			copied := filepath.Join(t.TempDir(), "copy")
			kiln(t, "copy", source, copied, "--key", old.key).prints("only you can read")
			must.OK(t, filepath.WalkDir(copied, func(path string, d fs.DirEntry, err error) error {
				if err == nil && must.Get(d.Info()).Mode()&0o077 != 0 && !strings.Contains(path, ".kiln-copy/") {
					t.Errorf("others can read %s", path)
				}
				return err
			}))
			newHome(t, "folder").configure(old.imported).refusesImport("may be private", "--from", copied, "--size", "1")
		})
		t.Run("import of the "+name, func(t *testing.T) {
			next := newHome(t, "folder").configure(old.imported)
			next.refusesImport("may be private", "--from", source, "--size", "1")
			next.refusesImport("may be private", "--from", source, "--size", "1", "--old-home-lost")
			next.configure(old.imported+readers()).refusesImport("--old-home-lost", "--from", source, "--size", "1")
			next.kiln("import", "--from", source, "--size", "1", "--old-home-lost").prints("for its readers only")
		})
	}
}
