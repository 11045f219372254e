package local

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/test/must"
)

// chunkThatSets returns a sound write of a journal, which says that all was synced.
func chunkThatSets(number uint32, key string) []byte {
	covered := binary.LittleEndian.AppendUint32([]byte{9}, number)
	covered = binary.LittleEndian.AppendUint64(covered, 1<<40) // the offset that was synced
	covered = binary.LittleEndian.AppendUint64(covered, 5000)  // the sequence number
	covered = append(covered, 1, 0, 0, 0, byte(pebble.InternalKeyKindSet), byte(len(key)))
	covered = append(append(covered, key...), 0)
	chunk := binary.LittleEndian.AppendUint32(nil, bits.RotateLeft32(crc32.Checksum(covered, castagnoli), -15)+0xa282ead8)
	return append(binary.LittleEndian.AppendUint16(chunk, uint16(len(covered)+6-syncingHeader)), covered...)
}

// lookalikes returns entries that are full of what the first 40 journals are made of.
func lookalikes() map[string][]byte {
	var trailers, chunks []byte
	for number := range uint32(40) {
		trailers = binary.LittleEndian.AppendUint32(append(trailers, 0, 0, 0, 0, 0, 0, 5), number)
		chunks = append(chunks, chunkThatSets(number, "planted")...)
	}
	return map[string][]byte{"trailers": bytes.Repeat(trailers, 100), "chunks": bytes.Repeat(chunks, 40)}
}

func TestAnEntryIsNeverReplayedAsAWrite(t *testing.T) {
	fsys := vfs.NewCrashableMem()
	db := openOn(t, fsys, "data").queue.kv.db
	name, _ := newest(t, fsys, queueDir, ".log")
	first, _ := journalNumber(fsys.PathBase(name))
	// The entry is in the first journal, and speaks for the third, which could have its file.
	chunk := chunkThatSets(first+4, "planted")
	must.OK(t, db.Set([]byte("entry"), bytes.Repeat(chunk, 500), pebble.Sync))
	must.OK(t, db.Flush())
	must.OK(t, db.Flush())
	if name, _ := newest(t, fsys, queueDir, ".log"); fsys.PathBase(name) != fmt.Sprintf("%06d.log", first+4) {
		t.Fatalf("the third journal is %s, and the first was number %d", name, first)
	}
	// Each write takes one byte more than a chunk, so one of them ends where a chunk starts.
	for n := range chunk {
		must.OK(t, db.Set([]byte("other"), []byte("abc"), pebble.Sync))
		again := must.Get(open(fsys.CrashClone(vfs.CrashCloneCfg{}), "data", quiet(), hooks))
		_, value, err := again.queue.kv.db.Get([]byte("planted"))
		if err == nil {
			must.OK(t, value.Close())
		}
		if must.OK(t, again.Close()); !errors.Is(err, pebble.ErrNotFound) {
			t.Fatalf("after %d writes and a crash, a key that nobody set gave %v", n+1, err)
		}
	}
}

func TestEntriesLeftInAReusedJournalAreNotTakenForDamage(t *testing.T) {
	for name, entry := range lookalikes() {
		t.Run(name, func(t *testing.T) {
			fsys := vfs.NewCrashableMem()
			bare := openBare(t, fsys, false)
			defer bare.Close()
			for n := range 3 {
				must.OK(t, bare.Set(queueKey(nil, "demo", itemAt(n, nil).Key), entry, pebble.Sync))
			}
			must.OK(t, bare.Flush())
			must.OK(t, bare.Flush())
			must.OK(t, bare.Set(queueKey(nil, "demo", itemAt(3, nil).Key), []byte("x"), pebble.Sync))
			if _, data := newest(t, fsys, queueDir, ".log"); len(data) < len(entry) {
				t.Fatal("the journal's file wasn't used before")
			}
			// The process is killed between writes, so nothing is torn.
			must.OK(t, openOn(t, fsys.CrashClone(vfs.CrashCloneCfg{}), "data").Close())
		})
	}
}

func TestAnEntryThatIsCutShortIsNotTakenForDamage(t *testing.T) {
	for name, entry := range lookalikes() {
		fsys := vfs.NewMem()
		bare := openBare(t, fsys, false)
		must.OK(t, bare.Set([]byte("first"), nil, pebble.Sync))
		must.OK(t, bare.Set([]byte("second"), entry, pebble.Sync))
		file, data := newest(t, fsys, queueDir, ".log")
		must.OK(t, bare.Close())
		number, _ := journalNumber(fsys.PathBase(file))
		for end := 4096; end < len(data); end += 4096 {
			unwritten := append(bytes.Clone(data[:end]), make([]byte, len(data)-end)...)
			for _, torn := range [][]byte{data[:end], unwritten} {
				if err := (journal{torn, number}).check(); err != nil {
					t.Fatalf("%s, with %d of %d bytes written: %v", name, end, len(torn), err)
				}
			}
		}
	}
}

func TestDamageInAReusedJournalIsStillFound(t *testing.T) {
	fsys := vfs.NewMem()
	bare := openBare(t, fsys, false)
	defer bare.Close()
	must.OK(t, bare.Set([]byte("old"), bytes.Repeat([]byte("x"), 100_000), pebble.Sync))
	must.OK(t, bare.Flush())
	must.OK(t, bare.Flush())
	for range 40 {
		must.OK(t, bare.Set([]byte("new"), bytes.Repeat([]byte("y"), 1000), pebble.Sync))
	}
	file, data := newest(t, fsys, queueDir, ".log")
	number, _ := journalNumber(fsys.PathBase(file))
	if j := (journal{data, number}); !j.endsInLeftovers() || j.check() != nil {
		t.Fatalf("the file wasn't used before, or is refused undamaged: %v", j.check())
	}
	for name, span := range map[string][2]int{"an earlier block's framing": {512, 4096}, "an entry in the last block": {journalBlock + 100, journalBlock + 132}} {
		damaged := bytes.Clone(data)
		if clear(damaged[span[0]:span[1]]); (journal{damaged, number}).check() == nil {
			t.Errorf("damage to %s went unnoticed", name)
		}
	}
}
