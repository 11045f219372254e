package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	odd "github.com/kiln-log/kiln/internal/test/oddcert"
)

// wantOddLogsRead checks three logs, given what opens each by its name.
func wantOddLogsRead(t *testing.T, open func(name string) (dir, key string)) {
	t.Run("spliced", func(t *testing.T) {
		dir, key := open("spliced-log")
		if r := kiln(t, "audit", dir, "--key", key).prints("1 entry"); r.stderr != "" {
			t.Errorf("a log that did it right draws %q", r.stderr)
		}
	})
	t.Run("big OID", func(t *testing.T) {
		dir, key := open("oid-log")
		kiln(t, "audit", dir, "--key", key).prints("3 entries")
		kiln(t, "tail", dir, "--key", key, "--once").prints("0\tcertificate for ", "1\tcertificate for ", "2\tcertificate for ")
		for i := range 3 {
			kiln(t, "get", dir, fmt.Sprint(i), "--key", key).says(0, "certificate for ", "valid 20")
		}
	})
	t.Run("archived", func(t *testing.T) {
		dir, key := open("archived-log")
		for _, args := range [][]string{{"audit", dir}, {"get", dir, "0"}, {"tail", dir, "--once"}} {
			kiln(t, append(args, "--key", key)...).says(1, "no leaf_index", "add --archive")
			kiln(t, append(args, "--key", key, "--archive")...).prints()
		}
	})
}

func TestThePublicOddLogsAreRead(t *testing.T) {
	folder := must.Testdata(t, "odd-certificates") + "/"
	wantOddLogsRead(t, func(name string) (string, string) { return folder + name, folder + name + ".vkey" })
}

func TestOddLogsAreRead(t *testing.T) {
	ca := testca.New("a", time.Now())
	logged := func(tbs odd.TBS) odd.Leaf { return odd.Leaf{Certs: tbs.Cert(ca).Certs} }
	logs := map[string][]odd.Leaf{
		"spliced-log":  {odd.Precert(odd.New(ca, 0).WithGeneralizedTime(), ca)},
		"oid-log":      {logged(odd.New(ca, 0)), logged(odd.New(ca, 1).WithBigPolicy()), logged(odd.New(ca, 2))},
		"archived-log": {{Certs: odd.New(ca, 0).Cert(ca).Certs, Archived: true}},
	}
	wantOddLogsRead(t, func(name string) (string, string) { return odd.WriteLog(t, logs[name]...) })
}

// uncheckable returns a precertificate whose signature is of an algorithm that Kiln lacks.
func uncheckable(ca *testca.CA) odd.Leaf {
	tbs := odd.New(ca, 1)
	tbs.Algorithm = odd.Sequence(odd.OID("1.2.643.7.1.1.3.2"))
	l := odd.Precert(tbs, ca)
	l.Certs[0] = tbs.With(odd.Poison()).Signed([]byte("signature"))
	return l
}

func TestReadersGoOnPastWhatTheyCannotReadAndRemarkOnIt(t *testing.T) {
	ca := testca.New("a", time.Now())
	plain := odd.New(ca, 9)
	junk := odd.Precert(plain, ca)
	junk.Certs[0], junk.TBS = []byte("no precertificate"), []byte("no TBS")
	dir, key := odd.WriteLog(t,
		odd.Leaf{Certs: [][]byte{[]byte("no certificate"), ca.Path()[0]}},
		uncheckable(ca),
		junk,
		odd.Leaf{Certs: append(plain.Cert(ca).Certs, []byte("no issuer"))},
		odd.Precert(plain.WithGeneralizedTime(), ca).EncodedAgain(),
		odd.Precert(plain, ca),
	)
	remarks := []string{
		"entry 0: its certificate can't be read", "entry 1: the signature on certificate 1", "entry 2: its certificate can't be read",
		"entry 3: issuer/", "entry 4: its SCT is invalid",
	}
	kiln(t, "audit", dir, "--key", key).prints("6 entries", "on 5 entries").says(0, remarks...)
	kiln(t, "audit", dir, "--key", key, "--json").prints(`"remarked":5`, `{"index":4,"text":"its SCT is invalid`)
	kiln(t, "tail", dir, "--key", key, "--once").says(0, remarks...).
		prints("0\tunreadable certificate of 14 bytes", "1\tprecertificate for host-1.example.com", "5\tprecertificate for host-9.example.com")
	kiln(t, "get", dir, "0", "--key", key).printsExactly("no certificate").says(0, remarks[0])
	kiln(t, "get", dir, "4", "--key", key, "--json").prints(`"remarks":["its SCT is invalid`)
}

func TestDamageToUnhashedBytesDoesNotPassForAnOddity(t *testing.T) {
	ca, other := testca.New("a", time.Now()), testca.New("b", time.Now())
	tbs := odd.New(ca, 1).WithGeneralizedTime()
	with := func(l odd.Leaf, i int, der []byte) odd.Leaf {
		l.Certs = slices.Clone(l.Certs)
		l.Certs[i] = der
		return l
	}
	good, released, gost := odd.Precert(tbs, ca), odd.Precert(tbs, ca).EncodedAgain(), uncheckable(ca)
	forged := bytes.Clone(released.Certs[0])
	forged[len(forged)-1] ^= 1
	outer := bytes.Clone(gost.Certs[0])
	outer[bytes.LastIndex(outer, odd.OID("1.2.643.7.1.1.3.2"))+4] ^= 1
	for name, c := range map[string]struct {
		leaf odd.Leaf
		says string
	}{
		"an unreadable precertificate":        {with(good, 0, []byte("junk")), "isn't the one whose TBSCertificate"},
		"bytes after it":                      {with(good, 0, append(bytes.Clone(good.Certs[0]), 0)), "isn't the one whose TBSCertificate"},
		"another encoding of it":              {with(good, 0, odd.New(ca, 1).Precert(ca).Certs[0]), "isn't the one whose TBSCertificate"},
		"one with no poison":                  {with(good, 0, tbs.Cert(ca).Certs[0]), "no poison"},
		"an unreadable CA":                    {with(good, 1, []byte("junk")), "no issuer"},
		"the signature of a released leaf":    {with(released, 0, forged), "doesn't verify"},
		"the CA of a released leaf":           {with(released, 1, other.Path()[0]), "issuer's key"},
		"an algorithm that can't be tried":    {with(gost, 0, outer), "signature algorithm"},
		"the CA of an unchecked signature":    {with(gost, 1, other.Path()[0]), "issuer's key"},
		"a stranger's key that Kiln lacks":    {with(odd.Leaf{Certs: tbs.Cert(ca).Certs}, 1, other.SignTBS(odd.New(other, 2).WithBrainpoolKey().Bytes())), "was issued by"},
		"the issuers above an unreadable one": {odd.Leaf{Certs: [][]byte{[]byte("junk"), ca.Path()[0], other.Path()[0]}}, "doesn't verify"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, key := odd.WriteLog(t, c.leaf)
			kiln(t, "audit", dir, "--key", key).says(1, "bad entry 0", c.says)
		})
	}
}

func TestNamesAndDatesAreShownAndAreFieldsOfTheJSON(t *testing.T) {
	ca := testca.New("a", time.Now())
	tbs := odd.New(ca, 1)
	tbs.Subject = odd.Name(odd.Text(30, "\x00b\x00a\x00n\x00k\x00<")) // a BMPString
	broken := tbs.With(odd.Extension("2.5.29.17", odd.Sequence(odd.Text(0x82, "first.example"), []byte{0x82, 99})))
	broken.Validity = odd.Sequence(odd.Text(tags.UTCTime, "never"), odd.Text(tags.UTCTime, "5001010000-0100"))
	dir, key := odd.WriteLog(t, odd.Precert(tbs, ca), odd.Leaf{Certs: broken.Cert(ca).Certs})

	kiln(t, "tail", dir, "--key", key, "--once").prints("for host-1.example.com, CN=bank<; ", "for first.example, ", "valid an unreadable date to 1950-01-01T01:00:00Z")
	lines := strings.Split(kiln(t, "tail", dir, "--key", key, "--once", "--json").prints().stdout, "\n")
	for _, text := range []string{lines[0], kiln(t, "get", dir, "0", "--key", key, "--json").prints(`"size":2`).stdout} {
		got := must.Decode[map[string]any](t, []byte(text))
		for name, want := range map[string]string{
			"index": "0", "precertificate": "true", "names": "[host-1.example.com bank<]", "common_name": "bank<", "subject": `CN=bank\<`,
			"issuer": "CN=a root,O=Kiln test CA", "not_before": "2020-01-01T00:00:00Z", "not_after": "2049-01-01T00:00:00Z",
		} {
			if fmt.Sprint(got[name]) != want {
				t.Errorf("%s is %v, want %s", name, got[name], want)
			}
		}
	}
	if strings.Contains(lines[1], "not_before") {
		t.Errorf("a date that can't be read is given: %s", lines[1])
	}
}

func TestWhatTheFirstReleaseQueuedIsReplayedAuditedAndRecovered(t *testing.T) {
	ctx, ca := t.Context(), testca.New("a", time.Now())
	tbs := odd.New(ca, 1).WithGeneralizedTime()
	released := odd.Precert(tbs, ca).EncodedAgain()
	if !bytes.Equal(released.TBS, odd.New(ca, 1).Bytes()) {
		t.Fatal("the library no longer encodes a TBSCertificate as it did for that release, so its leaves can't be recognised")
	}
	var spy logtest.Spy
	s := logtest.New(t, logtest.Options{
		Config: "logs: {a: {kind: ct, origin: ct.example.com/logs/a, writers: anyone, ct: {roots: roots.pem}}}",
		Files:  map[string][]byte{"roots.pem": ca.RootPEM()}, Store: spy.On(memory.New()),
	})
	rig, op := logtest.Rig{T: t, Store: s.Store, LogName: "a"}, must.Get(sequencer.Load(ctx, s.Log("a"), s.Env))

	// One round is committed and cut short, and one ticket waits.
	rig.Enqueue(string(released.Queued()))
	spy.Fail(errors.New("cut short"), "Objects.Put")
	_, err := op.Step(ctx, sequencer.Turn{})
	must.Fail(t, err, "cut short")
	spy.Before(nil)
	waiting := rig.Enqueue(string(uncheckable(ca).Queued()))
	s = logtest.Start(t, s.Options)
	must.Eventually(t, "the second ticket", func() bool { return rig.Indexes(waiting) != nil })

	key, file := s.Keys("a")[0], scratchFile(t, "chain.pem", string(tbs.Precert(ca).PEM()))
	kiln(t, "add", s.LogURL("a"), file, "--key", key).printsExactly("2\n")
	kiln(t, "audit", s.LogURL("a"), "--key", key).prints("3 entries", "on 2 entries").says(0, "entry 0: its SCT is invalid")
	s.Stop()

	// Only the bucket is left.
	o := s.Options
	o.Store = memory.New()
	o.Store.Objects = s.Store.Objects
	plan, err := admin.Examine(ctx, admin.StoredLog{Config: s.Log("a"), Store: o.Store, Keys: s.Env.Keys, Now: time.Now, Progress: func(int64, int64) {}})
	must.OK(t, err)
	must.OK(t, plan.Apply(ctx))
	kiln(t, "add", logtest.Start(t, o).LogURL("a"), file, "--key", key).printsExactly("2\n")
}
