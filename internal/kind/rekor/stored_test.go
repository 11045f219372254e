package rekor_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/rekor"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

func TestAQueuedDSSEEntryIsLoggedAuditedAndSearched(t *testing.T) {
	s, leaf := start(t, open+", shards: 1"), p256.Attest("a").DSSELeaf("a")
	s.Pause()
	logtest.Rig{T: t, Store: s.Store, LogName: "sigs"}.Enqueue(leaf)
	s, next := s.Restart(), p256.Sign("b")
	add(s, next.Request())
	r := outside.Reader{URL: s.LogURL("sigs"), Key: s.Keys("sigs")[0]}
	if entries := must.Get(r.Entries(t.Context(), true)); !slices.Equal(entries, []string{leaf, next.Leaf()}) {
		t.Fatalf("the log holds %q", entries)
	}
	if remarks, err := check(leaf); remarks != "" || err != nil {
		t.Errorf("an audit says %q, %v", remarks, err)
	}
	terms, unread := rekor.Format{}.Terms(kind.Leaf{Entry: []byte(leaf)}, nil, 1)
	want := []kind.Term{{Field: "sha256", Value: fmt.Sprintf("%x", sha256.Sum256([]byte("a")))}, {Field: "key", Value: p256.Fingerprint()}}
	if !slices.Equal(terms, want) || unread != nil {
		t.Errorf("its terms are %v, and %v are unread", terms, unread)
	}
}
