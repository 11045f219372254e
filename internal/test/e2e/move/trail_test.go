//go:build e2e

package move

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

func TestATrailMovesWithItsGapsAndNoBodyComesBack(t *testing.T) {
	t.Setenv("KILN_TOKEN", "privacy")
	settings := "kind: trail, readers: anyone, search: {fields: [user]}, erasers: " + privatetest.Members("privacy")
	old := newHome(t, "folder").configure(settings)
	s, stop := old.serve()
	key, files := s.Keys("a")[0], filepath.Join(old.data(), store.FileKey("a", false, ""))
	kilnWith(t, strings.Join(logtest.Numbered(0, 300), "\n"), "add", s.LogURL("a"), "--lines").prints("299")
	outside.Fsck(t, s.LogURL("a"), key)
	file := must.Get(filepath.Glob(files + "/body/001.*"))[0]
	unerased := must.Read(t, file)
	stop()

	// With no follower, the erasure is logged and not carried out.
	s, stop = old.configure(settings + ", frozen: true").serve()
	s.Pause()
	s.Post("a/erase", `{"indexes": [299], "reason": "request 4711"}`, "Authorization: Bearer privacy", logtest.Async).Want(http.StatusAccepted)
	must.OK(t, s.Manager.RunWoken(t.Context(), "a"))
	stop()
	old.kiln("seal", "--yes").says(1, "may not be carried out yet")
	s, stop = old.serve()
	must.Eventually(t, "it is carried out", func() bool { return logtest.Decode[kind.Status](s.Get("a/status")).Bodies.FinishedBelow > 300 })
	outside.Fsck(t, s.LogURL("a"), key)
	stop()
	old.kiln("seal", "--yes").prints("Sealed at size 301")
	old.kiln("keys", "--export", old.dir+"/a.key").prints()
	must.Write(t, file, unerased)

	onEachBackend(t, func(t *testing.T, h *home) {
		h.configure(settings + ", retention: 1s, imported: true, keys: [{" + h.keySource(old.dir+"/a.key") + "}]")
		h.kiln("import", "--from", files, "--size", "301", "--yes").prints("Imported")
		for name, data := range h.contents() {
			if strings.Contains(data, "entry 299") {
				t.Errorf("the import brought the body back, in %s", name)
			}
		}
		s, _ := h.serve()
		kiln(t, "get", s.LogURL("a"), "299", "--key", key).says(4, "request 4711")
		kiln(t, "erase", s.LogURL("a"), "5", "--key", key, "--reason", "request 4712", "--yes").prints("Erased 1")
		kiln(t, "audit", s.LogURL("a"), "--key", key, "--no-index").prints("2 erased and 0 expired")
		kiln(t, "status", s.LogURL("a")).prints("nothing expires before")
	})
}
