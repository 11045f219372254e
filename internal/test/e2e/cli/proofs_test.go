//go:build e2e

package cli

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"

	"github.com/kiln-log/kiln/internal/client"
	byteskind "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/test/must"
)

// The program can't be started for each of 115,150 proofs, so most of them come
// from the package that it calls.
func TestEveryProofIsTheOneThatAnOutsideTreeGives(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), must.FreeAddress(t)
	url := "http://" + address + "/logs/demo"
	serve(t, dir, `kiln serve --listen "$1"`, address)
	source, err := client.Open(url, func(error) {})
	must.OK(t, err)
	about, err := source.About(t.Context())
	must.OK(t, err)
	writer, err := source.Writer(about, nil)
	must.OK(t, err)
	reader := client.TileReader{Fetch: source.Fetch, Format: byteskind.Format{}}

	outside := testonly.New(rfc6962.DefaultHasher)
	check := func(size int64) {
		var entries []client.Entry
		for i := int64(outside.Size()); i < size; i++ {
			entries = append(entries, client.Entry{Data: fmt.Append(nil, i)})
			outside.AppendData(fmt.Append(nil, i))
		}
		if _, err := writer.Add(t.Context(), func(yield func(client.Entry, error) bool) {
			for i := 0; i < len(entries) && yield(entries[i], nil); i++ {
			}
		}, client.AddOptions{Parallel: 1, Report: func([]client.Added, []client.Entry) error { return nil }}); err != nil {
			t.Fatal(err)
		}
		c, err := source.Checkpoint(t.Context(), client.Unsigned, size)
		if err != nil || !bytes.Equal(c.Tree.Hash[:], outside.Hash()) {
			t.Fatalf("at size %d, the checkpoint is %s (%v)", size, c.Note, err)
		}
		prove := reader.Prover(t.Context(), c)
		for index := range size {
			path, err := outside.InclusionProof(uint64(index), uint64(size))
			must.OK(t, err)
			want := fmt.Sprintf("c2sp.org/tlog-proof@v1\nindex %d\n", index)
			for _, hash := range path {
				want += base64.StdEncoding.EncodeToString(hash) + "\n"
			}
			want += "\n" + string(c.Note)
			if _, proof, err := prove(index); err != nil || string(proof.Text()) != want {
				t.Fatalf("index %d of %d: got %s (%v), want %s", index, size, proof.Text(), err, want)
			}
			if size > 300 && index%8192 == 0 || index == size-1 && size%64 <= 1 {
				if got := sh(t, dir, `kiln prove "$1" --index "$2"`, url, fmt.Sprint(index)); got != want {
					t.Fatalf("kiln prove printed %s, want %s", got, want)
				}
			}
		}
	}
	for size := range int64(300) {
		check(size + 1)
	}
	check(70_000)
}
