package main

import (
	"cmp"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

func startRekor(t *testing.T, settings string) *logtest.Stack {
	return logtest.Start(t, logtest.Options{Config: "logs:\n  plain: {origin: example.com/plain, writers: anyone}\n" +
		"  sigs: {kind: rekor, origin: sigs.example.com, interval: 1ms, " + settings + "}\n"})
}

func TestARekorEntryShowsItsDigestKeyAndClaimedIdentity(t *testing.T) {
	s, signer := startRekor(t, "writers: anyone"), rekortest.ECDSA(elliptic.P256()).Claiming("ann@example.com", "", "https://issuer.example")
	signed, log := signer.Sign("a"), s.LogURL("sigs")
	s.Post("sigs/"+rekortest.Route, signed.Request()).Want(http.StatusCreated)
	key := scratchFile(t, "trusted_root.json", string(s.Get("sigs/trusted_root.json").Want(http.StatusOK)))
	shown := []string{fmt.Sprintf("sha256:%x", signed.Digest), "key " + signer.Fingerprint(), "claims ann@example.com from https://issuer.example"}

	kiln(t, "get", log, "0", "--key", key).printsExactly(signed.Leaf()).says(0, shown...)
	kiln(t, "get", log, "0", "--key", key, "--json").prints(`"claimed_identities":["ann@example.com"]`, fmt.Sprintf(`"digest":"%x"`, signed.Digest))
	kiln(t, "tail", log, "--once", "--key", key).prints(shown...)
	kiln(t, "audit", log, "--key", key).prints("OK: checked 1 entry", "the signature of each hashedrekord")
	kiln(t, "audit", log, "--key", key, "--json").prints(`"kind":"rekor"`)
	kiln(t, "doctor", log, "--key", key, "--round-trip").prints()
	leaf := scratchFile(t, "leaf", signed.Leaf())
	must.Write(t, leaf+proofSuffix, kiln(t, "prove", log, leaf).prints().stdout)
	kiln(t, "verify", leaf, "--key", key).prints("Verified")
	kiln(t, "prove", log, scratchFile(t, "artifact", "a")).says(1, "not an entry of a rekor log", "--index")
	kiln(t, "add", log, leaf).says(1, "from cosign", "kiln setup")
}

func TestAnotherRekorLogIsCheckedOnceItsKindIsGiven(t *testing.T) {
	signer := rekortest.Ed25519("another")
	signed, forged := signer.Sign("a"), signer.Sign("b")
	forged.Signature = signed.Signature
	leaves := func(odd map[int64]string) func(int64) []byte {
		return func(i int64) []byte { return []byte(cmp.Or(odd[i], signed.Leaf())) }
	}
	log := folderlog.New(t).Grow(3, leaves(map[int64]string{1: `{"apiVersion":"0.0.1","kind":"future","spec":{}}`}))
	kiln(t, "audit", log.Dir, "--key", log.Key).says(0, "entry 0 looks like one of kind rekor")
	kiln(t, "audit", log.Dir, "--key", log.Key, "--kind", "rekor").prints("OK: checked 3", "each hashedrekord").says(0, "remark on entry 1", `"future"`)
	kiln(t, "tail", log.Dir, "--once", "--key", log.Key, "--kind", "rekor").prints(fmt.Sprintf("2\thashedrekord sha512:%x", signed.Digest))
	log.Grow(5, leaves(map[int64]string{3: forged.Leaf()}))
	kiln(t, "audit", log.Dir, "--key", log.Key, "--kind", "rekor").says(1, "bad entry 3", "signature doesn't verify", signer.Fingerprint())

	// Whoever can add to a log of plain bytes can't make its audits fail.
	plain := folderlog.New(t).Grow(256, folderlog.Numbered).Grow(257, leaves(map[int64]string{256: forged.Leaf()}))
	kiln(t, "audit", plain.Dir, "--key", plain.Key, "--json").prints(`"checked":257,"kind":"bytes"`)
}

func TestATrustedRootGivesTheKeyOfARekorThatSignsWithECDSA(t *testing.T) {
	log, key := folderlog.New(t).Grow(1, func(int64) []byte { return []byte(rekortest.Ed25519("").Sign("a").Leaf()) }), rekortest.ECDSA(elliptic.P256())
	text, id := fmt.Sprintf("rekor.example\n1\n%s\n", log.Tree.Hash), sha256.Sum256(key.SPKI())
	log.Write("checkpoint", fmt.Appendf(nil, "%s\n— rekor.example %s\n", text, rekortest.Base64(append(id[:4], key.Sign(text).Signature...))))
	root := func(s rekortest.Signer) string {
		return scratchFile(t, "root.json", fmt.Sprintf(`{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1", "tlogs": [
			{"baseUrl": "https://other.example", "publicKey": {"rawBytes": %q}}, {"baseUrl": "https://rekor.example", "publicKey": {"rawBytes": %q}}]}`,
			rekortest.Base64(key.SPKI()), rekortest.Base64(s.SPKI())))
	}
	kiln(t, "audit", log.Dir, "--key", root(key)).says(2, "2 logs", "--origin")
	kiln(t, "audit", log.Dir, "--key", root(key), "--origin", "rekor.example").prints("OK: checked 1 entry", "each hashedrekord")
	kiln(t, "audit", log.Dir, "--key", root(rekortest.ECDSA(elliptic.P256())), "--origin", "rekor.example").says(1, "bad checkpoint")
}

// writeURL returns where a folder's signing config sends signatures.
func writeURL(t *testing.T, dir string) *url.URL {
	logs := must.Decode[struct{ RekorTlogUrls []struct{ URL string } }](t, must.Read(t, dir, "signing_config.json")).RekorTlogUrls
	if len(logs) != 1 {
		t.Fatalf("the signing config writes to %v", logs)
	}
	return must.Get(url.Parse(logs[0].URL))
}

func TestSetupPutsTheTokenInOneFileThatOnlyItsOwnerReads(t *testing.T) {
	token := `p@ss/"w?r#d:%` + rand.Text()
	s := startRekor(t, fmt.Sprintf(`writers: [{name: ci, token_sha256: "%x"}], readers: %s`, sha256.Sum256([]byte(token)), privatetest.Members("reader")))
	dir, log := t.TempDir()+"/new", s.LogURL("sigs")
	setup := func(flags ...string) result {
		return kiln(t, append([]string{"setup", log, "--dir", dir}, flags...)...)
	}

	setup().says(1, "401", tokenVariable)
	setup("--token-file", scratchFile(t, "token", "reader")).says(1, "401", "only from its writers")
	setup("--read-token-file", scratchFile(t, "token", "reader")).prints("Wrote").says(0, "can only verify")
	must.OK(t, os.Chmod(dir+"/signing_config.json", 0o644))
	t.Setenv(tokenVariable, token)
	setup().says(1, "signing_config.json exists", "--force")
	setup("--force").prints("keep that file secret")

	published := string(s.Get("sigs/signing_config.json", privatetest.Reader).Want(http.StatusOK))
	for _, r := range []result{setup(), setup("--json")} {
		if strings.Contains(r.prints().stdout+r.stderr+published+fileText(t, dir+"/trusted_root.json"), token[len(token)-20:]) {
			t.Error("the token is outside its file")
		}
	}
	if mode := must.Get(os.Stat(dir + "/signing_config.json")).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the signing config has the mode %v", mode)
	}
	s.Get("sigs/trusted_root.json", privatetest.Reader).Is(http.StatusOK, fileText(t, dir+"/trusted_root.json"))
	logtest.At(t, writeURL(t, dir).String()).Post(rekortest.Route, rekortest.Ed25519("").Sign("a").Request()).Is(http.StatusCreated, `"logIndex":"0"`)
}

func TestSetupGetsAJobsOwnToken(t *testing.T) {
	issuer, dir := oidctest.Start(t), t.TempDir()
	oidctest.InActions(t, func(audience string) string { return issuer.Token(audience, oidctest.Claims{"repository": "acme/app"}) })
	s := startRekor(t, fmt.Sprintf("writers: [{name: ci, oidc: {issuer: %q, claims: {repository: acme/app}}}]", issuer.URL))
	kiln(t, "setup", s.LogURL("sigs"), "--dir", dir).says(1, "--audience")
	kiln(t, "setup", s.LogURL("sigs"), "--dir", dir, "--key", s.Keys("sigs")[0]).prints("keep that file secret")
	logtest.At(t, writeURL(t, dir).String()).Post(rekortest.Route, rekortest.Ed25519("").Sign("a").Request()).Is(http.StatusCreated)
}

func TestSetupTrustsOnlyTheGivenKeysAndWritesOnlyToTheLog(t *testing.T) {
	s, dir := startRekor(t, "writers: anyone, keys: [{derived: 1}, {derived: 2}]"), t.TempDir()
	setup := func(flags ...string) result {
		return kiln(t, append([]string{"setup", s.LogURL("sigs"), "--dir", dir, "--force"}, flags...)...)
	}
	logs := func() int { return strings.Count(fileText(t, dir+"/trusted_root.json"), "baseUrl") }
	kiln(t, "setup", s.LogURL("plain"), "--dir", dir).says(1, "needs no files")
	setup("--key", startRekor(t, "writers: anyone, keys: [{derived: 3}]").Keys("sigs")[0]).says(1, "none of the keys")
	if setup().says(0, "own word"); logs() != 2 {
		t.Errorf("the trusted root has %d keys", logs())
	}
	if setup("--key", s.Keys("sigs")[0]).says(0, "didn't give"); logs() != 1 {
		t.Errorf("the pinned trusted root has %d keys", logs())
	}

	root := scratchFile(t, "root.json", "\ufeff"+`{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1", "timestampAuthorities": [{"uri": "https://tsa.example"}],
		"tlogs": [{"baseUrl": "https://public.example"}, {"baseUrl": "https://sigs.example.com"}]}`)
	config := scratchFile(t, "config.json", `{"mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json", "caUrls": [{"url": "https://ca.example"}],
		"rekorTlogUrls": [{"url": "https://public.example"}], "rekor_tlog_urls": [{"url": "https://public.example"}]}`)
	setup("--with", config, "--with", root).prints()
	merged := fileText(t, dir+"/signing_config.json")
	if writeURL(t, dir).String() != s.LogURL("sigs") || strings.Contains(merged, "public.example") || !strings.Contains(merged, "ca.example") {
		t.Errorf("the signing config is %s", merged)
	}
	if merged = fileText(t, dir+"/trusted_root.json"); logs() != 3 || !strings.Contains(merged, "tsa.example") || !strings.Contains(merged, "public.example") {
		t.Errorf("the trusted root is %s", merged)
	}
	setup("--with", root, "--with", root).says(1, "a second trusted_root.json")
	setup("--with", scratchFile(t, "other.json", "[]")).says(1, "neither a trusted root nor a signing config")
}
