//go:build e2e

package explorer_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

const (
	openEvents = open + ", kind: events"
	// madeUp is an event's text that no log wrote.
	madeUp = "kiln-event/v1\ntime 2020-02-02T02:02:02.020Z\nwriter mallory\n\nmade up"
)

// member returns a writer or a reader whose token is its name and "-token".
func member(name string) string {
	return fmt.Sprintf("{name: %s, token_sha256: %x}", name, sha256.Sum256([]byte(name+"-token")))
}

func bearer(token string) string { return "Authorization: Bearer " + token }

// cutKindLine returns a note of one key less its last line, and that line's bytes.
func cutKindLine(note []byte) (rest, line []byte) {
	rest = note[:bytes.LastIndex(note, []byte("— "))]
	return rest, must.Get(base64.StdEncoding.DecodeString(strings.Fields(string(note[len(rest):]))[2]))
}

func (b *tab) seeNoAttribution() {
	b.t.Helper()
	b.see("#entry pre", "kiln-event/v1")
	b.see("#entries", "kiln-event/v1")
	b.lack("#entry", "the log's word")
	if shown := b.text("#attribution, #entries .event"); shown != "" {
		b.t.Errorf("the page attributes an entry: %s", shown)
	}
}

func TestEventsShowWhoAndWhenAndTheirProofsPassVerify(t *testing.T) {
	t.Parallel()
	issuer := oidctest.Start(t)
	s := start(t, fmt.Sprintf("kind: events, writers: [%s, {name: ci, oidc: {issuer: %q, claims: {team: a}}}]", member("app"), issuer.URL), nil)
	const subject = "<b>repo</b> \u202eacme"
	release := bytes.Repeat([]byte("r"), 64_001)
	s.stack.Post("add", madeUp, bearer(issuer.Token(origin, oidctest.Claims{"team": "a", "sub": subject}))).Gives("0")
	stamped := strings.Split(string(s.get("tile/entries/000.p/1")), "\n")[1][len("time "):]

	b := visit(t, s.url)
	b.verified(0)
	b.see("#attribution", stamped, "ci", issuer.URL+" <b>repo</b> U+202Eacme")
	b.lack("#attribution", "mallory")
	b.see("#entries .quiet", stamped+" · ci · "+issuer.URL)
	b.see("#signers", "says that this is an events log")
	b.until(`document.querySelectorAll("#signers li").length === 1`)
	files := map[string][]byte{
		"body": b.download("Download entry", "entry-0"), "body.tlog-proof": b.download("Download proof", "entry-0.tlog-proof"),
		"app.tar": release, "log.vkey": []byte(s.key()),
	}
	if string(files["body"]) != madeUp {
		t.Errorf("the entry was saved as %q, want its body", files["body"])
	}

	b.submit("Add", "deployed", "needs a writer token")
	b.paste("#token", "app-token")
	b.press("Add")
	b.see("#outcome", "Logged as entry 1")
	b.see("#attribution", "app")
	b.lack("#attribution", "IDENTITY")
	b.submit("Add", string(release), "64,001 bytes", "64,000 bytes at most")
	b.submit("Find", "deployed\n", "Found: entry 1, without its last newline")
	b.submit("Find", "made up", "Not found", "whole log of 2 entries")

	b.drop("app.tar", release)
	b.see("#outcome", "Not found")
	b.press("Add")
	b.see("#outcome", "Logged as entry 2")
	b.press("Find")
	b.see("#outcome", "Found: entry 2, as its SHA-256 and name")
	b.see("#entries", fmt.Sprintf("%.4x… app.tar", sha256.Sum256(release)))
	b.verified(2)
	b.photograph("events")
	files["renamed"], files["renamed.tlog-proof"] = release, b.download("Download proof", "entry-2.tlog-proof")

	binary, dir := logtest.Build(t), must.Dir(t, files)
	for _, args := range [][]string{
		{"body", "--writer", "ci", "--identity", issuer.URL + " " + subject},
		{"renamed", "--writer", "app", "--name", "app.tar"},
	} {
		verify := exec.Command(binary, append([]string{"verify", "--key", "log.vkey"}, args...)...)
		verify.Dir = dir
		logtest.Output(t, verify)
	}
}

func TestAnEventsTextInABytesLogIsPlainBytesWhateverThePageWasTold(t *testing.T) {
	t.Parallel()
	s := start(t, open, nil)
	s.add(madeUp)
	b := visit(t, s.url)
	b.seeNoAttribution()
	b.search("writer=root", "No certain match", "may match: 0.")
	s.republish(func(about *kind.About) { about.Kind = "events" })
	b.load(s.url + "?past-the-cache")
	b.see("#notices", "says that it is of kind events")
	b.seeNoAttribution()
	b.submit("Find", "made up", "Not found")
	b.see("#search", "No trusted key has signed that this log is of kind events")
}

func TestAttributionRestsOnTheTrustedKeysKindLine(t *testing.T) {
	t.Parallel()
	s := start(t, openEvents, nil)
	s.add("hello")
	note := s.get("checkpoint")
	bare, kindLine := cutKindLine(note)

	// The key's word outranks log.json's, and what rested on it goes with it.
	s.republish(func(about *kind.About) { about.Kind = "bytes" })
	b := visit(t, s.url)
	b.see("#entry", "It names no writer")
	s.serve("checkpoint", bare)
	b.seeNoAttribution()

	// A key of the server's choosing signs the kind, and the one that is pinned doesn't.
	source := keys.Source{Seed: func(context.Context) ([]byte, error) { return bytes.Repeat([]byte{1}, 32), nil }}
	log := s.stack.Log("releases")
	other := must.Get(checkpoint.NewSigner(log.Origin, must.Get(source.Open(t.Context(), log.Origin, log.Keys[0]))))
	c := must.Get(checkpoint.Parse(note))
	signed := must.Get(checkpoint.Sign(t.Context(), c, 0, []checkpoint.Signer{other, other.OfKind("events")}))
	s.serve("checkpoint", append(bytes.Clone(bare), signed[len(c.Text())+1:]...))
	s.republish(func(about *kind.About) { about.Keys = []string{other.VerifierKey()} })
	b.load(s.url)
	b.see("#entry", "It names no writer")
	b.paste("#pin-key", s.key())
	b.press("Pin key")
	b.see("#verdict", "Verified with the key that you pinned")
	b.seeNoAttribution()

	kindLine[len(kindLine)-1] ^= 1
	s.serve("checkpoint", fmt.Appendf(bytes.Clone(bare), "— %s %s\n", origin, base64.StdEncoding.EncodeToString(kindLine)))
	b.load(s.url)
	b.see("#verdict", "Verification failed", "signs the log's kind is not valid")
}

func TestAPageThatChecksNoSignatureAttributesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, openEvents, nil)
	s.add("hello")
	b := visit(t, strings.Replace(s.url, "127.0.0.1", insecureHost, 1), strings.TrimSuffix(s.writeURL, logPath))
	b.seeNoAttribution()
	b.lack("#signers", "Unknown key")
	b.submit("Add", "again", "Logged as entry 1")
}
