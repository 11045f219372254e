package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAuditCatchesASignedFalseIndexAndKeepsIt(t *testing.T) {
	t.Chdir(t.TempDir())
	l := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 1100)
	l.Index(1100)
	l.run("audit").prints("index      published: its statement is true, up to size 1100")
	l.run("audit", "--json").prints(`"indexes":[{"source":"published","size":1100,"checked":1100}]`)
	l.run("audit", "--from", "256").prints("published: not checked")

	for _, lie := range []string{`{}`, `{"user":"bob"}`, `{"user":["ann","bob"]}`, `unread`} {
		l.Publish(l.Build(l.But(1007, lie), 1100))
		state := t.TempDir() + "/state"
		l.run("audit", "--state", state).shows(1).says(1, "false index", "entries 0 to 1099", state+".1100-")
		kept := slices.DeleteFunc(must.Get(filepath.Glob(state+"*")), func(path string) bool { return path == state+".lock" })
		if len(kept) != 2 || fileText(t, kept[0]) != string(l.Read("checkpoint")) || fileText(t, kept[1]) != string(l.Read(search.StatementPath)) {
			t.Errorf("after the lie %s, the audit kept %v", lie, kept)
		}
	}
	l.run("audit", "--no-index").prints("1,100 entries")

	// The log lies to one reader, who can't see what is hidden, and can see what is made up.
	l.Publish(l.Build(l.But(1007, `{"user":"bob"}`), 1100))
	l.run("search", "user=ann", "--save-statement", "saved").shows(0, 7)
	l.run("search", "user=bob").shows(1).says(1, "false index", "entry 1007")
	must.Write(t, "export", l.run("export", "user=ann").prints().stdout)
	l.Index(1100)
	l.run("audit", "--statement", "saved").says(1, "false index", "kiln-evidence.1100-")
	l.run("audit", "--export", "export").says(1, "false index")

	l.run("search", "user=ann", "--save-statement", "saved").shows(0, 7, 1007)
	must.Write(t, "export", l.run("export", "user=ann").prints().stdout)
	l.run("audit", "--statement", "saved", "--export", "export").prints("saved: its statement is true", "export: its statement is true", "published: its statement is true")
	l.run("audit", "--statement", "export").says(1, "--statement export", "malformed")
}

func TestAMonitorChecksEachNewSegmentAndNoOldOne(t *testing.T) {
	t.Parallel()
	l, state := newIndexedLog(t, "bytes", indexedlog.AnnOrOther, 4100, 4400), t.TempDir()+"/state"
	l.ShowCheckpoint(4100)
	l.Index(4096, 4100)
	l.run("audit", "--state", state).prints("true, up to size 4100")

	// The entry that this hides was read by the last run.
	l.ShowCheckpoint(4400)
	l.Publish(l.Build(l.But(4098, "{}"), 4096, 4400))
	l.run("audit", "--state", state).says(1, "false index", "entries 4096 to 4399")

	s := l.Index(4096, 4400)
	url, requests := l.serve(nil)
	kiln(t, "audit", url, "--key", l.Key, "--state", state).prints("300 new entries", "true, up to size 4400")
	// The rotation reads 17 bundles. To build the old segment would take 16 more.
	if n := requests("tile/entries"); n > 17+3 {
		t.Errorf("the audit read %d bundles", n)
	}

	l.Remove(s.Cover[1].Paths()[0])
	l.run("audit", "--from", "4096").says(1, "is missing")
	l.ShowCheckpoint(4100)
	l.run("audit", "--statement", state+".index").says(1, "rollback")
}
