package local

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/storetest"
)

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

var hooks = Hooks{
	Measure: logstore.MeasureItem, MakeRoom: sequencer.RemoveSupersededTiles,
	Rebuildable: func(key string) bool { return strings.Contains(key, "/search/v") },
}

func openOn(t testing.TB, fsys vfs.FS, dir string) *DB {
	t.Helper()
	db, err := open(fsys, dir, quiet(), hooks)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, db.Close()) })
	return db
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return openOn(t, vfs.Default, t.TempDir()).Store() })
}

func TestASecondOpenIsRefusedAndARestartTakesOver(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	db := openOn(t, vfs.Default, dir)
	for _, slot := range []store.Slot{store.Head, store.Status, store.Lock, store.Wake} {
		must.OK(t, db.Store().State.Swap(t.Context(), "demo", slot, "", "1", []byte(slot)))
	}
	_, err := Open(dir, quiet(), hooks)
	must.Fail(t, err, "another process is using it")
	must.OK(t, db.Close())
	if _, err := db.Store().Queue.Get(t.Context(), "demo", make([]store.QueueKey, 1)); !errors.Is(err, errClosed) {
		t.Errorf("a read after Close: %v", err)
	}

	s := openOn(t, vfs.Default, dir).Store()
	for slot, want := range map[store.Slot]string{store.Head: "head", store.Status: "status", store.Lock: "", store.Wake: ""} {
		value, version, err := s.State.Get(t.Context(), "demo", slot)
		if err != nil || string(value) != want || (version == "1") != (want != "") {
			t.Errorf("after a restart, %s is %q at version %q, %v", slot, value, version, err)
		}
	}
}

func TestAnotherFormatIsRefusedAndLeftAlone(t *testing.T) {
	for text, want := range map[string]string{"2\r\n": "run a newer kiln", "": "no format version", "one": "no format version"} {
		dir := t.TempDir()
		must.OK(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(text), 0o644))
		_, err := Open(dir, quiet(), hooks)
		must.Fail(t, err, want)
		if names, _ := os.ReadDir(dir); len(names) != 1 {
			t.Errorf("format %q: the folder now holds %v", text, names)
		}
	}
}

func TestPublicObjectsArePlainFilesThatAnyoneCanRead(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(filepath.Join(dir, "private"), 0o755))
	s := openOn(t, vfs.Default, dir).Store()
	key, data := store.PublicKey("demo", "tile/entries/000.p/1"), bytes.Repeat([]byte("a"), 5000)
	_, err := s.Objects.Put(t.Context(), key, store.Object{Data: data, Gzip: true}, "")
	must.OK(t, err)
	if got, err := os.ReadFile(filepath.Join(dir, key)); err != nil || !bytes.Equal(got, data) {
		t.Errorf("the file has %d bytes, %v", len(got), err)
	}
	for name, want := range map[string]fs.FileMode{key: 0o644, filepath.Dir(key): 0o755, "public": 0o755, "private": 0o700} {
		info, err := os.Stat(filepath.Join(dir, name))
		must.OK(t, err)
		if info.Mode().Perm() != want && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v, want %v", name, info.Mode().Perm(), want)
		}
	}
	must.OK(t, s.Objects.Delete(t.Context(), []string{key}))
	if _, err := os.Stat(filepath.Join(dir, filepath.Dir(key))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the empty folder of partial bundles is still there: %v", err)
	}
}

func TestKeysReachNothingButObjects(t *testing.T) {
	dir := t.TempDir()
	s := openOn(t, vfs.Default, dir).Store()
	must.OK(t, os.WriteFile(filepath.Join(dir, SeedPath), []byte("secret"), 0o600))
	for _, key := range []string{SeedPath, "public/../" + SeedPath, `public/..\private\seed`, DatabasesPath + "/LOCK", formatFile, "/" + SeedPath, "public/a\x00", ""} {
		if _, _, err := s.Objects.Get(t.Context(), key); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("Get(%q): %v", key, err)
		}
		if _, err := s.Objects.Put(t.Context(), key, store.Object{}, ""); err == nil || errors.Is(err, store.ErrConflict) {
			t.Errorf("Put(%q): %v", key, err)
		}
		if listed, err := s.Objects.List(t.Context(), key, "", 10); err != nil || len(listed) > 0 {
			t.Errorf("List(%q): %v, %v", key, listed, err)
		}
		must.OK(t, s.Objects.Delete(t.Context(), []string{key}))
	}
	if got, err := os.ReadFile(filepath.Join(dir, SeedPath)); string(got) != "secret" {
		t.Errorf("the seed is now %q, %v", got, err)
	}
}
