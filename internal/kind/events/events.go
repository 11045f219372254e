// Package events is the kind whose log writes down who sent each entry, and when.
// It takes requests and keeps bundles as package bytes does, takes those of package
// ingest too, and puts a header before each body.
//
// The frontend queues the sender's lines with the body, and the sequencer puts the
// version and the round's time before them.
package events

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/ingest"
)

type log struct {
	Format
	plain    kind.Kind
	settings *config.Log
}

var _ kind.Stamper = log{}

// New builds the kind for one log.
func New(settings *config.Log, s *config.Section) kind.Kind {
	outer := s.Outer()
	if settings.MaxEntryBytes > maxBody && outer.Has("max_entry_bytes") {
		outer.Errorf("max_entry_bytes", "is an events log, whose entries need room for a header; lower max_entry_bytes to %d or less", maxBody)
	}
	settings.MaxEntryBytes = min(settings.MaxEntryBytes, maxBody)
	Configure(settings, outer, "an events log")
	return log{plain: bytes.New(settings, s), settings: settings}
}

// Configure applies the rules of any log that names its writers. what is such a log, for messages.
func Configure(settings *config.Log, outer *config.Section, what string) {
	if settings.Dedup && outer.Has("dedup") {
		outer.Errorf("dedup", "is %s, where two equal events are two events; remove `dedup: true`, and send an Idempotency-Key to make retries safe", what)
	}
	settings.Dedup = false
	for _, writer := range settings.Writers {
		if err := CheckSender(kind.Sender{Name: writer.Name}); err != nil {
			outer.Errorf("writers", "can't name its writer %.64q in an event: %v; change it", writer.Name, err)
		}
	}
}

func (log) Traits() kind.Traits {
	return kind.Traits{Algorithm: checkpoint.Ed25519, Dated: true, SignsKind: true}
}

func (l log) Routes() []kind.Route {
	routes := ingest.Routes(l.settings, l.plain.Routes())
	for i, route := range routes {
		routes[i].Submit = func(r kind.Request) (kind.Submission, error) {
			submission, err := route.Submit(r)
			submission.Prefix = []byte(senderLines(r.Sender))
			return submission, cmp.Or(err, RefuseOddSender(r.Sender))
		}
	}
	return routes
}

// RefuseOddSender is [CheckSender] for a request.
func RefuseOddSender(sender kind.Sender) error {
	if err := CheckSender(sender); err != nil {
		return kind.Refuse(http.StatusForbidden, "this writer can't be named in an event: %v; use another token", err)
	}
	return nil
}

// Inspect gives no dedup key, as an events log never asks for one.
func (log) Inspect(entry []byte) (tlog.Hash, []kind.File, error) {
	_, body, ok := cutSender(entry)
	switch {
	case !ok:
		return tlog.Hash{}, nil, errors.New("it doesn't start with its sender's lines")
	case len(body) > maxBody:
		return tlog.Hash{}, nil, fmt.Errorf("its body of %d bytes is over the limit of %d", len(body), maxBody)
	}
	return tlog.Hash{}, nil, nil
}

func (log) AppendLeaf(bundle, entry []byte, _ tlog.Hash, _, timestamp int64) ([]byte, tlog.Hash) {
	const lengthBytes = 2
	start := len(bundle) + lengthBytes
	bundle = append(AppendTime(append(bundle, 0, 0), beforeTime, timestamp), entry...)
	binary.BigEndian.PutUint16(bundle[start-lengthBytes:], uint16(len(bundle)-start))
	return bundle, tiles.LeafHash(bundle[start:])
}

// Header implements [kind.Stamper].
func (log) Header(entry []byte, timestamp int64) []byte {
	_, body, _ := cutSender(entry)
	return append(AppendTime(nil, beforeTime, timestamp), entry[:len(entry)-len(body)]...)
}

func (l log) Signer(origin string, key checkpoint.Key) (checkpoint.Signer, error) {
	return l.plain.Signer(origin, key)
}
