package copier_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/copier"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A mirror is a folder, and the log that is served for it to copy.
type mirror struct {
	*testing.T
	log      *folderlog.Log
	url, dir string

	mu     sync.Mutex
	asked  []string
	before func(path string)
}

func newMirror(t *testing.T, size int64) *mirror {
	m := &mirror{T: t, log: folderlog.New(t).Grow(size, folderlog.Numbered), dir: filepath.Join(t.TempDir(), "copy")}
	m.url = must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		if m.asked = append(m.asked, r.URL.Path[1:]); m.before != nil {
			m.before(r.URL.Path[1:])
		}
		dir := m.log.Dir
		m.mu.Unlock()
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	})
	return m
}

func (m *mirror) copyFrom(ctx context.Context, location string) error {
	source := must.Get(must.Get(client.Open(location, func(error) {})).Identify(ctx, clients.All(), nil))
	trust := client.TrustPolicy(must.Get(policy.ForKeys(m.log.Key)), policy.Options{})
	_, err := copier.Run(ctx, copier.Job{Source: source, Trust: trust, Dir: m.dir, Reserve: home.ReserveForCopy, Progress: func(int64, int64) {}, Warn: func(text string) { m.Error(text) }})
	return err
}

func (m *mirror) copy() error { return m.copyFrom(m.Context(), m.url) }

// fetched returns the full bundles that were asked for since the last call.
func (m *mirror) fetched() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	asked := slices.DeleteFunc(m.asked, func(path string) bool {
		return !strings.HasPrefix(path, "tile/entries/") || strings.Contains(path, ".p/")
	})
	m.asked = nil
	return slices.Sorted(slices.Values(asked))
}

func files(t *testing.T, dir string) map[string][]byte {
	found := map[string][]byte{}
	must.OK(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && !strings.HasPrefix(path, ".kiln-copy/") {
			found[path] = must.Read(t, dir, path)
		}
		return err
	}))
	return found
}

// wantSound checks that the copy holds no file but the log's own, and is whole at a size.
func (m *mirror) wantSound(size int64) {
	m.Helper()
	for path, data := range files(m.T, m.dir) {
		if path != "checkpoint" && !bytes.Equal(data, m.log.Read(path)) {
			m.Errorf("the copy's %s isn't the log's", path)
		}
	}
	source := must.Get(client.Open(m.dir, nil))
	c, err := source.Checkpoint(m.Context(), client.Unsigned, 0)
	if must.OK(m, err); c.Tree.N != size {
		m.Fatalf("the copy has size %d, want %d", c.Tree.N, size)
	}
	// A static server cuts no tile from a wider one.
	must.OK(m, client.TileReader{Fetch: source.Fetch, Format: clients.All()["bytes"].Format}.Audit(m.Context(), c.Tree, 0, nil))
}

func TestACopyFollowsALogAcrossEveryEdge(t *testing.T) {
	m := newMirror(t, 0)
	for _, size := range []int64{0, 1, 255, 256, 256, 257, 600, 601} {
		m.log.Grow(size, folderlog.Numbered)
		must.OK(t, m.copy())
		m.wantSound(size)
	}
	m.fetched()
	m.log.Grow(1100, folderlog.Numbered)
	must.OK(t, m.copy())
	if got := m.fetched(); !slices.Equal(got, []string{"tile/entries/002", "tile/entries/003"}) {
		t.Errorf("it fetched %q", got)
	}
	for path := range files(t, m.dir) {
		if strings.Contains(path, ".p/") && !strings.Contains(path, "/004.p/") && !strings.HasPrefix(path, "tile/1/") {
			t.Errorf("%s outlived its full tile", path)
		}
	}
}

func TestAChangedByteIsNeverKept(t *testing.T) {
	for _, path := range []string{"tile/entries/002", "tile/0/002", "tile/1/000.p/4", "tile/entries/004.p/76"} {
		m := newMirror(t, 300)
		must.OK(t, m.copy())
		m.log.Grow(1100, folderlog.Numbered)
		undo := m.log.Flip(path, 40)
		must.Fail(t, m.copy(), path)
		undo()
		m.wantSound(300)
		must.OK(t, m.copy())
		m.wantSound(1100)
	}
}

func TestAForkOrARollbackChangesNothing(t *testing.T) {
	other := func(index int64) []byte { return append(folderlog.Numbered(index), '!') }
	for want, log := range map[string]*folderlog.Log{
		"rollback":                       folderlog.New(t).Grow(299, folderlog.Numbered),
		"tree of size 300 with root":     folderlog.New(t).Grow(299, folderlog.Numbered).Grow(300, other),
		"fork: the log had signed size ": folderlog.New(t).Grow(299, folderlog.Numbered).Grow(900, other),
	} {
		m := newMirror(t, 300)
		must.OK(t, m.copy())
		before := files(t, m.dir)
		err := m.copyFrom(t.Context(), log.Dir)
		if must.Fail(t, err, want); !errors.As(err, new(*client.Conflict)) || !maps.EqualFunc(before, files(t, m.dir), bytes.Equal) {
			t.Errorf("after %v, the copy has changed", err)
		}
	}
}

func TestACopyThatIsCutShortGoesOnAndMendsWhatWasTorn(t *testing.T) {
	const size = 60 * 256
	m := newMirror(t, size)
	ctx, cancel := context.WithCancel(t.Context())
	m.before = func(path string) {
		if path == "tile/entries/050" {
			cancel()
		}
	}
	must.Fail(t, m.copyFrom(ctx, m.url), "canceled")
	if _, ok := files(t, m.dir)["checkpoint"]; ok {
		t.Fatal("the copy has a checkpoint")
	}
	// It has seen the larger tree signed, so a smaller one is a rollback.
	must.Fail(t, m.copyFrom(t.Context(), folderlog.New(t).Grow(300, folderlog.Numbered).Dir), "rollback")
	torn := &mirror{T: t, log: m.log, url: m.url, dir: t.TempDir()}
	must.OK(t, os.CopyFS(torn.dir, os.DirFS(m.dir)))

	m.fetched()
	must.OK(t, m.copy())
	if got := m.fetched(); slices.Contains(got, "tile/entries/010") || !slices.Contains(got, "tile/entries/059") {
		t.Errorf("it fetched %q", got)
	}
	m.wantSound(size)

	must.Write(t, filepath.Join(torn.dir, "tile/entries/010"), "")
	must.OK(t, torn.copy())
	torn.wantSound(size)
}

func TestOnlyOneRunAtATimeHasACopy(t *testing.T) {
	m := newMirror(t, 300)
	var second error
	m.before = func(path string) {
		if path == "tile/entries/000" {
			second = m.copyFrom(t.Context(), m.log.Dir)
		}
	}
	must.OK(t, m.copy())
	m.fetched()
	must.Fail(t, second, "another run")
}

func TestAFolderOfOtherFilesIsLeftAlone(t *testing.T) {
	m := newMirror(t, 1)
	must.Write(t, filepath.Join(m.dir, "thesis.txt"), "mine")
	if must.Fail(t, m.copy(), "holds other files"); len(must.Get(os.ReadDir(m.dir))) != 1 {
		t.Error("it left something there")
	}
}

func TestACopyKeepsItsPrivacy(t *testing.T) {
	const public, private = `{"origin": "o"}`, `{"origin": "o", "private": true}`
	for first, then := range map[string]string{public: private, private: public} {
		m := newMirror(t, 300)
		m.log.Write("log.json", []byte(first))
		must.OK(t, m.copy())
		for _, path := range []string{".", "checkpoint", "tile/entries", "tile/entries/000"} {
			if mode := must.Get(os.Stat(filepath.Join(m.dir, path))).Mode(); first == private && mode&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, mode)
			}
		}
		m.log.Write("log.json", []byte(then))
		must.Fail(t, m.copy(), "private")
	}
}
