// Package reference holds a running log to Sigstore's own code. It is a module apart, so
// that Kiln's doesn't depend on Sigstore's libraries or on gRPC, and the test in the
// folder above runs it.
package reference

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/url"
	"testing"

	"github.com/cyberphone/json-canonicalization/go/src/webpki.org/jsoncanonicalizer"
	common "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	rekorv1 "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	trustroot "github.com/sigstore/protobuf-specs/gen/pb-go/trustroot/v1"
	"github.com/sigstore/rekor-tiles/v2/pkg/client/write"
	pb "github.com/sigstore/rekor-tiles/v2/pkg/generated/protobuf"
	"github.com/sigstore/rekor-tiles/v2/pkg/note"
	"github.com/sigstore/rekor-tiles/v2/pkg/types/hashedrekord"
	"github.com/sigstore/rekor-tiles/v2/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

var logURL = flag.String("log", "", "the URL of an open rekor log")

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type signer struct {
	key     crypto.Signer
	details common.PublicKeyDetails
}

var edKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// signers has one for each algorithm that Rekor takes, and plain Ed25519.
var signers = []signer{
	{get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), common.PublicKeyDetails_PKIX_ECDSA_P256_SHA_256},
	{get(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), common.PublicKeyDetails_PKIX_ECDSA_P384_SHA_384},
	{get(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)), common.PublicKeyDetails_PKIX_ECDSA_P521_SHA_512},
	{get(rsa.GenerateKey(rand.Reader, 2048)), common.PublicKeyDetails_PKIX_RSA_PKCS1V15_2048_SHA256},
	{get(rsa.GenerateKey(rand.Reader, 3072)), common.PublicKeyDetails_PKIX_RSA_PKCS1V15_3072_SHA256},
	{get(rsa.GenerateKey(rand.Reader, 4096)), common.PublicKeyDetails_PKIX_RSA_PKCS1V15_4096_SHA256},
	{edKey, common.PublicKeyDetails_PKIX_ED25519},
	{edKey, common.PublicKeyDetails_PKIX_ED25519_PH},
}

func (s signer) verifier(certified bool) *pb.Verifier {
	if !certified {
		return &pb.Verifier{KeyDetails: s.details, Verifier: &pb.Verifier_PublicKey{PublicKey: &pb.PublicKey{RawBytes: get(x509.MarshalPKIXPublicKey(s.key.Public()))}}}
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), EmailAddresses: []string{"ann@example.com"}}
	der := get(x509.CreateCertificate(rand.Reader, template, template, s.key.Public(), s.key))
	return &pb.Verifier{KeyDetails: s.details, Verifier: &pb.Verifier_X509Certificate{X509Certificate: &common.X509Certificate{RawBytes: der}}}
}

// sign returns what was signed, which for pure Ed25519 is the message, and the signature.
func (s signer) sign(message []byte) (digest, content []byte) {
	hash := get(signature.GetAlgorithmDetails(s.details)).GetHashType()
	if digest = message; hash != 0 {
		h := hash.New()
		h.Write(message)
		digest = h.Sum(nil)
	}
	return digest, get(s.key.Sign(rand.Reader, digest, hash))
}

func hashed(s signer, certified bool) *pb.HashedRekordRequestV002 {
	digest, content := s.sign([]byte(rand.Text()))
	return &pb.HashedRekordRequestV002{Digest: digest, Signature: &pb.Signature{Content: content, Verifier: s.verifier(certified)}}
}

// rekorsLeaf does as Rekor's server does with a request.
func rekorsLeaf(request *pb.HashedRekordRequestV002) ([]byte, error) {
	var all []common.PublicKeyDetails
	for _, s := range signers {
		// Rekor's code panics on plain Ed25519 unless its registry refuses that first.
		if s.details != common.PublicKeyDetails_PKIX_ED25519 {
			all = append(all, s.details)
		}
	}
	entry, err := hashedrekord.ToLogEntry(request, get(signature.NewAlgorithmRegistryConfig(all)))
	if err != nil {
		return nil, err
	}
	return jsoncanonicalizer.Transform(get(protojson.Marshal(entry)))
}

// read parses an answer strictly: an unknown field is an error.
func read[M proto.Message](t *testing.T, into M, status int) func(*http.Response, error) M {
	return func(response *http.Response, err error) M {
		t.Helper()
		body := get(io.ReadAll(get(response, err).Body))
		response.Body.Close()
		if err := protojson.Unmarshal(body, into); err != nil || response.StatusCode != status {
			t.Fatalf("got %d %s: %v", response.StatusCode, body, err)
		}
		return into
	}
}

// A log is known by its two published files alone.
type log struct {
	url    string
	writer write.Client
	root   *trustroot.TrustedRoot
}

func open(t *testing.T) log {
	if *logURL == "" {
		t.Skip("make e2e runs this against a log")
	}
	root := read(t, new(trustroot.TrustedRoot), http.StatusOK)(http.Get(*logURL + "/trusted_root.json"))
	writes := read(t, new(trustroot.SigningConfig), http.StatusOK)(http.Get(*logURL + "/signing_config.json")).RekorTlogUrls[0].Url
	return log{writes, get(write.NewWriter(writes)), root}
}

func (l log) check(t *testing.T, answer *rekorv1.TransparencyLogEntry, leaf []byte) {
	t.Helper()
	if !bytes.Equal(answer.CanonicalizedBody, leaf) {
		t.Errorf("the leaf is\n%s\nand Rekor's is\n%s", answer.CanonicalizedBody, leaf)
	}
	listed := l.root.Tlogs[0]
	origin, key := get(url.Parse(listed.BaseUrl)).Hostname(), get(x509.ParsePKIXPublicKey(listed.PublicKey.RawBytes))
	if _, id, _ := note.KeyHash(origin, key); !bytes.Equal(answer.LogId.KeyId, id) || !bytes.Equal(listed.LogId.KeyId, id) {
		t.Errorf("the answer names the log %x, the trusted root %x, and Rekor %x", answer.LogId.KeyId, listed.LogId.KeyId, id)
	}
	if err := verify.VerifyLogEntry(answer, get(note.NewNoteVerifier(origin, get(signature.LoadDefaultVerifier(key))))); err != nil {
		t.Error(err)
	}
}

// agree sends a request with Rekor's client, and then in the other spelling. The log
// must take it just if Rekor does.
func (l log) agree(t *testing.T, request *pb.HashedRekordRequestV002, valid bool) {
	t.Helper()
	leaf, refusal := rekorsLeaf(request)
	answer, err := l.writer.Add(t.Context(), request)
	if valid != (refusal == nil) || valid != (err == nil) || !valid && !bytes.Contains([]byte(err.Error()), []byte("response: 400")) {
		t.Fatalf("Rekor says %v, and the log %v", refusal, err)
	}
	if !valid {
		return
	}
	l.check(t, answer, leaf)
	body := fmt.Appendf(nil, `{"hashed_rekord_request_v002": %s}`, get(protojson.MarshalOptions{UseProtoNames: true, UseEnumNumbers: true, EmitUnpopulated: true}.Marshal(request)))
	again := read(t, new(rekorv1.TransparencyLogEntry), http.StatusCreated)(http.Post(l.url+"/api/v2/log/entries", "application/json", bytes.NewReader(body)))
	if l.check(t, again, leaf); again.LogIndex != answer.LogIndex {
		t.Errorf("the repeat of entry %d got index %d", answer.LogIndex, again.LogIndex)
	}
}

func TestEachAlgorithmGivesRekorsLeafAndAnAnswerThatVerifies(t *testing.T) {
	l := open(t)
	for _, s := range signers {
		for _, certified := range []bool{false, true} {
			t.Run(fmt.Sprint(s.details, " certified=", certified), func(t *testing.T) {
				h := hashed(s, certified)
				l.agree(t, h, s.details != common.PublicKeyDetails_PKIX_ED25519)
				h.Digest[0]++
				l.agree(t, h, false)
			})
		}
	}
}
