// Package settings is what the search index adds to a log: its section of the config
// file, and the paths and headers of its files. It is apart from the indexer so that a
// frontend can serve those files without linking anything that signs.
package settings

import (
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

// Key names the index's section in a log's config.
const Key = "search"

// Read is the index's reader for [config.Kinds.WithFollower].
func Read(log *config.Log, s *config.Section) config.Follower {
	// A damaged file is written again, so no cache may keep one for good.
	headers := headersFor("public, max-age=3600")
	if log.Kind != nil && log.Kind.Layout().Bodies {
		headers = headersFor(bodies.CacheControl)
	}
	if s == nil {
		return config.Follower{Headers: headers}
	}
	rules, err := search.NewRules(log.Kind, s.Names("fields", "[user, resource.id]"))
	if err != nil {
		s.Errorf("fields", "can't be used: %v", err)
	}
	return config.Follower{Settings: &rules, Digest: rules.Digest(), Signs: true, Headers: headers}
}

// Rules returns the rules of a log's index, or nil if it has none.
func Rules(log *config.Log) *search.Rules {
	rules, _ := log.Followers[Key].Settings.(*search.Rules)
	return rules
}

func headersFor(caching string) func(string) (store.Object, bool) {
	return func(path string) (store.Object, bool) {
		if path == search.StatementPath {
			return store.Object{ContentType: "text/plain; charset=utf-8", CacheControl: "public, max-age=1"}, true
		}
		return store.Object{ContentType: "application/octet-stream", CacheControl: caching}, search.IsSegmentFile(path)
	}
}
