package rekor_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/rekor"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

func replace(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

func changed(h rekortest.Hashed, change func(*rekortest.Hashed)) rekortest.Hashed {
	change(&h)
	return h
}

// oddSPKI has a field after the key, which Go's parser passes over.
func oddSPKI(s rekortest.Signer) []byte {
	odd := append(s.SPKI(), 5, 0)
	odd[1] += 2
	return odd
}

func TestEverySpellingOfARequestGivesOneLeaf(t *testing.T) {
	s, signed := start(t, open), rekortest.Ed25519("spelling").Claiming("a@example.com", "", "https://issuer.example").Sign("a")
	request, certificate := signed.Request(), rekortest.Base64(signed.Certificate)
	for _, spelling := range []string{
		request,
		replace(request, "hashedRekordRequestV002", "hashed_rekord_request_v002", "keyDetails", "key_details", "x509Certificate", "x509_certificate", "rawBytes", "raw_bytes"),
		replace(request, `"PKIX_ED25519_PH"`, "8"),
		replace(request, certificate, base64.RawURLEncoding.EncodeToString(signed.Certificate), "==", ""),
		replace(request, certificate, certificate[:64]+`\n`+certificate[64:]),
		replace(request, `"keyDetails"`, `"publicKey": null, "keyDet\u0061ils"`),
		"\ufeff" + replace(request, ",", " ,\r\n\t", ":", " : ") + "\r\n",
	} {
		if e := add(s, spelling); string(e.CanonicalizedBody) != signed.Leaf() || e.LogIndex != 0 {
			t.Errorf("%s\ngave entry %d: %s", spelling, e.LogIndex, e.CanonicalizedBody)
		}
	}
}

func TestABadRequestGetsItsCauseAndLogsNothing(t *testing.T) {
	s, good := start(t, open+", max_entry_bytes: 2000"), p256.Sign("a")
	request, key, digest := good.Request(), rekortest.Base64(p256.SPKI()), rekortest.Base64(good.Digest)
	with := func(change func(*rekortest.Hashed)) string { return changed(good, change).Request() }
	other := rekortest.ECDSA(elliptic.P256())
	for _, c := range []struct{ body, cause string }{
		{"", "not JSON"},
		{request + "x", "not JSON"},
		{strings.Repeat("[", 20_000), "not JSON"},
		{"\xff\xfe{\x00}\x00", "not UTF-8"},
		{"[]", "must be a JSON object"},
		{"null", "must be a JSON object"},
		{"{}", "hashedRekordRequestV002 is missing"},
		{`{"intotoRequestV002":{}}`, `unknown field \"intotoRequestV002\"; it takes hashedRekordRequestV002"`},
		{replace(request, `"digest"`, `"Digest"`), `unknown field \"Digest\"`},
		{replace(request, `"keyDetails"`, `"key_details":5,"keyDetails"`), "keyDetails twice"},
		{`{"hashedRekordRequestV002":{"digest":"AA=="}}`, "hashedRekordRequestV002.signature is missing"},
		{replace(request, digest, ""), "digest is missing"},
		{replace(request, digest, "!"), "digest is not base64"},
		{replace(request, `"`+digest+`"`, "[1]"), "digest must be a string"},
		{replace(request, digest, hex.EncodeToString(good.Digest)), "the digest has 48 bytes"},
		{with(func(h *rekortest.Hashed) { h.Digest = h.Digest[:31] }), "the digest has 31 bytes"},
		{with(func(h *rekortest.Hashed) { h.Digest = p256.Sign("b").Digest }), "signature doesn't verify"},
		{with(func(h *rekortest.Hashed) { h.Signer = other }), "signature doesn't verify"},
		{with(func(h *rekortest.Hashed) { h.Signature = make([]byte, 64) }), "signature doesn't verify"},
		{with(func(h *rekortest.Hashed) { h.Signature = append(slices.Clone(h.Signature), 0) }), "signature doesn't verify"},
		{with(func(h *rekortest.Hashed) { h.Algorithm = "PKIX_RSA_PSS_2048_SHA256" }), "which the log doesn't take"},
		{with(func(h *rekortest.Hashed) { h.Algorithm = "PKIX_RSA_PKCS1V15_2048_SHA256" }), "for that key, say PKIX_ECDSA_P256_SHA_256"},
		{with(func(h *rekortest.Hashed) { h.Key = must.Get(ecdsa.GenerateKey(elliptic.P224(), nil)) }), "the key is ECDSA P-224; sign with"},
		{with(func(h *rekortest.Hashed) { h.Certificate = p256.SPKI() }), "x509Certificate can't be read"},
		{replace(rekortest.Ed25519("").Sign("a").Request(), "_PH", ""), "sign with Ed25519ph"},
		{replace(request, key, rekortest.Base64(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: p256.SPKI()}))), "not as PEM"},
		{replace(request, key, rekortest.Base64(oddSPKI(p256))), "not in its usual encoding"},
		{replace(request, `"publicKey"`, `"x509Certificate":{},"publicKey"`), "either publicKey or x509Certificate"},
	} {
		s.Post(route, c.body).Is(http.StatusBadRequest, c.cause)
	}
	s.Post(route, p256.Claiming(strings.Repeat("a", 2000)+"@example.com", "", "").Sign("a").Request()).Is(http.StatusRequestEntityTooLarge, "limit is 2000")
	if e := add(s, request); e.LogIndex != 0 {
		t.Errorf("%d bad requests were logged", e.LogIndex)
	}
}

func TestAnEnvelopeIsRefusedWithTheCosignToUse(t *testing.T) {
	s, payload := start(t, open), strings.Repeat("a", 2<<20)
	signed := p256.Attest(payload)
	envelope := fmt.Sprintf(`{"dsseRequestV002":{"envelope":{"payload":%q,"payloadType":"text/plain","signatures":[{"sig":%q}]},"verifiers":[%s]}}`,
		rekortest.Base64([]byte(payload)), rekortest.Base64(signed.Signature), p256.Verifier())
	for _, request := range []string{envelope, replace(envelope, "dsseRequestV002", "dsse_request_v002"), strings.TrimSuffix(signed.Request(), "}") + "," + envelope[1:]} {
		s.Post(route, request).Is(http.StatusBadRequest, "dsseRequestV002", "cosign 3.1")
	}
	if e := add(s, signed.Request()); e.LogIndex != 0 {
		t.Errorf("%d envelopes were logged", e.LogIndex)
	}
}

func check(leaf string) (string, error) {
	remarks, err := rekor.Format{}.Check(kind.Leaf{Entry: []byte(leaf)}, 0, nil)
	return strings.Join(remarks, "\n"), err
}

func TestEachTypeOfKeyIsVerifiedOnTheWayInAndOnTheWayOut(t *testing.T) {
	s, raw := start(t, open), p256.Sign("a")
	var pair struct{ R, S *big.Int }
	must.Get(asn1.Unmarshal(raw.Signature, &pair))
	raw.Signature = append(pair.R.FillBytes(make([]byte, 32)), pair.S.FillBytes(make([]byte, 32))...)
	for _, signed := range []rekortest.Hashed{
		raw, rekortest.ECDSA(elliptic.P384()).Sign("a"), rekortest.ECDSA(elliptic.P521()).Sign("a"), rekortest.RSA(2048).Sign("a"), rekortest.Ed25519("").Sign("a"),
	} {
		e := add(s, signed.Request())
		if remarks, err := check(string(e.CanonicalizedBody)); string(e.CanonicalizedBody) != signed.Leaf() || remarks != "" || err != nil {
			t.Errorf("%s: %q, %v", e.CanonicalizedBody, remarks, err)
		}
		signed.Digest[0]++
		s.Post(route, signed.Request()).Is(http.StatusBadRequest, "doesn't verify")
		_, err := check(signed.Leaf())
		must.Fail(t, err, "doesn't verify", hex.EncodeToString(signed.Digest), signed.Fingerprint())
	}
}

func TestWhatAnotherLogMayHoldIsOnlyRemarkedOn(t *testing.T) {
	good := p256.Sign("a")
	key, p384 := rekortest.Base64(p256.SPKI()), rekortest.ECDSA(elliptic.P384())
	p384.Algorithm, p384.Hash = "PKIX_ECDSA_P384_SHA_256", crypto.SHA256
	huge := must.Get(x509.MarshalPKIXPublicKey(&rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), 300_000, 1), E: 1<<31 - 1}))
	for _, c := range []struct{ leaf, remark string }{
		{p384.Sign("a").Leaf(), ""},
		{replace(good.Leaf(), "ECDSA_P256_SHA_256", "RSA_PKCS1V15_2048_SHA256"), "its key is ECDSA P-256"},
		{replace(good.Leaf(), key, rekortest.Base64(oddSPKI(p256))), "not in its usual encoding"},
		{replace(good.Leaf(), key, rekortest.Base64(huge)), "wasn't checked"},
		{replace(good.Leaf(), key, "AAAA"), "wasn't checked"},
		{replace(good.Leaf(), "publicKey", "x509Certificate"), "not X.509"},
		{replace(good.Leaf(), "SHA2_256", "SHA3_256"), "is not one of SHA-256"},
		{replace(good.Leaf(), "0.0.2", "0.0.3"), "which Kiln doesn't know"},
		{replace(good.Leaf(), `"digest"`, `"digest":"AA==","digest"`), "canonical"},
		{replace(good.Leaf(), `"digest"`, `"Digest"`), "canonical"},
		{replace(good.Leaf(), `"hashedrekord"`, `"dsse"`), "canonical"},
		{"hello", "not an entry of Rekor's"},
	} {
		if remarks, err := check(c.leaf); err != nil || !strings.Contains(remarks, c.remark) || c.remark == "" && remarks != "" {
			t.Errorf("%.300s: got %q and %v, want the remark %q", c.leaf, remarks, err, c.remark)
		}
	}
}

// A leaf is never changed once it is queued, so whatever is accepted must audit clean.
func FuzzWhatIsAcceptedIsReadable(f *testing.F) {
	attested := p256.Claiming("a@example.com", "https://example.com/a", "https://issuer.example").Attest("a")
	for _, seed := range []string{p256.Sign("a").Request(), p256.Sign("a").Leaf(), attested.Request(), attested.DSSELeaf("a")} {
		f.Add([]byte(seed))
	}
	c, _ := logtest.Setup(f, logtest.Options{Config: logsYAML(open)})
	submit := c.Logs[0].Kind.Routes()[0].Submit
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := check(string(data)); strings.ContainsAny(fmt.Sprint(err, rekor.Format{}.Describe(kind.Leaf{Entry: data})), "\n\x1b") {
			t.Error("the description has a control character")
		}
		if submission, err := submit(kind.Request{Body: data}); err == nil {
			if remarks, err := check(string(submission.Entries[0])); remarks != "" || err != nil {
				t.Error(remarks, err)
			}
		}
	})
}
