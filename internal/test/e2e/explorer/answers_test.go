//go:build e2e

package explorer_test

import (
	"crypto/elliptic"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"

	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// answer waits for the action under way to end, and returns what it said.
func (b *tab) answer() string {
	b.t.Helper()
	b.until(`document.querySelector("#outcome .good, #outcome .warn, #outcome .bad") !== null`)
	return b.text("#outcome")
}

func TestWhatWasSentEarlierInAVisitIsANewWrite(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		openEvents: "Logged as entry 2.", open + ", dedup: false": "Logged as entry 2.", open: "Already in the log as entry 0.",
	} {
		b := visit(t, start(t, settings, nil).url)
		b.submit("Add", "door opened", "Logged as entry 0")
		b.submit("Add", "door closed", "Logged as entry 1")
		b.submit("Add", "door opened")
		if got := b.answer(); got != want {
			t.Errorf("with %s, the page says %q, want %q", settings, got, want)
		}
	}
}

func TestAnUnansweredAddIsRetriedSafelyAfterOtherAdds(t *testing.T) {
	t.Parallel()
	s := start(t, openEvents, nil)
	s.handle("add", func(w http.ResponseWriter, r *http.Request) {
		s.pass(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	})
	b := visit(t, s.url)
	b.submit("Add", "retried", "may be logged")
	b.submit("Add", "repeated", "may be logged")
	s.overrides.Clear()
	b.submit("Add", "other", "Logged as entry 2")
	b.submit("Add", "retried", "Logged as entry 0")
	b.submit("Find", "repeated", "Found: entry 1")
	b.press("Add")
	b.press("Add it anyway")
	b.see("#outcome", "Logged as entry 3")
	s.wantSize(4)
}

// bundleOf returns a Sigstore bundle of a leaf, with a signer's key or certificate.
func bundleOf(by rekortest.Signer, leaf, content string) string {
	material := `"publicKey": {"hint": "a key"}`
	if by.Certificate != nil {
		material = fmt.Sprintf(`"certificate": {"rawBytes": %q}`, rekortest.Base64(by.Certificate))
	}
	return fmt.Sprintf(`{"verificationMaterial": {%s, "tlogEntries": [{"canonicalizedBody": %q}]}, %s}`, material, rekortest.Base64([]byte(leaf)), content)
}

func messageSignature(digest, signature []byte) string {
	return fmt.Sprintf(`"messageSignature": {"messageDigest": {"algorithm": "SHA2_256", "digest": %q}, "signature": %q}`, rekortest.Base64(digest), rekortest.Base64(signature))
}

func envelope(payload string, signature []byte) string {
	return fmt.Sprintf(`"dsseEnvelope": {"payload": %q, "payloadType": "text/plain", "signatures": [{"sig": %q}]}`, rekortest.Base64([]byte(payload)), rekortest.Base64(signature))
}

// startRekor serves a rekor log that holds some leaves, of any type.
func startRekor(t *testing.T, leaves ...string) *logtest.Stack {
	s := logtest.Start(t, logtest.Options{Config: "logs: {sigs: {kind: rekor, origin: sigs.example.com, writers: anyone, interval: 1ms, shards: 1, search: {}}}", Page: explorer.Page})
	rig := logtest.Rig{T: t, Store: s.Store, LogName: "sigs"}
	queued := rig.Enqueue(leaves...)
	must.OK(t, s.Manager.Wake(t.Context(), "sigs"))
	must.Eventually(t, "the leaves", func() bool { return rig.Indexes(queued) != nil })
	return s
}

func TestABundleIsFoundOnlyIfItsEntryIsOfWhatItHolds(t *testing.T) {
	t.Parallel()
	key := rekortest.ECDSA(elliptic.P256())
	ann, bob := key.Claiming("ann@example.com", "", "https://issuer.example"), key.Claiming("bob@example.com", "", "https://issuer.example")
	signed, other, attested, stored := ann.Sign("a release"), ann.Sign("malware"), rekortest.ECDSA(elliptic.P384()).Attest("passed"), key.Attest("passed")
	b := visit(t, startRekor(t, signed.Leaf(), attested.Leaf(), stored.DSSELeaf("passed")).LogURL("sigs")+"/")
	b.verified(2)
	ofSigned := func(by rekortest.Signer, digest, signature []byte) string {
		return bundleOf(by, signed.Leaf(), messageSignature(digest, signature))
	}
	ofAttested := func(payload string, signature []byte) string {
		return bundleOf(attested.Signer, attested.Leaf(), envelope(payload, signature))
	}
	ofStored := func(payload string, signature []byte) string {
		return bundleOf(key, stored.DSSELeaf("passed"), envelope(payload, signature))
	}
	for i, c := range []struct{ bundle, want string }{
		{ofSigned(ann, signed.Digest, signed.Signature), "Found: entry 0."},
		{ofSigned(ann, other.Digest, other.Signature), "another digest"},
		{ofSigned(ann, other.Digest, signed.Signature), "another digest"},
		{ofSigned(ann, signed.Digest, other.Signature), "another signature"},
		{ofSigned(bob, signed.Digest, signed.Signature), "another signer"},
		{ofSigned(key, signed.Digest, signed.Signature), "another signer"},
		{bundleOf(ann, signed.Leaf(), `"mediaType": ""`), "one signature or one envelope"},
		{bundleOf(ann, signed.Leaf(), messageSignature(signed.Digest, signed.Signature)+", "+envelope("failed", other.Signature)), "one signature or one envelope"},
		{bundleOf(ann, other.Leaf(), messageSignature(other.Digest, other.Signature)), "Not found"},
		{bundleOf(ann, `{"apiVersion":"0.0.1"}`, messageSignature(signed.Digest, signed.Signature)), "no entry of Rekor v2"},
		{ofAttested("passed", attested.Signature), "Found: entry 1."},
		{ofAttested("failed", attested.Signature), "another digest"},
		{strings.Replace(ofAttested("passed", attested.Signature), "text/plain", "text/html", 1), "another digest"},
		{ofAttested("passed", other.Signature), "another signature"},
		{ofStored("passed", stored.Signature), "Found: entry 2."},
		{ofStored("failed", stored.Signature), "another digest"},
		{ofStored("passed", other.Signature), "another signature"},
	} {
		b.submit("Find", c.bundle)
		pasted := b.answer()
		b.drop(fmt.Sprint(i, ".sigstore.json"), []byte("\ufeff"+c.bundle+"\r\n"))
		if dropped := b.answer(); !strings.Contains(pasted, c.want) || !strings.Contains(dropped, c.want) {
			t.Errorf("bundle %d gives %q when pasted and %q when dropped, want %q", i, pasted, dropped, c.want)
		}
		eval[bool](b, `document.querySelector("#unchoose").click(), true`)
	}
}

func TestFilesThatAreDroppedTogetherAreRefused(t *testing.T) {
	t.Parallel()
	s := filled(t, 1)
	s.add("logged")
	b, dir := visit(t, s.url), t.TempDir()
	dropWithAnother := func(at [2]float64, first string) {
		files := []string{must.Write(t, filepath.Join(dir, "first"), first), must.Write(t, filepath.Join(dir, "second"), "never logged")}
		for _, step := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
			call(b, input.DispatchDragEvent, input.DispatchDragEventParams{
				Type: step, X: at[0], Y: at[1], Data: &input.DragData{Items: []*input.DragDataItem{}, Files: files, DragOperationsMask: 1},
			})
		}
	}
	b.verified(1)
	dropWithAnother([2]float64{100, 100}, "logged")
	if got := b.answer(); !strings.Contains(got, "Drop one at a time") {
		t.Fatalf("the page says %q", got)
	}
	b.lack("#compose", "first")

	dropWithAnother(eval[[2]float64](b, `(() => {
		const pin = document.querySelector("#pin");
		pin.scrollIntoView({block: "center", behavior: "instant"});
		const {x, y} = pin.getBoundingClientRect();
		return [x + 5, y + 5];
	})()`), s.key())
	b.see("#pin-outcome", "Drop one at a time")
	if eval[int](b, `localStorage.length`) != 0 {
		t.Error("the first file's key was pinned")
	}
}
