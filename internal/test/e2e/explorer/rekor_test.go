//go:build e2e

package explorer_test

import (
	"crypto/elliptic"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/rekor"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

func TestARekorLogShowsItsSignersAndFindsEachEntryOfAnArtifact(t *testing.T) {
	t.Parallel()
	key := rekortest.ECDSA(elliptic.P256())
	certified := key.Claiming("<b>ann@example.com", "https://example.com/ci", "https://issuer.example")
	attestation := key.Attest("a statement")
	attested := attestation.DSSELeaf("a statement")
	leaves := []string{key.Sign("other").Leaf(), rekortest.Ed25519("").Sign("a release").Leaf(), attested}
	for i := range 254 {
		leaves = append(leaves, key.Sign(fmt.Sprint(i)).Leaf())
	}
	last := certified.Sign("a release")
	s := startRekor(t, append(leaves, rekortest.ECDSA(elliptic.P384()).Sign("a release").Leaf(), last.Leaf())...)

	const caveat = "An attestation or a container image is logged under the hash of its envelope"
	b, digest := visit(t, s.LogURL("sigs")+"/"), hex.EncodeToString(last.Digest)
	b.verified(258)
	b.see("#entries", digest[:12]+"… hashedrekord, claims <b>ann@example.com")
	b.see(".fields", "ARTIFACT SHA-256", digest, key.Fingerprint(), "CLAIMED IDENTITY", "<b>ann@example.com", "https://example.com/ci", "CLAIMED ISSUER", "https://issuer.example")
	b.see("#verdict", "nor the signatures inside entries")
	b.lack("#compose", "Add")
	b.photograph("rekor")

	awaitIndex(t, 259, func() logtest.Answer { return s.Get("sigs/" + search.StatementPath) })
	b.submit("Find", strings.ToUpper("sha256:"+digest), "Found: entry 258", caveat)
	b.submit("Find", attested, "Found: entry 2.")
	b.submit("Find", "a release", "drop its file")
	b.drop("app", []byte("a release"))
	for _, found := range []string{"entry 258, a signature of that SHA-256", "entry 257, a signature of that SHA-384", "entry 1, a signature of that SHA-512"} {
		b.see("#outcome", "Found: "+found)
		b.press("Find an earlier one")
	}
	b.see("#outcome", "There is none before entry 1.")
	b.drop("app", []byte("a release."))
	b.see("#outcome", "Not found", "the whole log of 259 entries")
	b.drop("statement", []byte("a statement"))
	b.see("#outcome", "Found: entry 2, an envelope")
	b.drop("app.sigstore.json", []byte(bundleOf(key, attested, envelope("a statement", attestation.Signature))))
	b.see("#outcome", "Found: entry 2.")
	b.see(".fields", "dsse", "PAYLOAD SHA-256")

	b.search("identity=<b>ann@example.com", "1 match for identity=<b>ann@example.com.", "first 259 entries")
	b.wantMatches(258)
	b.search("key="+rekortest.Ed25519("").Fingerprint(), "1 match")
	b.wantMatches(1)
	b.lack("#answer", "attestation")
	b.search("sha256="+digest, "1 match", "but for 2 undecided entries", "may match: 257, 1.", caveat)
	b.search(fmt.Sprintf("sha384=%x", sha512.Sum384([]byte("a release"))), "1 match", "Complete up to size 259.", caveat)
	b.search(fmt.Sprintf("sha512=%x", sha512.Sum512(nil)), "No match", caveat)
	b.drop("image", []byte("a container"))
	b.see("#outcome", "Not found", "the word of the log's signed index", caveat)
}

func TestThePageReadsRekorLeavesAsTheCommandsDo(t *testing.T) {
	t.Parallel()
	key := rekortest.ECDSA(elliptic.P256())
	plain, user := key.Sign("a").Leaf(), key.Certified(rekortest.UserCertificate("zoë!example.com", "https://old.example/\xff"))
	attested := user.Attest("a").DSSELeaf("a")
	signature := attested[strings.Index(attested, "[")+1 : strings.Index(attested, "]")]
	leaves := []string{
		plain, attested, strings.Replace(attested, signature, signature+","+signature, 1),
		key.Certified(&x509.Certificate{DNSNames: []string{"a.example"}, IPAddresses: []net.IP{{192, 0, 2, 1}, net.ParseIP("2001:db8:0:0:1::1")}}).Sign("a").Leaf(),
		"hello", plain + "\n", strings.Replace(attested, signature, "", 1),
	}
	for _, change := range [][2]string{
		{`"digest"`, `"digest":"AA==","digest"`}, {"SHA2_256", "SHA2_512"}, {"publicKey", "x509Certificate"}, {"PKIX_", `PKIX\u003c`},
		{`"` + rekortest.Base64(key.SPKI()) + `"`, "null"}, {`=="}`, `"}`},
	} {
		leaves = append(leaves, strings.Replace(plain, change[0], change[1], 1))
	}
	// Shortening the names' OCTET STRING leaves a NULL after it.
	const names = "\x30\x05\x81\x03ann"
	trailed := key.Certified(&x509.Certificate{ExtraExtensions: []pkix.Extension{{Id: []int{2, 5, 29, 17}, Critical: true, Value: []byte(names + "\x05\x00")}}})
	trailed.Certificate[strings.Index(string(trailed.Certificate), names)-1] -= 2
	leaves = append(leaves, trailed.Sign("a").Leaf())
	// A certificate is damaged at one place after another.
	for i := 0; i < len(user.Certificate); i += 11 {
		damaged := user.Sign("a")
		damaged.Certificate = append([]byte{}, user.Certificate...)
		damaged.Certificate[i] ^= 0x81
		leaves = append(leaves, damaged.Leaf())
	}
	log := folderlog.New(t).Grow(int64(len(leaves)), func(i int64) []byte { return []byte(leaves[i]) })
	log.Write("index.html", explorer.Page(kind.About{Origin: folderlog.Origin, Kind: "rekor", Keys: []string{log.Key}}))

	b := visit(t, must.Serve(t, http.FileServer(http.Dir(log.Dir)).ServeHTTP)+"/")
	for i, leaf := range leaves {
		var want []string
		if e, err := rekor.Parse([]byte(leaf)); err == nil {
			want = []string{e.Type, hex.EncodeToString(e.Digest)}
			for _, s := range e.Signatures {
				want = append(want, fmt.Sprintf("%x", s.KeySHA256()), s.Algorithm)
				want = append(append(want, s.Identities...), s.Issuer)
			}
		}
		eval[string](b, `location.hash = "#%d"`, i)
		b.verified(i)
		got := eval[[]string](b, `[...document.querySelectorAll("#entry dd")].filter((dd) => dd.previousSibling.textContent !== "Certificate").map((dd) => dd.textContent)`)
		if strings.Join(got, "") != strings.Join(want, "") {
			t.Errorf("%s\nshows as %q, and the commands read %q", leaf, got, want)
		}
	}
}
