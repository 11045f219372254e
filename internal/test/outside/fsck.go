package outside

import (
	"net/url"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	tesseraclient "github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/test/must"
)

// Fsck runs Tessera's checker on a log.
func Fsck(t testing.TB, logURL, key string) {
	t.Helper()
	hashes := func(data []byte) (hashes [][]byte, _ error) {
		var bundle api.EntryBundle
		err := bundle.UnmarshalText(data)
		for _, entry := range bundle.Entries {
			hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(entry))
		}
		return hashes, err
	}
	fetcher, verifier := must.Get(tesseraclient.NewHTTPFetcher(must.Get(url.Parse(logURL+"/")), nil)), must.Get(note.NewVerifier(key))
	must.OK(t, fsck.New(verifier.Name(), verifier, fetcher, hashes, fsck.Opts{N: 2}).Check(t.Context()))
}
