package ct_test

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/test/must"
)

const (
	addChain    = "ct/v1/add-chain"
	addPreChain = "ct/v1/add-pre-chain"
	origin      = "ct.example.com/logs/shard"
)

// epoch is the time of the tests that need no running log.
var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// logYAML is one log of a config file. Its roots are in <name>.pem, and settings
// holds more keys of its ct section, with commas between them.
func logYAML(name, settings string) string {
	return "  " + name + ":\n    kind: ct\n    origin: ct.example.com/logs/" + name + "\n    writers: anyone\n" +
		"    ct: {roots: " + name + ".pem, " + settings + "}\n"
}

func loadConfig(t testing.TB, logs string, roots []byte) (*config.Config, error) {
	t.Helper()
	dir := must.Dir(t, map[string][]byte{"logs.yaml": []byte("logs:\n" + logs), "shard.pem": roots})
	return config.Load(filepath.Join(dir, "logs.yaml"), kinds.All())
}

// decodePEM reads certificates with a parser that isn't the one under test.
func decodePEM(text []byte) (ders [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		ders = append(ders, block.Bytes)
	}
	return ders
}

// A shard is the kind alone, called as the core calls it.
type shard struct {
	kind.Kind
	key      checkpoint.Key
	recorded recorder
	files    map[string][]byte
}

func newShard(t testing.TB, roots []byte, settings string) *shard {
	t.Helper()
	c, err := loadConfig(t, logYAML("shard", settings), roots)
	must.OK(t, err)
	return &shard{c.Logs[0].Kind, newKey(origin), recorder{}, map[string][]byte{}}
}

func newKey(origin string) checkpoint.Key {
	source := keys.Source{Seed: func(context.Context) ([]byte, error) { return []byte("a seed for tests, of 32 bytes or more"), nil }}
	return must.Get(source.Open(context.Background(), origin, config.Key{Algorithm: checkpoint.P256, Derived: 1}))
}

func (s *shard) route(path string) kind.Route {
	for _, r := range s.Routes() {
		if r.Path == path {
			return r
		}
	}
	panic("no route " + path)
}

func (s *shard) post(path string, body []byte) (kind.Submission, error) {
	return s.route(path).Submit(kind.Request{Body: body, Now: epoch, Metrics: metrics.Recorder{Sink: s.recorded}})
}

// sequence gives a submission an index, and returns its leaf and the answer.
func (s *shard) sequence(t testing.TB, submission kind.Submission, index int64) (kind.Leaf, []byte) {
	t.Helper()
	entry := submission.Entries[0]
	key, files, err := s.Inspect(entry)
	must.OK(t, err)
	for _, f := range files {
		s.files[f.Path] = f.Data
	}
	bundle, hash := s.AppendLeaf(nil, entry, [32]byte{}, index, epoch.UnixMilli())
	leaves := must.Get(s.Split(bundle))
	if len(leaves) != 1 || leaves[0].Key != key || leaves[0].Hash != hash || leaves[0].Timestamp != epoch.UnixMilli() {
		t.Fatalf("the leaf doesn't read back with its entry's key, hash and timestamp: %+v", leaves)
	}
	sct := must.Get(s.Kind.(kind.Attester).Attest(context.Background(), s.key, entry, index, epoch.UnixMilli()))
	return leaves[0], must.Get(submission.Answer(kind.Outcome{Results: []kind.Result{{Index: index, Attestation: sct}}})).Body
}

func (s *shard) add(t testing.TB, c testca.Chain, index int64) (kind.Leaf, []byte) {
	t.Helper()
	submission, err := s.post(c.Route, c.Body())
	must.OK(t, err)
	return s.sequence(t, submission, index)
}

func (s *shard) fetch(path string) ([]byte, error) {
	if data, ok := s.files[path]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

// check fails a leaf that is damaged, or that draws a remark.
func (s *shard) check(format kind.Format, leaf kind.Leaf, index int64) error {
	remarks, err := format.Check(leaf, index, s.fetch)
	if len(remarks) > 0 {
		return fmt.Errorf("remarks: %q", remarks)
	}
	return err
}

func (s *shard) verifierKey() string { return must.Get(s.Signer(origin, s.key)).VerifierKey() }

// status returns the HTTP status that an error from a route stands for.
func status(err error) int {
	if refusal, ok := errors.AsType[*kind.Refusal](err); ok {
		return refusal.Status
	} else if err != nil {
		return 500
	}
	return 200
}

// A recorder adds up metrics, by name and label.
type recorder map[string]float64

func (r recorder) Record(m metrics.Metric, _, label string, value float64) {
	r[m.Name+"/"+label] += value
}

func fingerprint(der []byte) []byte {
	sum := sha256.Sum256(der)
	return sum[:]
}
