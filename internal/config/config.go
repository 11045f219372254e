// Package config reads logs.yaml, the allowlist of logs.
//
// Nothing in the file is ignored: every mistake is reported, with its line and
// a fix. The package knows no kind. A program passes in its [Kinds], and each
// reads its own [Section]. So does each [Follower].
package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// Kinds maps the name of each kind to what builds it for one log. The builder
// gets the log's general settings and the section named after the kind, which
// may be absent. It reports mistakes to the section, and still returns a Kind.
type Kinds map[string]func(*Log, *Section) kind.Kind

// Config is a valid config file.
type Config struct {
	// Logs are in the file's order.
	Logs []*Log
	// Witness is nil if the site runs none.
	Witness *Witness
	// Files are the paths, as written, of the files that were read with it.
	// Private key files aren't read here, and aren't among them.
	Files []string

	byName map[string]*Log
}

// ErrUnknownLog means that a name is outside the allowlist.
var ErrUnknownLog = errors.New("no such log")

// Log is the allowlist check. Every entry point gets its log from here.
func (c *Config) Log(name string) (*Log, error) {
	if log, ok := c.byName[name]; ok {
		return log, nil
	}
	return nil, fmt.Errorf("%w: %.64q is not in the config file", ErrUnknownLog, name)
}

// Names returns the logs' names, in the file's order.
func (c *Config) Names() (names []string) {
	for _, log := range c.Logs {
		names = append(names, log.Name)
	}
	return names
}

// A Log is one log's settings, with defaults filled in.
type Log struct {
	Name     string
	Origin   string
	KindName string
	Kind     kind.Kind
	// Writers is empty if anyone may write.
	Writers []Member
	// Readers is empty if anyone may read.
	Readers []Member
	// Erasers is empty if nobody may erase.
	Erasers []Member
	Dedup   bool
	// Interval is zero if the backend's default applies.
	Interval      time.Duration
	Shards        int
	MaxEntryBytes int
	// MaxBatchEntries is the most entries that one request may hold, and MaxIngestEntries
	// the same for a route for shippers.
	MaxBatchEntries, MaxIngestEntries int
	// DailyEntries is the most that the log takes in a UTC day, or 0 for no cap.
	DailyEntries int
	// Witnesses is nil if the log has none.
	Witnesses *policy.Policy
	// Followers holds the program's followers by their keys, including those that are off.
	Followers map[string]Follower
	Frozen    bool
	// Keys has at least one key of the kind's algorithm that isn't retired.
	Keys []Key
	// KeyImplied means that the file lists keys, and none of that algorithm.
	KeyImplied bool
	// Inception is the only UTC date on which the log may be created, as
	// YYYY-MM-DD, or empty for any.
	Inception string
	// Imported means that the log comes from another home, so no sequencer creates it.
	Imported bool
	// Digest changes whenever a setting of this log, or a file it names, does.
	Digest [32]byte
}

// FrozenAt reports whether the log refuses writes at that time.
func (l *Log) FrozenAt(now time.Time) bool {
	at := l.Kind.Traits().FreezeAt
	ended := !at.IsZero() && !now.Before(at)
	return l.Frozen || ended
}

// CheckDomain applies the kind's rule, if it has one, for a log that is served on
// a custom domain. An empty domain passes.
func (l *Log) CheckDomain(domain string) error {
	if placer, ok := l.Kind.(kind.Placer); ok && domain != "" {
		if err := placer.CheckPlace(l.Origin, strings.ToLower(domain)+"/logs/"+l.Name); err != nil {
			return fmt.Errorf("log %q has the origin %q; %w", l.Name, l.Origin, err)
		}
	}
	return nil
}

// Private reports whether only the log's readers may read it. That is permanent.
func (l *Log) Private() bool { return len(l.Readers) > 0 }

// A Key says where one signing key is kept. One of its sources is set.
type Key struct {
	Algorithm checkpoint.Algorithm
	// Derived counts, from 1, the keys that are derived from the seed.
	Derived int
	// File is the path of a private key, resolved against the config file.
	File string
	// Secret and KMS are ARNs.
	Secret, KMS string
	// Retired keys sign no more.
	Retired bool
}

// A Follower is what a log needs to know of something that works from its published
// entries, such as the search index.
type Follower struct {
	// Settings has a type of the follower's own. It is nil if the follower is off.
	Settings any
	// Digest goes into [Log.Digest] unless it is empty, and must change with Settings.
	Digest string
	// Signs means that the log needs an Ed25519 key, whatever its kind signs with.
	Signs bool
	// Headers returns an object, with no data, that has the headers for a path below the
	// log's URL, if that is one of the follower's. It is needed while the follower is off
	// too, since readers may still be using its files.
	Headers func(path string) (object store.Object, ok bool)
}

// WithFollower returns the same kinds, whose logs also have a follower. read gets each
// log, with its kind, and the log's section under key, or nil if there is none.
func (k Kinds) WithFollower(key string, read func(*Log, *Section) Follower) Kinds {
	with := Kinds{}
	for name, build := range k {
		with[name] = func(log *Log, own *Section) kind.Kind {
			log.Kind = build(log, own)
			var s *Section
			if own.outer.Has(key) {
				s = own.outer.section(key)
				defer s.close()
			}
			follower := read(log, s)
			if follower.Digest != "" {
				fmt.Fprintf(own.r.digest, "%s=%q\n", key, follower.Digest)
			}
			log.Followers[key] = follower
			return log.Kind
		}
	}
	return with
}
