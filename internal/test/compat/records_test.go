package compat

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/witness"
)

// fillTroubled stores the fields that no healthy log has, under a name of their own.
func fillTroubled(t *testing.T, st store.Store) {
	now := written.UnixMilli()
	must.Get(logstore.LogStore{Store: st, Name: "troubled"}.UpdateStatus(t.Context(), func(s *logstore.Status) {
		*s = logstore.Status{
			Shards: 4, Halt: &logstore.Halt{Version: "1-A", Reason: "a reason", Since: now}, Sealed: true, FrozenSince: now,
			Problem: "a problem", HeartbeatFailed: true, MissingWitnesses: []string{"example.com/witness"},
			WitnessBackoffs: witness.Backoffs{"digest": {Since: now, Length: 1000, Size: 3, Missing: true}}, ConfigDigest: "digest", Checked: now,
			Partials: logstore.Partials{Size: 300, At: now, Next: []int64{1, 1}}, SpillsCleanedAt: now, SpillsCursor: "key",
			CleanUpFailed: logstore.Failures{At: now, Count: 2},
		}
	}))
	wake := logstore.Wake{Expiry: now, Since: now, LockVersion: "A"}
	must.OK(t, st.State.Swap(t.Context(), "troubled", store.Wake, "", rand.Text(), wake.Encode()))
}

// A codec decodes a record, and encodes it again if it is JSON.
type codec func([]byte) ([]byte, error)

func rewrites[T interface{ Encode() []byte }](decode func([]byte) (T, error)) codec {
	return func(data []byte) ([]byte, error) {
		v, err := decode(data)
		return v.Encode(), err
	}
}

func reads[T any](decode func([]byte) (T, error)) codec {
	return func(data []byte) ([]byte, error) {
		_, err := decode(data)
		return nil, err
	}
}

// codecs go by the sorts of [dump.records].
var codecs = map[string]codec{
	"slot head": rewrites(logstore.DecodeHead), "slot status": rewrites(logstore.DecodeStatus), "slot lock": rewrites(logstore.DecodeLock),
	"slot wake": rewrites(logstore.DecodeWake), "slot witness": rewrites(logstore.DecodeWitnessBorn),
	"queue item": reads(logstore.DecodeItem), "record r": reads(logstore.DecodeReceipt), "private/origins/": reads(logstore.DecodeClaim),
}

// records returns what a dump holds, by the sort that its key shows.
func (d dump) records() map[string][][]byte {
	all := map[string][][]byte{}
	add := func(sort string, value []byte) { all[sort] = append(all[sort], value) }
	for _, item := range d.Tables["state"] {
		slot, _, _ := strings.Cut(*item["k"].S, "#")
		add("slot "+slot, item["v"].B)
	}
	for _, item := range d.Tables["records"] {
		_, key, _ := strings.Cut(string(item["k"].B), "/")
		add("record "+key[:1], item["v"].B)
	}
	for _, item := range d.Tables["queue"] {
		if partition := *item["p"].S; !strings.HasSuffix(partition, "_254") && !strings.HasSuffix(partition, "_255") {
			add("queue item", item["v"].B)
		}
	}
	for _, o := range d.Objects {
		sort := strings.Join(strings.SplitAfter(o.Key, "/")[:2], "")
		if strings.HasPrefix(o.Key, "private/origins/seeds/") {
			sort += "seeds/"
		}
		add(sort, o.Body.data())
	}
	return all
}

// A field that was renamed would read as empty, and nothing else might show it.
func TestNoFieldOfAStoredRecordIsDropped(t *testing.T) {
	payload := func(record []byte) any { return must.Decode[any](t, record[1:len(record)-crc32.Size]) }
	for _, dir := range having(t, "aws.json") {
		records := readDump(t, dir).records()
		for sort, recode := range codecs {
			for _, old := range records[sort] {
				if now, err := recode(old); err != nil || now != nil && !alike(payload(old), payload(now), nil) {
					t.Errorf("%s: the %s %q became %q, %v", dir, sort, old, now, err)
				}
			}
		}
	}
}

// declaredSorts finds the slots, the types of record and the private folders in the source.
func declaredSorts(t *testing.T) map[string]bool {
	declared, source := map[string]bool{}, os.DirFS(must.Root(t)+"/internal")
	var text string
	for _, pattern := range []string{"store/*.go", "core/*/*.go", "search/*/*.go", "format/*/*.go", "witness/*/*.go"} {
		for _, file := range must.Get(fs.Glob(source, pattern)) {
			if !strings.HasSuffix(file, "_test.go") {
				text += string(must.Get(fs.ReadFile(source, file)))
			}
		}
	}
	for label, declaration := range map[string]string{"slot ": `Slot += "(\w+)"`, "record ": `\bRecordType += '(\w)'`, "": `(?:return|=) "(private/\w+/)`} {
		for _, m := range regexp.MustCompile(declaration).FindAllStringSubmatch(text, -1) {
			declared[label+m[1]] = true
		}
	}
	return declared
}

func TestEverySortOfRecordAndEveryFormatHasAFixture(t *testing.T) {
	const fix = "add it to the generator, and write a new folder: see doc.go"
	all := map[string][][]byte{}
	for _, dir := range having(t, "aws.json") {
		for sort, records := range readDump(t, dir).records() {
			all[sort] = append(all[sort], records...)
		}
	}

	declared := declaredSorts(t)
	// No release has stored these, so the next version's fixtures must be the first to hold them.
	unreleased := map[string]bool{}
	for sort := range declared {
		if unreleased[sort] && all[sort] != nil {
			t.Errorf("a fixture has a %s, so it is released", sort)
		} else if !unreleased[sort] && all[sort] == nil {
			t.Errorf("no fixture has a %s; %s", sort, fix)
		}
	}
	if !declared["slot search"] || !declared["record b"] || !declared["private/born/"] {
		t.Errorf("the search of the source found only %v", declared)
	}

	// A decoder shows its newest format by refusing the next.
	for sort, decode := range codecs {
		for format := byte(1); ; format++ {
			if _, err := decode(inFormat(format, all[sort][0])); errors.Is(err, logstore.ErrNewer) {
				break
			}
			if !slices.ContainsFunc(all[sort], func(record []byte) bool { return record[0] == format }) {
				t.Fatalf("no fixture has a %s of format %d; %s", sort, format, fix)
			}
		}
	}
}

func TestStoredBornRecordsAloneStopASecondHistory(t *testing.T) {
	for _, dir := range having(t, "local/private/born") {
		whole := readDump(t, dir)
		table := func(role string, isBorn func(map[string]attribute) bool) dump {
			items := slices.DeleteFunc(slices.Clone(whole.Tables[role]), func(item map[string]attribute) bool { return !isBorn(item) })
			return dump{Tables: map[string][]map[string]attribute{role: items}}
		}
		for place, left := range map[string]dump{
			"bucket":  {Objects: slices.DeleteFunc(slices.Clone(whole.Objects), func(o object) bool { return !strings.HasPrefix(o.Key, "private/born/") })},
			"state":   table("state", func(item map[string]attribute) bool { return strings.HasPrefix(*item["k"].S, "born#") }),
			"queue":   table("queue", func(item map[string]attribute) bool { return strings.HasSuffix(*item["p"].S, "_254") }),
			"records": table("records", func(item map[string]attribute) bool { return strings.Contains(string(item["k"].B), "/b\x00") }),
		} {
			t.Run(fmt.Sprint(dir, "/", place), func(t *testing.T) {
				s := newStack(t, dir, restoreAWS(t, left).Store, opened)
				load := func(name, origin string) error {
					o := s.home(name, "", s.Store)
					log := *o.Log(name)
					log.Origin = origin
					_, err := sequencer.Load(t.Context(), &log, o.Env)
					return err
				}
				must.Fail(t, load("dedup", "example.com/dedup"), "has no head and no checkpoint")
				must.Fail(t, load("private", "example.com/private"), "the log is private")
				// The tables know it by its origin too, as the bucket does by its claim.
				if place != "bucket" {
					must.Fail(t, load("renamed", "example.com/dedup"), "has no head and no checkpoint")
				}
			})
		}
	}
}
