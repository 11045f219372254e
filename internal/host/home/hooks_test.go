package home

import (
	"testing"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

func TestOnlyASearchIndexsSegmentsGiveWayToEntries(t *testing.T) {
	for _, log := range []string{"demo", "search"} {
		for path, want := range map[string]bool{"search/v1-0123456789abcdef/0-1/0-0": true, search.StatementPath: false, "tile/0/000": false, "checkpoint": false} {
			for _, private := range []bool{false, true} {
				if key := store.FileKey(log, private, path); folderHooks.Rebuildable(key) != want {
					t.Errorf("Rebuildable(%q) is %t", key, !want)
				}
			}
		}
	}
}
