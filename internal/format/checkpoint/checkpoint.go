// Package checkpoint writes, reads and signs checkpoints
// (c2sp.org/tlog-checkpoint). It holds no private key and decides no trust:
// package keys does the first, and package policy the second.
package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

// A Checkpoint is a log's statement of its tree.
type Checkpoint struct {
	Origin string
	Tree   tlog.Tree
}

// Text returns the lines that a signature covers.
func (c Checkpoint) Text() []byte {
	return fmt.Appendf(nil, "%s\n%d\n%s\n", c.Origin, c.Tree.N, c.Tree.Hash)
}

// Parse reads the first three lines of a checkpoint. It checks no signature.
func Parse(note []byte) (Checkpoint, error) {
	lines := bytes.SplitN(note, []byte("\n"), 4)
	if len(lines) < 4 || len(lines[0]) == 0 {
		return Checkpoint{}, errors.New("a checkpoint starts with three lines: origin, size and root")
	}
	size, err := strconv.ParseInt(string(lines[1]), 10, 64)
	if err != nil || size < 0 || size > tiles.MaxSize || strconv.FormatInt(size, 10) != string(lines[1]) {
		return Checkpoint{}, fmt.Errorf("line 2 of the checkpoint, %.40q, is not a tree size", lines[1])
	}
	root, err := tlog.ParseHash(string(lines[2]))
	if err != nil || root.String() != string(lines[2]) {
		return Checkpoint{}, fmt.Errorf("line 3 of the checkpoint, %.60q, is not a base64 SHA-256 hash", lines[2])
	}
	return Checkpoint{string(lines[0]), tlog.Tree{N: size, Hash: root}}, nil
}

// ShortKey cuts a verifier key down to its name and ID, for messages.
func ShortKey(verifierKey string) string {
	name, rest, _ := strings.Cut(verifierKey, "+")
	id, _, _ := strings.Cut(rest, "+")
	return name + "+" + id
}

// A kind line is a signature line in which a log's key says what kind of log a tree
// is. It has a key ID of its own, so a verifier that doesn't know it passes over it.
// After the ID come the length of the kind's name, the name, and the key's usual
// signature of [Checkpoint.OfKind].
const (
	kindLabel = "kiln-kind/v1"
	// typeOther is the signature type for those that have no byte of their own.
	typeOther = 0xff
)

// KindKeyID returns the ID of a key's kind lines.
func KindKeyID(name string, typedKey []byte) [4]byte {
	return KeyID(name, slices.Concat([]byte{typeOther}, []byte(kindLabel), typedKey))
}

// OfKind returns what a kind line signs. It has c's tree, so the line can't be moved
// to another log with the same key, and an origin with spaces, which no log has.
func (c Checkpoint) OfKind(kind string) Checkpoint {
	return Checkpoint{fmt.Sprintf("%s %s %x", kindLabel, kind, sha256.Sum256([]byte(c.Origin))), c.Tree}
}

// OfKind returns the signer of s's kind lines.
func (s Signer) OfKind(kind string) Signer {
	return Signer{Name: s.Name, ID: KindKeyID(s.Name, s.Public), Sign: func(ctx context.Context, c Checkpoint, timestamp int64) ([]byte, error) {
		signature, err := s.Sign(ctx, c.OfKind(kind), timestamp)
		return slices.Concat([]byte{byte(len(kind))}, []byte(kind), signature), err
	}}
}

// CutKind takes apart what follows the ID in a kind line.
func CutKind(line []byte) (kind string, signature []byte, ok bool) {
	if len(line) == 0 || len(line) <= int(line[0]) {
		return "", nil, false
	}
	end := 1 + int(line[0])
	return string(line[1:end]), line[end:], true
}
