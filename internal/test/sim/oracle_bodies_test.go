package sim

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/store"
)

// This is the oracle's watch on a trail's bodies. It parses leaves and files by itself.

// secret is in every body that a writer sends to a trail.
const secret = "secret "

type trailOracle struct {
	// committed holds each record with a body that was ever written, by its commitment in base64.
	committed map[string]string
	known     map[string]bool
	salts     map[[16]byte]bool
	// leaves spares parsing one for each width of its bundle.
	leaves   map[string]leaf
	removals []removal
	// marked holds the entries that have ever had a marker.
	marked map[int64]bool

	bodyFiles
	retentionOracle
}

// bodyFiles is what is known of one home's files.
type bodyFiles struct {
	firstVersions map[string][]byte
	// planted holds the bundle of each false file.
	planted map[string]int64
	// toCarry holds the entries that had a marker when a merged file brought their bodies back.
	toCarry    map[int64]bool
	bucketLost bool
}

func newBodyFiles() bodyFiles {
	return bodyFiles{firstVersions: map[string][]byte{}, planted: map[string]int64{}, toCarry: map[int64]bool{}}
}

func newTrailOracle(p policy) trailOracle {
	return trailOracle{
		committed: map[string]string{}, known: map[string]bool{}, salts: map[[16]byte]bool{}, leaves: map[string]leaf{},
		bodyFiles: newBodyFiles(), marked: map[int64]bool{},
		retentionOracle: retentionOracle{policy: p, lastPolicy: p, states: map[string]keeperState{}, erasures: map[string][]int64{}},
	}
}

// A removal is an erasure or an expiry. Its ranges are half open.
type removal struct {
	index   int64
	expires bool
	ranges  [][2]int64
}

func (r *removal) names(index int64) bool {
	return r != nil && index < r.index && slices.ContainsFunc(r.ranges, func(r [2]int64) bool { return r[0] <= index && index < r[1] })
}

func (t *trailOracle) removalAt(index int64) *removal {
	if i := slices.IndexFunc(t.removals, func(r removal) bool { return r.index == index }); i >= 0 {
		return &t.removals[i]
	}
	return nil
}

// isRemoved reports whether an entry of the published tree names a body.
func (w *world) isRemoved(index int64) bool {
	return slices.ContainsFunc(w.trail.removals, func(r removal) bool { return r.index < w.published.N && r.names(index) })
}

// keptFrom is the end of the furthest expiry in the published tree.
func (w *world) keptFrom() (index int64) {
	for _, r := range w.trail.removals {
		if r.expires && r.index < w.published.N {
			index = max(index, r.ranges[0][1])
		}
	}
	return index
}

var removalLine = regexp.MustCompile(`^(writer app\nerase [-\d ]+|expire \d+ after \d+s)$`)

func (w *world) readTrailLeaf(data []byte) leaf {
	if l, ok := w.trail.leaves[string(data)]; ok {
		return l
	}
	text, versioned := strings.CutPrefix(string(data), "kiln-trail/v1\ntime ")
	stamp, text, _ := strings.Cut(text, "\n")
	lines, commitment, _ := strings.Cut(text, "\nbody ")
	at, err := time.Parse(time.RFC3339, stamp)
	record := w.trail.committed[strings.TrimSuffix(commitment, "\n")]
	if !versioned || err != nil || record == "" || lines != "writer app" && !removalLine.MatchString(lines) {
		w.violate("the leaf %q is malformed, or came before its body", data)
		return leaf{}
	}
	l := leaf{entry: record[5+16+2:], hash: tlog.RecordHash(data), timestamp: at.UnixMilli(), record: record}
	l.removes = strings.TrimPrefix(strings.TrimPrefix(lines, "writer app"), "\n")
	w.trail.leaves[string(data)] = l
	return l
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// sawRemoval takes in an erasure or an expiry, once all the entries before it are known.
func (w *world) sawRemoval(index int64, l leaf) {
	words := strings.Fields(l.removes)
	r := removal{index: index, expires: words[0] == "expire"}
	if r.expires {
		r.ranges = [][2]int64{{0, number(words[1])}}
		w.checkExpiry(index, number(words[1]), words[3])
	} else {
		for _, word := range words[1:] {
			first, last, _ := strings.Cut(word, "-")
			r.ranges = append(r.ranges, [2]int64{number(first), number(cmp.Or(last, first)) + 1})
		}
		w.checkErasure(r, l.entry)
	}
	w.trail.removals = append(w.trail.removals, r)
}

// A run is the entries that one round gave one bundle.
type run struct{ start, end, time int64 }

func (w *world) runs(n, size int64) (runs []run) {
	for index := n * 256; index < min(n*256+256, size); index++ {
		if at := w.leaves[index].timestamp; len(runs) == 0 || runs[len(runs)-1].time != at {
			runs = append(runs, run{index, index, at})
		}
		runs[len(runs)-1].end++
	}
	return runs
}

func (w *world) mergedKey(n int64) string { return fmt.Sprintf("%sbody/%03d", w.root, n) }

func (w *world) smallKey(r run) string {
	return fmt.Sprintf("%s.%d-%d", w.mergedKey(r.start/256), r.start, r.time)
}

func (w *world) bundleOf(key string) (n int64, ok bool) {
	name, ok := strings.CutPrefix(key, w.root+"body/")
	if !ok || name == "expired" {
		return 0, false
	}
	return number(name[:3]), true
}

// firstIn returns the index of a file's first record.
func (w *world) firstIn(key string) int64 {
	n, _ := w.bundleOf(key)
	if small, ok := strings.CutPrefix(key, w.mergedKey(n)+"."); ok {
		start, _, _ := strings.Cut(small, "-")
		return number(start)
	}
	return n * 256
}

func (w *world) file(key string) []byte {
	data, _, _ := w.raw.Objects.Get(context.Background(), key)
	return data
}

// recordsIn cuts up a file. Each record keeps its tag.
func recordsIn(file []byte) (all [][]byte) {
	for len(file) > 0 {
		size := 9
		if file[0] == 0 {
			size = 5 + int(binary.BigEndian.Uint32(file[1:]))
		}
		all, file = append(all, file[:size]), file[size:]
	}
	return all
}

func isBody(record []byte) bool    { return record[0] == 0 }
func markerFor(index int64) []byte { return binary.BigEndian.AppendUint64([]byte{1}, uint64(index)) }

// fileOf returns the file of some entries' bodies, with another record for one of them.
func (w *world) fileOf(start, end, odd int64, record []byte) (file []byte) {
	for index := start; index < end; index++ {
		if index == odd {
			file = append(file, record...)
		} else {
			file = append(file, w.leaves[index].record...)
		}
	}
	return file
}

// isSound reports whether a record is an entry's body, or a marker that the published tree backs.
func (w *world) isSound(index int64, record []byte) bool {
	if isBody(record) {
		return string(record) == w.leaves[index].record
	}
	by := int64(binary.BigEndian.Uint64(record[1:]))
	return by < w.published.N && w.trail.removalAt(by).names(index)
}

// namedExpiry returns the index below which the files tell a reader that bodies have expired.
func (w *world) namedExpiry() int64 {
	r := w.trail.removalAt(number(strings.TrimSpace(string(w.file(w.root + "body/expired")))))
	if r == nil || !r.expires || r.index >= w.published.N {
		return 0
	}
	return r.ranges[0][1]
}

// checkBodies holds each published entry of some bundles to a file with its body, or else to a
// marker or a named expiry that accounts for it.
func (w *world) checkBodies(from, to int64) {
	if !w.plan.trail || w.trail.bucketLost || w.violation != "" || w.head.Shards == 0 && w.move != nil {
		return
	}
	expired := w.namedExpiry()
	for n := from / 256; n*256 < min(to, w.published.N); n++ {
		merged := recordsIn(w.file(w.mergedKey(n)))
		for _, run := range w.runs(n, w.published.N) {
			small := recordsIn(w.file(w.smallKey(run)))
			for index := max(run.start, expired); index < run.end; index++ {
				if (merged == nil || !w.isSound(index, merged[index%256])) && (small == nil || !w.isSound(index, small[index-run.start])) {
					w.violate("the body of entry %d is gone, and nothing accounts for that", index)
					return
				}
			}
		}
	}
}

// sawBodies is for a write below body/ that took effect.
func (w *world) sawBodies(by, key string, before, after []byte) {
	t := &w.trail
	n, ok := w.bundleOf(key)
	if !ok {
		w.checkBodies(0, w.published.N)
		return
	}
	_, planted := t.planted[key]
	first, old := w.firstIn(key), recordsIn(before)
	for i, record := range recordsIn(after) {
		switch index := first + int64(i); {
		case old != nil && bytes.Equal(old[i], record):
		case !isBody(record) && !w.isSound(index, record):
			w.violate("%s gave entry %d a marker that nothing accounts for", by, index)
		case !isBody(record):
			t.marked[index] = true
		case old != nil:
			w.violate("%s wrote the body of entry %d over its marker", by, index)
		case strings.HasPrefix(by, operator) && w.isRemoved(index):
			w.violate("the import brought back the body of entry %d", index)
		case !t.known[string(record)]:
			sum := sha256.Sum256(append([]byte("kiln-trail-body/v1\n"), record[5:]...))
			text := string(record)
			t.committed[tlog.Hash(sum).String()], t.known[text], t.salts[[16]byte(record[5:])] = text, true, true
		}
	}
	if t.firstVersions[key] == nil && !planted {
		t.firstVersions[key] = slices.Clone(after)
	}
	if before != nil {
		w.checkBodies(n*256, n*256+256)
	} else if key == w.mergedKey(n) {
		w.counts["case: bodies merged"]++
		merged := recordsIn(after)
		for _, run := range w.runs(n, w.published.N) {
			for i, record := range recordsIn(w.file(w.smallKey(run))) {
				if index := run.start + int64(i); !isBody(record) && w.isSound(index, record) && isBody(merged[index%256]) {
					t.toCarry[index] = true
					w.counts["path: merge brought a body back"]++
				}
			}
		}
	}
}

// sawBodiesDeleted is for a file below body/.
func (w *world) sawBodiesDeleted(key string) {
	n, ok := w.bundleOf(key)
	if w.counts["path: file of bodies deleted"]++; !ok {
		w.violate("%s was deleted", key)
	}
	w.checkBodies(n*256, n*256+256)
	merged := recordsIn(w.file(w.mergedKey(n)))
	for _, run := range w.runs(n, w.published.N) {
		for index := max(run.start, w.keptFrom()); merged != nil && key == w.smallKey(run) && index < run.end; index++ {
			if w.trail.toCarry[index] && isBody(merged[index%256]) {
				w.violate("the marker of entry %d was deleted, and the merged file has its body", index)
			}
		}
	}
}

// checkErasuresApplied is for a seal, which must wait for the keeper.
func (w *world) checkErasuresApplied() {
	for _, r := range w.trail.removals {
		if index := r.ranges[0][0]; !r.expires && index >= w.keptFrom() && !w.trail.marked[index] {
			w.violate("the log was sealed before the erasure at %d was applied", r.index)
		}
	}
}

// checkNoBodyIn is for what is stored where no erasure reaches.
func (w *world) checkNoBodyIn(where string, value []byte) {
	if !w.plan.trail {
		return
	}
	found := bytes.Contains(value, []byte(secret))
	for ; !found && len(value) >= 16; value = value[1:] {
		found = w.trail.salts[[16]byte(value)]
	}
	if found {
		w.violate("%s holds a body or a salt", where)
	}
}

func (w *world) list(prefix string) []store.Listed {
	listed, err := w.raw.Objects.List(context.Background(), prefix, "", 100_000)
	w.must(err)
	return listed
}

// findBody returns a file that has the body of an entry which is wanted, and that entry.
func (w *world) findBody(wanted func(index int64) bool) string {
	for _, object := range w.list(w.root + "body/") {
		if _, ok := w.bundleOf(object.Key); !ok {
			continue
		}
		first := w.firstIn(object.Key)
		for i, record := range recordsIn(w.file(object.Key)) {
			if index := first + int64(i); wanted(index) && string(record) == w.leaves[index].record {
				return fmt.Sprintf("%s still has the body of entry %d", object.Key, index)
			}
		}
	}
	return ""
}

func (w *world) lingeringBody() string { return w.findBody(w.isRemoved) }

// lingering returns a file that has a removed body, or a key of one of its terms.
func (w *world) lingering() string {
	for _, object := range w.list(w.indexRoot + "v") {
		names := strings.Split(object.Key[len(w.indexRoot):], "/")
		if start, _, _ := strings.Cut(names[1], "-"); strings.HasPrefix(names[2], "0-") {
			for pair := range slices.Chunk(w.file(object.Key), 16) {
				if index := number(start) + int64(binary.BigEndian.Uint32(pair[12:])); string(pair[:12]) != erasedKey && w.isRemoved(index) {
					return fmt.Sprintf("%s still has a term of entry %d", object.Key, index)
				}
			}
		}
	}
	return w.lingeringBody()
}

// trailFault says how storage differs from that of a trail with nothing left to do. Parked
// tickets and the spills that no ticket holds are known to linger.
func (w *world) trailFault() string {
	w.checkBodies(0, w.published.N)
	keptFrom, want := w.keptFrom(), map[string]bool{w.root + "body/expired": true}
	for n := keptFrom / 256; n*256 < w.published.N; n++ {
		runs := w.runs(n, w.published.N)
		// A bundle that has lost a file to an expiry needn't be merged.
		if want[w.mergedKey(n)] = len(runs) > 1 && n*256+256 <= w.published.N; want[w.mergedKey(n)] && (runs[0].end > keptFrom || w.file(w.mergedKey(n)) != nil) {
			continue
		}
		for _, run := range runs {
			want[w.smallKey(run)] = run.end > keptFrom
		}
	}
	for _, object := range w.list(w.root + "body/") {
		if !want[object.Key] {
			return object.Key + " is still there"
		}
	}
	if w.queued() > 0 {
		return "the queue isn't empty"
	}
	return cmp.Or(w.lingeringBody(), w.indexFault())
}
