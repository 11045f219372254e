package stamps

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// block returns the page's first code block in a language.
func block(language string) string {
	_, rest, _ := strings.Cut(string(must.Get(os.ReadFile("../../../CONTRIBUTING.md"))), "```"+language+"\n")
	code, _, _ := strings.Cut(rest, "```\n")
	return code
}

func TestThePagesConfigRunsAWholeLog(t *testing.T) {
	first, second := strings.Repeat("a1", 32), strings.Repeat("b2", 32)
	// The clock starts on a fixed day, so that the page's log never freezes here.
	noon := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	o := logtest.Options{Config: block("yaml"), Kinds: config.Kinds{"stamps": New}, Now: logtest.ClockFrom(noon)}
	s := logtest.Start(t, o)
	for _, c := range []struct {
		body, want string
		status     int
	}{
		{first + "\n", `{"indexes":[0]}`, 200},
		{second, `{"indexes":[1]}`, 200},
		{first, `{"indexes":[0]}`, 200},
		{"hello", "64 hex digits", 400},
	} {
		// Each request meets a log that has been loaded afresh from storage.
		s = s.Restart()
		s.Post("notary/stamp", c.body, "Content-Type: text/plain").Is(c.status, c.want)
	}

	source := must.Get(client.Open(s.LogURL("notary"), func(error) {}))
	c := must.Get(source.Checkpoint(t.Context(), client.TrustPolicy(must.Get(policy.ForKeys(s.Keys("notary")...)), policy.Options{}), 0))
	var seen []string
	err := client.TileReader{Fetch: source.Fetch, Format: Format{}}.Audit(t.Context(), c.Tree, 0, func(_ int64, leaves []kind.Leaf) error {
		for _, leaf := range leaves {
			seen = append(seen, Format{}.Describe(leaf))
		}
		return nil
	})
	if err != nil || len(seen) != 2 || !strings.HasPrefix(seen[0], first+" at 2027-01-01T12:") || !strings.HasPrefix(seen[1], second) {
		t.Errorf("the audit saw %q, and %v", seen, err)
	}
}
