//go:build e2e

package explorer_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/trail"
)

// agreeOnTrailLeaves compares which leaves and identities are well formed, and what they say.
func (b *bench) agreeOnTrailLeaves() {
	const start, writer = "kiln-trail/v1\ntime 2027-01-15T09:30:00.123Z\n", "writer é body \n"
	type input struct{ Leaf, Record []byte }
	var inputs []input
	add := func(lines, identity string, replace ...string) {
		record := slices.Concat(binary.BigEndian.AppendUint16(make([]byte, bodies.SaltSize), uint16(len(identity))), []byte(identity+"\nbody \xff"))
		inputs = append(inputs, input{[]byte(strings.NewReplacer(replace...).Replace(start + lines + "body " + bodies.Commit(record).String() + "\n")), record})
	}
	evens := func(n int64) string {
		var indexes []int64
		for i := range n {
			indexes = append(indexes, 2*i)
		}
		return kind.FormatRanges(kind.RangesOf(indexes))
	}
	for _, sender := range []string{"", writer, "writer \n", "writer a\x7f\n", "writer \xff\n", "writer " + strings.Repeat("a", 129) + "\n"} {
		for _, identity := range []string{"", "issuer é, b", "issuer ", "issuer", " subject", "issuer a\nb", "issuer \xff"} {
			add(sender, identity)
		}
		for _, ranges := range []string{"0", "17 20-24", "", "1 2", "1-2 3", "3 1", "1-1", "2-1", "01", "1-02", "+1", "1  3", "1 ", "0-99999", "0-100000", evens(1000), evens(1001)} {
			add(sender+"erase "+ranges+"\n", "")
		}
		for _, line := range []string{"0 after 1s", "12 after 400d", "1 after 100y", "1 after 101y", "1 after 36600d", "1 after 36601d", "1 after 0s", "01 after 1h", "1 after 1m", "1"} {
			add(sender+"expire "+line+"\n", "")
		}
	}
	for _, replace := range [][]string{{"v1", "v2"}, {".123Z", "Z"}, {"01-15", "02-30"}, {"=\n", "="}, {"=\n", "=\n\n"}, {"=\n", "A\n"}, {"\n", "\r\n"}, {"kiln", "\ufeffkiln"}} {
		add("", "", replace...)
	}
	add(writer+"erase 1\nexpire 1 after 1s\n", "")

	for i, got := range each[string](b, inputs, `({Leaf, Record}) => {
		const leaf = fromBase64(Leaf), entry = cutTrailLeaf(leaf)?.length === leaf.length && readTrailEntry(concat(leaf, fromBase64(Record)));
		if (!entry) return "refused";
		const {ranges = [], retention = ""} = entry.leaf.removes ?? {};
		return [Date.parse(entry.time), entry.writer, entry.identity, hex(entry.body), retention, "[" + ranges.map(({start, end}) => "{" + start + " " + end + "}").join(" ") + "]"].join("|");
	}`) {
		want, leaf := "refused", leafOf(trail.Format{}, inputs[i].Leaf)
		if leaf.Header != nil && bodies.Open(&leaf, inputs[i].Record) {
			if leaf.Removes == nil {
				leaf.Removes = new(kind.Removal)
			}
			if who, _, ok := client.CutHeader(trail.Format{}, leaf.Header); ok {
				want = fmt.Sprintf("%d|%s|%s|%x|%s|%v", leaf.Timestamp, who.Name, who.Identity(), leaf.Entry, leaf.Removes.Written, leaf.Removes.Ranges)
			}
		}
		if got != want {
			b.t.Errorf("the browser has %.200q and Go %.200q, for the leaf %.200q and the record %q", got, want, inputs[i].Leaf, inputs[i].Record)
		}
	}
}
