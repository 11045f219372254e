package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTheLineAfterAHoleIsLogged(t *testing.T) {
	t.Parallel()
	log, key := startDemoLog(t, noDedup)
	// The hole is longer than any line may be.
	file := scratchFile(t, "in", strings.Repeat("\x00", 1<<20)+"a\nb\n\x00\x00c\n")
	add := []string{"add", log, "--lines", "--state", file + ".state", file}
	kiln(t, add...).printsExactly("0\n1\n2\n")
	must.Write(t, file, fileText(t, file)+"d\n")
	kiln(t, add...).printsExactly("3\n")
	wantLines(t, log, key, "a\nb\nc\nd\n")
	must.Write(t, file, strings.Replace(fileText(t, file), "a", "A", 1))
	kiln(t, add...).says(1, "another input")
	t.Run("in a file from the field", func(t *testing.T) {
		kiln(t, "add", log, "--lines", must.Testdata(t, "field/shippers/copytruncate.log")).printsExactly("4\n5\n")
		kiln(t, "get", log, "4", "--key", key).printsExactly(`{"user":"ann"}`)
	})
}

func TestAStateThatSkippedTheLineAfterAHoleStillResumes(t *testing.T) {
	t.Parallel()
	log, key := startDemoLog(t, noDedup)
	// Any bad line leaves the same state.
	file := scratchFile(t, "in", "a\x00\nb\n")
	add := []string{"add", log, "--lines", "--skip-bad", "--state", file + ".state", file}
	kiln(t, add...).printsExactly("0\n")
	for i, more := range []string{"c\n", "c\n\x00d\n", "c\n\x00d\ne\n"} {
		must.Write(t, file, "\x00a\nb\n"+more)
		kiln(t, add...).printsExactly(fmt.Sprintln(i + 1))
	}
	wantLines(t, log, key, "b\nc\nd\ne\n")

	// The first lines to be added may follow a hole too.
	file = scratchFile(t, "in", "f\x00\ng\n")
	add = []string{"add", log, "--lines", "--skip-bad", "--state", file + ".state", file}
	kiln(t, add...).printsExactly("4\n")
	for i, more := range []string{"\x00h\n", "\x00h\ni\n"} {
		must.Write(t, file, "\x00f\ng\n"+more)
		kiln(t, add...).printsExactly(fmt.Sprintln(i + 5))
	}
}

func TestAddSaysThatItsLinesAreOneDocumentBeforeItLogsThem(t *testing.T) {
	t.Parallel()
	log, _ := startDemoLog(t, noDedup)
	for input, warned := range map[string]bool{
		"{\n  \"user\": \"ann\"\n}\n":                                 true,
		"\ufeff\r\n[{\"a\": 1},\r\n {\"a\": 2}]":                      true,
		"[\n" + strings.Repeat("  \"a long list\",\n", 20_000) + "1]": true,
		"{\"a\": 1}\n{\"a\": 2}\n":                                    false,
		"[INFO] started\n[WARN] stopped\n":                            false,
		"{ not JSON\n}\n":                                             false,
		"{\"cut\": \"short\n{\"a\": 2}\n":                             false,
	} {
		r := kiln(t, "add", log, "--lines", scratchFile(t, "in", input)).prints()
		if strings.Contains(r.stderr, "in is JSON that is spread over several lines") != warned {
			t.Errorf("for %.40q it says %q", input, r.stderr)
		}
	}
	refusing := behind(t, log, "add-batch", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
	kilnWith(t.Context(), t, "{\n}\n", "add", refusing, "--lines").says(1, "several lines")
}

func TestSearchIsUndecidedOnAPlaceholderAndFindsWhatShippersSent(t *testing.T) {
	t.Parallel()
	s := logtest.Start(t, logtest.Options{Config: "logs: {a: {origin: example.com/a, kind: trail, writers: anyone, readers: anyone, max_entry_bytes: 1000, search: {fields: [user, attributes.user]}}}"})
	l := testTrail{Stack: s, t: t, url: s.LogURL("a"), key: s.Keys("a")[0]}
	l.Post("a/ingest", `[{"user":"ann"}]`).Want(http.StatusAccepted)
	l.Post("a/v1/logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"attributes":[{"key":"user","value":{"stringValue":"bob"}}]}]}]}]}`, logtest.JSON).Want(http.StatusOK)
	l.awaitIndex(2)
	l.kiln("search", "user=ann").shows(0, 0)
	l.kiln("search", "attributes.user=bob").shows(0, 1)

	// Neither the field nor its value is in the part that is kept.
	l.Post("a/ingest", `{"note":"`+strings.Repeat("x", 1000)+`","user":"cy"}`).Want(http.StatusAccepted, `"placeholders":1`)
	l.awaitIndex(3)
	for _, term := range []string{"user=cy", "attributes.user=cy", "name=a.zip"} {
		l.kiln("search", term).says(3, "undecided")
	}
	l.kiln("audit").prints()
}
