package doctor_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const origin = "example.com/demo"

func config(settings string) string {
	return fmt.Sprintf("logs:\n  demo: {origin: %s, %s}\n", origin, settings)
}

// start runs a log, with the one file that its settings may name.
func start(t *testing.T, settings string, file []byte) *logtest.Stack {
	return logtest.Start(t, logtest.Options{Config: config(settings), Files: map[string][]byte{"file": file}})
}

// started returns an open log with two entries, and its checkpoint after one.
func started(t *testing.T) (*logtest.Stack, []byte) {
	stack := start(t, "writers: anyone", nil)
	stack.Post("demo/add", "one").Want(200)
	earlier := stack.Get("demo/checkpoint").Want(200)
	stack.Post("demo/add", "two").Want(200)
	return stack, earlier
}

// behind returns the log's URL at a proxy that spoils its answers to the
// requests whose "METHOD path" ends as a pattern does.
func behind(t *testing.T, stack *logtest.Stack, pattern string, spoil func(*logtest.Answer)) string {
	matches := regexp.MustCompile("(" + pattern + ")$").MatchString
	proxyURL := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		request := stack.Request(r.Method, r.URL.Path, r.Body)
		request.Header = r.Header.Clone()
		answer := stack.Do(request)
		if answer.Err != nil {
			answer.Status = http.StatusBadGateway
		}
		answer.Header.Del("Content-Length")
		if matches(r.Method + " " + r.URL.Path) {
			spoil(&answer)
		}
		maps.Copy(w.Header(), answer.Header)
		w.WriteHeader(answer.Status)
		_, _ = w.Write(answer.Body)
	})
	return proxyURL + "/logs/demo"
}

func examine(t *testing.T, url string, log doctor.Options) []doctor.Finding {
	var err error
	log.Source, err = client.Open(url, func(error) {})
	must.OK(t, err)
	log.Kinds = clients.All()
	if log.Now == nil {
		log.Now = time.Now
	}
	var report doctor.Report
	report.CheckLog(t.Context(), log)
	return report.Findings
}

// expect checks that the findings hold one complaint, which starts as want does
// up to its colon and mentions the rest, or none if want is empty. It returns
// each check's result.
func expect(t *testing.T, findings []doctor.Finding, want string) map[string]doctor.Result {
	t.Helper()
	results := map[string]doctor.Result{}
	var complaints []string
	for _, f := range findings {
		if results[f.Check] = f.Result; f.Result == doctor.Failed || f.Result == doctor.Warning {
			complaints = append(complaints, fmt.Sprintf("%s %s: %s", f.Check, f.Result, f.Detail))
			if f.Fix == "" {
				t.Errorf("%+v has no fix", f)
			}
		}
	}
	verdict, detail, _ := strings.Cut(want, ": ")
	if got := strings.Join(complaints, "\n"); len(complaints) != min(len(want), 1) || !strings.HasPrefix(got, verdict) || !strings.Contains(got, detail) {
		t.Errorf("the doctor found:\n%s\nwant only:\n%s", got, want)
	}
	return results
}

func TestAHealthyLogPassesEveryCheck(t *testing.T) {
	t.Parallel()
	stack, _ := started(t)
	trusted, err := policy.ForKeys(stack.Keys("demo")...)
	must.OK(t, err)
	// An idle log of this kind signs nothing new, and is none the worse a year on.
	later := func() time.Time { return time.Now().AddDate(1, 0, 0) }
	results := expect(t, examine(t, stack.LogURL("demo"), doctor.Options{Policy: trusted, RoundTrip: true, Now: later}), "")
	for check, result := range results {
		if result != doctor.OK {
			t.Errorf("%s is %s", check, result)
		}
	}
	if len(results) != 10 {
		t.Errorf("the checks were %v", results)
	}
}

func TestNothingIsAddedUnasked(t *testing.T) {
	t.Parallel()
	stack := start(t, "writers: anyone", nil)
	url := behind(t, stack, "POST .*", func(*logtest.Answer) { t.Error("the doctor posted") })
	expect(t, examine(t, url, doctor.Options{}), "")
}

func TestEachFaultOnTheWayIsNamed(t *testing.T) {
	t.Parallel()
	set := func(name, value string) func(*logtest.Answer) {
		return func(r *logtest.Answer) { r.Header.Set(name, value) }
	}
	drop := func(name string) func(*logtest.Answer) { return func(r *logtest.Answer) { r.Header.Del(name) } }
	status := func(code int) func(*logtest.Answer) { return func(r *logtest.Answer) { r.Status = code } }
	replace := func(old, with string) func(*logtest.Answer) {
		return func(r *logtest.Answer) { r.Body = regexp.MustCompile(old).ReplaceAll(r.Body, []byte(with)) }
	}
	const absent, allowOrigin = "tile/0/x.*", "Access-Control-Allow-Origin"
	var firstAsked sync.Map
	cdn := func(keep time.Duration) func(*logtest.Answer) {
		return func(r *logtest.Answer) {
			first, _ := firstAsked.LoadOrStore(keep, time.Now())
			r.Header.Set("Via", "1.1 cdn")
			if age := time.Since(first.(time.Time)); age < keep {
				r.Header.Set("Age", fmt.Sprint(int(age.Seconds())))
			}
		}
	}
	stack, earlier := started(t)

	// Several of these wait, so they all run at once, whatever -parallel is.
	var all sync.WaitGroup
	for _, c := range []struct {
		pattern string
		spoil   func(*logtest.Answer)
		want    string
	}{
		{"log.json", status(404), "log.json failed: has no log.json"},
		{"log.json", replace(`"bytes"`, `"novel"`), "log.json failed: novel"},
		{"checkpoint", status(404), "signature failed: 404"},
		{"checkpoint", replace("\n2\n", "\n3\n"), "signature failed: invalid"},
		{"entries/000.p/2", replace("two", "too"), "tiles failed: bad entry 1"},
		{"entries/000.*", status(404), "tiles failed: is missing"},
		{"status", status(404), "state failed: 404"},
		{"status", replace(`"parked":0`, `"parked":3`), "state warning: never logged: 3"},
		{"status", replace(`"missing_witnesses":\[\]`, `"missing_witnesses":["w1"]`), "state failed: lacks w1"},
		{"status", replace(`"behind_seconds":[0-9.]+`, `"behind_seconds":600`), "freshness failed: 10m0s"},
		{"checkpoint", func(r *logtest.Answer) { r.Body = earlier }, "freshness failed: still serves size 1"},
		{"checkpoint", set("Cache-Control", "max-age=1, s-maxage=60"), "cache headers failed: s-maxage=60"},
		{"checkpoint", drop("Cache-Control"), "cache headers failed: a second at most"},
		{"checkpoint", set("Age", "30"), "cache headers failed: for 30s"},
		{"checkpoint", set("Content-Type", "application/octet-stream"), "cache headers failed: Content-Type"},
		{"status", set("Cache-Control", "max-age=300"), "cache headers failed: write side"},
		{"tile/0/000.p/2", set("Cache-Control", "no-cache"), "cache headers warning: never change"},
		{absent, set("Cache-Control", "max-age=10"), "cached 404s failed: 10s"},
		{absent, cdn(time.Hour), "cached 404s failed: again after"},
		{absent, cdn(time.Second), ""},
		{absent, status(403), "cached 404s failed: 403"},
		{absent, status(200), "cached 404s failed: 200"},
		{"checkpoint", drop(allowOrigin), "read CORS failed: checkpoint"},
		{"checkpoint", func(r *logtest.Answer) { r.Header.Add(allowOrigin, "*") }, "read CORS failed: checkpoint"},
		{"tile/0/000.p/2", set(allowOrigin, "https://example.com"), "read CORS failed: tile/0/000"},
		{absent, drop(allowOrigin), "read CORS failed: the 404"},
		{"OPTIONS .*", status(403), "write CORS failed: preflight"},
		{"OPTIONS .*", set("Access-Control-Allow-Headers", "*"), "write CORS failed: may not send authorization"},
		{"GET .*/add", drop(allowOrigin), "write CORS failed: the 405"},
		{"add", drop("Access-Control-Expose-Headers"), "write CORS failed: location"},
	} {
		all.Go(func() {
			t.Run(c.want, func(t *testing.T) {
				expect(t, examine(t, behind(t, stack, c.pattern, c.spoil), doctor.Options{}), c.want)
			})
		})
	}
	all.Wait()
}

func TestBodiesThatAreCachedTooLongFailWhateverTheTilesSay(t *testing.T) {
	t.Parallel()
	stack := start(t, "kind: trail, writers: anyone, readers: anyone, erasers: "+privatetest.Members("privacy"), nil)
	stack.Post("demo/add", "one").Want(200)
	// An hour is too long for a body, and short enough for a tile to draw a warning.
	anHour := func(r *logtest.Answer) { r.Header.Set("Cache-Control", "max-age=3600") }
	for _, pattern := range []string{"body/.*", "(body|tile)/[0-9/.p-]*"} {
		expect(t, examine(t, behind(t, stack, pattern, anHour), doctor.Options{}), "cache headers failed: an erased one lingers")
	}
}

func TestBothSidesAreCheckedFromEitherURL(t *testing.T) {
	t.Parallel()
	stack, _ := started(t)
	var reads, writes string
	ready := make(chan struct{})
	writes = behind(t, stack, "log.json|checkpoint|tile/.*|OPTIONS .*", func(r *logtest.Answer) {
		<-ready
		if bytes.Contains(r.Body, []byte("monitoring_url")) {
			r.Status, r.Header = http.StatusTemporaryRedirect, http.Header{"Location": {reads + "/log.json"}}
		} else {
			r.Status = http.StatusTeapot
		}
	})
	reads = behind(t, stack, "log.json|status|add", func(r *logtest.Answer) {
		<-ready
		if !bytes.Contains(r.Body, []byte("monitoring_url")) {
			r.Status = http.StatusNotFound
		}
		for _, side := range []string{writes, reads} {
			r.Body = bytes.Replace(r.Body, []byte(`"`+stack.LogURL("demo")+`"`), []byte(`"`+side+`"`), 1)
		}
	})
	close(ready)
	for _, url := range []string{writes, reads} {
		expect(t, examine(t, url, doctor.Options{}), "write CORS failed: "+writes+"/add answers 418")
	}
}

func TestAWrongKeyFails(t *testing.T) {
	t.Parallel()
	_, other, err := note.GenerateKey(rand.Reader, origin)
	must.OK(t, err)
	trusted, err := policy.ForKeys(other)
	must.OK(t, err)
	expect(t, examine(t, start(t, "writers: anyone", nil).LogURL("demo"), doctor.Options{Policy: trusted}), "signature failed: no signature by")
}

func TestAHaltedLogSaysWhy(t *testing.T) {
	t.Parallel()
	stack, _ := started(t)
	stack.Stop()
	changed := logtest.Start(t, logtest.Options{Config: config("writers: anyone, dedup: false"), Store: stack.Store})
	expect(t, examine(t, behind(t, changed, "none", nil), doctor.Options{}), "state failed: dedup")
	changed.Stop()
	renamed := logtest.Start(t, logtest.Options{Config: strings.Replace(config("writers: anyone"), "demo:", "other:", 1), Store: stack.Store})
	expect(t, examine(t, renamed.LogURL("other"), doctor.Options{}), "log.json failed: is halted")
}

func TestOldSignaturesFailWhereTheLogShouldRenewThem(t *testing.T) {
	t.Parallel()
	witness := witnesstest.New("witness.example", checkpoint.Ed25519)
	witness.Trust(start(t, "writers: anyone", nil).Keys("demo")...)
	serverURL := must.Serve(t, witness.ServeHTTP)
	witnessed := start(t, "writers: anyone, witnesses: file", fmt.Appendf(nil, "witness w %s %s\nquorum w\n", witness.VerifierKey(), serverURL))
	roots := testca.New("doctor", time.Now()).RootPEM()
	ct := start(t, "writers: anyone, kind: ct, ct: {roots: file}", roots)
	frozen := start(t, "writers: anyone, kind: ct, ct: {roots: file}, frozen: true", roots)
	for _, c := range []struct {
		stack *logtest.Stack
		after time.Duration
		want  string
	}{
		{ct, 0, ""},
		{ct, 10 * time.Minute, "freshness failed: within 5m"},
		{ct, -time.Hour, "freshness warning: in the future"},
		{frozen, time.Hour, ""},
		{witnessed, 10 * time.Minute, ""},
		{witnessed, time.Hour, "freshness failed: within 30m"},
	} {
		expect(t, examine(t, c.stack.LogURL("demo"), doctor.Options{Now: func() time.Time { return time.Now().Add(c.after) }}), c.want)
	}
}

func TestTheRoundTripNeedsItsOwnEntryBack(t *testing.T) {
	t.Parallel()
	stack := start(t, fmt.Sprintf("writers: [{name: ci, token_sha256: %x}]", sha256.Sum256([]byte("secret"))), nil)
	writer := doctor.Options{RoundTrip: true, Token: "secret"}
	expect(t, examine(t, stack.LogURL("demo"), doctor.Options{RoundTrip: true}), "round trip failed: 401")
	expect(t, examine(t, stack.LogURL("demo"), writer), "")
	for answer, want := range map[string]string{"0": "another entry is there", "<html>": "not an index", "99": "can't be read back"} {
		expect(t, examine(t, behind(t, stack, "POST .*", func(r *logtest.Answer) { r.Body = []byte(answer) }), writer), "round trip failed: "+want)
	}
}
