//go:build e2e

package cli

import (
	"strings"
	"testing"
)

func TestTheSearchGuideWorksAsWritten(t *testing.T) {
	out := follow(t, "docs/guides/search.md", t.TempDir())
	wantIn(t, out, `"index":2`, ",,share,plan\n", "ann.export: its statement is true, up to size 3", "ann.statement: its statement is true, up to size 3")
	// The two searches and the export's check each print the entry.
	if n := strings.Count(out, `{"user": ["ann", "cy"]`); n != 3 || strings.Contains(out, "payroll") {
		t.Errorf("the guide prints:\n%s", out)
	}
}
