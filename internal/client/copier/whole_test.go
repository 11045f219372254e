package copier_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/copier"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAFolderThatAnotherProgramFilledIsCheckedAndMended(t *testing.T) {
	for _, size := range []int64{1100, 1101} {
		m := newMirror(t, 1100)
		must.OK(t, os.CopyFS(m.dir, os.DirFS(m.log.Dir)))
		must.OK(t, os.Remove(filepath.Join(m.dir, "tile/entries/001")))
		m.log.Grow(size, folderlog.Numbered)
		// A run that fails vouches for nothing.
		undo := m.log.Flip("tile/entries/001", 40)
		must.Fail(t, m.copy(), "tile/entries/001")
		undo()
		must.Write(t, filepath.Join(m.dir, "tile/0/002"), "torn")
		must.OK(t, m.copy())
		m.wantSound(size)
	}
}

func TestACopyThatHasLostItsRightEdgeIsMended(t *testing.T) {
	for _, lost := range []string{"tile", "tile/1"} {
		m := newMirror(t, 1100)
		must.OK(t, m.copy())
		must.OK(t, os.RemoveAll(filepath.Join(m.dir, lost)))
		must.OK(t, m.copy())
		m.wantSound(1100)
	}
}

func TestACopyOfACopyThatWasCutShortSaysThatItIsStale(t *testing.T) {
	m := newMirror(t, 300)
	must.OK(t, m.copy())
	m.log.Grow(600, folderlog.Numbered).Flip("tile/entries/001", 40)
	must.Fail(t, m.copy(), "tile/entries/001")

	var warned string
	must.Get(copier.Run(t.Context(), copier.Job{
		Reserve: home.ReserveForCopy,
		Source:  must.Get(must.Get(client.Open(m.dir, nil)).Identify(t.Context(), clients.All(), nil)),
		Trust:   client.TrustPolicy(must.Get(policy.ForKeys(m.log.Key)), policy.Options{}),
		Dir:     t.TempDir(), Progress: func(int64, int64) {}, Warn: func(text string) { warned += text },
	}))
	if !strings.Contains(warned, "size 600") {
		t.Errorf("it warned %q", warned)
	}
}

func TestALogThatSaysPrivateInADamagedFileIsNotCopiedForAnyoneToRead(t *testing.T) {
	m := newMirror(t, 300)
	m.log.Write("log.json", []byte(`{"origin": "o", "keys": "k", "private": true}`))
	must.Fail(t, m.copyFrom(t.Context(), m.log.Dir), "log.json is damaged")
	if kept := files(t, m.dir); len(kept) > 0 {
		t.Errorf("it kept %d files", len(kept))
	}
}
