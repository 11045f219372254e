package ct_test

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ctgo "github.com/google/certificate-transparency-go"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A clock runs with the real one, and can be moved ahead of it.
type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *clock) skip(d time.Duration) { c.ahead.Add(int64(d)) }

func TestARepeatGetsTheVerySameSCT(t *testing.T) {
	a, b := testca.New("a", time.Now()), testca.New("b", time.Now())
	ca, crossSigned := a.Intermediate("ca"), b.Intermediate("ca")
	o := oneShard(append(a.RootPEM(), b.RootPEM()...), "")
	// With more than one key, the log must still sign SCTs with the ECDSA one.
	o.Config += "    post_quantum: true\n"
	s := logtest.Start(t, o)
	cert, precert := post(t, s.LogURL("shard"), ca.Cert(1)).Want(200), post(t, s.LogURL("shard"), ca.Precert(1)).Want(200)
	s = s.Restart()

	withRoot := ca.Precert(1)
	withRoot.Certs = append(withRoot.Certs, a.Path()[0])
	for i, c := range []testca.Chain{ca.Cert(1), crossSigned.Cert(1), ca.Precert(1), withRoot, crossSigned.Precert(1)} {
		first := map[string][]byte{addChain: cert, addPreChain: precert}[c.Route]
		if got := post(t, s.LogURL("shard"), c).Want(200); !bytes.Equal(got, first) {
			t.Errorf("repeat %d got %s, want %s", i, got, first)
		}
	}
	keys := s.Keys("shard")
	must.Get(must.Get(ct.ReadChain(ca.Cert(1).PEM())).VerifySCT(cert, keys[slices.IndexFunc(keys, ct.IsVerifierKey)], nil))
	// Those chains were accepted, so their issuers are served though no leaf names them.
	for _, der := range crossSigned.Path() {
		get(t, s.LogURL("shard"), issuerPath(der)).Want(200)
	}
	wantSound(t, s, "shard", 2)
}

func TestAChainWithAKnownAndANewIssuerStoresBoth(t *testing.T) {
	root := testca.New("a", time.Now())
	known := root.Intermediate("known")
	s := logtest.Start(t, oneShard(root.RootPEM(), ""))
	url := s.LogURL("shard")
	post(t, url, known.Cert(1)).Want(200)
	for i, ca := range []*testca.CA{known.Intermediate("below"), root.Intermediate("above").Intermediate("known")} {
		get(t, url, issuerPath(ca.Path()[0])).Want(404)
		post(t, url, ca.Precert(uint64(i))).Want(200)
		for _, der := range ca.Path() {
			r := get(t, url, issuerPath(der))
			if !bytes.Equal(r.Want(200), der) || r.Header.Get("Content-Type") != "application/pkix-cert" {
				t.Errorf("issuer %x is served wrongly, as %s", fingerprint(der), r.Header.Get("Content-Type"))
			}
		}
	}
	wantSound(t, s, "shard", 3)
}

func TestShardsDoNotLeakIntoEachOther(t *testing.T) {
	now := time.Now()
	boundary := now.AddDate(0, 6, 0).UTC().Truncate(time.Second)
	a, b, shared := testca.New("a", now), testca.New("b", now), testca.New("shared", now)
	s := logtest.Start(t, logtest.Options{
		Config: "logs:\n  plain: {origin: example.com/plain, writers: anyone}\n" +
			logYAML("early", fmt.Sprintf("not_after_limit: %q", boundary.Format(time.RFC3339))) +
			logYAML("late", fmt.Sprintf("not_after_start: %q", boundary.Format(time.RFC3339))),
		Files: map[string][]byte{"early.pem": append(a.RootPEM(), shared.RootPEM()...), "late.pem": append(b.RootPEM(), shared.RootPEM()...)},
	})
	early, late := s.LogURL("early"), s.LogURL("late")
	before, after := expires(boundary.Add(-time.Second)), expires(boundary)
	ids := map[string]bool{}
	for _, c := range []struct {
		chain       testca.Chain
		early, late int
	}{
		{a.Cert(1, before), 200, 400},
		{a.Cert(2, after), 400, 400},
		{b.Cert(3, before), 400, 400},
		{b.Cert(4, after), 400, 200},
		{shared.Cert(5, before), 200, 400},
		{shared.Cert(6, after), 400, 200},
	} {
		for url, want := range map[string]int{early: c.early, late: c.late} {
			if body := post(t, url, c.chain).Want(want); want == 200 {
				ids[string(must.Decode[ctgo.AddChainResponse](t, body).ID)] = true
			}
		}
	}
	if len(ids) != 2 {
		t.Errorf("two shards signed with %d keys", len(ids))
	}
	for url, own := range map[string]*testca.CA{early: a, late: b} {
		if got := rootsIn(t, get(t, url, "ct/v1/get-roots").Want(200)); !slices.EqualFunc(got, slices.Concat(own.Path(), shared.Path()), bytes.Equal) {
			t.Errorf("%s lists the wrong roots", url)
		}
	}
	get(t, early, issuerPath(b.Path()[0])).Want(404)
	get(t, late, issuerPath(a.Path()[0])).Want(404)
	post(t, s.LogURL("plain"), a.Cert(1)).Want(404)
	post(t, early, testca.Chain{Route: "add"}).Want(404)
	post(t, early, testca.Chain{Route: "add-batch"}).Want(404)
	wantSound(t, s, "early", 2)
	wantSound(t, s, "late", 2)
}

func TestAChangedUnhashedByteHaltsTheLogAndFailsTheAudit(t *testing.T) {
	root := testca.New("a", time.Now())
	ca := root.Intermediate("ca")
	// The tile ends with a precertificate, and then 2+64 bytes of fingerprints.
	for says, fromEnd := range map[string]int{"fetching issuer": 1, "signature on certificate 1": 70, "TBSCertificate": 180} {
		t.Run(says, func(t *testing.T) {
			s := logtest.Start(t, oneShard(root.RootPEM(), ""))
			post(t, s.LogURL("shard"), ca.Cert(1)).Want(200)
			post(t, s.LogURL("shard"), ca.Precert(2)).Want(200)
			s.Stop()

			logtest.Rig{T: t, Store: s.Store}.Flip(store.PublicKey("shard", "tile/data/000.p/2"), fromEnd)

			s = s.Restart()
			if got := logtest.Decode[kind.Status](s.Get("shard/status")); got.State != "halted" || !strings.Contains(got.Reason, "tile/data/000.p/2") {
				t.Errorf("the status is %+v", got)
			}
			post(t, s.LogURL("shard"), ca.Cert(3)).Want(503)
			_, err := audit(t, s, "shard")
			if fault, ok := errors.AsType[*client.Fault](err); !ok || fault.Entry != 1 || !strings.Contains(fault.Problem, says) {
				t.Errorf("the audit gives %v", err)
			}
		})
	}
}

func TestOldCertificatesAreShedBeforeFreshOnes(t *testing.T) {
	root := testca.New("a", time.Now())
	var c clock
	o := oneShard(root.RootPEM(), "")
	o.Now = c.now
	s := logtest.New(t, o)
	// Each request meets a new frontend, which remembers nothing of the log's health.
	enqueue := func(chain testca.Chain) int {
		return s.With(func(*frontend.Options) {}).Post("shard/"+chain.Route, string(chain.Body()), logtest.Async).Status
	}
	old := root.Cert(1, func(c *x509.Certificate) { c.NotBefore = c.NotBefore.AddDate(0, -1, 0) })
	for _, want := range []struct {
		skip       time.Duration
		old, fresh int
	}{{0, 202, 202}, {15 * time.Second, 503, 202}, {time.Minute, 503, 503}} {
		c.skip(want.skip)
		if gotOld, gotFresh := enqueue(old), enqueue(root.Precert(2)); gotOld != want.old || gotFresh != want.fresh {
			t.Errorf("%v further behind: the old got %d and the fresh %d, want %d and %d", want.skip, gotOld, gotFresh, want.old, want.fresh)
		}
	}
}

func TestAShardSignsEachMinuteUntilItFreezes(t *testing.T) {
	root := testca.New("a", time.Now())
	var c clock
	o := oneShard(root.RootPEM(), fmt.Sprintf("not_after_limit: %q", time.Now().Add(testca.Lifetime+time.Hour).Format(time.RFC3339)))
	o.Now = c.now
	s := logtest.Start(t, o)
	sct := must.Decode[ctgo.AddChainResponse](t, post(t, s.LogURL("shard"), root.Cert(1)).Want(200))
	s.Stop()

	o.Store = s.Store
	scheduledRun := func(after time.Duration) uint64 {
		c.skip(after)
		must.OK(t, logtest.New(t, o).Manager.RunScheduled(t.Context()))
		words := strings.Fields(string(logtest.Rig{T: t, Store: s.Store}.Object(store.PublicKey("shard", "checkpoint"))))
		return binary.BigEndian.Uint64(must.Get(base64.StdEncoding.DecodeString(words[len(words)-1]))[4:])
	}
	last := sct.Timestamp
	for _, idle := range []time.Duration{time.Minute, time.Minute, testca.Lifetime + 7*24*time.Hour} {
		signed := scheduledRun(idle)
		if signed < last+60_000 {
			t.Fatalf("after %v idle, the checkpoint's timestamp went from %d to %d", idle, last, signed)
		}
		last = signed
	}
	if signed := scheduledRun(2 * time.Hour); signed != last {
		t.Error("a frozen shard signed a new checkpoint")
	}

	s = logtest.Start(t, o)
	post(t, s.LogURL("shard"), root.Cert(2)).Want(403)
	if got := logtest.Decode[kind.Status](s.Get("shard/status")); got.State != "frozen" {
		t.Errorf("the status is %+v", got)
	}
	s.Get("shard/ct/v1/get-roots").Want(200)
	wantSound(t, s, "shard", 1)
}
