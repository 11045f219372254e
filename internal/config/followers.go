package config

import (
	"fmt"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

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
