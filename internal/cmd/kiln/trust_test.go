package main

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestKeysOfSeveralOriginsAreRefusedUnlessOneIsPicked(t *testing.T) {
	t.Parallel()
	s := logtest.Start(t, logtest.Options{Config: keysConfig})
	one, two := s.Keys("one")[0], s.Keys("two")[0]
	url, file := s.LogURL("two"), scratchFile(t, "file", "hello")
	kiln(t, "add", url, file, "--proof").prints()
	both := scratchFile(t, "keys", keysOutput(t, s.LogURL("one"))+keysOutput(t, url))
	policyWith := func(urlOfOne, urlOfTwo string) string {
		return "--policy=" + scratchFile(t, "policy", fmt.Sprintf("log %s %s\nlog %s %s\nquorum none\n", one, urlOfOne, two, urlOfTwo))
	}

	commands := map[string][]string{
		"add": {url, file, "--proof"}, "get": {url, "0"}, "prove": {url, file}, "verify": {file}, "audit": {url}, "tail": {url, "--once"},
		"search": {url, "name=a"}, "export": {url, "name=a"}, "setup": {url}, "doctor": {url}, "bench": {url}, "copy": {url, t.TempDir()},
		"erase": {url, "0", "--reason", "r"},
	}
	for _, cmd := range newRootCommand().Commands() {
		if cmd.Flag("policy") == nil {
			continue
		}
		for _, trust := range [][]string{{"--key", both}, {"--key", one, "--key", two}, {policyWith("", "")}} {
			kiln(t, slices.Concat([]string{cmd.Name()}, commands[cmd.Name()], trust)...).shows(2).says(2, `"example.com/one", "example.com/two"`, "--origin")
		}
	}

	for _, line := range [][]string{{"audit", url, "--key", both}, {"verify", file, "--key", both}} {
		kiln(t, append(line, "--origin", "example.com/two")...).prints("example.com/two")
		kiln(t, append(line, "--origin", "example.com/one")...).says(1, "the right log")
		kiln(t, append(line, "--origin", "example.com/three")...).says(2, "none of them")
	}
	kiln(t, "audit", url, policyWith("", url+"/")).prints("example.com/two")
	// The server shows the second log where the policy has the first.
	kiln(t, "audit", url, policyWith(url, "")).says(1, "no signature by")
	kiln(t, "audit", url, policyWith(url, url)).says(2, "--origin")
}

func TestAURLPicksTheKeyThatIsNamedForIt(t *testing.T) {
	t.Parallel()
	var s *logtest.Stack
	served := "a"
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.LogURL(served)+strings.TrimPrefix(r.URL.Path, "/a"), http.StatusFound)
	})
	host := strings.TrimPrefix(url, "http://")
	s = logtest.Start(t, logtest.Options{Config: fmt.Sprintf("logs: {a: {origin: '%s/a', writers: anyone}, b: {origin: '%[1]s/b', writers: anyone}}", host)})
	audit := []string{"audit", url + "/a/", "--key", s.Keys("a")[0], "--key", s.Keys("b")[0]}
	kiln(t, audit...).prints(host + "/a")
	served = "b"
	kiln(t, audit...).says(1, "no signature by")
}

func TestANewKeyFilePassesOldFilesAndNoLiveLogOfARetiredKey(t *testing.T) {
	t.Parallel()
	config := func(keys string) string {
		return "logs: {demo: {origin: example.com/demo, kind: events, writers: anyone, search: {fields: [user]}, keys: " + keys + "}}"
	}
	s := logtest.Start(t, logtest.Options{Config: config("[{derived: 1}]")})
	url, old, dir := s.LogURL("demo"), s.Keys("demo")[0], t.TempDir()
	file := scratchFile(t, "event", `{"user":"ann"}`)
	kiln(t, "add", url, file, "--proof").prints()
	awaitIndex(t, s, 1)
	export := scratchFile(t, "export", kiln(t, "export", url, "user=ann", "--key", old).prints().stdout)
	kiln(t, "search", url, "user=ann", "--key", old, "--save-statement", dir+"/statement").prints()
	kiln(t, "audit", url, "--key", old, "--state", dir+"/audit").prints()
	kiln(t, "tail", url, "--key", old, "--state", dir+"/tail", "--once").prints()
	kiln(t, "copy", url, dir+"/copy", "--key", old).prints()

	for i, keys := range []string{"[{derived: 1}, {derived: 2}]", "[{derived: 1, retired: true}, {derived: 2}]"} {
		s.Options.Config = config(keys)
		s = s.Restart()
		kilnWith(t.Context(), t, fmt.Sprint(i), "add", s.LogURL("demo")).prints()
	}
	awaitIndex(t, s, 3)
	url = s.LogURL("demo")
	text := keysOutput(t, url)
	keys, current := scratchFile(t, "keys", text), keysReports(t, url)[0].Keys[0]

	// Whoever has the old key runs a log under the same origin.
	thief := logtest.Start(t, logtest.Options{Config: config("[{derived: 1}]")}).LogURL("demo")
	kiln(t, "add", thief, file).prints()
	for _, trust := range [][]string{
		{"--key", keys}, {"--key", old, "--key", keys}, {"--key", keys, "--key", old},
		{"--key", scratchFile(t, "log.json", string(s.Get("demo/log.json").Body))},
	} {
		run := func(args ...string) result { return kiln(t, append(args, trust...)...) }
		run("verify", file).prints("Verified", "retired    "+checkpoint.ShortKey(old))
		run("verify", file, "--json").prints(`"retired_signers":["` + old)
		run("verify", "--export", export, "user=ann").shows(0, 0).says(0, "retired    "+checkpoint.ShortKey(old))
		for _, line := range [][]string{
			{"audit", thief}, {"get", thief, "0"}, {"tail", thief, "--once"}, {"search", thief, "user=ann"}, {"export", thief, "user=ann"},
			{"prove", thief, file}, {"add", thief, file, "--proof"}, {"copy", thief, t.TempDir()},
		} {
			run(line...).shows(1).says(1, "retired", checkpoint.ShortKey(old))
		}
		run("doctor", thief).says(1, "failed")
	}
	kiln(t, "audit", url, "--key", keys, "--state", dir+"/audit").prints("2 new entries")
	kiln(t, "audit", url, "--key", keys, "--export", export, "--statement", dir+"/statement").prints("export: its statement is true", "statement: its statement is true")
	kiln(t, "tail", url, "--key", keys, "--state", dir+"/tail", "--once").shows(0, 1, 2)
	kiln(t, "copy", url, dir+"/copy", "--key", keys).prints("2 new entries")
	fresh := scratchFile(t, "proof", kiln(t, "prove", url, file, "--key", keys).prints().stdout)
	if r := kiln(t, "verify", file, "--proof", fresh, "--key", keys).prints(); strings.Contains(r.stdout, "retired") {
		t.Errorf("a proof by the current key gave:\n%s", r.stdout)
	}

	// Nor does a retired key's statement count beside a checkpoint of the current key.
	mixed := indexedlog.WithLine(kiln(t, "export", url, "user=ann", "--key", keys).stdout, "statement", must.Read(t, dir, "statement"))
	kilnWith(t.Context(), t, mixed, "verify", "--export", "-", "user=ann", "--key", keys).shows(1).says(1, "isn't signed by the log's key")

	// A key that someone has commented out is not trusted for anything.
	for _, prefix := range []string{"# ", "# retired: "} {
		kiln(t, "verify", file, "--key", scratchFile(t, "keys", current+"\n"+prefix+old)).says(1, "no signature by")
	}
}

func TestSetupKeepsTheRetiredKeysOfAKeyFileForOldBundles(t *testing.T) {
	t.Parallel()
	s := startRekor(t, "writers: anyone, keys: [{derived: 1}, {derived: 2}]")
	old := s.Keys("sigs")[0]
	s.Options.Config = strings.Replace(s.Options.Config, "{derived: 1}", "{derived: 1, retired: true}", 1)
	url := s.Restart().LogURL("sigs")
	kiln(t, "setup", url, "--dir", t.TempDir(), "--key", scratchFile(t, "keys", keysOutput(t, url))).prints(checkpoint.ShortKey(old)).hides("warning")
}

func TestAnErrorNamesOnlyKeysThatExist(t *testing.T) {
	t.Parallel()
	events, eventsKey := startDemoLog(t, openEvents)
	s := logtest.Start(t, logtest.Options{Config: "logs: {demo: {origin: example.com/demo, writers: anyone, keys: [{derived: 2}]}}"})
	other := s.Keys("demo")[0]
	r := kiln(t, "audit", events, "--key", other).says(1, "no signature by")
	named := regexp.MustCompile(`example.com/demo\+[0-9a-f]{8}`).FindAllString(r.stderr, -1)
	if want := []string{checkpoint.ShortKey(other), checkpoint.ShortKey(eventsKey)}; !slices.Equal(named, want) {
		t.Errorf("the error names %q, want %q", named, want)
	}
}
