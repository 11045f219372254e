package search_test

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/must"
)

type key struct{ private ed25519.PrivateKey }

func newKey(seed byte) key { return key{ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, 32))} }

func (key) Algorithm() checkpoint.Algorithm { return checkpoint.Ed25519 }
func (k key) Public() []byte                { return k.private[32:] }
func (k key) named(name string) string      { return must.Get(note.NewEd25519VerifierKey(name, k.Public())) }

func (k key) Sign(_ context.Context, message []byte) ([]byte, error) {
	if len(message) > 4096 {
		return nil, errors.New("KMS takes no such message")
	}
	return ed25519.Sign(k.private, message), nil
}

const origin = "example.com/log"

func statement(r search.Rules, ends ...int64) search.Statement {
	s := search.Statement{Checkpoint: checkpoint.Checkpoint{Origin: origin}, Version: search.Version, Note: []byte("a checkpoint"), Kind: "bytes", Listed: r.Listed()}
	for _, end := range ends {
		s.Cover = append(s.Cover, search.Segment{Rules: r.Dir(), Range: search.Range{Start: s.Tree.N, End: end}, Pairs: 5, Root: tlog.Hash{1}})
		s.Tree.N = end
	}
	return s
}

func TestAStatementIsANoteThatOnlyItsKeyOpens(t *testing.T) {
	s, own, other := statement(rules, 8192, 8200), newKey(1), newKey(2)
	file := must.Get(s.Sign(t.Context(), own))
	cover := fmt.Sprintf("segment 0 8192 5 %[1]s\nsegment 8192 8200 5 %[1]s\ncheckpoint YSBjaGVja3BvaW50\n", tlog.Hash{1})
	sum := sha256.Sum256([]byte(cover))
	text := "kiln search statement v2\norigin example.com/log\nsize 8200\nroot " + tlog.Hash{}.String() +
		"\nkind bytes\nrules 2\nfield user\ncover " + base64.StdEncoding.EncodeToString(sum[:]) + "\n"
	signed := []byte(strings.TrimPrefix(string(file), cover))
	if n, err := note.Open(signed, note.VerifierList(must.Get(note.NewVerifier(own.named(origin))))); err != nil || n.Text != text {
		t.Fatalf("the file is\n%s%v", file, err)
	}
	if _, err := checkpoint.Parse(signed); err == nil {
		t.Error("it parses as a checkpoint")
	}
	if got, err := search.Open(file, other.named(origin), "not Ed25519", own.named(origin), own.named(origin)); err != nil || !reflect.DeepEqual(got, s) {
		t.Errorf("it opens as %v, %v", got, err)
	}

	// The same key may sign under another log's name.
	elsewhere := must.Get(checkpoint.NewSigner("example.com/other", own))
	line := base64.StdEncoding.EncodeToString(append(elsewhere.ID[:], ed25519.Sign(own.private, []byte(text))...))
	for want, err := range map[error]error{
		search.ErrNoKey:    second(search.Open(file, "not Ed25519")),
		search.ErrUnsigned: second(search.Open(file, other.named(origin))),
		search.ErrNewer:    second(search.Open([]byte(strings.Replace(string(file), "rules 2", "rules 3", 1)), own.named(origin))),
	} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if _, err := search.Open([]byte(cover+text+"\n— example.com/other "+line+"\n"), elsewhere.VerifierKey()); !errors.Is(err, search.ErrUnsigned) {
		t.Errorf("another log's signature gives %v", err)
	}
	for i := range len(cover + text) {
		changed := slices.Clone(file)
		if changed[i] ^= 1; second(search.Open(changed, own.named(origin))) == nil {
			t.Fatalf("it opens with byte %d changed", i)
		}
	}
}

func second(_ search.Statement, err error) error { return err }

func TestOnlyAWholeAlignedCoverIsSigned(t *testing.T) {
	for _, ends := range [][]int64{nil, {1}, {4096}, {4096, 8192, 16384, 16385}} {
		must.Get(search.Open(must.Get(statement(rules, ends...).Sign(t.Context(), newKey(1))), newKey(1).named(origin)))
	}
	short, gap := statement(rules, 4096), statement(rules, 4096, 8192)
	short.Tree.N++
	gap.Cover = gap.Cover[1:]
	for _, s := range []search.Statement{short, gap, statement(rules, 4097), statement(rules, 5, 10), statement(rules, 4096, 12288), statement(rules, 1<<25)} {
		if _, err := s.Sign(t.Context(), newKey(1)); err == nil {
			t.Errorf("it signed %v", s)
		}
	}
}

func TestTheLargestStatementFitsOneKMSMessage(t *testing.T) {
	var fields []string
	for i := range search.MaxFields {
		fields = append(fields, fmt.Sprintf("%0*d", kind.MaxFieldBytes, i))
	}
	var ends []int64
	for i := range int64(search.MaxSegments) {
		ends = append(ends, (i+1)*search.MaxEntries)
	}
	s := statement(must.Get(search.NewRules(bytes.Format{}, fields)), ends...)
	s.Origin, s.Kind = strings.Repeat("o", 255), strings.Repeat("k", 64)
	must.Get(search.Open(must.Get(s.Sign(t.Context(), newKey(1))), newKey(1).named(s.Origin)))
}

func FuzzParse(f *testing.F) {
	f.Add(must.Get(statement(rules, 4096, 4100).Sign(f.Context(), newKey(1))))
	f.Fuzz(func(t *testing.T, file []byte) {
		if s, err := search.Parse(file); err == nil {
			if again := must.Get(s.Sign(t.Context())); !strings.HasPrefix(string(file), string(again)) {
				t.Errorf("%q is written back as %q", file, again)
			}
		}
	})
}
