package main

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func logOf(t *testing.T, kindName string, entries ...string) *indexedLog {
	l := newIndexedLog(t, kindName, func(i int64) []byte {
		if kindName == "events" {
			return indexedlog.Event(indexedlog.TimeOf(i), []byte(entries[i]))
		}
		return []byte(entries[i])
	}, int64(len(entries)))
	l.Fields = []string{"user", "tenant"}
	l.Index(l.Tree.N)
	return l
}

func TestOrdinaryEntriesAreFoundWithTheIndexAndWithout(t *testing.T) {
	t.Parallel()
	sum := strings.Repeat("ab", 32)
	l := logOf(t, "bytes", strings.ToUpper(sum)+" app1-v2.tar.gz\r\n", "SHA256 (./dist/b.zip) = "+sum+"\n"+strings.Repeat("cd", 32)+"  c.zip\n",
		`{"name":"ann"}`, `{"user":{"id":"ann"}}`, `{"user":"ann","note":"cut \ud83d"}`, "a plain line")
	for term, want := range map[string][]int64{
		"sha256=" + sum: {0, 1}, "name=app1-*": {0}, "name=b.zip": {1}, "name=c.zip": {1}, "name=ann": {2}, "user=ann": {3, 4}, "user.id=ann": {3},
	} {
		l.run("search", term).shows(0, want...)
		l.run("search", term, "--scan").shows(0, want...)
		l.run("tail", "--once", "--match", term).shows(0, want...)
	}
}

func TestThePublicSamplesOfSilentMissesAreFound(t *testing.T) {
	t.Parallel()
	field := must.Testdata(t, "field")
	s := logtest.Start(t, logtest.Options{
		Config: "logs: {sums: {origin: example.com/sums, writers: anyone, search: {fields: [user]}}, demo: {origin: example.com/demo, writers: anyone, kind: ct, ct: {roots: roots.pem}, search: {}}}",
		Files:  map[string][]byte{"roots.pem": must.Read(t, field, "names/roots.pem")},
	})
	on := func(log string) func(command string, args ...string) result {
		keys := "--key=" + scratchFile(t, "keys", strings.Join(s.Keys(log), "\n"))
		return func(command string, args ...string) result {
			if command != "add" {
				args = append(args, keys)
			}
			return kiln(t, append([]string{command, s.LogURL(log)}, args...)...)
		}
	}
	sums, certs := on("sums"), on("demo")
	sums("add", "--lines", field+"/shippers/half-surrogate.ndjson").prints()
	sums("search", "user=ann").shows(0, 0)
	sums("search", "user=bob").shows(0, 1)
	for i, name := range []string{"bsd", "crlf", "dotslash", "onespace", "upper"} {
		path, whole := field+"/checksums/"+name+".sums", int64(2+2*i)
		sums("add", path).prints()
		sums("add", "--lines", path).prints()
		sums("search", "name="+name+".zip", "sha256="+strings.ToLower(regexp.MustCompile(`[[:xdigit:]]{64}`).FindString(fileText(t, path)))).shows(0, whole, whole+1)
	}
	for _, name := range []string{"nul", "space", "twodots", "url", "wild", "utf8", "ip"} {
		certs("add", field+"/names/"+name+".pem").prints()
	}
	awaitIndex(t, s, 7)
	certs("search", "domain=example.com").shows(0, 0, 1, 2, 3, 4)
	certs("search", "domain=xn--bcher-kva.example").shows(0, 5)
	certs("search", "domain=shop.example.com").prints("4\t")
	certs("search", "ip=192.0.2.7").shows(0, 6)
	certs("search", "domain=192.0.2.7").says(3, "ip=192.0.2.7")
	certs("search", "domain=com").shows(3).says(3, "and perhaps more", "domain=*.com")
	certs("tail", "--once", "--match", "domain=com").shows(3).says(3, "domain=*.com")
}

func TestAQuestionTakesSeveralTermsAndPatterns(t *testing.T) {
	t.Parallel()
	l := logOf(t, "events", `{"user":"ann","tenant":"t1","action":"delete"}`, `{"user":"ann","tenant":"t2","action":"read"}`, `{"user":"a*","tenant":"t1"}`)
	l.run("search", "user=ann", "tenant=t1").shows(0, 0)
	l.run("search", "user=ann", "action=read").shows(0, 1)
	l.run("search", "user=a*").shows(0, 0, 1, 2).says(0, "Reading every entry", "pattern")
	l.run("search", `user=a\*`).shows(0, 2)
	l.run("search", "user=a*", "action=read").shows(1).says(1, `"action" isn't indexed`)
	if r := l.run("search", "user=a*", "tenant=t1", "writer=ci").shows(0, 0, 2); strings.Contains(r.stderr, "Reading") {
		t.Errorf("the index wasn't used: %s", r.stderr)
	}
	l.run("search", slices.Repeat([]string{"user=ann"}, 16)...).shows(2).says(2, "limit of 15")

	export := l.run("export", "user=ann", "tenant=t1").prints().stdout
	l.verify(export, "tenant=t1", "user=ann").shows(0, 0)
	l.verify(export, "user=ann").shows(1).says(1, "another question")
	l.verify(export, "user=a*", "tenant=t1").shows(2).says(2, "is a pattern")
	l.verify(l.run("export", `user=a\*`).stdout, `user=a\*`).shows(0, 2)
	l.run("export", "user=a*").shows(2).says(2, "is a pattern")
	l.run("export", "user=ann", "action=read").shows(1).says(1, `"action" isn't indexed`)
	l.run("export", "user=ann", "--since", "1d", "--time-field", "at").shows(2).says(2, "when entries were logged")
}

func TestACommonTermCostsOnlyThePagesOfARareOnesEntries(t *testing.T) {
	t.Parallel()
	const size = 16384
	l := newIndexedLog(t, "bytes", func(i int64) []byte {
		return fmt.Appendf(nil, `{"user":"u%d","tenant":"t%d"}`, i%(size/2), min(i%4, 1))
	}, size)
	l.Fields = []string{"user", "tenant"}
	l.Index(size)
	url, requests := l.serve(nil)
	kiln(t, "search", url, "tenant=t1", "user=u4", "--key", l.Key).shows(0)
	// The common term has six pages and more. There is a root, and a page for the rare one.
	if pages, bundles := requests("search/v2"), requests("tile/entries"); pages > 4 || bundles > 0 {
		t.Errorf("the search read %d files of the index, and %d bundles", pages, bundles)
	}
}

func TestAFieldOfTimeStandsInForTheLoggedTime(t *testing.T) {
	t.Parallel()
	l := logOf(t, "bytes", `{"user":"ann","at":"2026-07-01T01:00:00+02:00"}`, `{"user":"ann","at":"2026-07-01 00:00:00.0005Z"}`, `{"user":"ann","at":1782864001}`,
		`{"user":"ann","at":1782864000500}`, `{"user":"ann","at":1790812800.5}`, `{"user":"bob"}`, `{"user":"cy","at":"2026-07-02T00:00:00"}`)
	quarter := []string{"--time-field", "at", "--since", "2026-07-01T00:00:00.0001Z", "--until", "2026-10-01"}
	l.run("search", append(quarter, "user=ann")...).shows(0, 1, 2, 3).says(0, "with their at between")
	l.run("search", quarter...).shows(3, 1, 2, 3).says(3, "may be a match: 5, 6.")
	l.run("search", "user=ann", "--time-field", "at").shows(2).says(2, "needs a range of time")
	logOf(t, "events", "{}").run("search", "--time-field", "writer", "--since", "1d").shows(2).says(2, "holds no time")
}

func TestCSVKeepsEveryCellAsText(t *testing.T) {
	t.Parallel()
	l := logOf(t, "events", `{"user":"ann","a":"=1+1","b":["+x","=y","z;@q"],"time":-5}`, `{"user":"ann","a":" @cmd","b":"\tx,\"y\"\n\u001b","time":"\ud800"}`, "-user ann")
	const at, header = "2027-01-15T00:00:00.000Z", "index,time,writer,identity,"
	read := func(r result) string {
		return fmt.Sprintf("%q", must.Get(csv.NewReader(strings.NewReader(r.stdout)).ReadAll()))
	}
	flags := []string{"user=ann", "--csv", "--fields", "a, b,writer,time"}
	found := l.run("search", flags...).says(3)
	if want := fmt.Sprintf("%q", [][]string{
		strings.Split(header+"a,b,body.time", ","),
		{"0", at, "ci", "", "'=1+1", "'+x;' =y; z;'@q", "'-5"},
		{"1", at, "ci", "", "' @cmd", `\tx,"y"\n\x1b`, "(unreadable)"},
	}); read(found) != want {
		t.Errorf("the sheet is %s, want %s", read(found), want)
	}
	if verified := l.verify(l.run("export", "user=ann").stdout, flags...); verified.stdout != found.stdout {
		t.Errorf("the export's sheet is %s", verified.stdout)
	}
	if r := l.run("tail", "--once", "--from", "2", "--csv", "--match", "user=ann").says(3); r.stdout != header+"entry,undecided\n2,"+at+",ci,,'-user ann,true\n" {
		t.Errorf("tail's sheet is %s", r.stdout)
	}
	l.run("search", "user=bob", "--csv").printsExactly(header + "entry\n")
	l.run("search", "action=x", "--csv").shows(1)
	for _, flags := range [][]string{{"--csv", "--json"}, {"--fields", "a"}, {"--csv", "--fields", "a,,b"}, {"--csv", "--fields", "a=b"}} {
		l.run("search", append(flags, "user=ann")...).shows(2)
	}
}

func TestAnIndexOfVersion1HidesNothingWhileItIsBuiltAgain(t *testing.T) {
	t.Parallel()
	l := newIndexedLog(t, "bytes", func(i int64) []byte { return fmt.Appendf(nil, `{"user":{"id":"u%d"}}`, i%4096) }, 4096, 4200)
	l.Version = 1
	l.Index(4096, 4200)
	l.run("search", "user=u7").shows(0, 7, 4103).says(0, "Reading every entry", "earlier rules")
	l.verify(l.run("export", "user=u7").says(3, "earlier rules").stdout, "user=u7").shows(3, 7, 4103)
	l.run("audit").prints("its statement is true", "rules are of version 1")
	l.Version = 2
	l.Index(4096)
	l.run("search", "user=u7", "--verbose").shows(0, 7, 4103).says(0, "index of size 4096")
}

func TestADigestThatIsNotHexIsFoundWhereTheLogListsTheField(t *testing.T) {
	t.Parallel()
	url, key := startDemoLog(t, "writers: anyone, search: {fields: [sha256]}")
	kilnWith(t.Context(), t, `{"sha256":"Q83V"}`+"\n"+`{"sha256":"sha256:q83v"}`, "add", url, "--lines").prints()
	must.Eventually(t, "it has an index", func() bool { return logtest.At(t, url).Get("search/statement").Status == http.StatusOK })
	kiln(t, "search", url, "sha256=Q83V", "--key", key).says(0, "2 matches, complete")
	kiln(t, "search", url, "sha256=Q83V", "--key", key, "--scan").says(3, "2 matches, and perhaps more", "64 hex digits")
}
