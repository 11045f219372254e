package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// A testTrail is a public trail with search, whose eraser's token is in a file.
type testTrail struct {
	*logtest.Stack
	t                *testing.T
	url, key, eraser string
}

func startTrail(t *testing.T, settings string) testTrail {
	s := logtest.Start(t, logtest.Options{Config: "logs: {a: {origin: example.com/a, kind: trail, writers: anyone, readers: anyone, search: {fields: [user]}, " +
		"erasers: " + privatetest.Members("privacy") + settings + "}}"})
	return testTrail{s, t, s.LogURL("a"), s.Keys("a")[0], "--token-file=" + scratchFile(t, "token", "privacy")}
}

// add logs events in one round. Every hundredth has the same user.
func (l testTrail) add(from, to int) {
	var events []string
	for i := from; i < to; i++ {
		events = append(events, fmt.Sprintf(`{"user":"u%d","note":"<%d>"}`, i%100, i))
	}
	l.Post("a/add-batch", logtest.Bundle(events...), logtest.Binary).Want(http.StatusOK)
}

func (l testTrail) kiln(command string, args ...string) result {
	return kiln(l.t, append([]string{command, l.url, "--key", l.key}, args...)...)
}

func (l testTrail) erase(args ...string) result {
	return l.kiln("erase", append(args, l.eraser, "--reason", "request 4711", "--yes")...)
}

// snapshot returns a folder with the log's files as they are.
func (l testTrail) snapshot() string {
	dir, root := l.t.TempDir(), store.FileKey("a", false, "")
	for _, object := range must.Get(l.Store.Objects.List(l.t.Context(), root, "", 10_000)) {
		if data, _, err := l.Store.Objects.Get(l.t.Context(), object.Key); err == nil {
			must.Write(l.t, filepath.Join(dir, strings.TrimPrefix(object.Key, root)), data)
		}
	}
	return dir
}

func (l testTrail) awaitIndex(size int) {
	must.Eventually(l.t, "the index has caught up", func() bool {
		return l.Get("a/search/statement").Check(http.StatusOK, fmt.Sprintln("\nsize", size)) == nil
	})
}

// holders returns the files below a folder that have one of some texts, raw or decompressed.
func holders(t *testing.T, dir string, texts ...string) (found []string) {
	must.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		data, err := os.ReadFile(path)
		if err == nil && strings.HasSuffix(path, ".sst") {
			table := must.Get(sstable.NewMemReader(data, sstable.ReaderOptions{}))
			defer table.Close()
			rows := must.Get(table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles))
			defer rows.Close()
			for row := rows.First(); row != nil; row = rows.Next() {
				value, _, _ := row.Value(nil)
				data = append(slices.Clip(data), value...)
			}
		}
		if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(data, []byte(text)) }) {
			found = append(found, strings.TrimPrefix(path, dir))
		}
		return nil
	}))
	return found
}

func termKey(term string) string {
	sum := sha256.Sum256([]byte(term))
	return string(sum[:12])
}

func TestAnErasedSecretIsNowhereInTheDataFolderOrACopy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config, data, copied := dir+"/logs.yaml", dir+"/data", dir+"/copy"
	kiln(t, "init", "--trail", "--config", config).prints("eraser.token")
	kiln(t, "init", "--trail", "--config", config).says(1, "exists already")
	kiln(t, "check", "--config", config).prints("(trail)", "(private)")
	s := startServe(t, "--config", config, "--data", data)
	as := func(role, command string, args ...string) result {
		args = append([]string{command, s.field("url"), "--key", s.field("key"), "--read-token-file", dir + "/reader.token"}, args...)
		if role != "reader" {
			args = append(args, "--token-file", dir+"/"+role+".token")
		}
		return kiln(t, args...)
	}
	// It is in a small entry, and in one that is large enough to spill.
	secret := rand.Text()
	small := scratchFile(t, "small", fmt.Sprintf(`{"user":"ann","password":"%s"}`, secret))
	large := scratchFile(t, "large", fmt.Sprintf(`{"user":"ann","dump":"%s"}`, strings.Repeat(secret, 20_000)))
	as("writer", "add", "--proof", small, large, scratchFile(t, "other", `{"user":"bob"}`)).printsExactly("0\n1\n2\n")
	extra := must.Get(client.ParseProof(must.Read(t, small+proofSuffix))).Extra
	traces := []string{secret, string(extra[len(extra)-18:][:16]), termKey("user=ann")}
	must.Eventually(t, "the copy has an index", func() bool {
		as("reader", "copy", copied).prints()
		return holders(t, copied, termKey("user=ann")) != nil
	})
	if found := strings.Join(holders(t, data, traces...), " "); !strings.Contains(found, "/db/") || !strings.Contains(found, "/body/") || !strings.Contains(found, "/search/") {
		t.Fatalf("before the erasure it is only in %s", found)
	}

	as("writer", "erase", "0", "--reason", "r", "--yes").says(1, "only the log's erasers")
	as("eraser", "erase", "user=ann", "--reason", "ann asked").says(0, "Would erase 2 entries", "the reason holds the value").prints(secret)
	as("eraser", "erase", "user=ann", "--reason", "request 4711", "--yes").prints("Erased 2 entries", "none is served")
	if found := holders(t, data, append(traces, "user=ann")...); found != nil {
		t.Errorf("the data folder has it in %q", found)
	}
	as("reader", "copy", copied).prints("1 new entry")
	if found := holders(t, copied, traces...); found != nil {
		t.Errorf("the copy has it in %q", found)
	}
	kiln(t, "audit", copied, "--key", s.field("key")).prints("2 erased", "its statement is true")
	kiln(t, "verify", small, "--key", s.field("key"), "--writer", "app").prints("Verified")
	as("reader", "search", "user=bob").says(0, "1 match, complete", "2 entries in that range")

	// An eraser needs no reader's token, and erasing twice is harmless.
	alone := []string{"erase", s.field("url"), "--key", s.field("key"), "--token-file", dir + "/eraser.token", "--reason", "again"}
	kiln(t, append(alone, "0-1")...).says(0, "Would erase 2 entries")
	kiln(t, append(alone, "4")...).says(1, "no entry 4")
	kiln(t, append(alone, "user=bob", "--yes")...).says(1, "nothing was erased", "reader")
	kiln(t, append(alone, "0", "--yes")...).prints("by the log's word")
	as("reader", "get", "0").says(4, "request 4711")
}

func TestEveryCommandShowsAnErasureWithWhoWhenAndWhy(t *testing.T) {
	t.Parallel()
	l := startTrail(t, "")
	l.add(0, 200)
	l.add(200, 600)
	for args, want := range map[string]string{"7": "--reason is missing", "--reason r x": "no index", "--reason r 1 user=a": "no index", "--reason r 1 --since 1h": "don't go with", "--reason r 0-99999999": "at most"} {
		l.kiln("erase", strings.Fields(args)...).says(2, want)
	}
	l.erase("7", "600").says(1, "nothing was erased", "no entry 600")
	l.kiln("erase", "7-8", "--reason", "r").prints("<7>", "<8>").says(0, "Would erase 2")
	l.erase("user=u7").prints("Erased 6 entries", "logged at 600")
	l.erase("user=u7").prints("nothing to erase")

	why := []string{"erased at " + time.Now().UTC().Format("2006"), "by privacy (entry 600): request 4711"}
	if r := l.kiln("get", "107").says(4, why...); r.stdout != "" {
		t.Errorf("get printed %q", r.stdout)
	}
	got := must.Decode[map[string]any](t, []byte(l.kiln("get", "107", "--json").says(4).stdout))
	if by, _ := got["removed_by"].(map[string]any); got["erased"] != true || got["entry"] != nil || by["reason"] != "request 4711" || by["writer"] != "privacy" {
		t.Errorf("get printed %v", got)
	}
	l.kiln("get", "600").printsExactly("request 4711").says(0, "erases 7 107 207")
	kiln(t, "verify", scratchFile(t, "reason", "request 4711"), "--key", l.key, "--proof", scratchFile(t, "proof", l.kiln("prove", "--index", "600").prints().stdout)).says(1, "no writer's entry")
	l.kiln("prove", "--index", "107").says(4, why...)
	l.kiln("prove", scratchFile(t, "erased", `{"user":"u7","note":"<7>"}`)).says(1, "erased or expired")
	kept := scratchFile(t, "kept", `{"user":"u8","note":"<308>"}`)
	kiln(t, "verify", kept, "--key", l.key, "--proof", scratchFile(t, "proof", l.kiln("prove", kept).prints().stdout)).prints("index      308")
	l.kiln("tail", "--from", "500", "--once").prints(append(why, "\n507 (erased)\t", "\n600 (erasure)\t")...)
	l.kiln("search", "--since", "1h", "--csv").prints("identity,entry,removal\n", why[1]).says(0, "601 matches, complete", "6 entries in that range")
	for _, more := range [][]string{nil, {"--scan"}} {
		l.kiln("search", append(more, "user=u7")...).printsExactly("").says(0, "0 matches, complete", "6 entries in that range")
		l.kiln("search", append(more, "user=u8", "--from", "250")...).says(0, "3 matches, complete", "3 entries in that range")
	}
	l.kiln("audit").prints("6 erased and 0 expired", "its statement is true")
	l.kiln("doctor").prints()

	byTerm := scratchFile(t, "export", l.kiln("export", "user=u8").prints().stdout)
	kiln(t, "verify", "--export", byTerm, "user=u8", "--key", l.key).prints("<508>").says(0, "6 matches, complete", "6 entries in that range")
	byTime := l.kiln("export", "--since", "2020-01-01").prints().stdout
	verify := func(export string) result {
		return kiln(t, "verify", "--export", scratchFile(t, "export", export), "--since", "2020-01-01", "--key", l.key)
	}
	verify(byTime).prints(why...)
	verify(regexp.MustCompile(`(?m)^reason .*\n`).ReplaceAllString(byTime, "")).prints("its reason isn't given")
	lines := regexp.MustCompile(`(?m)^body .*\n`).FindAllString(byTime, 10)
	verify(strings.Replace(byTime, lines[8], "", 1)).says(1, "something was taken out")
	verify(strings.Replace(byTime, lines[8], lines[9], 1)).says(1, "not the one that the log signed")
	verify(strings.Replace(byTime, lines[8], "gone 600\n", 1)).says(1, "entry 600 doesn't remove entry 9")

	l.Post("a/add", `{"user":"u9"`).Want(http.StatusOK)
	l.erase("user=u9").says(1, "nothing was erased", "isn't complete", "601")
	l.erase("601", "600").prints("Erased 2")
	l.kiln("get", "7").says(4, "its reason is gone too")
	url, key := startDemoLog(t, openEvents)
	kiln(t, "erase", url, "0", "--key", key, "--reason", "r").says(1, "only a trail")
}

func TestALyingServerHidesNoBody(t *testing.T) {
	t.Parallel()
	l := startTrail(t, "")
	l.add(0, 10)
	l.awaitIndex(10)
	before := l.snapshot()
	file := must.Get(fs.Glob(os.DirFS(before), "body/000.0-*"))[0]
	l.erase("3").prints()
	l.awaitIndex(11)
	marked := func(removedBy int64) func(string) {
		return func(dir string) {
			records, _ := bodies.Decode(must.Read(t, dir, file), 10)
			records[4] = bodies.Record{RemovedBy: removedBy}
			must.Write(t, dir+"/"+file, bodies.Encode(records))
		}
	}
	for want, lie := range map[string]func(dir string){
		"its body is missing": func(dir string) { must.OK(t, os.Remove(dir+"/"+file)) },
		"no erasure or expiry in the log accounts": func(dir string) {
			must.OK(t, os.Remove(dir+"/"+file))
			must.Write(t, dir+"/body/expired", "10\n")
		},
		"removed by entry 10, which is no": marked(10),
		"removed by entry 9, which is no":  marked(9),
		"removed by entry 99, which is no": marked(99),
		"can't be parsed":                  func(dir string) { must.Write(t, dir+"/"+file, "") },
		"not the one that the log signed": func(dir string) {
			must.Write(t, dir+"/"+file, bytes.Replace(must.Read(t, dir, file), []byte("<4>"), []byte("<5>"), 1))
		},
	} {
		dir := l.snapshot()
		lie(dir)
		for _, command := range [][]string{{"get", "4"}, {"audit"}, {"tail", "--once", "--from", "0"}, {"search", "user=u4"}, {"export", "user=u4"}, {"prove", "--index", "4"}, {"copy", t.TempDir()}} {
			kiln(t, append([]string{command[0], dir, "--key", l.key}, command[1:]...)...).says(1, want)
		}
	}

	dir := l.snapshot()
	must.OK(t, os.Remove(must.Get(filepath.Glob(dir + "/body/000.10-*"))[0]))
	kiln(t, "get", dir, "3", "--key", l.key).says(1, "bad entry 10")

	// The log signs an index that leaves an entry out, for an erasure that it doesn't have.
	dir = l.snapshot()
	var gaps search.Gaps
	gaps.Add(&kind.Gone{Index: 1 << 40, Leaf: kind.Leaf{Removes: &kind.Removal{Ranges: []kind.Range{{Start: 4, End: 5}}}}})
	statement := must.Get(search.Parse(must.Read(t, dir, search.StatementPath)))
	fetch := func(path string) ([]byte, error) { return must.Read(t, dir, path), nil }
	statement.Cover[0] = must.Get(gaps.Forget(statement.Cover[0], fetch, func([]search.File) search.Fetch { return fetch }, func(path string, data []byte) error {
		must.Write(t, dir+"/"+path, data)
		return nil
	}))
	must.Write(t, dir+"/"+search.StatementPath, must.Get(statement.Sign(t.Context(), must.Get(l.Env.Keys.Open(t.Context(), "example.com/a", l.Log("a").Keys[0])))))
	kiln(t, "search", dir, "user=u4", "--key", l.key).says(1, "the log has none there")
	kiln(t, "audit", dir, "--key", l.key).says(1, "the log has none there")
	kiln(t, "export", dir, "user=u4", "--key", l.key).says(1, "the index needs size")

	// An index from before the erasure still answers, and is no evidence.
	dir = l.snapshot()
	must.OK(t, os.RemoveAll(dir+"/search"))
	must.OK(t, os.CopyFS(dir+"/search", os.DirFS(before+"/search")))
	kiln(t, "search", dir, "user=u3", "--key", l.key).printsExactly("").says(0, "1 entry in that range")
	kiln(t, "audit", dir, "--key", l.key).says(3, "from before an erasure")
	kiln(t, "verify", "--export", scratchFile(t, "export", kiln(t, "export", dir, "user=u3", "--key", l.key).stdout), "user=u3", "--key", l.key).says(3, "0 matches", "1 entry in that range")
	// A copy takes neither that index nor a body that its source has yet to remove.
	must.Write(t, dir+"/"+file, must.Read(t, before, file))
	copied := t.TempDir()
	kiln(t, "copy", dir, copied, "--key", l.key).says(0, "the search index is left out")
	if found := holders(t, copied, "<3>", termKey("user=u3")); found != nil {
		t.Errorf("the copy has it in %q", found)
	}

	// Without its kind line the log is plain bytes, and has no bodies to show.
	dir = l.snapshot()
	lines := strings.SplitAfter(fileText(t, dir+"/checkpoint"), "\n")
	must.Write(t, dir+"/checkpoint", strings.Join(lines[:len(lines)-2], ""))
	must.OK(t, os.RemoveAll(dir+"/search"))
	kiln(t, "audit", dir, "--key", l.key).says(1, "its bodies may be hidden")
	kiln(t, "copy", dir, t.TempDir(), "--key", l.key).says(1, "its bodies may be hidden")
	kiln(t, "search", dir, "user=u4", "--key", l.key).says(3, "11 undecided")
	kiln(t, "audit", dir, "--key", l.key, "--kind", "trail").prints("1 erased")
}

func TestAReaderWhoMeetsALaterErasureMovesToItsCheckpoint(t *testing.T) {
	t.Parallel()
	l := startTrail(t, "")
	l.add(0, 10)
	old := l.Get("a/checkpoint").Body
	l.erase("3").prints()
	var stale atomic.Bool
	files := http.FileServer(http.Dir(l.snapshot()))
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/checkpoint" && stale.Swap(false) {
			must.Get(w.Write(old))
		} else if r.URL.Path == "/search/statement" {
			http.NotFound(w, r)
		} else {
			files.ServeHTTP(w, r)
		}
	})
	behind := func(command string, args ...string) result {
		stale.Store(true)
		return kiln(t, append([]string{command, url, "--key", l.key}, args...)...)
	}
	behind("get", "3").says(4, "entry 10")
	// A monitor keeps that checkpoint, so the log can't take the erasure back.
	for command, flags := range map[string][]string{"audit": nil, "tail": {"--once"}} {
		state := t.TempDir() + "/state"
		if behind(command, append(flags, "--state", state)...).prints("erase"); !strings.Contains(fileText(t, state), "example.com/a\n11\n") {
			t.Errorf("%s kept %s", command, fileText(t, state))
		}
	}
	copied := t.TempDir()
	behind("copy", copied).prints("11 new entries")
	kiln(t, "audit", copied, "--key", l.key).prints("1 erased")
	behind("export", "--since", "1h").says(0, "complete up to size 11")
}

func TestAuditFailsOnABodyThatOutlivesItsErasure(t *testing.T) {
	t.Parallel()
	l := startTrail(t, "")
	l.Stop()
	l.Options.Store, l.Options.Now = store.Store{}, logtest.ClockFrom(time.Now().Add(-11*time.Minute))
	l.Stack = l.Restart()
	l.url = l.LogURL("a")
	l.add(0, 10)
	before := l.snapshot()
	l.erase("3").prints()
	dir, state := l.snapshot(), t.TempDir()+"/state"
	kiln(t, "audit", dir, "--key", l.key, "--state", state, "--no-index").prints("1 erased")
	file := must.Get(fs.Glob(os.DirFS(before), "body/000.0-*"))[0]
	must.Write(t, dir+"/"+file, must.Read(t, before, file))
	kiln(t, "audit", dir, "--key", l.key).says(1, "bad entry 3", "still served")
	kiln(t, "audit", dir, "--key", l.key, "--state", state, "--no-index").says(1, "bad entry 3", "still served")
}

func TestEveryCommandShowsAnExpiry(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	l := startTrail(t, ", retention: 1h")
	l.Options.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	l.Stack = l.Restart()
	l.url = l.LogURL("a")
	l.add(0, 300)
	l.awaitIndex(300)
	copied := t.TempDir()
	l.kiln("copy", copied).prints()
	kiln(t, "status", l.url).prints("retention  1h")
	ahead.Store(int64(61 * time.Minute))
	l.add(300, 600)
	must.Eventually(t, "the expiry is finished", func() bool { return logtest.Decode[kind.Status](l.Get("a/status")).Bodies.FinishedBelow > 600 })

	l.kiln("get", "299").says(4, "expired at", "after 1h (entry 600)")
	l.kiln("tail", "--from", "299", "--once", "--json").prints(`"erased":true,"expired":true`, `"expires_below":300`)
	kiln(t, "status", l.url).prints("kept from  entry 300", "the bodies of entries 300 to ")
	l.kiln("copy", copied).prints()
	for _, log := range []string{l.url, copied} {
		kiln(t, "search", log, "user=u7", "--key", l.key).says(0, "3 matches, complete", "kept from  entry 300")
		kiln(t, "audit", log, "--key", l.key).prints("0 erased and 300 expired", "its statement is true")
	}
	if found := holders(t, copied, "<7>", "<299>"); found != nil {
		t.Errorf("the copy has it in %q", found)
	}
	l.awaitIndex(601)
	export := l.kiln("export", "user=u7").prints().stdout
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=u7", "--key", l.key).says(0, "3 matches, complete", "kept from  entry 300")
	export = regexp.MustCompile(`(?m)^gone .*\n`).ReplaceAllString(export, "")
	kiln(t, "verify", "--export", scratchFile(t, "export", export), "user=u7", "--key", l.key).says(1, "no expiry accounts for that")
	must.OK(t, os.Remove(copied+"/body/expired"))
	kiln(t, "audit", copied, "--key", l.key, "--no-index").says(1, "its body is missing")
}

func TestATrailTakesLinesOfAMebibyteAndResumes(t *testing.T) {
	t.Parallel()
	l := startTrail(t, "")
	line := strings.Repeat("x", kind.MaxBody) + "\n"
	input, state := scratchFile(t, "lines", "short\n"+strings.Repeat(line, 4)), t.TempDir()+"/state"
	kiln(t, "add", l.url, "--lines", "--state", state, input).printsExactly("0\n1\n2\n3\n4\n")
	must.Write(t, input, fileText(t, input)+"last\nx"+line)
	kiln(t, "add", l.url, "--lines", "--state", state, input).says(1, "lines:7 is over the limit of 1048576")
	l.kiln("get", "4").printsExactly(strings.TrimSpace(line))
	l.kiln("get", "5").printsExactly("last")
}

func TestAuditFailsOnAnExpiryThatCameEarly(t *testing.T) {
	t.Parallel()
	for at, status := range map[string]int{"01:00:00.000": 0, "00:59:59.999": 1} {
		l, data := folderlog.New(t), make([]byte, bodies.SaltSize+2)
		l.Grow(2, func(i int64) []byte {
			return fmt.Appendf(nil, "kiln-trail/v1\ntime 1970-01-01T%s\nbody %s\n", []string{"00:00:00.000Z", at + "Z\nexpire 1 after 1h"}[i], bodies.Commit(data))
		})
		l.Write("body/expired", []byte("1\n"))
		l.Write(fmt.Sprint("body/000.1-", 3_600_000-status), bodies.AppendData(nil, data))
		kiln(t, "audit", l.Dir, "--key", l.Key, "--kind", "trail").says(status, []string{"", "entry 0 was only 59m59.999s old"}[status])
	}
}
