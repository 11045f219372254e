//go:build e2e

package move

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// tesseraLog has Tessera's POSIX driver log some entries, and returns its folder.
func tesseraLog(t *testing.T, privateKey string, entries []string) string {
	dir := t.TempDir()
	options := tessera.NewAppendOptions().WithCheckpointSigner(must.Get(note.NewSigner(privateKey))).
		WithCheckpointInterval(100*time.Millisecond).WithBatching(256, 10*time.Millisecond)
	appender, shutdown, _, err := tessera.NewAppender(t.Context(), must.Get(posix.New(t.Context(), posix.Config{Path: dir})), options)
	must.OK(t, err)
	for i, entry := range entries {
		// Waiting for each bundle keeps the order.
		if future := appender.Add(t.Context(), tessera.NewEntry([]byte(entry))); i%256 == 255 || i == len(entries)-1 {
			must.Get(future())
		}
	}
	must.OK(t, shutdown(t.Context()))
	return dir
}

func TestTesserasLogIsImportedAndGrows(t *testing.T) {
	private, key, err := note.GenerateKey(rand.Reader, "example.com/a")
	must.OK(t, err)
	other, _, err := note.GenerateKey(rand.Reader, "example.com/a")
	must.OK(t, err)
	old := tesseraLog(t, private, append(logtest.Numbered(0, 299), "entry 7"))
	stale := tesseraLog(t, private, logtest.Numbered(0, 10))
	changed := t.TempDir()
	must.OK(t, os.CopyFS(changed, os.DirFS(old)))
	must.Write(t, changed+"/tile/entries/000", bytes.Replace(must.Read(t, old, "tile/entries/000"), []byte("entry 99"), []byte("entry 98"), 1))

	onEachBackend(t, func(t *testing.T, h *home) {
		state := filepath.Join(t.TempDir(), "state")
		kiln(t, "audit", old, "--key", key, "--state", state).prints("300 entries")
		h.configure("imported: true, keys: [{" + h.keySource(must.Write(t, t.TempDir()+"/other.key", other)) + "}]")
		h.refusesImport("is not one that the log signs with", "--from", old, "--size", "300")
		h.configure("imported: true, keys: [{" + h.keySource(must.Write(t, t.TempDir()+"/a.key", private)) + "}]")
		h.refusesImport("stale", "--from", stale, "--size", "300")
		h.refusesImport("bad entry 99", "--from", changed, "--size", "300")
		h.kiln("import", "--from", old, "--size", "300").prints("write a head of size 300", "Nothing was changed")
		if len(h.contents()) > 1 {
			t.Error("the plan wrote something")
		}
		h.kiln("import", "--from", old, "--size", "300", "--yes").prints("Imported")
		h.refusesImport("already has the log", "--from", old, "--size", "300")

		s, _ := h.serve()
		kilnWith(t, "entry 7\nnew\nentry 298\n", "add", s.LogURL("a"), "--lines").printsExactly("7\n300\n298\n")
		kiln(t, "audit", s.LogURL("a"), "--key", key, "--state", state).prints("1 new entry", "consistent with its checkpoint of size 300")
		outside.Fsck(t, s.LogURL("a"), key)
	})
}

func TestALogMovesFromAFolderToAClusterToAStackAndBack(t *testing.T) {
	first, second, third, fourth := newHome(t, "folder"), newHome(t, "cluster"), newHome(t, "stack"), newHome(t, "folder")
	files := t.TempDir()
	settings := "post_quantum: true"
	s, stop := first.configure(settings).serve()
	keys, state := s.Keys("a"), filepath.Join(files, "state")
	for i, move := range [][2]*home{{first, second}, {second, third}, {third, fourth}} {
		from, to, size := move[0], move[1], fmt.Sprint(i+1)
		kilnWith(t, "entry "+size, "add", s.LogURL("a")).printsExactly(fmt.Sprintln(i))
		keyFile, copied := filepath.Join(files, size+".key"), filepath.Join(files, size)
		from.kiln("keys", "--export", keyFile).prints("2 private keys", "{algorithm: ml-dsa-44, file: ")
		from.kiln("keys", "--export", keyFile).says(1, "exists already")
		if mode := must.Get(os.Stat(keyFile)).Mode(); mode != 0o600 {
			t.Errorf("the key has the mode %v", mode)
		}
		// The ecosystem's own library reads it.
		if signer := must.Get(note.NewSigner(strings.TrimSpace(string(must.Read(t, keyFile))))); !strings.Contains(keys[0], fmt.Sprintf("+%08x+", signer.KeyHash())) {
			t.Error("another key was exported")
		}
		next := fmt.Sprintf("imported: true, keys: [{%s}, {algorithm: ml-dsa-44, %s}]", to.keySource(keyFile), to.keySource(keyFile+".2"))
		to.configure(next)
		kiln(t, "copy", s.LogURL("a"), copied, "--key", keys[0]).prints("OK: copied")
		to.refusesImport("status says active", "--from", s.LogURL("a"), "--size", size)
		to.refusesImport("status says active", "--from", copied, "--size", size)

		stop()
		from.kiln("seal", "--yes").says(1, "isn't frozen")
		s, stop = from.configure(settings + ", frozen: true").serve()
		to.refusesImport("run `kiln seal`", "--from", s.LogURL("a"), "--size", size)
		must.Get(logstore.LogStore{Store: s.Store, Name: "a"}.UpdateStatus(t.Context(), func(s *logstore.Status) { s.FrozenSince -= 60_000 }))
		stop()
		from.kiln("seal").prints("at size "+size, "Nothing was changed")
		from.kiln("seal", "--yes").prints("Sealed at size " + size)
		from.kiln("seal").prints("sealed already")
		from.kiln("recover", "--yes").says(1, "sealed")
		from.kiln("recover", "--queue", "all").says(1, "sealed")

		s, stop = from.configure(settings).serve()
		kilnWith(t, "late", "add", s.LogURL("a")).says(1, "sealed")
		kiln(t, "status", s.LogURL("a")).prints("frozen", "sealed at size "+size)
		to.kiln("import", "--from", s.LogURL("a"), "--size", size, "--yes").prints("old home   sealed", "Imported")
		stop()
		settings = next
		s, stop = to.serve()
		kiln(t, "audit", s.LogURL("a"), "--key", keys[1], "--state", state).prints("1 ")
	}
	kilnWith(t, "entry 1\nentry 4\n", "add", s.LogURL("a"), "--lines").printsExactly("0\n3\n")
	kiln(t, "audit", s.LogURL("a"), "--key", keys[1], "--state", state).prints("1 new entry")
}

func TestACTLogMovesAndARepeatGetsItsFirstSCT(t *testing.T) {
	root := testca.New("move", time.Now())
	settings := "kind: ct, ct: {roots: " + must.Write(t, t.TempDir()+"/roots.pem", string(root.RootPEM())) + "}"
	ca := root.Intermediate("ca")
	submit := func(s *logtest.Stack, c testca.Chain) string {
		return string(s.Post("a/"+c.Route, string(c.Body()), logtest.JSON).Want(http.StatusOK))
	}
	old := newHome(t, "folder").configure(settings)
	s, stop := old.serve()
	key, chains := s.Keys("a")[0], []testca.Chain{ca.Cert(1), ca.Precert(2)}
	scts := []string{submit(s, chains[0]), submit(s, chains[1])}
	copied, keyFile := filepath.Join(t.TempDir(), "copy"), filepath.Join(t.TempDir(), "ct.key")
	kiln(t, "copy", s.LogURL("a"), copied, "--key", key).prints("2 new entries")
	kiln(t, "audit", must.Serve(t, http.FileServer(http.Dir(copied)).ServeHTTP), "--key", copied+"/log.v3.json", "--origin", "example.com/a").prints("2 entries")
	stop()
	old.kiln("keys", "--export", keyFile).prints("ecdsa-p256")
	// Other products keep their data tiles compressed, and have no log.json.
	for _, path := range []string{"log.json", ".kiln-copy", "search"} {
		must.OK(t, os.RemoveAll(filepath.Join(copied, path)))
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must.Get(w.Write(must.Read(t, copied, "tile/data/000.p/2")))
	must.OK(t, w.Close())
	must.Write(t, copied+"/tile/data/000.p/2", zipped.Bytes())

	onEachBackend(t, func(t *testing.T, h *home) {
		h.configure(settings + ", imported: true, keys: [{" + h.keySource(keyFile) + "}]")
		h.kiln("import", "--from", copied, "--size", "2", "--yes").prints("Imported")
		s, _ := h.serve()
		submit(s, root.Intermediate("other").Cert(3))
		for i, chain := range chains {
			if again := submit(s, chain); again != scts[i] {
				t.Errorf("the SCT was %s, and is now %s", scts[i], again)
			}
		}
		kiln(t, "audit", s.LogURL("a"), "--key", key).prints("3 entries")
	})
}

func TestAPrivateEventsLogIsCopiedWithItsIndexAndStaysPrivate(t *testing.T) {
	t.Setenv("KILN_READ_TOKEN", "reader")
	settings, readers := "kind: events, search: {fields: [user]}", ", readers: "+privatetest.Members("reader")
	old := newHome(t, "folder").configure(settings + readers)
	s, stop := old.serve()
	key, copied := s.Keys("a")[0], filepath.Join(t.TempDir(), "copy")
	for i := range 3 {
		kilnWith(t, fmt.Sprintf(`{"user":"u%d"}`, i), "add", s.LogURL("a")).prints()
		indexTo(s, i+1)
		kiln(t, "copy", s.LogURL("a"), copied, "--key", key).prints("1 new entry", "only you can read")
	}
	index := filepath.Join(old.data(), store.FileKey("a", true, "search"))
	pages := must.Get(fs.Glob(os.DirFS(copied), "search/*/*/*"))
	if len(pages) != 2 || string(must.Read(t, copied+"/search/statement")) != string(must.Read(t, index+"/statement")) || string(must.Read(t, copied+"/"+pages[1])) != string(must.Read(t, index+"/../"+pages[1])) {
		t.Errorf("the copy's index has %q, and should have the pages of the last two statements", pages)
	}
	must.Write(t, index+"/../"+pages[1], "damaged")
	fresh := filepath.Join(t.TempDir(), "copy")
	kiln(t, "copy", s.LogURL("a"), fresh, "--key", key).says(1, "copied up to size 3, and its search index isn't", pages[1])
	if left := must.Get(fs.Glob(os.DirFS(fresh), "search/*")); left != nil {
		t.Errorf("it kept %q", left)
	}
	stop()
	old.configure(settings+readers+", frozen: true").kiln("seal", "--yes").prints("Sealed at size 3")
	// The damaged page is of no account, as the copy has its own.
	kiln(t, "copy", filepath.Dir(index), copied, "--key", key).prints("0 new entries")
	old.kiln("keys", "--export", old.dir+"/a.key").prints()

	h := newHome(t, "folder")
	settings += ", imported: true, keys: [{file: " + old.dir + "/a.key}]"
	h.configure(settings).refusesImport("the log is private", "--from", copied, "--size", "3")
	h.configure(settings+readers).kiln("import", "--from", copied, "--size", "3", "--yes").prints("for its readers only")
	s, _ = h.serve()
	s.Get("a/checkpoint").Is(http.StatusUnauthorized)
	kilnWith(t, "new", "add", s.LogURL("a")).printsExactly("3\n")
	kiln(t, "audit", s.LogURL("a"), "--key", key).prints("4 entries")
}

// indexTo doesn't wait for the turn of the stack's own indexer, though that may get there first.
func indexTo(s *logtest.Stack, size int) {
	must.Eventually(s.T, "the log is indexed", func() bool {
		indexer.New(s.Env, indexer.Resident()).Follow(s.T.Context(), s.Log("a"), func() bool { return false })
		statement, _, _ := logstore.New(s.Store, s.Log("a")).File(s.T.Context(), search.StatementPath)
		return bytes.Contains(statement, fmt.Appendf(nil, "\nsize %d\n", size))
	})
}

func TestOnlyAKeyThatTheLogSignsWithIsExported(t *testing.T) {
	h := newHome(t, "folder").configure("dedup: true")
	file := filepath.Join(h.dir, "a.key")
	h.kiln("keys", "--export", file).says(1, "holds no log")
	h.serve()
	h.configure("keys: [{derived: 2}]").kiln("keys", "--export", file).says(1, "doesn't sign with")
	h.kiln("keys", "--export", "-").says(2, "never printed")
	h.configure("dedup: true").kiln("keys", "--export", file, "--witness").says(2, "witness")

	stack := newHome(t, "stack").configure("dedup: true")
	stack.serve()
	stack.configure(`imported: true, keys: [{kms: "arn:aws:kms:us-east-1:111122223333:key/1234"}]`).kiln("keys", "--export", file).says(1, "needs no moving")
	if _, err := os.Stat(file); err == nil {
		t.Error("a refusal wrote the file")
	}
}
