package copier_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/copier"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// indexedTrail serves a trail with one indexed entry, and copies it. It returns the copy's
// folder for the index, and a function that copies again.
func indexedTrail(t *testing.T) (s *logtest.Stack, index string, copyLog func(indexKeys []string) error) {
	s = logtest.Start(t, logtest.Options{Config: "logs: {a: {origin: example.com/a, kind: trail, writers: anyone, readers: anyone, " +
		"search: {fields: [user]}, erasers: " + privatetest.Members("privacy") + "}}"})
	dir := t.TempDir()
	copyLog = func(indexKeys []string) error {
		_, err := copier.Run(t.Context(), copier.Job{
			Source: must.Get(must.Get(client.Open(s.LogURL("a"), nil)).Identify(t.Context(), clients.All(), nil)),
			Trust:  client.TrustPolicy(must.Get(policy.ForKeys(s.Keys("a")...)), policy.Options{}),
			Keys:   indexKeys, Dir: dir, Reserve: home.ReserveForCopy, Progress: func(int64, int64) {}, Warn: func(string) {},
		})
		return err
	}
	s.Post("a/add", `{"user":"ann"}`).Want(http.StatusOK)
	must.Eventually(t, "the entry is indexed", func() bool {
		return s.Get("a/"+search.StatementPath).Check(http.StatusOK, "\nsize 1\n") == nil
	})
	must.OK(t, copyLog(s.Keys("a")))
	return s, filepath.Join(dir, search.Root), copyLog
}

func TestAStatementThatCannotBeReadGoesWithItsSegments(t *testing.T) {
	s, index, copyLog := indexedTrail(t)
	before := files(t, index)
	must.Write(t, filepath.Join(index, "statement"), "damaged")
	must.OK(t, copyLog(nil))
	if left := files(t, index); len(left) > 0 {
		t.Errorf("%d files are left of an index whose statement can't be read", len(left))
	}
	must.OK(t, copyLog(s.Keys("a")))
	if !maps.EqualFunc(before, files(t, index), bytes.Equal) {
		t.Error("the next run didn't copy the index again")
	}
}

func TestAFaultInTheIndexKeepsNoErasedBody(t *testing.T) {
	s, index, copyLog := indexedTrail(t)
	must.OK(t, os.RemoveAll(index))
	must.Write(t, index, "not a folder")
	s.Post("a/erase", `{"indexes": [0], "reason": "r"}`, "Authorization: Bearer privacy").Want(http.StatusOK)
	must.Fail(t, copyLog(nil), "statement")
	for name, data := range files(t, filepath.Dir(index)) {
		if bytes.Contains(data, []byte(`{"user":"ann"}`)) {
			t.Errorf("%s still has the body", name)
		}
	}
}

func TestAStatementThatCannotBeRemovedKeepsItsSegments(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("a read-only folder stops neither root nor Windows from deleting a file")
	}
	s, index, copyLog := indexedTrail(t)
	before := files(t, index)
	if len(before) < 2 {
		t.Fatalf("the copy's index has %d files, want a statement and a page", len(before))
	}

	// With no key for the index, the copy can't replace its outdated statement, and must remove it.
	s.Post("a/erase", `{"indexes": [0], "reason": "r"}`, "Authorization: Bearer privacy").Want(http.StatusOK)
	must.OK(t, os.Chmod(index, 0o555))
	err := copyLog(nil)
	must.OK(t, os.Chmod(index, 0o755))
	if !errors.Is(err, fs.ErrPermission) {
		t.Fatalf("got the error %v, want that of removing the statement", err)
	}
	if !maps.EqualFunc(before, files(t, index), bytes.Equal) {
		t.Error("the statement is still there, and its files have changed")
	}

	must.OK(t, copyLog(nil))
	if left := files(t, index); len(left) > 0 {
		t.Errorf("the next run left %d files of the outdated index", len(left))
	}
}
