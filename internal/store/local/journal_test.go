package local

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

const queueDir = "data/private/db/queue/"

// newest returns the path and bytes of a database's last file with a word in its name.
func newest(t *testing.T, fsys vfs.FS, dir, word string) (string, []byte) {
	t.Helper()
	names := slices.DeleteFunc(must.Get(fsys.List(dir)), func(name string) bool { return !strings.Contains(name, word) || strings.HasPrefix(name, "marker") })
	name := dir + slices.Max(names)
	return name, must.Get(readFile(fsys, name))
}

func overwrite(t *testing.T, fsys vfs.FS, name string, data []byte) {
	f := must.Get(fsys.Create(name, vfs.WriteCategoryUnspecified))
	must.Get(f.Write(bytes.Clone(data)))
	must.OK(t, f.Close())
}

// openBare opens the queue's database as the first release did. Its first journal
// says nothing of syncs, and later ones do.
func openBare(t *testing.T, fsys vfs.FS, first bool) *pebble.DB {
	o := &pebble.Options{FS: fsys, FormatMajorVersion: pebble.FormatTableFormatV6, MemTableSize: 16 << 20, Logger: pebbleLogger{quiet()}}
	if !first {
		must.OK(t, must.Get(pebble.Open(queueDir, o)).Close())
	}
	return must.Get(pebble.Open(queueDir, o))
}

func noise(random *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(1 + random.IntN(255))
	}
	return b
}

func TestADamagedJournalStopsTheStart(t *testing.T) {
	flip := func(at int) func([]byte) []byte {
		return func(b []byte) []byte { b[(at+len(b))%len(b)] ^= 1; return b }
	}
	for name, test := range map[string]struct {
		word   string
		damage func([]byte) []byte
	}{
		"a bit in the second write":     {".log", flip(200)},
		"a bit in the last write":       {".log", flip(-60)},
		"a bit in the journal's number": {".log", func(b []byte) []byte { b[7]++; return b }},
		"a sector of zeros":             {".log", func(b []byte) []byte { clear(b[512:1024]); return b }},
		"no journal":                    {".log", func([]byte) []byte { return nil }},
		"a bit in the manifest":         {"MANIFEST", flip(-5)},
	} {
		for _, first := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", first ", first), func(t *testing.T) {
				fsys := vfs.NewMem()
				bare := openBare(t, fsys, first)
				for n := range 200 {
					must.OK(t, bare.Set(queueKey(nil, "demo", itemAt(n, nil).Key), bytes.Repeat([]byte("x"), 70), pebble.Sync))
				}
				if test.word != ".log" {
					must.OK(t, bare.Flush())
				}
				must.OK(t, bare.Close())
				file, data := newest(t, fsys, queueDir, test.word)
				if damaged := test.damage(bytes.Clone(data)); damaged == nil {
					must.OK(t, fsys.Remove(file))
				} else {
					overwrite(t, fsys, file, damaged)
				}
				db, err := open(fsys, "data", quiet(), hooks)
				if err == nil {
					defer db.Close()
				}
				if must.Fail(t, err, "move private/db/queue out"); !errors.Is(err, store.ErrCorrupt) {
					t.Errorf("got %v, want ErrCorrupt", err)
				}

				// The refusal has changed nothing.
				overwrite(t, fsys, file, data)
				items, _, _, err := openOn(t, fsys, "data").queue.Scan(t.Context(), "demo", store.QueueKey{}, 1000)
				if err != nil || len(items) != 200 {
					t.Errorf("with the file put back there are %d items, %v", len(items), err)
				}
			})
		}
	}
}

// A history is a journal that Pebble wrote, and its length after each sync.
type history struct {
	journal
	syncs []int
}

// writeHistory mixes synced writes of all sizes with deletions that aren't synced.
func writeHistory(t *testing.T, random *rand.Rand, first bool) history {
	fsys := vfs.NewMem()
	bare, h := openBare(t, fsys, first), history{syncs: []int{0}}
	defer bare.Close()
	// Pebble starts another journal at about 256 KiB.
	for len(h.data) < 100<<10 || len(h.syncs) < 4 {
		for range random.IntN(3) {
			b := bare.NewBatch()
			for range []int{1, 1, 1, 3, 20}[random.IntN(5)] {
				must.OK(t, b.Delete(noise(random, 1+random.IntN(1000)), nil))
			}
			must.OK(t, b.Commit(pebble.NoSync))
		}
		must.OK(t, bare.Set(noise(random, 23), noise(random, 1+random.IntN([]int{100, 2000, 40_000}[random.IntN(3)])), pebble.Sync))
		name, data := newest(t, fsys, queueDir, ".log")
		h.number, _ = journalNumber(fsys.PathBase(name))
		h.data, h.syncs = data, append(h.syncs, len(data))
	}
	return h
}

func TestNoTornWriteIsTakenForDamage(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 3))
		// The file was empty, or held a journal with another number.
		h, other := writeHistory(t, random, seed%2 == 0), writeHistory(t, random, seed%2 == 1)
		for range 40 {
			n := random.IntN(len(h.syncs) - 1)
			synced, written := h.syncs[n], h.syncs[n+1]
			torn := make([]byte, synced+random.IntN(written-synced+1))
			if random.IntN(2) == 0 {
				torn = append(bytes.Clone(other.data), make([]byte, max(written-len(other.data), 0))...)
			}
			copy(torn, h.data[:synced])
			for at := synced / sector * sector; at < min(written, len(torn)); at += sector {
				if random.IntN(10) > 0 {
					copy(torn[at:], h.data[at:min(at+sector, written)])
				}
			}
			if err := (journal{torn, h.number}).check(); err != nil {
				t.Fatalf("seed %d: with bytes %d to %d torn: %v", seed, synced, written, err)
			}
		}
	}
}

func TestDamageBeforeTheLastWritesIsAlwaysFound(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 4))
		h := writeHistory(t, random, seed%2 == 0)
		must.OK(t, h.check())
		// Two synced writes are left whole.
		limit := h.syncs[len(h.syncs)-3]
		for range 40 {
			at, damaged := random.IntN(limit-32), bytes.Clone(h.data)
			if at%journalBlock > journalBlock-syncingHeader {
				continue // It may be padding.
			}
			switch span := damaged[at:min(at+32+random.IntN(50_000), limit)]; random.IntN(3) {
			case 0:
				clear(span)
			case 1:
				copy(span, noise(random, len(span)))
			default:
				span[0] ^= 1 << random.IntN(8)
			}
			if (journal{damaged, h.number}).check() == nil {
				t.Fatalf("seed %d: damage at byte %d of %d was taken for a torn write", seed, at, len(damaged))
			}
		}
	}
}

func TestEveryFlippedBitBeforeTheLastTwoWritesIsFound(t *testing.T) {
	for _, first := range []bool{true, false} {
		fsys := vfs.NewMem()
		bare := openBare(t, fsys, first)
		must.OK(t, bare.Set([]byte("key"), []byte("value"), pebble.Sync))
		_, early := newest(t, fsys, queueDir, ".log")
		for range 2 {
			must.OK(t, bare.Set([]byte("later"), []byte("value"), pebble.Sync))
		}
		name, data := newest(t, fsys, queueDir, ".log")
		must.OK(t, bare.Close())
		number, _ := journalNumber(fsys.PathBase(name))
		for bit := range 8 * len(early) {
			damaged := bytes.Clone(data)
			if damaged[bit/8] ^= 1 << (bit % 8); (journal{damaged, number}).check() == nil {
				t.Errorf("bit %d of %d went unnoticed", bit, 8*len(early))
			}
		}
	}
}

func TestADamagedTableIsTroubleThatVerifyFindsAnywhere(t *testing.T) {
	fsys := vfs.NewMem()
	records, keys := indexRecords(0, 2000)
	db := openOn(t, fsys, "data")
	must.OK(t, errors.Join(db.records.Put(t.Context(), "demo", records), db.records.kv.db.Flush(), db.Verify(t.Context()), db.Close()))
	name, data := newest(t, fsys, "data/private/db/records/", ".sst")
	// The entries come first, and then the filter, the index and the properties.
	for _, at := range []int{100, len(data) - 2000, len(data) - 300} {
		damaged := bytes.Clone(data)
		damaged[at] ^= 1
		overwrite(t, fsys, name, damaged)
		db := openOn(t, fsys, "data")
		if at == 100 {
			must.Eventually(t, "the damage is met with no read", func() bool { return errors.Is(db.Store().Trouble(), store.ErrCorrupt) })
			if _, err := db.records.Get(t.Context(), "demo", keys); !errors.Is(err, store.ErrCorrupt) {
				t.Errorf("a read gave %v", err)
			}
		}
		if found, trouble := db.Verify(t.Context()), db.Store().Trouble(); !errors.Is(found, store.ErrCorrupt) || !errors.Is(trouble, store.ErrCorrupt) {
			t.Errorf("with byte %d of %d damaged, Verify gave %v, and the trouble is %v", at, len(data), found, trouble)
		}
		must.OK(t, db.Close())
	}
}

func TestEveryFlippedBitInTheWritesOfAClosedJournalIsFound(t *testing.T) {
	fsys := vfs.NewMem()
	db := must.Get(open(fsys, "data", quiet(), hooks))
	for n := range 3 {
		must.OK(t, db.queue.Put(t.Context(), "demo", itemAt(n, bytes.Repeat([]byte("x"), 700))))
	}
	_, written := newest(t, fsys, queueDir, ".log")
	must.OK(t, db.Close())
	name, closed := newest(t, fsys, queueDir, ".log")
	number, _ := journalNumber(fsys.PathBase(name))
	for bit := range 8 * len(written) {
		flipped := bytes.Clone(closed)
		flipped[bit/8] ^= 1 << (bit % 8)
		if (journal{flipped, number}).check() == nil {
			t.Fatalf("a flip of bit %d, in %d bytes of writes, passes", bit, len(written))
		}
	}
}
