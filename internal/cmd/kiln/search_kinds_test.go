package main

import (
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	ctx509 "github.com/google/certificate-transparency-go/x509"

	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// These tests search what the sequencer itself has indexed.

func awaitIndex(t *testing.T, s *logtest.Stack, size int) {
	must.Eventually(t, "the index", func() bool {
		return strings.Contains(string(s.Get("demo/"+search.StatementPath).Body), fmt.Sprintf("\nsize %d\n", size))
	})
}

func TestACTLogIsSearchedByDomainAndItsExportHoldsItsIssuers(t *testing.T) {
	t.Parallel()
	ca := testca.New("search", time.Now())
	s := logtest.Start(t, logtest.Options{
		Config: "logs: {demo: {origin: example.com/demo, writers: anyone, kind: ct, ct: {roots: roots.pem}, search: {}}}",
		Files:  map[string][]byte{"roots.pem": ca.RootPEM()},
	})
	precert := ca.Precert(1)
	s.Post("demo/ct/v1/add-chain", string(ca.Cert(0).Body()), logtest.JSON).Want(http.StatusOK)
	s.Post("demo/ct/v1/add-pre-chain", string(precert.Body()), logtest.JSON).Want(http.StatusOK)
	awaitIndex(t, s, 2)
	keys := "--key=" + scratchFile(t, "keys", strings.Join(s.Keys("demo"), "\n"))
	ask := func(command string, args ...string) result {
		return kiln(t, append([]string{command, s.LogURL("demo"), keys}, args...)...)
	}
	ask("search", "domain=Example.COM", "--verbose").shows(0, 0, 1).says(0, "signed index", "their parents")
	tbs := must.Get(ctx509.RemoveCTPoison(must.Get(ctx509.ParseCertificate(precert.Certs[0])).RawTBSCertificate))
	ask("search", fmt.Sprintf("sha256=%x", sha256.Sum256(tbs)), "--verbose").shows(0, 1).says(0, "without the poison")
	ask("search", "domain=example.com", "--until", "1d").shows(0).says(0, "nothing closes")
	ask("search", "--since", "1d").shows(0, 0, 1)
	ask("search", "user=ann", "--scan").shows(2).says(2, "only the fields")
	ask("export", "domain=example.com", "--since", "1d").shows(1).says(1, "order of time")
	ask("audit").prints("published: its statement is true")

	export := ask("export", "domain=host-1.example.com").prints().stdout
	verify := func(export string) result {
		return kilnWith(t.Context(), t, export, "verify", "--export", "-", "domain=host-1.example.com", keys)
	}
	verify(export).shows(0, 1)
	verify(regexp.MustCompile("file issuer/.*\n").ReplaceAllString(export, "")).shows(1).says(1, "file issuer/")
	// The tree doesn't hash the precertificate, whose name is the one that is shown.
	encoded := regexp.MustCompile(`entry 1 (\S+)`).FindStringSubmatch(export)[1]
	leaf := must.Get(base64.StdEncoding.DecodeString(encoded))
	leaf[strings.LastIndex(string(leaf), "host-1")] = 'g'
	verify(strings.Replace(export, encoded, base64.StdEncoding.EncodeToString(leaf), 1)).shows(1).says(1, "bad entry 1")

	// The key that browsers know can't sign a statement.
	keys = "--key=" + s.Keys("demo")[1]
	ask("search", "domain=example.com").shows(0, 0, 1).says(0, "Reading every entry", "Ed25519")
	ask("audit").prints("published: not checked", "Ed25519")
}

func TestARekorLogIsSearchedByDigestKeyAndIdentity(t *testing.T) {
	t.Parallel()
	s := logtest.Start(t, logtest.Options{Config: "logs: {demo: {origin: rekor.example.com, writers: anyone, kind: rekor, search: {}}}"})
	ann, bob := rekortest.ECDSA(elliptic.P256()), rekortest.ECDSA(elliptic.P256())
	for _, signed := range []rekortest.Hashed{ann.Sign("a"), bob.Sign("a"), ann.Claiming("ann@example.com", "", "https://issuer.example").Sign("b")} {
		s.Post("demo/"+rekortest.Route, signed.Request(), logtest.JSON).Want(http.StatusCreated)
	}
	awaitIndex(t, s, 3)
	url, key := s.LogURL("demo"), "--key="+s.Keys("demo")[0]
	defer func() {
		s.Post("demo/"+rekortest.Route, rekortest.ECDSA(elliptic.P384()).Sign("a").Request(), logtest.JSON).Want(http.StatusCreated)
		awaitIndex(t, s, 4)
		kiln(t, "search", url, fmt.Sprintf("sha256=%x", sha256.Sum256([]byte("a"))), key).shows(3, 0, 1).says(3, "may be a match: 3.", "container image", "identity= or key=")
		kiln(t, "search", url, fmt.Sprintf("sha384=%x", sha512.Sum384([]byte("a"))), key).shows(0, 3)
		kiln(t, "search", url, "identity=*@example.com", "key="+ann.Fingerprint(), key).shows(0, 2)
	}()
	for term, want := range map[string][]int64{
		fmt.Sprintf("sha256=%x", sha256.Sum256([]byte("a"))): {0, 1}, "key=" + ann.Fingerprint(): {0, 2}, "identity=ann@example.com": {2},
	} {
		found := kiln(t, "search", url, term, key, "--verbose").shows(0, want...).says(0, "signed index")
		kilnWith(t.Context(), t, kiln(t, "export", url, term, key).stdout, "verify", "--export", "-", term, key).printsExactly(found.stdout)
	}
}

func TestAPrivateLogIsSearchedWithAReadersTokenAndItsExportNeedsNone(t *testing.T) {
	t.Parallel()
	l := startPrivate(t, "kind: events, search: {fields: [user]}")
	l.write(`{"user":"bob"}`, `{"user":"ann"}`)
	l.readsAt(l.cdn(t, nil), 240)
	key, token := "--key="+l.key, "--read-token-file="+scratchFile(t, "token", readerSecret)
	var export result
	must.Eventually(t, "the index", func() bool {
		export = kiln(t, "export", l.url, "user=ann", key, token, "--reveal-others")
		return export.status == 0 && strings.HasPrefix(export.stderr, "1 match")
	})
	for _, command := range []string{"search", "export"} {
		kiln(t, command, l.url, "user=ann", key).shows(1).says(1, "401", "--read-token-file")
	}
	found := kiln(t, "search", l.url, "user=ann", key, token, "--verbose").shows(0, 1).says(0, "signed index").prints("\tapp\t")
	kiln(t, "audit", l.url, key, token).prints("published: its statement is true")
	l.Stop()
	kilnWith(t.Context(), t, export.hides(readerSecret).stdout, "verify", "--export", "-", "user=ann", key).printsExactly(found.stdout)
}
