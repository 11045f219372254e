package ct

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// A tileLeaf is the TileLeaf of c2sp.org/static-ct-api. The tree hashes its
// first three fields, which are the TimestampedEntry, and not the others.
type tileLeaf struct {
	timestamp  uint64
	signed     signedEntry
	extensions []byte

	precert      []byte
	fingerprints []byte
}

func (l tileLeaf) append(bundle []byte) ([]byte, tlog.Hash) {
	start := len(bundle)
	bundle = l.signed.appendTimestamped(bundle, l.timestamp, l.extensions)
	hash := leafHash(bundle[start:])
	if l.signed.isPrecert() {
		bundle = appendVector(bundle, l.precert)
	}
	return append(binary.BigEndian.AppendUint16(bundle, uint16(len(l.fingerprints))), l.fingerprints...), hash
}

func readLeaf(s *cryptobyte.String) (l tileLeaf, ok bool) {
	if !s.ReadUint64(&l.timestamp) || l.timestamp > math.MaxInt64 {
		return l, false
	}
	l.signed, ok = readSignedEntry(s)
	ok = ok && s.ReadUint16LengthPrefixed((*cryptobyte.String)(&l.extensions)) &&
		(!l.signed.isPrecert() || readVector(s, (*cryptobyte.String)(&l.precert))) &&
		s.ReadUint16LengthPrefixed((*cryptobyte.String)(&l.fingerprints)) &&
		len(l.fingerprints)%sha256.Size == 0
	return l, ok
}

// hashedSize returns the length of the TimestampedEntry.
func (l tileLeaf) hashedSize() int { return 8 + len(l.signed) + 2 + len(l.extensions) }

// der returns the certificate or precertificate that was submitted.
func (l tileLeaf) der() []byte {
	if l.signed.isPrecert() {
		return l.precert
	}
	return l.signed.body()
}

// The leaf_index extension holds a uint40.
const (
	leafIndexType = 0
	leafIndexSize = 5
)

// indexExtension returns the CtExtensions that hold a leaf_index and no more.
func indexExtension(index int64) []byte {
	return binary.BigEndian.AppendUint32([]byte{leafIndexType, 0, leafIndexSize, byte(index >> 32)}, uint32(index))
}

var errNoIndex = errors.New("it has no leaf_index extension, which a Static CT log must give")

// readIndex returns the leaf_index among CtExtensions.
func readIndex(extensions cryptobyte.String) (int64, error) {
	index := int64(-1)
	for !extensions.Empty() {
		var extensionType uint8
		var data cryptobyte.String
		if !extensions.ReadUint8(&extensionType) || !extensions.ReadUint16LengthPrefixed(&data) {
			return 0, errors.New("its extensions are cut short")
		}
		if extensionType != leafIndexType {
			continue
		}
		if index >= 0 || len(data) != leafIndexSize {
			return 0, errors.New("its leaf_index extension is repeated, or isn't 5 bytes")
		}
		index = int64(data[0])<<32 | int64(binary.BigEndian.Uint32(data[1:]))
	}
	if index < 0 {
		return 0, errNoIndex
	}
	return index, nil
}

// Format reads the data tiles of any Static CT log. Make one with [NewFormat].
type Format struct {
	links links
	// archive lets a leaf have no leaf_index.
	archive bool
}

var _ kind.Detailer = Format{}

// NewFormat returns a Format that is safe for concurrent use.
func NewFormat() Format { return Format{links: newLinks()} }

// NewArchiveFormat is [NewFormat] for an RFC 6962 log that was copied into tiles.
// Its leaves were signed with no leaf_index.
func NewArchiveFormat() Format { return Format{links: newLinks(), archive: true} }

// Layout implements [kind.Format].
func (Format) Layout() kind.Layout {
	return kind.Layout{BundleDir: "data", Gzip: true, AttachmentDir: issuerDir, AttachmentType: "application/pkix-cert"}
}

// Split implements [kind.Format]. A leaf's Entry is the DER of the certificate
// or precertificate. The tree doesn't hash a precertificate: Check compares it with what is hashed.
func (Format) Split(bundle []byte) ([]kind.Leaf, error) {
	var leaves []kind.Leaf
	for s := cryptobyte.String(bundle); !s.Empty(); {
		if len(leaves) == tiles.Width {
			return nil, fmt.Errorf("the data tile holds more than %d entries", tiles.Width)
		}
		start := s
		l, ok := readLeaf(&s)
		if !ok {
			return nil, fmt.Errorf("entry %d of the data tile, at byte %d, is cut short or isn't a TileLeaf", len(leaves), len(bundle)-len(start))
		}
		if leaves == nil {
			leaves = make([]kind.Leaf, 0, min(len(bundle)/l.hashedSize(), tiles.Width))
		}
		raw := slices.Clip([]byte(start[:len(start)-len(s)]))
		leaves = append(leaves, kind.Leaf{
			Raw: raw, Entry: slices.Clip(l.der()), Timestamp: int64(l.timestamp),
			Hash: leafHash(raw[:l.hashedSize()]), Key: l.signed.key(),
		})
	}
	return leaves, nil
}
