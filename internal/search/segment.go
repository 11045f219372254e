package search

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"regexp"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// Root is the index's folder, below a log's URL.
	Root = "search/"
	// StatementPath is the one file of the index that changes.
	StatementPath = Root + "statement"

	// MinEntries is the least that a segment has, unless it is short.
	MinEntries = 1 << 12
	// MaxEntries is the most.
	MaxEntries = 1 << 24
	// MaxPairs bounds the work of one merge, and the memory that it takes to check a
	// segment. The smallest segment always fits.
	MaxPairs = 1 << 24

	// PagePairs is how many pairs fill a page, and fanOut how many children a node.
	PagePairs = 2048
	fanOut    = 256
	// A child is its first pair and its hash.
	childBytes = pairBytes + tlog.HashSize
	// pageBytes is the size of a full page. No node is larger.
	pageBytes = PagePairs * pairBytes
)

var segmentFile = regexp.MustCompile(`^search/v[0-9]{1,4}-[0-9a-f]{16}/[0-9]{1,19}-[0-9]{1,19}((-[0-9]{1,19}){3})?/[0-2]-[0-9]{1,4}$`)

// IsSegmentFile reports whether a path has the form of a page's or a node's.
func IsSegmentFile(path string) bool { return segmentFile.MatchString(path) }

// A Range is the entries from Start up to, and without, End.
type Range struct{ Start, End int64 }

// Len returns the number of entries.
func (r Range) Len() int64 { return r.End - r.Start }

// Short reports whether r is less than the smallest subtree. Only a tree's last
// segment can be.
func (r Range) Short() bool { return r.Len() < MinEntries }

// Valid reports whether a segment can have this range: a perfect subtree of a size
// within the bounds, or a short start of the smallest one.
func (r Range) Valid() bool {
	if r.Start < 0 || r.End <= r.Start || r.Len() > MaxEntries {
		return false
	}
	return (r.Short() || bits.OnesCount64(uint64(r.Len())) == 1) && r.Start%max(r.Len(), MinEntries) == 0
}

// Dir returns the folder of a range's files, below that of its rules.
func (r Range) Dir() string { return fmt.Sprintf("%d-%d/", r.Start, r.End) }

// A Segment is the sorted pairs of a range. Their number settles its shape: pages at
// level 0, and above them levels of nodes, up to a level with one file.
type Segment struct {
	// Rules is the [Rules.Dir] that it was built by.
	Rules string
	Range
	Forgotten
	Pairs int
	// Root is the hash of the top file. A segment with no pairs has no files, and
	// the root of an empty page.
	Root tlog.Hash
}

// Dir returns the folder of the segment's files, with a slash at its end.
func (s Segment) Dir() string {
	if s.After == 0 {
		return s.Rules + s.Range.Dir()
	}
	return fmt.Sprintf("%s%d-%d-%d-%d-%d/", s.Rules, s.Start, s.End, s.After, s.Expired, s.Erased)
}

// width returns how many files a level has.
func (s Segment) width(level int) int {
	n := (s.Pairs + PagePairs - 1) / PagePairs
	for range level {
		n = (n + fanOut - 1) / fanOut
	}
	return n
}

// top returns the level of the root.
func (s Segment) top() (level int) {
	for s.width(level) > 1 {
		level++
	}
	return level
}

func (s Segment) path(level, index int) string { return fmt.Sprintf("%s%d-%d", s.Dir(), level, index) }

// Paths returns those of all the segment's files, pages first and the root last.
func (s Segment) Paths() (paths []string) {
	for level := range s.top() + 1 {
		for index := range s.width(level) {
			paths = append(paths, s.path(level, index))
		}
	}
	return paths
}

func hashFile(level int, data []byte) (hash tlog.Hash) {
	h := sha256.New()
	h.Write([]byte{byte(level)})
	h.Write(data)
	h.Sum(hash[:0])
	return hash
}

// A Key is the first 96 bits of a term's SHA-256.
type Key [12]byte

// Unread is the reserved key of entries whose terms the index may lack. It sorts
// first, so a segment's root shows that it has none, with no further request.
var Unread Key

// Erased is the reserved key of entries whose bodies were erased. They have no other.
var Erased = Key{len(Key{}) - 1: 1}

// KeyOf returns a term's key.
func KeyOf(term kind.Term) Key {
	var space [128]byte
	sum := sha256.Sum256(append(append(append(space[:0], term.Field...), '='), term.Value...))
	return Key(sum[:len(Key{})])
}

// A Pair is a key, and then the offset of an entry within its segment. It is held
// as two numbers, which sort as its 16 bytes do.
type Pair struct{ high, low uint64 }

const pairBytes = 16

func (k Key) at(offset int64) Pair {
	return Pair{binary.BigEndian.Uint64(k[:]), uint64(binary.BigEndian.Uint32(k[8:]))<<32 | uint64(offset)}
}

func (p Pair) offset() int64 { return int64(uint32(p.low)) }

func (p Pair) compare(q Pair) int {
	if p.high != q.high {
		return cmp.Compare(p.high, q.high)
	}
	return cmp.Compare(p.low, q.low)
}

// compareKey leaves the offset out.
func (p Pair) compareKey(k Key) int { return Pair{p.high, p.low >> 32 << 32}.compare(k.at(0)) }

func (p Pair) append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, p.high), p.low)
}

func readPair(b []byte) Pair { return Pair{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])} }

func sortPairs(pairs []Pair) { slices.SortFunc(pairs, Pair.compare) }
