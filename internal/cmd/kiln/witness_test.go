package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const witnessAlone = "witness:\n  name: example.com/witness\n  logs: logs.list\n"

func witnessConfig(t *testing.T, text, list string) string {
	return filepath.Join(must.Dir(t, map[string][]byte{"logs.yaml": []byte(text), "logs.list": []byte(list)}), "logs.yaml")
}

func TestCheckReadsAndPacksAWitnessesList(t *testing.T) {
	const demo = "logs: {demo: {origin: example.com/demo, writers: anyone}}\n"
	list, into := cosigntest.List(cosigntest.NewLog("example.com/demo")), t.TempDir()
	path := witnessConfig(t, witnessAlone, list)
	kiln(t, "check", "--config", path, "--pack", into).prints("and the witness example.com/witness, for 1 log\n", "about $5 more")
	if got := string(must.Read(t, into, "logs.list")); got != list {
		t.Errorf("the packed list is %q", got)
	}
	var report struct {
		Logs    []any
		Witness stack.WitnessSummary
	}
	if kiln(t, "check", "--config", path, "--json").decode(&report); report.Logs == nil || report.Witness != (stack.WitnessSummary{Name: "example.com/witness", Logs: 1}) {
		t.Errorf("got %+v", report)
	}
	private := strings.Replace(demo, "anyone", fmt.Sprintf(`anyone, readers: [{name: a, token_sha256: "%064d"}]`, 1), 1)
	kiln(t, "check", "--config", witnessConfig(t, private+witnessAlone, list)).says(0, `"demo" is private, and the witness will publish`)

	kiln(t, "check", "--config", witnessConfig(t, witnessAlone, "logs/v0\n\nqpd 1")).says(1, "logs.yaml:3: the witness has a mistake in its list: logs.list:3: ")
	for text, want := range map[string]string{
		"witness:":                       "the witness has no name",
		"witness: 1":                     "the witness must be a set of",
		"witnes: {}":                     `did you mean "witness"?`,
		"witness: {name: example.com/w}": "the witness has no logs",
		"witness: {name: example.com/w, logs: gone.list}":           "can't read its logs file",
		"witness: {name: 'https://example.com/w', logs: logs.list}": "has a scheme in its name",
		"witness: {name: my witness, logs: logs.list}":              "has a space",
		witnessAlone + "  key: a\n":                                 `unknown key "key"`,
		demo + "witness: {name: example.com/demo, logs: logs.list}": `has the origin of log "demo" as its name`,
	} {
		kiln(t, "check", "--config", witnessConfig(t, text, list)).says(1, want)
	}
}

func TestKeysPrintsAWitnessesKeysAndMakesNoSeed(t *testing.T) {
	path, data := witnessConfig(t, witnessAlone, "logs/v0"), t.TempDir()
	local := []string{"keys", "--witness", "--config", path, "--data", data}
	kiln(t, local...).says(1, "has no seed")
	must.OK(t, keys.WriteSeed(filepath.Join(data, "private/seed"), keys.NewSeed()))
	printed := kiln(t, local...).prints("# The witness example.com/witness", "\nexample.com/witness+").stdout
	kiln(t, "keys", "--config", path).says(1, "kiln keys --witness")
	kiln(t, append(local, "demo")...).says(2, "takes no log's name")
	kiln(t, "keys", "--witness", "--config", witnessConfig(t, demoConfig, "")).says(1, "has no `witness:`")

	site := startServe(t, "--config", path, "--data", data)
	prefix := site.field("prefix")
	for _, url := range []string{prefix, prefix + "/", strings.TrimSuffix(prefix, "/witness")} {
		kiln(t, "keys", "--witness", url).printsExactly(printed)
	}
	kiln(t, "keys", "--witness", prefix, "--json").prints(`"witness"`, site.field("cosigns"))
	kiln(t, "keys", "--witness", prefix+"/add-checkpoint").says(1, "gives no keys")
	liar := must.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name": "another", "keys": [%q]}`, site.field("cosigns"))
	})
	kiln(t, "keys", "--witness", liar).says(1, "don't trust it")
}

func TestDoctorChecksASiteWithOnlyAWitness(t *testing.T) {
	prefix := startServe(t, "--config", witnessConfig(t, witnessAlone, "logs/v0"), "--data", t.TempDir()).field("prefix")
	site := strings.TrimSuffix(prefix, "/witness")
	for _, url := range []string{site, site + "/", prefix, prefix + "/"} {
		kiln(t, "doctor", url).prints("ok       witness", "example.com/witness")
	}
	// A witness's answer passes for no check of a log.
	withLogs := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/logs" {
			fmt.Fprint(w, `{"logs": ["demo"]}`)
		} else {
			http.Redirect(w, r, site+r.URL.Path, http.StatusTemporaryRedirect)
		}
	})
	for _, args := range [][]string{{site + "/logs/witness"}, {site, "--round-trip"}, {withLogs}} {
		r := kiln(t, append([]string{"doctor"}, args...)...).says(1, "1 check failed")
		r.expect(1, r.stdout, []string{"FAILED   log.json"})
	}
	r := kiln(t, "doctor", must.Serve(t, http.NotFound)+"/witness").says(1, "1 check failed")
	r.expect(1, r.stdout, []string{"FAILED   witness", "gives no keys"})
}
