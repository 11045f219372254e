package local

import (
	"net/http"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

func TestAPrivateLogsPartialFilesAreRemovedAndCut(t *testing.T) {
	t.Parallel()
	start := func(fsys vfs.FS) site {
		db := openOn(t, fsys, "data")
		st := db.Store()
		config := "logs: {l0: {origin: example.com/l0, writers: anyone, readers: " + privatetest.Members("reader") + "}}"
		return site{logtest.Start(t, logtest.Options{Config: config, Store: st, Logger: quiet()}), db}
	}
	grow := func(s site, from, to int) {
		for _, entry := range logtest.Numbered(from, to) {
			s.add(entry)
		}
	}
	wantFewWidths := func(s site, when string) {
		t.Helper()
		for _, level := range []int{tiles.Bundles, 0} {
			if widths := must.Get(s.stored("l0").Widths(t.Context(), tiles.Last(level, 1))); len(widths) == 0 || len(widths) > 2 {
				t.Errorf("%s there are %v", when, widths)
			}
		}
	}
	fsys := vfs.NewMem()
	s := start(fsys)
	grow(s, 0, 6)
	s.stop()

	s = start(lowDisk{fsys})
	wantFewWidths(s, "after a start")
	grow(s, 6, 12)
	wantFewWidths(s, "after more rounds")
	s.Get("l0/tile/entries/000.p/3", privatetest.Reader).Gives(logtest.Bundle(logtest.Numbered(0, 3)...))
	s.Get("l0/tile/0/000.p/3", privatetest.Reader).Is(http.StatusOK)
}
