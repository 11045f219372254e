package policy_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const origin = "example.com/log"

var (
	logKeyTypes = []byte{0x01, 0x02, 0x05, 0x06}
	sample      = checkpoint.Checkpoint{Origin: origin, Tree: tlog.Tree{N: 1234, Hash: tlog.RecordHash(nil)}}
	text        = string(sample.Text())
)

// A logKey signs without any of Kiln's signing code.
type logKey struct {
	verifierKey string
	sign        func(text []byte) ([]byte, error)
}

func newLogKey(typ byte, name string) logKey {
	ec := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	signEC := func(message []byte) ([]byte, error) {
		digest := sha256.Sum256(message)
		return ecdsa.SignASN1(rand.Reader, ec, digest[:])
	}
	switch typ {
	case 0x01:
		private, public, _ := note.GenerateKey(rand.Reader, name)
		return logKey{public, must.Get(note.NewSigner(private)).Sign}
	case 0x02:
		der := must.Get(x509.MarshalPKIXPublicKey(ec.Public()))
		id := sha256.Sum256(der)
		return logKey{fmt.Sprintf("%s+%x+%s", name, id[:4], base64.StdEncoding.EncodeToString(append([]byte{typ}, der...))), signEC}
	case 0x05:
		return logKey{must.Get(formats.RFC6962VerifierString(name, ec.Public())), func(text []byte) ([]byte, error) {
			tree, timestamp := must.Get(checkpoint.Parse(text)).Tree, []byte{0, 0, 1, 2, 3, 4, 5, 6}
			signature, err := signEC(slices.Concat([]byte{0, 1}, timestamp, binary.BigEndian.AppendUint64(nil, uint64(tree.N)), tree.Hash[:]))
			return slices.Concat(timestamp, []byte{4, 3, 0, byte(len(signature))}, signature), err
		}}
	}
	private, public, _ := formats.GenerateMLDSAKey(name)
	return logKey{public, must.Get(formats.NewMLDSASigner(private)).Sign}
}

func (k logKey) lineWith(signature []byte) string {
	v := must.Get(formats.NewVerifier(k.verifierKey))
	return fmt.Sprintf("— %s %s\n", v.Name(), base64.StdEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, v.KeyHash()), signature...)))
}

func (k logKey) line(text string) string { return k.lineWith(must.Get(k.sign([]byte(text)))) }
func (k logKey) note(text string) string { return text + "\n" + k.line(text) }
func cosign(name string) string          { return string(witness(name).Cosign([]byte(text))) }

func wantRefusal(t *testing.T, p *policy.Policy, signed string, o policy.Options, want string) {
	t.Helper()
	if v, err := p.Verify([]byte(signed), o); err == nil || !strings.Contains(err.Error(), want) || v.Origin != "" {
		t.Errorf("got %v, %v; want an error with %q", v, err, want)
	}
}

func TestAnyChangedByteFails(t *testing.T) {
	for _, typ := range logKeyTypes {
		log, w := newLogKey(typ, origin), witness("a")
		if typ == 0x06 {
			w = witnesstest.New("pq.example", checkpoint.MLDSA44)
		}
		p := must.Get(policy.Parse("p", fmt.Appendf(nil, "log %s\nwitness w %s\nquorum w\n", log.verifierKey, w.VerifierKey())))
		signed := append([]byte(log.note(text)), w.Cosign([]byte(text))...)
		if v, err := p.Verify(signed, policy.Options{}); err != nil || v.Checkpoint != sample || v.Signers[0] != log.verifierKey || v.Cosigners[0].Name != "w" {
			t.Fatalf("type %d: got %v, %v", typ, v, err)
		}
		for i, b := range signed {
			changes := []byte{b ^ 1}
			// Base64 has other spellings at its end.
			if rest := bytes.IndexByte(signed[i:], '\n'); rest < 4 {
				changes = []byte{b ^ 1, b ^ 0x20, b + 1, b - 1, b + 2, '=', '\r', '\n', ' '}
			} else if rest > 150 && i-bytes.LastIndexByte(signed[:i], '\n') > 50 && i%97 != 0 {
				continue // The middle of an ML-DSA signature is sampled.
			}
			for _, signed[i] = range changes {
				if _, err := p.Verify(signed, policy.Options{}); err == nil && signed[i] != b {
					t.Errorf("type %d: byte %d changed from %q to %q, and passed", typ, i, b, signed[i])
				}
			}
			signed[i] = b
		}
	}
}

func TestShortSignatureFailsWithoutPanic(t *testing.T) {
	for _, typ := range logKeyTypes {
		log := newLogKey(typ, origin)
		p, signature := must.Get(policy.ForKeys(log.verifierKey)), must.Get(log.sign([]byte(text)))
		for n := 1; n < 20; n++ {
			wantRefusal(t, p, text+"\n"+log.lineWith(signature[:n]), policy.Options{}, "is invalid")
		}
	}
}

func TestUnknownSignaturesAreIgnoredAndBadKnownOnesAreNot(t *testing.T) {
	old, next, stranger := newLogKey(0x01, origin), newLogKey(0x01, origin), newLogKey(0x01, origin)
	p := must.Get(policy.ForKeys(old.verifierKey, next.verifierKey))
	v, err := p.Verify([]byte(text+"\n"+stranger.line("other\n")+next.line(text)+cosign("a")), policy.Options{})
	if err != nil || !slices.Equal(v.Signers, []string{next.verifierKey}) || len(v.Cosigners) != 0 {
		t.Errorf("got %v, %v", v, err)
	}
	for signed, want := range map[string]string{
		stranger.note(text):                                       "no signature by",
		next.note(text) + old.line("other\n"):                     "is invalid",
		old.note(text) + old.line("other\n"):                      "is invalid",
		text:                                                      "not a signed checkpoint",
		old.note(text) + "\n":                                     "not a signed checkpoint",
		strings.TrimSpace(old.note(text)):                         "cut short",
		old.note(text + "\nmore\n"):                               "more than one blank line",
		old.note("just\nsome\ntext\n"):                            "not a tree size",
		strings.ReplaceAll(old.note(text), "\n", "\r\n"):          "CRLF",
		old.note(text) + strings.Repeat(stranger.line(text), 100): "more than 100",
		strings.Repeat("x", policy.MaxNoteBytes+1):                "over the limit",
	} {
		wantRefusal(t, p, signed, policy.Options{}, want)
	}
}

func TestKeySpeaksOnlyForItsOrigin(t *testing.T) {
	own, other := newLogKey(0x01, origin), newLogKey(0x01, "example.com/other")
	onlyOther, both := must.Get(policy.ForKeys(other.verifierKey)), must.Get(policy.ForKeys(own.verifierKey, other.verifierKey))
	wantRefusal(t, onlyOther, other.note(text), policy.Options{}, policy.ErrKeyName.Error())
	if _, err := onlyOther.Verify([]byte(other.note(text)), policy.Options{Origin: origin}); err != nil {
		t.Error(err)
	}
	wantRefusal(t, both, other.note(text), policy.Options{Origin: origin}, "is named")
	wantRefusal(t, both, own.note(text), policy.Options{Origin: "example.com/other"}, "the right log")
}

func TestExtensionLinesMustBeSigned(t *testing.T) {
	ed, ml := newLogKey(0x01, origin), newLogKey(0x06, origin)
	p := must.Get(policy.ForKeys(ed.verifierKey, ml.verifierKey))
	if v, err := p.Verify([]byte(ed.note(text+"more\n")), policy.Options{}); err != nil || v.Checkpoint != sample {
		t.Errorf("got %v, %v", v, err)
	}
	wantRefusal(t, p, text+"forged\n\n"+ml.line(text), policy.Options{}, "extension lines")
}

func TestQuorumNeedsDistinctFreshWitnessesAndTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newLogKey(0x01, origin)
		witnesses := must.Get(policy.Parse("p", expand("witness a <a>\nwitness b <b>\nwitness c <c>\ngroup g 2 a b c\nquorum g")))
		p := must.Get(witnesses.WithKeys(log.verifierKey))
		start, oldA := time.Now(), cosign("a")
		time.Sleep(time.Hour)
		signed := log.note(text) + oldA + cosign("c")

		v, err := p.Verify([]byte(signed), policy.Options{MaxAge: time.Hour})
		if err != nil || len(v.Cosigners) != 2 || !v.Cosigners[0].Time.Equal(start) || v.Cosigners[1].Name != "c" {
			t.Errorf("got %v, %v", v, err)
		}
		if _, err := p.Verify([]byte(log.note(text)+cosign("a")+signed[len(log.note(text)):]), policy.Options{MaxAge: time.Minute}); err != nil {
			t.Errorf("the newer of two cosignatures didn't count: %v", err)
		}
		if _, err := p.Verify([]byte(log.note(text)+oldA+cosign("a")+cosign("d")), policy.Options{}); !errors.Is(err, policy.ErrNoQuorum) {
			t.Errorf("one witness twice, and a stranger: %v", err)
		}
		wantRefusal(t, p, signed, policy.Options{MaxAge: time.Hour - time.Second}, `"a" did 1h0m0s ago`)
		wantRefusal(t, p, signed, policy.Options{MaxAge: time.Hour, Now: start}, `"c" did with a time in the future`)
		wantRefusal(t, p, text+"\n"+oldA+cosign("b"), policy.Options{}, "no signature by")
		wantRefusal(t, witnesses, signed, policy.Options{}, "names no log")
		wantRefusal(t, must.Get(policy.ForKeys(log.verifierKey)), signed, policy.Options{MaxAge: time.Hour}, "needs a policy with a quorum")
	})
}

func FuzzVerify(f *testing.F) {
	var verifierKeys []string
	for _, typ := range logKeyTypes {
		log := newLogKey(typ, origin)
		verifierKeys = append(verifierKeys, log.verifierKey)
		f.Add([]byte(log.note(text)))
	}
	p := must.Get(policy.ForKeys(verifierKeys...))
	f.Fuzz(func(t *testing.T, signed []byte) {
		if v, err := p.Verify(signed, policy.Options{}); err == nil && v.Checkpoint != sample {
			t.Errorf("a checkpoint that nobody signed passed: %v", v)
		}
	})
}
