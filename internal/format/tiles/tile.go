// Package tiles is the arithmetic of a tiled Merkle tree (c2sp.org/tlog-tiles).
// It does no I/O.
//
// A tree is stored in rows. Level 0 holds the leaf hashes, 256 to a tile, and
// each hash at a higher level is the root of one full tile below it. The row of
// bundles holds the entries themselves, cut at the same places as level 0. Only
// the last tile of a row can be partial, and the partial tiles together, the
// [Edge], are all that is needed to compute the root and to go on appending.
package tiles

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	// Height is the number of tree levels that one tile spans.
	Height = 8
	// Width is the number of hashes or entries in a full tile.
	Width = 1 << Height
	// Bundles is the level that stands for the row of bundles.
	Bundles = -1
	// MaxSize bounds a tree, so that no index arithmetic overflows.
	MaxSize = 1 << 60
)

// A Tile names one tile or bundle.
type Tile struct {
	Level int
	Index int64
	Width int
}

// Count returns how many hashes or entries a row has in a tree of that size.
func Count(level int, size int64) int64 {
	return size >> (Height * max(level, 0))
}

// At returns a row's tile as a tree of that size has it. Its width is 0 if the
// tree doesn't reach it.
func At(level int, index, size int64) Tile {
	return Tile{level, index, int(min(max(Count(level, size)-index*Width, 0), Width))}
}

// Last returns the tile that a row's next hash or entry will go into.
func Last(level int, size int64) Tile {
	return At(level, Count(level, size)/Width, size)
}

// Levels returns how many rows of hashes a tree of that size has.
func Levels(size int64) int {
	return (bits.Len64(uint64(max(size, 0))) + Height - 1) / Height
}

// Partial reports whether t is less than full.
func (t Tile) Partial() bool { return t.Width < Width }

// Full returns the full tile that supersedes t.
func (t Tile) Full() Tile { return Tile{t.Level, t.Index, Width} }

// SupersededAt reports whether a tree of that size has a wider form of t, which t can be
// cut from. No tile may be deleted unless a published tree supersedes it.
func (t Tile) SupersededAt(size int64) bool { return At(t.Level, t.Index, size).Width > t.Width }

// Find opens a tile, or a wider form of it if it is a partial tile that has been deleted,
// and returns the form that it opened. open's error for a missing tile must wrap
// [fs.ErrNotExist]. If no form is there, the error is the one for t.
//
// The full tile is the likeliest, and is the only one tried unless everyWidth is set. A
// log removes a width only once a wider one is there, so a search that goes upwards,
// and ends with the full tile again, can't miss them all.
func Find[File any](t Tile, everyWidth bool, open func(Tile) (File, error)) (File, Tile, error) {
	file, missing := open(t)
	if !errors.Is(missing, fs.ErrNotExist) || !t.Partial() {
		return file, t, missing
	}
	forms := []Tile{t.Full()}
	for width := t.Width + 1; everyWidth && width <= Width; width++ {
		forms = append(forms, Tile{t.Level, t.Index, width})
	}
	for _, form := range forms {
		if file, err := open(form); !errors.Is(err, fs.ErrNotExist) {
			return file, form, err
		}
	}
	return file, t, missing
}

// Path returns t's path below a log's URL. bundleDir is the name that the log's
// kind gives to the row of bundles, such as "entries".
func (t Tile) Path(bundleDir string) string {
	// The checksum database spells it with the height, and calls its bundles "data".
	path := tlog.Tile{H: Height, L: t.Level, N: t.Index, W: t.Width}.Path()
	return "tile/" + strings.Replace(strings.TrimPrefix(path, "tile/8/"), "data", bundleDir, 1)
}

// ParsePath is the inverse of [Tile.Path]. It accepts only the one spelling
// that Path gives.
func ParsePath(path, bundleDir string) (Tile, error) {
	row, rest, _ := strings.Cut(strings.TrimPrefix(path, "tile/"), "/")
	if row == bundleDir {
		row = "data"
	}
	parsed, err := tlog.ParseTilePath("tile/8/" + row + "/" + rest)
	t := Tile{parsed.L, parsed.N, parsed.W}
	if err != nil || t.Level > 63 || t.Index < 0 || t.Index > MaxSize/Width || t.Path(bundleDir) != path {
		return Tile{}, fmt.Errorf("%q is not the path of a tile", path)
	}
	return t, nil
}

// MaxEntry is the size of the largest entry that a bundle can frame.
const MaxEntry = 1<<16 - 1

// LeafHash returns the RFC 6962 hash of a leaf.
func LeafHash(leaf []byte) tlog.Hash { return tlog.RecordHash(leaf) }

// AppendEntry adds an entry of at most MaxEntry bytes to a bundle.
func AppendEntry(bundle, entry []byte) []byte {
	return append(binary.BigEndian.AppendUint16(bundle, uint16(len(entry))), entry...)
}

// SplitBundle returns a bundle's entries, which share its memory. It stops with
// an error at the first entry past limit.
func SplitBundle(bundle []byte, limit int) ([][]byte, error) {
	var entries [][]byte
	for len(bundle) > 0 {
		if len(entries) == limit {
			return entries, fmt.Errorf("the bundle holds more than %d entries", limit)
		}
		if len(bundle) < 2 {
			return nil, fmt.Errorf("the bundle ends inside the length of entry %d", len(entries))
		}
		end := 2 + int(binary.BigEndian.Uint16(bundle))
		if end > len(bundle) {
			return nil, fmt.Errorf("entry %d of the bundle claims %d bytes, and only %d follow", len(entries), end-2, len(bundle)-2)
		}
		entries = append(entries, bundle[2:end:end])
		bundle = bundle[end:]
	}
	return entries, nil
}
