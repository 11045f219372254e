package client_test

import (
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// twoBundles is a budget that runs out within the second bundle of numbered entries.
const twoBundles = 15_000

func reread(t *testing.T, reader client.TileReader, l *folderlog.Log, old client.Range, cursor client.RereadCursor) (client.RereadCursor, client.Coverage, error) {
	return reader.Reread(t.Context(), l.Tree, old, cursor, twoBundles, func(client.Coverage, int64, []kind.Leaf) error { return nil })
}

func TestARotationReachesEveryEntryAgainHoweverFastTheLogGrows(t *testing.T) {
	for _, growth := range []int64{0, 1, 300, 1000} {
		const from, watched = 100, 1500
		l := folderlog.New(t).Grow(watched, folderlog.Numbered)
		_, reader := open(t, l.Dir)
		var cursor client.RereadCursor
		reads := map[int64]int{}
		for range 16 {
			old := client.Range{Start: from, End: l.Tree.N}
			l.Grow(l.Tree.N+growth, folderlog.Numbered)
			next, covered, err := reread(t, reader, l, old, cursor)
			must.OK(t, err)
			cursor = next
			seen := map[int64]bool{}
			for _, r := range covered.Ranges {
				for i := r.Start; i < r.End; i++ {
					seen[i] = true
					reads[i]++
				}
			}
			if covered.Entries != int64(len(seen)) || covered.Entries >= 3*256 || covered.Bytes < twoBundles || covered.Of != old.End-from || seen[from-1] || seen[old.End] {
				t.Fatalf("of the entries %v, a run covered %+v", old, covered)
			}
		}
		for i := int64(from); i < watched; i++ {
			if reads[i] < 2 {
				t.Fatalf("with %d new entries a run, entry %d was read %d times", growth, i, reads[i])
			}
		}
	}
}

func TestALogWithinTheBudgetIsReadWholeFromAnyCursor(t *testing.T) {
	l := folderlog.New(t).Grow(300, folderlog.Numbered)
	_, reader := open(t, l.Dir)
	for _, cursor := range []client.RereadCursor{{}, {0, 280}, {256, 280}, {256, 300}, {280, 280}} {
		if _, covered, err := reread(t, reader, l, client.Range{End: 300}, cursor); err != nil || covered.Entries != 300 {
			t.Errorf("from %v, a run covered %+v: %v", cursor, covered, err)
		}
	}
}

func TestARotationFindsDamageToAttachmentsBundlesAndUpperTiles(t *testing.T) {
	l := folderlog.New(t).Grow(2100, folderlog.Numbered)
	l.Write("attachment/0", nil)
	source, _ := open(t, l.Dir)
	reader, old := source.TileReader(attached{}), client.Range{End: 2100}
	cursor, _, err := reread(t, reader, l, old, client.RereadCursor{})
	must.OK(t, err)
	// The budget runs out in the same bundle, just before the fault.
	_, _, err = reread(t, reader, l, old, cursor)
	wantFault(t, err, "tile/entries/003", 1000)

	l.Write("tile/entries/001", append(l.Read("tile/entries/001"), 0, 0))
	_, _, err = reread(t, reader, l, old, client.RereadCursor{})
	wantFault(t, err, "tile/entries/001", -1)

	l.Flip("tile/1/000.p/8", 3)
	_, _, err = reread(t, reader, l, old, client.RereadCursor{})
	wantFault(t, err, "tile/1/000.p/8 or tile/0/008.p/52", -1)
}
