package local

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const plenty = 1 << 40

// A site is the logs l0, l1 and so on, on a filesystem.
type site struct {
	*logtest.Stack
	db *DB
}

func startSite(t *testing.T, fsys vfs.FS, dir string, logs int) site {
	t.Helper()
	config := "logs:\n"
	for i := range logs {
		config += fmt.Sprintf("  l%d: {origin: example.com/l%[1]d, writers: anyone}\n", i)
	}
	db := openOn(t, fsys, dir)
	return site{logtest.Start(t, logtest.Options{Config: config, Store: db.Store(), Logger: quiet()}), db}
}

func (s site) stop() {
	s.Stop()
	must.OK(s.T, s.db.Close())
}

func (s site) stored(log string) logstore.LogStore { return logstore.New(s.Store, s.Log(log)) }

func (s site) size(log string) int64 {
	return must.Get(s.stored(log).ReadCheckpoint(s.T.Context())).Tree.N
}

// add logs some entries in one round.
func (s site) add(entries ...string) {
	s.T.Helper()
	s.Post("l0/add-batch", logtest.Bundle(entries...), logtest.Binary).Want(http.StatusOK)
}

// largest returns entries of the largest size, numbered from a number up to another.
func largest(from, to int) (entries []string) {
	for _, entry := range logtest.Numbered(from, to) {
		entries = append(entries, entry+strings.Repeat(" ", tiles.MaxEntry-len(entry)))
	}
	return entries
}

// superseded returns the bytes of l0's partial bundles, but for those of some sizes.
func superseded(disk *smallDisk, sizes ...int64) (bytes int64) {
	for index := range int64(2) {
		for width := 1; width < tiles.Width; width++ {
			info, err := disk.Stat(disk.dir + "/" + store.PublicKey("l0", tiles.Tile{Level: tiles.Bundles, Index: index, Width: width}.Path("entries")))
			if err == nil && !slices.Contains(sizes, index*tiles.Width+int64(width)) {
				bytes += info.Size()
			}
		}
	}
	return bytes
}

func TestSupersededBundlesStayWithinTheirBoundAndEveryWidthIsServed(t *testing.T) {
	t.Parallel()
	disk, entries := newSmallDisk(t, plenty, plenty), largest(0, 260)
	s := startSite(t, disk, disk.dir, 1)
	sizes := []int{0, 60, 120, 180, 240, 241, 242, 243, 244, 245, 246, 258, 259}
	for i, size := range sizes[1:] {
		s.add(entries[sizes[i]:size]...)
		if held := superseded(disk, int64(size)); held > 64<<20 || size > 245 && held < 48<<20 {
			t.Fatalf("at size %d the superseded bundles take %d MiB", size, held>>20)
		}
	}
	for _, width := range []int{60, 240, 246} {
		if got := s.Get(fmt.Sprint("l0/tile/entries/000.p/", width)).Want(http.StatusOK); string(got) != logtest.Bundle(entries[:width]...) {
			t.Errorf("the bundle of width %d has the wrong %d bytes", width, len(got))
		}
	}
}

// lowDisk has room for new entries, but not for a second reserve.
type lowDisk struct{ vfs.FS }

func (lowDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: plenty, AvailBytes: reserve * 3 / 2}, nil
}

func TestUnderPressureOnlyTheHeadsTreesAreLeft(t *testing.T) {
	t.Parallel()
	fsys := lowDisk{vfs.NewMem()}
	s, before := startSite(t, fsys, "data", 1), 0
	for _, size := range []int{1, 2, 3, 200, 256, 257, 258, 600, 601, 1100, 1280, 1290, 1291, 1292} {
		s.add(logtest.Numbered(before, size)...)
		for level := tiles.Bundles; level <= 1; level++ {
			found, _, err := s.stored("l0").ListTiles(t.Context(), strings.TrimSuffix(s.stored("l0").Path(tiles.At(level, 0, plenty)), "000"), "")
			must.OK(t, err)
			found = slices.DeleteFunc(found, func(t tiles.Tile) bool { return !t.Partial() })
			head := must.Get(s.stored("l0").ReadHead(t.Context()))
			for _, tree := range []int64{head.Before.Size, head.After.Size} {
				if last := tiles.Last(level, tree); last.Width > 0 && !slices.Contains(found, last) {
					t.Fatalf("after the round from %d to %d, %v is gone", before, size, last)
				}
			}
			if len(found) > 2 {
				t.Fatalf("at size %d there are still %v", size, found)
			}
		}
		before = size
	}
	must.Eventually(t, "a settled log has one tree", func() bool {
		return len(must.Get(s.stored("l0").Widths(t.Context(), tiles.Last(tiles.Bundles, 1292)))) == 1
	})
	leaf := tiles.LeafHash([]byte("entry 0"))
	if got := s.Get("l0/tile/0/000.p/1").Want(http.StatusOK); string(got) != string(leaf[:]) {
		t.Errorf("the first tile is now %x", got)
	}
	s.Get("l0/tile/0/005.p/13").Want(http.StatusNotFound)
}

func TestAWrongCheckpointCostsNoTileThatTheLogNeeds(t *testing.T) {
	t.Parallel()
	for _, size := range []string{"2", "9", "900", "x"} {
		fsys := vfs.NewMem()
		s := startSite(t, fsys, "data", 1)
		for i := range 5 {
			s.add(fmt.Sprint(i))
		}
		s.Pause()
		head := must.Get(s.stored("l0").ReadHead(t.Context()))
		key := store.PublicKey("l0", "checkpoint")
		note := strings.Replace(string(must.Get(s.db.objects.read(key))), "\n5\n", "\n"+size+"\n", 1)
		must.OK(t, s.db.objects.write(key, []byte(note)))
		s.stop()
		objects := openOn(t, lowDisk{fsys}, "data").objects
		for _, row := range []string{"0", "entries"} {
			for _, tree := range []int64{head.Before.Size, head.After.Size} {
				if _, err := objects.read(store.PublicKey("l0", fmt.Sprintf("tile/%s/000.p/%d", row, tree))); err != nil {
					t.Errorf("with a checkpoint of size %s: %v", size, err)
				}
			}
		}
	}
}

func TestSingleAddsNeverFillASmallDisk(t *testing.T) {
	for name, test := range map[string]struct {
		disk    *smallDisk
		entries []string
	}{
		"bytes":  {newSmallDisk(t, 48<<20, plenty), largest(0, 50)},
		"inodes": {newSmallDisk(t, plenty, 150), logtest.Numbered(0, 300)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, test.disk, test.disk.dir, 1)
			for _, entry := range test.entries {
				if s.add(entry); test.disk.ranOut() {
					t.Fatal("a write found no room")
				}
			}
		})
	}
}

func TestWhatIsAcceptedCanBePublished(t *testing.T) {
	const logs = 6
	for name, test := range map[string]struct {
		disk  *smallDisk
		batch int
		make  func(from, to int) []string
	}{
		"spilled bodies": {newSmallDisk(t, 64<<20, plenty), 16, largest},
		"inodes":         {newSmallDisk(t, plenty, 200), 1000, logtest.Numbered},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, accepted := startSite(t, test.disk, test.disk.dir, logs), 0
			// offer queues batches until one is refused.
			offer := func() {
				for s.Pause(); ; accepted++ {
					body := logtest.Bundle(test.make(accepted*test.batch, (accepted+1)*test.batch)...)
					a := s.Post(fmt.Sprintf("l%d/add-batch", accepted%logs), body, logtest.Binary, logtest.Async)
					if a.Status != http.StatusAccepted {
						a.Want(http.StatusServiceUnavailable, "disk is full")
						return
					}
					if accepted > 60 {
						t.Fatal("more was accepted than the disk can hold twice")
					}
				}
			}
			offer()
			if err := s.Store.Trouble(); accepted < logs/2 || !errors.Is(err, store.ErrFull) {
				t.Fatalf("%d batches were accepted, and the trouble is %v", accepted, err)
			}

			// A restart finds what is owed.
			s.stop()
			before, db := accepted, openOn(t, test.disk, test.disk.dir)
			s.Options.Store = db.Store()
			s = site{logtest.New(t, s.Options), db}
			if offer(); accepted > before+1 {
				t.Errorf("after a restart, %d more batches were accepted", accepted-before)
			}
			s.Resume()
			must.Eventually(t, "all is published", func() bool {
				var size int64
				for i := range logs {
					size += s.size(fmt.Sprint("l", i))
				}
				if test.disk.ranOut() {
					t.Fatal("a write found no room")
				}
				return size == int64(accepted*test.batch)
			})
		})
	}
}

func TestAFullDiskIsCleanedUpWithNoRound(t *testing.T) {
	for _, restart := range []bool{true, false} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			t.Parallel()
			disk := newSmallDisk(t, plenty, plenty)
			s := startSite(t, disk, disk.dir, 1)
			for _, entry := range largest(0, 30) {
				s.add(entry)
			}
			if restart {
				s.stop()
			}
			undo := disk.fill()
			defer undo()
			// Without clean-up a start would wait for ever, and so would the test.
			defer time.AfterFunc(20*time.Second, undo).Stop()
			if restart {
				s = startSite(t, disk, disk.dir, 1)
			}
			must.Eventually(t, "the superseded bundles are gone", func() bool { return superseded(disk, 29, 30) == 0 })
			s.add("one more")
		})
	}
}

func TestADiskThatIsFilledUnderItsQueuePublishesItOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	const logs, batches, batch = 12, 4, 256
	disk, padding := newSmallDisk(t, plenty, plenty), strings.Repeat(" ", 2000)
	s := startSite(t, disk, disk.dir, logs)
	s.Pause()
	for n := range logs * batches {
		entries := logtest.Numbered(n*batch, (n+1)*batch)
		for i := range entries {
			entries[i] += padding
		}
		s.Post(fmt.Sprintf("l%d/add-batch", n%logs), logtest.Bundle(entries...), logtest.Binary, logtest.Async).Want(http.StatusAccepted)
	}
	// Each log's round needs 2 MiB.
	disk.leave(5 << 20)
	s.Resume()
	must.Eventually(t, "the rounds have filled the disk", disk.ranOut)
	s.Post("l0/add", "refused", logtest.Async).Want(http.StatusServiceUnavailable, "disk is full")
	disk.leave(plenty)
	must.Eventually(t, "all is published", func() bool {
		for i := range logs {
			if s.size(fmt.Sprint("l", i)) < batches*batch {
				return false
			}
		}
		return true
	})
	must.Eventually(t, "the spilled bodies are gone", func() bool {
		return len(must.Get(s.Store.Objects.List(t.Context(), store.SpillsPrefix, "", 1))) == 0
	})
}

func TestTroubleLastsAsLongAsTheDiskIsFull(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t, plenty, plenty)
	s := startSite(t, disk, disk.dir, 1)
	must.OK(t, s.Store.Trouble())
	undo := disk.fill()
	defer undo()
	must.Eventually(t, "an idle store says that it is full", func() bool { return errors.Is(s.Store.Trouble(), store.ErrFull) })
	undo()
	must.Eventually(t, "the trouble is over", func() bool { return s.Store.Trouble() == nil })
	s.add("entry")
}

func TestTheBoundOnSupersededBundlesOutlastsARestart(t *testing.T) {
	t.Parallel()
	disk, entries := newSmallDisk(t, plenty, plenty), largest(0, 246)
	sizes := []int{0, 60, 120, 180, 240, 241, 242, 243, 244, 245, 246}
	for i, size := range sizes[1:] {
		s := startSite(t, disk, disk.dir, 1)
		s.add(entries[sizes[i]:size]...)
		if held := superseded(disk, int64(size)); held > 64<<20 {
			t.Fatalf("at size %d the superseded bundles take %d MiB", size, held>>20)
		}
		s.stop()
	}
}

func TestALowDiskIsCleanedUpForEveryLogWhateverItsNameAndKind(t *testing.T) {
	t.Parallel()
	fsys, rows := vfs.NewMem(), map[string]string{"a": "entries", "a-b": "data", "a0": "entries", "b": "data"}
	db := openOn(t, fsys, "data")
	for log, row := range rows {
		files := map[string]string{"checkpoint": "example.com/log\n3\n" + strings.Repeat("A", 43) + "=\n\n— example.com/log AAAAAAAAAAAA\n"}
		for width := 1; width <= 4; width++ {
			files[fmt.Sprintf("tile/%s/000.p/%d", row, width)], files[fmt.Sprint("tile/0/000.p/", width)] = "bundle", "tile"
		}
		for path, data := range files {
			must.Get(db.objects.Put(t.Context(), store.PublicKey(log, path), store.Object{Data: []byte(data)}, ""))
		}
	}
	must.OK(t, db.Close())
	openOn(t, lowDisk{fsys}, "data")
	for log, row := range rows {
		for _, row := range []string{"0", row} {
			// The round from 2 to 3 may be unfinished, and so may the one from 3 to 4.
			widths := must.Get(fsys.List("data/" + store.PublicKey(log, "tile/"+row+"/000.p")))
			if slices.Sort(widths); !slices.Equal(widths, []string{"2", "3", "4"}) {
				t.Errorf("row %s of log %s has the widths %v", row, log, widths)
			}
		}
	}
}

func TestARoundWithNoRoomDeletesTheBundleThatItsLastOneSuperseded(t *testing.T) {
	// The reserve of this disk is smaller than the open bundle becomes.
	disk, entries := newSmallDisk(t, 40<<20, plenty), largest(0, 250)
	s := startSite(t, disk, disk.dir, 1)
	for n := 0; n < len(entries); n += 10 {
		must.Eventually(t, "the batch is accepted", func() bool {
			return s.Post("l0/add-batch", logtest.Bundle(entries[n:n+10]...), logtest.Binary, logtest.Async).Status == 202
		})
		must.Eventually(t, "the batch is published", func() bool { return s.size("l0") == int64(n+10) })
	}
}

func TestMakingRoomKeepsPartialsWhoseWiderTileIsLost(t *testing.T) {
	fsys := vfs.NewMem()
	s, before := startSite(t, fsys, "data", 1), 0
	for _, size := range []int{100, 255, 257, 258, 259} {
		s.add(logtest.Numbered(before, size)...)
		before = size
	}
	s.stop()
	bundles := "data/" + store.PublicKey("l0", "tile/entries/")
	must.OK(t, fsys.Remove(bundles+"000"))
	openOn(t, lowDisk{fsys}, "data")
	for path, kept := range map[string]bool{"000.p/255": true, "001.p/1": false} {
		if _, err := fsys.Stat(bundles + path); (err == nil) != kept {
			t.Errorf("%s: got %v, and want it kept: %t", path, err, kept)
		}
	}
}
