// Package clients lists the kinds for the command line. It is apart from package
// kinds so that no function links a kind's test CA.
package clients

import (
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/ct/ctclient"
	"github.com/kiln-log/kiln/internal/kind/events"
	"github.com/kiln-log/kiln/internal/kind/rekor"
	"github.com/kiln-log/kiln/internal/kind/trail"
)

// All returns the client of each kind.
func All() map[string]kind.Client {
	return map[string]kind.Client{kind.Default: bytes.Client(), "ct": ctclient.New(), "events": events.Client(), "rekor": rekor.Client(), "trail": trail.Client()}
}
