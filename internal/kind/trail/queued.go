package trail

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/events"
)

// A queued is an entry as the queue holds it, parsed. Numbers are big-endian.
//
//	salt       16 bytes, which the frontend fills in
//	version    1 byte
//	notBefore  8 bytes: in an expiry, when its bodies are all old enough, in milliseconds since 1970
//	lines      a 2-byte length, and the leaf's writer, erase or expire lines
//	rest       a 2-byte length, the sender's identity, and then the body
//
// salt and rest together are the data of a [bodies.Record].
type queued struct {
	salt, lines, rest []byte
	notBefore         int64
}

const (
	queuedVersion   = 1
	maxQueuedHeader = bodies.SaltSize + 1 + 8 + 2 + 2 + events.MaxSender
)

// queuedHeader returns what goes before a body in the queue. removal is a leaf's line, or empty.
func queuedHeader(sender kind.Sender, removal string, notBefore int64) []byte {
	lines := removal
	if sender.Name != "" {
		lines = beforeWriter + sender.Name + "\n" + removal
	}
	b := binary.BigEndian.AppendUint64(append(make([]byte, bodies.SaltSize), queuedVersion), uint64(notBefore))
	for _, part := range []string{lines, sender.Identity()} {
		b = append(binary.BigEndian.AppendUint16(b, uint16(len(part))), part...)
	}
	return b
}

func parseQueued(entry []byte) (q queued, err error) {
	var version uint8
	var notBefore uint64
	s := cryptobyte.String(entry)
	if s.ReadBytes(&q.salt, bodies.SaltSize) && s.ReadUint8(&version) && version > queuedVersion {
		return q, fmt.Errorf("it has version %d: %w", version, errors.ErrUnsupported)
	} else if version != queuedVersion || !s.ReadUint64(&notBefore) || !s.ReadUint16LengthPrefixed((*cryptobyte.String)(&q.lines)) {
		return q, errors.New("it is not a trail's entry")
	}
	q.rest, q.notBefore = s, int64(notBefore)
	return q, nil
}

// appendLeaf adds the entry's leaf. An expiry whose round is dated too early for it, by a slow
// clock, expires nothing, so that no log ever states a false age.
func (q queued) appendLeaf(b []byte, commitment tlog.Hash, timestamp int64) []byte {
	if timestamp < q.notBefore && bytes.HasPrefix(q.lines, []byte(beforeExpire)) {
		_, retention, _ := bytes.Cut(q.lines, []byte(" after "))
		q.lines = []byte(beforeExpire + expiryLine(0, string(retention)))
	}
	b = append(append(events.AppendTime(b, beforeTime, timestamp), q.lines...), beforeBody...)
	return append(base64.StdEncoding.AppendEncode(b, commitment[:]), '\n')
}

// Inspect gives the entry's commitment as its key.
func (log) Inspect(entry []byte) (tlog.Hash, []kind.File, error) {
	q, err := parseQueued(entry)
	if err != nil {
		return tlog.Hash{}, nil, err
	}
	var identity cryptobyte.String
	var space [256]byte
	body := cryptobyte.String(q.rest)
	// Any time and commitment will do to see whether the lines make a valid leaf.
	leaf := queued{lines: q.lines}.appendLeaf(space[:0], tlog.Hash{}, 0)
	t, rest, ok := cutLeaf(leaf)
	if !ok || len(rest) > 0 || len(leaf) > tiles.MaxEntry || !body.ReadUint16LengthPrefixed(&identity) || len(body) > kind.MaxBody {
		return tlog.Hash{}, nil, errors.New("it would make no leaf of a trail")
	}
	if len(identity) > 0 {
		issuer, subject, _ := strings.Cut(string(identity), " ")
		if sender := (kind.Sender{Name: t.writer, Issuer: issuer, Subject: subject}); sender.Identity() != string(identity) || events.CheckSender(sender) != nil {
			return tlog.Hash{}, nil, errors.New("its identity is not an issuer and a subject on one line")
		}
	}
	return bodies.Commit(q.salt, q.rest), nil, nil
}

func (log) AppendLeaf(bundle, entry []byte, commitment tlog.Hash, _, timestamp int64) ([]byte, tlog.Hash) {
	const lengthBytes = 2
	q, _ := parseQueued(entry)
	start := len(bundle) + lengthBytes
	bundle = q.appendLeaf(append(bundle, 0, 0), commitment, timestamp)
	binary.BigEndian.PutUint16(bundle[start-lengthBytes:], uint16(len(bundle)-start))
	return bundle, tiles.LeafHash(bundle[start:])
}

// Attach implements [kind.Attacher].
func (log) Attach(entries [][]byte, first, timestamp int64) kind.File {
	size := 0
	for _, entry := range entries {
		size += len(entry)
	}
	file := kind.File{Path: bodies.Run{Range: kind.Range{Start: first}, Time: timestamp}.Path(), Data: make([]byte, 0, size)}
	for _, entry := range entries {
		q, _ := parseQueued(entry)
		file.Data = bodies.AppendData(file.Data, q.salt, q.rest)
	}
	return file
}

// Header implements [kind.Stamper]. A receipt outlives an erasure, so it has only the leaf's
// time and writer.
func (log) Header(entry []byte, timestamp int64) []byte {
	q, _ := parseQueued(entry)
	header := events.AppendTime(nil, beforeTime, timestamp)
	if writer, _, named := events.CutLine(q.lines, beforeWriter); named {
		header = append(header, beforeWriter+writer+"\n"...)
	}
	return header
}

// ExpiryEntry returns the queued entry that expires the bodies below an index, of which the last
// was logged at a time. Its body is empty, so its salt needn't be secret.
func (p Policy) ExpiryEntry(below, lastLogged int64, salt []byte) []byte {
	entry := queuedHeader(kind.Sender{}, beforeExpire+expiryLine(below, p.written)+"\n", lastLogged+p.Retention.Milliseconds())
	copy(entry[:bodies.SaltSize], salt)
	return entry
}
