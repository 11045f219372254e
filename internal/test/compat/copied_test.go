package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/copier"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind"
	kindclients "github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

const oidcIssuer = "https://issuer.example.com"

// copiedYAML returns the config of a trail, given how its writer and its eraser are known.
func copiedYAML(writer, eraser string) string {
	return fmt.Sprintf(`logs:
  trail:
    kind: trail
    origin: example.com/copied
    writers: [{name: ci, %s}]
    readers: [{name: auditor, token_sha256: %x}]
    erasers: [{name: privacy, %s}]
    interval: 5ms
    retention: 1d
`, writer, sha256.Sum256([]byte(readToken)), eraser)
}

// These are the trail's entries, as [readFiles] gives them: when it was copied, and
// when it was stored.
var (
	entriesOfCopy = []string{
		"removed by 2", sent("ci", "repo:acme/app", "expired later"), "expiry",
		"removed by 6", sent("ci", "repo:acme/app", "erased later"), sent("ci", "repo:acme/app", "kept"), sent("privacy", "Zoë Smith", "a request"),
	}
	entriesOfSource = []string{
		"removed by 7", "removed by 7", "removed by 7",
		"removed by 6", "removed by 8", sent("ci", "repo:acme/app", "kept"), sent("privacy", "Zoë Smith", "a request"),
		"expiry", sent("privacy", "Zoë Smith", "a request"),
	}
)

func sent(name, subject, body string) string {
	return describe(kind.Sender{Name: name, Issuer: oidcIssuer, Subject: subject}, body)
}

func describe(s kind.Sender, body string) string {
	return fmt.Sprintf("%s, as %q of %q: %s", s.Name, s.Subject, s.Issuer, body)
}

// trailFiles returns where a data folder has the trail's files.
func trailFiles(data string) string { return filepath.Join(data, store.FileKey("trail", true, "")) }

func openFiles(t *testing.T, folder string, keys []string) (*client.Target, client.Trust) {
	source := must.Get(client.Open(folder, func(err error) { t.Error(err) }))
	return must.Get(source.Identify(t.Context(), kindclients.All(), keys)), client.TrustPolicy(must.Get(policy.ForKeys(keys...)), policy.Options{Now: opened.Add(time.Hour)})
}

// readFiles proves each entry of a trail's folder, and returns who sent what, or what removed it.
func readFiles(t *testing.T, folder string, keys []string) (entries []string) {
	log, trust := openFiles(t, folder, keys)
	current, err := log.Checkpoint(t.Context(), trust, 0)
	must.OK(t, err)
	reader := log.Reader(t.Context(), current)
	must.OK(t, reader.Audit(t.Context(), current.Tree, 0, func(_ int64, leaves []kind.Leaf) error {
		for _, leaf := range leaves {
			switch who, _, _ := client.CutHeader(reader.Format, leaf.Header); {
			case leaf.Gone != nil:
				entries = append(entries, fmt.Sprint("removed by ", leaf.Gone.Index))
			case leaf.Removes != nil && leaf.Removes.IsExpiry():
				entries = append(entries, "expiry")
			default:
				entries = append(entries, describe(who.Sender, string(leaf.Entry)))
			}
		}
		return nil
	}))
	return entries
}

func wantEntries(t *testing.T, folder string, keys, want []string) {
	t.Helper()
	if got := readFiles(t, folder, keys); !slices.Equal(got, want) {
		t.Errorf("the trail holds\n%q, want\n%q", got, want)
	}
}

// copyFiles does what kiln copy does, and calls checking as it goes through the entries.
func copyFiles(t *testing.T, from, to string, keys []string, checking func()) (copier.Result, error) {
	log, trust := openFiles(t, from, keys)
	return copier.Run(t.Context(), copier.Job{
		Source: log, Trust: trust, Keys: keys, Dir: to, Reserve: home.ReserveForCopy,
		Progress: func(_, _ int64) { checking() }, Warn: func(text string) { t.Error(text) },
	})
}

// fillCopied leaves a trail whose senders all had OIDC tokens, with one entry still queued.
// Its copy has had one whole run, and one that ended just before its checkpoint.
func fillCopied(t *testing.T, dir string) {
	st, provider := newDataFolder(t, dir), oidctest.Start(t)
	// The keys have a URL of their own, so that no port is stored as part of the issuer.
	rule := fmt.Sprintf("oidc: {issuer: %q, jwks_uri: %q, claims: {team: a}}", oidcIssuer, provider.URL+"/.well-known/jwks.json")
	as := func(subject string) string {
		return "Authorization: Bearer " + provider.Token("example.com/copied", oidctest.Claims{"iss": oidcIssuer, "sub": subject, "team": "a", "exp": opened.Unix()})
	}
	var s *stack
	settle := func() {
		s.round("trail")
		s.keep("trail", keeper.Resident())
	}
	goTo := func(age time.Duration) {
		s = newStackWith(t, dir, copiedYAML(rule, rule), st, written.Add(-age))
		settle()
	}
	add := func(entries ...string) {
		s.Post("trail/add-batch", logtest.Bundle(entries...), as("repo:acme/app"), logtest.Binary, logtest.Async).Want(http.StatusAccepted)
	}
	erase := func(index int) {
		s.Post("trail/erase", fmt.Sprintf(`{"indexes":[%d],"reason":"a request"}`, index), as("Zoë Smith"), logtest.JSON, logtest.Async).Want(http.StatusAccepted)
		settle()
	}

	goTo(50 * time.Hour)
	add("expired first")
	settle()
	goTo(40 * time.Hour)
	add("expired later")
	settle()
	goTo(25 * time.Hour)
	settle()
	goTo(20 * time.Hour)
	add("erased first", "erased later", "kept")
	settle()
	erase(3)
	source, copied, keys := trailFiles(filepath.Join(dir, "local")), filepath.Join(dir, "copy"), s.Keys("trail")
	must.Get(copyFiles(t, source, copied, keys, func() {}))

	goTo(0)
	settle()
	erase(4)
	add("queued")

	// log.json is the last file before the checkpoint, and can't replace a folder.
	about, aside := filepath.Join(copied, "log.json"), filepath.Join(copied, "aside")
	_, err := copyFiles(t, source, copied, keys, func() {
		must.OK(t, os.Rename(about, aside))
		must.OK(t, os.Mkdir(about, 0o700))
	})
	must.Fail(t, err, "log.json")
	must.OK(t, os.Remove(about))
	must.OK(t, os.Rename(aside, about))
	if expired := string(must.Read(t, copied, "body/expired")); expired != "7\n2\n" {
		t.Fatalf("the copy's body/expired is %q, want the expiries of both checkpoints", expired)
	}

	// The tests need no issuer, so the config that is kept has plain tokens.
	hashed := func(token string) string { return fmt.Sprintf("token_sha256: %x", sha256.Sum256([]byte(token))) }
	must.Write(t, filepath.Join(dir, "logs.yaml"), copiedYAML(hashed(token), hashed(eraseToken)))
}

func TestStoredIdentitiesAreReadBack(t *testing.T) {
	eachPart(t, "copied", func(t *testing.T, dir string) {
		data := copyFolder(t, dir)
		s := newStack(t, dir, backends.Folder(t, data).Store(), opened)
		wantEntries(t, trailFiles(data), s.Keys("trail"), entriesOfSource)
		s.round("trail")
		wantEntries(t, trailFiles(data), s.Keys("trail"), append(slices.Clone(entriesOfSource), sent("ci", "repo:acme/app", "queued")))
	})
}

func TestAStoredCopyOfATrailIsReadAndThenFinished(t *testing.T) {
	eachPart(t, "copied", func(t *testing.T, dir string) {
		copied, source := t.TempDir(), trailFiles(filepath.Join(dir, "local"))
		must.OK(t, os.CopyFS(copied, os.DirFS(filepath.Join(dir, "copy"))))
		keys := must.Decode[kind.About](t, must.Read(t, source, "log.json")).Keys
		wantEntries(t, copied, keys, entriesOfCopy)

		result, err := copyFiles(t, source, copied, keys, func() {})
		if must.OK(t, err); result.From != int64(len(entriesOfCopy)) || !result.Private {
			t.Errorf("the copy went on from size %d, and its privacy is %v", result.From, result.Private)
		}
		wantEntries(t, copied, keys, entriesOfSource)
		// A cursor that isn't found only costs time, so nothing else would show it.
		if cursor := string(must.Read(t, copied, ".kiln-copy/removed")); cursor != "9\n" {
			t.Errorf("the removals are applied below %q, want 9", cursor)
		}
		must.OK(t, fs.WalkDir(os.DirFS(copied), ".", func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				if text := string(must.Read(t, copied, path)); strings.Contains(text, "expired later") || strings.Contains(text, "erased later") {
					t.Errorf("%s still has a body that is gone", path)
				}
			}
			return err
		}))
	})
}
