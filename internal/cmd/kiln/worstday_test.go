package main

import (
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

func TestCheckPrintsTheWorstDayThatTheGuideGives(t *testing.T) {
	guide := string(must.Read(t, must.Root(t), "docs/guides/deploy.md"))
	capped := t.TempDir() + "/logs.yaml"
	kiln(t, "init", "--config", capped).prints()
	open := func(more string) string {
		return scratchFile(t, "logs.yaml", "logs: {a: {origin: example.com/a, writers: anyone"+more+"}}")
	}
	for _, c := range []struct{ path, printed, row string }{
		{capped, "about $28, and 66 GB more to store, at $2 a", "1,000,000 a day | up to $28, and 66 GB"},
		{open(", dedup: false"), "about $200, and 1812 GB more to store, at $43 a", "dedup off | up to $200, and 1.8 TB"},
		{open(""), "about $3483, and 1812 GB more to store, at $332 a", "dedup on | up to $3,500, and 1.8 TB"},
		{open(", kind: events"), "about $1928, and 14496 GB more to store, at $343 a", "log | up to $1,930, and 14.5 TB"},
		{open(", kind: trail, readers: anyone"), "about $3224, and 14496 GB more to store, at $452 a", "trail | up to $3,230 | $452"},
		{open(", daily_entries: 1"), "about $5,", "below about $5."},
	} {
		kiln(t, "check", "--config", c.path).prints(c.printed)
		if !strings.Contains(guide, c.row) {
			t.Errorf("the guide lacks %q", c.row)
		}
	}
	kiln(t, "check", "--config", capped, "--json").prints("worst_day_dollars")
	if r := kiln(t, "check", "--config", open(", frozen: true")).prints(); strings.Contains(r.stdout, "worst") {
		t.Errorf("a frozen log has a worst day: %s", r.stdout)
	}
}
