package settings_test

import (
	"fmt"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A log's status stores the digest, so another value would count as a change of config.
func TestALogsDigestStaysTheSameFromReleaseToRelease(t *testing.T) {
	for lines, want := range map[string]string{
		"frozen: false": "bfcae7ff8df01c81",
		"readers: [{name: r, token_sha256: " + fmt.Sprintf("%064x", 2) + "}]": "948dcaaa9a015014",
		"search: {}": "70fae5fed30bd6eb",
		"search: {fields: [b, a, b]}, kind: events, keys: [{derived: 2}]": "f3b809e6fea18c51",
	} {
		text := "logs:\n  a: {origin: example.com/a, writers: [{name: ci, token_sha256: " + fmt.Sprintf("%064x", 1) + "}], " + lines + "}\n"
		log := must.Get(config.Parse("logs.yaml", []byte(text), kinds.All())).Logs[0]
		if got := fmt.Sprintf("%x", log.Digest[:8]); got != want {
			t.Errorf("with %s the digest starts %s, want %s", lines, got, want)
		}
	}
}
