package logstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
)

// A Head is a log's one source of truth: its identity, and its last round. Writing it
// commits a round.
type Head struct {
	// Version is the one that the head was read or written under. It is empty if
	// the log has no head.
	Version string `json:"-"`
	// Counter counts the writes of the head.
	Counter int64 `json:"counter"`
	// Epoch is new after each recovery. It is part of each mark's key (see
	// [NewMark]), so that a log can't resume before its recovery has ended.
	Epoch string `json:"epoch,omitempty"`

	Origin  string `json:"origin"`
	Kind    string `json:"kind"`
	Dedup   bool   `json:"dedup"`
	Private bool   `json:"private,omitempty"`
	// Keys are the verifier keys that may sign. RetiredKeys never may again.
	Keys        []string `json:"keys"`
	RetiredKeys []string `json:"retired_keys,omitempty"`
	// Shards is the most shards that the log has ever had.
	Shards int `json:"shards"`
	// Sealed means that no round follows, and that the log signs nothing more.
	Sealed bool `json:"sealed,omitempty"`

	// Before and After are the trees on either side of the last round.
	Before Tree `json:"before"`
	After  Tree `json:"after"`
	// Timestamp is the last round's, in milliseconds since 1970. Signed is what
	// the clock said at the last round that called for a new checkpoint.
	Timestamp int64 `json:"timestamp"`
	Signed    int64 `json:"signed"`
	// Manifest lists the queue items that the last round logs, in order, and
	// Parked those that it parks.
	Manifest QueueKeys `json:"manifest,omitempty"`
	Parked   QueueKeys `json:"parked,omitempty"`
}

// A Tree is a tree with the SHA-256 of its partial bundle, which may hold bytes
// that the root doesn't cover.
type Tree struct {
	Size   int64     `json:"size"`
	Root   tlog.Hash `json:"root"`
	Bundle tlog.Hash `json:"bundle"`
}

// NewTree describes a tree, given its partial bundle.
func NewTree(tree tlog.Tree, bundle []byte) Tree {
	return Tree{tree.N, tree.Hash, sha256.Sum256(bundle)}
}

// Merkle returns the size and the root.
func (t Tree) Merkle() tlog.Tree { return tlog.Tree{N: t.Size, Hash: t.Root} }

// Settled reports whether the last round is known to have left nothing to do.
func (h Head) Settled() bool { return len(h.Manifest) == 0 && len(h.Parked) == 0 }

// CheckIdentity returns a [Halt] if a config changes a permanent setting.
func (h Head) CheckIdentity(log *config.Log) error {
	const fix = "it can never change, so put it back in the config, and add a new log for the new setting"
	switch {
	case h.Private != log.Private():
		return privacyChanged(h.Private)
	case h.Origin != log.Origin:
		return Haltf("the origin changed from %q to %q; %s", h.Origin, log.Origin, fix)
	case h.Kind != log.KindName:
		return Haltf("the kind changed from %s to %s; %s", h.Kind, log.KindName, fix)
	case h.Dedup != log.Dedup:
		return Haltf("dedup changed from %t to %t; %s", h.Dedup, log.Dedup, fix)
	}
	return nil
}

// ErrMoved means that someone else wrote the head. Load the log afresh.
var ErrMoved = errors.New("another sequencer moved the head")

// ReadHead returns the log's head. Of one that can't be decoded, it still
// returns the version.
func (l LogStore) ReadHead(ctx context.Context) (Head, error) {
	data, version, err := l.Store.State.Get(ctx, l.Name, store.Head)
	if err != nil || version == "" {
		return Head{}, during("reading the head", err)
	}
	h, err := DecodeHead(data)
	h.Version = version
	return h, err
}

// HeadVersion returns the version of the log's head, whatever that holds.
func (l LogStore) HeadVersion(ctx context.Context) (string, error) {
	_, version, err := l.Store.State.Get(ctx, l.Name, store.Head)
	return version, during("reading the head", err)
}

// WriteHead writes a changed head in place of the one that it was made from, or
// fails with [ErrMoved]. It returns the head under its new version.
func (l LogStore) WriteHead(ctx context.Context, h Head) (Head, error) {
	old := h.Version
	h.Counter++
	// The random part keeps a head from a restored table from ever passing for
	// one written later.
	h.Version = fmt.Sprintf("%d-%s", h.Counter, rand.Text())
	err := l.Store.State.Swap(ctx, l.Name, store.Head, old, h.Version, h.Encode())
	if errors.Is(err, store.ErrConflict) {
		return Head{}, ErrMoved
	}
	return h, during(fmt.Sprint("committing round ", h.Counter), err)
}

const (
	// privateHeadFormat is that of a private log's head, which a version that knows
	// only format 1 would publish for anyone to read.
	privateHeadFormat = 2
	// sealedHeadFormat keeps a version that knows no seal from signing.
	sealedHeadFormat = 3
)

// Encode returns the head as it is stored.
func (h Head) Encode() []byte {
	switch {
	case h.Sealed:
		return jsonRecord(sealedHeadFormat, h)
	case h.Private:
		return jsonRecord(privateHeadFormat, h)
	}
	return jsonRecord(Format, h)
}

// DecodeHead is the inverse of [Head.Encode].
func DecodeHead(data []byte) (Head, error) {
	h, err := openJSON[Head](sealedHeadFormat, "head", data)
	if err != nil {
		return Head{}, err
	}
	grows := 0 <= h.Before.Size && h.Before.Size <= h.After.Size && h.After.Size <= tiles.MaxSize
	growthHasManifest := h.Before == h.After || len(h.Manifest) > 0
	if !grows || !growthHasManifest || h.Shards < 1 || h.Shards > store.MaxShards {
		return Head{}, damaged("head")
	}
	return h, nil
}

// QueueKeys is a list of keys that is stored as one base64 string.
type QueueKeys []store.QueueKey

// MarshalText implements [encoding.TextMarshaler].
func (keys QueueKeys) MarshalText() ([]byte, error) {
	packed := make([]byte, 0, len(keys)*store.QueueKeySize)
	for _, k := range keys {
		packed = k.Append(packed)
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (keys *QueueKeys) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(packed)%store.QueueKeySize != 0 {
		return ErrDamaged
	}
	*keys = nil
	for b := range slices.Chunk(packed, store.QueueKeySize) {
		*keys = append(*keys, store.QueueKeyFrom([store.QueueKeySize]byte(b)))
	}
	return nil
}
