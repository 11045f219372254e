//go:build e2e

package move

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestCopyRefusesTheFilesOfARunningServer(t *testing.T) {
	for name, private := range map[string]bool{"public": false, "private": true} {
		t.Run(name, func(t *testing.T) {
			old := newOldHome(t, private)
			backup, links := old.copyTo(t.TempDir()), t.TempDir()
			must.OK(t, os.Symlink(old.files, links+"/log"))
			must.OK(t, os.Symlink(filepath.Dir(old.files), links+"/logs"))
			old.serve()
			for name, place := range map[string]struct{ from, dir string }{
				"its path":                   {links, old.files},
				"a relative path":            {old.data(), must.Get(filepath.Rel(old.data(), old.files)) + "/"},
				"from inside":                {old.files, "."},
				"a link":                     {links, "log"},
				"a link to its parent":       {links, "logs/a"},
				"upwards from a link":        {links + "/log", "../a"},
				"by way of a missing folder": {links, "missing/../log"},
			} {
				t.Run(name, func(t *testing.T) {
					t.Chdir(place.from)
					kiln(t, "copy", backup, place.dir, "--key", old.key).says(1, "is in the data folder", "another process is using")
					if _, err := os.Stat(old.files + "/.kiln-copy"); err == nil {
						t.Error("the refusal left a file")
					}
				})
			}
			kiln(t, "copy", backup, filepath.Dir(old.files)+"/new", "--key", old.key).says(1, "is in the data folder")
			// A folder beside public/ and private/ is none of the server's.
			kiln(t, "copy", backup, old.data()+"/backup", "--key", old.key).prints("OK: copied")
		})
	}
}

func TestCopyRefusesAllOfAStoppedDataFolderButTheLogsOwnPlace(t *testing.T) {
	for name, private := range map[string]bool{"public": false, "private": true} {
		t.Run(name, func(t *testing.T) {
			old := newOldHome(t, private)
			backup, before := old.copyTo(t.TempDir()), old.contents()
			other := map[bool]string{false: "private/site/restricted/a", true: "public/logs/a"}[private]
			own := must.Get(filepath.Rel(old.data(), old.files))
			for _, dir := range []string{other, filepath.Dir(own) + "/new", own + "/inner", "public/witness/0123", "private/witness/0123", "public/mirror", "private/spills/a"} {
				t.Run(dir, func(t *testing.T) {
					kiln(t, "copy", backup, filepath.Join(old.data(), dir), "--key", old.key).says(1, "is in the data folder")
				})
			}
			if !maps.Equal(before, old.contents()) {
				t.Error("a refusal changed something")
			}

			// This is how a log's lost files are put back.
			must.OK(t, os.RemoveAll(old.files))
			kiln(t, "copy", backup, old.files, "--key", old.key).prints("1 new entry")
			s, _ := old.serve()
			kilnWith(t, "two", "add", s.LogURL("a")).printsExactly("1\n")
		})
	}
}

func TestNoServerStartsWhileACopyFillsItsFolder(t *testing.T) {
	old := newOldHome(t, false)
	backup := old.copyTo(t.TempDir())
	must.OK(t, os.RemoveAll(old.files))
	opened := make(chan error, 1)
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/tile/entries/000.p/1" && len(opened) == 0 {
			db, err := local.Open(old.data(), logtest.Quiet(), local.Hooks{})
			if err == nil {
				err = db.Close()
			}
			opened <- err
		}
		http.FileServer(http.Dir(backup)).ServeHTTP(w, r)
	})
	kiln(t, "copy", url, old.files, "--key", old.key).prints("1 new entry")
	must.Fail(t, <-opened, "another process is using it")
}
