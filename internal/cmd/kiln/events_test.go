package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

const openEvents = "kind: events, writers: anyone"

// startEventsLog returns a log with the writers ci and intern, whose names are their tokens.
func startEventsLog(t *testing.T) (url, key string, as func(name string) string) {
	url, key = startDemoLog(t, fmt.Sprintf("kind: events, writers: [{name: ci, token_sha256: %x}, {name: intern, token_sha256: %x}]",
		sha256.Sum256([]byte("ci")), sha256.Sum256([]byte("intern"))))
	return url, key, func(name string) string { return "--token-file=" + scratchFile(t, "token", name) }
}

// signEvents signs a folder's checkpoint as an events log's, and returns the key.
func signEvents(t *testing.T, l *folderlog.Log) string {
	c, env := logtest.Setup(t, logtest.Options{Config: logtest.Demo})
	key := must.Get(env.Keys.Open(t.Context(), folderlog.Origin, c.Logs[0].Keys[0]))
	signer := must.Get(checkpoint.NewSigner(folderlog.Origin, key))
	l.Write("checkpoint", must.Get(checkpoint.Sign(t.Context(), checkpoint.Checkpoint{Origin: folderlog.Origin, Tree: l.Tree}, 1, []checkpoint.Signer{signer, signer.OfKind("events")})))
	return signer.VerifierKey()
}

func TestVerifyTellsWhoLoggedAFileAndFailsOnAnyOther(t *testing.T) {
	t.Parallel()
	log, key, as := startEventsLog(t)
	ours, theirs, notes := scratchFile(t, "app.tgz", "good"), scratchFile(t, "app.tgz", "bad"), scratchFile(t, "notes", "writer ci\n\nhello")
	kiln(t, "add", log, as("ci"), "--digest", "--proof", "--key", key, ours).printsExactly("0\n")
	kiln(t, "add", log, as("intern"), "--digest", "--proof", theirs).printsExactly("1\n")
	kiln(t, "add", log, as("intern"), "--proof", notes).printsExactly("2\n")
	verify := func(file string, more ...string) result {
		return kiln(t, append([]string{"verify", file, "--key", key}, more...)...)
	}
	verify(ours, "--writer", "ci", "--name", "app.tgz").prints("writer     ci\n", "time       "+time.Now().UTC().Format("2006"))
	verify(ours, "--json").prints(`"writer":"ci"`, `"time":"`, `"logged_as":"app.tgz"`)
	verify(scratchFile(t, "renamed", "good"), "--proof", ours+proofSuffix, "--name", "app.tgz").prints()
	verify(theirs, "--writer", "ci", "--writer", "intern").prints("writer     intern\n")
	verify(notes).prints("writer     intern\n")
	for _, r := range []result{
		verify(theirs, "--writer", "ci").says(1, `its writer is "intern"`),
		verify(notes, "--writer", "ci").says(1, `its writer is "intern"`),
		verify(ours, "--writer", "c").says(1, `its writer is "ci"`),
		verify(ours, "--name", "app").says(1, `its name is "app.tgz"`),
		verify(notes, "--name", "notes").says(1, "with no name"),
		verify(ours, "--identity", "https://example.com ci").says(1, "no identity"),
		verify(ours, "--identity", "ci").says(2, "the issuer, a space"),
		verify(ours, "--writer", "").says(2, "can't be empty"),
		verify(theirs, "--proof", ours+proofSuffix).says(1, "not the file that was logged"),
	} {
		if r.stdout != "" {
			t.Errorf("kiln %q printed %q", r.args, r.stdout)
		}
	}

	// The extra line is unsigned, and the body is the writer's own.
	genuine := must.Get(client.ParseProof(must.Read(t, notes+proofSuffix)))
	for extra, file := range map[string]string{
		strings.Replace(string(genuine.Extra), "intern", "ci", 1): notes,
		string(genuine.Extra) + "writer ci\n\n":                   scratchFile(t, "rest", "hello"),
		"":                                                        notes,
	} {
		forged := genuine
		forged.Extra = []byte(extra)
		verify(file, "--proof", scratchFile(t, "proof", string(forged.Text()))).says(1, "the proof")
	}

	// Every way to a proof gives one that verifies.
	kilnWith(t.Context(), t, "later", "add", log, as("ci")).prints()
	served := logtest.At(t, log).Post("add?proof=1", "writer ci\n\nhello", "Authorization: Bearer intern").Want(http.StatusOK)
	verify(notes, "--writer", "intern", "--proof", scratchFile(t, "proof", string(served))).prints("index      4\n")
	for _, c := range [][]string{{notes, notes}, {notes, "--index", "2", "--key", key}, {theirs, theirs, "--digest"}, {theirs, "--index", "1"}} {
		proof := kiln(t, append([]string{"prove", log}, c[1:]...)...).prints().stdout
		verify(c[0], "--writer", "intern", "--proof", scratchFile(t, "proof", proof)).prints()
	}
	kiln(t, "prove", log, notes, "--key", key, "--json").prints(`"writer":"intern"`, `"index":2`)
	kiln(t, "prove", log, scratchFile(t, "near", "later\n")).says(1, "final newline", "index 3")
}

func TestANameHasEscapesOnlyWhereItsLineSaysSo(t *testing.T) {
	t.Parallel()
	log, key, as := startEventsLog(t)
	file, line := scratchFile(t, "app", "good"), fmt.Sprintf("%x  a\\nb\n", sha256.Sum256([]byte("good")))
	for i, c := range []struct{ line, name, other string }{{line, `a\nb`, "a\nb"}, {`\` + line, "a\nb", `a\nb`}} {
		kilnWith(t.Context(), t, c.line, "add", log, as("ci")).prints()
		proof := scratchFile(t, "proof", kiln(t, "prove", log, "--index", fmt.Sprint(i)).prints().stdout)
		kiln(t, "verify", file, "--proof", proof, "--key", key, "--name", c.name).prints()
		kiln(t, "verify", file, "--proof", proof, "--key", key, "--name", c.other).says(1, "its name is")
	}
}

func TestAnEventsTextInABytesLogNamesNoWriter(t *testing.T) {
	t.Parallel()
	const header = "kiln-event/v1\ntime 2027-01-15T09:30:00.123Z\nwriter ci\n\n"
	// The two logs have one origin and one key.
	genuine, key := startDemoLog(t, openEvents)
	log, _ := startDemoLog(t, "writers: anyone")
	whole, body := scratchFile(t, "whole", header+"body"), scratchFile(t, "body", "body")
	kiln(t, "add", genuine, body).prints()
	kiln(t, "add", log, "--proof", whole).prints()
	kiln(t, "add", log, "--proof", "--digest", body).prints()
	kiln(t, "verify", body, "--key", key, "--name", "body").prints()
	kiln(t, "verify", body, "--key", key, "--name", "other").says(1, `its name is "body"`)
	kiln(t, "verify", whole, "--key", key, "--writer", "ci").says(1, "doesn't show who")

	proof := must.Get(client.ParseProof(must.Read(t, whole+proofSuffix)))
	proof.Extra = []byte(header)
	verify := func() result {
		return kiln(t, "verify", body, "--key", key, "--writer", "ci", "--proof", scratchFile(t, "proof", string(proof.Text())))
	}
	verify().says(1, "hasn't signed")
	lines := strings.SplitAfter(string(logtest.At(t, genuine).Get("checkpoint").Body), "\n")
	proof.Checkpoint = append(proof.Checkpoint, lines[len(lines)-2]...)
	verify().says(1, "signs the log's kind is invalid")

	lying := behind(t, log, "log.json", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprintf(w, `{"kind":"events","origin":"example.com/demo","keys":[%q]}`, key)
	})
	kiln(t, "get", lying, "0", "--key", key).printsExactly(header+"body").says(0, "hasn't signed")
	for _, line := range [][]string{{"tail", lying, "--once", "--key", key}, {"get", lying, "0", "--key", key}, {"prove", lying, "--index", "0"}} {
		if out := kiln(t, append(line, "--json")...).prints().stdout; strings.Contains(out, `"writer":`) {
			t.Errorf("kiln %s printed %s", line[0], out)
		}
	}
	r := kiln(t, "doctor", lying)
	r.expect(1, r.stdout, []string{"isn't signed as that"})
}

func TestCommandsShowAnEventsBodyWithWhoAndWhen(t *testing.T) {
	t.Parallel()
	log, key, as := startEventsLog(t)
	type report struct {
		Time, Writer, Text string
		LeafHash           string `json:"leaf_hash"`
	}
	var added, got report
	kilnWith(t.Context(), t, "a\tb", "add", log, as("ci"), "--json").decode(&added)
	kiln(t, "get", log, "0", "--key", key, "--json").decode(&got)
	leaf := tlog.RecordHash([]byte("kiln-event/v1\ntime " + added.Time + "\nwriter ci\n\na\tb"))
	if want := (report{added.Time, "ci", "a\tb", fmt.Sprintf("%x", leaf[:])}); got != want || added.LeafHash != want.LeafHash || added.Writer != "ci" {
		t.Errorf("add gave %+v and get %+v, want %+v", added, got, want)
	}
	// The key's word is enough, with no log.json.
	bare := behind(t, log, "log.json", func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	kiln(t, "get", bare, "0", "--key", key).printsExactly("a\tb").says(0, "writer     ci", added.Time)
	kiln(t, "tail", log, "--key", key, "--once").printsExactly("0\t" + added.Time + "\tci\t\ta\tb\n")
	kiln(t, "doctor", log, "--key", key, "--round-trip", as("ci")).prints("read back verified")
	for _, batch := range []string{"1", "10"} {
		kiln(t, "bench", log, "--key", key, as("ci"), "--batch", batch, "--clients", "2", "--warmup", "0", "--duration", "200ms").prints("verified")
	}
	kiln(t, "audit", log, "--key", key).prints("OK")
	kiln(t, "add", log, as("ci"), scratchFile(t, "large", strings.Repeat("x", 64_001))).says(1, "limit of 64000")
}

func TestBatchesLeaveRoomForTheirHeaders(t *testing.T) {
	t.Parallel()
	log, _ := startDemoLog(t, fmt.Sprintf("kind: events, writers: [{name: %s, token_sha256: %x}]", strings.Repeat("n", 128), sha256.Sum256([]byte("t"))))
	file := scratchFile(t, "in", strings.Repeat(strings.Repeat("x", 500)+"\n", 20_000))
	kiln(t, "add", log, "--lines", "--token-file", scratchFile(t, "token", "t"), file).printsExactly(numbers(0, 20_000))
}

func TestAStateLogsNoEventTwice(t *testing.T) {
	t.Parallel()
	for _, keyCounts := range []bool{true, false} {
		log, key := startDemoLog(t, openEvents)
		file := scratchFile(t, "in", "a\na\n")
		add := []string{"add", log, "--lines", "--state", file + ".state", file}
		if cutShort(t, log, file+".state", 1, true, file); !keyCounts {
			must.Write(t, file+".state", regexp.MustCompile(`"sent": "\d{4}`).ReplaceAllString(fileText(t, file+".state"), `"sent": "2001`))
			kiln(t, add...).says(1, "29 days")
			kiln(t, append(add, "--in-doubt", "skip")...).printsExactly("")
		} else {
			kiln(t, add...).printsExactly("0\n1\n")
		}
		must.Write(t, file, "a\na\nb\n")
		kiln(t, add...).printsExactly("2\n")
		kiln(t, add...).printsExactly("")
		kiln(t, "audit", log, "--key", key).prints("checked 3 entries")
	}
}

func TestAuditFindsATimeThatGoesBack(t *testing.T) {
	t.Parallel()
	for _, bad := range []int64{7, 256} {
		event := func(index int64) []byte {
			if index >= bad {
				index -= 2
			}
			return fmt.Appendf(nil, "kiln-event/v1\ntime 2027-01-15T09:30:00.%03dZ\n\nbody", index)
		}
		l, state := folderlog.New(t).Grow(bad, event), t.TempDir()+"/state"
		key := signEvents(t, l)
		kiln(t, "audit", l.Dir, "--key", key, "--state", state).prints("OK")
		signEvents(t, l.Grow(bad+3, event))
		want := fmt.Sprint("bad entry ", bad, " ")
		kiln(t, "audit", l.Dir, "--key", key).says(1, want, "goes back")
		kiln(t, "audit", l.Dir, "--key", key, "--state", state).says(1, want, "goes back")
		kiln(t, "audit", l.Dir, "--key", key, "--from", fmt.Sprint(bad)).prints("OK")

		lines := strings.SplitAfter(string(l.Read("checkpoint")), "\n")
		l.Write("checkpoint", []byte(strings.Join(lines[:len(lines)-2], "")))
		kiln(t, "audit", l.Dir, "--key", key, "--state", state).says(1, "no longer says so")
	}
	l := folderlog.New(t).Grow(1, folderlog.Numbered)
	kiln(t, "audit", l.Dir, "--key", signEvents(t, l)).says(1, "bad entry 0", "header of an event")
}

func TestVerifyRequiresAWholeIdentity(t *testing.T) {
	t.Parallel()
	issuer := oidctest.Start(t)
	log, key := startDemoLog(t, fmt.Sprintf("kind: events, writers: [{name: ci, oidc: {issuer: %q, claims: {team: a}}}]", issuer.URL))
	file, token := scratchFile(t, "app", "good"), issuer.Token("example.com/demo", oidctest.Claims{"team": "a", "sub": "repo:acme/app"})
	kiln(t, "add", log, "--digest", "--proof", "--token-file", scratchFile(t, "token", token), file).prints()
	identity := issuer.URL + " repo:acme/app"
	kiln(t, "verify", file, "--key", key, "--writer", "ci", "--identity", identity).prints("identity   " + identity + "\n")
	for _, other := range []string{issuer.URL + " repo:acme/ap", issuer.URL + ` repo:acme/\*`, issuer.URL + " repo:other/*", "https://example.com repo:acme/app"} {
		kiln(t, "verify", file, "--key", key, "--identity", other).says(1, "its identity is")
	}
	kiln(t, "verify", file, "--key", key, "--identity", issuer.URL+" repo:acme/*", "--name", "a*p").prints()
	kiln(t, "verify", file, "--key", key, "--name", "b*").says(1, "its name is")
	kiln(t, "tail", log, "--key", key, "--once", "--match", "identity=* repo:acme/*").prints("\tci\t" + identity + "\t")
}
