package client_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func latest(t *testing.T, source *client.Source) client.Checkpoint {
	t.Helper()
	c, err := source.Checkpoint(t.Context(), client.Unsigned, 0)
	must.OK(t, err)
	return c
}

// The end-to-end tests do this for every index of every size up to 300.
func TestProofsAgreeWithAnOutsideTree(t *testing.T) {
	l, outside := folderlog.New(t), testonly.New(rfc6962.DefaultHasher)
	source, reader := open(t, l.Dir)
	for _, size := range []int64{1, 2, 3, 7, 256, 257} {
		for i := l.Tree.N; i < size; i++ {
			outside.AppendData(folderlog.Numbered(i))
		}
		l.Grow(size, folderlog.Numbered)
		prove := reader.Prover(t.Context(), latest(t, source))
		for index := range size {
			leaf, proof, err := prove(index)
			must.OK(t, err)
			want, err := outside.InclusionProof(uint64(index), uint64(size))
			same := slices.EqualFunc(proof.Path, want, func(h tlog.Hash, b []byte) bool { return bytes.Equal(h[:], b) })
			if err != nil || !same || !bytes.Equal(leaf[:], outside.LeafHash(uint64(index))) {
				t.Fatalf("index %d of %d: got %v, want %x (%v)", index, size, proof.Path, want, err)
			}
		}
		if _, _, err := prove(size); err == nil {
			t.Fatalf("proved index %d in a tree of that size", size)
		}
	}
}

func TestFindGivesTheFirstIndex(t *testing.T) {
	l := folderlog.New(t).Grow(5000, func(i int64) []byte { return folderlog.Numbered(i % 4700) })
	source, _ := open(t, l.Dir)
	log := must.Get(source.Identify(t.Context(), clients.All(), nil))
	find := func(entry []byte) (int64, error) {
		file := must.Get(client.HashFile("entry", bytes.NewReader(entry), func(int64) {}))
		_, proof, err := log.ProveFile(t.Context(), client.Unsigned, file, false, func(_, _ int64) {})
		return proof.Index, err
	}
	for _, want := range []int64{0, 255, 256, 4699} {
		if got, err := find(folderlog.Numbered(want)); err != nil || got != want {
			t.Errorf("got %d, %v; want %d", got, err, want)
		}
	}
	if _, err := find(nil); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("an absent entry gave %v", err)
	}
}

func TestGrowthIsToldFromAForkAndARollback(t *testing.T) {
	honest, forked := folderlog.New(t), folderlog.New(t)
	source, reader := open(t, honest.Dir)
	forkedSource, _ := open(t, forked.Dir)
	var history []client.Checkpoint
	for _, size := range []int64{0, 1, 256, 300, 600} {
		honest.Grow(size, folderlog.Numbered)
		history = append(history, latest(t, source))
	}
	for i, earlier := range history {
		for j, later := range history {
			var conflict *client.Conflict
			if err := reader.CheckGrowth(t.Context(), earlier, later); i <= j && err != nil || i > j && !errors.As(err, &conflict) {
				t.Errorf("from %d to %d: %v", earlier.Tree.N, later.Tree.N, err)
			}
		}
	}
	forked.Grow(299, folderlog.Numbered).Grow(300, func(int64) []byte { return []byte("another") })
	for _, later := range history[3:] {
		var conflict *client.Conflict
		if err := reader.CheckGrowth(t.Context(), latest(t, forkedSource), later); !errors.As(err, &conflict) {
			t.Errorf("a fork at 299, seen at size %d, gave %v", later.Tree.N, err)
		}
	}
	// A damaged tile is no evidence against the log's signatures.
	honest.Flip("tile/0/001", 0)
	wantFault(t, reader.CheckGrowth(t.Context(), history[3], history[4]), "tile/0/001", -1)
}

func FuzzAParsedProofHasOneSpelling(f *testing.F) {
	f.Add(client.Proof{Index: 5, Path: tlog.RecordProof{{1}, {2}}, Extra: []byte("x"), Checkpoint: []byte("a\n1\nb\n\n— a b\n")}.Text())
	f.Add([]byte("c2sp.org/tlog-proof@v1\nextra eB==\nindex 05\n\na\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if p, err := client.ParseProof(text); err == nil && !bytes.Equal(bytes.Trim(p.Text(), "\n"), bytes.Trim(text, "\n")) {
			t.Errorf("%q was read as %q", text, p.Text())
		}
	})
}
