// Package bodies is the format of bodies that are kept apart from their leaves, so that they
// can be erased. It does no I/O.
//
// A leaf commits to a [Record]: a salt, an identity and the body. A round writes a small file
// of records for each bundle that it adds to, and a full bundle's files may later be merged.
// An erasure or an expiry is an entry too, and a record that it removes becomes a marker with
// that entry's index. A [Reader] takes a body as gone only once that entry is proved.
//
// docs/reference/trail-format.md has the bytes.
package bodies

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// Root is the folder of all the files, below a log's URL.
	Root = "body/"
	// ExpiredPath holds the index of the latest expiry.
	ExpiredPath = Root + "expired"
	// CacheControl lets no cache keep a body, or its terms, for over a minute after its erasure.
	CacheControl = "public, max-age=60"

	// SaltSize is the length of a salt.
	SaltSize = 16
	// MaxMerged is the most that small files may come to, and be merged.
	MaxMerged = 8 << 20
	// MaxFile has room for all the records of the largest round.
	MaxFile = 33 << 20
)

// A Record is one entry's share of a file. It has Data, or else is a marker.
type Record struct {
	// Data is the opening, which is the salt, the identity's length and the identity, and then the body.
	Data []byte
	// RemovedBy is the index of the erasure or expiry that a marker names.
	RemovedBy int64
}

const (
	dataTag, markerTag = 0, 1
	dataHead           = 1 + 4
	markerSize         = 1 + 8
	// maxData has room for any opening beside the largest body.
	maxData = kind.MaxBody + 4096
)

// Commit returns the commitment to a record's data, given in pieces.
func Commit(pieces ...[]byte) (sum tlog.Hash) {
	h := sha256.New()
	h.Write([]byte("kiln-trail-body/v1\n"))
	for _, piece := range pieces {
		h.Write(piece)
	}
	h.Sum(sum[:0])
	return sum
}

// CutOpening splits a record's data.
func CutOpening(data []byte) (opening, identity, body []byte, ok bool) {
	const start = SaltSize + 2
	if len(data) < start {
		return nil, nil, data, false
	}
	end := start + int(binary.BigEndian.Uint16(data[SaltSize:]))
	if len(data) < end {
		return nil, nil, data, false
	}
	return data[:end], data[start:end], data[end:], true
}

// Open gives a leaf its body, if the data is what it commits to. The opening goes at the end of
// the leaf's header, which is then all that a proof needs.
func Open(leaf *kind.Leaf, data []byte) bool {
	opening, _, body, ok := CutOpening(data)
	if !ok || Commit(data) != leaf.Key {
		return false
	}
	leaf.Header, leaf.Entry = slices.Concat(Text(*leaf), opening), body
	return true
}

// Text returns a leaf as the tree hashes it.
func Text(leaf kind.Leaf) []byte { return leaf.Raw[2:] }

// Opening returns that of a leaf which has been given its body.
func Opening(leaf kind.Leaf) []byte { return leaf.Header[len(Text(leaf)):] }

func appendMarker(file []byte, removedBy int64) []byte {
	return binary.BigEndian.AppendUint64(append(file, markerTag), uint64(removedBy))
}

// AppendData adds a record to a file, given its data in pieces.
func AppendData(file []byte, pieces ...[]byte) []byte {
	start := len(file) + dataHead
	file = append(file, dataTag, 0, 0, 0, 0)
	for _, piece := range pieces {
		file = append(file, piece...)
	}
	binary.BigEndian.PutUint32(file[start-4:], uint32(len(file)-start))
	return file
}

// Encode returns the file of some records.
func Encode(records []Record) (file []byte) {
	for _, r := range records {
		if r.Data != nil {
			file = AppendData(file, r.Data)
		} else {
			file = appendMarker(file, r.RemovedBy)
		}
	}
	return file
}

// Decode reads a file that must have count records, which share its memory.
func Decode(file []byte, count int) (records []Record, ok bool) {
	records = make([]Record, count)
	s := cryptobyte.String(file)
	for i := range records {
		var tag uint8
		var size uint32
		var index uint64
		switch {
		case !s.ReadUint8(&tag):
			return nil, false
		case tag == dataTag && s.ReadUint32(&size) && size > 0 && size <= maxData && s.ReadBytes(&records[i].Data, int(size)):
		case tag == markerTag && s.ReadUint64(&index) && index < tiles.MaxSize:
			records[i].RemovedBy = int64(index)
		default:
			return nil, false
		}
	}
	return records, s.Empty()
}

// A Run is the entries that one round added to one bundle, and so have one small file.
type Run struct {
	kind.Range
	Time int64
}

// Len returns the number of entries.
func (r Run) Len() int { return int(r.End - r.Start) }

// Path returns that of the run's file.
func (r Run) Path() string {
	return fmt.Sprintf("%s.%d-%d", MergedPath(r.Start/tiles.Width), r.Start, r.Time)
}

// Runs returns those of the nth bundle, given its leaves. No two rounds have the same time.
func Runs(n int64, leaves []kind.Leaf) (runs []Run) {
	for i, leaf := range leaves {
		if index := n*tiles.Width + int64(i); i == 0 || leaf.Timestamp != leaves[i-1].Timestamp {
			runs = append(runs, Run{kind.Range{Start: index, End: index}, leaf.Timestamp})
		}
		runs[len(runs)-1].End++
	}
	return runs
}

// Span returns the entries of the nth bundle, once it is full.
func Span(n int64) kind.Range { return kind.Range{Start: n * tiles.Width, End: (n + 1) * tiles.Width} }

const hashTiles = "tile/0/"

// MergedPath returns that of the one file for all of the nth bundle.
func MergedPath(n int64) string {
	return Root + strings.TrimPrefix(tiles.Tile{Index: n, Width: tiles.Width}.Path(""), hashTiles)
}

// ParsePath returns the bundle that a file is for. A small file's run has only its start and time.
func ParsePath(path string) (n int64, small *Run, ok bool) {
	merged, suffix, isSmall := strings.Cut(path, ".")
	t, err := tiles.ParsePath(hashTiles+strings.TrimPrefix(merged, Root), "entries")
	if err != nil || !isSmall {
		return t.Index, nil, err == nil && MergedPath(t.Index) == path
	}
	small = new(Run)
	start, time, _ := strings.Cut(suffix, "-")
	small.Start, _ = strconv.ParseInt(start, 10, 64)
	small.Time, _ = strconv.ParseInt(time, 10, 64)
	return t.Index, small, small.Start < tiles.MaxSize && small.Path() == path
}

// Files yields files that hold the bodies of the nth bundle, whose leaves a [Reader] has read.
// They leave out what has expired whole, and are merged if they may be.
func Files(n int64, leaves []kind.Leaf) iter.Seq[kind.File] {
	expired := func(run Run) bool {
		last := leaves[(run.End-1)%tiles.Width].Gone
		return last != nil && last.Removes.IsExpiry()
	}
	return func(yield func(kind.File) bool) {
		runs := Runs(n, leaves)
		if len(leaves) == tiles.Width && len(runs) > 1 && !slices.ContainsFunc(runs, expired) && encodedSize(leaves) <= MaxMerged {
			yield(kind.File{Path: MergedPath(n), Data: encodeLeaves(leaves)})
			return
		}
		for _, run := range runs {
			if !expired(run) && !yield(kind.File{Path: run.Path(), Data: encodeLeaves(leaves[run.Start%tiles.Width:][:run.Len()])}) {
				return
			}
		}
	}
}

func encodedSize(leaves []kind.Leaf) (size int) {
	for _, leaf := range leaves {
		if leaf.Gone != nil {
			size += markerSize
		} else {
			size += dataHead + len(Opening(leaf)) + len(leaf.Entry)
		}
	}
	return size
}

func encodeLeaves(leaves []kind.Leaf) []byte {
	file := make([]byte, 0, encodedSize(leaves))
	for _, leaf := range leaves {
		if leaf.Gone != nil {
			file = appendMarker(file, leaf.Gone.Index)
		} else {
			file = AppendData(file, Opening(leaf), leaf.Entry)
		}
	}
	return file
}

// A Set is a set of indexes. Make it with make.
type Set map[int64]*[tiles.Width / 64]uint64

// Add puts in a range.
func (s Set) Add(r kind.Range) {
	for index := r.Start; index < r.End; index++ {
		n := index / tiles.Width
		if s[n] == nil {
			s[n] = new([tiles.Width / 64]uint64)
		}
		s[n][index%tiles.Width/64] |= 1 << (index % 64)
	}
}

// Has reports whether an index is in the set.
func (s Set) Has(index int64) bool {
	words := s[index/tiles.Width]
	return words != nil && words[index%tiles.Width/64]&(1<<(index%64)) != 0
}

// Within returns the set's indexes in a range, rising.
func (s Set) Within(r kind.Range) (indexes []int64) {
	for _, n := range slices.Sorted(maps.Keys(s)) {
		for index := max(r.Start, n*tiles.Width); index < min(r.End, (n+1)*tiles.Width); index++ {
			if s.Has(index) {
				indexes = append(indexes, index)
			}
		}
	}
	return indexes
}
