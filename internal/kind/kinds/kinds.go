// Package kinds lists the kinds that Kiln's programs are built with. Package
// clients, below it, lists them for the command line.
package kinds

import (
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/events"
	"github.com/kiln-log/kiln/internal/kind/rekor"
	"github.com/kiln-log/kiln/internal/kind/trail"
	"github.com/kiln-log/kiln/internal/search/settings"
)

// All returns what builds each kind from a config file, with the followers that any log may have.
func All() config.Kinds {
	all := config.Kinds{kind.Default: bytes.New, "ct": ct.New, "events": events.New, "rekor": rekor.New, "trail": trail.New}
	return all.WithFollower(settings.Key, settings.Read)
}
