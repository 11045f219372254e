package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const keysConfig = `logs:
  one: {origin: example.com/one, writers: anyone, interval: 2s, post_quantum: true}
  two: {origin: example.com/two, writers: anyone}
`

// keysOutput returns all that kiln keys writes, which must do as a file of keys.
func keysOutput(t *testing.T, args ...string) string {
	t.Helper()
	r := kiln(t, append([]string{"keys"}, args...)...).prints()
	return r.stdout + r.stderr
}

func keysReports(t *testing.T, args ...string) []admin.KeysReport {
	t.Helper()
	return must.Decode[struct{ Logs []admin.KeysReport }](t, []byte(keysOutput(t, append(args, "--json")...))).Logs
}

func TestKeysOfARunningFolderVerifyItsLogs(t *testing.T) {
	data := t.TempDir()
	db := backends.Folder(t, data)
	source := keys.Source{Seed: func(context.Context) ([]byte, error) { return keys.ReadSeed(filepath.Join(data, local.SeedPath)) }}
	must.OK(t, keys.WriteSeed(filepath.Join(data, local.SeedPath), keys.NewSeed()))
	configPath := scratchFile(t, "file", keysConfig)
	before := keysOutput(t, "--for-witness", "--config", configPath, "--data", data)

	stack := logtest.Start(t, logtest.Options{Config: keysConfig, Store: db.Store(), Keys: source})
	if after := keysOutput(t, "--for-witness", "--config", configPath, "--data", data); after != before {
		t.Errorf("before the logs ran:\n%s\nand after:\n%s", before, after)
	}
	one := stack.Keys("one")
	if want := "#   vkey " + one[0] + "\n#   origin example.com/one\n#   qpd 43200\n"; !strings.Contains(before, want) {
		t.Errorf("got\n%s\nwant in it\n%s", before, want)
	}
	kiln(t, "audit", stack.LogURL("one"), "--key", scratchFile(t, "file", keysOutput(t, "one", "--data", data))).prints()
	kiln(t, "audit", stack.LogURL("one"), "--key", scratchFile(t, "file", keysOutput(t, "two", "--data", data))).says(1)

	changed := scratchFile(t, "file", strings.Replace(keysConfig, "post_quantum: true", "keys: [{derived: 2}]", 1))
	for _, args := range [][]string{{"--data", data}, {"--data", data, "--config", changed}, {stack.LogURL("one")}} {
		if r := keysReports(t, args...)[0]; !slices.Equal(r.Keys, one) || !slices.Equal(r.WitnessKeys, one[:1]) {
			t.Errorf("%q: got %v, want the keys that the log signs with", args, r)
		}
	}
	if r := keysReports(t, stack.LogURL("one"), "--config", configPath)[0]; r.RequestsPerDay != 43200 {
		t.Errorf("a URL with its config gave the rate %d", r.RequestsPerDay)
	}
}

func TestKeysMakesNoSeed(t *testing.T) {
	data := filepath.Join(t.TempDir(), "typo")
	for _, args := range [][]string{nil, {"one"}, {"--config", scratchFile(t, "file", keysConfig)}} {
		kiln(t, append([]string{"keys", "--data", data}, args...)...).says(1, "kiln serve")
	}
	kiln(t, "keys", "../x", "--data", data, "--config", scratchFile(t, "file", keysConfig)).says(1, "no such log")
	if _, err := os.Stat(data); err == nil {
		t.Error("the data folder was made")
	}
}

func TestKeysLetsNoServerSlipInAKey(t *testing.T) {
	stack := logtest.Start(t, logtest.Options{Config: keysConfig})
	one, two := stack.Keys("one")[0], stack.Keys("two")[0]
	serve := func(format string, args ...any) string {
		return must.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, format, args...) })
	}
	for url, want := range map[string]string{
		serve(`{"origin": "example.com/one", "keys": [%q, %q]}`, one, two):                         "don't trust it",
		serve(`{"origin": "example.com/one", "keys": [%q]}`, one+"\n"+two):                         "damaged",
		serve(`{"origin": "example.com/one", "keys": [%q], "retired_keys": [%q]}`, one, two):       "don't trust it",
		serve(`{"origin": "example.com/one", "keys": [%q], "retired_keys": [%q]}`, one, "x\n"+two): "damaged",
		serve(`<html>`): "no log.json",
	} {
		kiln(t, "keys", url).says(1, want)
	}
}

func TestKeysPrintsWhatAWitnessNeedsOnlyIfWitnessedOrAsked(t *testing.T) {
	w := witnesstest.New("witness.example", checkpoint.Ed25519)
	policy := fmt.Appendf(nil, "witness w %s %s\nquorum none\n", w.VerifierKey(), must.Serve(t, w.ServeHTTP))
	config := strings.Replace(keysConfig, "post_quantum: true", "witnesses: policy", 1)
	stack := logtest.Start(t, logtest.Options{Config: config, Files: map[string][]byte{"policy": policy}})
	plain := stack.LogURL("two")
	kiln(t, "keys", plain).printsExactly("# " + plain + "\n" + stack.Keys("two")[0] + "\n")
	kiln(t, "keys", plain, "--for-witness").prints("#   vkey " + stack.Keys("two")[0])
	kiln(t, "keys", stack.LogURL("one")).prints("#   vkey " + stack.Keys("one")[0])

	// A log that is yet to start is witnessed if its config says so.
	dir := must.Dir(t, map[string][]byte{"logs.yaml": []byte(config), "policy": policy})
	must.OK(t, keys.WriteSeed(filepath.Join(dir, local.SeedPath), keys.NewSeed()))
	if got := keysOutput(t, "--config", filepath.Join(dir, "logs.yaml"), "--data", dir); strings.Count(got, "#   origin") != 1 || !strings.Contains(got, "#   origin example.com/one") {
		t.Errorf("want a witness's fields for the first log alone, and got\n%s", got)
	}
}
