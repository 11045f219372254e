package ct_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	ctgo "github.com/google/certificate-transparency-go"
	"github.com/google/certificate-transparency-go/tls"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// oneShard returns the options for one log, named "shard".
func oneShard(roots []byte, settings string) logtest.Options {
	return logtest.Options{
		Config: "logs:\n" + logYAML("shard", settings) + "    interval: 1ms\n",
		Files:  map[string][]byte{"shard.pem": roots},
	}
}

func get(t *testing.T, logURL, path string) logtest.Answer { return logtest.At(t, logURL).Get(path) }

func post(t *testing.T, logURL string, c testca.Chain) logtest.Answer {
	return logtest.At(t, logURL).Post(c.Route, string(c.Body()), logtest.JSON)
}

func indexIn(extensions []byte) int { return int(binary.BigEndian.Uint32(extensions[4:])) }

func issuerPath(der []byte) string { return fmt.Sprintf("issuer/%x", sha256.Sum256(der)) }

// An outsideLeaf is a TileLeaf as certificate-transparency-go decodes it.
type outsideLeaf struct {
	ctgo.TimestampedEntry
	precert ctgo.ASN1Cert
	chain   struct {
		Fingerprints []byte `tls:"minlen:0,maxlen:65535"`
	}
}

func decodeTile(data []byte) (leaves []outsideLeaf) {
	for len(data) > 0 {
		var l outsideLeaf
		if data = must.Get(tls.Unmarshal(data, &l.TimestampedEntry)); l.EntryType == ctgo.PrecertLogEntryType {
			data = must.Get(tls.Unmarshal(data, &l.precert))
		}
		data = must.Get(tls.Unmarshal(data, &l.chain))
		leaves = append(leaves, l)
	}
	return leaves
}

// audit does what kiln audit does, and returns the log's size.
func audit(t *testing.T, s *logtest.Stack, name string) (int64, error) {
	t.Helper()
	source := must.Get(client.Open(s.LogURL(name), func(error) {}))
	c, err := source.Checkpoint(t.Context(), client.TrustPolicy(must.Get(policy.ForKeys(s.Keys(name)...)), policy.Options{}), 0)
	must.OK(t, err)
	return c.Tree.N, client.TileReader{Fetch: source.Fetch, Format: ct.NewFormat()}.Audit(t.Context(), c.Tree, 0, nil)
}

func wantSound(t *testing.T, s *logtest.Stack, name string, size int) {
	t.Helper()
	if got, err := audit(t, s, name); err != nil || got != int64(size) {
		t.Errorf("the audit of %s found %d entries, and %v; want %d", name, got, err, size)
	}
}
