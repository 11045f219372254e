// Package bytes is the kind whose entries are opaque: each is logged exactly as
// it was sent, in the entry bundles of c2sp.org/tlog-tiles.
package bytes

import (
	"encoding/hex"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// Format reads the bundles of any tlog-tiles log.
type Format struct{}

// Layout implements [kind.Format].
func (Format) Layout() kind.Layout { return kind.Layout{BundleDir: "entries"} }

// Split implements [kind.Format].
func (Format) Split(bundle []byte) ([]kind.Leaf, error) {
	entries, err := tiles.SplitBundle(bundle, tiles.Width)
	if err != nil {
		return nil, err
	}
	leaves := make([]kind.Leaf, len(entries))
	for i, entry := range entries {
		hash, size := tiles.LeafHash(entry), 2+len(entry)
		leaves[i] = kind.Leaf{Raw: bundle[:size:size], Entry: entry, Hash: hash, Key: hash}
		bundle = bundle[size:]
	}
	return leaves, nil
}

// Check implements [kind.Format]. The leaf hash covers every byte of an entry.
func (Format) Check(kind.Leaf, int64, func(string) ([]byte, error)) ([]string, error) {
	return nil, nil
}

// Describe returns the entry if it is text, and otherwise its hex.
func (Format) Describe(leaf kind.Leaf) string {
	if utf8.Valid(leaf.Entry) {
		return string(leaf.Entry)
	}
	return "hex:" + hex.EncodeToString(leaf.Entry)
}

type log struct {
	Format
	maxEntry, maxBatch int
	salted             bool
}

// New builds the kind for one log.
func New(settings *config.Log, _ *config.Section) kind.Kind {
	return log{maxEntry: settings.MaxEntryBytes, maxBatch: settings.MaxBatchEntries}
}

// NewSalted is [New] for a kind that takes the same requests, and salts its leaves. Its answers
// have no leaf_hash, which can't be worked out from a request.
func NewSalted(settings *config.Log) kind.Kind {
	return log{maxEntry: settings.MaxEntryBytes, maxBatch: settings.MaxBatchEntries, salted: true}
}

func (log) Traits() kind.Traits {
	return kind.Traits{Algorithm: checkpoint.Ed25519, Lookup: true}
}

func (log) Inspect(entry []byte) (tlog.Hash, []kind.File, error) {
	return tiles.LeafHash(entry), nil, checkSize(entry, tiles.MaxEntry)
}

// AppendLeaf hashes nothing, as the dedup key is the leaf's hash.
func (log) AppendLeaf(bundle, entry []byte, key tlog.Hash, _, _ int64) ([]byte, tlog.Hash) {
	return tiles.AppendEntry(bundle, entry), key
}

func (log) Signer(origin string, key checkpoint.Key) (checkpoint.Signer, error) {
	return checkpoint.NewSigner(origin, key)
}
