// Package stamps is a kind that records when each SHA-256 digest was first seen.
package stamps

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
)

// Format reads leaves of a digest and then a timestamp. They are framed as in
// any tlog-tiles log, so it takes Layout and Check from the bytes kind.
type Format struct{ bytes.Format }

func (f Format) Split(bundle []byte) ([]kind.Leaf, error) {
	leaves, err := f.Format.Split(bundle)
	for i, leaf := range leaves {
		if len(leaf.Entry) != 32+8 {
			return nil, fmt.Errorf("entry %d is not a digest and a timestamp", i)
		}
		leaves[i].Key = tlog.Hash(leaf.Entry[:32])
		leaves[i].Timestamp = int64(binary.BigEndian.Uint64(leaf.Entry[32:]))
	}
	return leaves, err
}

func (Format) Describe(leaf kind.Leaf) string {
	return fmt.Sprintf("%x at %s", leaf.Key[:], time.UnixMilli(leaf.Timestamp).UTC().Format(time.RFC3339))
}

type log struct {
	Format
	until time.Time
}

// New builds the kind for one log, from its `stamps:` section.
func New(settings *config.Log, s *config.Section) kind.Kind {
	if !settings.Dedup {
		s.Outer().Errorf("dedup", "stamps each digest once; remove `dedup: false`")
	}
	return log{until: s.Time("until")}
}

func (l log) Traits() kind.Traits {
	return kind.Traits{Algorithm: checkpoint.Ed25519, Timestamped: true, FreezeAt: l.until}
}

func (log) Routes() []kind.Route {
	return []kind.Route{{Path: "stamp", MaxBody: 100, Submit: submit}}
}

// submit runs in the frontend. All validation belongs here.
func submit(r kind.Request) (kind.Submission, error) {
	digest, err := hex.DecodeString(strings.TrimSpace(string(r.Body)))
	if err != nil || len(digest) != 32 {
		return kind.Submission{}, kind.Refuse(http.StatusBadRequest, "send a SHA-256 digest, as 64 hex digits")
	}
	answer, _ := kind.IndexesFor(nil) // Only a query can be wrong.
	return kind.Submission{Entries: [][]byte{digest}, Answer: answer}, nil
}

// Inspect and AppendLeaf run in the sequencer, and again if a round is replayed.
func (log) Inspect(entry []byte) (tlog.Hash, []kind.File, error) {
	if len(entry) != 32 {
		return tlog.Hash{}, nil, errors.New("the entry is not a digest")
	}
	return tlog.Hash(entry), nil, nil
}

func (log) AppendLeaf(bundle, entry []byte, _ tlog.Hash, _, timestamp int64) ([]byte, tlog.Hash) {
	leaf := binary.BigEndian.AppendUint64(append([]byte{}, entry...), uint64(timestamp))
	return tiles.AppendEntry(bundle, leaf), tiles.LeafHash(leaf)
}

func (log) Signer(origin string, key checkpoint.Key) (checkpoint.Signer, error) {
	return checkpoint.NewSigner(origin, key)
}
