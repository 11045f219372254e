// Package trail is the kind whose entries can be erased, and never in secret. Like package
// events, it writes down who sent each entry and when. But a leaf holds only a salted hash of
// its body, so deleting a body changes no tile, checkpoint or proof.
//
// An erasure is an entry too, and so is an expiry. The round logs them like any other, and the
// follower in package keeper then removes the bodies that they name.
package trail

import (
	"cmp"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
	plain "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/events"
	"github.com/kiln-log/kiln/internal/store"
)

type log struct {
	Format
	Policy
	plain kind.Kind
	// settings is complete only once the whole config is read.
	settings *config.Log
}

var _ interface {
	kind.Stamper
	kind.Attacher
	kind.StatusReporter
} = log{}

// A Policy is what a trail's config says of removing bodies.
type Policy struct {
	// Retention is 0 if bodies are kept for ever.
	Retention time.Duration
	Hold      bool
	// written is the retention as an expiry states it.
	written string
}

// PolicyOf returns a log's policy, if it is a trail.
func PolicyOf(settings *config.Log) (Policy, bool) {
	l, ok := settings.Kind.(log)
	return l.Policy, ok
}

// New builds the kind for one log.
func New(settings *config.Log, s *config.Section) kind.Kind {
	outer := s.Outer()
	events.Configure(settings, outer, "a trail")
	if !outer.Has("readers") {
		outer.Errorf("readers", "is a trail, and has no readers; list them, with `kiln token --reader`, or write `readers: anyone` to publish every body")
	}
	if !outer.Has("max_entry_bytes") {
		settings.MaxEntryBytes = kind.MaxBody
	}
	settings.Erasers = outer.Erasers(settings.Origin)
	settings.Followers[bodies.Slot] = config.Follower{Headers: headers}
	l := log{plain: plain.NewSalted(settings), settings: settings}
	l.Hold, l.written = outer.Bool("hold", false), strings.ToLower(strings.ReplaceAll(outer.String("retention"), " ", ""))
	var ok bool
	if l.Retention, ok = parseRetention(l.written); !ok && l.written != "" {
		outer.Errorf("retention", "has retention %.40q; write a whole number and s, h, d or y, such as 400d, of at most 100y, or leave it out to keep bodies for ever", l.written)
	}
	return l
}

func headers(path string) (store.Object, bool) {
	if path == bodies.ExpiredPath {
		return store.Object{ContentType: "text/plain; charset=utf-8", CacheControl: "public, max-age=1"}, true
	}
	_, _, ok := bodies.ParsePath(path)
	return store.Object{ContentType: "application/octet-stream", CacheControl: bodies.CacheControl}, ok
}

func (log) Traits() kind.Traits {
	return kind.Traits{Algorithm: checkpoint.Ed25519, Dated: true, SignsKind: true, Salt: bodies.SaltSize}
}

func (l log) Signer(origin string, key checkpoint.Key) (checkpoint.Signer, error) {
	return l.plain.Signer(origin, key)
}

// AddStatus implements [kind.StatusReporter].
func (l log) AddStatus(s *kind.Status, stored kind.Stored, now time.Time) error {
	var p bodies.Progress
	index, err := bodies.NoIndex, stored.Progress(bodies.Slot, &p)
	if l.settings.Followers[bodies.IndexSlot].Settings != nil {
		index = bodies.IndexProgress{}
		err = cmp.Or(err, stored.Progress(bodies.IndexSlot, &index))
	}
	b := &kind.BodiesStatus{KeptFrom: p.KeptFrom, Hold: l.Hold || p.Held != 0, Retention: l.written}
	below, oldest := p.Finished(index)
	if b.FinishedBelow = below; oldest != 0 {
		b.UnfinishedSeconds = max(now.Sub(time.UnixMilli(oldest)), 0).Seconds()
	}
	if p.Next.At != 0 && !b.Hold {
		b.ExpiresBelow, b.ExpiresAt = p.Next.Below, time.UnixMilli(p.Next.At).UTC()
	}
	if p.WaitUntil > now.UnixMilli() && l.Retention > 0 {
		b.Waiting, b.WaitingUntil = p.WaitReason, time.UnixMilli(p.WaitUntil).UTC()
	}
	s.Bodies = b
	return err
}
