//go:build e2e

package explorer_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/trail"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

const (
	eraserToken = "dpo-token"
	byUser      = ", search: {fields: [user]}"
)

func openTrail() string {
	return open + ", kind: trail, readers: anyone, erasers: [" + member("dpo") + "]"
}

func erasure(reason string, indexes ...int) string {
	return string(must.Get(json.Marshal(object{"indexes": indexes, "reason": reason})))
}

// erase waits until the erasure is carried out, in the index too.
func (s *site) erase(token, reason string, indexes ...int) {
	s.t.Helper()
	logged := logtest.Decode[struct{ Index int64 }](s.stack.Post("erase", erasure(reason, indexes...), logtest.JSON, bearer(token)))
	must.Eventually(s.t, "the erasure", func() bool { return s.bodiesStatus().FinishedBelow > logged.Index })
}

func (s *site) bodiesStatus() kind.BodiesStatus {
	return *logtest.Decode[kind.Status](s.stack.Get("status")).Bodies
}

// runs returns those of the first bundle, which has some number of entries.
func (s *site) runs(width int) []bodies.Run {
	path := "tile/entries/000"
	if width < tiles.Width {
		path += fmt.Sprint(".p/", width)
	}
	return bodies.Runs(0, must.Get(trail.Format{}.Split(s.get(path))))
}

// records returns those that the log has for a run.
func (s *site) records(run bodies.Run) []bodies.Record {
	s.t.Helper()
	records, ok := bodies.Decode(s.get(run.Path()), run.Len())
	if !ok {
		s.t.Fatalf("%s can't be parsed", run.Path())
	}
	return records
}

func (b *tab) openGone(index int, mark string, want ...string) {
	b.t.Helper()
	b.paste("#go-index", fmt.Sprint(index))
	b.press("Go")
	b.see("#entry header", fmt.Sprintf("Entry %d\n", index), mark+", with proof")
	b.see("#removal", want...)
	b.lack("#entry", "Download")
}

func (b *tab) wantMarks(want string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll("#entries a")].map((a) => a.querySelector(".badge")?.textContent ?? "-").join(" ") === %q`, want)
}

func TestATrailShowsItsErasuresAndItsFilesPassTheCommands(t *testing.T) {
	t.Parallel()
	issuer := oidctest.Start(t)
	oidc := fmt.Sprintf("{name: ci, oidc: {issuer: %q, claims: {team: a}}}", issuer.URL)
	s := start(t, fmt.Sprintf("kind: trail, readers: anyone, writers: [%s, %s], erasers: [%s, %[2]s]%[4]s", member("app"), oidc, member("dpo"), byUser), nil)
	const reason, imitation = "=asked, <b>twice</b> \u202e\n", "erased at 2020-02-02T02:02:02.020Z by dpo (entry 5): no"
	ci := issuer.Token(origin, oidctest.Claims{"team": "a", "sub": "repo é"})
	for _, body := range []string{`{"user":"ann","password":"hunter2"}`, `{"user":"ann"}`, `{"user":"bo"}`, imitation, `{"user":"ann","n":4}`} {
		s.stack.Post("add", body, bearer(ci)).Is(http.StatusOK)
	}
	b, term := visit(t, s.url+"#0"), newTerminal(t, logtest.Build(t), s.key())
	b.verified(0)
	b.see("#entry", "hunter2", issuer.URL+" repo é")
	b.see("#signers", "says that this is a trail")
	b.see("#keeping", "kept until they are erased")
	b.see("#compose", "only its body can be erased")
	save := func(name string, index int) {
		must.Write(t, term.dir+"/"+name, b.download("Download entry", fmt.Sprint("entry-", index)))
		must.Write(t, term.dir+"/"+name+".tlog-proof", b.download("Download proof", fmt.Sprintf("entry-%d.tlog-proof", index)))
	}
	save("before", 0)

	// The page that is open lets the body go.
	s.erase(ci, reason, 0, 2)
	b.see("#removal", "was erased", "entry 5", "ci", issuer.URL+" repo é", "<b>twice</b> U+202E")
	b.wantMarks("Erasure - - Erased - Erased")
	b.lack("main", "hunter2")
	b.photograph("trail")

	s.erase(eraserToken, "it names someone", 4)
	s.erase(eraserToken, "so did that reason", 6)
	s.awaitIndex(8)
	b.load(s.url)
	b.wantMarks("Erasure Erased Erasure Erased - Erased - Erased")
	b.openGone(4, "Erased", "dpo", "Its reason is gone too")
	b.goTo(5)
	b.see("#entry", "This entry is an erasure", "entries 0, 2.", "<b>twice</b>")
	save("reason", 5)
	b.goTo(3)
	b.lack("#removal", "erased")
	b.see("#verdict", "Verified with the log's own key")

	b.search("user=ann", "1 match for user=ann. Complete up to size 8.", "4 entries in that range were erased", "the word of the log's index")
	b.wantMatches(1)
	b.search("user=bo", "No match", "4 entries in that range were erased")
	b.search("user=a*", "1 match", "4 entries in that range were erased")
	b.search("writer=ci", "3 matches")
	term.wantDownloads(b, s.url, "writer=ci")
	b.during("2020-01-01", "")
	b.search(" ", "8 matches", "4 entries in that range were erased")
	term.wantDownloads(b, s.url, "--since 2020-01-01")
	// A range that cuts the segment counts only its own.
	b.during(kind.FormatTime(time.UnixMilli(s.runs(8)[1].Time)), kind.FormatTime(time.UnixMilli(s.runs(8)[4].Time)))
	b.search("user=ann", "1 match", "1 entry in that range was erased")
	b.asPhone()
	b.fits()

	b.submit("Find", `{"user": "ann"}`, "Found: entry 1")
	b.submit("Find", `{"user":"bo"}`, "Not found", "erased or has expired can't be found")
	b.submit("Add", "deployed", "needs a writer token")
	b.paste("#token", "app-token")
	b.press("Add")
	b.see("#outcome", "Logged as entry 8")
	release := bytes.Repeat([]byte("r"), kind.MaxBody+1)
	b.drop("app.tar", release)
	b.see("#outcome", "Not found")
	b.press("Add")
	b.see("#outcome", "Logged as entry 9")
	b.see("#entries", fmt.Sprintf("%.4x… app.tar", sha256.Sum256(release)))
	b.verified(9)
	save("renamed", 9)
	must.Write(t, term.dir+"/renamed", release)

	term.run(fmt.Sprintf("kiln verify --key log.vkey before --writer ci --identity '%s repo é'", issuer.URL))
	// The proof of a reason holds too, and is refused only as no writer's.
	term.run(`kiln verify --key log.vkey reason 2>&1 | grep "is in the log, at index 5, .* the reason for an erasure"`)
	term.run("kiln verify --key log.vkey renamed --writer app --name app.tar")
}

func TestATrailTakesTheLargestBodyAndDrawsItsStart(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail(), nil)
	b := visit(t, s.url)
	b.see("#entries", "empty")
	body := []byte(`{"a":"` + strings.Repeat("b\u200b", (kind.MaxBody-8)/4) + `"}`)
	b.drop("large.json", body)
	b.see("#outcome", "Not found")
	b.press("Add")
	b.see("#outcome", "Logged as entry 0")
	b.verified(0)
	b.see("#entry-body > .row, #entry-body > .note", "1,048,576 bytes", "Download the entry for all of it")
	b.until(`document.querySelector("#entry pre").childNodes.length < 70000`)
	if !bytes.Equal(b.download("Download entry", "entry-0"), body) {
		t.Error("the entry was saved with other bytes")
	}
}

func TestAServerThatHidesOrChangesABodyIsCaught(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail(), nil)
	s.add("kept", "erased", "plain")
	s.erase(eraserToken, "why", 1)
	run, reasons := s.runs(4)[0], s.runs(4)[1]
	with := func(first bodies.Record) []byte {
		return bodies.Encode(append([]bodies.Record{first}, s.records(run)[1:]...))
	}
	b := visit(t, s.url)
	b.wantMarks("Erasure - Erased -")
	caught := func(want ...string) {
		t.Helper()
		b.see("#verdict", append(want, "Verification failed")...)
		b.see("#entry", "Not verified")
		b.lack("#entry", "with proof")
	}
	for want, file := range map[string][]byte{
		"says that entry 3 removed the body of entry 0": with(bodies.Record{RemovedBy: 3}),
		"says that entry 2 removed the body of entry 0": with(bodies.Record{RemovedBy: 2}),
		"says that entry 0 removed the body of entry 0": with(bodies.Record{}),
		"is not the one that the log signed for":        with(s.records(run)[2]),
		"is malformed":                                  bodies.Encode(s.records(run)[:2]),
	} {
		s.serve(run.Path(), file)
		b.load(s.url + "#0")
		caught(want)
	}
	b.refused("user=ann", "body/000.0-")

	// No checkpoint ever comes for this marker.
	s.serve(run.Path(), with(bodies.Record{RemovedBy: 99}))
	b.load(s.url + "#0")
	eval[bool](b, `{ const now = Date.now, start = now(); Date.now = () => start + (now() - start) * 20 } true`)
	caught("says that entry 99 removed")

	// Nor does an erasure pass for an expiry.
	s.fail(run.Path(), http.StatusNotFound)
	s.serve(bodies.ExpiredPath, []byte("3 2\n"))
	b.load(s.url + "#0")
	caught("is missing", "no erasure or expiry in the log accounts for that")

	// An outage is no verdict.
	s.fail(run.Path(), http.StatusServiceUnavailable)
	b.load(s.url + "#0")
	b.see("#verdict", "Some entries could not be checked")
	s.handle(run.Path(), s.pass)
	b.verified(0)

	s.serve(reasons.Path(), bodies.Encode(s.records(run)[:1]))
	b.load(s.url + "#1")
	caught("The body of entry 3")
}

func TestAMarkerBeyondTheCheckpointMovesThePageToANewerOne(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail(), nil)
	s.add("secret")
	old, path := s.get("checkpoint"), s.runs(1)[0].Path()
	s.erase(eraserToken, "why", 0)
	s.serve("checkpoint", old)
	s.handle(path, func(w http.ResponseWriter, r *http.Request) {
		s.handle("checkpoint", s.pass)
		s.pass(w, r)
	})
	b := visit(t, s.url+"#0")
	b.see("#removal", "was erased", "entry 1", "why")
	b.see("#verdict", "Verified with the log's own key")
}

func TestABundlesBodiesAreReadInEitherForm(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail(), nil)
	s.add(numbered(0, 250)...)
	partial, tile, bundle := s.get("checkpoint"), s.get("tile/0/000.p/250"), s.get("tile/entries/000.p/250")
	s.add(numbered(250, 256)...)
	runs, merged := s.runs(tiles.Width), bodies.MergedPath(0)
	small := [][]byte{s.get(runs[0].Path()), s.get(runs[1].Path())}
	var mu sync.Mutex
	var asked []string
	serve := func(path string, file []byte) {
		s.handle(path, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if asked = append(asked, path); file == nil {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write(file)
		})
	}
	b := visit(t, s.url)
	want := func(first ...string) {
		t.Helper()
		mu.Lock()
		asked = nil
		mu.Unlock()
		b.load(s.url + "#249")
		b.see("#entry", "item 249.", "Inclusion verified")
		b.see("#verdict", "Verified with the log's own key")
		mu.Lock()
		defer mu.Unlock()
		if asked[0] != first[0] || !slices.Equal(distinct(asked), distinct(first)) {
			t.Errorf("the page asked for %q, want %q", asked, first)
		}
	}
	b.verified(255)
	serve(merged, nil)
	serve(runs[0].Path(), small[0])
	serve(runs[1].Path(), small[1])
	want(merged, runs[0].Path(), runs[1].Path())

	serve(merged, slices.Concat(small...))
	serve(runs[0].Path(), nil)
	serve(runs[1].Path(), nil)
	want(merged)

	// A checkpoint from before the bundle was full looks for the small file first.
	s.serve("checkpoint", partial)
	s.serve("tile/0/000.p/250", tile)
	s.serve("tile/entries/000.p/250", bundle)
	want(runs[0].Path(), merged)
}

func TestExpiredEntriesShowAsThatAndTheIndexMustAgree(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail()+", retention: 1s"+byUser, nil)
	s.add(`{"user":"ann"}`, `{"user":"bo"}`)
	must.Eventually(t, "the expiry", func() bool { return s.bodiesStatus().FinishedBelow == 3 })
	s.awaitIndex(3)
	s.stack.Pause()
	b, term := visit(t, s.url), newTerminal(t, logtest.Build(t), s.key())
	b.wantMarks("Expiry Expired Expired")
	b.see("#entry", "This entry is an expiry", "below entry 2", "Inclusion verified")
	b.see("#keeping", "The retention is 1s", "kept from entry 2")
	b.openGone(0, "Expired", "has expired", "entry 2", "1s")
	b.search("user=ann", "No match for user=ann. Complete up to size 3.", "kept from entry 2. Those before it expired at", "after 1s (entry 2)")
	b.photograph("trail-expired")
	b.during("2020-01-01", "")
	b.search(" ", "3 matches", "kept from entry 2")
	term.wantDownloads(b, s.url, "--since 2020-01-01")
	b.submit("Find", `{"user":"ann"}`, "Not found")

	// The log signs an index that leaves out more than has expired.
	x := index{Statement: must.Get(search.Parse(s.get(search.StatementPath)))}
	x.Cover[0].Expired++
	s.publish(x)
	b.refused("user=ann", "leaves out every entry below 3 as expired")
	b.see("#verdict", "Verification failed")
}

func TestTheStatusSaysWhatATrailKeeps(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail()+", retention: 400d", nil)
	s.add("a", "b")
	must.Eventually(t, "a plan", func() bool { return s.bodiesStatus().ExpiresBelow == 2 })
	b := visit(t, s.url)
	b.see("#keeping", "The retention is 400d", "entries 0 to 1 expire at "+s.bodiesStatus().ExpiresAt.Format(time.DateTime))

	status := logtest.Decode[kind.Status](s.stack.Get("status"))
	status.Bodies = &kind.BodiesStatus{Hold: true, Retention: "1y", UnfinishedSeconds: 700, Waiting: "<b>a hold</b> was lifted", WaitingUntil: time.Unix(0, 0)}
	s.serve("status", must.Get(json.Marshal(status)))
	b.load(s.url)
	b.see("#keeping", "A legal hold", "before 1970-01-01 00:00:00 UTC, as <b>a hold</b> was lifted")
	b.see("#notices", "unfinished for 11 minutes")
}

func TestATrailWithNoKindLineDoesNotPassForSound(t *testing.T) {
	t.Parallel()
	s := start(t, openTrail(), nil)
	s.add(`{"user":"ann"}`)
	bare, _ := cutKindLine(s.get("checkpoint"))
	s.serve("checkpoint", bare)
	b := visit(t, s.url)
	b.see("#verdict", "Bodies may be hidden")
	b.see("#search", "No trusted key has signed that this log is of kind trail")

	s.republish(func(about *kind.About) { about.Kind = "bytes" })
	b.load(s.url + "?past-the-cache")
	b.see("#verdict", "Bodies may be hidden")
	b.see("#entry", "kind not signed", "kiln-trail/v1")
	b.search("user=ann", "No certain match", "may match: 0.")
	b.submit("Find", `{"user":"ann"}`, "Not found", "may be a trail")

	// A page that can check no signature still adds.
	s.handle("", s.pass)
	s.handle("checkpoint", s.pass)
	b = visit(t, strings.Replace(s.url, "127.0.0.1", insecureHost, 1), strings.TrimSuffix(s.writeURL, logPath))
	b.submit("Add", "again", "Logged as entry 1")
}

func TestAReaderUsesAPrivateTrail(t *testing.T) {
	t.Parallel()
	s := startPrivate(t, fmt.Sprintf("kind: trail, writers: [%s], erasers: [%s]%s", member("app"), member("dpo"), byUser))
	b := s.open()
	b.see("#entry", "top secret")
	b.submit("Add", `{"user":"ann"}`, "needs a writer token")
	s.slow.Store(true)
	b.paste("#token", writerToken)
	b.press("Add")
	b.see("#outcome", "Logged as entry 1")
	s.stack.Post("releases/erase", erasure("it was secret", 0), logtest.JSON, bearer(eraserToken)).Is(http.StatusOK)
	b.wantMarks("Erasure - Erased")
	b.openGone(0, "Erased", "dpo", "it was secret")
	s.awaitIndex(3)
	b.search("user=ann", "1 match", "1 entry in that range was erased")
	b.lack("main", "top secret")
}
