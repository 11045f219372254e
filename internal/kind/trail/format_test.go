package trail_test

import (
	"bytes"
	"cmp"
	"slices"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/trail"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTheVectors(t *testing.T) {
	vectors := must.Decode[struct {
		Entries []struct {
			Name, Identity, Leaf, Writer string
			Salt, Body, Record           []byte
			LeafHash                     tlog.Hash `json:"leaf_hash"`
			Removes                      [][2]int64
			Retention                    int64 `json:"retention_seconds"`
		}
		NotLeaves []string `json:"not_leaves"`
		Marker    struct {
			RemovedBy int64 `json:"removed_by"`
			Record    []byte
		}
		Files []struct {
			First, Time   int64
			Small, Merged string
		}
	}](t, must.Read(t, "testdata/vectors.json"))
	f := trail.Format{}
	for _, v := range vectors.Entries {
		leaf := must.Get(f.Split([]byte(logtest.Bundle(v.Leaf))))[0]
		records, ok := bodies.Decode(v.Record, 1)
		if !ok || !bodies.Open(&leaf, records[0].Data) || !bytes.Equal(bodies.Encode(records), v.Record) {
			t.Fatalf("%s: its record doesn't open", v.Name)
		}
		who, _, _ := f.CutHeader(leaf.Header)
		_, err := f.Check(leaf, 120000, nil)
		if err != nil || leaf.Hash != v.LeafHash || f.LeafHash(leaf.Header, v.Body) != v.LeafHash || !bytes.Equal(leaf.Entry, v.Body) ||
			who.Name != v.Writer || who.Identity() != v.Identity || !bytes.HasPrefix(bodies.Opening(leaf), v.Salt) {
			t.Errorf("%s: got %+v from %+v, and %v", v.Name, leaf, who, err)
		}
		if f.LeafHash(leaf.Header, append(v.Body, 0)) != (tlog.Hash{}) || f.LeafHash(append(leaf.Header, 'h'), []byte("ello")) != (tlog.Hash{}) {
			t.Errorf("%s: another body passes", v.Name)
		}
		var removes [][2]int64
		removal := cmp.Or(leaf.Removes, new(kind.Removal))
		for _, r := range removal.Ranges {
			removes = append(removes, [2]int64{r.Start, r.End})
		}
		if !slices.Equal(removes, v.Removes) || removal.Retention != time.Duration(v.Retention)*time.Second {
			t.Errorf("%s: it removes %+v", v.Name, removal)
		}
		if _, err := f.Check(leaf, 24, nil); (err != nil) != (removes != nil && removal.End() > 24) {
			t.Errorf("%s: at index 24 it gives %v", v.Name, err)
		}
	}
	for _, text := range vectors.NotLeaves {
		_, err := f.Check(must.Get(f.Split([]byte(logtest.Bundle(text))))[0], 1<<40, nil)
		must.Fail(t, err, "not a trail's leaf")
	}
	if !bytes.Equal(bodies.Encode([]bodies.Record{{RemovedBy: vectors.Marker.RemovedBy}}), vectors.Marker.Record) {
		t.Error("the marker differs")
	}
	for _, v := range vectors.Files {
		run := bodies.Run{Range: kind.Range{Start: v.First}, Time: v.Time}
		if n, small, ok := bodies.ParsePath(v.Small); run.Path() != v.Small || !ok || *small != run || bodies.MergedPath(n) != v.Merged {
			t.Errorf("%+v has the path %s", v, run.Path())
		}
	}
}

func FuzzLeavesAndFiles(f *testing.F) {
	f.Add([]byte("kiln-trail/v1\ntime 2027-01-15T09:30:00.123Z\nwriter a\nerase 1 3-4\nbody "+tlog.Hash{}.String()+"\n"), []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x05"))
	f.Fuzz(func(t *testing.T, text, file []byte) {
		if records, ok := bodies.Decode(file, 1); ok && !bytes.Equal(bodies.Encode(records), file) {
			t.Error("a file has two spellings")
		}
		leaves, _ := trail.Format{}.Split([]byte(logtest.Bundle(string(text[:min(len(text), tiles.MaxEntry)]))))
		if r := leaves[0].Removes; r != nil && !r.IsExpiry() && !bytes.Contains(text, []byte("\nerase "+kind.FormatRanges(r.Ranges)+"\n")) {
			t.Errorf("it erases %v", r.Ranges)
		}
	})
}
