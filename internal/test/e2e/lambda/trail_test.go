//go:build e2e

package lambda

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// holding returns the key of each current object of the bucket that has some bytes.
func (s *stack) holding(t *testing.T, text []byte) (keys []string) {
	for _, object := range must.Get(s.Store.Objects.List(t.Context(), "", "", 10_000)) {
		data, _, err := s.Store.Objects.Get(t.Context(), object.Key)
		if must.OK(t, err); bytes.Contains(data, text) {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// The stack's own clean-up fails this test if the template's policies deny any call.
func TestAnErasureTakesABodyAndItsTermsOutOfTheBucket(t *testing.T) {
	const asEraser, secret = "Authorization: Bearer eraser", `{"user":"ann","password":"logged by mistake"}`
	// moto keeps each object's Cache-Control.
	s := startWith(t, map[string]string{"PrivateLogs": "true"}, map[string]http.Handler{"s3": serve(t, "moto_server -H 127.0.0.1 -p PORT")})
	s.pack(t, map[string][]byte{"logs.yaml": fmt.Appendf(nil,
		"logs: {audit: {kind: trail, origin: hidden.example/audit, shards: 1, writers: %s, readers: %s, erasers: %s, search: {fields: [user]}}}",
		privatetest.Members("writer"), privatetest.Members("reader"), privatetest.Members("eraser"))})
	must.OK(t, s.schedule())
	// The followers run side by side, so the indexer may learn of the keeper's work a run later.
	scheduleTwice := func() {
		for range 2 {
			s.woken.Wait()
			must.OK(t, s.schedule())
		}
	}

	// Two rounds fill a bundle, so their files are merged, and deleted.
	s.post("audit", "add?proof=1", secret, privatetest.Writer).Is(http.StatusOK, "c2sp.org/tlog-proof@v1\n")
	s.post("audit", "add-batch", logtest.Bundle(slices.Repeat([]string{`{"user":"bob"}`}, 256)...), privatetest.Writer).Is(http.StatusOK)
	scheduleTwice()
	merged := store.FileKey("audit", true, bodies.MergedPath(0))
	if keys := s.holding(t, []byte(secret)); !slices.Equal(keys, []string{merged}) {
		t.Fatalf("the body is in %q, and should be in the merged file alone", keys)
	}
	pass := logtest.Decode[privatetest.Pass](s.Get("/logs/audit/pass", privatetest.Reader))
	read := func(path string) logtest.Answer { return logtest.At(t, pass.URL).Get(path + "?pass=" + pass.Pass) }
	logtest.At(t, pass.URL).Get(bodies.MergedPath(0)).Is(http.StatusUnauthorized)
	records, _ := bodies.Decode(read(bodies.MergedPath(0)).Has("Cache-Control: private, max-age=60").Want(http.StatusOK, secret), 256)
	ann, bob := search.KeyOf(kind.Term{Field: "user", Value: "ann"}), search.KeyOf(kind.Term{Field: "user", Value: "bob"})
	pages := s.holding(t, ann[:])
	if len(pages) == 0 {
		t.Fatal("the index never had the term")
	}
	oldPage := strings.TrimPrefix(pages[0], store.FileKey("audit", true, ""))
	read(oldPage).Is(http.StatusOK).Has("Cache-Control: private, max-age=60")

	const erasure = `{"indexes": [0], "reason": "a password was logged"}`
	s.post("audit", "erase", erasure, logtest.JSON, privatetest.Writer).Is(http.StatusUnauthorized)
	s.post("audit", "erase", erasure, logtest.JSON, asEraser).Is(http.StatusOK, `{"index":257}`)
	scheduleTwice()
	s.Get("/logs/audit/status", asEraser).Is(http.StatusOK, `"finished_below":258,"unfinished_seconds":0,`)
	for what, text := range map[string][]byte{"body": []byte(secret), "salt": records[0].Data[:bodies.SaltSize], "term's key": ann[:]} {
		if keys := s.holding(t, text); len(keys) > 0 {
			t.Errorf("the %s is still in %q", what, keys)
		}
	}
	read(oldPage).Is(http.StatusNotFound)
	after, ok := bodies.Decode(read(bodies.MergedPath(0)).Has("Cache-Control: private, max-age=60").Want(http.StatusOK), 256)
	if !ok || after[0].RemovedBy != 257 || !bytes.Equal(bodies.Encode(after[1:]), bodies.Encode(records[1:])) {
		t.Error("the file lacks the erasure's marker, or another body has changed")
	}
	statement := must.Get(search.Parse(read(search.StatementPath).Want(http.StatusOK)))
	read(statement.Cover[0].Paths()[0]).Is(http.StatusOK, string(bob[:]))
}
