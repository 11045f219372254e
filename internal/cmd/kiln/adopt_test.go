package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const (
	ownWitness = "witness: {name: example.com/witness, logs: logs.list}\n"
	demoAdd    = "/logs/demo/add"
	cosignPath = "/witness/add-checkpoint"
)

// inHome moves to a folder with a config, whose witness, if it has one, knows the log
// that is returned.
func inHome(t *testing.T, config string) cosigntest.Log {
	t.Chdir(t.TempDir())
	other := cosigntest.NewLog("example.com/other")
	must.Write(t, "logs.yaml", config)
	must.Write(t, "logs.list", cosigntest.List(other))
	return other
}

// addAndStop runs the server for one entry.
func addAndStop(t *testing.T, entry string, index int) {
	t.Helper()
	s := startServe(t)
	s.Post(demoAdd, entry).Gives(fmt.Sprint(index))
	s.stop()
}

func copyFolder(t *testing.T, from, to string) { must.OK(t, os.CopyFS(to, os.DirFS(from))) }

// eachFile calls a function with the relative path of each file in a folder.
func eachFile(t *testing.T, dir string, do func(path string)) {
	must.OK(t, filepath.WalkDir(dir, func(path string, d os.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			do(must.Get(filepath.Rel(dir, path)))
		}
		return err
	}))
}

// restoreInPlace is rsync --inplace --delete: files that both folders have keep their inodes.
func restoreInPlace(t *testing.T, from, to string) {
	eachFile(t, to, func(path string) {
		if _, err := os.Stat(filepath.Join(from, path)); err != nil {
			must.OK(t, os.Remove(filepath.Join(to, path)))
		}
	})
	eachFile(t, from, func(path string) { must.Write(t, filepath.Join(to, path), must.Read(t, from, path)) })
}

func TestACopyOfADataFolderIsReadAndSignsNothing(t *testing.T) {
	replace := func(t *testing.T) {
		must.OK(t, os.RemoveAll(".kiln"))
		must.OK(t, os.Rename("snapshot", ".kiln"))
	}
	for name, putBack := range map[string]func(*testing.T){
		"put in its place":  replace,
		"restored in place": func(t *testing.T) { restoreInPlace(t, "snapshot", ".kiln") },
		"without its marker": func(t *testing.T) {
			replace(t)
			_ = os.Remove(".kiln/private/home")
		},
		"with a damaged marker": func(t *testing.T) {
			replace(t)
			must.Write(t, ".kiln/private/home", "{")
		},
		"but for its seed and its marker": func(t *testing.T) {
			restoreInPlace(t, "snapshot/public", ".kiln/public")
			restoreInPlace(t, "snapshot/private/db", ".kiln/private/db")
		},
		"linked": func(t *testing.T) {
			must.OK(t, os.Rename(".kiln", "original"))
			eachFile(t, "original", func(path string) {
				must.OK(t, os.MkdirAll(filepath.Join(".kiln", filepath.Dir(path)), 0o700))
				must.OK(t, os.Link(filepath.Join("original", path), filepath.Join(".kiln", path)))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			other := inHome(t, logtest.Demo+ownWitness)
			addAndStop(t, "one", 0)
			copyFolder(t, ".kiln", "snapshot")
			addAndStop(t, "two", 1)
			putBack(t)
			// Starting it must not make it the original.
			for range 2 {
				s := startServe(t)
				s.Post(demoAdd, "fork").Is(http.StatusServiceUnavailable, "is a copy", "kiln adopt")
				s.Post(cosignPath, other.Add(0, 5)).Is(http.StatusServiceUnavailable, "kiln adopt --moved")
				kiln(t, "get", s.field("url"), "0", "--key", s.field("key")).printsExactly("one")
				s.stop()
			}
			kiln(t, "seal", "demo", "--yes").says(1, "is a copy", "kiln adopt")
			kiln(t, "import", "demo", "--from", ".kiln/public/logs/demo", "--size", "1", "--yes").says(1, "is a copy", "kiln adopt")
		})
	}
}

func TestAFolderThatIsRenamedOrChangesOwnerIsNoCopy(t *testing.T) {
	inHome(t, logtest.Demo)
	addAndStop(t, "one", 0)
	must.OK(t, os.Mkdir("elsewhere", 0o755))
	must.OK(t, os.Rename(".kiln", "elsewhere/data"))
	owner := os.Getuid()
	if owner == 0 {
		owner = 65534
	}
	must.OK(t, filepath.WalkDir("elsewhere", func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, owner, -1) }))
	startServe(t, "--data", "elsewhere/data").Post(demoAdd, "two").Gives("1")
	kiln(t, "adopt", "--data", "elsewhere/data", "--yes").prints("nothing to adopt")
}

func TestAdoptResumesAHaltedServerAndItsWitnessOnlyIfMoved(t *testing.T) {
	other := inHome(t, logtest.Demo+ownWitness)
	s := startServe(t)
	s.Post(demoAdd, "one").Gives("0")
	s.Post(cosignPath, other.Add(0, 5)).Is(http.StatusOK)
	s.stop()
	copyFolder(t, ".kiln", "copy")

	s = startServe(t, "--data", "copy")
	adopt := func(args ...string) result { return kiln(t, append([]string{"adopt", "--data", "copy"}, args...)...) }
	adopt().prints("Log demo", "tree size  1", "last round "+time.Now().UTC().Format("2006-"), "Nothing was changed")
	s.Post(demoAdd, "two").Is(http.StatusServiceUnavailable)

	// The original may have created a log that the copy has never heard of.
	more := scratchFile(t, "logs.yaml", logtest.Demo+"  later: {origin: example.com/later, writers: anyone}\n")
	adopt("--config", more, "--yes").says(1, `log "later"`, "nothing was changed")

	adopt("--yes").prints("Adopted", "The witness stays halted")
	must.Eventually(t, "the log resumes", func() bool { return s.Post(demoAdd, "two").Status == http.StatusOK })
	s.Post(cosignPath, other.Add(5, 6)).Is(http.StatusServiceUnavailable, "--moved")
	s.stop()

	s = startServe(t, "--data", "copy")
	s.Post(demoAdd, "three").Gives("2")
	s.Post(cosignPath, other.Add(5, 6)).Is(http.StatusServiceUnavailable, "--moved")
	adopt("--moved", "--yes").prints("Adopted")
	s.Post(cosignPath, other.Add(5, 6)).Is(http.StatusOK)
	s.stop()

	// An adopted folder's own copies are copies again.
	copyFolder(t, "copy", "third")
	startServe(t, "--data", "third").Post(demoAdd, "fork").Is(http.StatusServiceUnavailable, "is a copy")
}

func TestAdoptAndRecoverRefuseACopyThatAWitnessHasPassed(t *testing.T) {
	inHome(t, logtest.Demo)
	s := startServe(t)
	s.stop()
	w, down := witnesstest.New("w.example", checkpoint.Ed25519), new(atomic.Bool)
	w.Trust(s.field("key"))
	url := must.Serve(t, func(rw http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(rw, "down", http.StatusBadGateway)
		} else {
			w.ServeHTTP(rw, r)
		}
	})
	must.Write(t, "policy", fmt.Sprintf("witness w %s %s\nquorum w\n", w.VerifierKey(), url))
	must.Write(t, "logs.yaml", logtest.Demo+"    witnesses: policy\n    interval: 1ms\n")
	addAndStop(t, "one", 0)
	copyFolder(t, ".kiln", "stale")
	addAndStop(t, "two", 1)
	copyFolder(t, ".kiln", "fresh")

	// Another config would name no witness to ask.
	kiln(t, "adopt", "--data", "stale", "--yes", "--config", scratchFile(t, "logs.yaml", "logs: {b: {origin: example.com/b, writers: anyone}}")).says(1, `holds the log "demo"`)
	must.OK(t, os.Rename("logs.yaml", "aside"))
	kiln(t, "adopt", "--data", "stale", "--yes").says(1, "name their config")
	kiln(t, "recover", "demo", "--data", "stale", "--yes").says(1, "name their config")
	must.OK(t, os.Rename("aside", "logs.yaml"))

	must.OK(t, os.RemoveAll("stale/private/db"))
	kiln(t, "recover", "demo", "--data", "stale", "--yes").says(1, `"w" has seen the log at size 2`, "nothing was changed")
	kiln(t, "adopt", "--data", "stale", "--yes", "--without-witness").says(1, `"w" has seen the log at size 2`, "nothing was changed")
	kiln(t, "adopt", "--data", "fresh").prints("w has seen size 2")

	down.Store(true)
	must.OK(t, os.RemoveAll("fresh/private/db"))
	kiln(t, "recover", "demo", "--data", "fresh", "--yes").says(1, "didn't say how far", "--without-witness")
	kiln(t, "recover", "demo", "--data", "fresh", "--yes", "--without-witness", "w").prints("Recovered", "stays halted", "kiln adopt")
	kiln(t, "adopt", "--data", "fresh", "--yes").says(1, "didn't say how far")
	kiln(t, "adopt", "--data", "fresh", "--yes", "--without-witness=other").says(1, "didn't say how far")
	kiln(t, "adopt", "--data", "fresh", "--yes", "--without-witness").prints("is excused", "Adopted")
	down.Store(false)
	startServe(t, "--data", "fresh").Post(demoAdd, "three").Gives("2")
}

func TestAdoptRefusesASnapshotOfALogThatWasSealedSince(t *testing.T) {
	inHome(t, logtest.Demo)
	addAndStop(t, "one", 0)
	copyFolder(t, ".kiln", "snapshot")
	must.Write(t, "logs.yaml", logtest.Demo+"    frozen: true\n")
	s := startServe(t)
	s.stop()
	kiln(t, "seal", "demo", "--yes").prints("Sealed")
	copyFolder(t, ".kiln", "sealed")
	kiln(t, "adopt", "--data", "sealed").prints("it signs nothing more")
	kiln(t, "copy", ".kiln/public/logs/demo", "snapshot/public/logs/demo", "--key", s.field("key")).prints()
	kiln(t, "adopt", "--data", "snapshot", "--yes").says(1, "the log is sealed", "nothing was changed")
}

func TestASeedAloneStartsNoLogAndNoWitness(t *testing.T) {
	other := inHome(t, logtest.Demo+ownWitness)
	addAndStop(t, "one", 0)
	must.OK(t, os.MkdirAll("new/private", 0o700))
	must.Write(t, "new/private/seed", must.Read(t, ".kiln/private/seed"))
	today := time.Now().UTC().Format(time.DateOnly)
	must.Write(t, "logs.yaml", logtest.Demo+"  fresh: {origin: example.com/fresh, writers: anyone, inception: "+today+"}\n"+ownWitness)
	// By the second start the folder holds a log, which must not make the seed its own.
	for i := range 2 {
		s := startServe(t, "--data", "new")
		s.Post(demoAdd, "fork").Is(http.StatusServiceUnavailable, "seed comes from other storage", "inception")
		s.Post(cosignPath, other.Add(0, 5)).Is(http.StatusServiceUnavailable, "seed comes from other storage")
		if time.Now().UTC().Format(time.DateOnly) == today {
			s.Post("/logs/fresh/add", fmt.Sprint(i)).Gives(fmt.Sprint(i))
		}
		s.stop()
	}
}

func TestAFolderPutTogetherFromALogsFilesIsACopy(t *testing.T) {
	other := inHome(t, logtest.Demo+ownWitness)
	s := startServe(t)
	s.Post(cosignPath, other.Add(0, 5)).Is(http.StatusOK)
	s.stop()
	copyFolder(t, ".kiln", "new")
	must.OK(t, os.RemoveAll("new/private"))
	must.OK(t, os.Mkdir("new/private", 0o700))
	must.Write(t, "new/private/seed", must.Read(t, ".kiln/private/seed"))
	kiln(t, "recover", "demo", "--data", "new", "--yes").prints("Recovered", "kiln adopt")
	s = startServe(t, "--data", "new")
	s.Post(demoAdd, "fork").Is(http.StatusServiceUnavailable, "is a copy")
	s.Post(cosignPath, other.Add(5, 6)).Is(http.StatusServiceUnavailable, "is a copy")
}

// unmark makes a data folder as it would be from before markers.
func unmark(t *testing.T, data string) {
	for _, part := range []string{"home", "db/home", "origins/seeds"} {
		must.OK(t, os.RemoveAll(filepath.Join(data, "private", part)))
	}
}

func TestAFolderFromBeforeMarkersNeedsNoStep(t *testing.T) {
	other := inHome(t, logtest.Demo+ownWitness)
	addAndStop(t, "one", 0)
	unmark(t, ".kiln")
	must.Write(t, "logs.yaml", logtest.Demo+"  b: {origin: example.com/b, writers: anyone}\n"+ownWitness)
	s := startServe(t)
	s.Post(demoAdd, "two").Gives("1")
	s.Post("/logs/b/add", "one").Gives("0")
	s.Post(cosignPath, other.Add(0, 5)).Is(http.StatusOK)
	s.stop()

	// This witness has given out its keys, and has cosigned nothing yet.
	inHome(t, ownWitness)
	startServe(t).stop()
	unmark(t, ".kiln")
	s = startServe(t)
	s.Post(cosignPath, other.Add(0, 5)).Is(http.StatusOK)
	s.stop()

	t.Chdir(t.TempDir())
	addAndStop(t, "one", 0)
	unmark(t, ".kiln")
	kiln(t, "recover", "demo").prints("nothing to recover")
	addAndStop(t, "two", 1)
}

func TestCopyRefusesALogsOwnFolderBehindALink(t *testing.T) {
	inHome(t, logtest.Demo)
	must.OK(t, os.MkdirAll(".kiln", 0o755))
	must.OK(t, os.Mkdir("www", 0o755))
	must.OK(t, os.Symlink("../www", ".kiln/public"))
	s := startServe(t)
	kiln(t, "copy", s.field("url"), "www/logs/demo", "--key", s.field("key")).says(1, "may be a running server's own folder")
}

func TestALogIsNotRestoredFromAnUnfinishedCopy(t *testing.T) {
	inHome(t, logtest.Demo)
	addAndStop(t, "one", 0)
	copyFolder(t, ".kiln", "snapshot")
	s := startServe(t)
	kiln(t, "copy", s.field("url"), "backup", "--key", s.field("key")).prints()
	s.Post(demoAdd, "two").Gives("1")
	must.Write(t, "backup/.kiln-copy/checkpoint", s.Get("/logs/demo/checkpoint").Want(http.StatusOK))
	kiln(t, "copy", "backup", "snapshot/public/logs/demo", "--key", s.field("key")).says(1, "unfinished copy", "finish that copy first")

	// A file that is damaged, or can't be read, isn't taken for one that is absent.
	must.OK(t, os.Truncate("backup/.kiln-copy/checkpoint", 0))
	kiln(t, "copy", "backup", "snapshot/public/logs/demo", "--key", s.field("key")).says(1, "may be an unfinished copy", "is damaged")
	must.OK(t, os.Remove("backup/.kiln-copy/checkpoint"))
	must.OK(t, os.Symlink("checkpoint", "backup/.kiln-copy/checkpoint"))
	kiln(t, "copy", "backup", "snapshot/public/logs/demo", "--key", s.field("key")).says(1, "may be an unfinished copy", ".kiln-copy/checkpoint")
}

func TestTheDemoOpensNoFolderThatHasHadAConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	// The address is taken, so that a server which opens the folder ends too.
	serve := func(args ...string) result {
		return kiln(t, append([]string{"serve", "--listen", strings.TrimPrefix(must.Serve(t, http.NotFound), "http://")}, args...)...)
	}
	for _, folder := range [][]string{nil, {"--data", "named"}} {
		startServe(t, folder...).stop()
		startServe(t, folder...).stop()
		closed := scratchFile(t, "logs.yaml", "logs: {demo: {origin: example.com/demo, writers: anyone, frozen: true}}")
		startServe(t, append(folder, "--config", closed)...).stop()
		serve(folder...).says(1, "would open them to anyone", "--config")
	}
	unmark(t, "named")
	serve("--data", "named").says(1, "would open them to anyone")
}

func TestDataTakesOnlyAFolder(t *testing.T) {
	inHome(t, logtest.Demo)
	for _, command := range []string{"serve --listen :x", "import demo", "recover demo", "seal demo", "adopt"} {
		for _, name := range []string{"s3://bucket/x", "arn:aws:s3:::bucket", "~/data"} {
			kiln(t, append(strings.Fields(command), "--data="+name)...).says(2, "invalid argument", name)
		}
	}
}

func TestServeSaysWhenItMakesASeedOrALog(t *testing.T) {
	inHome(t, logtest.Demo)
	for _, isNew := range []bool{true, false} {
		r := serveUntilListening(t)
		for _, text := range []string{"a new seed was made", "it was created, with no entries"} {
			if strings.Contains(r, text) != isNew {
				t.Errorf("with a new folder: %t; it said:\n%s", isNew, r)
			}
		}
	}
}

func TestServeCreatesACTLogOnlyAtItsURL(t *testing.T) {
	inHome(t, "logs:\n  right: {kind: ct, origin: ct.example.com/logs/right, writers: anyone, ct: {roots: roots.pem}}\n  wrong: {kind: ct, origin: example.com/ct, writers: anyone, ct: {roots: roots.pem}}\n")
	must.Write(t, "roots.pem", testca.New("root", time.Now()).RootPEM())
	s := startServe(t, "--url", "https://CT.example.com:443")
	s.Get("/logs/right/checkpoint").Is(http.StatusOK)
	s.Get("/logs/wrong/checkpoint").Is(http.StatusNotFound)
	s.stop()
	if said := serveUntilListening(t, "--url", "https://ct.example.com"); !strings.Contains(said, "ct.example.com/logs/wrong") {
		t.Errorf("it didn't give the right origin:\n%s", said)
	}
}

// serveUntilListening returns what kiln serve writes to stderr as it starts.
func serveUntilListening(t *testing.T, args ...string) string {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var stderr lockedBuffer
	run(ctx, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...), nil, stopAtListening(stop), &stderr)
	return stderr.String()
}

type stopAtListening func()

func (stop stopAtListening) Write(p []byte) (int, error) {
	if strings.HasPrefix(string(p), "Listening") {
		stop()
	}
	return len(p), nil
}
