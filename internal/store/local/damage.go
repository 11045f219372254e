package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

// errMalformed marks damage that is found here, and not by Pebble.
var errMalformed = errors.New("malformed")

// classify turns an error that shows damage to a database into [store.ErrCorrupt].
func (d *disk) classify(database string, err error) error {
	if pebble.IsCorruptionError(err) || errors.Is(err, errMalformed) {
		return d.damaged(database, err)
	}
	return err
}

// damaged remembers damage until the process ends: a read that succeeds later has
// only missed it.
func (d *disk) damaged(database string, cause error) error {
	lost := "receipts are lost"
	if database == QueuePath {
		lost = "entries that had only a 202 are lost"
	}
	detail, _, _ := strings.Cut(cause.Error(), "\n")
	err := fmt.Errorf("%w: %s: %s; stop kiln serve, move %s out of the data folder, and run `kiln recover LOG --yes` for each log (%s)",
		store.ErrCorrupt, database, detail, database, lost)
	if d.damage.CompareAndSwap(nil, &err) {
		d.logger.Error("a database is damaged", "folder", d.dir, "error", err)
	}
	return err
}

// checkedFS checks each journal as Pebble opens it to replay it. That leaves out
// the ones that are kept only to be written over.
type checkedFS struct{ *disk }

func (c checkedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if number, ok := journalNumber(c.PathBase(name)); ok {
		data, err := readFile(c.disk, name)
		if err != nil {
			return nil, err
		}
		if err := (journal{data, number}).check(); err != nil {
			return nil, fmt.Errorf("the journal %s is %w, as %w", c.PathBase(name), errMalformed, err)
		}
	}
	return c.disk.Open(name, options...)
}

// prepare looks over a database's folder before Pebble opens it.
func prepare(d *disk, files *folders, database string) (isNew bool, err error) {
	names, err := files.fs.List(files.path(database))
	if err != nil {
		return false, err
	}
	// Pebble writes its options after its first journal, and is never without one again.
	isNew = !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "OPTIONS-") })
	journals := slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
	if !isNew && len(journals) == 0 {
		return false, fmt.Errorf("the folder is %w, as its journal, a file that ends in .log, is missing", errMalformed)
	}
	// Pebble needs room to open before it lets go of what its journals set aside.
	if v, ok := d.FS.(volume); ok && d.low() {
		for _, name := range journals {
			err = errors.Join(err, v.shrink(files.path(database+"/"+name)))
		}
	}
	return isNew, err
}

// Verify reads every table of both databases, and returns [store.ErrCorrupt] if
// that or any read before it has met damage. Their journals were checked at start.
func (db *DB) Verify(ctx context.Context) error {
	for _, k := range []*kv{db.queue.kv, db.records.kv} {
		levels, err := k.db.SSTables()
		if err != nil {
			return err
		}
		for _, table := range slices.Concat(levels...) {
			name := table.BackingSSTNum.String() + ".sst"
			// A table that is gone was read whole by the compaction that replaced it.
			if err := k.verifyTable(ctx, k.disk.PathJoin(k.disk.dir, k.name, name)); err != nil && !absent(err) {
				return k.disk.classify(k.name, fmt.Errorf("%s: %w", name, err))
			}
		}
	}
	if err := db.disk.damage.Load(); err != nil {
		return *err
	}
	return nil
}

func (k *kv) verifyTable(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f, err := k.disk.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	options := k.options.Clone()
	options.EnsureDefaults()
	r, err := sstable.NewReader(ctx, readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	defer r.Close()
	return r.ValidateBlockChecksums()
}

// The framing of Pebble's journals, which its package record describes. A journal
// is blocks of chunks, and one write is one chunk or several. A chunk's header is
// a checksum (4 bytes), a length (2) and a type (1). In types 5 to 8 the journal's
// number (4) follows, and in 9 to 12 also an offset that was synced (8).
const (
	journalBlock                               = 32 << 10
	plainHeader, numberedHeader, syncingHeader = 7, 11, 19
	// sector is the least that a disk writes whole or not at all.
	sector = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A journal is a database's log of writes, or its manifest, which logs its tables.
//
// Pebble replays one up to the first bad chunk, and mostly takes that for a write
// that a crash tore, dropping whatever follows. It notices damage only if a later
// block vouches for that offset, and a database's first journal, a manifest and
// the last block have no such thing. Its reader can't go on past a bad chunk, so
// the search for proof is done here.
type journal struct {
	data []byte
	// number is 0 for a manifest. It tells our chunks from those of a journal that
	// had the file before.
	number uint32
}

type chunk struct {
	end         int
	first, last bool
	synced      uint64
	payload     []byte
}

// journalNumber reports whether a file is a journal, and its number.
func journalNumber(base string) (number uint32, ok bool) {
	digits, isLog := strings.CutSuffix(base, ".log")
	n, err := strconv.ParseUint(digits, 10, 64)
	return uint32(n), isLog && err == nil || strings.HasPrefix(base, "MANIFEST-")
}

func (j journal) blockEnd(at int) int { return min((at/journalBlock+1)*journalBlock, len(j.data)) }

func headerSizeOf(header []byte) int {
	return [...]int{plainHeader, numberedHeader, syncingHeader}[(header[6]-1)/4]
}

// chunkLength includes the header.
func chunkLength(header []byte) int {
	return headerSizeOf(header) + int(binary.LittleEndian.Uint16(header[4:]))
}

// header reads the header at an offset, if it is one of this journal's. The
// payload is unchecked.
func (j journal) header(at int) (c chunk, ok bool) {
	b := j.data[at:j.blockEnd(at)]
	if len(b) < plainHeader || b[6] < 1 || b[6] > 12 || (b[6] <= 4) != (j.number == 0) {
		return chunk{}, false
	}
	size, length := headerSizeOf(b), chunkLength(b)
	if length > len(b) || size > plainHeader && binary.LittleEndian.Uint32(b[7:]) != j.number {
		return chunk{}, false
	}
	// The types go round: whole, first, middle, last.
	place := (b[6] - 1) % 4
	c = chunk{end: at + length, first: place <= 1, last: place == 0 || place == 3, payload: b[size:length]}
	if size == syncingHeader {
		c.synced = binary.LittleEndian.Uint64(b[numberedHeader:])
	}
	return c, true
}

// checksum is a CRC-32C, rotated and offset as Pebble stores it.
func checksum(covered []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(covered, castagnoli), -15) + 0xa282ead8
}

// sound returns the chunk at an offset, if it is whole. Its end skips any padding.
func (j journal) sound(at int) (chunk, bool) {
	c, ok := j.header(at)
	if !ok || binary.LittleEndian.Uint32(j.data[at:]) != checksum(j.data[at+6:c.end]) {
		return chunk{}, false
	}
	if left := (journalBlock - c.end%journalBlock) % journalBlock; left < headerSizeOf(j.data[at:]) {
		c.end += left
	}
	return c, true
}

// A journal's trailer is trailerStart, and then its number plus one.
const trailerStart = "\x00\x00\x00\x00\x00\x00\x05"

// closedAt reports whether the trailer that ends a journal is at an offset.
func (j journal) closedAt(at int) bool {
	return j.number != 0 && j.data[at] == 0 &&
		bytes.HasPrefix(j.data[at:], binary.LittleEndian.AppendUint32([]byte(trailerStart), j.number+1))
}

// check returns an error if the journal has damage that no torn write explains.
func (j journal) check() error {
	var write []byte // the sound chunks of the write that is being read
	var next uint64  // the sequence number that it should have, or 0 if unknown
	for at := 0; at < len(j.data) && !j.closedAt(at); {
		c, ok := j.sound(at)
		if !ok {
			if j.isWhole(at) || j.wasSynced(at, write, next) {
				return fmt.Errorf("the write at byte %d has changed since it was synced", at)
			}
			return nil
		}
		if write, at = append(write, c.payload...), c.end; c.last {
			h, _ := batchrepr.ReadHeader(write)
			write, next = write[:0], uint64(h.SeqNum)+uint64(h.Count)
		}
	}
	return nil
}

// isWhole reports whether all of a bad chunk was written, so that it isn't torn.
func (j journal) isWhole(at int) bool {
	// A wrong length would hide the chunks that follow, so the likeliest ones are tried.
	if b := j.data[at:j.blockEnd(at)]; len(b) >= plainHeader && b[6] >= 1 && b[6] <= 12 {
		for bit := range 16 {
			end := headerSizeOf(b) + int(binary.LittleEndian.Uint16(b[4:])^1<<bit)
			if end <= len(b) && binary.LittleEndian.Uint32(b) == checksum(b[6:end]) {
				return true
			}
		}
	}
	// A manifest always has a new file, where a tear leaves a sector of zeros.
	c, ok := j.header(at)
	for ; ok && at < c.end; at = (at/sector + 1) * sector {
		ok = len(bytes.Trim(j.data[at:min((at/sector+1)*sector, c.end)], "\x00")) > 0
	}
	return ok && j.number == 0
}

// wasSynced reports whether anything after a bad chunk shows that it reached the
// disk. write is what came before it of the same write.
//
// A sound chunk after it is no proof by itself: deletions wait for the next sync, so
// a crash can tear several writes, and in any order.
func (j journal) wasSynced(bad int, write []byte, next uint64) bool {
	began := bad - len(write)
	// Of the bad chunk itself, only a start with the right sequence number is believed.
	if c, ok := j.header(bad); ok && len(write) == 0 {
		if h, ok := batchrepr.ReadHeader(c.payload); ok && (next == 0 || uint64(h.SeqNum) == next) {
			write = c.payload[:min(len(c.payload), batchrepr.HeaderLen+1)]
		}
	}
	// awaited means that a write at or past the bad chunk was synced before the next
	// one began, as each of a manifest's is.
	awaited := j.number == 0 || setsAKey(write)
	at, isBoundary := j.skip(bad, true)
	for follows := false; at < len(j.data); {
		if j.closedAt(at) {
			return awaited || at/sector == bad/sector
		}
		c, ok := j.sound(at)
		if !ok || !follows && !j.resumes(at, c, next, at-began) {
			at, isBoundary = j.skip(at, isBoundary || at%journalBlock == 0)
			follows, write = false, nil
			continue
		}
		if c.synced > uint64(bad) || at/sector == bad/sector || c.first && awaited {
			return true
		}
		if c.first {
			write = bytes.Clone(c.payload)
		} else if follows && write != nil {
			write = append(write, c.payload...)
		}
		awaited = awaited || (c.first || c.last) && setsAKey(write)
		at, isBoundary, follows = c.end, true, true
	}
	return false
}

// skip returns where the search goes on from an offset that gave it nothing, and
// whether a chunk should start there. It passes over what may be entries, as a
// writer can fill one with bytes that look like proof.
func (j journal) skip(at int, isBoundary bool) (next int, nextIsBoundary bool) {
	b := j.data[at:j.blockEnd(at)]
	switch {
	case j.number == 0:
	case isBoundary && len(b) >= numberedHeader && b[6] >= 5 && b[6] <= 12 && binary.LittleEndian.Uint32(b[7:]) == j.number:
		return at + min(chunkLength(b), len(b)), true
	case j.endsInLeftovers():
		return at + len(b), true
	}
	return at + 1, false
}

// endsInLeftovers reports whether the file still ends in the trailer of a journal
// that had it before. That one's entries then follow our last write.
func (j journal) endsInLeftovers() bool {
	last := len(j.data) - numberedHeader
	return last >= 0 && bytes.HasPrefix(j.data[last:], []byte(trailerStart)) && !j.closedAt(last)
}

// resumes reports whether a chunk that a search came upon is the journal's own. An
// entry can hold bytes that look like one, but never at the start of a block, and
// hardly with a sequence number that fits the bytes that were skipped.
func (j journal) resumes(at int, c chunk, next uint64, skipped int) bool {
	if at%journalBlock == 0 || j.number == 0 {
		return true
	}
	h, ok := batchrepr.ReadHeader(c.payload)
	return c.first && ok && (next == 0 || uint64(h.SeqNum) > next && uint64(h.SeqNum) <= next+uint64(skipped))
}

// setsAKey reports whether the start of a batch does. Only deletions go unsynced.
// Pebble's own reader panics on a batch that is cut short.
func setsAKey(batch []byte) bool {
	rest := batch[min(len(batch), batchrepr.HeaderLen):]
	for len(rest) > 0 && pebble.InternalKeyKind(rest[0]) == pebble.InternalKeyKindDelete {
		size, n := binary.Uvarint(rest[1:])
		if n <= 0 || size > uint64(len(rest)-1-n) {
			return false
		}
		rest = rest[1+n+int(size):]
	}
	return len(rest) > 0 && pebble.InternalKeyKind(rest[0]) == pebble.InternalKeyKindSet
}
