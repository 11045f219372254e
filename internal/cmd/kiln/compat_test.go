package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// The files in clients/ were kept when the log events had three entries, of which 0
// and 2 are ann's. It now has five, and 3 is hers too. See internal/test/compat.
func TestTheFilesThatEarlierVersionsKeptStillWork(t *testing.T) {
	t.Parallel()
	fixtures := must.Get(filepath.Glob("../../test/compat/testdata/v*/clients"))
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		kept, data := t.TempDir(), filepath.Join(filepath.Dir(fixture), "local")
		must.OK(t, os.CopyFS(kept, os.DirFS(fixture)))
		keysOf := func(log string) (flags []string) {
			for _, key := range must.Decode[kind.About](t, must.Read(t, log, "log.json")).Keys {
				flags = append(flags, "--key", key)
			}
			return flags
		}
		events := filepath.Join(data, "public/logs/events")
		run := func(args ...string) result { return kiln(t, append(args, keysOf(events)...)...) }

		run("tail", events, "--once", "--state", kept+"/tail.state").shows(0, 3, 4)
		exported := run("verify", "--export", kept+"/ann.export", "user=ann")
		if exported.shows(0, 0, 2); filepath.Base(filepath.Dir(fixture)) == "v2" {
			exported.says(0, "rules are of version 1")
		}
		run("verify", scratchFile(t, "event", `{"user":"bob"}`), "--proof", kept+"/event.proof", "--writer", "ci").prints()
		run("audit", events, "--state", kept+"/audit.state").prints("2 new entries")
		run("audit", events, "--statement", kept+"/statement", "--export", kept+"/ann.export").
			prints("statement: its statement is true, up to size 3", "ann.export: its statement is true, up to size 3")
		run("search", events, "user=ann").shows(0, 0, 2, 3)

		run("copy", kept+"/copy", t.TempDir()).says(0, "has signed size 5", "unfinished copy of only 3")
		run("copy", events, kept+"/copy").prints("2 new entries")
		run("audit", kept+"/copy").prints("5 entries")

		// In the trail, entry 0 was ann's and has expired, 3 is erased, and 260 is a placeholder.
		if _, err := os.Stat(kept + "/trail.proof"); err == nil {
			trail := filepath.Join(data, "private/site/restricted/trail")
			onTrail := func(args ...string) result { return kiln(t, append(args, keysOf(trail)...)...) }
			onTrail("verify", scratchFile(t, "body", `{"user":"ann"}`), "--proof", kept+"/trail.proof", "--writer", "ci").prints("Verified")
			onTrail("verify", "--export", kept+"/trail.export", "user=ann").says(3, "2 matches and 1 undecided", "entry 264")
			onTrail("search", trail, "user=ann").says(3, "2 matches and 1 undecided", "entry 264")
			onTrail("get", trail, "3").says(4, "erased")
		}

		// An audit builds each index again, so every kind must still give the same terms.
		for _, log := range append(must.Get(filepath.Glob(data+"/public/logs/*/search")), must.Get(filepath.Glob(data+"/private/site/restricted/*/search"))...) {
			log = filepath.Dir(log)
			kiln(t, append([]string{"audit", log}, keysOf(log)...)...).prints("published: its statement is true")
		}

		// The journal is of two lines, in a log that doesn't dedup.
		s := logtest.Start(t, logtest.Options{Config: logtest.Demo + "    dedup: false\n"})
		s.Post("demo/add-batch", logtest.Bundle("one", "two"), logtest.Binary).Gives(`{"indexes":[0,1]}`)
		kiln(t, "add", s.LogURL("demo"), "--lines", scratchFile(t, "lines", "one\ntwo\nthree\n"), "--state", kept+"/add.state").prints()
		s.Get("demo/tile/entries/000.p/3").Gives(logtest.Bundle("one", "two", "three"))
	}
}
