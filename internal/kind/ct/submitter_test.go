package ct_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestReadChainTakesFilesAsPeopleSaveThem(t *testing.T) {
	root := testca.New("a", epoch)
	cert, precert := root.Intermediate("ca").Cert(1), root.Precert(1)
	const key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
	utf16 := []byte{0xff, 0xfe}
	for _, c := range cert.PEM() {
		utf16 = append(utf16, c, 0)
	}
	for name, c := range map[string]struct {
		file []byte
		want testca.Chain
	}{
		"precertificate": {precert.PEM(), precert},
		"DER":            {precert.Certs[0], precert},
		"with its key":   {slices.Concat([]byte(key+"subject=CN = host\n"), cert.PEM()), cert},
		"CRLF":           {bytes.ReplaceAll(cert.PEM(), []byte("\n"), []byte("\r\n")), cert},
		"UTF-16":         {utf16, cert},
	} {
		if got, err := ct.ReadChain(c.file); err != nil || got.Route != c.want.Route || !bytes.Equal(got.Body, c.want.Body()) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for says, file := range map[string]string{
		"no -----BEGIN CERTIFICATE": key,
		`"CERTIFICATE REQUEST"`:     strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE REQUEST"),
		"certificate 1 can't":       strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE"),
		"no -----END":               string(cert.PEM()[:200]),
	} {
		_, err := ct.ReadChain([]byte(file))
		must.Fail(t, err, says)
	}
}

func TestVerifySCTGivesTheLeaf(t *testing.T) {
	root := testca.New("a", epoch)
	ca := root.Intermediate("ca")
	s := newShard(t, append(testca.New("b", epoch).RootPEM(), root.RootPEM()...), "")
	fetch := func(path string) ([]byte, error) { return must.Get(s.route(path).Get()).Body, nil }
	for _, c := range []testca.Chain{ca.Cert(1), ca.Precert(1), root.Precert(1)} {
		leaf, answer := s.add(t, c, 1<<33)
		got, err := must.Get(ct.ReadChain(c.PEM())).VerifySCT(answer, s.verifierKey(), fetch)
		if want := (kind.Assignment{Index: 1 << 33, LeafHash: leaf.Hash}); err != nil || got.Assignment != want || !bytes.Equal(got.Answer, answer) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestVerifySCTRefusesWhatTheLogDidNotSign(t *testing.T) {
	root := testca.New("a", epoch)
	s := newShard(t, root.RootPEM(), "")
	_, answer := s.add(t, root.Cert(1), 3)
	_, forAnother := s.add(t, root.Cert(2), 3)
	with := func(field string, value any) []byte {
		var fields map[string]any
		must.OK(t, json.Unmarshal(answer, &fields))
		fields[field] = value
		return must.Get(json.Marshal(fields))
	}
	key, otherKey := s.verifierKey(), must.Get(s.Signer(origin, newKey("other"))).VerifierKey()
	chain := must.Get(ct.ReadChain(root.Cert(1).PEM()))
	for i, c := range []struct {
		answer    []byte
		key, says string
	}{
		{forAnother, key, "doesn't verify"},
		{with("timestamp", 1), key, "doesn't verify"},
		{with("extensions", []byte{0, 0, 5, 0, 0, 0, 0, 4}), key, "doesn't verify"},
		{with("signature", ""), key, "doesn't verify"},
		{with("sct_version", 1), key, "not a v1 SCT"},
		{[]byte("<html>"), key, "not a v1 SCT"},
		{answer, otherKey, "check the URL and the key"},
		{answer, "x" + key, "not a CT log's verifier key"},
	} {
		if _, err := chain.VerifySCT(c.answer, c.key, nil); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("case %d: got %v, want %q", i, err, c.says)
		}
	}

	_, answer = s.add(t, root.Precert(1), 4)
	errDown := errors.New("down")
	if _, err := must.Get(ct.ReadChain(root.Precert(1).PEM())).VerifySCT(answer, key, func(string) ([]byte, error) { return nil, errDown }); !errors.Is(err, errDown) {
		t.Errorf("with no way to find the issuer: %v", err)
	}
}
