//go:build e2e

package explorer_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// pinFile pins a file, which must give the keys that --key gives with the log's origin.
func (b *tab) pinFile(origin, text string) {
	b.t.Helper()
	path := must.Write(b.t, filepath.Join(b.t.TempDir(), "key"), text)
	want, err := client.LoadKeys(client.KeyOptions{Keys: []string{path}, Options: policy.Options{Origin: origin}, Kinds: clients.All()})
	must.OK(b.t, err)
	b.chooseFile("#pin-file", "key", []byte(text))
	b.see("#verdict", "Verified with the key that you pinned")
	if got := eval[[]string](b, `localStorage.getItem(localStorage.key(0)).split("\n")`); !slices.Equal(distinct(got), distinct(want.Current)) {
		b.t.Errorf("the page pinned %q, and --key takes %q, of:\n%s", got, want.Current, text)
	}
	b.press("Unpin")
	b.see("#verdict", "Verified with the log's own key")
}

func publicPEM(spki []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: spki}))
}

func TestThePinTakesEveryFileThatTheKeyFlagTakes(t *testing.T) {
	t.Parallel()
	encoded, stranger := base64.StdEncoding.EncodeToString, rekortest.ECDSA(elliptic.P256()).SPKI()

	s, ca := startCT(t)
	s.addChains(ca.Cert(1))
	v3 := s.get("log.v3.json")
	spki := must.Decode[struct{ Key []byte }](t, v3).Key
	list := func(url string) string {
		return fmt.Sprintf(`{"operators": [{"logs": [{"key": %q, "url": "https://other.example/"}], "tiled_logs": [{"key": %q, "submission_url": %q}]}]}`, encoded(stranger), encoded(spki), url)
	}
	b := visit(t, s.url)
	b.verified(0)
	for _, text := range []string{
		string(s.get("log.json")), string(v3), list("https://" + origin + "/"),
		"# the log's key\n" + publicPEM(spki) + publicPEM(stranger), strings.ReplaceAll(publicPEM(spki), "\n", `\n`),
		encoded(spki)[:40] + "\r\n" + strings.TrimRight(encoded(spki)[40:], "="),
		must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("'" + s.key() + "'\r\n" + client.RetiredLabel + strangersKey(t, origin))),
	} {
		b.pinFile(origin, text)
	}
	for text, want := range map[string]string{
		list("https://third.example/"):                       "None of its 2 logs",
		`{"key": "` + encoded(spki) + `", "log_id": "AAAA"}`: "not the one that its log's ID names",
		`{"keys": `:        "not valid JSON",
		`{"operators": 1}`: "holds no key",
		strings.ReplaceAll(publicPEM(spki), "PUBLIC", "EC PRIVATE"): "private key",
		publicPEM(spki) + publicPEM(spki)[:60]:                      "whole PUBLIC KEY",
		publicPEM(rekortest.ECDSA(elliptic.P384()).SPKI()):          "neither Ed25519 nor ECDSA on P-256",
	} {
		b.paste("#pin-key", text)
		b.press("Pin key")
		b.see("#pin-outcome .bad", want)
	}

	sigs := startRekor(t, "a leaf")
	b = visit(t, sigs.LogURL("sigs")+"/")
	b.verified(0)
	root := sigs.Get("sigs/trusted_root.json").Body
	b.pinFile("sigs.example.com", string(root))
	b.pinFile("sigs.example.com", publicPEM(must.Decode[struct {
		Tlogs []struct{ PublicKey struct{ RawBytes []byte } }
	}](t, root).Tlogs[0].PublicKey.RawBytes))
}

func TestATrustedRootsECDSAKeyChecksACheckpoint(t *testing.T) {
	t.Parallel()
	s, key := filled(t, 1), must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	spki, note := must.Get(x509.MarshalPKIXPublicKey(key.Public())), s.get("checkpoint")
	id, digest := sha256.Sum256(spki), sha256.Sum256(must.Get(checkpoint.Parse(note)).Text())
	signature := slices.Concat(id[:4], must.Get(ecdsa.SignASN1(rand.Reader, key, digest[:])))
	s.serve("checkpoint", fmt.Appendf(note, "— %s %s\n", origin, base64.StdEncoding.EncodeToString(signature)))
	b := visit(t, s.url)
	b.verified(0)
	b.pinFile(origin, fmt.Sprintf(`{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1", "tlogs": [{"publicKey": {"rawBytes": %q}}]}`, rekortest.Base64(spki)))
}
