package query_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A testLog is a folder whose index the test builds, and so can make false.
type testLog struct {
	*folderlog.Log
	t      *testing.T
	kind   string
	fields []string
	entry  func(int64) []byte
	key    checkpoint.Key
	trees  map[int64]checkpoint.Checkpoint
}

// newLog returns a log that has had some sizes, and has no index yet.
func newLog(t *testing.T, kindName string, entry func(int64) []byte, sizes ...int64) *testLog {
	l := &testLog{folderlog.New(t), t, kindName, []string{"user"}, entry, derivedKey(t, 1), map[int64]checkpoint.Checkpoint{}}
	for _, size := range sizes {
		l.trees[size] = checkpoint.Checkpoint{Origin: folderlog.Origin, Tree: l.Grow(size, entry).Tree}
	}
	l.Key = l.signCheckpoint(l.key)[0]
	return l
}

func derivedKey(t *testing.T, n int) checkpoint.Key {
	c, env := logtest.Setup(t, logtest.Options{Config: fmt.Sprintf("logs: {demo: {origin: example.com/demo, writers: anyone, keys: [{derived: %d}]}}", n)})
	return must.Get(env.Keys.Open(t.Context(), folderlog.Origin, c.Logs[0].Keys[0]))
}

func (l *testLog) signCheckpoint(keys ...checkpoint.Key) (verifierKeys []string) {
	var signers []checkpoint.Signer
	for _, key := range keys {
		signer := must.Get(checkpoint.NewSigner(folderlog.Origin, key))
		if signers, verifierKeys = append(signers, signer), append(verifierKeys, signer.VerifierKey()); l.kind == "events" {
			signers = append(signers, signer.OfKind(l.kind))
		}
	}
	l.Write("checkpoint", must.Get(checkpoint.Sign(l.t.Context(), l.trees[l.Tree.N], 1, signers)))
	return verifierKeys
}

// index publishes segments that end at some indexes, and their statement.
func (l *testLog) index(ends ...int64) search.Statement {
	format := clients.All()[l.kind].Format
	rules := must.Get(search.NewRules(format, l.fields))
	s, r := search.Statement{Checkpoint: l.trees[ends[len(ends)-1]], Kind: l.kind, Listed: rules.Listed()}, search.Range{}
	for _, end := range ends {
		r = search.Range{Start: r.End, End: end}
		var pairs []search.Pair
		for i := r.Start; i < r.End; i++ {
			pairs = rules.AppendPairs(pairs, must.Get(format.Split(tiles.AppendEntry(nil, l.entry(i))))[0], i-r.Start)
		}
		s.Cover = append(s.Cover, must.Get(rules.Build(r, pairs, func(path string, data []byte) error {
			l.Write(path, data)
			return nil
		})))
	}
	l.Write(search.StatementPath, must.Get(s.Sign(l.t.Context(), l.key)))
	return s
}

func trusting(key string) client.Trust {
	return client.TrustPolicy(must.Get(policy.Parse("policy", []byte("log "+key+"\nquorum none\n"))), policy.Options{})
}

func (l *testLog) open() *query.Searcher {
	ctx, keys := l.t.Context(), []string{l.Key}
	target := must.Get(must.Get(client.Open(l.Dir, nil)).Identify(ctx, clients.All(), keys))
	return must.Get(query.Open(ctx, target, query.Options{Trust: trusting(l.Key), Keys: keys, Progress: func(int64, int64) {}}))
}

func (l *testLog) search(q query.Question) *result {
	r := &result{t: l.t}
	r.answer, r.err = l.open().Search(l.t.Context(), q, 0, false, r.show)
	return r
}

func (l *testLog) export(q query.Question, withUnread bool) string {
	l.t.Helper()
	var file strings.Builder
	_, err := l.open().Export(l.t.Context(), q, withUnread, &file)
	must.OK(l.t, err)
	return file.String()
}

func (l *testLog) verify(export string, q query.Question, retiredKeys ...string) *result {
	r, v := &result{t: l.t}, query.Verifier{Trust: trusting(l.Key), Keys: []string{l.Key}, RetiredKeys: retiredKeys, Kinds: clients.All()}
	r.answer, r.err = v.Verify(l.t.Context(), strings.NewReader(export), q, r.show)
	return r
}

// A result is what a search or the check of an export gave.
type result struct {
	t      *testing.T
	shown  []int64
	answer *query.Answer
	err    error
}

func (r *result) show(_ kind.Format, first int64, leaves []kind.Leaf) error {
	r.shown = append(r.shown, indexesFrom(first, first+int64(len(leaves)))...)
	return nil
}

func (r *result) shows(indexes ...int64) *query.Answer {
	r.t.Helper()
	if r.err != nil || !slices.Equal(r.shown, indexes) {
		r.t.Fatalf("got the entries %.300s and the error %v, want %.300s", fmt.Sprint(r.shown), r.err, fmt.Sprint(indexes))
	}
	return r.answer
}

// fails checks the error, and that no entry was shown.
func (r *result) fails(want string) {
	r.t.Helper()
	if r.err == nil || !strings.Contains(r.err.Error(), want) || r.shown != nil {
		r.t.Fatalf("got the entries %.300s and the error %v, want only an error with %q", fmt.Sprint(r.shown), r.err, want)
	}
}

// annOrOther gives every thousandth entry to ann, and each other to a user of its own.
func annOrOther(i int64) []byte {
	if i%1000 == 7 {
		return fmt.Appendf(nil, `{"user":"ann","n":%d}`, i)
	}
	return fmt.Appendf(nil, `{"user":"u%d"}`, i)
}

// timeOf is when an event was logged: ten share each second.
func timeOf(i int64) time.Time { return time.Date(2027, 1, 15, 0, 0, int(i/10), 0, time.UTC) }

func event(at time.Time, body []byte) []byte {
	return fmt.Appendf(nil, "kiln-event/v1\ntime %s\nwriter ci\n\n%s", kind.FormatTime(at), body)
}

func annOrOthersEvent(i int64) []byte { return event(timeOf(i), annOrOther(i)) }

var ann = query.Question{Term: "user=ann"}

func indexesFrom(start, end int64) (indexes []int64) {
	for i := start; i < end; i++ {
		indexes = append(indexes, i)
	}
	return indexes
}
