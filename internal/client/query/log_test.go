package query_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

type testLog struct {
	*indexedlog.Log
	t *testing.T
}

func newLog(t *testing.T, kindName string, entry func(int64) []byte, sizes ...int64) *testLog {
	return &testLog{indexedlog.New(t, kindName, entry, sizes...), t}
}

func trusting(key string) client.Trust {
	return client.TrustPolicy(must.Get(policy.Parse("policy", []byte("log "+key+"\nquorum none\n"))), policy.Options{})
}

func (l *testLog) open() *query.Searcher {
	ctx, keys := l.t.Context(), []string{l.Key}
	target := must.Get(must.Get(client.Open(l.Dir, nil)).Identify(ctx, clients.All(), keys))
	return must.Get(query.Open(ctx, target, query.Options{Trust: trusting(l.Key), Keys: keys, Progress: func(int64, int64) {}, Notice: func(string) {}}))
}

func (l *testLog) search(q query.Question) *result {
	r := &result{t: l.t}
	r.answer, r.err = l.open().Search(l.t.Context(), q, 0, false, r.show)
	return r
}

func (l *testLog) export(q query.Question, withUnread bool) string {
	l.t.Helper()
	var file strings.Builder
	_, err := l.open().Export(l.t.Context(), q, query.ExportOptions{WithUnread: withUnread}, &file)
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
	r.shown = append(r.shown, indexedlog.Indexes(first, first+int64(len(leaves)))...)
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

var ann = query.Question{Terms: []string{"user=ann"}}
