package client_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	byteskind "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func open(t testing.TB, location string) (*client.Source, client.TileReader) {
	t.Helper()
	source, err := client.Open(location, func(err error) { t.Log("still trying:", err) })
	must.OK(t, err)
	return source, client.TileReader{Fetch: source.Fetch, Format: byteskind.Format{}}
}

// audit returns how far the audit got, having checked each entry that it was shown.
func audit(t *testing.T, reader client.TileReader, l *folderlog.Log, from int64, entry func(int64) []byte) (int64, error) {
	t.Helper()
	next := from
	err := reader.Audit(t.Context(), l.Tree, from, func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			if first+int64(i) != next || !bytes.Equal(leaf.Entry, entry(next)) {
				t.Fatalf("was shown %.40q as entry %d, and expected entry %d", leaf.Entry, first+int64(i), next)
			}
			next++
		}
		return nil
	})
	return next, err
}

func wantFault(t *testing.T, err error, path string, entry int64) {
	t.Helper()
	var fault *client.Fault
	if !errors.As(err, &fault) || fault.Path != path || fault.Entry != entry {
		t.Fatalf("got %v, want a fault in %s at entry %d", err, path, entry)
	}
}

func TestAuditShowsEachNewEntryOnceAndInOrder(t *testing.T) {
	l := folderlog.New(t)
	_, reader := open(t, l.Dir)
	for _, size := range []int64{0, 1, 2, 255, 256, 257, 512, 5000} {
		earlier := l.Tree.N
		l.Grow(size, folderlog.Numbered)
		for _, from := range []int64{0, earlier, size} {
			if end, err := audit(t, reader, l, from, folderlog.Numbered); err != nil || end != size {
				t.Fatalf("from %d to %d: stopped at %d: %v", from, size, end, err)
			}
		}
	}
}

func TestAnyChangedByteOfABundleIsTracedToItsEntry(t *testing.T) {
	l := folderlog.New(t).Grow(256+12, folderlog.Numbered)
	_, reader := open(t, l.Dir)
	const path = "tile/entries/001.p/12"
	for offset := range l.Read(path) {
		undo := l.Flip(path, offset)
		bad := 256 + int64(offset/(2+len("entry 256")))
		end, err := audit(t, reader, l, 256, folderlog.Numbered)
		if wantFault(t, err, path, bad); end != bad {
			t.Fatalf("byte %d: was shown the entries up to %d, want up to %d", offset, end, bad)
		}
		undo()
	}

	whole := l.Read(path)
	for _, c := range []struct {
		bundle []byte
		entry  int64
	}{{nil, 256}, {whole[:33], 259}, {whole[:40], 259}, {append(whole[:len(whole):len(whole)], 0), -1}, {slices.Concat(whole, whole[:11]), -1}} {
		l.Write(path, c.bundle)
		wantFault(t, reader.Audit(t.Context(), l.Tree, 0, nil), path, c.entry)
	}
}

func TestAuditNamesTheFirstFaultAndTellsATileFromABundle(t *testing.T) {
	l := folderlog.New(t).Grow(70_000, folderlog.Numbered)
	_, reader := open(t, l.Dir)
	const entry = 2 + len("entry 65280")
	// The root can't say which partial tile is wrong.
	const edge = "tile/2/000.p/1 or tile/1/001.p/17 or tile/0/273.p/112"
	for _, c := range []struct {
		from    int64
		changed map[string]int
		path    string
		entry   int64
	}{
		{65_000, map[string]int{"tile/0/255": 100}, "tile/0/255", -1},
		{0, map[string]int{"tile/1/000": 8191}, "tile/1/000", -1},
		{69_000, map[string]int{"tile/0/273.p/112": 0}, edge, -1},
		{65_000, map[string]int{"tile/1/001.p/17": 99}, edge, -1},
		{0, map[string]int{"tile/2/000.p/1": 31}, edge, -1},
		{65_000, map[string]int{"tile/entries/255": 7*entry + 4, "tile/entries/256": 4, "tile/0/257": 0}, "tile/entries/255", 65_287},
		{65_000, map[string]int{"tile/0/255": 0, "tile/entries/256": 4}, "tile/0/255", -1},
		{65_000, map[string]int{"tile/entries/256": 4, "tile/0/273.p/112": 0}, edge, -1},
		{65_000, map[string]int{"tile/1/001.p/17": 99, "tile/0/273.p/112": 0}, edge, -1},
		{69_000, map[string]int{"tile/entries/273.p/112": 4, "tile/0/273.p/112": 0}, edge, -1},
	} {
		t.Run(strings.Join(slices.Sorted(maps.Keys(c.changed)), ","), func(t *testing.T) {
			for path, offset := range c.changed {
				defer l.Flip(path, offset)()
			}
			_, err := audit(t, reader, l, c.from, folderlog.Numbered)
			wantFault(t, err, c.path, c.entry)
		})
	}

	l.Remove("tile/entries/002")
	if end, err := audit(t, reader, l, 0, folderlog.Numbered); end != 512 || !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "tile/entries/002 is missing") {
		t.Errorf("with a bundle missing, stopped at %d: %v", end, err)
	}
}

func TestAFullTileStandsInForAPartialOneThatIsGone(t *testing.T) {
	l := folderlog.New(t).Grow(300, folderlog.Numbered)
	earlier := *l
	l.Grow(600, folderlog.Numbered)
	l.Remove("tile/0/001.p/44")
	l.Remove("tile/entries/001.p/44")
	_, reader := open(t, l.Dir)
	if end, err := audit(t, reader, &earlier, 0, folderlog.Numbered); err != nil || end != 300 {
		t.Fatalf("stopped at %d: %v", end, err)
	}
	l.Flip("tile/entries/001", 3)
	wantFault(t, reader.Audit(t.Context(), earlier.Tree, 0, nil), "tile/entries/001", 256)
}

func compress(data []byte, header gzip.Header) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	w.Header = header
	_, _ = w.Write(data)
	w.Close()
	return b.Bytes()
}

func TestABundleInAFolderMayBeGzipped(t *testing.T) {
	l := folderlog.New(t).Grow(300, folderlog.Numbered)
	l.Write("tile/entries/000", compress(l.Read("tile/entries/000"), gzip.Header{}))
	_, reader := open(t, l.Dir)
	if end, err := audit(t, reader, l, 0, folderlog.Numbered); err != nil || end != 300 {
		t.Fatalf("stopped at %d: %v", end, err)
	}
	l.Flip("tile/entries/000", 100)
	wantFault(t, reader.Audit(t.Context(), l.Tree, 0, nil), "tile/entries/000", -1)
}

func TestAPlainBundleThatIsValidGzipIsStillRead(t *testing.T) {
	// The gzip magic is the length of an entry of 0x1f8b bytes.
	const size = 2 + 0x1f8b
	bundle := compress([]byte("\x00\x01x"), gzip.Header{Extra: []byte{}})
	bundle = compress([]byte("\x00\x01x"), gzip.Header{Extra: make([]byte, size-len(bundle))})
	entry := func(int64) []byte { return bundle[2:] }
	l := folderlog.New(t).Grow(1, entry)
	if !bytes.Equal(l.Read("tile/entries/000.p/1"), bundle) {
		t.Fatal("the bundle is not the gzip file")
	}
	_, reader := open(t, l.Dir)
	if end, err := audit(t, reader, l, 0, entry); err != nil || end != 1 {
		t.Fatalf("stopped at %d: %v", end, err)
	}
}

// attached is a format whose every leaf names one attachment.
type attached struct{ byteskind.Format }

func (attached) Check(_ kind.Leaf, index int64, fetch func(string) ([]byte, error)) ([]string, error) {
	_, err := fetch(fmt.Sprintf("attachment/%d", index/1000))
	return nil, err
}

func TestAttachmentsAreCheckedAndCached(t *testing.T) {
	l := folderlog.New(t).Grow(2100, folderlog.Numbered)
	l.Write("attachment/0", nil)
	l.Write("attachment/1", nil)
	source, _ := open(t, l.Dir)
	var fetches atomic.Int64
	reader := client.TileReader{Format: attached{}, Fetch: func(ctx context.Context, path string, buf []byte) ([]byte, error) {
		if strings.HasPrefix(path, "attachment/") {
			fetches.Add(1)
		}
		return source.Fetch(ctx, path, buf)
	}}
	end, err := audit(t, reader, l, 0, folderlog.Numbered)
	if wantFault(t, err, "tile/entries/007", 2000); end != 2000 || fetches.Load() > 20 {
		t.Errorf("stopped at %d, after %d fetches of 3 attachments", end, fetches.Load())
	}
	_, err = reader.Leaf(t.Context(), l.Tree, 2050)
	wantFault(t, err, "tile/entries/008.p/52", 2050)
}

// BenchmarkAudit audits a million entries of 1 KiB from a folder, beside the time
// that all cores take to hash as many bytes.
func BenchmarkAudit(b *testing.B) {
	const size = 1_000_000
	random, entry := rand.NewChaCha8([32]byte{}), make([]byte, 1024)
	l := folderlog.New(b).Grow(size, func(int64) []byte {
		_, _ = random.Read(entry)
		return entry
	})
	dir, tree, bundle := l.Dir, l.Tree, l.Read("tile/entries/000")[:256<<10]
	b.Run("audit", func(b *testing.B) {
		_, reader := open(b, dir)
		b.SetBytes(size << 10)
		for b.Loop() {
			must.OK(b, reader.Audit(b.Context(), tree, 0, nil))
		}
	})
	b.Run("sha256", func(b *testing.B) {
		b.SetBytes(size << 10)
		for b.Loop() {
			var group sync.WaitGroup
			for range runtime.GOMAXPROCS(0) {
				group.Go(func() {
					for range size / 256 / runtime.GOMAXPROCS(0) {
						sha256.Sum256(bundle)
					}
				})
			}
			group.Wait()
		}
	})
}
