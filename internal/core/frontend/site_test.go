package frontend_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// Headers that many requests carry.
const (
	async      = logtest.Async
	isJSON     = logtest.JSON
	isBinary   = logtest.Binary
	isProtobuf = logtest.Protobuf
	isGzip     = logtest.Gzipped
	wantJSON   = "Accept: application/json"
	asCI       = "Authorization: Bearer ci-token"
	asOps      = "Authorization: Bearer ops-token"
)

var logsYAML = fmt.Sprintf(`logs:
  demo: {origin: example.com/demo, writers: anyone, shards: 1}
  plain: {origin: example.com/plain, writers: anyone, dedup: false}
  small: {origin: example.com/small, writers: anyone, max_entry_bytes: 8}
  frozen: {origin: example.com/frozen, writers: anyone, frozen: true}
  private:
    origin: example.com/private
    dedup: false
    writers: [{name: ci, token_sha256: "%x"}, {name: ops, token_sha256: "%x"}]
  certs: {origin: example.com/logs/certs, writers: anyone, kind: ct, ct: {roots: roots.pem}}
  sigs: {origin: sigs.example.com, writers: anyone, kind: rekor}
`, sha256.Sum256([]byte("ci-token")), sha256.Sum256([]byte("ops-token")))

// A site is the real handler, called directly, with the real sequencer behind
// it. Each answer that it gives is checked against docs/openapi.yaml.
type site struct {
	*logtest.Stack
	ca *testca.CA
	// seen holds "operation status" for each answer.
	seen sync.Map
}

// inBubble runs a test on virtual time, with a site on a store in memory.
func inBubble(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSite(t, store.Store{}, logsYAML)) })
}

func newSite(t testing.TB, st store.Store, yaml string) *site {
	s := &site{ca: testca.New("frontend", time.Now()).Intermediate("issuer")}
	s.Stack = logtest.New(t, logtest.Options{
		Config: yaml, Files: map[string][]byte{"roots.pem": s.ca.RootPEM()}, Store: st, Logger: logtest.Quiet(),
		WriteURL: "https://write.example", ReadURL: "https://read.example",
		Page: func(kind.About) []byte { return []byte("<!doctype html>") },
	})
	s.Seen = s.checkDescribed
	must.OK(t, s.Manager.LoadAll(t.Context()))
	s.Resume()
	return s
}

// wantSize checks a log's size once it has had time to log all that is queued.
func (s *site) wantSize(log string, want int) {
	s.T.Helper()
	time.Sleep(3 * time.Second)
	s.Get(log+"/status").Is(200, fmt.Sprintf(`"size":%d,`, want))
}

// damageQueue spoils each item in a log's first shard, so that it gets parked.
func (s *site) damageQueue(log string) {
	items, _, _, err := s.Store.Queue.Scan(s.T.Context(), log, store.QueueKey{}, 100)
	must.OK(s.T, err)
	for _, item := range items {
		must.OK(s.T, s.Store.Queue.Put(s.T.Context(), log, store.Item{Key: item.Key, Value: item.Value[1:]}))
	}
}

// recordHalt puts a halt in the status, at the head's version or at another.
func (s *site) recordHalt(log, reason string, current bool) {
	stored, halt := logstore.LogStore{Store: s.Store, Name: log}, &logstore.Halt{Version: "0-earlier", Reason: reason}
	if current {
		halt.Version = must.Get(stored.HeadVersion(s.T.Context()))
	}
	must.Get(stored.UpdateStatus(s.T.Context(), func(status *logstore.Status) { status.Halt = halt }))
}

func leafHash(entry string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte("\x00"+entry))) }

// failing returns a frontend whose storage calls fail, if they start with a prefix.
func (s *site) failing(err error, prefix string) logtest.Client {
	var spy logtest.Spy
	spy.Fail(err, prefix)
	return s.With(func(o *frontend.Options) { o.Store = spy.On(o.Store) })
}

// hooked returns a frontend that calls a function before each Put or Get of a queue item.
func (s *site) hooked(before func()) logtest.Client {
	var spy logtest.Spy
	spy.Before(func(ctx context.Context, call string) error {
		if strings.HasPrefix(call, "Queue.Put") || strings.HasPrefix(call, "Queue.Get") {
			before()
		}
		return ctx.Err()
	})
	return s.With(func(o *frontend.Options) { o.Store = spy.On(o.Store) })
}
