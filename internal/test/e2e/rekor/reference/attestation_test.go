package reference

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	common "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"
)

func statement(artifact, result string) *sign.DSSEData {
	return &sign.DSSEData{PayloadType: "application/vnd.in-toto+json", Data: fmt.Appendf(nil,
		`{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"app","digest":{"sha256":"%x"}}],"predicateType":"https://example.com/tests","predicate":{"tests":%q}}`,
		sha256.Sum256([]byte(artifact)), result)}
}

func TestSigstoreGoLogsAnAttestationAsAHashedrekordAndVerifiesIt(t *testing.T) {
	l := open(t)
	for _, details := range []common.PublicKeyDetails{common.PublicKeyDetails_PKIX_ECDSA_P256_SHA_256, common.PublicKeyDetails_PKIX_ECDSA_P384_SHA_384} {
		t.Run(details.String(), func(t *testing.T) {
			keys := get(sign.NewEphemeralKeypair(&sign.EphemeralKeypairOptions{Algorithm: details}))
			trusted := root.TrustedMaterialCollection{
				get(root.NewTrustedRootFromProtobuf(l.root)),
				root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
					return root.NewExpiringKey(get(signature.LoadDefaultVerifier(keys.GetPublicKey())), time.Time{}, time.Time{}), nil
				}),
			}
			verifier := get(verify.NewVerifier(trusted, verify.WithTransparencyLog(1), verify.WithNoObserverTimestamps()))
			logged := sign.BundleOptions{TransparencyLogs: []sign.Transparency{sign.NewRekor(&sign.RekorOptions{BaseURL: l.url, Version: 2})}}
			signed, err := sign.Bundle(statement("a release", "passed"), keys, logged)
			if err != nil {
				t.Fatal(err)
			}
			check := func(artifact string) error {
				_, err := verifier.Verify(get(bundle.NewBundle(signed)), verify.NewPolicy(verify.WithArtifact(strings.NewReader(artifact)), verify.WithKey()))
				return err
			}
			if err, kind := check("a release"), signed.VerificationMaterial.TlogEntries[0].KindVersion.Kind; err != nil || kind != "hashedrekord" {
				t.Fatalf("the entry is a %s: %v", kind, err)
			}
			if check("another release") == nil {
				t.Error("the attestation passes for another artifact")
			}
			signed.Content = get(sign.Bundle(statement("a release", "failed"), keys, sign.BundleOptions{})).Content
			if check("a release") == nil {
				t.Error("an envelope that was never logged passes with another's entry")
			}
		})
	}
}
