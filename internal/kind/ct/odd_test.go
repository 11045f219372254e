package ct_test

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	ctgo "github.com/google/certificate-transparency-go"
	"github.com/google/certificate-transparency-go/tls"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/must"
	odd "github.com/kiln-log/kiln/internal/test/oddcert"
)

// verifySCT checks an answer with certificate-transparency-go, against a leaf that
// the test has put together itself.
func (s *shard) verifySCT(t *testing.T, answer []byte, want odd.Leaf, index int) error {
	response := must.Decode[ctgo.AddChainResponse](t, answer)
	sct := must.Get(response.ToSignedCertificateTimestamp())
	verifier := must.Get(ctgo.NewSignatureVerifier(must.Get(x509.ParsePKIXPublicKey(s.key.Public()))))
	return verifier.VerifySCTSignature(*sct, ctgo.LogEntry{Leaf: ctgo.MerkleTreeLeaf{TimestampedEntry: want.Timestamped(index, sct.Timestamp)}})
}

// anyEncoding returns a TBSCertificate in which each field may be odd.
func anyEncoding(r *rand.Rand, ca *testca.CA) odd.TBS {
	pick := func(choices ...[]byte) []byte { return choices[r.IntN(len(choices))] }
	// The sizes cross those at which a length gains a byte.
	noise := func() []byte {
		b := make([]byte, r.IntN(300))
		if r.IntN(100) == 0 {
			b = make([]byte, 65_000+r.IntN(600))
		}
		_, _ = rand.NewChaCha8([32]byte{byte(r.Int())}).Read(b)
		return b
	}
	// maybePadded sometimes writes an element's length in more bytes than it needs.
	maybePadded := func(der []byte) []byte {
		var v asn1.RawValue
		if _, err := asn1.Unmarshal(der, &v); err != nil || r.IntN(12) > 0 {
			return der
		}
		return append(binary.BigEndian.AppendUint32([]byte{der[0], 0x84}, uint32(len(v.Bytes))), v.Bytes...)
	}
	date := func() []byte {
		return pick(odd.Text(tags.UTCTime, "270101000000Z"), odd.Text(tags.UTCTime, "2701010000Z"), odd.Text(tags.UTCTime, "270101000000+0100"),
			odd.Text(tags.GeneralizedTime, "20270101000000Z"), odd.Text(tags.GeneralizedTime, "20270101000000.50Z"), odd.Text(tags.UTCTime, "never"))
	}
	t := odd.New(ca, 1)
	t.Version = pick(t.Version, t.Version, nil, []byte{0xa0, 3, 2, 1, 0})
	t.Serial = maybePadded(pick(t.Serial, []byte{2, 2, 0, 1}, []byte{2, 1, 0x80}, []byte{2, 0}))
	t.Issuer, t.Validity = maybePadded(t.Issuer), maybePadded(odd.Sequence(date(), date()))
	t.Subject = maybePadded(pick(t.Subject, odd.Sequence(), odd.Name(odd.Text(tags.PrintableString, "a_b@\xff")), odd.Name(odd.Element(30, noise()))))
	t.Key = maybePadded(pick(t.Key, t.WithBrainpoolKey().Key, odd.Sequence(noise())))
	t.UniqueIDs = pick(nil, nil, []byte{0x81, 2, 0, 7}, []byte{0x81, 1, 0, 0x82, 2, 4, 0xff})
	t.Trailer = pick(nil, nil, nil, asn1.NullBytes)
	t.Extensions = nil
	for range r.IntN(5) {
		id := []string{"2.5.29.14", "2.5.29.15", "2.5.29.17", "2.5.29.19", "2.5.29.31", "2.5.29.32", "2.5.29.37", "2.25.99999999999999999999"}[r.IntN(8)]
		critical := pick(nil, []byte{1, 1, 0}, []byte{1, 1, 1}, []byte{1, 1, 0xff})
		// A value may look like the poison, or hold it.
		value := odd.Element(tags.OCTET_STRING, pick(noise(), odd.Poison(), nil))
		t = t.With(maybePadded(odd.Sequence(odd.OID(id), critical, maybePadded(value), pick(nil, nil, asn1.NullBytes))))
	}
	return t
}

func TestAnSCTCoversTheSubmittedTBSLessItsPoisonHoweverItWasEncoded(t *testing.T) {
	root := testca.New("a", epoch)
	ca := root.Intermediate("ca")
	s := newShard(t, root.RootPEM(), "")
	for seed := range 300 {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		without := anyEncoding(r, ca)
		with := without
		with.Extensions = slices.Insert(slices.Clone(without.Extensions), r.IntN(len(without.Extensions)+1), odd.Poison())
		chain := chainOf(addPreChain, with.Cert(ca).Certs...)
		submission, err := s.post(chain.Route, chain.Body())
		if err != nil {
			t.Fatalf("seed %d is refused: %v", seed, err)
		}
		leaf, answer := s.sequence(t, submission, int64(seed))
		if err := s.verifySCT(t, answer, odd.Precert(without, ca), seed); err != nil {
			t.Fatalf("seed %d: the SCT covers other bytes: %v", seed, err)
		}
		if _, err := must.Get(ct.ReadChain(chain.PEM())).VerifySCT(answer, s.verifierKey(), nil); err != nil {
			t.Fatalf("seed %d: a submitter says: %v", seed, err)
		}
		if err := s.check(s, leaf, int64(seed)); err != nil || !strings.HasPrefix(s.Describe(leaf), "precertificate for ") {
			t.Fatalf("seed %d: a reader says %v, and %.200q", seed, err, s.Describe(leaf))
		}
	}
}

func TestThePublicOddCertificatesGetRightSCTs(t *testing.T) {
	read := func(name string) []byte { return must.Read(t, must.Testdata(t, "odd-certificates/"+name)) }
	s := newShard(t, read("roots.pem"), "")
	for i, name := range []string{"big-policy-oid.pem", "brainpool.pem"} {
		chain := chainOf(addChain, decodePEM(read(name))...)
		_, answer := s.add(t, chain, int64(i))
		must.OK(t, s.verifySCT(t, answer, odd.Leaf{Certs: chain.Certs}, i))
	}
	// The log that holds this one was written by other code.
	leaf, _ := s.add(t, chainOf(addPreChain, decodePEM(read("generalized-time-precert.pem"))...), 0)
	var got, want ctgo.TimestampedEntry
	must.Get(tls.Unmarshal(leaf.Raw, &got))
	must.Get(tls.Unmarshal(read("spliced-log/tile/data/000.p/1"), &want))
	if !bytes.Equal(got.PrecertEntry.TBSCertificate, want.PrecertEntry.TBSCertificate) || got.PrecertEntry.IssuerKeyHash != want.PrecertEntry.IssuerKeyHash {
		t.Errorf("the log signed %x, want %x", got.PrecertEntry, want.PrecertEntry)
	}
}

func TestASubmitterRejectsAnSCTOverATBSThatWasEncodedAgain(t *testing.T) {
	ca := testca.New("a", epoch)
	s, tbs := newShard(t, ca.RootPEM(), ""), odd.New(ca, 1).WithGeneralizedTime()
	submission := must.Get(s.post(addPreChain, tbs.Precert(ca).Body()))
	submission.Entries[0] = odd.Precert(tbs, ca).EncodedAgain().Queued()
	_, answer := s.sequence(t, submission, 0)
	_, err := must.Get(ct.ReadChain(tbs.Precert(ca).PEM())).VerifySCT(answer, s.verifierKey(), nil)
	must.Fail(t, err, "the SCT's signature doesn't verify", "don't use it")
}

// issuerWith returns the chain of a leaf whose issuer has been edited.
func issuerWith(root *testca.CA, edit func(odd.TBS) odd.TBS) testca.Chain {
	ca := root.Intermediate("ca")
	issued, tbs := must.Get(x509.ParseCertificate(ca.Path()[0])), odd.New(root, 1)
	tbs.Subject, tbs.Key = issued.RawSubject, issued.RawSubjectPublicKeyInfo
	tbs = tbs.With(odd.Extension("2.5.29.19", odd.Sequence([]byte{1, 1, 0xff})))
	return chainOf(addChain, ca.Cert(1).Certs[0], root.SignTBS(edit(tbs).Bytes()))
}

func TestAFieldThatNoCheckUsesVetoesNothing(t *testing.T) {
	root := testca.New("a", epoch)
	s := newShard(t, root.RootPEM(), "not_after_start: 2027-01-01")
	edits := map[string]func(odd.TBS) odd.TBS{"big policy": odd.TBS.WithBigPolicy}
	for _, id := range []string{"2.5.29.14", "2.5.29.17", "2.5.29.30", "2.5.29.31", "2.5.29.35", "2.5.29.37", "1.3.6.1.5.5.7.1.1"} {
		edits["broken "+id] = func(t odd.TBS) odd.TBS { return t.With(odd.Extension(id, []byte("junk"))) }
	}
	edits["unreadable notBefore"] = func(t odd.TBS) odd.TBS {
		t.Validity = odd.Sequence(odd.Text(tags.UTCTime, "201301000000Z"), odd.Text(tags.UTCTime, "4901010000+0100"))
		return t
	}
	chains := map[string]testca.Chain{"Brainpool key": odd.New(root, 1).WithBrainpoolKey().Cert(root)}
	for name, edit := range edits {
		chains[name+" in a leaf"], chains[name+" in an issuer"] = edit(odd.New(root, 1)).Cert(root), issuerWith(root, edit)
	}
	for name, c := range chains {
		t.Run(name, func(t *testing.T) {
			leaf, answer := s.add(t, c, 0)
			must.OK(t, s.verifySCT(t, answer, odd.Leaf{Certs: c.Certs}, 0))
			must.OK(t, s.check(s, leaf, 0))
		})
	}
}

func TestWhatCannotBeCheckedIsRefusedAsKilnsLimit(t *testing.T) {
	root := testca.New("a", epoch)
	s := newShard(t, root.RootPEM(), "reject_expired: true")
	gost, undated := odd.New(root, 1), odd.New(root, 1)
	gost.Algorithm = odd.Sequence(odd.OID("1.2.643.7.1.1.3.2"))
	undated.Validity = odd.Sequence(odd.Text(tags.UTCTime, "200101000000Z"), odd.Text(tags.UTCTime, "never"))
	for says, c := range map[string]testca.Chain{
		"1.2.643.7.1.1.3.2":    chainOf(addChain, gost.Signed([]byte("signature"))),
		"1.3.36.3.3.2.8.1.1.7": issuerWith(root, odd.TBS.WithBrainpoolKey),
		"key usage":            issuerWith(root, func(t odd.TBS) odd.TBS { return t.With(odd.Extension("2.5.29.15", nil)) }),
		"notAfter":             undated.Cert(root),
	} {
		t.Run(says, func(t *testing.T) {
			clear(s.recorded)
			_, err := s.post(c.Route, c.Body())
			if must.Fail(t, err, says, "a limit of Kiln's"); status(err) != 400 || s.recorded["ct_refusals/unsupported"] != 1 {
				t.Errorf("got %d, and counted %v", status(err), s.recorded)
			}
		})
	}
}

func TestAChainThatRunsPastAnAcceptedRootIsToldToDropItsEnd(t *testing.T) {
	root, older := testca.New("a", epoch), testca.New("older", epoch)
	ca, crossSigned := root.Intermediate("ca"), older.Intermediate("a root")
	anchor := older.Intermediate("anchor")
	s := newShard(t, append(root.RootPEM(), chainOf("", anchor.Path()[0]).PEM()...), "")
	for name, c := range map[string]struct {
		good, end [][]byte
		root      string
	}{
		"a cross-signature":           {ca.Cert(1).Certs, crossSigned.Path()[:1], "a root"},
		"and the older root":          {ca.Cert(1).Certs, crossSigned.Path(), "a root"},
		"above an accepted issuer":    {anchor.Cert(1).Certs, older.Path(), "anchor"},
		"a stranger after the root":   {append(ca.Cert(1).Certs, root.Path()...), older.Path(), "a root"},
		"a stranger in place of that": {ca.Cert(1).Certs, older.Path(), "a root"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := s.post(addChain, chainOf(addChain, slices.Concat(c.good, c.end)...).Body())
			must.Fail(t, err, fmt.Sprintf("runs past %q", c.root), fmt.Sprintf("drop its end, from certificate %d,", len(c.good)+1))
			s.add(t, chainOf(addChain, c.good...), 0)
		})
	}
}
