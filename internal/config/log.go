package config

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	defaultShards = 4
	maxOrigin     = 255
)

var logName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

func (r *reader) log(p pair) *Log {
	r.digest.Reset()
	log := &Log{Name: p.key.Value, Followers: map[string]Follower{}}
	s := r.section(fmt.Sprintf("log %.64q", log.Name), p.key.Line, p.value)
	if !logName.MatchString(log.Name) {
		r.mistake(p.key.Line, "%s needs another name: 1 to 63 of a-z, 0-9 and -, not starting with -", s.what)
	}
	if !s.Has("origin") {
		s.Errorf("origin", "has no origin; add one, such as %.80q", "example.com/"+log.Name)
	}
	if log.Origin = readKeyName(s, "origin", "an origin"); log.Origin != "" {
		s.unique("origin", log.Origin)
	}
	if !s.Has("writers") {
		s.Errorf("writers", "has no writers; add `writers: anyone`, or a list of tokens from `kiln token`")
	}
	log.Writers, log.Readers = readMembers(s, "writer", log.Origin), readMembers(s, "reader", log.Origin)
	// A repeat's index would tell a private log's writers what it holds.
	log.Dedup = s.Bool("dedup", !log.Private())
	log.Interval = s.Duration("interval", time.Millisecond, 10*time.Second)
	log.Shards = s.Int("shards", defaultShards, 1, store.MaxShards)
	log.MaxEntryBytes = s.Int("max_entry_bytes", tiles.MaxEntry, 1, kind.MaxBody)
	if log.MaxIngestEntries = s.Int("max_batch_entries", 0, 1, kind.MaxTicketEntries); log.MaxIngestEntries == 0 {
		log.MaxIngestEntries = kind.MaxIngestEntries
	}
	if log.DailyEntries = s.Int("daily_entries", 0, 1, math.MaxInt); log.DailyEntries > 0 {
		// A larger batch would be told to come back tomorrow, every day.
		log.MaxIngestEntries = min(log.MaxIngestEntries, log.DailyEntries)
	}
	log.MaxBatchEntries = min(log.MaxIngestEntries, kind.MaxTicketEntries)
	log.Frozen = s.Bool("frozen", false)
	log.Witnesses = File(s, "witnesses", s.parsePolicy)
	readKind(s, log)
	if log.Kind != nil && log.MaxEntryBytes > log.Kind.Layout().MaxEntry() {
		s.Errorf("max_entry_bytes", "has max_entry_bytes %d; in a log of kind %s it must be a whole number from 1 to %d", log.MaxEntryBytes, log.KindName, tiles.MaxEntry)
	}
	readKeys(s, log)
	s.close()
	r.digest.Sum(log.Digest[:0])
	return log
}

// readKeyName returns a value that will name a key, or "" if it has a mistake.
func readKeyName(s *Section, key, noun string) string {
	name := s.String(key)
	_, afterScheme, hasScheme := strings.Cut(name, "://")
	switch {
	case hasScheme:
		s.Errorf(key, "has a scheme in its %s; write %.255q", key, afterScheme)
	case len(name) > maxOrigin:
		s.Errorf(key, "has %s of %d bytes; shorten it to %d", noun, len(name), maxOrigin)
	case strings.ContainsFunc(name, func(c rune) bool { return c == '+' || unicode.IsSpace(c) || !unicode.IsPrint(c) }):
		s.Errorf(key, "has a space, a + or an invisible character in its %s %q; remove it", key, name)
	default:
		return name
	}
	return ""
}

// unique reports a value that belongs to one log only, if another has it.
func (s *Section) unique(key, value string) {
	if owner, taken := s.r.owners[key+" "+value]; taken {
		s.Errorf(key, "has the same %s as %s; give each log its own", key, owner)
		return
	}
	s.r.owners[key+" "+value] = s.what
}

func readKind(s *Section, log *Log) {
	names := slices.Sorted(maps.Keys(s.r.kinds))
	log.KindName = s.OneOf("kind", kind.Default, names...)
	build, ok := s.r.kinds[log.KindName]
	if !ok {
		s.Require("kind", strings.Join(names, " or "))
		return
	}
	for _, other := range names {
		if other != log.KindName && s.Has(other) {
			s.Errorf(other, "has a %s section, but is of kind %s; add `kind: %s`, or remove the section", other, log.KindName, other)
		}
	}
	p, _ := s.find(log.KindName)
	own := s.r.section(s.what, s.lineOf(log.KindName), p.value)
	own.outer, own.kind = s, log.KindName
	log.Kind = build(log, own)
	own.close()
}
