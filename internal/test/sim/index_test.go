package sim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/store"
)

// This is what a history does with the search index.

type indexPlan struct {
	// search is how deploys change the index, or is empty for a log without one.
	search string
	// large has writers send enough for several segments.
	large bool
}

// newIndexPlan has dice of its own, so that a history with no index doesn't depend on it.
func newIndexPlan(seed uint64, p plan) (index indexPlan) {
	if r := rand.New(rand.NewPCG(seed, 1)); r.IntN(4) == 0 || p.trail && r.IntN(3) == 0 {
		index.search, index.large = "steady", !p.ct && !p.rekor && p.change != "lose" && r.IntN(14+28*count(p.trail)) == 0
		if slices.Contains([]string{"shards", "rotate", "freeze"}, p.change) {
			index.search = pick(r, "steady", "new fields", "new fields", "off and on", "on and off")
		}
	}
	return index
}

// fields returns those that are listed after so many deploys, and whether search is on.
func (p plan) fields(deploys int) (fields []string, on bool) {
	switch {
	case p.search == "", p.search == "off and on" && deploys == 1, p.search == "on and off" && deploys != 1:
		return nil, false
	case p.ct || p.rekor:
		return nil, true
	case p.search == "new fields" && deploys == 1:
		return []string{"id", "user"}, true
	}
	return []string{"user"}, true
}

// asJSON gives most entries some terms. The rest can't be read for any.
func (p plan) asJSON(entry string) string {
	if n := mix(0, entry) % 16; p.search != "" && n > 0 {
		return fmt.Sprintf(`{"id":%q,"user":"u%d"}`, entry, n)
	}
	return entry
}

// stirIndex has the schedule fire often, as only its runs build, and spoils files.
func (w *world) stirIndex() {
	if w.plan.search == "" {
		return
	}
	for range 2 + 4*count(w.plan.large) {
		w.startSequencer(w.fork(), between(w.r, 0, pick[time.Duration](w.r, 2, 10, 90)*time.Second), true)
	}
	r := w.fork()
	w.running.Go(func() {
		time.Sleep(between(r, 0, pick[time.Duration](r, 1, 30)*time.Second))
		w.locked(func() { w.spoilIndex(r) })
	})
}

// spoilIndex does what someone might who can write to the bucket, and has no key.
func (w *world) spoilIndex(r *rand.Rand) {
	ctx, s := context.Background(), w.index.statement
	if s == nil || s.size == 0 || !w.faulty {
		return
	}
	fault := pick(r, "page planted", "page planted", "page deleted", "statement forged", "statement deleted")
	key := w.statementKey
	if files := slices.Sorted(maps.Keys(pick(r, s.cover...).files)); strings.HasPrefix(fault, "page") && len(files) > 0 {
		key = pick(r, files...)
	}
	data, _, err := w.raw.Objects.Get(ctx, key)
	if err != nil {
		return
	}
	w.counts["fault: "+fault]++
	w.logf("%s: %s", fault, key)
	w.index.sawHarm(key)
	w.must(w.raw.Objects.Delete(ctx, []string{key}))
	if key == w.statementKey {
		data = forge(string(data))
		w.index.statement = nil
	} else {
		// A page still has its pairs in order, and one of them has another key.
		data = slices.Clone(data)
		data[len(data)-5] ^= 1
	}
	if !strings.HasSuffix(fault, "deleted") {
		_, err = w.raw.Objects.Put(ctx, key, store.Object{Data: data}, "")
		w.must(err)
	}
}

// forge returns a statement whose first segment is empty, so that no file could give
// it away. All is well with it but its signatures.
func forge(file string) []byte {
	cover, signed, _ := strings.Cut(file, statementLabel)
	first, others, _ := strings.Cut(cover, "\n")
	forged := fmt.Sprintf("%s 0 %s\n%s", strings.Join(strings.Fields(first)[:3], " "), tlog.Hash(sha256.Sum256([]byte{0})), others)
	hash := func(cover string) string { return tlog.Hash(sha256.Sum256([]byte(cover))).String() }
	return []byte(forged + statementLabel + strings.Replace(signed, hash(cover), hash(forged), 1))
}

// checkIndexSettles gives the schedule alone some hours, in which the index's folder
// must come to hold the whole log's index and nothing else.
func (w *world) checkIndexSettles() {
	if w.plan.search == "" || w.violation != "" {
		return
	}
	var fault string
	for range 6 {
		if w.tick(time.Hour + time.Minute); w.indexFault() == "" {
			w.counts["case: index settled"]++
			return
		}
		w.tick(11 * time.Minute)
		fault = w.indexFault()
	}
	if fault != "" {
		w.violate("after hours with no fault, %s", fault)
	}
}

func (w *world) indexFault() string {
	ctx, want := context.Background(), map[string][]byte{}
	fields, on := w.plan.fields(w.deploys)
	if s := w.index.statement; on {
		if s == nil || s.size != w.published.N || !slices.Equal(s.fields, fields) {
			return fmt.Sprintf("the statement isn't that of the log's %d entries and the fields %q", w.published.N, fields)
		}
		if s.expired != w.keptFrom() {
			return fmt.Sprintf("the index leaves out %d expired entries of %d", s.expired, w.keptFrom())
		}
		if len(s.signers) != len(w.head.Keys)-count(w.plan.ct)-count(w.plan.postQuantum) {
			return fmt.Sprintf("the statement has %d signatures, for the keys %q", len(s.signers), w.head.Keys)
		}
		for _, segment := range s.cover {
			maps.Copy(want, segment.files)
		}
	}
	for key, file := range want {
		if stored, _, _ := w.raw.Objects.Get(ctx, key); !bytes.Equal(stored, file) {
			return key + " is missing or wrong"
		}
	}
	listed, err := w.raw.Objects.List(ctx, w.indexRoot, "", 10_000)
	w.must(err)
	for _, object := range listed {
		if want[object.Key] == nil && (object.Key != w.statementKey || !on) {
			return object.Key + " is still there"
		}
	}
	return ""
}
