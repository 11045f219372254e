package rekor_test

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/rekor"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

func TestAnEntryShowsItsDigestKeyAndClaims(t *testing.T) {
	sum, key := fmt.Sprintf("%x", sha256.Sum256([]byte("a"))), p256.Fingerprint()
	signed := fmt.Sprintf("sha256:%s; key %s (PKIX_ECDSA_P256_SHA_256)", sum, key)
	certified := p256.Claiming("a@example.com", "https://example.com/ci", "https://issuer.example")
	attested := certified.Attest("a").DSSELeaf("a")
	for leaf, want := range map[string]string{
		p256.Sign("a").Leaf(): "hashedrekord " + signed,
		attested:              "dsse " + signed + ", whose certificate claims a@example.com and https://example.com/ci from https://issuer.example",
		p256.Certified(&x509.Certificate{}).Sign("a").Leaf():  "hashedrekord " + signed + ", whose certificate claims no identity",
		p256.Claiming("a; key 00", "", "\n").Sign("a").Leaf(): "hashedrekord " + signed + `, whose certificate claims "a; key 00" from "\n"`,
		"hashedrekord sha256:00":                              `unreadable entry "hashedrekord sha256:00"`,
	} {
		if got := (rekor.Format{}).Describe(kind.Leaf{Entry: []byte(leaf)}); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	got := must.Get(json.Marshal(rekor.Format{}.Fields(kind.Leaf{Entry: []byte(attested)})))
	want := fmt.Sprintf(`{"digest":%q,"hash":"sha256","signatures":[{"key":%q,"algorithm":"PKIX_ECDSA_P256_SHA_256","certificate":true,`+
		`"claimed_identities":["a@example.com","https://example.com/ci"],"claimed_issuer":"https://issuer.example"}],"type":"dsse"}`, sum, key)
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEveryNameThatCosignCanRequireIsAnIdentity(t *testing.T) {
	read := func(template *x509.Certificate) rekor.Signature {
		return must.Get(rekor.Parse([]byte(p256.Certified(template).Sign("a").Leaf()))).Signatures[0]
	}
	s := read(&x509.Certificate{DNSNames: []string{"a.example"}, IPAddresses: []net.IP{net.ParseIP("192.0.2.1"), net.ParseIP("2001:db8::1")}})
	if !slices.Equal(s.Identities, []string{"a.example", "192.0.2.1", "2001:db8::1"}) || !slices.Equal(s.Key, p256.SPKI()) {
		t.Errorf("got %+v", s)
	}
	s = read(rekortest.UserCertificate("ann!example.com", "https://old.example"))
	if !slices.Equal(s.Identities, []string{"ann!example.com"}) || s.Issuer != "https://old.example" {
		t.Errorf("got %+v", s)
	}
}

// Cosign's parser passes over whatever follows a value that it has read, so that must
// not hide an identity from a monitor.
func TestWhatFollowsAnIdentityDoesNotHideIt(t *testing.T) {
	const null, user = "\x05\x00", "\x06\x0a\x2b\x06\x01\x04\x01\x83\xbf\x30\x01\x07\xa0\x05\x0c\x03ann"
	for _, names := range []string{"\x30\x05\x81\x03ann", "\x30\x17\xa0\x15" + user + null} {
		signer := p256.Certified(&x509.Certificate{ExtraExtensions: []pkix.Extension{{Id: []int{2, 5, 29, 17}, Critical: true, Value: []byte(names + null)}}})
		// Shortening the extension's OCTET STRING leaves the NULL after it.
		signer.Certificate[bytes.Index(signer.Certificate, []byte(names))-1] -= byte(len(null))
		if got := must.Get(x509.ParseCertificate(signer.Certificate)).Extensions[0].Value; string(got) != names {
			t.Fatalf("crypto/x509 reads the names as %q", got)
		}
		if got := must.Get(rekor.Parse([]byte(signer.Sign("a").Leaf()))).Signatures[0].Identities; !slices.Equal(got, []string{"ann"}) {
			t.Errorf("the names %q claim %q", names, got)
		}
	}
}
